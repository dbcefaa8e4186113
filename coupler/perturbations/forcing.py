"""Prescribed values as functions of time: a constant, a series or a monthly climatology.

Times are as in `to_month_position`. Values have the shape (cell,), or (1,) for a uniform constant.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from coupler.perturbations.files import TIME_TOLERANCE, format_month_position
from coupler.perturbations.records import Records
from seamline.errors import SetupError
from seamline.fields import Array
from seamline.time import MONTH_NAMES

MAX_CHECKED_VALUES = (
    200_000_000  # in a series, for each check; other records are validated when they are read
)
_MIN_MONTH_COVERAGE = 0.9
# The monthly means of a linear interpolation between mid-month values (Killworth 1996).
_MONTHLY_AVERAGING = 0.75 * np.eye(12) + 0.125 * (np.roll(np.eye(12), 1, 0) + np.roll(np.eye(12), -1, 0))


class Forcing(ABC):
    description: str

    @abstractmethod
    def compute_values(self, time: float) -> Array:
        """Return the values at `time`. The caller must not modify them."""

    def check_coverage(self, intervals: Array) -> None:
        """Raise `SetupError` unless there are valid values throughout `intervals`, of shape (interval, 2)."""
        return

    def iter_climatologies(self) -> Iterator[Climatology]:
        yield from ()


class Constant(Forcing):
    def __init__(self, values: Array, description: str) -> None:
        self._values, self.description = values, description

    def compute_values(self, time: float) -> Array:
        return self._values


class Climatology(Forcing):
    """Interpolates linearly between mid-month values."""

    def __init__(self, records: Records, years: tuple[int, int] | None, preserves_means: bool = True) -> None:
        """With `preserves_means`, the interpolated values have the monthly means of `records`."""
        self._records, self._preserves_means = records, preserves_means
        self._bounds = bounds = records.catalog.bounds
        period = ""
        if years:
            self._bounds = bounds.clip(12 * min(years), 12 * max(years) + 12)
            if np.ptp(self._bounds) < 12 * (max(years) - min(years) + 1) - TIME_TOLERANCE:
                raise SetupError(
                    f"years={list(years)} exceeds {records.variable}, which covers {_format_span(bounds)}.",
                    "Change years.",
                )
        if not records.catalog.is_climatology:
            period = f", {_format_span(self._bounds)}"
        self.description = f"the monthly climatology of {records.variable}{period}"

    @cached_property
    def mid_month_values(self) -> Array:
        """Shape (12, cell), in float32. A restart holds it, so that a run never computes it twice."""
        # The time from year 0 to each bound that lies in each calendar month.
        years, months = np.divmod(self._bounds[..., None], 12)
        weights = np.diff(years + (months - np.arange(12)).clip(0, 1), axis=1)[:, 0]
        for month in np.flatnonzero(weights.sum(axis=0) < _MIN_MONTH_COVERAGE):
            raise SetupError(
                f"{self._records.variable} covers {_format_span(self._bounds)}, without a complete "
                f"{MONTH_NAMES[month].title()}, so it has no monthly climatology.",
                "Give at least one whole year.",
            )
        weights /= weights.sum(axis=0)
        indices, means = np.flatnonzero(weights.any(axis=1)), None
        for index, values in zip(indices, self._records.iter_values(indices), strict=True):
            means = np.zeros((12, len(values))) if means is None else means
            for month in np.flatnonzero(weights[index]):
                means[month] += weights[index, month] * values
        assert means is not None
        if self._preserves_means:
            means = np.einsum(
                "ij,jk", np.linalg.inv(_MONTHLY_AVERAGING), means
            )  # no BLAS: threads change no bit
        return means.astype(np.float32)

    def compute_values(self, time: float) -> Array:
        month, weight = divmod(time - 0.5, 1)
        earlier, later = (self.mid_month_values[int(month + i) % 12].astype(float) for i in (0, 1))
        return np.asarray(earlier + weight * (later - earlier))

    def check_coverage(self, intervals: Array) -> None:
        self.compute_values(0)

    def iter_climatologies(self) -> Iterator[Climatology]:
        yield self


class Series(Forcing):
    """Interpolates linearly between adjacent records. The value holds at either end and beside a gap."""

    def __init__(self, records: Records) -> None:
        self._records, self._bounds, self._times = records, records.catalog.bounds, records.catalog.times
        self.description = f"the series of {records.variable}, {_format_span(self._bounds)}"
        self._loaded: dict[int, Array] = {}
        self._checked: set[int] = set()

    def compute_values(self, time: float) -> Array:
        following = int(np.searchsorted(self._times, time))
        first, second = max(following - 1, 0), min(following, len(self._times) - 1)
        if self._bounds[second, 0] - self._bounds[first, 1] > TIME_TOLERANCE:
            first = second = first if time < self._bounds[first, 1] else second
        self._loaded = {index: self._loaded[index] for index in (first, second) if index in self._loaded}
        missing = sorted({first, second} - self._loaded.keys())
        self._loaded |= zip(missing, self._records.iter_values(missing), strict=True)
        earlier, later = self._loaded[first], self._loaded[second]
        if first == second:
            return earlier
        weight = (time - self._times[first]) / (self._times[second] - self._times[first])
        return np.asarray(earlier + weight * (later - earlier))

    def check_coverage(self, intervals: Array) -> None:
        gaps = np.c_[np.r_[-np.inf, self._bounds[:, 1]], np.r_[self._bounds[:, 0], np.inf]]
        for start, end in gaps[gaps[:, 1] - gaps[:, 0] > TIME_TOLERANCE]:
            if len(
                uncovered := [row for row in intervals.clip(start, end) if row[1] - row[0] > TIME_TOLERANCE]
            ):
                fault = (
                    "ends too soon"
                    if end == np.inf
                    else "starts too late"
                    if start == -np.inf
                    else "has a gap"
                )
                raise SetupError(
                    f"{self._records.variable} {fault}: it covers {_format_span(self._bounds)}, and lacks "
                    f"records that the run needs in {_format_span(np.array(uncovered))}.",
                    "Add records, restrict period, or set climatology: true to repeat its mean annual cycle.",
                )
        # Interpolation also reads the records on either side of an interval.
        firsts, lasts = np.searchsorted(self._times, intervals).clip(0, len(self._times)).T
        needed = {i for first, last in zip(firsts, lasts, strict=True) for i in range(first - 1, last + 1)}
        unchecked = sorted(i for i in needed - self._checked if 0 <= i < len(self._times))
        allowance = MAX_CHECKED_VALUES // self._records.point_count - len(self._checked)
        if allowance > 0:
            selected = unchecked[:: len(unchecked) // allowance + 1]
            self._checked |= {i for i, _ in zip(selected, self._records.iter_values(selected), strict=True)}


class AnomalySeries(Series):
    """A series minus its own monthly climatology."""

    def __init__(self, records: Records, years: tuple[int, int] | None) -> None:
        super().__init__(records)
        # Interpolation damps the annual cycle of monthly means, so it must damp their climatology equally.
        is_submonthly = bool(np.median(np.ptp(self._bounds, axis=1)) < 0.9)
        self._climatology = Climatology(records, years, preserves_means=is_submonthly)
        self.description = f"the anomalies from {self._climatology.description}"

    def compute_values(self, time: float) -> Array:
        held = float(np.clip(time, self._times[0], self._times[-1]))
        return np.asarray(super().compute_values(time) - self._climatology.compute_values(held))

    def iter_climatologies(self) -> Iterator[Climatology]:
        yield self._climatology


def _format_span(bounds: Array) -> str:
    return (
        f"{format_month_position(bounds.min())} to {format_month_position(bounds.max() - 2 * TIME_TOLERANCE)}"
    )
