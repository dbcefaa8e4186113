"""Finding a variable, its grid and its times in a file, a directory of files or a run."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from coupler.rundir.directory import RunDirectory
from coupler.rundir.output import FREQUENCIES
from seamline.errors import SetupError
from seamline.fields import Array
from seamline.io import netcdf
from seamline.io.coordinates import find_candidates
from seamline.io.files import is_dataset_directory, list_datasets
from seamline.io.reader import FileVariable, InputFile
from seamline.io.time_axis import DAY, YEAR_LENGTHS, find_time_coordinate, infer_bounds, to_dates, to_months
from seamline.settings import suggest_name
from seamline.time import Date

type Candidates = Mapping[str, Mapping[str, Any]]
"""The attributes of a file's fields, by name."""

TIME_TOLERANCE = 1e-6  # months


def to_month_position(date: Date) -> float:
    """Return the months since January of year 0. Unlike seconds, they are comparable between calendars."""
    seconds = (((date.day - 1) * 24 + date.hour) * 60 + date.minute) * 60 + date.second
    return float(12 * date.year + date.month - 1 + seconds / (DAY * date.daysinmonth))


def format_month_position(position: float) -> str:
    year, month = divmod(int(position + TIME_TOLERANCE), 12)
    return f"{year:04d}-{month + 1:02d}"


def is_run_directory(path: Path) -> bool:
    return RunDirectory(path).run_yaml.exists() or RunDirectory(path).get_output_directory(0).is_dir()


def list_source_files(path: Path, member: int, prefers_finest: bool) -> list[Path]:
    """List the files of a source. For a run, they are the ocean output of its finest or coarsest frequency."""
    if is_run_directory(path):
        directory = RunDirectory(path).get_output_directory(member)
        for frequency in FREQUENCIES[:: -1 if prefers_finest else 1]:
            if paths := sorted(directory.glob(f"ocean_{frequency}_*.nc")):
                return paths
        raise SetupError(f"The run {path} has no ocean output in {directory}.", "Complete that run first.")
    if not (paths := list_datasets(path) if is_dataset_directory(path) else [path]):
        raise SetupError(f"The directory {path} has no netCDF files and no run.yaml.", "Correct the path.")
    return paths


@dataclass(frozen=True)
class Catalog:
    """The records of one variable, in time order. Times are as in `to_month_position`."""

    records: list[tuple[FileVariable, int]]
    lon: Array  # 1-D axes, or (y, x)
    lat: Array
    bounds: Array  # (record, 2); empty if the variable has no time
    times: Array  # (record,): when each value applies exactly
    is_climatology: bool


def build_catalog(paths: list[Path], name: str | None, select: Callable[[Candidates], list[str]]) -> Catalog:
    """Catalog the variable `name`, or else the one that `select` returns. Files without it are skipped."""
    variables: list[FileVariable] = []
    available: dict[str, None] = {}
    for path in paths:
        with InputFile(path) as file:
            candidates = _list_fields(file)
            available |= dict.fromkeys(candidates)
            names = [key for key in candidates if key.lower() == name.lower()] if name else select(candidates)
            if not names:
                continue
            if len(used := list(dict.fromkeys([*(v.name for v in variables[:1]), *names]))) > 1:
                raise SetupError(
                    f"{path} has several suitable variables: {', '.join(used)}.", "Set variable."
                )
            variables.append(variable := _describe_field(file, names[0]))
            coordinates = _read_coordinates(file, variable)
            if len(variables) == 1:
                (lon, lat), is_climatology = coordinates, _is_marked_as_climatology(file, variable)
            elif not all(
                np.array_equal(*pair, equal_nan=True) for pair in zip((lon, lat), coordinates, strict=True)
            ):
                raise SetupError(
                    f"{variable} has another grid than {variables[0]}.", "Use files on one grid."
                )
    if not variables:
        location = paths[0] if len(paths) == 1 else paths[0].parent
        raise SetupError(
            f"{location} has no {f'variable {name!r}' if name else 'variable that suits the perturbation'}.",
            f"Set variable. {suggest_name(name or '', list(available))}",
        )
    if all(variable.time for variable in variables):
        return _sort_records(variables, lon, lat, is_climatology)
    if len(variables) > 1:
        raise SetupError(f"{variables[0]} occurs in several files, without times.", "Name one file.")
    if dimension := _find_month_dimension(variable):
        records = [(replace(variable, selection={dimension: month}), 0) for month in range(12)]
        return _build_monthly_catalog(records, _read_months(paths[0], dimension), lon, lat)
    return Catalog([(variable, 0)], lon, lat, np.empty((0, 2)), np.empty(0), False)


