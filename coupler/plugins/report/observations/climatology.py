"""Observed climatologies, and the difference of a time-mean map from one."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import netCDF4
import numpy as np
import xarray as xr

from coupler.plugins.report.errors import InsufficientDataError
from coupler.plugins.report.formatting import get_difference_units
from seamline.errors import SetupError
from seamline.fields import Array
from seamline.io import netcdf

PATH = Path(__file__).with_name("climatologies.nc")
OBSERVED_FIELDS = (
    "tos",
    "sos",
    "siconc",
    "tas",
    "pr",
    "uas",
    "vas",
    "rsntds",
    "rlntds",
    "hflso",
    "hfsso",
    "hfds",
)
_MIN_VALID_WEIGHT = 0.5  # of the four observed cells around a point
_MAX_MONTH_IMBALANCE = 1.25  # the ratio of the most to the least sampled calendar month, in an annual mean


@cache
def load_climatology(name: str) -> xr.DataArray:
    """Load an observed field over ([month,] lat, lon), or "equatorial_temperature" over (depth, lon).

    It is in the report's units, and the attribute `source` credits it. Do not modify it.
    """
    with netcdf.LOCK, netCDF4.Dataset(PATH) as file:
        if name not in file.groups:
            raise SetupError(f"No climatology has name={name!r}.", f"Use one of: {', '.join(file.groups)}.")
        variable = file[name]["mean"]
        coordinates = {axis: netcdf.read_values(file[name][axis]) for axis in variable.dimensions}
        attributes = {"units": variable.units, "source": variable.source}
        return xr.DataArray(netcdf.read_values(variable), coordinates, variable.dimensions, name, attributes)


def compute_bias_map(field: xr.DataArray, name: str, month_weights: Sequence[float] | Array) -> xr.DataArray:
    """Return a time-mean map minus the climatology of the same calendar months, on the map's grid.

    Args:
        field: With the coordinates `lon` and `lat`, in the units of `load_climatology(name)`.
        name: One of `OBSERVED_FIELDS`.
        month_weights: The days of each of the 12 calendar months that `field` averages.
    """
    climatology, weights = load_climatology(name), np.asarray(month_weights, float)
    if field.attrs.get("units") != climatology.units:
        raise SetupError(
            f"The field has units={field.attrs.get('units')!r}, and the climatology of {name} {climatology.units!r}.",
            "Convert it, and set its attribute `units`.",
        )
    observed = climatology.to_numpy()
    if "month" in climatology.dims:
        observed = np.average(observed[weights > 0], axis=0, weights=weights[weights > 0])
    elif weights.max() > _MAX_MONTH_IMBALANCE * weights.min():
        raise InsufficientDataError("all calendar months in about equal numbers")
    lon, lat = (
        field[axis].broadcast_like(field).transpose(*field.dims).to_numpy() for axis in ("lon", "lat")
    )
    values = field.to_numpy() - _interpolate(observed, climatology, lon, lat)
    if np.isnan(values).all():
        raise InsufficientDataError("a region that the observations cover")
    return field.copy(data=values).assign_attrs(units=get_difference_units(climatology.units))


def _interpolate(values: Array, grid: xr.DataArray, lon: Array, lat: Array) -> Array:
    """Interpolate `values` bilinearly from the regular, periodic `grid`, ignoring missing neighbours."""
    grid_lon, grid_lat = grid["lon"].to_numpy(), grid["lat"].to_numpy()
    is_known = np.isfinite(lon + lat)
    x = (lon[is_known] - grid_lon[0]) % 360 * len(grid_lon) / 360
    y = np.interp(lat[is_known], grid_lat, np.arange(len(grid_lat)))
    total, valid_weight = np.zeros((2, len(x)))
    for row in (y // 1, y // 1 + 1):
        for column in (x // 1, x // 1 + 1):
            corner = values[row.astype(int).clip(max=len(grid_lat) - 1), column.astype(int) % len(grid_lon)]
            weight = (1 - abs(y - row)) * (1 - abs(x - column)) * np.isfinite(corner)
            total += weight * np.nan_to_num(corner)
            valid_weight += weight
    result = np.full(lon.shape, np.nan)
    result[is_known] = total / np.where(valid_weight >= _MIN_VALID_WEIGHT, valid_weight, np.nan)
    return result
