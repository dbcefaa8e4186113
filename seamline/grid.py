"""The two kinds of horizontal grid. Angles are in degrees, areas in m2."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fluxes.constants import EARTH_RADIUS
from seamline.errors import SetupError
from seamline.fields import Array

# Coordinates are often stored in float32 or to two decimals: the tolerance is this fraction of a grid step.
_COORDINATE_TOLERANCE = 0.02
_MIN_GLOBAL_OCEAN_AREA = 3e14  # m2; the Earth's ocean has 3.6e14


@dataclass(frozen=True, eq=False)
class LatLonGrid:
    """An atmosphere's global grid, regular or Gaussian. A field on it has the shape (lat, lon).

    Latitudes are ascending or descending. Longitudes increase eastward in equal steps from any origin.
    """

    lon: Array
    lat: Array
    land_fraction: Array

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.lat), len(self.lon)

    @cached_property
    def lon_bounds(self) -> Array:
        """The len(lon) + 1 meridians between the columns, rising through exactly 360 degrees."""
        lon = np.asarray(self.lon, np.float64)
        step = 360 / len(lon)
        if not np.all(
            abs((np.diff(lon, append=lon[0]) - step + 180) % 360 - 180) < _COORDINATE_TOLERANCE * step
        ):
            raise SetupError(
                f"The {len(lon)} longitudes from {lon[0]:g} to {lon[-1]:g} "
                "do not cover 360 degrees eastward in equal steps.",
                "Use a global regular or Gaussian grid, without a repeated column.",
            )
        return lon[0] + step * (np.arange(len(lon) + 1) - 0.5)

    @cached_property
    def lat_bounds(self) -> Array:
        """The len(lat) + 1 parallels between the rows, from pole to pole in the order of `lat`."""
        order = 1 if self.lat[0] < self.lat[-1] else -1
        lat = np.asarray(self.lat, np.float64)[::order]
        step = 180 / len(lat)
        gaps = np.diff(lat, prepend=-90, append=90)
        if not (
            np.all(gaps[1:-1] > 0) and gaps.min() > -_COORDINATE_TOLERANCE * step and gaps.max() < 2 * step
        ):
            raise SetupError(
                f"The {len(lat)} latitudes from {self.lat[0]:g} to {self.lat[-1]:g} "
                "are not monotonic from pole to pole.",
                "Use a global regular or Gaussian grid, in degrees.",
            )
        nodes, weights = np.polynomial.legendre.leggauss(len(lat))
        if np.all(abs(lat - np.degrees(np.arcsin(nodes))) < _COORDINATE_TOLERANCE * step):
            inner = np.degrees(np.arcsin(np.cumsum(weights[:-1]) - 1))
        else:
            inner = (lat[:-1] + lat[1:]) / 2
        return np.concatenate([[-90.0], inner, [90.0]])[::order]

    @cached_property
    def area(self) -> Array:
        """Cell areas in m2, shape (lat, lon)."""
        rows = abs(np.diff(np.sin(np.radians(self.lat_bounds))))
        return EARTH_RADIUS**2 * np.outer(rows, np.radians(np.diff(self.lon_bounds)))


@dataclass(frozen=True, eq=False)
class CurvilinearGrid:
    """An ocean's curvilinear grid, in the (y, x) shape that the ocean exchanges.

    A field on it is the 1-D array `values[grid.wet]`.
    """

    lon: Array
    lat: Array
    corner_lon: Array  # (y, x, 4), anticlockwise
    corner_lat: Array
    area: Array  # as the ocean model defines it
    wet: Array  # ocean cells exposed to the atmosphere; False in halos and north-fold duplicates
    coastal: Array  # wet, with land among its eight neighbours, across periodic boundaries and the fold too
    great_circle_edges: bool = True  # else the edges are parallels and meridians

    @cached_property
    def is_global(self) -> bool:
        """False for a regional ocean, whose heat and water budgets need not close."""
        return bool(self.area[self.wet].sum(dtype=np.float64) >= _MIN_GLOBAL_OCEAN_AREA)

    @classmethod
    def from_lat_lon(cls, grid: LatLonGrid, wet: Array) -> CurvilinearGrid:
        """Build an ocean grid with the same cells as `grid`. `wet` has the shape (lat, lon)."""
        wet = np.array(wet, bool)
        lon, lat = np.meshgrid(np.asarray(grid.lon, np.float64), np.asarray(grid.lat, np.float64))
        rows = np.sort([grid.lat_bounds[:-1], grid.lat_bounds[1:]], axis=0)
        west, south = np.meshgrid(grid.lon_bounds[:-1], rows[0])
        east, north = np.meshgrid(grid.lon_bounds[1:], rows[1])
        return cls(
            lon=lon,
            lat=lat,
            corner_lon=np.stack([west, east, east, west], axis=-1),
            corner_lat=np.stack([south, south, north, north], axis=-1),
            area=grid.area,
            wet=wet,
            coastal=wet & dilate_mask(pad_halo(~wet)),
            great_circle_edges=False,
        )


def pad_halo(mask: Array) -> Array:
    """Add a one-cell halo to a global (lat, lon) mask: periodic in longitude, and False beyond the poles."""
    return np.pad(np.pad(mask, ((1, 1), (0, 0))), ((0, 0), (1, 1)), "wrap")


def dilate_mask(padded: Array) -> Array:
    """Dilate a mask over the eight neighbours. `padded` has a one-cell halo, and the result has none."""
    rows = padded[:-2] | padded[1:-1] | padded[2:]
    return rows[:, :-2] | rows[:, 1:-1] | rows[:, 2:]


def to_unit_vectors(lon: Array, lat: Array) -> Array:
    """Convert degrees to points on the unit sphere, with x, y and z along a new last axis."""
    lon, lat = np.radians(lon, dtype=np.float64), np.radians(lat, dtype=np.float64)
    return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], axis=-1)


def to_lon_lat(vectors: Array) -> tuple[Array, Array]:
    """Convert vectors of any length to degrees: the inverse of `to_unit_vectors`."""
    x, y, z = np.moveaxis(vectors, -1, 0)
    return np.degrees(np.arctan2(y, x)), np.degrees(np.arctan2(z, np.hypot(x, y)))
