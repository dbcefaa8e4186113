"""Forecasts in climpred's layout, over `init`, `lead` and `member`, and time series without a grid."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import cftime
import numpy as np
import xarray as xr

from coupler.plugins.sources import Variable, open_sources
from coupler.plugins.verification.series import ScalarSeries
from seamline.errors import SetupError
from seamline.fields import Array
from seamline.io.plausibility import mask_outlying_sentinels
from seamline.io.time_axis import (
    DAY,
    find_time_coordinate,
    get_month_starts,
    infer_bounds,
    read_time_axis,
    to_dates,
    to_seconds,
)
from seamline.io.xarray_file import XarrayFile
from seamline.time import Date, Duration

_DIMENSIONS = {  # the pattern of each dimension's name, and its standard_name
    "init": ("init|init_time|start|start_date|forecast_reference_time", "forecast_reference_time"),
    "lead": ("lead|lead_?time|step|forecast_period", "forecast_period"),
    "member": ("member|member_id|number|realization|ens|ensemble", "realization"),
}
_LEAD_UNITS = {
    "years": Duration(months=12),
    "seasons": Duration(months=3),
    "months": Duration(months=1),
    "weeks": Duration(seconds=7 * DAY),
    "pentads": Duration(seconds=5 * DAY),
    "days": Duration(seconds=DAY),
    "hours": Duration(seconds=3600),
    "minutes": Duration(seconds=60),
    "seconds": Duration(seconds=1),
}


@dataclass(frozen=True, eq=False)
class ForecastFile:
    dataset: xr.Dataset  # with its dimensions renamed, and sorted by lead
    starts: list[Date]
    bounds: Array  # (init, lead, 2), in seconds
    leads: Array  # as in the file
    lead_units: str

    @classmethod
    def from_dataset(cls, dataset: xr.Dataset, label: str) -> Self:
        """`label` names the dataset in messages."""
        dataset = _rename_dimensions(dataset, label).sortby("lead")
        has_bare_years = _has_bare_years(dataset["init"])
        if has_bare_years:
            starts = [cftime.datetime(int(year), 1, 1, calendar="noleap") for year in dataset["init"].values]
        else:
            init = dataset["init"].variable
            axis = read_time_axis(XarrayFile(xr.Dataset({"time": ("time", init.values, init.attrs)}), label))
            starts = to_dates(axis.timestamps, axis.calendar)
        leads, units = _read_leads(dataset["lead"], "years" if has_bare_years else "", label)
        for name, values in (("init", starts), ("lead", np.floor(leads).tolist())):
            if len(set(values)) < len(values):
                raise SetupError(f"{label} has a repeated value of {name}.", "Remove the duplicates.")
        if all(
            name in dataset.coords and dataset[name].dims == ("init", "lead") for name in ("start", "end")
        ):
            dates = np.stack([dataset["start"], dataset["end"]], axis=-1)  # from `open_output`
            return cls(dataset, starts, np.vectorize(to_seconds)(dates), leads, units)
        step, counts = _LEAD_UNITS[units], np.floor(leads).astype(int).tolist()
        length = int(np.diff(counts).min()) if 0 < step.seconds < DAY and len(counts) > 1 else 1
        bounds = [
            [[to_seconds(step.add_to(start, count + edge)) for edge in (0, length)] for count in counts]
            for start in starts
        ]
        return cls(dataset, starts, np.array(bounds), leads, units)

    def list_names(self, is_gridded: bool) -> list[str]:
        """List the variables over `init` and `lead` that have other dimensions than `member`, or that have none."""
        return [
            str(name)
            for name, array in self.dataset.data_vars.items()
            if {"init", "lead"} <= {*array.dims} and is_gridded == bool({*array.dims} - {*_DIMENSIONS})
        ]

    def read_scalar_members(self, name: str) -> list[list[ScalarSeries]]:
        """Return the members of each start."""
        array = self.dataset[name]
        array = array if "member" in array.dims else array.expand_dims("member")
        values = mask_outlying_sentinels(array.transpose("init", "member", "lead").to_numpy())
        return [
            [ScalarSeries(start.calendar, bounds, member) for member in members]
            for start, bounds, members in zip(self.starts, self.bounds, values, strict=True)
        ]

    def open_gridded_members(self, notes: list[str]) -> list[list[dict[str, Variable]]]:
        """Return the variables of each member of each start, through the reader of all other CF files."""
        names = set(self.list_names(is_gridded=True))
        unused = [name for name, v in self.dataset.variables.items() if {"init", "lead"} & {*v.dims}]
        fields, ensembles = self.dataset.drop_vars(set(unused) - names).rename_dims(lead="time"), []
        for index, (start, bounds) in enumerate(zip(self.starts, self.bounds, strict=True)):
            period_starts, period_ends = (to_dates(edges, start.calendar) for edges in bounds.T)
            times = {"time": period_starts, "start": ("time", period_starts), "end": ("time", period_ends)}
            (source,) = open_sources([fields.isel(init=index).assign_coords(times)])
            notes += source.notes
            ensembles.append([member.variables for member in source.members])
        return ensembles


def read_scalar_series(datasets: Iterable[tuple[xr.Dataset, str]], name: str) -> ScalarSeries:
    """Join the variable `name`, whose only dimension is time, from datasets and their labels."""
    parts, calendars = [], set()
    for dataset, label in datasets:
        (dimension,) = dataset[name].dims
        file = XarrayFile(dataset, label)
        if _has_bare_years(dataset[dimension]) and dimension in dataset.coords:
            calendar = "noleap"
            bounds = get_month_starts(
                12 * (dataset[dimension].to_numpy().astype(int)[:, None] + [0, 1]), calendar
            )
        else:
            axis = read_time_axis(file, find_time_coordinate(file, [str(dimension)]))
            calendar, bounds = axis.calendar, axis.bounds
        calendars.add(calendar)
        parts.append((bounds, mask_outlying_sentinels(dataset[name].to_numpy())))
    bounds, values = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    order = np.argsort(bounds[:, 0])
    bounds = infer_bounds(bounds[order], calendar)
    if len(calendars) > 1 or (bounds[1:, 0] < bounds[:-1, 1]).any():
        raise SetupError(
            f"The records of {name} in the reference overlap, or have several calendars.",
            "Pass one time series.",
        )
    is_present = np.isfinite(values[order])
    return ScalarSeries(calendar, bounds[is_present], values[order][is_present])


def _rename_dimensions(dataset: xr.Dataset, label: str) -> xr.Dataset:
    for name, (pattern, standard_name) in _DIMENSIONS.items():
        matches = [
            dimension
            for dimension in dataset.dims
            if re.fullmatch(pattern, str(dimension).lower())
            or dataset[dimension].attrs.get("standard_name") == standard_name
        ]
        if len(matches) == 1 and (matches[0] in dataset.coords or name == "member"):
            dataset = dataset.rename({matches[0]: name} if matches[0] != name else {})
        elif matches or name != "member":
            raise SetupError(
                f"{label} needs one dimension {name} with a coordinate, and has {', '.join(map(str, dataset.dims))}.",
                "Pass a hindcast set, or a file over init, lead and member.",
            )
    return dataset


def _has_bare_years(coordinate: xr.DataArray) -> bool:
    values, units = coordinate.to_numpy(), str(coordinate.attrs.get("units", "")).lower()
    is_numeric = values.dtype.kind in "iuf" and units in ("", "year", "years", "yr")
    return bool(is_numeric and ((values % 1 == 0) & (values >= 1) & (values <= 9999)).all())


def _read_leads(lead: xr.DataArray, default_units: str, label: str) -> tuple[Array, str]:
    values, units = (
        lead.to_numpy(),
        str(lead.attrs.get("units", default_units)).lower().removesuffix("s") + "s",
    )
    if values.dtype.kind == "m":
        values, units = values / np.timedelta64(1, "h"), "hours"
    if units not in _LEAD_UNITS:
        raise SetupError(
            f"The lead of {label} has the units {lead.attrs.get('units', '')!r}.",
            f"Set its attribute units to one of: {', '.join(_LEAD_UNITS)}.",
        )
    if set((values % 1).tolist()) not in ({0}, {0.5}) or values.min() < 0:
        raise SetupError(
            f"The lead of {label} has the values {values[:4].tolist()}, which are no counts of {units}.",
            "Count whole periods from 0, or give their midpoints: 0.5, 1.5 and so on.",
        )
    return values if values[0] % 1 else values.astype(int), units
