"""Argument handling for the public functions: range checks, broadcasting, precision and xarray labels."""

import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

_AIR_TEMPERATURE = (150.0, 350.0, "K")
_VELOCITY = (-150.0, 150.0, "m/s")
_FRACTION = (0.0, 1.0, "(a fraction, not per cent)")

VALID = {
    "wind_speed": (0.0, 150.0, "m/s"),
    "eastward_wind": _VELOCITY,
    "northward_wind": _VELOCITY,
    "air_temperature": _AIR_TEMPERATURE,
    "temperature": _AIR_TEMPERATURE,
    "threshold": _AIR_TEMPERATURE,
    "sea_temperature": (260.0, 320.0, "K"),
    "ice_temperature": (150.0, 280.0, "K"),
    "specific_humidity": (0.0, 0.06, "kg/kg"),
    "pressure": (30e3, 120e3, "Pa"),
    "shortwave_down": (-20.0, 3000.0, "W/m2"),  # radiometers and packed files dip below 0 at night
    "longwave_down": (0.0, 1000.0, "W/m2"),
    "latent": (-1e5, 1e5, "W/m2"),
    "heat": (-1e5, 1e5, "W/m2"),
    "precipitation": (0.0, 0.2, "kg/m2/s"),
    "albedo": _FRACTION,
    "ice_fraction": _FRACTION,
    "ice_limit": _FRACTION,
    "coastal": (0.0, 1.0, "(false or true)"),
    "latitude": (-90.0, 90.0, "degrees north"),
    "longitude": (-360.0, 720.0, "degrees east"),
    "year_fraction": (0.0, 1.0, "(of the year since 1 January)"),
    "hour": (0.0, 24.0, "hours UTC"),
    "hours": (0.01, 240.0, "hours"),
    "wind_height": (1.0, 100.0, "m"),
    "air_height": (1.0, 100.0, "m"),
}
"""The minimum, maximum and unit of each argument."""

_COORDINATES = ("latitude", "longitude")


def require_valid(name: str, values: Any) -> None:
    """Raise `ValueError` unless each value is NaN or within `VALID[name]`."""
    low, high, unit = VALID[name]
    if np.fmin.reduce(values, None, initial=low) < low or np.fmax.reduce(values, None, initial=high) > high:
        values = np.asarray(values)
        outside = np.argwhere(np.atleast_1d((values < low) | (values > high)))
        first = tuple(outside[0].tolist())
        location = (
            f" at index {first} ({len(outside)} of {values.size} points are outside)" if values.ndim else ""
        )
        value = np.atleast_1d(values)[first]
        raise ValueError(
            f"{name} must be within {low:g} to {high:g} {unit}, but is {value:g}{location}. "
            "Check its unit, and mark missing points with NaN."
        )


def as_kernel_arrays(arrays: Iterable[Any]) -> list[Any]:
    """Return flat, contiguous, read-only views, the only input type that kernels are compiled for."""
    views = [array.ravel() for array in arrays]
    for view in views:
        view.setflags(write=False)
    return views


def apply_pointwise(
    compute: Callable[..., Sequence[Any]], result_units: dict[str, str], **arguments: Any
) -> list[Any]:
    """Validate and broadcast `arguments`, and apply `compute` to them.

    Args:
        compute: Takes the arguments in order, as 1-D arrays of one length and dtype. Returns an array per result.
        result_units: The unit of each result, by name.
        arguments: Each name is a key of `VALID`.

    Returns:
        The results in the broadcast shape: DataArrays if any argument is one, otherwise NumPy arrays or scalars.
    """

    def apply_to_arrays(*values: Any) -> tuple[Any, ...]:
        arrays = _validate_and_broadcast(dict(zip(arguments, values, strict=True)))
        return tuple(array.reshape(arrays[0].shape)[()] for array in compute(*as_kernel_arrays(arrays)))

    xarray = sys.modules.get("xarray")
    if xarray is None or not any(isinstance(array, xarray.DataArray) for array in arguments.values()):
        return list(apply_to_arrays(*arguments.values()))

    stacked = xarray.apply_ufunc(
        lambda *values: np.stack(apply_to_arrays(*values), axis=-1),
        *arguments.values(),
        output_core_dims=[["result"]],
        dask="allowed",
        keep_attrs="override",
    )
    return [
        stacked.isel(result=i).copy().rename(name).drop_attrs(deep=False).assign_attrs(units=unit)
        for i, (name, unit) in enumerate(result_units.items())
    ]


def _to_array(value: Any) -> Any:
    """Like `np.asanyarray`, but keep the masks of arrays inside lists and tuples, at any depth."""
    if isinstance(value, list | tuple) and not all(map(np.isscalar, value)):
        return np.ma.stack([_to_array(item) for item in value])
    return np.asanyarray(value)


def _validate_and_broadcast(arguments: dict[str, Any]) -> list[Any]:
    inputs = {name: _to_array(value) for name, value in arguments.items()}
    # Python scalars and float64 coordinates do not promote float32 fields to float64.
    arrays = {
        name: array for name, array in inputs.items() if type(arguments[name]) not in (bool, int, float)
    }
    fields = [array for name, array in arrays.items() if name not in _COORDINATES] or arrays.values()
    dtypes = {array.dtype.type for array in fields} - {np.bool_}
    dtype = np.float32 if dtypes and dtypes <= {np.float16, np.float32} else np.float64

    for name, array in inputs.items():
        if array.dtype.kind not in "biuf":
            raise ValueError(f"{name} must be numbers, in {VALID[name][2]}, but has the type {array.dtype}.")
        inputs[name] = np.ma.filled(array.astype(dtype, copy=False), np.nan)
        require_valid(name, inputs[name])
    try:
        return list(np.broadcast_arrays(*inputs.values()))
    except ValueError:
        shapes = ", ".join(f"{name} {array.shape}" for name, array in inputs.items() if array.ndim)
        raise ValueError(f"The shapes do not broadcast together: {shapes}.") from None
