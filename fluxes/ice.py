"""Fluxes over sea ice: the CORE formulae of Large and Yeager, equations 2 to 6 of the ACE2-NEMO paper."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fluxes.arguments import apply_pointwise
from fluxes.constants import DRY_AIR_HEAT_CAPACITY, LATENT_HEAT_OF_SUBLIMATION
from fluxes.elementary import exp
from fluxes.jit import compile_inline
from fluxes.radiation import compute_longwave_derivative, compute_net_longwave, compute_net_shortwave
from fluxes.simd import Real, minimum, where

_AIR_DENSITY = 1.22  # kg m-3
_TRANSFER_COEFFICIENT = 1.4e-3  # of momentum, heat and vapour alike
_EMISSIVITY = 0.95
_SATURATION_DENSITY, _SATURATION_SCALE = 11637800.0, 5897.8  # kg m-3, K

ICE_DRAG = _AIR_DENSITY * _TRANSFER_COEFFICIENT
"""Stress divided by squared wind speed, kg m-3."""


class IceHeat(NamedTuple):
    shortwave: Real
    longwave: Real
    sensible: Real
    latent: Real
    slope: Real  # d(longwave + sensible + latent) / d(ice temperature)


@compile_inline
def compute_ice_heat_fluxes(
    speed: Real,
    air_temperature: Real,
    specific_humidity: Real,
    ice_temperature: Real,
    shortwave_down: Real,
    longwave_down: Real,
    albedo: Real,
) -> IceHeat:
    """Evaluate equations 3 to 6, in W m-2 positive downward. Works in kernels and on NumPy arrays."""
    per_kelvin = (ICE_DRAG * DRY_AIR_HEAT_CAPACITY) * speed
    per_humidity = (ICE_DRAG * LATENT_HEAT_OF_SUBLIMATION) * speed
    exponent = _SATURATION_SCALE / ice_temperature
    saturated = (_SATURATION_DENSITY / _AIR_DENSITY) * exp(-exponent)
    latent = minimum(per_humidity * (specific_humidity - saturated), 0.0)
    latent_slope = where(latent < 0.0, -per_humidity * saturated * exponent / ice_temperature, 0.0 * latent)
    return IceHeat(
        compute_net_shortwave(shortwave_down, albedo),
        compute_net_longwave(longwave_down, ice_temperature, _EMISSIVITY),
        per_kelvin * (air_temperature - ice_temperature),
        latent,
        compute_longwave_derivative(ice_temperature, _EMISSIVITY) - per_kelvin + latent_slope,
    )


@compile_inline
def compute_sublimation(latent_heat: Real) -> Real:
    """Convert a latent heat flux (W m-2, positive downward) to sublimation (kg m-2 s-1, upward)."""
    return latent_heat * (-1 / LATENT_HEAT_OF_SUBLIMATION)


@dataclass(frozen=True)
class SeaIce:
    """Fluxes per unit ice area. Heat fluxes are positive downward."""

    eastward_stress: Any  # N/m2
    northward_stress: Any
    shortwave: Any  # W/m2, absorbed
    longwave: Any  # W/m2, absorbed minus emitted
    sensible: Any  # W/m2
    latent: Any  # W/m2, never positive
    nonsolar_slope: Any  # W/m2/K: d(longwave + sensible + latent) / d(ice temperature)
    sublimation: Any  # kg/m2/s, positive up


def sea_ice(
    *,
    eastward_wind: Any,
    northward_wind: Any,
    air_temperature: Any,
    specific_humidity: Any,
    ice_temperature: Any,
    shortwave_down: Any,
    longwave_down: Any,
    albedo: Any,
) -> SeaIce:
    """Compute stress, heat fluxes and sublimation over sea ice. Units are SI; the wind is relative to the ice."""

    def compute(east: Any, north: Any, *others: Any) -> tuple[Any, ...]:
        speed = np.hypot(east, north)
        heat = compute_ice_heat_fluxes(speed, *others)
        return ICE_DRAG * speed * east, ICE_DRAG * speed * north, *heat, compute_sublimation(heat.latent)

    units = ("N m-2",) * 2 + ("W m-2",) * 4 + ("W m-2 K-1", "kg m-2 s-1")
    results = apply_pointwise(
        compute,
        dict(zip(SeaIce.__annotations__, units, strict=True)),
        eastward_wind=eastward_wind,
        northward_wind=northward_wind,
        air_temperature=air_temperature,
        specific_humidity=specific_humidity,
        ice_temperature=ice_temperature,
        shortwave_down=shortwave_down,
        longwave_down=longwave_down,
        albedo=albedo,
    )
    return SeaIce(*results)
