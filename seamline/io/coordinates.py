"""Finding the longitude, latitude and level of a variable."""

import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any, Literal

import numpy as np

from seamline.io.netcdf import get_attribute, read_slice, read_values
from seamline.io.units import find_conversion

Axis = Literal["longitude", "latitude"]

_NAME_PATTERNS = {
    "longitude": ("longitude", "lon", "grid_xt", "nav_lon.*", "glamt", "tlong", "geolon"),
    "latitude": ("latitude", "lat", "grid_yt", "nav_lat.*", "gphit", "tlat", "geolat"),
}
_UNITS_PATTERNS = {"longitude": r"degrees?_?e(ast)?", "latitude": r"degrees?_?n(orth)?"}


def find_candidates(variables: Collection[Any], axis: Axis) -> tuple[list[Any], list[Any]]:
    """Return the variables with a conventional name for `axis`, best first, and those with its CF attributes."""
    by_name = [v for name in _NAME_PATTERNS[axis] for v in variables if re.fullmatch(name, v.name.lower())]
    by_attribute = [
        variable
        for variable in variables
        if get_attribute(variable, "standard_name").lower() == axis
        or re.fullmatch(_UNITS_PATTERNS[axis], get_attribute(variable, "units").lower())
    ]
    return by_name, by_attribute


def find_horizontal_coordinates(file: Any, variable: Any) -> tuple[Any, Any] | None:
    """Return the longitude and latitude variables of `variable`, or None unless they span two dimensions.

    Those in its `coordinates` attribute come first, since an ocean model's 1-D axes are only nominal.
    """
    usable = [v for v in file.variables.values() if v.ndim and set(v.dimensions) <= set(variable.dimensions)]
    declared = get_attribute(variable, "coordinates").split()
    coordinates = []
    for axis in ("longitude", "latitude"):
        by_name, by_attribute = find_candidates(usable, axis)
        if not (candidates := by_name + by_attribute):
            return None
        best = min(candidates, key=lambda v: (v.name not in declared, v not in by_name, v.ndim == 1))
        coordinates.append((best, next((v for v in candidates if v.ndim == 1), None)))
    (lon, lon_axis), (lat, lat_axis) = coordinates
    if _is_broadcast(lon, lon_axis) and _is_broadcast(lat, lat_axis):
        lon, lat = lon_axis, lat_axis
    return (lon, lat) if len({*lon.dimensions, *lat.dimensions}) > 1 else None


def _is_broadcast(coordinate: Any, axis: Any) -> bool:
    """Return whether a 2-D `coordinate` only repeats the 1-D `axis`."""
    if axis is None or coordinate.ndim != 2 or axis.dimensions[0] not in coordinate.dimensions:
        return False
    dimensions = sorted(coordinate.dimensions, key=lambda name: name in axis.dimensions)
    return np.allclose(read_slice(coordinate, dimensions, {}), read_values(axis), atol=1e-4)


def find_single_level(file: Any, variable: Any) -> dict[str, float]:
    """Return the pressure (key "Pa") and the height (key "m") of a variable that has one level, where stated."""
    level = {}
    for name in (*variable.dimensions, *get_attribute(variable, "coordinates").split()):
        if (axis := file.variables.get(name)) is not None and axis.size == 1:
            for units in ("Pa", "m"):
                with suppress(ValueError):
                    scale = find_conversion(get_attribute(axis, "units"), units).scale
                    level[units] = scale * read_values(axis).item()
    return level
