"""How the edges of NEMO's array join: the east-west seam and the north fold, with or without halos.

The layout is inferred from the coordinates, since output, CMIP and OASIS files do not state it.
"""

from dataclasses import dataclass

import numpy as np

from seamline.fields import Array

OUTSIDE = -1


@dataclass(frozen=True)
class Topology:
    # (y + 2, x + 2): for each cell and a one-cell halo, the flat index of the cell that NEMO
    # computes row_points, or OUTSIDE.
    original: Array
    cyclic: bool
    folded: bool


def find_topology(points: Array) -> Topology:
    """`points` are the centres' unit vectors, (y, x, 3), and NaN where unknown."""
    rows, columns = points.shape[:2]
    step = _compute_distance(points[:, 1], points[:, 2])
    halo = int(_are_coincident(points[:, 0], points[:, -2], step))
    cyclic = bool(halo) or _are_coincident(2 * points[:, 0] - points[:, 1], points[:, -1], step)
    period = columns - 2 * halo

    j, i = np.meshgrid(np.arange(-1, rows + 1), np.arange(-1, columns + 1) - halo, indexing="ij")
    if cyclic:
        i %= period
    fold = _find_fold(points[:, halo : halo + period]) if cyclic else None
    if fold is not None:
        row_sum, column_sum = fold
        mirror_j, mirror_i = row_sum - j, (column_sum - i) % period
        is_duplicate = (mirror_j < j) | ((mirror_j == j) & (mirror_i < i))
        j, i = np.where(is_duplicate, mirror_j, j), np.where(is_duplicate, mirror_i, i)
    inside = (j >= 0) & (j < rows) & (i >= 0) & (i < period)
    return Topology(np.where(inside, j * columns + i + halo, OUTSIDE), cyclic, fold is not None)


def _find_fold(points: Array) -> tuple[int, int] | None:
    """Return the sum of the row indices and the sum of the column indices of two cells that the fold identifies."""
    top, period = len(points) - 1, points.shape[1]
    step = np.minimum(
        _compute_distance(points[-2], points[-3]),
        _compute_distance(points[-2], np.roll(points[-2], 1, axis=0)),
    )
    extrapolated_row = 2 * points[top] - points[top - 1]
    for row, row_points, mirror_row, column_sum in (
        (top, points[top], top - 2, period),  # T pivot, with a halo
        (top, points[top], top - 1, period - 1),  # F pivot, with a halo
        (top, points[top], top, period),  # T pivot
        (top + 1, extrapolated_row, top, period - 1),  # F pivot
    ):
        if _are_coincident(row_points, points[mirror_row, (column_sum - np.arange(period)) % period], step):
            return row + mirror_row, column_sum
    return None


def _compute_distance(a: Array, b: Array) -> Array:
    return np.linalg.norm(a - b, axis=-1)


def _are_coincident(a: Array, b: Array, step: Array) -> bool:
    """Return whether most points of two lines coincide. Real files have arbitrary coordinates in halos and on land."""
    gap = _compute_distance(a, b)
    known = np.isfinite(gap + step)
    return bool(2 * np.sum(gap[known] < step[known] / 4) > known.sum())
