"""Streaming reductions in float64. Each takes one map at a time, so memory is independent of the record's length.

Partial results over disjoint calendar years can be merged.
"""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from coupler.plugins.report.errors import MIN_YEARS, InsufficientDataError
from seamline.fields import Array

ICE_EDGE = 15  # sea ice concentration in %
_MIN_COVERAGE = 0.99  # fraction of the days of a complete month or year
_MIN_VARIANCE = 1e-8


def is_complete_month(days: Any, days_in_month: Any) -> Any:
    return (days >= _MIN_COVERAGE * days_in_month - 1) & (days < 32)


def is_complete_year(days: float, days_in_year: float) -> bool:
    return days >= _MIN_COVERAGE * days_in_year


def mask_ice_extent(concentration: Array) -> Array:
    """Return 1 where `concentration` (%) exceeds `ICE_EDGE`, 0 elsewhere, and NaN where it is missing."""
    return np.heaviside(concentration - ICE_EDGE, 0)


@dataclass
class Mean:
    """A weighted mean. A cell that is missing in any record is NaN, since the others would give a biased mean."""

    total: Any = 0.0
    weight: float = 0.0

    def add(self, values: Any, weight: float = 1.0) -> None:
        self.total += np.multiply(values, weight, dtype=np.float64)
        self.weight += weight

    def merge(self, other: Self) -> None:
        self.total += other.total
        self.weight += other.weight

    def compute(self) -> Array:
        return self.total / self.weight


@dataclass
class Regression:
    """The least-squares slope of y on x in each cell, after removing the means of each calendar month."""

    min_count: int = 12 * MIN_YEARS
    requirement: str = f"{MIN_YEARS} years of monthly means at the same times"
    xx: Any = 0.0
    xy: Any = 0.0
    months: dict[int, tuple[Mean, Mean]] = field(default_factory=dict)

    def add(self, x: Any, y: Array, month: int = 0) -> None:
        self.xx += np.multiply(x, x, dtype=np.float64)
        self.xy += np.multiply(x, y, dtype=np.float64)
        for mean, values in zip(self.months.setdefault(month, (Mean(), Mean())), (x, y), strict=True):
            mean.add(values)

    def merge(self, other: Self) -> None:
        self.xx += other.xx
        self.xy += other.xy
        for month, means in other.months.items():
            for mean, addend in zip(self.months.setdefault(month, (Mean(), Mean())), means, strict=True):
                mean.merge(addend)

    def compute(self) -> Array:
        if (count := sum(x.weight for x, _ in self.months.values())) < self.min_count:
            raise InsufficientDataError(self.requirement)
        variance = self.xx - sum(x.total * x.compute() for x, _ in self.months.values())
        covariance = self.xy - sum(y.total * x.compute() for x, y in self.months.values())
        return covariance / np.where(variance > _MIN_VARIANCE * count, variance, np.nan)


class Drift:
    """The least-squares change per year of the means of complete calendar years. Add records in time order."""

    def __init__(self) -> None:
        self._regression = Regression(MIN_YEARS, f"{MIN_YEARS} complete calendar years")
        self._year, self._days_in_year, self._mean = 0, 365.0, Mean()

    def add(self, values: Array, days: float, year: int, days_in_year: float) -> None:
        if year != self._year:
            self._close_year()
        self._year, self._days_in_year = year, days_in_year
        self._mean.add(values, days)

    def _close_year(self) -> Regression:
        if is_complete_year(self._mean.weight, self._days_in_year):
            self._regression.add(self._year, self._mean.compute())
        self._mean = Mean()
        return self._regression

    def merge(self, other: Self) -> None:
        self._close_year().merge(other._close_year())

    def compute(self) -> Array:
        return self._close_year().compute()


class AreaIntegral:
    """Area integrals and means under fixed (y, x) weights, over the cells that are not missing."""

    def __init__(self, weights: Array) -> None:
        used = np.flatnonzero(weights > 0)
        self._span = slice(used[0], used[-1] + 1) if len(used) else slice(0)
        self._all_weights = np.where(weights > 0, weights, 0.0).ravel()[self._span]
        self._set_mask(np.ones(len(self._all_weights), bool))

    def integrate(self, maps: Array) -> Array:
        """Return the integrals and valid areas of (time, y, x) `maps`, shape (2, time). NaN if no cell is valid."""
        values = maps.reshape(len(maps), -1)[:, self._span]
        valid = np.isfinite(values)
        if not (valid == self._valid).all():  # the mask rarely changes, so it is cached
            if not (valid == valid[0]).all():
                return np.hstack([self.integrate(record[None]) for record in maps])
            self._set_mask(valid[0])
        # einsum avoids BLAS, whose threads would oversubscribe the worker processes.
        totals = np.einsum("ti,i->t", values.take(self._cells, axis=1), self._weights)
        return np.array([totals + 0 * self._valid_area, np.full(len(maps), self._valid_area)])

    def _set_mask(self, valid: Array) -> None:
        self._valid, self._cells = valid, np.flatnonzero(valid & (self._all_weights > 0))
        self._weights = self._all_weights[self._cells]
        self._valid_area = self._weights.sum() or np.nan
