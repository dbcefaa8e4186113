"""The reader's coordinate rules, for callers that need a whole file as an `xarray.Dataset`."""

from pathlib import Path
from typing import Literal

import xarray as xr

from seamline.errors import SetupError
from seamline.io.coordinates import Axis, find_candidates
from seamline.io.files import is_zarr_store, translate_netcdf_errors
from seamline.io.reader import InputFile
from seamline.io.time_axis import find_time_coordinate, read_time_axis, to_dates
from seamline.io.xarray_file import XarrayFile
from seamline.time import Date


def open_dataset(path: Path, role: str) -> xr.Dataset:
    """Open lazily, with times left undecoded. `role` names the file in error messages."""
    InputFile(path, role).close()  # validates the format and the size
    engine = "zarr" if is_zarr_store(path) else "netcdf4"
    with translate_netcdf_errors(path, role, ValueError):
        return xr.open_dataset(path, engine=engine, decode_times=False, decode_timedelta=False)


def find_coordinate(dataset: xr.Dataset, kind: Axis | Literal["time"]) -> xr.DataArray:
    """Find a coordinate by a conventional name in any letter case, or else by its CF attributes."""
    file = _wrap_dataset(dataset)
    if kind == "time":
        matches = [time] if (time := find_time_coordinate(file)) else []
    else:
        by_name, by_attribute = find_candidates(file.variables.values(), kind)
        bounds = {variable.attrs.get("bounds") for variable in dataset.variables.values()}
        matches = by_name[:1] or [variable for variable in by_attribute if variable.name not in bounds]
    if len(matches) != 1:
        raise SetupError(
            f"Cannot tell which variable of {file.filepath()} is its {kind}.", f"Name it '{kind}'."
        )
    return dataset[matches[0].name]


def read_dates(dataset: xr.Dataset) -> list[Date]:
    """Decode the times to the second, in the calendars of `seamline.time`."""
    axis = read_time_axis(_wrap_dataset(dataset))
    return to_dates(axis.timestamps, axis.calendar)


def _wrap_dataset(dataset: xr.Dataset) -> XarrayFile:
    return XarrayFile(dataset, dataset.encoding.get("source", "the dataset"))
