"""Thermodynamic sea ice above a layer of water.

The ice is fresh and has no heat capacity (Semtner 1976), and its concentration follows Hibler (1979). It has no snow:
snowfall melts in the water.
"""

from typing import NamedTuple, Self

import numpy as np

from fluxes.constants import LATENT_HEAT_OF_FUSION, ZERO_CELSIUS
from fluxes.jit import compile_inline, compile_kernel
from seamline.fields import OCEAN_SURFACE_FIELDS, Array, Fields

FREEZING_TEMPERATURE = 271.35  # K
ICE_DENSITY = 917.0  # kg m-3
VOLUMETRIC_LATENT_HEAT = ICE_DENSITY * LATENT_HEAT_OF_FUSION  # J per m3 of ice
MAX_ICE_FRACTION = 0.99

_CONDUCTIVITY = 2.0  # W m-1 K-1
_SKIN_CAPACITY = 1e5  # J m-2 K-1: only damps the ice surface temperature
_BASAL_EXCHANGE = 120.0  # W m-2 K-1, from water to ice
_NEW_ICE_THICKNESS = 0.3  # m, in open water
_MIN_ICE_THICKNESS = 0.05  # m
_MELTING_ALBEDO, _COLD_ALBEDO = 0.55, 0.78
_FLUX_NAMES = (
    *("solar_water", "nonsolar_water", "solar_ice", "nonsolar_ice", "nonsolar_ice_slope"),
    *("rain", "snow", "evaporation"),
)


class WaterForcing(NamedTuple):
    """All that enters the water during one step, through the ice and the leads, per area of sea.

    Each is a float64 array of shape (wet_cell_count,).
    """

    heat: Array  # W m-2, positive downward; includes the heat that melts snowfall, and `water_heating`
    freshwater: Array  # kg m-2 s-1, positive downward: rain + snow - evaporation + melting - freezing
    sea_temperature: Array  # K: that of the layer after `heat` alone, never below FREEZING_TEMPERATURE


class SeaIce(NamedTuple):
    """The prognostic state: float64 arrays of shape (wet_cell_count,). The field names can serve as restart keys."""

    ice_fraction: Array
    ice_volume: Array  # m3 per m2 of sea
    ice_temperature: Array  # K, at the surface

    @classmethod
    def from_cover(cls, ice_fraction: Array, ice_volume: Array) -> Self:
        """Build an initial state from copies of the arguments, with the surface 5 K below freezing."""
        temperature = np.full(len(ice_fraction), FREEZING_TEMPERATURE - 5)
        return cls(np.array(ice_fraction, np.float64), np.array(ice_volume, np.float64), temperature)

    def build_surface_state(self, **water_fields: Array) -> Fields:
        """Return all `OCEAN_SURFACE_FIELDS` in float32: those of the ice, `water_fields`, and zero for the rest."""
        cold_weight = np.clip((ZERO_CELSIUS - self.ice_temperature) / 3, 0, 1)
        fields = water_fields | {
            "ice_fraction": self.ice_fraction,
            "ice_temperature": self.ice_temperature,
            "ice_albedo": _MELTING_ALBEDO + (_COLD_ALBEDO - _MELTING_ALBEDO) * cold_weight,
            "ice_thickness": self.ice_volume / np.maximum(self.ice_fraction, 1e-12),
        }
        zeros = np.zeros(len(cold_weight), np.float32)
        return {
            name: fields[name].astype(np.float32) if name in fields else zeros
            for name in OCEAN_SURFACE_FIELDS
        }

    def step(
        self,
        fluxes: Fields,
        sea_temperature: Array,
        heat_capacity: Array | float,
        seconds: float,
        *,
        water_heating: Array | None = None,
        ice_heating: Array | None = None,
    ) -> WaterForcing:
        """Advance the ice by `seconds` in place, and return the forcing of the water under it.

        Args:
            fluxes: The `OCEAN_FLUX_FIELDS`, computed for the current `ice_fraction`. Runoff and calving are not read.
            sea_temperature: Temperature of the top layer of water in K. It is not modified.
            heat_capacity: Heat capacity of that layer in J m-2 K-1. Cooling below the freezing point forms ice.
            seconds: The time step.
            water_heating: Other heat into the layer in W m-2 of sea, such as a q-flux or the melting of icebergs.
            ice_heating: Other heat into the ice in W m-2 of sea.
        """
        zeros = np.zeros(len(self.ice_volume))
        forcing = WaterForcing(np.empty_like(zeros), np.empty_like(zeros), np.array(sea_temperature, float))
        heating = (zeros if values is None else values for values in (water_heating, ice_heating))
        capacity = zeros + heat_capacity
        _step(*self, *forcing, *(fluxes[name] for name in _FLUX_NAMES), *heating, capacity, seconds)
        return forcing


