"""Horizontal grids, ordered south to north and west to east, with cell areas."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import xxhash

from coupler.plugins.sources.static_field import StaticField
from fluxes.constants import EARTH_RADIUS
from nemo_config.grid.corners import compute_signed_area, estimate_corners
from nemo_config.grid.topology import find_topology
from seamline.errors import SetupError
from seamline.fields import Array
from seamline.grid import LatLonGrid, to_unit_vectors
from seamline.io import netcdf
from seamline.io.units import find_conversion
from seamline.io.variables import identify_variable

LAND_FRACTION_NAMES = ("sftlf", "lsm", "land_fraction", "landfrac")
_MIN_FILL_VALUE = 999  # of a curvilinear latitude; CICE writes an undeclared 1e30 in land blocks
_NONZERO_QUANTITIES = ("tos", "sos", "thetao", "so")


@dataclass(frozen=True, eq=False)
class HorizontalGrid:
    """Arrays over (y, x). `area` is in m2, and zero on known land, in halos and in the fold's duplicates."""

    lon: Array  # NaN where the file has none, and in duplicates
    lat: Array
    area: Array
    area_from: str  # the origin of the areas, for display
    sea_fraction: Array | None = None  # of an atmosphere's cells, if its files have a land fraction
    static_fields: dict[str, StaticField] = field(default_factory=dict)  # by name: e1v, e3v_0, thkcello etc.

    @cached_property
    def mask_factor(self) -> Array:
        """1, or NaN where the area is zero."""
        return np.where(self.area > 0, 1, np.nan).astype(np.float32)

    def matches(self, other: HorizontalGrid) -> bool:
        """Return whether most cell centres agree. Real files have arbitrary coordinates on land."""
        if self is other or self.lat.shape != other.lat.shape:
            return self is other
        distance = abs(self.lat - other.lat) + abs((self.lon - other.lon + 180) % 360 - 180)
        return bool((distance < 0.01).mean() > 0.75)


@dataclass(frozen=True, eq=False)
class AxisOrder:
    """The permutation from a file's rows and columns to those of its `HorizontalGrid`."""

    dimensions: tuple[str, str]  # the file's y and x
    rows: Any = ...
    columns: Any = ...

    def reorder(self, values: Array) -> Array:
        """Reorder an array whose last axes are `dimensions`."""
        values = values if self.rows is ... else values[..., self.rows, :]
        return values if self.columns is ... else values[..., self.columns]

    def read_first_map(self, variable: Any) -> Array | None:
        """Read the first time and top level of `variable`, or return None unless it is on this grid."""
        if variable is None or not set(self.dimensions) <= set(variable.dimensions) or not variable.size:
            return None
        return self.reorder(netcdf.read_slice(variable, self.dimensions, {}))


class GridRegistry:
    """The grids of one source. Files on one grid share it, and pool their masks and areas."""

    def __init__(self) -> None:
        self._by_coordinates: dict[tuple[Any, ...], tuple[AxisOrder, int]] = {}
        self._metadata: list[_GridMetadata] = []
        self.notes: list[str] = []  # about bounds that were ignored

    def register(self, file: Any, lon: Any, lat: Any) -> tuple[AxisOrder, int]:
        """Return the axis order of fields with these coordinate variables, and the index of their grid."""
        longitudes, latitudes = netcdf.read_values(lon), netcdf.read_values(lat)
        digest = xxhash.xxh3_64_digest(longitudes.tobytes() + latitudes.tobytes())
        if (key := (lon.dimensions, lat.dimensions, digest)) not in self._by_coordinates:
            present = latitudes[abs(latitudes) < _MIN_FILL_VALUE] if lat.ndim > 1 else latitudes
            if np.nanmax(abs(present), initial=0) > 90.001 or np.isnan(present).all():
                raise SetupError(
                    f"The latitudes '{lat.name}' of {file.filepath()} are not within -90 to 90.",
                    "Give them in degrees north.",
                )
            if lat.ndim == 1:
                order, grid = _read_regular_grid(file, lon, lat, self.notes)
            else:
                order, grid = _read_curvilinear_grid(file, lon, lat)
            self._by_coordinates[key] = order, self.add_grid(grid, is_curvilinear=lat.ndim > 1)
        order, index = self._by_coordinates[key]
        self._metadata[index].update(file, order, lon, lat, self.notes)
        return order, index

    def add_grid(self, grid: HorizontalGrid, is_curvilinear: bool = False) -> int:
        """Return the index of the known grid that matches `grid`, or else add it."""
        for index, known in enumerate(self._metadata):
            if known.grid.matches(grid):
                return index
        self._metadata.append(_GridMetadata(grid, is_curvilinear))
        return len(self._metadata) - 1

    def add_static_field(self, grid_index: int, name: str, static_field: StaticField) -> None:
        self._metadata[grid_index].grid.static_fields.setdefault(name, static_field)

    def build_grids(self) -> list[HorizontalGrid]:
        return [metadata.build_grid() for metadata in self._metadata]


