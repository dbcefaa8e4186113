"""The output files of a run, as one lazy dataset."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from coupler.rundir.directory import RunDirectory
from coupler.rundir.forecast_axes import DIMENSIONS, Forecast, arrange_forecast_records
from seamline.errors import SetupError
from seamline.fields import Array
from seamline.io import netcdf
from seamline.io.files import translate_netcdf_errors
from seamline.io.lazy import build_lazy_array, build_time_coordinates
from seamline.io.reader import InputFile
from seamline.io.time_axis import read_time_axis, to_seconds
from seamline.time import parse_date

COMPONENTS = ("ocean", "atmosphere", "budget")
FREQUENCIES = ("monthly", "daily", "window")  # coarsest first
_FORMAT_VERSION = "1"
_STORAGE_ATTRIBUTES = ("_FillValue", "coordinates", "cell_measures")


def list_member_directories(run_directory: RunDirectory) -> list[Path]:
    paths = run_directory.get_output_directory(0).parent.glob("m[0-9]*")
    return sorted(paths, key=lambda path: (len(path.name), path.name))


def check_output_format(file: Any) -> bool:
    """Return whether Seamline wrote the open `file`. Raises SetupError if its format version is unknown."""
    version = netcdf.get_attribute(file, "seamline_format")
    if version not in ("", _FORMAT_VERSION):
        raise SetupError(f"{file.filepath()} has the output format {version}.", "Upgrade Seamline.")
    return bool(version)


def open_output(run_directory: RunDirectory, component: str, frequency: str | None = None) -> xr.Dataset:
    """Open the committed output of all members, without reading its fields.

    Args:
        run_directory: A finished or running run.
        component: "ocean", "atmosphere" or "budget".
        frequency: "monthly", "daily" or "window". By default, the coarsest that the run has written.
            The budget has one record per window.

    Returns:
        Variables over (member, time) and the component's grid. `time` is each record's midpoint, and `start`,
        `end` and `days` give its averaging period. `area` is the cell area in m2, and 0 on the ocean's land.
        A variable is NaN where a member has no such record, or where an older file lacks the variable.
        A hindcast set has (init, lead, member) instead of (member, time), and the periods are over (init, lead).
    """
    found_frequency, paths = _find_files(run_directory, component, frequency)
    fields: dict[str, tuple[dict[str, int], Any, dict[str, Any]]] = {}
    files, file_bounds, forecasts = [], [], []
    for member, path in ((int(name[1:]), path) for name, group in paths.items() for path in group):
        with netcdf.LOCK, InputFile(path, "output file") as file, translate_netcdf_errors(path):
            check_output_format(file.handle)
            time = read_time_axis(file.handle)
            files.append((member, path))
            file_bounds.append(time.bounds)
            if forecast := Forecast.from_file(file.handle, member, time.calendar):
                forecasts.append(forecast)
            for name, variable in file.handle.variables.items():
                if variable.dimensions[:1] == ("time",) and name not in ("time", "time_bnds"):
                    sizes = dict(zip(variable.dimensions[1:], variable.shape[1:], strict=True))
                    fields[name] = sizes, variable.dtype, netcdf.get_attributes(variable)

    dimensions: tuple[str, ...] = DIMENSIONS if forecasts else ("member", "time")
    if forecasts:
        records, coordinates = arrange_forecast_records(forecasts, file_bounds, found_frequency)
    else:
        records, coordinates = _arrange_records([member for member, _ in files], file_bounds, time.calendar)
    dataset = _read_static_fields(files[-1][1]).assign_coords(coordinates)
    file_paths, variables = [path for _, path in files], {}
    for name, (sizes, dtype, attributes) in fields.items():
        reader = _FieldReader(name, sizes, np.dtype(dtype).type, file_paths, records)
        variables[name] = xr.Variable(
            (*dimensions, *sizes),
            build_lazy_array(reader, records.shape[:-1], tuple(sizes.values()), dtype),
            {key: value for key, value in attributes.items() if key not in _STORAGE_ATTRIBUTES},
        )
    if component != "budget" and frequency is None:
        _warn_about_other_frequencies(run_directory, component, np.concatenate(file_bounds), time.calendar)
    return dataset.assign(variables)


def _arrange_records(
    members: list[int], file_bounds: list[Array], calendar: str
) -> tuple[Array, dict[str, Any]]:
    """Like `arrange_forecast_records`, by (member, time). `members` holds the member of each file."""
    labels, member_indices = np.unique(members, return_inverse=True)
    bounds, time_indices = np.unique(np.concatenate(file_bounds), axis=0, return_inverse=True)
    records = np.full((len(labels), len(bounds), 2), -1)
    by_file = np.split(time_indices, np.cumsum([len(part) for part in file_bounds[:-1]], dtype=int))
    for file_index, (member, indices) in enumerate(zip(member_indices, by_file, strict=True)):
        records[member, indices, 0], records[member, indices, 1] = file_index, np.arange(len(indices))
    order = np.argsort(bounds.sum(axis=1), kind="stable")
    return records[:, order], build_time_coordinates(bounds[order], calendar) | {"member": labels}


def _find_files(
    run_directory: RunDirectory, component: str, frequency: str | None
) -> tuple[str, dict[str, list[Path]]]:
    """Return the frequency, and the files of each member that has any, by the member's name."""
    if component not in COMPONENTS:
        raise SetupError(f"Unknown component={component!r}.", f"Use one of: {', '.join(COMPONENTS)}.")
    frequencies = ("window",) if component == "budget" else FREQUENCIES
    if frequency is not None and frequency not in frequencies:
        raise SetupError(
            f"component={component!r} has no frequency={frequency!r}.",
            f"Use one of: {', '.join(frequencies)}.",
        )
    directories, available = list_member_directories(run_directory), []
    for candidate in frequencies:
        pattern = "budget_*.nc" if component == "budget" else f"{component}_{candidate}_*.nc"
        if paths := {d.name: matches for d in directories if (matches := sorted(d.glob(pattern)))}:
            if frequency in (None, candidate):
                return candidate, paths
            available.append(candidate)
    if available:
        raise SetupError(
            f"The run {run_directory.root} has no {component} output with frequency={frequency!r}.",
            f"Use one of: {', '.join(available)}, or add it to output.frequencies.",
        )
    raise SetupError(
        f"The run {run_directory.root} has no {component} output yet.",
        "Check the path, or wait until the first leg with a complete averaging period has ended.",
    )


