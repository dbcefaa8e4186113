"""Turbulent fluxes, evaporation and saturation humidity over open water."""

from dataclasses import dataclass
from typing import Any, get_args

import numpy as np

from fluxes import moist_air
from fluxes.arguments import apply_pointwise, require_valid
from fluxes.ecmwf import Inputs, Solution, solve_all
from fluxes.schemes import Scheme


@dataclass(frozen=True)
class OpenWater:
    """Fluxes over open water. Heat fluxes are positive downward."""

    stress: Any  # N/m2, along the wind
    sensible: Any  # W/m2
    latent: Any  # W/m2
    skin_temperature: Any  # K
    unsolved: int  # number of points where AirSeaFluxCode failed and the kernel's values are used


def open_water(
    *,
    wind_speed: Any,
    air_temperature: Any,
    specific_humidity: Any,
    sea_temperature: Any,
    pressure: Any,
    shortwave_down: Any,
    longwave_down: Any,
    latitude: Any,
    skin: bool = True,
    wind_height: float = 10.0,
    air_height: float = 2.0,
    scheme: Scheme = "kernel",
) -> OpenWater:
    """Compute stress, sensible heat and latent heat over open water with bulk formulae.

    Args:
        wind_speed: Relative to the water, in m s-1, at `wind_height`.
        air_temperature: In K, at `air_height`.
        specific_humidity: In kg kg-1, at `air_height`.
        sea_temperature: In K: the bulk SST if `skin` is true, otherwise the skin temperature.
        pressure: Surface pressure in Pa.
        shortwave_down: In W m-2.
        longwave_down: In W m-2.
        latitude: In degrees north.
        skin: Whether to model the cool skin and the warm layer.
        wind_height: In m.
        air_height: In m.
        scheme: "kernel", or a method of AirSeaFluxCode.

    Returns:
        The fluxes in the broadcast shape. A NaN or masked input gives NaN at that point only.

    Raises:
        ValueError: If a value is outside `fluxes.arguments.VALID`.
    """
    if scheme not in get_args(Scheme):
        raise ValueError(f"scheme must be one of {', '.join(get_args(Scheme))}, but is {scheme!r}.")
    for name, height in (("wind_height", wind_height), ("air_height", air_height)):
        if np.ndim(height) or np.isnan(height):
            raise ValueError(f"{name} must be one number, in m, for all points.")
        require_valid(name, float(height))
    unsolved = 0

    def compute(*arrays: Any) -> Solution:
        nonlocal unsolved
        out = Solution(*np.empty((len(Solution._fields), arrays[0].size), arrays[0].dtype))
        unsolved = solve_into(out, Inputs(*arrays), wind_height, air_height, skin, scheme)
        return out

    stress, sensible, latent, skin_temperature = apply_pointwise(
        compute,
        {"stress": "N m-2", "sensible": "W m-2", "latent": "W m-2", "skin_temperature": "K"},
        wind_speed=wind_speed,
        air_temperature=air_temperature,
        specific_humidity=specific_humidity,
        sea_temperature=sea_temperature,
        pressure=pressure,
        shortwave_down=shortwave_down,
        longwave_down=longwave_down,
        latitude=latitude,
    )
    return OpenWater(stress, sensible, latent, skin_temperature, unsolved)


def solve_into(
    out: Solution, inputs: Inputs, wind_height: float, air_height: float, skin: bool, scheme: Scheme
) -> int:
    """Like `open_water`, but write into `out` and skip validation. Return the number of unsolved points."""
    arguments = (inputs, float(wind_height), float(air_height), bool(skin), out)
    solve_all(*arguments)
    if scheme == "kernel":
        return 0
    from fluxes.airseafluxcode import overwrite_where_solved

    return overwrite_where_solved(*arguments, scheme)


def evaporation(*, latent: Any, sea_temperature: Any) -> Any:
    """Convert `latent` (W m-2, positive downward) to evaporation (kg m-2 s-1, positive upward)."""
    return apply_pointwise(
        lambda *arrays: [moist_air.compute_evaporation(*arrays)],
        {"evaporation": "kg m-2 s-1"},
        latent=latent,
        sea_temperature=sea_temperature,
    )[0]


def saturation_humidity(*, temperature: Any, pressure: Any) -> Any:
    """Return the saturation specific humidity over pure water in kg kg-1, from K and Pa.

    At the dew point this is the actual specific humidity.
    """
    return apply_pointwise(
        lambda kelvin, pascal: [
            moist_air.compute_specific_humidity(moist_air.compute_saturation_pressure(kelvin, pascal), pascal)
        ],
        {"specific_humidity": "kg kg-1"},
        temperature=temperature,
        pressure=pressure,
    )[0]
