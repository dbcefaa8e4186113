"""The leading empirical orthogonal functions (EOFs) of a matrix."""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from seamline.extras import require_package
from seamline.fields import Array

MAX_EXACT_EOF_SIZE = 1200  # if both dimensions exceed this, use a randomised SVD
_MIN_RELATIVE_VARIANCE = 1e-6  # of the first mode; weaker modes are float32 rounding error


class Eofs(NamedTuple):
    patterns: Array  # (cells, modes), orthonormal
    series: Array  # (rows, modes): the principal components


def compute_leading_eofs(matrix: Array, modes: int) -> Eofs:
    """Return at most `modes` EOFs, each with a positive sum. Columns of `matrix` must have zero mean."""
    row_count, cell_count = matrix.shape
    if min(row_count, cell_count) > MAX_EXACT_EOF_SIZE:
        require_package("sklearn", "emulate", f"A record of over {MAX_EXACT_EOF_SIZE} years")
        from sklearn.utils.extmath import randomized_range_finder

        span = randomized_range_finder(matrix.T, size=modes + 16, n_iter=2, random_state=0)
        projected = matrix @ span
        axes = compute_leading_eigenvectors(projected.T @ projected, modes)
        patterns, series = span @ axes, projected @ axes
    else:
        if cell_count <= row_count:
            patterns = compute_leading_eigenvectors(matrix.T @ matrix, modes)
        else:
            patterns = matrix.T @ compute_leading_eigenvectors(matrix @ matrix.T, modes)
            patterns /= np.linalg.norm(patterns, axis=0)
        series = matrix @ patterns
    sign = compute_signs(patterns)
    return Eofs(patterns * sign, series * sign)


def compute_leading_eigenvectors(gram: Array, count: int) -> Array:
    """Return at most `count` eigenvectors of `gram`, largest first, omitting negligible eigenvalues."""
    size = len(gram)
    subset = (size - count, size - 1) if 4 * count < size else None
    values, vectors = scipy.linalg.eigh(gram, subset_by_index=subset, driver="evr" if subset else "evd")
    order = np.flatnonzero(values > _MIN_RELATIVE_VARIANCE * values[-1])[::-1][:count]
    return vectors[:, order].astype(np.float32)


def compute_signs(patterns: Array) -> Array:
    """Return a sign for each column that is independent of the cell order and of the solver."""
    return np.where(patterns.sum(axis=0) < 0, np.float32(-1), np.float32(1))