def _warn_about_other_frequencies(
    run_directory: RunDirectory, component: str, bounds: Array, calendar: str
) -> None:
    """Warn if output.frequencies changed during the run, so that the default frequency omits a period."""
    first, last = bounds.min(), bounds.max()
    for directory in list_member_directories(run_directory):
        for path in sorted(directory.glob(f"{component}_*_*.nc")):
            start = to_seconds(parse_date(path.stem.split("_", 2)[2], calendar))
            if not first <= start < last:
                warnings.warn(
                    f"{path} starts outside the period of the coarsest {component} output. "
                    f"Pass frequency={path.stem.split('_')[1]!r} to read it.",
                    stacklevel=3,
                )
                return


def _read_static_fields(path: Path) -> xr.Dataset:
    """Read the grid and the global attributes, with the cell area as the coordinate `area`."""
    with netcdf.LOCK, translate_netcdf_errors(path), xr.open_dataset(path, decode_times=False) as file:
        static = file.drop_dims("time").load().drop_encoding()
    # Scalar heights apply to single variables, but as coordinates they would attach to all.
    static = static.reset_coords([name for name in static.coords if not static[name].ndim])
    for name in {"areacello", "areacella"} & static.keys():
        static = static.assign_coords(area=static[name].fillna(0).variable)
    return static


@dataclass(frozen=True)
class _FieldReader:
    name: str
    sizes: dict[str, int]  # of one record
    dtype: Any
    paths: list[Path]
    records: (
        Array  # over the leading dimensions and 2: the index into `paths` and the record in that file, or -1
    )

    def __call__(self, indices: list[tuple[int, ...]]) -> Iterator[Array]:
        missing = np.broadcast_to(np.nan, tuple(self.sizes.values()))
        for file_index, group in groupby((self.records[index] for index in indices), key=lambda row: row[0]):
            records = [record for _, record in group]
            if file_index < 0:
                yield from [missing] * len(records)
                continue
            with InputFile(path := self.paths[file_index], "output file") as file:
                if (variable := file.handle.variables.get(self.name)) is None:
                    yield from [missing] * len(records)
                    continue
                # The budget has thousands of scalar records in a file, so they are read in one call.
                keys = records if self.sizes else [slice(None)]
                for key in keys:
                    with netcdf.LOCK, translate_netcdf_errors(path):
                        values = netcdf.read_values(variable, key, self.dtype)
                    yield from [values] if self.sizes else values[records]