@compile_inline
def _solve_ice_temperature(old: float, thickness: float, heat: float, slope: float, seconds: float) -> float:
    """Balance the surface heat flux, linearized implicitly, against conduction through the ice."""
    conductance = _CONDUCTIVITY / max(thickness, _MIN_ICE_THICKNESS)
    increment = (heat + conductance * (FREEZING_TEMPERATURE - old)) / (
        conductance - slope + _SKIN_CAPACITY / seconds
    )
    return min(old + increment, ZERO_CELSIUS)


@compile_inline
def _freeze_and_melt(
    water_heat: float, fraction: float, volume: float, growth: float
) -> tuple[float, float, float]:
    """Add `growth` (m) to the ice volume, and freeze supercooled water.

    `water_heat` is in J m-2, relative to the freezing point. Returns it, the ice fraction and the ice volume.
    """
    if growth < 0 < volume:
        fraction *= max(1 + growth / (2 * volume), 0.0)
    volume += growth
    if volume <= 0:
        water_heat, fraction, volume = water_heat - VOLUMETRIC_LATENT_HEAT * volume, 0.0, 0.0
    if water_heat < 0:
        frozen = -water_heat / VOLUMETRIC_LATENT_HEAT
        water_heat, fraction, volume = 0.0, fraction + frozen / _NEW_ICE_THICKNESS, volume + frozen
    return water_heat, min(fraction, MAX_ICE_FRACTION, volume / _MIN_ICE_THICKNESS), volume


@compile_kernel
def _step(
    ice_fraction: Array,
    ice_volume: Array,
    ice_temperature: Array,
    heat: Array,
    freshwater: Array,
    sea_temperature: Array,
    solar_water: Array,
    nonsolar_water: Array,
    solar_ice: Array,
    nonsolar_ice: Array,
    slope: Array,
    rain: Array,
    snow: Array,
    evaporation: Array,
    water_heating: Array,
    ice_heating: Array,
    heat_capacity: Array,
    seconds: float,
) -> None:
    for i in range(len(sea_temperature)):
        # Weight the fluxes by the float32 ice fraction for which the router computed them.
        fraction, volume = np.float64(np.float32(ice_fraction[i])), ice_volume[i]
        water_flux = (1 - fraction) * (np.float64(solar_water[i]) + nonsolar_water[i])
        ice_flux = np.float64(solar_ice[i]) + nonsolar_ice[i]
        basal = fraction * _BASAL_EXCHANGE * (sea_temperature[i] - FREEZING_TEMPERATURE)
        snow_melt = LATENT_HEAT_OF_FUSION * snow[i]

        thickness = volume / fraction if fraction > 0 else 0.0
        ice_temperature[i] = _solve_ice_temperature(
            ice_temperature[i], thickness, ice_flux, slope[i], seconds
        )
        initial_heat = heat_capacity[i] * (sea_temperature[i] - FREEZING_TEMPERATURE)
        water_heat = initial_heat + seconds * (water_flux - basal + water_heating[i] - snow_melt)
        growth = -seconds * (fraction * ice_flux + basal + ice_heating[i]) / VOLUMETRIC_LATENT_HEAT
        water_heat, ice_fraction[i], ice_volume[i] = _freeze_and_melt(water_heat, fraction, volume, growth)
        sea_temperature[i] = FREEZING_TEMPERATURE + water_heat / heat_capacity[i]
        heat[i] = (water_heat - initial_heat) / seconds
        melting = ICE_DENSITY * (volume - ice_volume[i]) / seconds
        freshwater[i] = np.float64(rain[i]) + snow[i] - evaporation[i] + melting
