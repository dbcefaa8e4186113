"""Builds the remapping weights. Any change to their content needs a new `store.VERSION`."""

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.spatial import KDTree

from coupler.remap.overlaps import compute_overlaps
from fluxes.constants import EARTH_RADIUS
from seamline.errors import SetupError
from seamline.fields import Array, Fields
from seamline.grid import CurvilinearGrid, LatLonGrid, dilate_mask, pad_halo, to_unit_vectors

# Beyond this distance, the land cell overhead is a better estimate than the nearest sea cell.
_MAX_SEA_DISTANCE = 750e3 / EARTH_RADIUS  # radians
_MAX_SEA_DISTANCE_IN_ROWS = 3  # on coarse grids
_MAX_COAST_DISTANCE_IN_CELLS = 2.3  # two cells along and one across
_TIE_BREAK = np.array([3e-6, 5e-6, 7e-6])  # makes nearest-neighbour ties independent of cell order


def build_weights(ocean: CurvilinearGrid, atmosphere: LatLonGrid) -> Fields:
    """Return the arrays that a `Remapper` needs."""
    _validate_grids(ocean, atmosphere)
    area = ocean.area[ocean.wet].astype(np.float64)
    cells = ocean.lon[ocean.wet], ocean.lat[ocean.wet]
    boxes = tuple(axis.ravel() for axis in np.meshgrid(atmosphere.lon, atmosphere.lat))

    fractions = _normalize_rows(compute_overlaps(ocean, atmosphere))
    overlap_area = (diags_array(area) @ fractions).T.tocsr()
    sea_area = overlap_area.sum(axis=1)
    covered = sea_area > 0

    mostly_sea = atmosphere.land_fraction.ravel() <= 0.5
    max_distance = max(_MAX_SEA_DISTANCE, _MAX_SEA_DISTANCE_IN_ROWS * np.pi / len(atmosphere.lat))
    nearest_sea = _find_nearest(to_unit_vectors(*boxes), mostly_sea, to_unit_vectors(*cells), max_distance)
    conservative = _replace_land_sources(fractions, mostly_sea, nearest_sea)
    bilinear = _replace_land_sources(_build_bilinear_weights(*cells, atmosphere), mostly_sea, nearest_sea)

    centres = to_unit_vectors(*boxes)
    return {
        **to_csr_arrays("conservative", conservative),
        **to_csr_arrays("bilinear", bilinear),
        **to_csr_arrays("surface", _normalize_rows(overlap_area[np.flatnonzero(covered)])),
        "conservative.turn": _compute_rotation_angles(conservative, boxes, cells),
        "bilinear.turn": _compute_rotation_angles(bilinear, boxes, cells),
        "covered": np.flatnonzero(covered).astype(np.uint32),
        "uncovered": np.flatnonzero(~covered).astype(np.uint32),
        "nearest_covered": _find_nearest(centres, covered, centres[~covered]).astype(np.uint32),
        "coupled": _compute_coupled_mask(ocean, atmosphere, centres, covered),
        "sea_area": sea_area.reshape(atmosphere.shape),
        "source_area": (area @ conservative).reshape(atmosphere.shape),
    }


def _validate_grids(ocean: CurvilinearGrid, atmosphere: LatLonGrid) -> None:
    if not ocean.wet.any():
        raise SetupError("The ocean's grid has no wet cell.", "Check its land mask.")
    land = atmosphere.land_fraction
    if land.shape != atmosphere.shape or not np.all(abs(land - 0.5) < 0.501):
        raise SetupError(
            f"The atmosphere's land fraction has shape {land.shape} and runs from {land.min():g} to "
            f"{land.max():g}.",
            f"It must have shape {atmosphere.shape} and a value from 0 to 1 in every cell.",
        )


def _normalize_rows(matrix: csr_array) -> csr_array:
    return diags_array(1 / matrix.sum(axis=1)) @ matrix


def to_csr_arrays(name: str, matrix: csr_array) -> Fields:
    # With unsigned indices, numba omits the wraparound check.
    return {
        f"{name}.start": matrix.indptr.astype(np.uint32),
        f"{name}.source": matrix.indices.astype(np.uint32),
        f"{name}.weight": matrix.data,
    }


