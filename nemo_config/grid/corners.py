"""Cell corners as unit vectors, (y, x, 4, 3). Unknown points are NaN."""

import numpy as np

from fluxes.constants import EARTH_RADIUS
from nemo_config.grid.topology import OUTSIDE, Topology
from seamline.fields import Array

_EXTRAPOLATION_PASSES = 4  # one suffices, except along a channel that is one cell wide


def compute_corners_from_f_points(f_points: Array, topology: Topology) -> Array:
    """Derive all four corners from NEMO's F points, which are the north-east ones."""
    nodes = np.pad(f_points, ((1, 0), (1, 0), (0, 0)), constant_values=np.nan)
    if topology.cyclic:
        nodes[1:, 0] = f_points[:, topology.original[1, 0]]
    return _stack_corners(_fill_by_extrapolation(nodes))


def estimate_corners(centres: Array, topology: Topology) -> Array:
    """Estimate each corner as the mean of the four surrounding centres."""
    padded = centres.reshape(-1, 3)[topology.original]
    padded[topology.original == OUTSIDE] = np.nan
    return _stack_corners(_normalize(_stack_corners(_fill_by_extrapolation(padded)).sum(axis=2)))


def compute_signed_area(corners: Array) -> Array:
    """Return the area within four great circles, in m2; negative if the corners run clockwise."""
    a, b, c, d = np.moveaxis(corners, -2, 0)
    return EARTH_RADIUS**2 * (_compute_spherical_excess(a, b, c) + _compute_spherical_excess(a, c, d))


def _compute_spherical_excess(a: Array, b: Array, c: Array) -> Array:
    """Return the solid angle of a spherical triangle (Van Oosterom and Strackee, 1983)."""
    volume = np.vecdot(a, np.cross(b - a, c - a))
    return 2 * np.arctan2(volume, 1 + np.vecdot(a, b) + np.vecdot(b, c) + np.vecdot(c, a))


def _stack_corners(nodes: Array) -> Array:
    return np.stack([nodes[:-1, :-1], nodes[:-1, 1:], nodes[1:, 1:], nodes[1:, :-1]], axis=2)


def _normalize(vectors: Array) -> Array:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def _fill_by_extrapolation(points: Array) -> Array:
    """Extrapolate rows and columns along great circles into NaN points, in place."""
    directions = (points, points[::-1], points.swapaxes(0, 1), points.swapaxes(0, 1)[::-1])
    for lines in directions * _EXTRAPOLATION_PASSES:
        known = np.isfinite(lines[..., 0])
        j, i = np.nonzero(~known[:-2] & known[1:-1] & known[2:])
        last, before = lines[j + 1, i], lines[j + 2, i]
        lines[j, i] = _normalize(2 * np.vecdot(last, before)[:, None] * last - before)
    return points
