"""Reading a CF dataset one record at a time."""

import re
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import netCDF4
import numpy as np

from seamline.fields import Array
from seamline.io import netcdf
from seamline.io.coordinates import find_horizontal_coordinates, find_single_level
from seamline.io.files import check_grid_size, is_zarr_store, open_netcdf, translate_netcdf_errors
from seamline.io.time_axis import DAY, TimeAxis, find_time_coordinate, read_time_axis, to_date, to_dates
from seamline.io.xarray_file import InMemoryDataset, XarrayFile, open_zarr_store
from seamline.time import Date

type Location = Path | InMemoryDataset

_VERSION_DIMENSION = (
    "expver"  # the old CDS splits final and preliminary ERA5 along it, padded with missing values
)


@dataclass(frozen=True, eq=False)
class FileVariable:
    """The metadata of one variable. It holds no file handle, and can be sent to another process."""

    location: Location
    name: str
    attributes: dict[str, Any]
    sizes: dict[str, int]
    coordinates: tuple[str, ...]  # the names of its longitude and latitude, if it has both
    horizontal_dimensions: tuple[str, ...]  # (y, x), likewise
    time: TimeAxis | None
    level: dict[str, float]  # see `find_single_level`
    selection: Mapping[str, int] = field(default_factory=dict)  # fixed indices, such as a member's

    def __str__(self) -> str:
        return f"'{self.name}' in {self.location}"

    @property
    def units(self) -> str:
        return str(self.attributes.get("units", "")).strip()

    @property
    def time_method(self) -> str:
        """The last operation along time, from `cell_methods` or GRIB's step type, or ""."""
        methods = re.findall(r"time:\s*(\w+)", str(self.attributes.get("cell_methods", "")))
        return methods[-1] if methods else str(self.attributes.get("GRIB_stepType", ""))

    @property
    def extra_dimensions(self) -> list[str]:
        """The dimensions longer than 1 that are not horizontal, time or selected."""
        known = {*self.horizontal_dimensions, *(self.time.dimensions if self.time else ()), *self.selection}
        return [
            name for name, size in self.sizes.items() if name not in {*known, _VERSION_DIMENSION} and size > 1
        ]

    def find_accumulation_periods(self) -> Array | None:
        """Return the seconds over which each record is summed, or None unless the metadata determine them."""
        if not (time := self.time):
            return None
        cell_methods = str(self.attributes.get("cell_methods", ""))
        # "avgad" is ERA5's monthly mean of daily sums.
        if self.time_method == "avgad" or re.search(r"sum within days\s+time: mean over days", cell_methods):
            return np.full(len(time.timestamps), float(DAY))
        # Bounds alone are ambiguous: a daily mean of hourly sums has the bounds of a day.
        # So are bounds with gaps, which run from the first summed time to the last.
        lengths, is_contiguous = (
            np.ptp(time.bounds, axis=1),
            (time.bounds[1:, 0] == time.bounds[:-1, 1]).all(),
        )
        return (
            lengths.astype(float) if self.time_method == "sum" and is_contiguous and lengths.all() else None
        )

    def describe_record(self, record: int) -> str:
        time = self.time
        return f"{self} at {to_date(time.timestamps[record], time.calendar)}" if time else str(self)


class InputFile:
    """An open netCDF file, zarr store or xarray dataset. `role` names it in error messages."""

    def __init__(self, location: Location, role: str = "file") -> None:
        self.location, self._role = location, role
        self._time_axes: dict[tuple[Any, ...], TimeAxis] = {}
        self._coordinates: dict[tuple[Any, ...], tuple[Any, ...]] = {}
        # dask and zarr read in other threads, which may need the netCDF lock themselves.
        is_netcdf = not (isinstance(location, InMemoryDataset) or is_zarr_store(location))
        self.lock = netcdf.LOCK if is_netcdf else nullcontext()
        with self.lock:
            if isinstance(location, InMemoryDataset):
                self.handle: Any = XarrayFile(location.dataset, str(location))
            elif not is_netcdf:
                self.handle = XarrayFile(open_zarr_store(location, role), str(location))
            else:
                self.handle = open_netcdf(location, role)
            check_grid_size(self.handle, location)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        # The garbage collector can run in a thread for which the lock's holder is waiting.
        self.close(blocking=False)

    def close(self, blocking: bool = True) -> None:
        if isinstance(handle := self.__dict__.pop("handle", None), netCDF4.Dataset):
            netcdf.close_file(handle, blocking)

    def describe(self, name: str, selection: Mapping[str, int] = {}) -> FileVariable:
        """Read the metadata of the variable `name`. Variables with the same time coordinate share its axis."""
        with self.lock, translate_netcdf_errors(self.location, self._role):
            variable = self.handle.variables[name]
            attributes = netcdf.get_attributes(variable)
            key = variable.dimensions, str(attributes.get("coordinates"))
            if key not in self._coordinates:
                self._coordinates[key] = (
                    find_time_coordinate(self.handle, variable.dimensions),
                    find_single_level(self.handle, variable),
                    *(find_horizontal_coordinates(self.handle, variable) or ()),
                )
            time, level, *coordinates = self._coordinates[key]
            dimensions = [name for axis in coordinates[::-1] for name in axis.dimensions[-2:]]
            return FileVariable(
                self.location,
                name,
                attributes,
                dict(zip(variable.dimensions, variable.shape, strict=True)),
                tuple(axis.name for axis in coordinates),
                tuple(dict.fromkeys(dimensions)),
                None if time is None else self._read_time_axis(time, selection),
                level,
                selection,
            )

    def _read_time_axis(self, time: Any, selection: Mapping[str, int]) -> TimeAxis:
        key = (time.name, *(selection.get(name) for name in time.dimensions))
        if key not in self._time_axes:
            self._time_axes[key] = read_time_axis(self.handle, time, selection)
        return self._time_axes[key]

    def read_dates(self) -> list[Date]:
        """Read the file's main time coordinate."""
        with self.lock, translate_netcdf_errors(self.location, self._role):
            axis = read_time_axis(self.handle)
        return to_dates(axis.timestamps, axis.calendar)

    def read_coordinates(self, variable: FileVariable) -> list[Array]:
        """Read the longitudes and latitudes of `variable`, as stored."""
        with self.lock, translate_netcdf_errors(self.location, self._role):
            return [netcdf.read_values(self.handle.variables[name]) for name in variable.coordinates]

    def read_record(
        self,
        variable: FileVariable,
        record: int,
        dimensions: tuple[str, ...] | None = None,
        dtype: Any = None,
    ) -> Array:
        """Read one record in the file's units, with NaN for missing values.

        Args:
            variable: The result of `describe`.
            record: Index into `variable.time`. It is ignored if there is no time axis.
            dimensions: The dimensions of the result. By default, (y, x).
            dtype: As in `netcdf.read_values`.
        """
        selection = {**variable.selection, **(variable.time.select(record) if variable.time else {})}
        dimensions = variable.horizontal_dimensions if dimensions is None else dimensions
        with self.lock, translate_netcdf_errors(self.location, self._role):
            stored = self.handle.variables[variable.name]
            values = netcdf.read_slice(stored, dimensions, selection, dtype)
            for version in range(1, variable.sizes.get(_VERSION_DIMENSION, 1)):
                later = netcdf.read_slice(
                    stored, dimensions, selection | {_VERSION_DIMENSION: version}, dtype
                )
                values = np.where(np.isnan(values), later, values)
        return values