def _find_nearest(points: Array, allowed: Array, targets: Array, max_distance: float = np.inf) -> Array:
    """Return the index of the nearest allowed point to each target, or -1 if none is within `max_distance`."""
    _, indices = KDTree(points[allowed]).query(targets + _TIE_BREAK, distance_upper_bound=max_distance)
    return np.append(np.flatnonzero(allowed), -1)[indices]


def _build_bilinear_weights(lon: Array, lat: Array, atmosphere: LatLonGrid) -> csr_array:
    """Return bilinear weights. Poleward of the last row, interpolate across the pole within that row."""
    columns = len(atmosphere.lon)
    order = np.argsort(atmosphere.lat)
    sorted_lat = atmosphere.lat[order].astype(np.float64)
    rows = np.r_[order[0], order, order[-1]]
    row_position = np.interp(
        lat, np.r_[-180 - sorted_lat[0], sorted_lat, 180 - sorted_lat[-1]], np.arange(len(rows))
    )
    south = np.minimum(row_position.astype(int), len(rows) - 2)

    sources, weights = [], []
    for row, row_weight in ((south, 1 - (row_position - south)), (south + 1, row_position - south)):
        far_side = (row == 0) | (row == len(rows) - 1)
        west, fraction = np.divmod((lon + 180.0 * far_side - float(atmosphere.lon[0])) * columns / 360, 1)
        for column, column_weight in ((west, 1 - fraction), (west + 1, fraction)):
            sources.append(rows[row] * columns + column.astype(int) % columns)
            weights.append(row_weight * column_weight)
    targets = np.tile(np.arange(len(lon)), 4)
    return csr_array(
        (np.concatenate(weights), (targets, np.concatenate(sources))), shape=(len(lon), atmosphere.area.size)
    )


def _replace_land_sources(matrix: csr_array, mostly_sea: Array, nearest_sea: Array) -> csr_array:
    """Move each wet cell's weights from land cells to `nearest_sea`, where that is not -1."""
    links = matrix.tocoo()
    moved = ~mostly_sea[links.col] & (nearest_sea[links.row] >= 0)
    result = csr_array(
        (links.data, (links.row, np.where(moved, nearest_sea[links.row], links.col))), matrix.shape
    )
    result.eliminate_zeros()
    return result


def _compute_rotation_angles(
    matrix: csr_array, sources: tuple[Array, ...], targets: tuple[Array, ...]
) -> Array:
    """Return the rotation angle of the (east, north) components for each link, in radians.

    Parallel transport along a great circle preserves a vector's length and its angle to the circle. The rotation
    is the circle's change of bearing, which Napier's analogy gives without a singularity at the poles.
    """
    links = matrix.tocoo()
    source_lon, source_lat = (np.radians(axis, dtype=np.float64)[links.col] for axis in sources)
    target_lon, target_lat = (np.radians(axis, dtype=np.float64)[links.row] for axis in targets)
    half = (target_lon - source_lon) / 2
    return -2 * np.arctan2(
        np.sin(half) * np.sin((source_lat + target_lat) / 2),
        np.cos(half) * np.cos((source_lat - target_lat) / 2),
    )


def _compute_coupled_mask(
    ocean: CurvilinearGrid, atmosphere: LatLonGrid, centres: Array, covered: Array
) -> Array:
    """Return the mask of the covered cells and of the sea between them and the atmosphere's coastline."""
    land = atmosphere.land_fraction
    cell_size = max(np.pi / len(atmosphere.lat), np.sqrt(np.median(ocean.area[ocean.wet])) / EARTH_RADIUS)
    near = _find_nearest(centres, covered, centres, _MAX_COAST_DISTANCE_IN_CELLS * cell_size) >= 0
    strip = (near & ~covered).reshape(land.shape) & (land < 1)

    # Open sea next to the edge of the ocean's array is outside a regional domain, and is not a coast.
    open_sea = strip & ~dilate_mask(pad_halo(land > 0))
    is_edge = np.ones_like(ocean.wet)
    is_edge[2:-2, 2:-2] = False
    cells = to_unit_vectors(ocean.lon[ocean.wet], ocean.lat[ocean.wet])
    strip[open_sea] = ~is_edge[ocean.wet][KDTree(cells).query(centres[open_sea.ravel()])[1]]

    # A flood fill excludes lakes that are not connected to the covered cells.
    coupled = covered.reshape(land.shape).copy()
    while (reached := strip & ~coupled & dilate_mask(pad_halo(coupled))).any():
        coupled |= reached
    return coupled