def compute_edges(centres: Array) -> Array:
    """Return the len(centres) + 1 edges, halfway between the centres."""
    padded = np.pad(centres, 1, "reflect", reflect_type="odd")
    return (padded[:-1] + padded[1:]) / 2


def contains_centres(bounds: Array, centres: Array) -> bool:
    """Return whether `bounds`, (n, 2), enclose their `centres` without overlapping."""
    if bounds.shape != (len(centres), 2):
        return False
    lower, upper, widths = bounds.min(axis=1), bounds.max(axis=1), np.ptp(bounds, axis=1)
    is_enclosed = (lower - 0.01 * widths <= centres) & (centres <= upper + 0.01 * widths)
    return bool(is_enclosed.all() and 0 < widths.sum() < 1.1 * np.ptp(bounds))


def describe_unfit_bounds(file: Any, bounds: Any) -> str:
    return f"The bounds '{bounds.name}' of {file.filepath()} do not fit their cell centres, and are ignored."


def _read_regular_grid(file: Any, lon: Any, lat: Any, notes: list[str]) -> tuple[AxisOrder, HorizontalGrid]:
    latitudes, rows = np.unique(netcdf.read_values(lat), return_index=True)
    longitudes, columns = np.unique(np.round(netcdf.read_values(lon), 5) % 360, return_index=True)
    if min(len(latitudes), len(longitudes)) < 2:
        raise SetupError(
            f"{file.filepath()} has a single row or column.", "Give fields of at least 2 x 2 cells."
        )
    gaps = np.diff(longitudes, prepend=longitudes[-1] - 360)
    if gaps.max() > 1.5 * np.median(gaps):  # a regional grid starts after its gap
        longitudes = np.unwrap(np.roll(longitudes, -gaps.argmax()), period=360)
        columns = np.roll(columns, -gaps.argmax())
    order = AxisOrder(
        (lat.dimensions[0], lon.dimensions[0]),
        *(... if np.array_equal(i, np.arange(v.size)) else i for i, v in ((rows, lat), (columns, lon))),
    )
    bounds = netcdf.find_bounds(file, lat)
    if bounds is not None and contains_centres(edges := netcdf.read_values(bounds), netcdf.read_values(lat)):
        heights = np.ptp(np.sin(np.radians(edges[rows].clip(-90, 90))), axis=1)
    else:
        notes += [] if bounds is None else [describe_unfit_bounds(file, bounds)]
        heights = np.diff(np.sin(np.radians(_compute_latitude_edges(longitudes, latitudes))))
    area = EARTH_RADIUS**2 * np.outer(heights, np.radians(np.diff(compute_edges(longitudes))))
    grid_lon, grid_lat = np.meshgrid(longitudes, latitudes)
    return order, HorizontalGrid(grid_lon, grid_lat, area, "latitudes and longitudes")


def _compute_latitude_edges(lon: Array, lat: Array) -> Array:
    if min(-lat[0], lat[-1]) > 90 - (lat[1] - lat[0]):  # global, and possibly Gaussian
        return LatLonGrid(lon, lat, np.zeros(())).lat_bounds
    return compute_edges(lat).clip(-90, 90)


def _read_curvilinear_grid(file: Any, lon: Any, lat: Any) -> tuple[AxisOrder, HorizontalGrid]:
    y, x = lat.dimensions[-2:]
    latitudes: Any = netcdf.read_slice(lat, (y, x), {})
    if min(latitudes.shape) < 3:
        raise SetupError(
            f"{file.filepath()} has the shape {latitudes.shape}.", "Give fields of at least 3 x 3 cells."
        )
    gradients = [np.nanmedian(np.diff(latitudes, axis=axis)) for axis in (0, 1)]
    y_axis = int(abs(gradients[1]) > 2 * abs(gradients[0]))
    order = AxisOrder((x, y) if y_axis else (y, x), slice(None, None, -1) if gradients[y_axis] < 0 else ...)
    longitudes: Any = order.read_first_map(lon)
    latitudes = order.read_first_map(lat)
    # XIOS writes -1 where NEMO eliminated a land-only subdomain, and rebuild_nemo writes 0.
    is_blank = (longitudes == latitudes) & np.isin(latitudes, (0, -1))
    is_blank &= is_blank.sum() > 2
    is_blank |= abs(latitudes) >= _MIN_FILL_VALUE
    longitudes, latitudes = np.where(is_blank, np.nan, longitudes), np.where(is_blank, np.nan, latitudes)
    return order, HorizontalGrid(longitudes, latitudes, np.zeros(()), "")


