"""Attribute and array access on `netCDF4` objects, or on their equivalents in `xarray_file`.

Files are not opened through xarray, which takes many times as long: a run has thousands of them.
"""

import os
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import netCDF4
import numpy as np

from seamline.fields import Array

LOCK = threading.RLock()  # the netCDF library is not thread-safe, and dask reads from threads
os.register_at_fork(before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release)
_unclosed_files: list[Any] = []


def close_file(file: Any, blocking: bool) -> None:
    """Close `file`. If not `blocking` and another thread holds `LOCK`, leave it to the next call."""
    _unclosed_files.append(file)
    if LOCK.acquire(blocking):
        try:
            while _unclosed_files:
                _unclosed_files.pop().close()
        finally:
            LOCK.release()


def get_attribute(owner: Any, name: str) -> str:
    """Return an attribute of a file or variable as text, or "" if it is absent."""
    return str(owner.getncattr(name)).strip() if name in owner.ncattrs() else ""


def get_attributes(owner: Any) -> dict[str, Any]:
    return {name: owner.getncattr(name) for name in owner.ncattrs()}


def find_variable(file: Any, *names: str) -> Any:
    """Return the first of the lower-case `names` that `file` has in any letter case, or None."""
    by_name = {name.lower(): variable for name, variable in file.variables.items()}
    return next((by_name[name] for name in names if name in by_name), None)


def find_bounds(file: Any, coordinate: Any) -> Any:
    """Return the bounds variable of `coordinate`, or None."""
    return file.variables.get(get_attribute(coordinate, "bounds") or f"{coordinate.name}_bnds")


def read_values(variable: Any, key: Any = ..., dtype: Any = np.float64) -> Array:
    """Read `variable[key]`, unpacked, with NaN for `_FillValue` and `missing_value`.

    Args:
        dtype: Type of the result; unpacking is done in float64. None unpacks in the type that CF prescribes.
    """
    variable.set_auto_maskandscale(False)
    stored, attributes = np.asarray(variable[key]), get_attributes(variable)
    is_unsigned = stored.dtype.kind == "i" and str(attributes.get("_Unsigned")).lower() == "true"
    default_fill = None if is_unsigned else netCDF4.default_fillvals.get(stored.dtype.str[1:])
    is_missing = stored == attributes.get("_FillValue", default_fill)
    for missing_value in np.ravel(attributes.get("missing_value", ())).astype(stored.dtype):
        is_missing |= stored == missing_value
    if is_unsigned:
        stored = stored.view(stored.dtype.str.replace("i", "u"))
    packing = [np.ravel(attributes[name]) for name in ("scale_factor", "add_offset") if name in attributes]
    unpacking_type: Any = np.float64
    if dtype is None:
        is_single = all(array.dtype == np.float32 for array in packing or [stored])
        dtype = unpacking_type = np.float32 if is_single and stored.dtype != np.int32 else np.float64
    values = np.where(is_missing, dtype(np.nan), stored).astype(dtype, copy=False)
    if packing:
        scale, offset = attributes.get("scale_factor", 1), attributes.get("add_offset", 0)
        values[...] = values * unpacking_type(scale) + unpacking_type(offset)
    return values


def read_slice(
    variable: Any, dimensions: Sequence[str], selection: Mapping[str, int], dtype: Any = np.float64
) -> Array:
    """Read an array over `dimensions`, in that order. Other dimensions take their index in `selection`, or 0."""
    names = variable.dimensions
    key = tuple(slice(None) if name in dimensions else selection.get(name, 0) for name in names)
    stored_order = [name for name in names if name in dimensions]
    return read_values(variable, key or ..., dtype).transpose([*map(stored_order.index, dimensions)])
