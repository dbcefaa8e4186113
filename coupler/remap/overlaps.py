"""Overlap areas between wet ocean cells and atmosphere cells.

Cells are clipped in the cylindrical equal-area projection (longitude, sine of latitude), in which the
atmosphere's cells are rectangles.
"""

import numpy as np
import shapely
from scipy.sparse import csr_array

from fluxes.constants import EARTH_RADIUS
from seamline.fields import Array
from seamline.grid import CurvilinearGrid, LatLonGrid, to_lon_lat, to_unit_vectors

_CHUNK_SIZE = 20_000  # cells; limits the memory of the shapely objects
# A great circle is curved in the projection. Approximating an edge that bends by b radians with n straight
# segments misplaces a fraction of about b / (10 n^2) of its cell.
_SINGLE_SEGMENT_BEND = 0.003
_MAX_SEGMENT_BEND = 0.02  # near a pole, where that estimate fails
_MAX_SEGMENTS = 256
_MIN_OVERLAP = 1e-10  # fraction of a cell; less is rounding error on an edge common to both grids


def compute_overlaps(ocean: CurvilinearGrid, atmosphere: LatLonGrid) -> csr_array:
    """Return overlap areas in m2, with a row per wet cell and a column per flattened atmosphere cell."""
    lon, lat = ocean.corner_lon[ocean.wet], ocean.corner_lat[ocean.wet]
    build_polygons = _build_great_circle_polygons if ocean.great_circle_edges else _build_rectangles
    parts = []
    for start in range(0, len(lon), _CHUNK_SIZE):
        chunk = slice(start, start + _CHUNK_SIZE)
        cell, box, area = _clip(build_polygons(lon[chunk], lat[chunk]), atmosphere)
        parts.append((cell + start, box, area))
    cell, box, area = map(np.concatenate, zip(*parts, strict=True))
    return csr_array(
        (np.radians(area) * EARTH_RADIUS**2, (cell, box)), shape=(len(lon), atmosphere.area.size)
    )


def _build_rectangles(lon: Array, lat: Array) -> Array:
    return shapely.polygons(np.stack([lon, np.sin(np.radians(lat))], axis=-1))


def _build_great_circle_polygons(corner_lon: Array, corner_lat: Array) -> Array:
    """Return polygons with unwrapped longitudes. One that encircles a pole is closed along it."""
    # A corner on a pole may be stored with any longitude; adjacent cells must use the same one.
    corner_lon = np.where(abs(corner_lat) > 90 - 1e-7, 0, corner_lon)
    cell, points = _split_edges(to_unit_vectors(corner_lon, corner_lat))
    lon, lat = to_lon_lat(points)
    sin_lat = np.sin(np.radians(lat))
    first = np.searchsorted(cell, np.arange(len(corner_lon)))
    last = np.append(first[1:], len(cell)) - 1

    turns = np.cumsum(np.round(np.diff(lon, prepend=lon[0]) / 360))
    lon -= 360 * (turns - turns[first][cell])
    polygons = shapely.polygons(shapely.linearrings(lon, sin_lat, indices=cell))

    windings = np.round((lon[last] - lon[first]) / 360)
    for index in np.flatnonzero(windings):
        ring = slice(first[index], last[index] + 1)
        x, y = lon[ring], sin_lat[ring]
        end, pole = x[0] + 360 * windings[index], np.sign(y[0])
        polygons[index] = shapely.Polygon(np.c_[np.r_[x, end, end, x[0]], np.r_[y, y[0], pole, pole]])
    return polygons


def _split_edges(corners: Array) -> tuple[Array, Array]:
    """Subdivide the cell edges. Return each point's cell index, and the points.

    The computation is symmetric in an edge's endpoints, so adjacent cells get identical points and tile exactly.
    """
    start, end = corners.reshape(-1, 3), np.roll(corners, -1, axis=1).reshape(-1, 3)
    from_axis = np.minimum(np.hypot(start[:, 0], start[:, 1]), np.hypot(end[:, 0], end[:, 1]))
    bend = np.linalg.norm(end - start, axis=1) * np.sqrt(1 - np.minimum(from_axis, 1) ** 2) / from_axis
    required = np.maximum(np.sqrt(bend / _SINGLE_SEGMENT_BEND), bend / _MAX_SEGMENT_BEND)
    segment_counts = np.clip(np.ceil(required), 1, _MAX_SEGMENTS).astype(int)
    edge, step = _expand_counts(segment_counts)
    return edge // 4, start[edge] * (segment_counts[edge] - step)[:, None] + end[edge] * step[:, None]


def _clip(polygons: Array, atmosphere: LatLonGrid) -> tuple[Array, Array, Array]:
    """Return the polygon index, atmosphere cell index and projected area of each overlap."""
    rows, columns = atmosphere.shape
    parallels = np.sort(np.sin(np.radians(atmosphere.lat_bounds)))
    origin, width = atmosphere.lon_bounds[0], 360 / columns

    invalid = ~shapely.is_valid(polygons)
    polygons[invalid] = shapely.make_valid(polygons[invalid], method="structure")
    west, south, east, north = shapely.bounds(polygons).T
    first_column, last_column = np.floor((np.stack([west, east]) - origin) / width).astype(int)
    first_row, last_row = np.searchsorted(parallels[1:-1], [south, north])
    column_counts = last_column - first_column + 1
    box_counts = column_counts * (last_row - first_row + 1)

    cell, offset = _expand_counts(box_counts)
    row, column = (
        first_row[cell] + offset // column_counts[cell],
        first_column[cell] + offset % column_counts[cell],
    )
    polygon_area = shapely.area(polygons)[cell]
    area, needs_clipping = polygon_area.copy(), box_counts[cell] > 1
    i, j = column[needs_clipping], row[needs_clipping]
    box = shapely.box(origin + i * width, parallels[j], origin + (i + 1) * width, parallels[j + 1])
    area[needs_clipping] = shapely.area(shapely.intersection(polygons[cell[needs_clipping]], box))

    if atmosphere.lat[0] > atmosphere.lat[-1]:
        row = rows - 1 - row
    is_significant = area > _MIN_OVERLAP * polygon_area
    return cell[is_significant], (row * columns + column % columns)[is_significant], area[is_significant]


def _expand_counts(counts: Array) -> tuple[Array, Array]:
    """For concatenated groups of sizes `counts`, return each item's group and its index within the group."""
    group = np.repeat(np.arange(len(counts)), counts)
    return group, np.arange(len(group)) - (np.cumsum(counts) - counts)[group]
