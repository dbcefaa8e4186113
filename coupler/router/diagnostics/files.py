"""CF netCDF history files with an unlimited time axis, written to a leg's staging directory."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import netCDF4
import numpy as np

from coupler.rundir.legs import Leg
from seamline.fields import Array, Fields
from seamline.grid import CurvilinearGrid, LatLonGrid
from seamline.time import Date, Window, format_date

FORMAT_VERSION = 1
_FILL_VALUE = 1e20
_LON = {"standard_name": "longitude", "units": "degrees_east", "bounds": "lon_bnds"}
_LAT = {"standard_name": "latitude", "units": "degrees_north", "bounds": "lat_bnds"}
_HEIGHT = {"standard_name": "height", "units": "m", "positive": "up", "axis": "Z"}
_AREA = {"standard_name": "cell_area", "units": "m2"}

Attributes = dict[str, Any]


@dataclass(frozen=True)
class FileLayout:
    """The spatial dimensions of a record, and the time-invariant variables as (dimensions, values, attributes)."""

    dimensions: tuple[str, ...]
    static_variables: Mapping[str, tuple[tuple[str, ...], Array, Attributes]]
    attributes: Attributes  # of every variable
    mask: Array | None = None  # if set, records are 1-D over its true cells
    dtype: str = "f4"


def build_atmosphere_layout(grid: LatLonGrid, heights: Mapping[str, float]) -> FileLayout:
    """`heights` are scalar coordinates by name, in m above the surface."""
    cells = ("lat", "lon")
    land = {"standard_name": "land_area_fraction", "units": "%"}
    static_variables = {
        "lat": (("lat",), grid.lat, _LAT | {"axis": "Y"}),
        "lon": (("lon",), grid.lon, _LON | {"axis": "X"}),
        "lat_bnds": (("lat", "bnds"), np.stack([grid.lat_bounds[:-1], grid.lat_bounds[1:]], axis=1), {}),
        "lon_bnds": (("lon", "bnds"), np.stack([grid.lon_bounds[:-1], grid.lon_bounds[1:]], axis=1), {}),
        "areacella": (cells, grid.area, _AREA),
        "sftlf": (cells, 100 * grid.land_fraction, land),
        **{name: ((), np.array(height, float), _HEIGHT) for name, height in heights.items()},
    }
    return FileLayout(cells, static_variables, {"cell_measures": "area: areacella"})


def build_ocean_layout(grid: CurvilinearGrid) -> FileLayout:
    """Land, halo and duplicate north-fold cells get the fill value, so a sum counts each wet cell once."""
    cells, corners, coordinates = ("y", "x"), ("y", "x", "vertices"), {"coordinates": "lat lon"}
    static_variables = {
        "lat": (cells, grid.lat.astype("f4"), _LAT),
        "lon": (cells, grid.lon.astype("f4"), _LON),
        "lat_bnds": (corners, grid.corner_lat.astype("f4"), {}),
        "lon_bnds": (corners, grid.corner_lon.astype("f4"), {}),
        "areacello": (cells, np.ma.masked_array(grid.area, ~grid.wet), _AREA | coordinates),
    }
    return FileLayout(cells, static_variables, coordinates | {"cell_measures": "area: areacello"}, grid.wet)


@dataclass(frozen=True)
class OutputFiles:
    leg: Leg
    provenance: Attributes

    def create_file(
        self, kind: str, start: Date, layout: FileLayout, variables: dict[str, Attributes]
    ) -> HistoryFileWriter:
        """Create `<kind>_<start>.nc`. A completed mean has the same name as its partial mean, and replaces it."""
        file = netCDF4.Dataset(self.leg.output / f"{kind}_{format_date(start)}.nc", "w")
        file.setncatts(
            {"Conventions": "CF-1.10", "title": kind, "seamline_format": FORMAT_VERSION} | self.provenance
        )
        return HistoryFileWriter(file, self.leg.run_start, layout, variables)


class HistoryFileWriter:
    def __init__(
        self, file: Any, reference_date: Date, layout: FileLayout, variables: dict[str, Attributes]
    ) -> None:
        self._file, self._reference_date, self._layout = file, reference_date, layout
        file.createDimension("time", None)
        file.createDimension("bnds", 2)
        time = {"standard_name": "time", "axis": "T", "bounds": "time_bnds"}
        time_units = {"units": f"seconds since {reference_date}", "calendar": reference_date.calendar}
        file.createVariable("time", "f8", ("time",)).setncatts(time | time_units)
        file.createVariable("time_bnds", "f8", ("time", "bnds"), chunksizes=(256, 2))
        for name, (dimensions, values, attributes) in layout.static_variables.items():
            for dimension, size in zip(dimensions, values.shape, strict=True):
                if dimension not in file.dimensions:
                    file.createDimension(dimension, size)
            self._define_variable(name, values.dtype, dimensions, attributes, np.ma.isMaskedArray(values))[
                ...
            ] = values
        for name, attributes in variables.items():
            self._define_variable(
                name, layout.dtype, ("time", *layout.dimensions), attributes | layout.attributes, True
            )

    def _define_variable(
        self, name: str, dtype: Any, dimensions: tuple[str, ...], attributes: Attributes, has_fill_value: bool
    ) -> Any:
        variable = self._file.createVariable(
            name, dtype, dimensions, "zlib", complevel=1, fill_value=_FILL_VALUE if has_fill_value else None
        )
        variable.set_var_chunk_cache(size=1)  # each chunk is written once, so a cache only uses memory
        variable.setncatts(attributes)
        return variable

    def append(self, periods: list[Window], values: Fields) -> None:
        """Add records. `values` have a leading axis over `periods`; NaN is written as missing."""
        count, mask = len(self._file.dimensions["time"]), self._layout.mask
        records = slice(count, count + len(periods))
        bounds = np.array(
            [[(date - self._reference_date).total_seconds() for date in (p.start, p.end)] for p in periods]
        )
        self._file["time"][records], self._file["time_bnds"][records] = bounds.mean(axis=1), bounds
        for name, field in values.items():
            filled = np.where(np.isnan(field), _FILL_VALUE, field)
            if mask is not None:
                packed, filled = filled, np.full((len(periods), *mask.shape), _FILL_VALUE, self._layout.dtype)
                for record, row in zip(filled, packed, strict=True):
                    record[mask] = row
            self._file[name][records] = filled

    def close(self) -> None:
        self._file.close()
