"""CF time axes. A time is an integer count of seconds since the start of year 1 in its own calendar."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cache
from typing import Any

import cftime
import numpy as np

from seamline.errors import SetupError
from seamline.fields import Array
from seamline.io.netcdf import find_bounds, find_variable, get_attribute, read_slice, read_values
from seamline.time import Date, normalize_calendar

DAY = 86400
MONTH_LENGTHS = (27 * DAY, 32 * DAY)
YEAR_LENGTHS = (359 * DAY, 367 * DAY)
_ANCHOR_DAYS = 1000  # between cached dates, since cftime's addition takes time in proportion to the interval
# Calendars that no run can have, and nonstandard spellings. NEMO without XIOS writes "360d".
_OTHER_CALENDARS = {"julian": "julian", "all_leap": "all_leap", "366_day": "all_leap"}
_OTHER_CALENDARS |= {"360d": "360_day", "360_days": "360_day", "365_days": "noleap"}


@dataclass(frozen=True, eq=False)
class TimeAxis:
    """The times of a variable's records, in the file's order."""

    calendar: str
    timestamps: Array  # (record,)
    bounds: Array  # (record, 2); both equal the timestamp unless has_bounds
    has_bounds: bool
    dimensions: tuple[str, ...]  # none for a scalar time
    indices: Array  # (record, len(dimensions))
    notes: tuple[str, ...] = ()  # what was ignored or assumed

    def select(self, record: int) -> dict[str, int]:
        """Return the index of `record` along each of the time dimensions."""
        return dict(zip(self.dimensions, self.indices[record].tolist(), strict=True))


@cache
def _get_epoch(calendar: str) -> Date:
    return cftime.datetime(1, 1, 1, calendar=calendar)


def to_seconds(date: Date) -> int:
    return round((date - _get_epoch(date.calendar)).total_seconds())


def to_date(seconds: float, calendar: str) -> Date:
    count, remainder = divmod(int(seconds), _ANCHOR_DAYS * DAY)
    return _get_anchor(count * _ANCHOR_DAYS, calendar) + timedelta(seconds=remainder)


@cache
def _get_anchor(days: int, calendar: str) -> Date:
    return _get_epoch(calendar) + timedelta(days=days)


def to_dates(seconds: Array, calendar: str) -> list[Date]:
    return [to_date(time, calendar) for time in seconds.tolist()]


@cache
def get_month_start(month: int, calendar: str) -> int:
    return to_seconds(cftime.datetime(month // 12, month % 12 + 1, 1, calendar=calendar))


def get_month_starts(months: Array, calendar: str) -> Array:
    """Return the start of each month. Months count from January of year 0, so `month // 12` is the year."""
    return np.vectorize(get_month_start, [np.int64])(months, calendar)


def to_months(seconds: Array, calendar: str) -> Array:
    """Return the month that contains each time, counted as in `get_month_starts`."""
    first_year, last_year = (to_date(time, calendar).year for time in (seconds.min(), seconds.max()))
    months = np.arange(12 * first_year, 12 * last_year + 12)
    return months[np.searchsorted(get_month_starts(months, calendar), seconds, "right") - 1]


def find_time_coordinate(file: Any, dimensions: Collection[str] | None = None) -> Any:
    """Return the variable that dates a field over `dimensions` (by default, the file's fields), or None."""
    candidates = [
        variable
        for variable in file.variables.values()
        # cfgrib's valid_time is over (time, step), and fme's over (sample, time).
        if (variable.ndim <= 1 or variable.name == "valid_time")
        and (dimensions is None or set(variable.dimensions) <= set(dimensions))
    ]
    matches = list(filter(_has_time_units, candidates)) or list(filter(_find_date_format, candidates))
    return min(matches, key=_compute_time_preference, default=None)


def _has_time_units(variable: Any) -> bool:
    return " since " in get_attribute(variable, "units").lower()


def _find_date_format(variable: Any) -> str | None:
    """Return the format of a coordinate that holds dates as integers, or None."""
    name, units = variable.name.lower(), get_attribute(variable, "units").lower()
    if name == "year" and variable.ndim:  # the result of xarray's groupby("time.year")
        return "yyyy"
    if name not in ("date", "time") or np.dtype(variable.dtype).kind not in "iuf" or not variable.size:
        return None
    if units in ("yyyymm", "yyyymmdd", "day as %y%m%d.%f"):  # the last is CDO's absolute time axis
        return "yyyymm" if units == "yyyymm" else "yyyymmdd"
    numbers = read_values(variable)  # the CDS's monthly means of 2024 have no units
    return "yyyymmdd" if not units and ((numbers > 1e7) & (numbers < 1e8)).all() else None


def _is_reference_time(variable: Any) -> bool:
    standard_name = get_attribute(variable, "standard_name")
    return standard_name == "forecast_reference_time" or variable.name in ("init_time", "reftime")


def _compute_time_preference(variable: Any) -> tuple[bool, ...]:
    name = variable.name.lower()
    # XIOS's time_counter may be the end of the averaging period, and time_centered is its midpoint.
    is_preferred, is_dimension = name in ("time_centered", "valid_time"), variable.name in variable.dimensions
    return not variable.ndim, _is_reference_time(variable), not is_preferred, name != "time", not is_dimension


def read_time_axis(file: Any, time: Any = None, selection: Mapping[str, int] = {}) -> TimeAxis:
    """Decode a time coordinate and its bounds.

    Args:
        file: An open file.
        time: The coordinate variable. By default, the file's main one.
        selection: Indices along dimensions that are not time, such as an ensemble member's.
    """
    if time is None and (time := find_time_coordinate(file)) is None:
        time = find_variable(file, "time")
    try:
        if time is None:
            raise ValueError("no variable has time units")
        dimensions = tuple(name for name in time.dimensions if name not in selection)
        numbers = read_slice(time, dimensions, selection)
        calendar = get_attribute(time, "calendar").lower() or "standard"
        if not _has_time_units(time) and (date_format := _find_date_format(time)):
            calendar = "noleap" if date_format == "yyyy" else calendar
            timestamps = _decode_date_integers(numbers, date_format, _normalize_calendar(calendar))
        else:
            timestamps = _decode_times(numbers, get_attribute(time, "units"), calendar)
        step = find_variable(file, "step", "forecast_period") if _is_reference_time(time) else None
        if step is not None:
            timestamps, dimensions = _add_forecast_period(timestamps, dimensions, step)
        indices, timestamps = np.argwhere(np.ones(np.shape(timestamps), bool)), np.ravel(timestamps)
        bounds = timestamps[:, None].repeat(2, axis=1)
        axis = TimeAxis(_normalize_calendar(calendar), timestamps, bounds, False, dimensions, indices)
        axis = axis if step is not None else _attach_bounds(axis, file, time, selection, calendar)
        return _drop_unfinished_ace_months(axis, file, selection)
    except (ValueError, TypeError, OverflowError) as error:
        raise SetupError(
            f"Cannot read the times of {file.filepath()}: {error}.",
            "Give the time coordinate a CF calendar, and units such as 'hours since 1940-01-01'.",
        ) from None


def _add_forecast_period(
    timestamps: Array, dimensions: tuple[str, ...], step: Any
) -> tuple[Array, tuple[str, ...]]:
    seconds = np.rint(read_values(step) * _get_unit_seconds(get_attribute(step, "units"))).astype(np.int64)
    if step.dimensions in ((), dimensions):
        return timestamps + seconds, dimensions
    return np.add.outer(timestamps, seconds), (*dimensions, *step.dimensions)


def _attach_bounds(
    axis: TimeAxis, file: Any, time: Any, selection: Mapping[str, int], calendar: str
) -> TimeAxis:
    """Return `axis` with the file's time bounds, or with a note if they are unusable."""
    timestamps, name = axis.timestamps, get_attribute(time, "bounds")
    if not len(timestamps):
        return axis
    if (stored := find_bounds(file, time)) is None:
        return _check_month_boundaries(axis, name, file.filepath()) if name else axis
    vertex = [name for name in stored.dimensions if name not in time.dimensions]
    edges = (
        read_slice(stored, (*axis.dimensions, *vertex), selection) if stored.ndim > time.ndim else np.empty(0)
    )
    if edges.size == 2 * len(timestamps) and np.isfinite(edges).all():
        units = get_attribute(stored if _has_time_units(stored) else time, "units")
        if " since " in units.lower():
            bounds = np.sort(_decode_times(edges, units, calendar).reshape(-1, 2))
            # A timestamp may be at either end of its interval, or shifted by up to one time step.
            tolerance = np.maximum(np.ptp(bounds, axis=1), abs(np.diff(timestamps)).max(initial=DAY))
            if ((bounds[:, 0] - tolerance <= timestamps) & (timestamps <= bounds[:, 1] + tolerance)).all():
                return replace(axis, bounds=bounds, has_bounds=True)
    note = f"The time bounds '{stored.name}' of {file.filepath()} are empty or do not fit the times, and are ignored."
    return replace(axis, notes=(note,))


def _check_month_boundaries(axis: TimeAxis, bounds_name: str, path: str) -> TimeAxis:
    """Handle timestamps at the turn of the month whose bounds were dropped: they may start or end their month."""
    months = to_months(axis.timestamps, axis.calendar)
    if (get_month_starts(months, axis.calendar) != axis.timestamps).any():
        return axis
    cause = f"{path} lacks its time bounds '{bounds_name}', and its times are on the first of the month"
    advice = f"Keep '{bounds_name}' in the file, or move the times to the middle of their months."
    if len(months) >= 12 and (months.min() % 12, months.max() % 12) == (1, 0):
        raise SetupError(f"{cause} from February to January, as if each ended its month.", advice)
    return replace(axis, notes=(f"{cause}. Each is taken as the start of its period, not the end. {advice}",))


def _drop_unfinished_ace_months(axis: TimeAxis, file: Any, selection: Mapping[str, int]) -> TimeAxis:
    """fme's monthly files count the time steps in each month. A run's last step often opens a month."""
    counts = file.variables.get("counts")
    if counts is None or not get_attribute(file, "title").startswith("ACE monthly") or not counts.size:
        return axis
    step_counts = read_slice(counts, axis.dimensions, selection).ravel()
    if (is_kept := 2 * step_counts > step_counts.max()).all():
        return axis
    note = f"{np.count_nonzero(~is_kept)} months of {file.filepath()} are at most half complete, and are left out."
    timestamps, bounds, indices = axis.timestamps[is_kept], axis.bounds[is_kept], axis.indices[is_kept]
    return replace(axis, timestamps=timestamps, bounds=bounds, indices=indices, notes=(*axis.notes, note))


def _normalize_calendar(name: str) -> str:
    return _OTHER_CALENDARS.get(name) or normalize_calendar(name)


def _decode_date_integers(numbers: Array, date_format: str, calendar: str) -> Array:
    days = {"yyyy": numbers * 10000 + 701, "yyyymm": numbers * 100 + 1, "yyyymmdd": numbers}[date_format]
    seconds = [
        to_seconds(
            cftime.datetime(int(day) // 10000, int(day) // 100 % 100, int(day) % 100, calendar=calendar)
        )
        + round(day % 1 * DAY)
        for day in np.ravel(days).tolist()
    ]
    return np.reshape(seconds, np.shape(numbers))


def _decode_times(numbers: Array, units: str, stored_calendar: str) -> Array:
    calendar = _normalize_calendar(stored_calendar)
    if not (match := re.fullmatch(r"(\w+)\s+since\s+(.+)", units, re.IGNORECASE)):
        raise ValueError(f"units='{units}' is not a time unit")
    if np.isnan(numbers).any():
        raise ValueError("some are missing")
    if not numbers.size:
        return numbers.astype(np.int64)
    unit = match[1].lower().removesuffix("s") or "s"

    def decode_offset(seconds: int) -> Date:
        # An origin before 1582, as in "hours since 1-1-1", is a Julian date in the standard calendar.
        is_mixed = stored_calendar in ("standard", "gregorian")
        date = cftime.num2date(seconds, f"seconds since {match[2]}", "standard" if is_mixed else calendar)
        return cftime.datetime(*date.timetuple()[:6], calendar=calendar)

    if unit in ("month", "year"):
        origin = decode_offset(0)
        months = 12 * origin.year + origin.month - 1 + numbers * (12 if unit == "year" else 1)
        return get_month_starts(np.floor(months + 1e-6).astype(int), calendar)
    seconds = np.rint(numbers * _get_unit_seconds(match[1].lower())).astype(np.int64)
    return to_seconds(decode_offset(int(seconds.min()))) + seconds - seconds.min()


@cache
def _get_unit_seconds(unit: str) -> float:
    if unit == "nanoseconds":  # xarray writes them, and cftime does not read them
        return 1e-9
    start, end = cftime.num2date([0, 1], f"{unit} since 2000-01-01", "noleap")
    return (end - start).total_seconds()


def infer_bounds(bounds: Array, calendar: str) -> Array:
    """Give each zero-length record the month, year or time step that contains it. `bounds` is sorted, (n, 2)."""
    midpoints = bounds.sum(axis=1) // 2
    steps = np.diff(np.unique(midpoints))
    step = int(np.sort(steps)[(len(steps) - 1) // 2]) if len(steps) else DAY
    is_replaced = bounds[:, 1] == bounds[:, 0]
    if YEAR_LENGTHS[0] < step < YEAR_LENGTHS[1]:
        # CDO bounds an annual mean by the timestamps of its months, which end within December.
        first, last = to_months(bounds, calendar).T
        is_replaced |= (last % 12 == 11) & (last - first >= 5) & (last - first < 12)
        inferred = get_month_starts(to_months(midpoints, calendar)[:, None] // 12 * 12 + [0, 12], calendar)
    elif MONTH_LENGTHS[0] < step < MONTH_LENGTHS[1]:
        # Likewise, monthly bounds that never touch run from the first averaged time to the last.
        if (bounds[1:, 0] > bounds[:-1, 1]).all():
            is_replaced |= np.ptp(bounds, axis=1) > step / 2
        inferred = get_month_starts(to_months(midpoints, calendar)[:, None] + [0, 1], calendar)
    else:
        starts = midpoints // step * step if DAY % step == 0 else midpoints - step // 2
        inferred = starts[:, None] + [0, step]
    return np.where(is_replaced[:, None], inferred, bounds)
