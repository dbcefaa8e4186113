"""When a perturbation acts. Times are as in `to_month_position`."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from coupler.perturbations.files import to_month_position
from coupler.perturbations.settings import ActionSettings
from seamline.errors import SetupError
from seamline.fields import Array
from seamline.time import MONTH_NAMES, Window, parse_date


@dataclass(frozen=True)
class Schedule:
    start: float
    end: float
    months: tuple[int, ...]  # from 0
    description: str

    @classmethod
    def from_settings(cls, settings: ActionSettings, calendar: str) -> Self:
        period = settings.period
        try:
            start, end = (
                to_month_position(parse_date(text, calendar)) if text else default
                for text, default in ((period.start, -np.inf), (period.end, np.inf))
            )
        except ValueError as error:
            raise SetupError(f"period: {error}.") from None
        if start >= end:
            raise SetupError(
                f"period ends at {period.end}, not after its start, {period.start}.", "Correct it."
            )
        months = tuple(month - 1 for month in settings.season or range(1, 13))
        parts = [
            period.start and f"from {period.start}",
            period.end and f"until {period.end}",
            settings.season and f"in {', '.join(MONTH_NAMES[month][:3].title() for month in months)}",
        ]
        return cls(start, end, months, " ".join(part for part in parts if part))

    def contains(self, time: float) -> bool:
        return self.start <= time < self.end and int(time) % 12 in self.months

    def list_intervals(self, period: Window) -> Array:
        """Return the active part of each month of `period`, as (interval, 2)."""
        first, last = to_month_position(period.start), to_month_position(period.end)
        months = np.arange(int(first), int(last) + 1)
        intervals = months[np.isin(months % 12, self.months), None] + np.array([0.0, 1.0])
        intervals = intervals.clip(max(first, self.start), min(last, self.end))
        return np.asarray(intervals[intervals[:, 0] < intervals[:, 1]])
