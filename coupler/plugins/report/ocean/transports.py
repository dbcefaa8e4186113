"""Sums of transports along grid rows and columns. Volumes are in m3 s-1 on input and in Sv on output."""

from typing import Any

import numpy as np

from coupler.plugins.report.ocean.basins import ATLANTIC_SOUTHERN_LIMIT, compute_atlantic_mask
from coupler.plugins.sources import HorizontalGrid
from coupler.plugins.sources.basin_axes import BASIN_COLUMNS
from seamline.fields import Array

RAPID_LATITUDE = 26.5
SVERDRUP = 1e6  # m3 s-1
_RAPID_LONGITUDES = (-78, -17)  # a grid must span these to hold the section
_MIN_ROW_STEP = 1e-3  # degrees
_DRAKE_LONGITUDE, _MAX_DRAKE_SHIFT = -68, 6  # degrees
_DRAKE_LATITUDES = (-65, -57)  # always within the section
_MAX_CAPE_HORN_LATITUDE = -45


class BasinRows:
    """The rows of a V grid within a basin. Each is labelled with the mean latitude of its sea points there.

    A row that lies no farther north than an earlier one, as at a tripolar grid's fold, is left out.
    """

    def __init__(self, grid: HorizontalGrid, basin: str, is_ocean: Array) -> None:
        lon, lat = (grid.lon + 180) % 360 - 180, grid.lat
        self._mask = compute_atlantic_mask(lon, lat) if basin == "atlantic" else np.isfinite(lat)
        rows = np.flatnonzero(self._mask.any(axis=1))
        is_sea = (self._mask & is_ocean)[rows]
        row_lat = np.mean(
            lat[rows], axis=1, where=np.where(is_sea.any(axis=1, keepdims=True), is_sea, self._mask[rows])
        )
        is_advancing = row_lat > np.r_[-np.inf, np.maximum.accumulate(row_lat)[:-1]] + _MIN_ROW_STEP
        self._rows, self.lat = rows[is_advancing], row_lat[is_advancing]
        self.has_rapid_section = False
        if len(self.lat) > 1 and self.lat[0] <= RAPID_LATITUDE <= self.lat[-1]:
            row = self._rows[abs(self.lat - RAPID_LATITUDE).argmin()]
            row_lon = lon[row, self._mask[row]]
            self.has_rapid_section = (
                row_lon.min() < _RAPID_LONGITUDES[0] < _RAPID_LONGITUDES[1] < row_lon.max()
            )

    def sum_rows(self, values: Array) -> Array:
        """Sum `values`, (..., y, x), along each row."""
        return values.sum(axis=-1, dtype=np.float64, where=self._mask)[..., self._rows]


def integrate_from_floor(row_transport: Array) -> Array:
    """Turn the transports over (level, row) into the overturning at the interfaces, (level + 1, row).

    It is 0 at the sea floor, and positive where water flows north above and south below.
    """
    return np.pad(-np.cumsum(row_transport[::-1], axis=0)[::-1] / SVERDRUP, ((0, 1), (0, 0)))


def interpolate_to_rapid(values: Array, lat: Array) -> Any:
    """Interpolate `values`, (..., row), linearly to 26.5°N. `lat` increases, and spans that latitude."""
    north = max(int(np.searchsorted(lat, RAPID_LATITUDE)), 1)
    weight = (lat[north] - RAPID_LATITUDE) / (lat[north] - lat[north - 1])
    return weight * values[..., north - 1] + (1 - weight) * values[..., north]


class BasinColumn:
    """One basin of a variable that is stored over (..., latitude, basin)."""

    def __init__(self, grid: HorizontalGrid, basin: str) -> None:
        self._rows = grid.lat[:, 0] >= (ATLANTIC_SOUTHERN_LIMIT if basin == "atlantic" else -90)
        self._column, self.lat = BASIN_COLUMNS[basin], grid.lat[self._rows, 0]
        self.has_rapid_section = len(self.lat) > 1 and self.lat[0] <= RAPID_LATITUDE <= self.lat[-1]

    def sum_rows(self, values: Array) -> Array:
        """Select the stored sums."""
        return values[..., self._rows, self._column]


class DrakePassage:
    """The columns of a U grid that may cross Drake Passage, from the nearest to 68°W."""

    def __init__(self, grid: HorizontalGrid) -> None:
        self._lat = grid.lat
        self._is_inside = (grid.lat >= _DRAKE_LATITUDES[0]) & (grid.lat <= _DRAKE_LATITUDES[1])
        shift = abs((grid.lon - _DRAKE_LONGITUDE + 180) % 360 - 180)
        shift = np.where(self._is_inside, shift, np.inf).min(axis=0)
        self.columns = [
            column for column in np.argsort(shift, kind="stable") if shift[column] <= _MAX_DRAKE_SHIFT
        ]

    def compute_transport(self, transport: Array) -> float:
        """Sum the depth-integrated `transport`, (y, x), from land to land along the first column that meets land.

        Returns NaN if none meets South America.
        """
        for column in self.columns:
            values, inside = transport[:, column], np.flatnonzero(self._is_inside[:, column])
            land = np.flatnonzero(values == 0)
            south, north = land[land < inside[0]], land[land > inside[-1]]
            if len(north) and not self._lat[north[0], column] > _MAX_CAPE_HORN_LATITUDE:
                return float(values[south.max(initial=0) : north[0]].sum()) / SVERDRUP
        return np.nan


def compute_barotropic_streamfunction(transport: Array) -> Array:
    """Integrate the depth-integrated `transport`, (y, x), northward from 0 at the southern boundary.

    The result is on U points, and the flow runs clockwise around its maxima.
    """
    return (transport / 2 - np.cumsum(transport, axis=0)) / SVERDRUP
