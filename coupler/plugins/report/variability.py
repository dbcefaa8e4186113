"""The interannual variability of a control run, modelled as a linear drift plus an AR(1) process."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from coupler.plugins.report.reductions import Mean, is_complete_year
from seamline.fields import Array

MIN_NOISE_YEARS = 10  # fewer do not constrain the autocorrelation
_AUTOCORRELATIONS = np.linspace(0, 0.95, 20)


@dataclass(frozen=True)
class Noise:
    """AR(1) noise, for one series or for each cell of a map. Both statistics are corrected for the sample's bias."""

    variance: Any
    autocorrelation: Any
    year_count: int  # in the sample, of all members

    def compute_mean_variance(self, year_count: int) -> Any:
        """Return the variance of a mean over `year_count` consecutive years."""
        r, n = self.autocorrelation, year_count
        return self.variance / n * ((1 + r) / (1 - r) - 2 * r * (1 - r**n) / (n * (1 - r) ** 2))

    @property
    def degrees_of_freedom(self) -> Any:
        """Those of `compute_mean_variance`, by matching its sampling variance with that of a chi-squared variable."""
        r = self.autocorrelation
        return np.maximum(self.year_count * (1 - r) / (3 + r), 2)


class Variability:
    """Sums over the means of complete calendar years, in the memory of eight maps. Add records in time order."""

    def __init__(self) -> None:
        self.years: list[int] = []
        self._total: Any = 0.0
        self._total_by_year: Any = 0.0  # the sum of year * value
        self._squares: Any = 0.0
        self._steps: Any = 0.0  # the sum of the changes between consecutive years
        self._squared_steps: Any = 0.0
        self._first: Any = None
        self._last: Any = None
        self._year, self._days_in_year, self._mean = 0, 365.0, Mean()

    def add(self, values: Any, days: float, year: int, days_in_year: float) -> None:
        if year != self._year:
            self._close_year()
        self._year, self._days_in_year = year, days_in_year
        self._mean.add(values, days)

    def _close_year(self) -> None:
        if is_complete_year(self._mean.weight, self._days_in_year):
            values = self._mean.compute()
            self._join([self._year], values, values)
            self._total += values
            self._total_by_year += self._year * values
            self._squares += values**2
        self._mean = Mean()

    def _join(self, years: list[int], first: Any, last: Any) -> None:
        if not self.years:
            self._first = first
        elif years[0] == self.years[-1] + 1:
            self._steps += first - self._last
            self._squared_steps += (first - self._last) ** 2
        self.years += years
        self._last = last

    def merge(self, other: Self) -> None:
        """Add the sums of `other`, whose years are later."""
        self._close_year()
        other._close_year()
        if other.years:
            self._join(other.years, other._first, other._last)
            for name in ("_total", "_total_by_year", "_squares", "_steps", "_squared_steps"):
                setattr(self, name, getattr(self, name) + getattr(other, name))

    def compute_residual_sums(self) -> tuple[Any, Any]:
        """Return the sums of squares of the residuals from the linear trend, and of their year-to-year changes."""
        years = np.array(self.years)
        year_squares = ((years - years.mean()) ** 2).sum()
        slope = (self._total_by_year - years.mean() * self._total) / year_squares
        squares = self._squares - self._total**2 / len(years) - slope**2 * year_squares
        squared_steps = self._squared_steps - 2 * slope * self._steps + (np.diff(years) == 1).sum() * slope**2
        return np.where(
            squares < 1e-14 * self._squares, 0, squares
        ), squared_steps  # 0 if only rounding remains


def estimate_noise(members: list[Variability]) -> Noise | None:
    """Pool the members by the method of moments. Return None with fewer than `MIN_NOISE_YEARS` years."""
    for member in members:
        member._close_year()
    members = [member for member in members if len(member.years) > 2]
    if sum((np.diff(member.years) == 1).sum() + 1 for member in members) < MIN_NOISE_YEARS:
        return None
    squares, squared_steps = np.sum([member.compute_residual_sums() for member in members], axis=0)
    expected = np.sum([_compute_expected_sums(np.array(member.years)) for member in members], axis=0)
    year_count = sum(len(member.years) for member in members)
    ratio = np.divide(squared_steps, squares, out=np.full_like(squares, 2.0), where=squares > 0)
    autocorrelation = np.interp(-ratio, -expected[1] / expected[0], _AUTOCORRELATIONS)
    return Noise(
        squares / np.interp(autocorrelation, _AUTOCORRELATIONS, expected[0]), autocorrelation, year_count
    )


def _compute_expected_sums(years: Array) -> Array:
    """Return the expected `compute_residual_sums` of unit-variance noise, with shape (2, `_AUTOCORRELATIONS`)."""
    centred, is_step = years - years.mean(), np.diff(years) == 1
    mean, slope = np.full(len(years), len(years) ** -0.5), centred / np.linalg.norm(centred)  # orthonormal
    slope_step, step_count = 1 / np.linalg.norm(centred), is_step.sum()
    steps = np.diff(is_step.astype(float), prepend=0, append=0) * -1  # as weights, the sum of the steps
    offsets = years - years[0]

    def compute_covariance(first: Array, second: Array) -> Array:
        """Return the covariance of two weighted sums of the noise."""
        padded = np.zeros((2, offsets[-1] + 1))
        padded[:, offsets] = first, second
        lags = abs(np.arange(-offsets[-1], offsets[-1] + 1))
        return _AUTOCORRELATIONS[:, None] ** lags @ np.correlate(padded[0], padded[1], "full")

    slope_variance = compute_covariance(slope, slope)
    squares = len(years) - compute_covariance(mean, mean) - slope_variance
    squared_steps = step_count * (2 - 2 * _AUTOCORRELATIONS + slope_step**2 * slope_variance)
    return np.array([squares, squared_steps - 2 * slope_step * compute_covariance(slope, steps)])
