"""An xarray dataset behind the subset of `netCDF4.Dataset`'s interface that the reader uses."""

from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from seamline.errors import SetupError
from seamline.fields import Array
from seamline.io.files import translate_netcdf_errors

if TYPE_CHECKING:
    import xarray as xr

_MAX_BLOCK_BYTES = 2**28


@dataclass(frozen=True, eq=False)
class InMemoryDataset:
    """Takes the place of a file's path. `stem` names it in messages."""

    dataset: xr.Dataset
    stem: str

    def __str__(self) -> str:
        return self.stem


class _AttributeOwner:
    def __init__(self, attributes: dict[Any, Any]) -> None:
        self._attributes = attributes

    def ncattrs(self) -> list[str]:
        return list(self._attributes)

    def getncattr(self, name: str) -> Any:
        return self._attributes[name]


class XarrayVariable(_AttributeOwner):
    def __init__(self, name: str, variable: xr.Variable, attributes: dict[str, str]) -> None:
        self._variable = variable = _encode_times(variable)
        super().__init__(attributes | variable.attrs)
        self.name, self.dimensions, self.dtype = name, variable.dims, variable.dtype
        self.shape, self.ndim, self.size = variable.shape, variable.ndim, variable.size
        chunks = variable.chunksizes or variable.encoding.get("preferred_chunks", {})
        self._chunk_lengths = [int(np.max(chunks.get(name, 1))) for name in variable.dims]
        self._block_key: tuple[slice, ...] = ()

    def set_auto_maskandscale(self, _: bool) -> None:
        pass

    def chunking(self) -> str:
        return "contiguous"  # __getitem__ caches the chunks

    def __getitem__(self, key: Any) -> Array:
        """Index by `...`, or by a tuple of integers and whole slices. Each chunk is loaded only once."""
        if key is ...:
            return self._variable.to_numpy()
        max_length = max(_MAX_BLOCK_BYTES // max(self._variable[key].nbytes, 1), 1)
        block_key, inner_key = list(key), list(key)
        for axis, index in enumerate(key):
            if not isinstance(index, slice):
                length = min(self._chunk_lengths[axis], max_length)
                max_length //= length
                inner_key[axis] = index % length
                block_key[axis] = slice(index - index % length, index - index % length + length)
        if self._block_key != tuple(block_key):
            self._block_key, self._block = tuple(block_key), self._variable[tuple(block_key)].to_numpy()
        return self._block[tuple(inner_key)]


class XarrayFile(_AttributeOwner):
    def __init__(self, dataset: xr.Dataset, label: str) -> None:
        super().__init__(dataset.attrs)
        self._label = label
        self.variables = {}
        auxiliary = " ".join(str(name) for name in dataset.coords if name not in dataset.dims)
        for name, variable in dataset.variables.items():
            # Decoding moves these attributes into `encoding`.
            attributes = {"coordinates": auxiliary} | {
                key: variable.encoding[key] for key in ("bounds", "coordinates") if variable.encoding.get(key)
            }
            self.variables[str(name)] = XarrayVariable(str(name), variable, attributes)

    def filepath(self) -> str:
        return self._label


def open_zarr_store(path: Path, role: str) -> xr.Dataset:
    """Open lazily, without CF decoding."""
    import xarray as xr

    if not find_spec("zarr"):
        raise SetupError(f"The {role} {path} is a zarr store.", "Install seamline[zarr] to read it.")
    with translate_netcdf_errors(path, role, ValueError, KeyError, TypeError):
        return xr.open_dataset(path, engine="zarr", decode_cf=False, consolidated=False)


def _encode_times(variable: xr.Variable) -> xr.Variable:
    import xarray as xr

    if variable.dtype.kind not in "MmO":
        return variable
    variable = variable.to_base_variable().copy(deep=False).load()
    if variable.dtype.kind == "m":
        seconds = variable.to_numpy() / np.timedelta64(1, "s")
        return xr.Variable(variable.dims, seconds, variable.attrs | {"units": "seconds"})
    variable.attrs = {key: value for key, value in variable.attrs.items() if key not in ("units", "calendar")}
    variable.encoding = {"units": "seconds since 1970-01-01", "dtype": np.dtype(float)}
    return xr.coders.CFDatetimeCoder().encode(variable)
