"""Arranging the output records of a hindcast set by `init`, `lead` and `member`, as climpred does."""

import json
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Self

import numpy as np

from seamline.fields import Array
from seamline.io import netcdf
from seamline.io.time_axis import DAY, to_dates, to_seconds
from seamline.time import Date, Duration, parse_date

DIMENSIONS = ("init", "lead", "member")


@dataclass(frozen=True)
class Forecast:
    start: Date
    member: int  # within the ensemble of its start

    @classmethod
    def from_file(cls, file: Any, index: int, calendar: str) -> Self | None:
        """Identify the forecast that wrote the open `file` as member `index`. None if its run is no set."""
        settings = json.loads(netcdf.get_attribute(file, "settings") or "{}")
        if "hindcast.from_run" not in settings:
            return None
        start = parse_date(file["time"].units.removeprefix("seconds since "), calendar)
        return cls(start, index % settings["members"])


def arrange_forecast_records(
    forecasts: list[Forecast], file_bounds: list[Array], frequency: str
) -> tuple[Array, dict[str, Any]]:
    """Index the records of all files by (init, lead, member).

    Args:
        forecasts: The forecast of each file.
        file_bounds: The periods of each file's records in seconds, shape (record, 2).
        frequency: "monthly", "daily" or "window".

    Returns:
        The file index and the record index, shape (init, lead, member, 2), with -1 where there is no record;
        and the coordinates.
    """
    starts = sorted({forecast.start for forecast in forecasts})
    init_indices = {start: index for index, start in enumerate(starts)}
    step = {"monthly": Duration(months=1), "daily": Duration(seconds=DAY)}.get(frequency) or Duration(
        seconds=int(np.ptp(file_bounds[0][0]))
    )
    last_ends = dict.fromkeys(starts, -np.inf)
    for forecast, bounds in zip(forecasts, file_bounds, strict=True):
        last_ends[forecast.start] = max(last_ends[forecast.start], bounds.max())
    lead_count = max(_count_periods(start, end, step, frequency) for start, end in last_ends.items())
    edges = np.array(
        [
            [to_seconds(_get_period_start(start, lead, step, frequency)) for lead in range(lead_count + 1)]
            for start in starts
        ]
    )

    member_count = max(forecast.member for forecast in forecasts) + 1
    records = np.full((len(starts), lead_count, member_count, 2), -1)
    ends = np.full(records.shape[:3], -np.inf)
    for file_index, (forecast, bounds) in enumerate(zip(forecasts, file_bounds, strict=True)):
        init = init_indices[forecast.start]
        leads = np.searchsorted(edges[init], bounds[:, 0], side="right") - 1
        records[init, leads, forecast.member, 0] = file_index
        records[init, leads, forecast.member, 1] = np.arange(len(leads))
        ends[init, leads, forecast.member] = bounds[:, 1]
    # While a set is being extended, a member's last mean may cover less than that of the others.
    longest_ends = ends.max(axis=2)
    records[ends < longest_ends[..., None]] = -1
    period_starts = edges[:, :-1]
    period_ends = np.where(np.isfinite(longest_ends), longest_ends, edges[:, 1:])

    def build_date_coordinate(seconds: Array) -> tuple[tuple[str, ...], Array]:
        return DIMENSIONS[:2], np.array(to_dates(seconds.ravel(), starts[0].calendar)).reshape(seconds.shape)

    units, lead_step = select_lead_units(step, frequency)
    return records, {
        "init": ("init", starts, {"standard_name": "forecast_reference_time"}),
        "lead": (
            "lead",
            lead_step * np.arange(lead_count),
            {"standard_name": "forecast_period", "units": units},
        ),
        "member": ("member", np.arange(member_count), {"standard_name": "realization"}),
        "start": build_date_coordinate(period_starts),
        "end": build_date_coordinate(period_ends),
        "days": (DIMENSIONS[:2], (period_ends - period_starts) / DAY),
    }


def _get_period_start(start: Date, lead: int, step: Duration, frequency: str) -> Date:
    """Means cover calendar months and days, so the first one is shorter if `start` lies within it."""
    if lead == 0 or frequency == "window":
        return step.add_to(start, lead)
    midnight = start - timedelta(hours=start.hour, minutes=start.minute, seconds=start.second)
    return step.add_to(midnight.replace(day=1) if step.months else midnight, lead)


def _count_periods(start: Date, end_seconds: float, step: Duration, frequency: str) -> int:
    count = int((end_seconds - to_seconds(start)) // (step.seconds or 31 * DAY))
    while to_seconds(_get_period_start(start, count, step, frequency)) < end_seconds:
        count += 1
    return count


def select_lead_units(step: Duration, frequency: str) -> tuple[str, int]:
    """Return the units of `lead`, and `step` in them."""
    if frequency != "window":
        return ("months" if step.months else "days"), 1
    return ("seconds", step.seconds) if step.seconds % 3600 else ("hours", step.seconds // 3600)
