"""The sea ice and the top layer of water, which advance at every exchange, and the fluxes that await Veros's step."""

import numpy as np

from coupler.oceans.sea_ice import FREEZING_TEMPERATURE, IceTransport, SeaIce
from coupler.oceans.veros.grid import build_exchange_grid
from coupler.oceans.veros.model import SPECIFIC_HEAT, VerosModel, to_output_layout
from fluxes.constants import LATENT_HEAT_OF_FUSION, ZERO_CELSIUS
from seamline.fields import Array, Fields

REFERENCE_SALINITY = 34.7  # of the virtual salt flux; a constant, so that salt is conserved with the water

_CAP_RELAXATION_SECONDS = 365 * 86400.0
_WATER_FIELDS = ("sea_temperature", "eastward_current", "northward_current")
# Time integrals since the last Veros step: J m-2, kg m-2 and N s m-2.
_PENDING_FIELDS = ("heat", "freshwater", "eastward_stress", "northward_stress", "stress_modulus")
# On a cold start, ice covers water that is less than this far above the freezing point.
_ICE_EDGE_TEMPERATURE_EXCESS = 1.5  # K
_INITIAL_ICE_THICKNESS_NORTH, _INITIAL_ICE_THICKNESS_SOUTH = 2.0, 1.0  # m


class SurfaceLayer:
    """All arrays have the shape (wet_cell_count,): Veros's wet cells, and then those of the polar cap.

    The cap's water is a motionless layer as thick as Veros's top level. It exchanges heat with Veros's northernmost
    row, and passes its freshwater on to that row.
    """

    def __init__(self, model: VerosModel) -> None:
        grid = build_exchange_grid(model)
        self._wet = grid.wet[: model.settings.ny]
        self._lat, self._area = grid.lat[grid.wet], grid.area[grid.wet]
        cell_count = int(self._wet.sum())
        self._veros_cells, self._cap_cells = slice(cell_count), slice(cell_count, None)
        self._rim_cells = slice(cell_count - int(self._wet[-1].sum()), cell_count)
        self._has_cap = len(self._area) > cell_count
        self._density = model.settings.rho_0
        self._heat_capacity = self._density * SPECIFIC_HEAT * float(model.get_constant("dzt")[0])
        self._transport = IceTransport(grid)

        self._water = {name: np.zeros(len(self._area)) for name in _WATER_FIELDS}
        self._pending = {name: np.zeros(len(self._area)) for name in _PENDING_FIELDS}
        self._water["sea_temperature"][self._cap_cells] = FREEZING_TEMPERATURE
        self.update_water(model.initial_state)
        self._ice = self._build_initial_ice()

    def _build_initial_ice(self) -> SeaIce:
        excess = self._water["sea_temperature"] - FREEZING_TEMPERATURE
        fraction = np.clip(2 * (1 - excess / _ICE_EDGE_TEMPERATURE_EXCESS), 0, 0.95)
        thickness = np.where(self._lat > 0, _INITIAL_ICE_THICKNESS_NORTH, _INITIAL_ICE_THICKNESS_SOUTH)
        return SeaIce.from_cover(fraction, fraction * thickness)

    def get_arrays(self) -> Fields:
        """Return the complete state by restart key. Assigning to the elements of these arrays restores a state."""
        pending = {f"pending_{name}": values for name, values in self._pending.items()}
        return self._water | self._ice._asdict() | pending

    def build_surface_state(self) -> Fields:
        return self._ice.build_surface_state(**self._water)

    def step(self, fluxes: Fields, seconds: float) -> None:
        """Advance the ice and the layer's temperature, and add what enters the water to the pending fluxes."""
        temperature, pending = self._water["sea_temperature"], self._pending
        fraction = self._ice.ice_fraction
        on_water, on_ice = seconds * (1 - fraction), seconds * fraction  # the ice transmits its stress
        for name in ("eastward_stress", "northward_stress"):
            pending[name] += on_water * fluxes[f"{name}_water"] + on_ice * fluxes[f"{name}_ice"]
        ice_modulus = np.hypot(fluxes["eastward_stress_ice"], fluxes["northward_stress_ice"])
        pending["stress_modulus"] += on_water * fluxes["stress_modulus_water"] + on_ice * ice_modulus

        calving = np.zeros_like(temperature) + fluxes.get("calving", 0)
        heating = -LATENT_HEAT_OF_FUSION * calving
        if self._has_cap:
            rim_temperature = np.average(temperature[self._rim_cells], weights=self._area[self._rim_cells])
            rate = self._heat_capacity / _CAP_RELAXATION_SECONDS
            cap_heating = rate * (rim_temperature - temperature[self._cap_cells])
            heating[self._cap_cells] += cap_heating
            heating[self._rim_cells] -= self._spread_over_rim(cap_heating)
        forcing = self._ice.step(fluxes, temperature, self._heat_capacity, seconds, water_heating=heating)
        self._transport.step(self._ice, seconds)
        temperature[:] = forcing.sea_temperature

        freshwater = forcing.freshwater + calving + fluxes.get("runoff", 0)
        if self._has_cap:
            freshwater[self._rim_cells] += self._spread_over_rim(freshwater[self._cap_cells])
        pending["heat"][self._veros_cells] += seconds * forcing.heat[self._veros_cells]
        pending["freshwater"][self._veros_cells] += seconds * freshwater[self._veros_cells]

    def _spread_over_rim(self, cap_flux: Array) -> float:
        """Return the uniform flux over the northernmost row that has the same area integral as `cap_flux`."""
        return float(np.sum(self._area[self._cap_cells] * cap_flux) / self._area[self._rim_cells].sum())

    def update_water(self, state: Fields) -> None:
        """Take the currents from Veros's `state`, and its temperature plus the effect of the pending heat."""
        temperature, u, v = (to_output_layout(state[f"{name}.tau"])[0] for name in ("temp", "u", "v"))
        cells = self._veros_cells
        warming = self._pending["heat"][cells] / self._heat_capacity
        self._water["sea_temperature"][cells] = ZERO_CELSIUS + temperature[self._wet] + warming
        # A closed boundary has zero velocity on its last face, so the periodic shift suits it too.
        self._water["eastward_current"][cells] = (u + np.roll(u, 1, axis=1))[self._wet] / 2
        self._water["northward_current"][cells] = (v + np.roll(v, 1, axis=0))[self._wet] / 2

    def pop_forcing(self, seconds: float) -> Fields:
        """Return the Veros forcing that applies the pending fluxes in `seconds`, shape (y, x), and reset them."""
        means = {name: np.zeros(self._wet.shape) for name in self._pending}
        for name, integral in self._pending.items():
            means[name][self._wet] = integral[self._veros_cells] / seconds
            integral[:] = 0
        eastward, northward = means["eastward_stress"], means["northward_stress"]
        return {
            "forc_temp_surface": means["heat"] / (self._density * SPECIFIC_HEAT),
            "forc_salt_surface": -REFERENCE_SALINITY * means["freshwater"] / self._density,
            "surface_taux": (eastward + np.roll(eastward, -1, axis=1)) / 2,
            "surface_tauy": (northward + np.roll(northward, -1, axis=0)) / 2,
            "forc_tke_surface": (means["stress_modulus"] / self._density) ** 1.5,
        }
