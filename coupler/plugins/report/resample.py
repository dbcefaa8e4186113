"""Resample a member's records to monthly means, one month in memory at a time. Longer records are unchanged."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

import numpy as np
import xarray as xr

from coupler.plugins.report.derived import DerivedFields
from coupler.plugins.report.reductions import Mean
from coupler.plugins.sources import OpenFiles
from seamline.fields import Array, Fields
from seamline.io import time_axis

_WEIGHTED_BY_CONCENTRATION = ("sithick", "sitemptop")


@dataclass(frozen=True, order=True)
class Period:
    first_month: int  # months since January of year 0
    month_count: int

    @property
    def year(self) -> int:
        return (self.first_month + self.month_count // 2) // 12

    @property
    def month(self) -> int:
        return self.first_month % 12 + 1

    def shift_years(self, year_count: int) -> Period:
        return Period(self.first_month + 12 * year_count, self.month_count)

    @property
    def months(self) -> range:
        return range(self.first_month, self.first_month + self.month_count)


@cache
def count_days(period: Period, calendar: str) -> float:
    months = np.array([period.first_month, period.first_month + period.month_count])
    return np.ptp(time_axis.get_month_starts(months, calendar)) / time_axis.DAY


@dataclass
class RecordWeights:
    """The records in one period, and the time that they span."""

    calendar: str
    start: int
    end: int
    seconds: dict[int, int] = field(default_factory=dict)  # by record index

    @property
    def days(self) -> float:
        return sum(self.seconds.values()) / time_axis.DAY


Coverage = dict[Period, RecordWeights]


def group_records(bounds: Array, calendar: str) -> Coverage:
    """Group records by period, from their (record, 2) `bounds`. A short record is split at a month boundary."""
    coverage: Coverage = {}
    month_counts = np.rint(np.ptp(bounds, axis=1) / (30.4 * time_axis.DAY)).astype(int)
    is_long = np.ptp(bounds, axis=1) > time_axis.MONTH_LENGTHS[0]
    first_months = time_axis.to_months(bounds[:, 0] + is_long * 14 * time_axis.DAY, calendar)
    month_ends = time_axis.get_month_starts(first_months + 1, calendar)
    for record, (start, end) in enumerate(bounds.tolist()):
        month, month_end = int(first_months[record]), int(month_ends[record])
        if is_long[record] or end <= month_end:
            parts = [(Period(month, max(int(month_counts[record]), 1)), start, end)]
        else:
            parts = [(Period(month, 1), start, month_end), (Period(month + 1, 1), month_end, end)]
        for period, part_start, part_end in parts:
            weights = coverage.setdefault(period, RecordWeights(calendar, part_start, part_end))
            weights.end, weights.seconds[record] = part_end, part_end - part_start
    return coverage


def make_series(
    values: dict[Period, float], coverage: Coverage, name: str, attributes: dict[str, Any]
) -> xr.DataArray:
    """Return a series over `time`, with each period's `first_month`, `days`, `start_year` and middle `decimal_year`."""
    periods = sorted(values)
    weights = [coverage[period] for period in periods]
    calendar = weights[0].calendar
    starts, midpoints = np.array([(w.start, (w.start + w.end) // 2) for w in weights]).T
    years = time_axis.to_months(starts, calendar) // 12
    year_start, year_end = (time_axis.get_month_starts(12 * year, calendar) for year in (years, years + 1))
    coordinates = {
        "time": time_axis.to_dates(midpoints, calendar),
        "first_month": ("time", [period.first_month for period in periods]),
        "days": ("time", [w.days for w in weights]),
        "start_year": ("time", years + (starts - year_start) / (year_end - year_start)),
        "decimal_year": ("time", years + (midpoints - year_start) / (year_end - year_start)),
    }
    return xr.DataArray([values[period] for period in periods], coordinates, "time", name, attributes)


class MonthlyResampler:
    """Reads the derived fields of one member, period by period.

    Attributes:
        coverage: The periods to read, by field.
        mean_weights: The weights of time means other than the plain one, by field, statistic and period.
        variability_years: The years over which to estimate the interannual variability, by field and statistic.
    """

    def __init__(self, derived: DerivedFields) -> None:
        self.derived, self._member, self.name = derived, derived.member, derived.member.name
        self.mean_weights: dict[str, dict[str, dict[Period, float]]] = defaultdict(dict)
        self.variability_years: dict[str, dict[str, set[int]]] = defaultdict(dict)
        streams = defaultdict(list)  # variables with the same time axis
        for name in sorted(derived.inputs | derived.first_month_inputs):
            streams[self._member[name].bounds.tobytes(), self._member[name].calendar].append(name)
        self._streams = [
            (names, group_records(self._member[names[0]].bounds, calendar))
            for (_, calendar), names in streams.items()
        ]
        by_variable = {name: coverage for names, coverage in self._streams for name in names}
        self.coverage = {name: by_variable[template] for name, template in derived.templates.items()}

    @cached_property
    def periods(self) -> list[Period]:
        return sorted({p for coverage in self.coverage.values() for p in coverage}, key=lambda p: (p.year, p))

    @cached_property
    def first_ice_period(self) -> Period | None:
        return min(self.coverage.get("siconc", ()), default=None)

    def restrict(self, name: str, periods: set[Period]) -> None:
        """Read the field `name` only in `periods`. Call this before the first use of `self.periods`."""
        coverage = self.coverage.pop(name)
        if periods:
            self.coverage[name] = {period: coverage[period] for period in sorted(periods)}

    def request_mean(self, name: str, statistic: str, weights: dict[Period, float]) -> None:
        """Request a time mean of the field `name` with `weights`, unless it equals the plain mean."""
        factors = [
            weights.get(period, 0) / records.days for period, records in self.coverage.get(name, {}).items()
        ]
        if factors and not np.allclose(factors, factors[0], atol=0):
            self.mean_weights[name][statistic] = weights

    def read(self, years: range) -> Iterator[tuple[Period, Fields]]:
        """Yield each period in `years` with its derived fields."""
        with OpenFiles() as files:
            for period in (period for period in self.periods if period.year in years):
                inputs: Fields = {}
                for names, coverage in self._streams:
                    if period in coverage:
                        required = [
                            n for n in names if n in self.derived.inputs or period == self.first_ice_period
                        ]
                        inputs |= self._read_mean(required, coverage[period], files)
                fields = self.derived.compute(inputs)
                yield period, {name: fields[name] for name in fields if period in self.coverage.get(name, ())}

    def _read_mean(self, names: list[str], weights: RecordWeights, files: OpenFiles) -> Fields:
        means: dict[str, Mean] = defaultdict(Mean)
        ice_weighted = [
            name
            for name in _WEIGHTED_BY_CONCENTRATION
            if {name, "siconc"} <= {*names} and self._member[name].cells is self._member["siconc"].cells
        ]
        for record, seconds in weights.seconds.items():
            fields = {name: self._member[name].read(record, files) for name in names}
            if len(weights.seconds) == 1:
                return fields
            for name in ice_weighted:
                fields[name] = np.where(fields["siconc"] > 0, fields[name] * fields["siconc"], 0)
            for name in names:
                means[name].add(fields[name], seconds)
        fields = {name: mean.compute() for name, mean in means.items()}
        for name in ice_weighted:
            fields[name] /= np.where(fields["siconc"] > 0, fields["siconc"], np.nan)
        return fields
