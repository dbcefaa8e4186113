"""The time series of one quantity of one member, read from its files on demand."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import xarray as xr

from coupler.plugins.sources.grid import HorizontalGrid
from coupler.plugins.sources.header import Levels, Segment
from seamline.errors import SetupError
from seamline.fields import Array
from seamline.io import netcdf
from seamline.io.lazy import build_lazy_array, build_time_coordinates
from seamline.io.plausibility import mask_sentinels, validate_record
from seamline.io.reader import InputFile, Location
from seamline.io.variables import Quantity

_MAX_CHUNK_CACHE_BYTES = 2**28


class OpenFiles:
    """Keeps a file open until every quantity that was read from it has advanced to another file."""

    def __init__(self) -> None:
        self._files: dict[Location, InputFile] = {}
        self._locations: dict[str, Location] = {}  # by quantity

    def open(self, segment: Segment) -> InputFile:
        location = segment.variable.location
        if self._locations.get(segment.quantity.name) != location:
            if location not in self._files:
                self._files[location] = InputFile(location)
            with netcdf.LOCK:
                _set_chunk_cache(self._files[location].handle.variables[segment.variable.name], segment)
            self._locations[segment.quantity.name] = location
            self._close_unused()
        return self._files[location]

    def _close_unused(self) -> None:
        for location in self._files.keys() - self._locations.values():
            self._files.pop(location).close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._locations.clear()
        self._close_unused()


def _set_chunk_cache(stored: Any, segment: Segment) -> None:
    """Cache the chunks that the next record needs again, so that each is decompressed once."""
    if isinstance(chunks := stored.chunking(), list) and segment.time.dimensions:
        record_count = np.prod([chunks[stored.dimensions.index(name)] for name in segment.time.dimensions])
        size = 2 * int(record_count) * stored.size // len(segment.time.bounds) * stored.dtype.itemsize
        stored.set_var_chunk_cache(size=min(size, _MAX_CHUNK_CACHE_BYTES) if record_count > 1 else 1)


@dataclass(frozen=True, eq=False)
class Variable:
    quantity: Quantity
    cells: HorizontalGrid
    calendar: str
    bounds: Array  # (record, 2), sorted, in the seconds of `seamline.io.time_axis`
    segments: list[Segment]
    record_indices: Array  # (record, 2): the segment, and the record within it

    @property
    def levels(self) -> Levels | None:
        return self.segments[0].levels

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.bounds), *(self.levels.depth.shape if self.levels else ()), *self.cells.area.shape

    def is_aligned_with(self, other: Variable) -> bool:
        """Return whether `other` has the same shape and the same averaging periods."""
        return self.shape == other.shape and np.array_equal(self.bounds, other.bounds)

    def read(self, record: int, files: OpenFiles) -> Array:
        """Read one record as float32 over ([depth,] y, x), in the quantity's units, with NaN where the area is 0.

        Raises:
            SetupError: The values are implausible for the quantity.
        """
        return self._read_validated(record, files)[0]

    def describe_sentinels(self, files: OpenFiles) -> list[str]:
        """Return a note if the first record has undeclared missing values."""
        try:
            sentinels = self._read_validated(0, files)[1]
        except SetupError:  # `read` raises it if the variable is used
            return []
        listing = ", ".join(f"{value:g}" for value in sentinels[:5])
        variable = self.segments[self.record_indices[0, 0]].variable
        return [f"{variable} holds the value {listing}, which is treated as missing."] if listing else []

    def _read_validated(self, record: int, files: OpenFiles) -> tuple[Array, Array]:
        """Return the values, and the sentinels that were masked."""
        segment_index, index = self.record_indices[record]
        segment = self.segments[segment_index]
        file, levels, conversion = files.open(segment), segment.levels, segment.conversion
        dimensions = (*([levels.dimension] if levels else []), *segment.axis_order.dimensions)
        values = file.read_record(segment.variable, index, dimensions, np.float32)
        if segment.divisor_name:
            divisor = replace(segment.variable, name=segment.divisor_name)
            thickness = file.read_record(divisor, index, dimensions, np.float32)
            values /= np.where(thickness > 0, thickness, np.nan)
        values = segment.axis_order.reorder(values)
        if levels:
            values = values[levels.order]
        if segment.is_zero_missing:
            values[values == 0] = np.nan
        values = values * self.cells.mask_factor
        if segment.accumulation_periods is not None:
            conversion = replace(
                conversion, scale=conversion.scale / float(segment.accumulation_periods[index])
            )
        # The router has validated Seamline's own output, which may come from an idealized experiment.
        is_external = not segment.is_seamline_output
        sentinels = (
            mask_sentinels(values, self.quantity, conversion, segment.variable)
            if is_external
            else np.empty(0)
        )
        if (conversion.scale, conversion.offset) != (1, 0):
            values *= conversion.scale
            values += conversion.offset
        if is_external:
            validate_record(values, self.quantity, segment.variable, index, self.cells.area)
        return values, sentinels

    def _read_records(self, indices: list[tuple[int, ...]]) -> Iterator[Array]:
        with OpenFiles() as files:
            for (record,) in indices:
                yield self.read(record, files)

    def array(self) -> xr.DataArray:
        """Return a lazy array over (time, [depth,] y, x). `time` is each record's midpoint, `days` its length."""
        coordinates = build_time_coordinates(self.bounds, self.calendar) | {
            "lon": (("y", "x"), self.cells.lon, {"units": "degrees_east"}),
            "lat": (("y", "x"), self.cells.lat, {"units": "degrees_north"}),
            "area": (("y", "x"), self.cells.area, {"units": "m2"}),
        }
        if self.levels:
            coordinates["depth"] = ("depth", self.levels.depth, {"units": "m", "positive": "down"})
            coordinates["thickness"] = ("depth", self.levels.thickness, {"units": "m"})
        variable = xr.Variable(
            ("time", *(["depth"] if self.levels else []), "y", "x"),
            build_lazy_array(self._read_records, self.shape[:1], self.shape[1:], np.float32),
            {"long_name": self.quantity.long_name, "units": self.quantity.units},
        )
        return xr.DataArray(variable, coordinates, name=self.quantity.name)
