"""Model time. Dates carry their calendar and have no year limit."""

import re
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal, Self

import cftime

type Date = cftime.datetime
Calendar = Literal["proleptic_gregorian", "noleap", "360_day"]

# "standard" differs from the proleptic calendar only before 1582, where NEMO is proleptic too.
_CALENDARS: dict[str, Calendar] = {
    "proleptic_gregorian": "proleptic_gregorian",
    "gregorian": "proleptic_gregorian",
    "standard": "proleptic_gregorian",
    "noleap": "noleap",
    "no_leap": "noleap",
    "365_day": "noleap",
    "360_day": "360_day",
}
_DATE = re.compile(
    r"(?:(\d{4,5})[-/.](\d\d?)[-/.](\d\d?)|(\d{4})(\d\d)(\d\d))"
    r"(?:[t _]+(\d\d?)(?::?(\d\d)(?::?(\d\d))?)?)?\s*(?:z|utc|\+00:?00)?"
)
MONTH_NAMES = "january february march april may june july august september october november december".split()  # noqa: SIM905
_DURATION_UNITS = {
    "year": ("y", "yr", "year"),
    "month": ("mo", "mon", "month"),
    "week": ("w", "week"),
    "day": ("d", "day"),
    "hour": ("h", "hr", "hour"),
    "minute": ("min", "minute"),
    "second": ("s", "sec", "second"),
}
_MONTHS = {"year": 12, "month": 1}
_SECONDS = {"week": 604800, "day": 86400, "hour": 3600, "minute": 60, "second": 1}


def normalize_calendar(name: str) -> Calendar:
    """Return the canonical name for any CF spelling of a calendar, or raise `ValueError`."""
    try:
        return _CALENDARS[re.sub(r"[- ]", "_", name.strip().lower())]
    except KeyError:
        raise ValueError(f"unknown calendar '{name}'. Use one of: {', '.join(_CALENDARS)}") from None


def parse_date(text: str, calendar: str) -> Date:
    """Parse a date that starts with its year or names its month. Other orders are ambiguous."""
    normalized = text.strip().lower()
    if month_match := re.fullmatch(
        r"(?:(\d\d?)[ .-]*([a-z]{3,})|([a-z]{3,})\.? +(\d\d?))[ .,-]+(\d{4})(.*)", normalized
    ):
        months = [
            number
            for number, name in enumerate(MONTH_NAMES, 1)
            if name.startswith(month_match[2] or month_match[3])
        ]
        normalized = (
            f"{month_match[5]}-{months[0]}-{month_match[1] or month_match[4]}{month_match[6]}"
            if months
            else normalized
        )
    match = _DATE.fullmatch(normalized)
    if not match:
        raise ValueError(
            f"cannot read the date '{text}'. Write it year first, as 1951-01-31 or 1951-01-31 06:00"
        )
    year, month, day, hour, minute, second = [*(int(part) for part in match.groups() if part), 0, 0, 0][:6]
    try:
        return cftime.datetime(year, month, day, hour, minute, second, calendar=normalize_calendar(calendar))
    except ValueError:
        raise ValueError(f"the {calendar} calendar has no {text}") from None


def format_date(date: Date) -> str:
    """Format `date` for a file name, as `1951-01-31` or `1951-01-31T0600`. `parse_date` reads it back."""
    day = f"{date.year:04d}-{date.month:02d}-{date.day:02d}"
    time = f"T{date.hour:02d}{date.minute:02d}{date.second:02d}".removesuffix("00")
    return day if time == "T0000" else day + time


@dataclass(frozen=True)
class Duration:
    """A length of model time: an integer number of calendar months, or of seconds."""

    months: int = 0
    seconds: int = 0

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse `70 years`, `1 month`, `10d`, `1.5 hours`, a scheduler's `1-12:00:00` and the like."""
        if clock := re.fullmatch(r"(?:(\d{1,4})-)?(\d{1,5}):([0-5]\d):([0-5]\d)", text.strip()):
            days, hours, minutes, seconds = (int(part or 0) for part in clock.groups())
            return cls.parse(f"{((days * 24 + hours) * 60 + minutes) * 60 + seconds} s")
        match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?)\s*([a-z]+?)s?", text.strip().lower())
        unit = next((unit for unit, names in _DURATION_UNITS.items() if match and match[2] in names), None)
        if not match or not unit:
            raise ValueError(
                f"cannot read the length '{text}'. Write a number and a unit: 6 hours, 10 days, 1 month, 70 years"
            )
        count = round(float(match[1]) * (_MONTHS | _SECONDS)[unit], 6)
        if count < 1 or not count.is_integer():
            base_unit = "months" if unit in _MONTHS else "seconds"
            raise ValueError(f"the length '{text}' must be a positive integer number of {base_unit}")
        return cls(months=int(count)) if unit in _MONTHS else cls(seconds=int(count))

    def add_to(self, date: Date, times: int = 1) -> Date:
        """Return `date` plus `times` durations. The day is clamped to the length of the resulting month."""
        year, month = divmod(date.year * 12 + date.month - 1 + self.months * times, 12)
        day = date.day
        if day > 28:  # every month has 28 days, and building a date is slow
            day = min(day, date.replace(year=year, month=month + 1, day=1).daysinmonth)
        shifted = date.replace(year=year, month=month + 1, day=day) if self.months else date
        return shifted + timedelta(seconds=self.seconds * times) if self.seconds else shifted

    def __str__(self) -> str:
        total, units = (self.months, _MONTHS) if self.months else (self.seconds, _SECONDS)
        unit = next(unit for unit, size in units.items() if unit != "week" and total % size == 0)
        count = total // units[unit]
        return f"{count} {unit}{'' if count == 1 else 's'}"


@dataclass(frozen=True)
class Window:
    """The time interval [start, end), such as a coupling period, a leg or a run."""

    start: Date
    end: Date

    @property
    def length(self) -> timedelta:
        return self.end - self.start

    @property
    def next(self) -> Window:
        return Window(self.end, self.end + self.length)

    def split(self, step: timedelta) -> list[Window]:
        """Return the consecutive windows of length `step`, which must divide this window's length."""
        return [
            Window(self.start + i * step, self.start + (i + 1) * step) for i in range(self.length // step)
        ]