def _list_fields(file: InputFile) -> Candidates:
    with file.lock:
        variables = [variable for variable in file.handle.variables.values() if variable.ndim > 1]
        coordinates = {
            v.name
            for axis in ("longitude", "latitude")
            for group in find_candidates(variables, axis)
            for v in group
        }
        return {
            variable.name: netcdf.get_attributes(variable)
            for variable in variables
            if variable.name not in coordinates
            and not re.search("bnds|bounds|vertices", variable.name.lower())
        }


def _find_month_dimension(variable: FileVariable) -> str | None:
    """Return the dimension of a climatology without a time coordinate, as xarray's `groupby` writes it."""
    names = [name for name in variable.extra_dimensions if name.lower() in ("month", "months")]
    return names[0] if names and not variable.time and variable.sizes[names[0]] == 12 else None


def _read_months(path: Path, dimension: str) -> Array:
    """Return the order of the months along `dimension`, from 0."""
    with InputFile(path) as file, file.lock:
        axis = file.handle.variables.get(dimension)
        return np.arange(12) if axis is None else netcdf.read_values(axis).argsort().argsort()


def _describe_field(file: InputFile, name: str) -> FileVariable:
    variable = file.describe(name)
    with file.lock:
        description = netcdf.get_attribute(file.handle, "description")
    if not variable.coordinates or min(variable.sizes[name] for name in variable.horizontal_dimensions) < 2:
        fault = "has no longitude and latitude over two dimensions"
    elif extra := [name for name in variable.extra_dimensions if name != _find_month_dimension(variable)]:
        fault = f"has the extra dimension '{extra[0]}'"
    elif 0 in variable.sizes.values():
        fault = "has no records"
    elif re.search(r"ocean [UV] grid", description):
        fault = "is on NEMO's U or V grid, whose axes do not point east and north"
    else:
        return variable
    raise SetupError(f"{variable} {fault}.", "Give a field over latitude, longitude and, optionally, time.")


def _read_coordinates(file: InputFile, variable: FileVariable) -> list[Array]:
    with file.lock:
        axes = [file.handle.variables[name] for name in variable.coordinates]
        if all(axis.ndim == 1 for axis in axes):
            return file.read_coordinates(variable)
        lon, lat = (netcdf.read_slice(axis, variable.horizontal_dimensions, {}) for axis in axes)
    return [lon, np.where(abs(lat) <= 90.001, lat, np.nan)]  # a model may leave land without coordinates


def _is_marked_as_climatology(file: InputFile, variable: FileVariable) -> bool:
    with file.lock:
        time = find_time_coordinate(file.handle, variable.sizes)
        return time is not None and bool({"climatology", "modulo"} & set(time.ncattrs()))


def _build_monthly_catalog(
    records: list[tuple[FileVariable, int]], months: Array, lon: Array, lat: Array
) -> Catalog:
    starts = np.sort(months).astype(float)
    return Catalog(
        [records[i] for i in months.argsort()], lon, lat, starts[:, None] + [0, 1], starts + 0.5, True
    )


def _sort_records(variables: list[FileVariable], lon: Array, lat: Array, is_climatology: bool) -> Catalog:
    axes = [variable.time for variable in variables if variable.time]
    if len(calendars := {axis.calendar for axis in axes}) > 1:
        raise SetupError(f"The files of {variables[0]} have the calendars {sorted(calendars)}.", "Use one.")
    calendar = axes[0].calendar
    records = [
        (v, index) for v, axis in zip(variables, axes, strict=True) for index in range(len(axis.bounds))
    ]
    stamps, stored = (
        np.concatenate([getattr(axis, name) for axis in axes]) for name in ("timestamps", "bounds")
    )
    months = to_months(stamps, calendar) % 12
    # CDO bounds each month of a climatology by its first and last year.
    if len(months) == len(set(months)) == 12 and (
        is_climatology or np.ptp(stored, axis=1).min() > YEAR_LENGTHS[1]
    ):
        return _build_monthly_catalog(records, months, lon, lat)
    order = np.argsort(stored[:, 0], kind="stable")
    records, bounds = [records[i] for i in order], infer_bounds(stored[order], calendar)
    for index in np.flatnonzero(bounds[1:].mean(axis=1) < bounds[:-1, 1]):
        earlier, later = (variable.describe_record(record) for variable, record in records[index : index + 2])
        raise SetupError(f"{later} overlaps {earlier}.", "Remove the duplicate records.")

    def convert_times(seconds: Array) -> Array:
        return np.reshape([*map(to_month_position, to_dates(seconds.ravel(), calendar))], seconds.shape)

    positions = convert_times(bounds)
    is_instantaneous = not axes[0].has_bounds and np.ptp(bounds, axis=1).max() < DAY
    times = convert_times(stamps[order]) if is_instantaneous else positions.mean(axis=1)
    return Catalog(records, lon, lat, positions, times, is_climatology)
