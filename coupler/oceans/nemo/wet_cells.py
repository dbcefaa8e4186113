"""Copy between NEMO's (y, x) arrays and 1-D arrays of wet cells, one contiguous segment at a time."""

import numpy as np

from fluxes.jit import compile_kernel
from seamline.fields import Array


class WetCells:
    def __init__(self, wet: Array) -> None:
        edges = np.flatnonzero(np.diff(wet.ravel(), prepend=False, append=False))
        self._segments = edges.reshape(-1, 2)  # [start, stop) indices in the flattened array
        self._count = np.count_nonzero(wet)
        self._full = np.zeros(wet.shape)  # land stays 0, and NEMO fills halos and duplicates itself

    def gather(self, full: Array) -> Array:
        """Return the wet cells of a (y, x) array as a new float32 array."""
        cells = np.empty(self._count, np.float32)
        _gather(full.reshape(self._full.size), self._segments, cells)
        return cells

    def scatter(self, cells: Array) -> Array:
        """Return a (y, x) array with `cells` in its wet cells. It is valid until the next call."""
        _scatter(cells.reshape(self._count), self._segments, self._full.reshape(-1))
        return self._full


@compile_kernel
def _gather(full: Array, segments: Array, cells: Array) -> None:
    offset = np.uint64(0)
    for segment in range(len(segments)):
        first = np.uint64(segments[segment, 0])  # unsigned indices skip Numba's negative-index check
        length = np.uint64(segments[segment, 1]) - first
        for i in range(length):
            cells[offset + i] = full[first + i]
        offset += length


@compile_kernel
def _scatter(cells: Array, segments: Array, full: Array) -> None:
    offset = np.uint64(0)
    for segment in range(len(segments)):
        first = np.uint64(segments[segment, 0])
        length = np.uint64(segments[segment, 1]) - first
        for i in range(length):
            full[first + i] = cells[offset + i]
        offset += length
