"""Date arithmetic for repeated forcing years and re-dated initial states."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated

import cftime
from pydantic import BeforeValidator

from seamline.errors import SetupError
from seamline.time import Date, parse_date

DateText = Annotated[str, BeforeValidator(str)]
"""A setting that holds a date, parsed once its calendar is known."""


def replace_year(date: Date, year: int, calendar: str = "proleptic_gregorian") -> Date:
    """Return the same day and time in `year` of `calendar`. The day is clamped to the length of the month."""
    days = cftime.datetime(year, date.month, 1, calendar=calendar).daysinmonth
    return cftime.datetime(
        year, date.month, min(date.day, days), date.hour, date.minute, date.second, calendar=calendar
    )


def get_year_start(date: Date, year_offset: int = 0) -> Date:
    return cftime.datetime(date.year + year_offset, 1, 1, calendar=date.calendar)


def compute_year_fraction(date: Date) -> float:
    return (date - get_year_start(date)) / (get_year_start(date, 1) - get_year_start(date))


def get_hour_of_day(date: Date) -> float:
    return (date - get_year_start(date)) / timedelta(hours=1) % 24


def find_stored_time(text: str, dates: list[Date], path: Path, advice: str) -> Date:
    """Parse `text`, and raise SetupError with `advice` unless it occurs exactly once in `dates`."""
    try:
        date = parse_date(text, dates[0].calendar)
    except ValueError as error:
        raise SetupError(f"The initial condition {path}: {error}.", "Correct initial_time.") from None
    if (count := dates.count(date)) != 1:
        available = ", ".join(map(str, dates[:12])) + (" ..." if len(dates) > 12 else "")
        raise SetupError(
            f"The initial condition {path} has {count or 'no'} states at {date}.",
            f"It holds: {available}. {advice}",
        )
    return date


def require_same_hour(stored: Date, start: Date) -> None:
    if (stored.hour, stored.minute) != (start.hour, start.minute):
        raise SetupError(
            f"The state of {stored} cannot be re-dated to {start}: the solar time would be discontinuous.",
            "Choose an initial_time at the start's time of day.",
        )
