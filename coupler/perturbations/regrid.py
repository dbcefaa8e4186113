"""Regridding a file's field, on any horizontal grid, to cells of the ocean grid."""

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from fluxes.constants import EARTH_RADIUS
from seamline.fields import Array
from seamline.grid import CurvilinearGrid, to_unit_vectors

# The longer of these limits applies. ERA5's SST is within 230 km of every cell of ORCA1 and ORCA2.
_MAX_FILL_CELLS = 1.5  # of the coarser of the two grids
_MAX_FILL_DISTANCE = 300e3  # m
_MAX_RADIUS = 0.75  # the distance from a cell's centre to its corners, in cell widths
_MIN_POINTS_TO_AVERAGE = 4
_MIN_VALID_WEIGHT = 0.01


class Regridder:
    """Averages a finer grid, interpolates a latitude-longitude grid bilinearly, and else takes the nearest point.

    Missing points have no weight. Two land masks never agree exactly, so a cell without a valid point takes the
    nearest one, within a limit.

    Attributes:
        spacing: The source grid's spacing, in m.
        is_filled: By cell, whether its value is that of a point outside it.
        is_uncovered: By cell, whether no valid point is near. Its value is 0, so the caller must check this.
        used_points: The flat indices of the source points on which the result depends.
    """

    def __init__(self, lon: Array, lat: Array, is_valid: Array, grid: CurvilinearGrid, cells: Array) -> None:
        """`lon` and `lat` are 1-D axes, or have the shape (y, x) of `is_valid`. `cells` indexes the wet cells."""
        is_rectilinear = lon.ndim == 1
        points = to_unit_vectors(*(np.meshgrid(lon, lat) if is_rectilinear else (lon, lat)))
        steps = [np.linalg.norm(np.diff(points, axis=axis), axis=-1) for axis in (0, 1)]
        spacing = max(np.nanpercentile(step, 75) for step in steps)
        points = points.reshape(-1, 3)
        is_valid = is_valid.ravel() & np.isfinite(points).all(axis=1)
        cell_lon, cell_lat = grid.lon[grid.wet], grid.lat[grid.wet]
        centres, widths = to_unit_vectors(cell_lon, cell_lat), np.sqrt(grid.area[grid.wet]) / EARTH_RADIUS

        weights = sparse.csr_array((len(cells), len(points)))
        if is_rectilinear:
            weights = _compute_bilinear_weights(lon, lat, cell_lon[cells], cell_lat[cells])
        if spacing < widths[cells].max() / 1.5:
            averages = _compute_averaging_weights(points, centres, widths)[cells]
            is_averaged = averages.sum(axis=1) >= _MIN_POINTS_TO_AVERAGE
            weights = _scale_rows(weights, ~is_averaged) + _scale_rows(averages, is_averaged)
        stencil, weights = weights.indices, weights @ sparse.diags_array(is_valid.astype(float))
        totals = weights.sum(axis=1)
        has_weights = totals > _MIN_VALID_WEIGHT
        weights = _scale_rows(weights, has_weights / np.maximum(totals, _MIN_VALID_WEIGHT))

        self.spacing = float(spacing * EARTH_RADIUS)
        self.is_filled, self.is_uncovered = np.zeros(len(cells), bool), ~has_weights
        if len(rows := np.flatnonzero(~has_weights)) and is_valid.any():
            distances, nearest = KDTree(points[is_valid]).query(centres[cells[rows]])
            limits = _MAX_FILL_CELLS * np.maximum(spacing, widths[cells[rows]])
            is_near = distances <= np.maximum(limits, _MAX_FILL_DISTANCE / EARTH_RADIUS)
            self.is_uncovered[rows] = ~is_near
            self.is_filled[rows] = is_near & (is_rectilinear | (distances > _MAX_RADIUS * spacing))
            weights += sparse.csr_array(
                (1.0 * is_near, (rows, np.flatnonzero(is_valid)[nearest])), weights.shape
            )
        weights.eliminate_zeros()
        self._weights, self.used_points = weights, np.union1d(stencil, weights.indices)

    def regrid(self, values: Array) -> Array:
        """Map (y, x) to the cells."""
        return np.asarray(self._weights @ values.ravel())


def _scale_rows(matrix: sparse.csr_array, factors: Array) -> sparse.csr_array:
    return sparse.csr_array(sparse.diags_array(factors.astype(float)) @ matrix)


def _compute_bilinear_weights(lon: Array, lat: Array, cell_lon: Array, cell_lat: Array) -> sparse.csr_array:
    longitudes, columns = np.unique(np.round(lon, 5) % 360, return_index=True)
    cyclic = np.r_[longitudes[-1] - 360, longitudes, longitudes[0] + 360]
    x_indices, x_weights = _bracket_positions(cyclic, cell_lon % 360, 1.5 * np.median(np.diff(longitudes)))
    latitudes, rows = np.unique(lat, return_index=True)
    y_indices, y_weights = _bracket_positions(latitudes, cell_lat, np.inf)
    indices = rows[y_indices][:, None] * len(lon) + columns[(x_indices - 1) % len(columns)]
    cells = np.broadcast_to(np.arange(len(cell_lon)), indices.shape)
    weights = y_weights[:, None] * x_weights
    return sparse.csr_array(
        (weights.ravel(), (cells.ravel(), indices.ravel())), (len(cell_lon), lon.size * lat.size)
    )


def _bracket_positions(axis: Array, positions: Array, max_step: float) -> tuple[Array, Array]:
    """Return the indices and weights, (2, position), of linear interpolation.

    The end values hold for half a step beyond the ends of `axis`, and into a step longer than `max_step`, which is
    the outside of a regional grid. Beyond that, the weights are 0.
    """
    indices = np.searchsorted(axis, positions).clip(1, len(axis) - 1) + np.array([[-1], [0]])
    distances, steps = abs(axis[indices] - positions), np.diff(axis[indices], axis=0)
    is_outside = (distances.max(axis=0) > steps) | (steps > max_step)
    return indices, np.where(is_outside, distances < 0.51 * np.median(np.diff(axis)), 1 - distances / steps)


def _compute_averaging_weights(points: Array, centres: Array, widths: Array) -> sparse.csr_array:
    """Assign each point to the nearest cell, with weight 1."""
    located = np.flatnonzero(np.isfinite(points).all(axis=1))
    distances, owners = KDTree(centres).query(points[located], distance_upper_bound=widths.max())
    is_inside = distances < _MAX_RADIUS * np.r_[widths, 0][owners]
    return sparse.csr_array(
        (np.ones(is_inside.sum()), (owners[is_inside], located[is_inside])), (len(centres), len(points))
    )
