"""The time interval of each record, and the weights of the records in an instant or a window."""

from dataclasses import dataclass
from datetime import timedelta
from itertools import pairwise
from typing import get_args

import numpy as np

from atmos_adapter.dates import get_year_start, replace_year
from seamline.errors import SetupError
from seamline.fields import Array
from seamline.time import Calendar, Date, Duration, Window

Weights = dict[int, float]  # by record index
_DAY = timedelta(days=1)
_MAX_STEP_RATIO = 1.4  # to the median time step; month lengths differ by less


@dataclass(frozen=True)
class Record:
    time: Date  # its node in a time interpolation
    interval: Window  # the averaging period; empty for an instantaneous value


def is_monthly(dates: list[Date]) -> bool:
    months = sorted({date.year * 12 + date.month for date in dates})
    return len(months) == len(set(dates)) > 1 and all(
        b - a >= 25 * _DAY for a, b in pairwise(sorted(set(dates)))
    )


def get_month_window(date: Date) -> Window:
    first = date.replace(day=1, hour=0, minute=0, second=0)
    return Window(first, Duration(months=1).add_to(first))


class Timeline:
    """`records` are sorted by time, `repeat` is the setting of that name, and `label` is for error messages."""

    def __init__(self, records: list[Record], repeat: str | None, label: str) -> None:
        self._repeat, self._label, self._records = repeat, label, records
        middle = records[(len(records) - 1) // 2].time
        self._origin = (
            middle.replace(hour=0, minute=0, second=0) if repeat == "day" else get_year_start(middle)
        )
        self._times, self._starts, self._ends = np.array(
            [[self._to_seconds(d) for d in (r.time, r.interval.start, r.interval.end)] for r in records]
        ).T
        self._index = np.arange(len(records))
        if repeat:
            self._repeat_records(
                (_DAY if repeat == "day" else get_year_start(middle, 1) - self._origin).total_seconds()
            )

    def require_coverage(self, period: Window) -> None:
        """Raise SetupError if the records do not span `period`, or have a gap within it."""
        times = self._times
        if self._repeat:
            start, end = times[0], times[-1]
        elif period.start.calendar != self._origin.calendar:
            raise SetupError(
                f"{self._label} has the {self._origin.calendar} calendar, and the run {period.start.calendar}.",
                f"Set calendar: {self._origin.calendar}."
                if self._origin.calendar in get_args(Calendar)
                else "No run has that calendar. Convert the files, as with xarray's convert_calendar.",
            )
        else:
            start, end = self._to_seconds(period.start), self._to_seconds(period.end)
        if start < min(times[0], self._starts[0]) or end > max(times[-1], self._ends[-1]):
            raise SetupError(
                f"{self._label} runs from {self._records[0].time} to {self._records[-1].time}, "
                f"but the run needs {period.start} to {period.end}.",
                "Add files, change the run's dates, or set repeat.",
            )
        steps = np.diff(times)
        median_step = np.sort(steps)[(len(steps) - 1) // 2] if len(steps) else 0
        if self._repeat == "year":  # otherwise a partial year would be accepted as complete
            median_step = min(median_step, 31 * _DAY.total_seconds())
        is_gap = (steps > _MAX_STEP_RATIO * median_step) & (times[1:] > start) & (times[:-1] < end)
        for gap_index in np.flatnonzero(is_gap)[:1]:
            before, after = (self._records[self._index[i]].time for i in (gap_index, gap_index + 1))
            raise SetupError(
                f"{self._label} has a gap between {before} and {after}.", "Add the missing times."
            )

    def compute_end_weights(self, window: Window) -> Weights:
        return self._interpolate(np.array([self._locate_window(window)[1]]))

    def compute_mean_weights(self, window: Window) -> Weights:
        """Weight by overlap, which is conservative, if the intervals cover `window`. Otherwise interpolate."""
        start, end = self._locate_window(window)
        overlapping = np.arange(self._ends.searchsorted(start, "right"), self._starts.searchsorted(end))
        overlaps = np.minimum(self._ends[overlapping], end) - np.maximum(self._starts[overlapping], start)
        if overlaps.sum() >= end - start:
            return self._sum_by_record(overlapping, overlaps)
        inside = self._times[self._times.searchsorted(start, "right") : self._times.searchsorted(end)]
        edges = np.r_[start, inside, end]
        return self._interpolate((edges[:-1] + edges[1:]) / 2, np.diff(edges))

    def is_tiled(self, window: Window) -> bool:
        """Return whether complete records tile `window`, so that their mean is exact."""
        start, end = self._locate_window(window)
        inside = slice(self._starts.searchsorted(start), self._ends.searchsorted(end, "right"))
        return bool((self._ends[inside] - self._starts[inside]).sum() == end - start)

    def _interpolate(self, times: Array, fractions: Array | float = 1.0) -> Weights:
        after = self._times.searchsorted(times).clip(max=len(self._times) - 1)
        before = (after - 1).clip(0)
        steps = np.maximum(self._times[after] - self._times[before], 1)
        weight = ((times - self._times[before]) / steps).clip(0, 1)
        return self._sum_by_record(np.r_[before, after], np.r_[(1 - weight) * fractions, weight * fractions])

    def _sum_by_record(self, indices: Array, fractions: Array) -> Weights:
        weights: Weights = {}
        for record, fraction in zip(self._index[indices].tolist(), fractions / fractions.sum(), strict=True):
            if fraction:
                weights[record] = weights.get(record, 0) + fraction
        return weights

    def _locate_window(self, window: Window) -> tuple[float, float]:
        start, origin = window.start, self._origin
        if self._repeat == "year":
            start = replace_year(start, origin.year, origin.calendar)
        elif self._repeat == "day":
            start = origin.replace(hour=start.hour, minute=start.minute, second=start.second)
        return self._to_seconds(start), self._to_seconds(start + window.length)

    def _to_seconds(self, date: Date) -> float:
        return (date - self._origin).total_seconds()

    def _repeat_records(self, cycle: float) -> None:
        """Repeat the records over four cycles of `cycle` seconds, so that no window reaches an end."""
        if self._times[-1] - self._times[0] > cycle:
            raise SetupError(
                f"{self._label} runs from {self._records[0].time} to {self._records[-1].time}.",
                f"With repeat: {self._repeat}, list the files of one {self._repeat} only.",
            )
        kept = self._index[self._times < self._times[0] + cycle]  # a cycle may end with its first time
        shifts = np.repeat(cycle * np.arange(-1, 3), len(kept))
        self._index = np.tile(kept, 4)
        self._times, self._starts, self._ends = (
            seconds[self._index] + shifts for seconds in (self._times, self._starts, self._ends)
        )
