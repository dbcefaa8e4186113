"""Lazy xarray data that is read record by record, without dask."""

from collections.abc import Callable, Iterable
from itertools import product
from typing import Any

import numpy as np
from xarray.backends import BackendArray
from xarray.core import indexing

from seamline.fields import Array
from seamline.io.time_axis import DAY, to_dates

type RecordReader = Callable[[list[tuple[int, ...]]], Iterable[Array]]


def build_lazy_array(
    read_records: RecordReader, index_shape: tuple[int, ...], record_shape: tuple[int, ...], dtype: Any
) -> Any:
    """Return data of shape (*index_shape, *record_shape) for an `xarray.Variable`.

    `read_records` receives a list of indices into `index_shape`, and yields one record for each.
    """
    return indexing.LazilyIndexedArray(_RecordArray(read_records, index_shape, record_shape, dtype))


def build_time_coordinates(bounds: Array, calendar: str) -> dict[str, Any]:
    """Return `time` (midpoints), `start`, `end` and `days` (lengths) for bounds of shape (record, 2)."""
    return {
        "time": to_dates(bounds.mean(axis=1), calendar),
        "start": ("time", to_dates(bounds[:, 0], calendar)),
        "end": ("time", to_dates(bounds[:, 1], calendar)),
        "days": ("time", np.ptp(bounds, axis=1) / DAY),
    }


class _RecordArray(BackendArray):
    def __init__(
        self,
        read_records: RecordReader,
        index_shape: tuple[int, ...],
        record_shape: tuple[int, ...],
        dtype: Any,
    ) -> None:
        self._read_records, self._index_shape, self._record_shape = read_records, index_shape, record_shape
        self.shape, self.dtype = (*index_shape, *record_shape), np.dtype(dtype)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Array:
        support = indexing.IndexingSupport.OUTER_1VECTOR
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def _read(self, key: tuple[Any, ...]) -> Array:
        selected = [np.arange(size)[index] for size, index in zip(self._index_shape, key, strict=False)]
        record_key = key[len(selected) :]
        indices = list(product(*(np.ravel(index).tolist() for index in selected)))
        shape = np.broadcast_to(0, self._record_shape)[record_key].shape
        values = np.empty((len(indices), *shape), self.dtype)
        for row, record in enumerate(self._read_records(indices)):
            values[row] = record[record_key]
        return values.reshape([*(size for index in selected for size in index.shape), *shape])
