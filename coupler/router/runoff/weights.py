"""Builds the links from atmosphere cells to reservoirs, and from reservoirs to ocean cells.

Each basin of the map has a reservoir. One more, the last, collects the sea area that the ocean grid does not cover.
Any change to the links needs a new `transform.WEIGHTS_VERSION`.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from coupler.remap.weights import to_csr_arrays
from coupler.router.runoff.basins import BasinKind, BasinMap
from fluxes.constants import EARTH_RADIUS
from seamline.fields import Array, Fields
from seamline.grid import CurvilinearGrid, LatLonGrid, to_unit_vectors

FLOW_SPEED = 0.5  # m s-1, as in TRIP (Oki and Sud 1998)
MIN_RESIDENCE_TIME = 5 * 86400  # s
ICE_SHEET_RESIDENCE_TIME = 365 * 86400  # s

_MIN_PLUME_RADIUS = 150e3  # m
_PLUME_RADIUS_PER_BASIN_WIDTH = 0.2  # 480 km for the Amazon
_CALVING_RADIUS = 1000e3  # m
_MAX_COAST_OFFSET = 400e3  # m, between the map's coast and the ocean's; ice shelves are about this wide
_MIN_SEA_AREA = 2e11  # m2; rivers pass smaller lakes of the ocean grid


def build_runoff_weights(ocean: CurvilinearGrid, atmosphere: LatLonGrid, sea_area: Array) -> Fields:
    """Return the arrays that `Reservoirs` needs. `sea_area` is the ocean area under each atmosphere cell, in m2."""
    basins = BasinMap.read()
    outflow = _build_outflow_weights(basins, ocean)
    outflow.resize(len(basins.kind) + 1, outflow.shape[1])
    has_outlet = np.diff(outflow.indptr) > 0
    # The complement of the ocean, not the land fraction, so that each square metre is counted exactly once.
    land_area = atmosphere.area - sea_area
    if not ocean.is_global:
        land_area = np.clip(land_area, 0, atmosphere.area * atmosphere.land_fraction.clip(0, 1))
    inflow = _compute_basin_fractions(basins, atmosphere) @ sparse.diags_array(land_area.ravel())
    if not ocean.is_global:
        inflow = sparse.diags_array(has_outlet.astype(float)) @ inflow
    inflow = inflow.tocsr().sorted_indices()
    inflow.eliminate_zeros()
    is_frozen = basins.kind == BasinKind.ICE_SHEET
    river_time = np.maximum(basins.flow_length / FLOW_SPEED, MIN_RESIDENCE_TIME)
    return {
        **to_csr_arrays("inflow", inflow),
        **to_csr_arrays("outflow", outflow),
        "catchment_area": abs(inflow).sum(axis=1),
        "is_frozen": np.append(is_frozen, False),
        "residence_time": np.append(np.where(is_frozen, ICE_SHEET_RESIDENCE_TIME, river_time), np.inf),
    }


def _compute_interval_overlaps(bounds: Array, other_bounds: Array) -> Array:
    """Return the length that each interval of `bounds` shares with each of `other_bounds`, in any order."""
    (low, high), (other_low, other_high) = (np.sort([b[:-1], b[1:]], axis=0) for b in (bounds, other_bounds))
    return np.asarray(np.minimum.outer(high, other_high) - np.maximum.outer(low, other_low)).clip(0)


def _compute_basin_fractions(basins: BasinMap, atmosphere: LatLonGrid) -> sparse.csr_array:
    """Return the fraction of each atmosphere cell's land by reservoir; shape (reservoir_count, cell_count)."""
    grid, count = basins.grid, len(basins.kind)
    rows = _compute_interval_overlaps(*(np.sin(np.radians(g.lat_bounds)) for g in (grid, atmosphere)))
    lon_bounds = atmosphere.lon_bounds - 360 * (atmosphere.lon_bounds[0] // 360)
    columns = sum(_compute_interval_overlaps(grid.lon_bounds + shift, lon_bounds) for shift in (0, 360))
    overlaps = sparse.kron(sparse.csr_array(rows), sparse.csr_array(columns), "csr")
    land = np.flatnonzero(basins.basin_index >= 0)
    land_basin = basins.basin_index.flat[land]
    areas = (
        sparse.csr_array((grid.land_fraction.flat[land], (land_basin, land)), (count + 1, grid.area.size))
        @ overlaps
    )

    # A cell without land on the map belongs to a nearby basin, or else to the last reservoir.
    empty = np.flatnonzero(areas.sum(axis=0) == 0)
    nearest = KDTree(_compute_positions(grid, land)).query(
        _compute_positions(atmosphere, empty), distance_upper_bound=_MAX_COAST_OFFSET
    )[1]
    areas += sparse.csr_array(
        (np.ones(len(empty)), (np.append(land_basin, count)[nearest], empty)), areas.shape
    )
    return areas @ sparse.diags_array(1 / areas.sum(axis=0))


def _compute_positions(grid: LatLonGrid, cells: Array) -> Array:
    """Return the Cartesian positions in m of the cells with these flat indices."""
    rows, columns = np.unravel_index(cells, grid.shape)
    return EARTH_RADIUS * to_unit_vectors(grid.lon[columns], grid.lat[rows])


def _build_adjacency(ocean: CurvilinearGrid, positions: Array) -> sparse.csr_array:
    """Link each wet cell to its four neighbours. Across the array's edges, only nearby cells are linked."""
    indices = np.where(ocean.wet, np.cumsum(ocean.wet).reshape(ocean.wet.shape) - 1, -1)
    pairs = np.concatenate([np.c_[indices.ravel(), np.roll(indices, 1, axis).ravel()] for axis in (0, 1)])
    first, second = pairs[pairs.min(axis=1) >= 0].T
    corners = EARTH_RADIUS * to_unit_vectors(ocean.corner_lon[ocean.wet], ocean.corner_lat[ocean.wet])
    radius = np.linalg.norm(corners - positions[:, None], axis=-1).max(axis=1)
    is_near = np.linalg.norm(positions[first] - positions[second], axis=1) <= radius[first] + radius[second]
    links = sparse.csr_array((is_near, (first, second)), (len(positions),) * 2)
    return links + links.T


def _build_outflow_weights(basins: BasinMap, ocean: CurvilinearGrid) -> sparse.csr_array:
    """Return the flux in each wet cell per unit discharge, in m-2; shape (basin_count, wet_cell_count).

    The row of a basin without an outlet into this ocean is empty.
    """
    area = ocean.area[ocean.wet].astype(np.float64)
    positions = EARTH_RADIUS * to_unit_vectors(ocean.lon[ocean.wet], ocean.lat[ocean.wet])
    adjacency = _build_adjacency(ocean, positions)
    labels = connected_components(adjacency)[1]
    body_area = np.bincount(labels, area)[labels]
    seas = np.flatnonzero(body_area >= min(_MIN_SEA_AREA, body_area.max()))
    mouths = EARTH_RADIUS * to_unit_vectors(basins.mouth_lon, basins.mouth_lat)
    offset, nearest = KDTree(positions[seas]).query(mouths)
    outlets = seas[nearest]
    cell_size = np.sqrt(area[outlets])

    # A closed basin has an outlet only if the ocean grid includes its lake, as some include the Caspian Sea.
    max_offset = np.inf if ocean.is_global else _MAX_COAST_OFFSET + cell_size
    is_lake = (offset < cell_size) & (body_area[outlets] < body_area.max())
    draining = np.flatnonzero(np.where(basins.kind == BasinKind.CLOSED, is_lake, offset < max_offset))
    plume_radius = np.maximum(_PLUME_RADIUS_PER_BASIN_WIDTH * np.sqrt(basins.area), _MIN_PLUME_RADIUS)
    radius = np.where(basins.kind == BasinKind.ICE_SHEET, _CALVING_RADIUS, plume_radius) + cell_size / 2

    def compute_taper(basin: Array, cell: Array) -> Array:
        distance = np.linalg.norm(positions[cell] - positions[outlets[basin]], axis=1)
        return np.asarray(1 - (distance / radius[basin]) ** 2).clip(0)

    # Grow all plumes from their outlets through neighbouring cells, so that none crosses an isthmus.
    shape = len(mouths), len(area)
    plumes = front = sparse.csr_array((np.ones(len(draining), bool), (draining, outlets[draining])), shape)
    while front.nnz:
        basin, cell = ((front @ adjacency) > plumes).nonzero()
        is_inside = compute_taper(basin, cell) > 0
        front = sparse.csr_array((is_inside[is_inside], (basin[is_inside], cell[is_inside])), shape)
        plumes = plumes + front
    basin, cell = plumes.nonzero()
    taper = compute_taper(basin, cell)
    return sparse.csr_array((taper / np.bincount(basin, taper * area[cell])[basin], (basin, cell)), shape)
