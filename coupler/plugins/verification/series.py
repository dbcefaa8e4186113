"""A time series of fields or of scalars, and its mean over any period that its records cover."""

from bisect import bisect_left
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from coupler.plugins.sources import OpenFiles
from seamline.fields import Array
from seamline.io.time_axis import DAY, get_month_start
from seamline.time import Date, Window


class Series(Protocol):
    """Implemented by `sources.Variable` and `ScalarSeries`."""

    @property
    def calendar(self) -> str: ...

    @property
    def bounds(self) -> Array:
        """The sorted periods of the records, shape (record, 2), in the seconds of `seamline.io.time_axis`."""

    def read(self, record: int, files: OpenFiles) -> Array: ...


@dataclass(frozen=True, eq=False)
class ScalarSeries:
    calendar: str
    bounds: Array
    values: Array  # (record,)

    def read(self, record: int, files: OpenFiles) -> Array:
        return self.values[record : record + 1]


def convert_date(date: Date, calendar: str, year_offset: int = 0) -> int:
    """Return the seconds of the same date in `calendar`. A day that the month lacks is the month's end."""
    month = 12 * (date.year + year_offset) + date.month - 1
    elapsed = (date.day - 1) * DAY + (date.hour * 60 + date.minute) * 60 + date.second
    return min(get_month_start(month, calendar) + elapsed, get_month_start(month + 1, calendar))


def find_records(series: Series, period: Window, year_offset: int = 0) -> range:
    """Return the records that cover exactly `period`, shifted by `year_offset`. It is empty if there are none."""
    start, end = (convert_date(date, series.calendar, year_offset) for date in (period.start, period.end))
    starts = series.bounds[:, 0]
    first, stop = bisect_left(starts, start), bisect_left(starts, end)
    is_covered = [start, *series.bounds[first:stop, 1].tolist()] == [*starts[first:stop].tolist(), end]
    return range(first, stop if is_covered else first)


def find_preceding_records(series: Series, date: Date, seconds: float) -> range:
    """Return the latest consecutive records that span about `seconds` and end by `date`. It may be empty."""
    time, bounds = convert_date(date, series.calendar), series.bounds
    stop = int(np.searchsorted(bounds[:, 1], time, "right"))
    if not stop or time - bounds[stop - 1, 1] >= seconds:
        return range(0)
    first = int(abs(bounds[stop - 1, 1] - seconds - bounds[:stop, 0]).argmin())
    is_complete = np.ptp(bounds[first:stop], axis=1).sum() > 0.85 * seconds  # February against January
    is_consecutive = np.array_equal(bounds[first + 1 : stop, 0], bounds[first : stop - 1, 1])
    return range(first, stop if is_complete and is_consecutive else first)


def read_mean(series: Series, records: range, files: OpenFiles) -> Array:
    """Return the mean of `records`, weighted by duration and flattened. It is NaN where any record is."""
    durations = np.ptp(series.bounds[records], axis=1)
    weights = (durations / durations.sum()).tolist()
    terms = (weight * series.read(record, files) for record, weight in zip(records, weights, strict=True))
    return np.ravel(sum(terms))
