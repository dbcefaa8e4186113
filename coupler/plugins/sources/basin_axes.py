"""CMIP's zonal integrals by basin, such as `msftmz`, read as a grid with a row for each latitude."""

from typing import Any

import numpy as np

from coupler.plugins.sources.grid import AxisOrder, HorizontalGrid
from seamline.io import netcdf

BASIN_COLUMNS = {"global": 0, "atlantic": 1}
_SECTORS = ("global_ocean", "atlantic_arctic_ocean")  # CMIP's names, in the order of `BASIN_COLUMNS`


def read_basin_grid(file: Any, dimensions: tuple[str, ...]) -> tuple[AxisOrder, HorizontalGrid]:
    """Return a grid over (latitude, basin), whose longitudes and areas are placeholders.

    Raises:
        ValueError: The variable with these `dimensions` lacks a latitude, or one of the basins.
    """
    lat = next((file.variables.get(name) for name in dimensions if name in ("lat", "rlat", "latitude")), None)
    if lat is None:
        raise ValueError("it has no coordinate named lat or rlat")
    sectors = netcdf.find_variable(file, "sector", "region", "basin")
    labels = [] if sectors is None else _read_labels(sectors)
    if not set(_SECTORS) <= set(labels) or sectors.dimensions[0] not in dimensions:
        raise ValueError(f"no variable `sector` names its basins {' and '.join(_SECTORS)}")
    latitudes, rows = np.unique(netcdf.read_values(lat), return_index=True)
    order = AxisOrder((lat.name, sectors.dimensions[0]), rows, [labels.index(name) for name in _SECTORS])
    lon, grid_lat = np.meshgrid(np.zeros(len(_SECTORS)), latitudes)
    return order, HorizontalGrid(lon, grid_lat, np.ones_like(lon), "")


def _read_labels(variable: Any) -> list[str]:
    """Read an array of strings, or of characters over (label, character)."""
    variable.set_auto_maskandscale(False)
    values = np.asarray(variable[...]).astype(str)
    return ["".join(row).strip() for row in values.reshape(len(values), -1)]
