"""The domain of a map, and nearest-neighbour sampling of any grid. `coupler.plugins.plotting` draws maps."""

from dataclasses import dataclass

import numpy as np

from seamline.fields import Array
from seamline.grid import to_unit_vectors
from seamline.regions import Box


@dataclass(frozen=True)
class View(Box):
    """The domain of a map: a box, or if `pole` is 1 (north) or -1 (south), a polar cap."""

    pole: int = 0


GLOBE, ARCTIC, ANTARCTIC = View(), View(south=45, pole=1), View(north=-45, pole=-1)


def choose_view(lon: Array, lat: Array) -> View:
    """Return `GLOBE`, or the bounding box of a regional grid."""
    east = np.unique(np.round(lon[np.isfinite(lon)] % 360, 2))
    gaps = np.diff(east, prepend=east[-1] - 360)
    low, high = float(np.nanmin(lat)), float(np.nanmax(lat))
    margin = (high - low) / max(len(lat) - 1, 1) / 2
    south, north = max(low - margin, -90), min(high + margin, 90)
    if gaps.max() < 45:
        return GLOBE if north > 80 and south < -70 else View(south=south, north=north)
    west = east[gaps.argmax()]
    return View(west - margin, west + 360 - gaps.max() + margin, south, north)


def find_nearest_cells(lon: Array, lat: Array, to_lon: Array, to_lat: Array) -> Array:
    """Return the flat index of the nearest cell of the (y, x) grid for each target point, or -1 outside the grid."""
    if (lon == lon[0]).all() and (lat == lat[:, :1]).all():
        row, column = _find_nearest_on_axis(lat[:, 0], to_lat), _find_nearest_on_axis(lon[0], to_lon)
        return np.where((row < 0) | (column < 0), -1, row * lon.shape[1] + column)
    from scipy.spatial import KDTree  # slow to import, and not needed for regular grids

    centres, points = to_unit_vectors(lon, lat), to_unit_vectors(to_lon, to_lat)
    max_distance = (
        0.75 * np.fmax(*(np.linalg.norm(np.gradient(centres, axis=a), axis=-1) for a in (0, 1))).ravel()
    )
    max_distance = np.where(np.isnan(max_distance), np.nanmedian(max_distance), max_distance)
    valid, queried = np.flatnonzero(np.isfinite(lon + lat)), np.isfinite(to_lon + to_lat)
    tree = KDTree(centres.reshape(-1, 3)[valid], balanced_tree=False)
    distance, nearest = tree.query(
        points[queried], distance_upper_bound=np.percentile(max_distance, 99) * 1.5
    )
    nearest = valid[nearest % len(valid)]
    cells = np.full(queried.shape, -1)
    cells[queried] = np.where(distance <= max_distance[nearest], nearest, -1)
    return cells


def _find_nearest_on_axis(axis: Array, points: Array) -> Array:
    """Treat the axis as periodic in 360 degrees, which has no effect on latitudes."""
    order = np.argsort(axis % 360)
    ring = np.pad(axis[order] % 360, 1, "wrap") + np.pad(np.zeros(len(axis)), 1, constant_values=(-360, 360))
    slot = np.searchsorted((ring[:-1] + ring[1:]) / 2, points % 360)
    max_distance = abs((np.diff(axis) + 180) % 360 - 180).clip(max=3 * np.median(np.diff(ring))).max() * 0.8
    return np.where(abs(ring[slot] - points % 360) <= max_distance, order[(slot - 1) % len(axis)], -1)


def sample_cells(values: Array, cells: Array) -> Array:
    """Return `values` at the indices from `find_nearest_cells`, with NaN outside the grid."""
    return np.where(cells < 0, np.nan, np.ravel(values)[cells])
