"""Rules that tell a quantity from its extremes, and from the same quantity at another level."""

import re

from seamline.io.reader import FileVariable
from seamline.io.variables import Identity

_STATISTICS = r"(max|min)(imum)?|median|mode|range|variance|standard_deviation|root_mean_square"
_STATISTIC_NAMES = r".*(max|min)|(max|min)_.*|m[xn]2t.*|.*anom.*"
_NEAR_SURFACE = ("tas", "tdps", "huss", "uas", "vas")  # their standard names apply at any level


def find_identity_conflict(identity: Identity, variable: FileVariable, max_height: float = 10) -> str | None:
    """Return why `variable` is not the quantity of `identity`, or None. `max_height` is in m."""
    attributes = variable.attributes
    methods = re.findall(r"time:\s*(\w+)", str(attributes.get("cell_methods", "")))
    for method in (*methods, variable.time_method):
        if re.fullmatch(_STATISTICS, method):
            return f"its cell method is '{method}'"
    # xarray attaches a scalar level to every variable of a dataset, so a known name outranks it.
    if identity.is_named:
        return None
    if re.fullmatch(_STATISTIC_NAMES, variable.name.lower()):
        return "its name is that of an extreme or an anomaly"
    if identity.quantity.name in _NEAR_SURFACE:
        if "Pa" in variable.level or str(attributes.get("GRIB_typeOfLevel")).startswith("isobaric"):
            return "it is on a pressure level"
        if (height := variable.level.get("m", 0)) > max_height:
            return f"it is at a height of {height:g} m"
    return None
