"""The mixed-layer depth, the equatorial Pacific section and the depth of an isotherm."""

import numpy as np

from coupler.plugins.sources import HorizontalGrid
from seamline.fields import Array
from seamline.regions import Box

DENSITY_THRESHOLD, REFERENCE_DEPTH = 0.03, 10  # kg m-3 and m, after de Boyer Montégut et al. (2004)
SECTION_DEPTH = 400  # m
THERMOCLINE_TEMPERATURE = 20  # degC
_SECTION = Box(130, 280, -2, 2)
_MAX_EQUATOR_DISTANCE = 5  # degrees; of the nearest row of a coarse grid
_MIN_SECTION_WIDTH = 90  # degrees


def compute_mixed_layer_depth(temperature: Array, salinity: Array, depth: Array, thickness: Array) -> Array:
    """Return the depth in m at which potential density exceeds its value at 10 m by 0.03 kg m-3.

    Args:
        temperature: In degC, (level, y, x), NaN on land. So is `salinity`, in 1e-3.
        depth: Of the level centres in m. The result is interpolated between them.
        thickness: Of the levels in m. A column that is mixed throughout gives the floor of its last level.
    """
    import gsw

    top = int(abs(depth - REFERENCE_DEPTH).argmin())
    floors, result = np.cumsum(thickness), np.full(temperature.shape[1:], np.nan, np.float32)
    columns = np.flatnonzero(np.isfinite(temperature[0] + salinity[0]))
    threshold, above = np.full((2, len(columns)), np.inf)
    for level in range(len(depth)):
        density = gsw.sigma0(salinity[level].take(columns), temperature[level].take(columns))
        is_mixed, is_denser = density <= threshold, density > threshold
        result.put(columns[is_mixed], floors[level])
        fraction = (threshold[is_denser] - above[is_denser]) / (density[is_denser] - above[is_denser])
        result.put(columns[is_denser], depth[level - 1] + fraction * (depth[level] - depth[level - 1]))
        threshold = density + DENSITY_THRESHOLD if level == top else threshold
        columns, threshold, above = columns[is_mixed], threshold[is_mixed], density[is_mixed]
    return result


class EquatorialSection:
    """Means over 2°S-2°N, or over a coarser grid's nearest rows, in each grid column from 130°E to 80°W."""

    def __init__(self, grid: HorizontalGrid, depth: Array) -> None:
        distance = abs(grid.lat[Box(_SECTION.west, _SECTION.east).contains(grid.lon, grid.lat)])
        half_width = float(np.clip(distance.min(initial=90), _SECTION.north, _MAX_EQUATOR_DISTANCE))
        is_inside = Box(_SECTION.west, _SECTION.east, -half_width, half_width).contains(grid.lon, grid.lat)
        rows, columns = np.flatnonzero(is_inside.any(axis=1)), np.flatnonzero(is_inside.any(axis=0))
        lon = np.where(is_inside, grid.lon % 360, 0).sum(axis=0)[columns] / is_inside.sum(axis=0)[columns]
        self.lon, order = np.unique(lon, return_index=True)
        self.depth = depth[: np.searchsorted(depth, SECTION_DEPTH) + 1]
        self._cells = np.ix_(np.arange(len(self.depth)), rows, columns[order])
        self._weights = (grid.area * is_inside)[np.ix_(rows, columns[order])]
        self.is_covered = len(lon) > 1 and np.ptp(lon) > _MIN_SECTION_WIDTH

    def compute_mean(self, field: Array) -> Array:
        """Reduce `field`, (level, y, x), to (depth, lon)."""
        values = field[self._cells]
        area = (self._weights * np.isfinite(values)).sum(axis=1)
        return np.nansum(self._weights * values, axis=1) / np.where(area > 0, area, np.nan)


def find_isotherm_depth(section: Array, depth: Array, temperature: float) -> Array:
    """Return the depth at which each column of `section`, (level, ...), first falls to `temperature`, or NaN."""
    result = np.full(section.shape[1:], np.nan)
    for level in range(len(depth) - 1, 0, -1):
        upper, lower = section[level - 1], section[level]
        is_crossed = (upper > temperature) & (lower <= temperature)
        fraction = (upper - temperature) / np.where(is_crossed, upper - lower, 1)
        result = np.where(is_crossed, depth[level - 1] + fraction * (depth[level] - depth[level - 1]), result)
    return result
