"""Air-sea and air-ice fluxes on arrays. Units are SI, and heat fluxes are positive downward.

Functions take keyword arguments: scalars, NumPy arrays or xarray DataArrays that broadcast together.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fluxes.ice import sea_ice as sea_ice
    from fluxes.rules import coastal_rule as coastal_rule
    from fluxes.rules import rain_and_snow as rain_and_snow
    from fluxes.sun import cos_zenith as cos_zenith
    from fluxes.sun import mean_cos_zenith as mean_cos_zenith
    from fluxes.water import evaporation as evaporation
    from fluxes.water import open_water as open_water
    from fluxes.water import saturation_humidity as saturation_humidity

# Imported on first use, so that importing `fluxes.constants` does not import numba.
_MODULES = {
    "open_water": "water",
    "evaporation": "water",
    "saturation_humidity": "water",
    "sea_ice": "ice",
    "rain_and_snow": "rules",
    "coastal_rule": "rules",
    "cos_zenith": "sun",
    "mean_cos_zenith": "sun",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'fluxes' has no attribute '{name}'")
    return getattr(importlib.import_module(f"fluxes.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_MODULES})