@dataclass
class _GridMetadata:
    """The masks and areas that the files read so far provide for one grid."""

    grid: HorizontalGrid
    is_curvilinear: bool
    stored_area: Array | None = None
    corner_area: Array | None = None
    sea_mask: Array | None = None
    nonzero_mask: Array | None = None  # False on land, if NEMO wrote zeros there instead of missing values
    land_fraction: Array | None = None

    def update(self, file: Any, order: AxisOrder, lon: Any, lat: Any, notes: list[str]) -> None:
        if self.stored_area is None:
            self.stored_area = _read_stored_area(file, order)
        if self.land_fraction is None:
            land = order.read_first_map(netcdf.find_variable(file, *LAND_FRACTION_NAMES))
            self.land_fraction = None if land is None else land / (100 if np.nanmax(land) > 1.5 else 1)
        if not self.is_curvilinear:
            return
        if self.sea_mask is None:
            mask = order.read_first_map(netcdf.find_variable(file, "tmask", "top_level", "sftof"))
            self.sea_mask = None if mask is None else mask > 0
        if self.stored_area is None and self.corner_area is None:
            self.corner_area = _compute_corner_area(file, order, lon, lat, notes)
        if self.nonzero_mask is None and lon.name.startswith("nav_lon"):
            for name, variable in file.variables.items():
                identity = identify_variable(name, {})
                is_nonzero = identity and identity.quantity.name in _NONZERO_QUANTITIES
                if is_nonzero and (values := order.read_first_map(variable)) is not None:
                    self.nonzero_mask = np.isnan(values).any() | (values != 0)
                    break

    def build_grid(self) -> HorizontalGrid:
        grid = self.grid
        area, origin = grid.area, grid.area_from
        is_valid = np.isfinite(grid.lat + grid.lon)
        if self.is_curvilinear:
            centres = to_unit_vectors(grid.lon, grid.lat)
            topology = find_topology(centres)
            is_valid &= topology.original[1:-1, 1:-1] == np.arange(is_valid.size).reshape(is_valid.shape)
            # A duplicate without coordinates is never a nearest neighbour, so maps show no seam.
            grid = replace(
                grid, lon=np.where(is_valid, grid.lon, np.nan), lat=np.where(is_valid, grid.lat, np.nan)
            )
            for mask in (self.sea_mask, self.nonzero_mask):
                is_valid &= True if mask is None else mask
            if self.corner_area is not None:
                area, origin = self.corner_area, "the cells' corners"
            elif self.stored_area is None:
                area = abs(compute_signed_area(estimate_corners(centres, topology)))
                origin = "an estimate from the cells' centres"
        if self.stored_area is not None:
            area, origin = self.stored_area, "the files"
        sea_fraction = None if self.land_fraction is None else np.nan_to_num(1 - self.land_fraction)
        area = np.where(is_valid & (area > 0), area, 0)
        return replace(grid, area=area, area_from=origin, sea_fraction=sea_fraction)


def _read_stored_area(file: Any, order: AxisOrder) -> Array | None:
    width, height = (order.read_first_map(netcdf.find_variable(file, name)) for name in ("e1t", "e2t"))
    if width is not None and height is not None:
        return width * height
    variable = netcdf.find_variable(file, "areacello", "areacella", "cell_area", "area", "tarea")
    if (area := order.read_first_map(variable)) is None:
        return None
    try:
        return area * find_conversion(netcdf.get_attribute(variable, "units"), "m2").scale
    except ValueError as error:
        raise SetupError(
            f"Cannot use '{variable.name}' in {file.filepath()}: {error}.", "Convert it, and set units='m2'."
        ) from None


def _compute_corner_area(file: Any, order: AxisOrder, lon: Any, lat: Any, notes: list[str]) -> Array | None:
    corners = []
    for axis in (lon, lat):
        bounds = netcdf.find_bounds(file, axis)
        if bounds is None or bounds.ndim != 3 or bounds.size != 4 * lat.size:
            return None
        vertex = [name for name in bounds.dimensions if name not in order.dimensions]
        corners.append(order.reorder(netcdf.read_slice(bounds, (*vertex, *order.dimensions), {})))
    vertices = np.moveaxis(to_unit_vectors(*corners), 0, 2)
    centres: Any = [order.read_first_map(axis) for axis in (lon, lat)]
    offsets = np.linalg.norm(vertices.mean(axis=2) - to_unit_vectors(*centres), axis=-1)
    radii = np.linalg.norm(vertices - vertices.mean(axis=2, keepdims=True), axis=-1).max(axis=2)
    if np.count_nonzero(offsets < 1.5 * radii) < 0.5 * np.isfinite(offsets).sum() or np.isnan(offsets).all():
        notes.append(describe_unfit_bounds(file, bounds))
        return None
    return abs(compute_signed_area(vertices))
