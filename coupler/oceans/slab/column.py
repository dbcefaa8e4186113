"""Column physics of a mixed layer under `coupler.oceans.sea_ice`."""

from typing import NamedTuple, Self

import numpy as np

from coupler.oceans.sea_ice import FREEZING_TEMPERATURE, VOLUMETRIC_LATENT_HEAT, IceTransport, SeaIce
from fluxes.constants import LATENT_HEAT_OF_FUSION, MIXED_LAYER_HEAT_CAPACITY
from seamline.fields import RUNOFF_FIELDS, Array, Fields

DEPTH = 50.0  # m
HEAT_CAPACITY = MIXED_LAYER_HEAT_CAPACITY * DEPTH  # J m-2 K-1

_EXPORT_THICKNESS = 4.0  # m: without ice transport, thicker ice is melted as a substitute for export by drift
_EXPORT_TIMESCALE = 90 * 86400.0  # s


class Columns(NamedTuple):
    """The prognostic state: float64 arrays of shape (wet_cell_count,). The field names are restart keys."""

    sea_temperature: Array
    ice_fraction: Array
    ice_volume: Array  # m
    ice_temperature: Array
    water_gained: Array  # kg m-2 since the run began
    heat_added: Array  # J m-2 since the run began: q-flux, ice export, and the melting of snow and calved ice

    @classmethod
    def from_surface_state(cls, sea_temperature: Array, ice_fraction: Array, ice_volume: Array) -> Self:
        zeros = np.zeros_like(sea_temperature)
        return cls(sea_temperature, *SeaIce.from_cover(ice_fraction, ice_volume), zeros, zeros.copy())

    @property
    def ice(self) -> SeaIce:
        """The sea ice. It shares its arrays with the columns."""
        return SeaIce(self.ice_fraction, self.ice_volume, self.ice_temperature)

    def compute_heat_content(self) -> Array:
        """Return the heat content in J m-2, relative to ice-free water at the freezing point."""
        return (
            HEAT_CAPACITY * (self.sea_temperature - FREEZING_TEMPERATURE)
            - VOLUMETRIC_LATENT_HEAT * self.ice_volume
        )

    def get_surface_state(self) -> Fields:
        return self.ice.build_surface_state(sea_temperature=self.sea_temperature)

    def step(
        self, fluxes: Fields, q_flux: Array, seconds: float, transport: IceTransport | None = None
    ) -> None:
        """Advance by `seconds` in place.

        Args:
            fluxes: The `OCEAN_FLUX_FIELDS`, and the `RUNOFF_FIELDS` if runoff is routed.
            q_flux: In W m-2, positive into the ocean.
            seconds: The time step.
            transport: Moves the ice. If None, ice thicker than `_EXPORT_THICKNESS` is melted instead.
        """
        snow = fluxes["snow"].astype(float)
        runoff, calving = (np.asarray(fluxes.get(name, 0), float) for name in RUNOFF_FIELDS)
        water_heating = q_flux - LATENT_HEAT_OF_FUSION * calving
        export = np.zeros_like(snow) if transport else self._compute_export_heating()
        self.sea_temperature[:] = self.ice.step(
            fluxes,
            self.sea_temperature,
            HEAT_CAPACITY,
            seconds,
            water_heating=water_heating,
            ice_heating=export,
        ).sea_temperature
        if transport:
            transport.step(self.ice, seconds)
        self.heat_added[:] += seconds * (water_heating + export - LATENT_HEAT_OF_FUSION * snow)
        self.water_gained[:] += seconds * (snow + fluxes["rain"] - fluxes["evaporation"] + runoff + calving)

    def _compute_export_heating(self) -> Array:
        """Return the heat flux in W m-2 that melts the ice in excess of `_EXPORT_THICKNESS`."""
        excess_volume = np.maximum(self.ice_volume - self.ice_fraction * _EXPORT_THICKNESS, 0.0)
        return np.asarray(VOLUMETRIC_LATENT_HEAT * excess_volume / _EXPORT_TIMESCALE)
