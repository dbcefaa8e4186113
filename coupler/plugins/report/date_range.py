"""The period that `--start` and `--end` select."""

import re
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from coupler.plugins.report.resample import MonthlyResampler, RecordWeights
from seamline.errors import SetupError
from seamline.io import time_axis
from seamline.time import parse_date

type _Bound = tuple[int, int]  # months since January of year 0, and days since the start of that month


@dataclass(frozen=True)
class DateRange:
    """A period in any calendar. It contains the monthly or longer means whose midpoints lie in it."""

    start: _Bound | None = None
    stop: _Bound | None = None  # exclusive
    description: str = ""

    @classmethod
    def parse(cls, start: str, end: str) -> Self:
        """Parse a year, a month or a date for each side. `end` is inclusive, and an empty string is unbounded."""
        description = " ".join(
            f"{name} {text}" for name, text in (("--start", start), ("--end", end)) if text
        )
        first = _parse_interval("--start", start)[0] if start else None
        stop = _parse_interval("--end", end)[1] if end else None
        if first and stop and first >= stop:
            raise SetupError(f"--start {start} is after --end {end}.", "Swap them.")
        return cls(first, stop, description)

    def shift_years(self, year_count: int) -> Self:
        start, stop = (bound and (bound[0] + 12 * year_count, bound[1]) for bound in (self.start, self.stop))
        return replace(self, start=start, stop=stop)

    def contains(self, records: RecordWeights) -> bool:
        def convert_to_seconds(bound: _Bound) -> int:
            if bound[0] < 12:  # before year 1, which some calendars cannot express
                return (bound[0] - 12) * 30 * time_axis.DAY
            return (
                int(time_axis.get_month_starts(np.array(bound[0]), records.calendar))
                + bound[1] * time_axis.DAY
            )

        midpoint = (records.start + records.end) // 2
        is_early = self.start and midpoint < convert_to_seconds(self.start)
        return not is_early and not (self.stop and midpoint >= convert_to_seconds(self.stop))

    def list_months(self, members: list[MonthlyResampler]) -> set[int]:
        """Return the months of the members' records in this range."""
        records = {
            p: weights for member in members for c in member.coverage.values() for p, weights in c.items()
        }
        return {
            month for period, weights in records.items() if self.contains(weights) for month in period.months
        }

    def restrict(self, members: list[MonthlyResampler]) -> list[MonthlyResampler]:
        """Restrict every field to this range, and return the members that still have one."""
        for member in members if self.start or self.stop else ():
            for name, coverage in list(member.coverage.items()):
                member.restrict(
                    name, {period for period, weights in coverage.items() if self.contains(weights)}
                )
        return [member for member in members if member.coverage]


def _parse_interval(option: str, text: str) -> tuple[_Bound, _Bound]:
    """Return the start and the exclusive end of the year, month or day that `text` names."""
    if match := re.fullmatch(r"(\d{1,5})|(\d{4,5})[-/.](0?[1-9]|1[0-2])", text.strip()):
        month = 12 * int(match[1] or match[2]) + int(match[3] or 1) - 1
        return (month, 0), (month + (12 if match[1] else 1), 0)
    for calendar in ("360_day", "proleptic_gregorian"):  # together, they have every date
        try:
            date = parse_date(text, calendar)
        except ValueError:
            continue
        month = 12 * date.year + date.month - 1
        return (month, date.day - 1), (month, date.day)
    raise SetupError(
        f"Cannot read {option} {text!r}.", "Write a year, a month or a date: 1951, 1951-01 or 1951-01-31."
    )
