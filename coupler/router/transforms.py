"""Applies a leg's transforms, and measures the heat and water that each one adds."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from coupler.router.builtin import BuiltinTransform
from coupler.router.diagnostics.budget import BUDGET_FLUXES, integrate_land_water
from coupler.router.restart_io import read_restart, write_restart
from coupler.rundir.legs import Leg
from coupler.transforms.interface import Exchange
from coupler.transforms.plugin import NamedTransform
from fluxes.jit import compile_kernel
from seamline.fields import OCEAN_SURFACE_FIELDS, Array, Fields
from seamline.grid import CurvilinearGrid
from seamline.time import Window
from seamline.validation import RangeValidator


class TransformChain:
    """Applies the built-in transforms, then the user's. Without any it returns its arguments unchanged."""

    def __init__(
        self,
        transforms: Sequence[NamedTransform],
        grid: CurvilinearGrid,
        leg: Leg,
        builtins: Sequence[BuiltinTransform] = (),
    ) -> None:
        self._transforms, self._builtins, self._leg = transforms, builtins, leg
        self._all: list[BuiltinTransform | NamedTransform] = [*builtins, *transforms]
        self._area = grid.area[grid.wet].astype(np.float64)
        self._lon, self._lat = grid.lon[grid.wet], grid.lat[grid.wet]
        self.names = [transform.name for transform in transforms]
        self.output_attributes = {
            name: attributes for each in self._all for name, attributes in each.output_attributes.items()
        }
        self.budget_terms = {name: text for each in builtins for name, text in each.budget_terms.items()} | {
            f"{kind}_{name}": f"added by the transform {name}"
            for name in self.names
            for kind in ("heat", "water")
        }
        self.budget_diagnostics = {
            name: text for each in builtins for name, text in each.budget_diagnostics.items()
        }
        for transform in transforms:
            transform.set_state(*read_restart(leg, f"transform_{transform.name}"))

    def apply_to_fluxes(self, exchange: Exchange) -> Exchange:
        """Return `exchange` with transformed fluxes, and the terms `heat_<name>` and `water_<name>`."""
        for builtin in self._builtins:
            exchange = replace(exchange, budget_terms=exchange.budget_terms | builtin.apply(exchange))
        for transform in self._transforms:
            before = tuple(exchange.fluxes[name].copy() for name in BUDGET_FLUXES)
            land_water = integrate_land_water(self._area, exchange.fluxes)
            fluxes = exchange.fluxes | transform.transform_fluxes(exchange)
            after = tuple(fluxes[name] for name in BUDGET_FLUXES)
            heat, water = _account_for_change(
                self._area,
                exchange.surface["ice_fraction"],
                before,
                after,
                fluxes["net_heat"],
                fluxes["net_shortwave"],
            )
            water += integrate_land_water(self._area, fluxes) - land_water
            terms = {f"heat_{transform.name}": heat, f"water_{transform.name}": water}
            exchange = replace(exchange, fluxes=fluxes, budget_terms=exchange.budget_terms | terms)
        return exchange

    def apply_to_surface(self, surface: Fields, window: Window) -> Fields:
        """Return the range-checked surface for the atmosphere's step `window`. `surface` is not modified."""
        if self._transforms:
            surface = {name: values.copy() for name, values in surface.items()}
            for transform in self._transforms:
                surface = transform.transform_surface(surface, window)
            source = f"The ocean, after the perturbations {', '.join(self.names)},"
            RangeValidator(source, OCEAN_SURFACE_FIELDS, self._lon, self._lat).check(surface, window.start)
        return surface

    def get_output(self) -> Fields:
        return {name: values for each in self._all for name, values in each.get_output().items()}

    def close(self) -> None:
        for builtin in self._builtins:
            builtin.close()
        for transform in self._transforms:
            state, header = transform.get_state()
            if state:
                write_restart(self._leg, f"transform_{transform.name}", state, header)


@compile_kernel
def _account_for_change(
    area: Array,
    ice_fraction: Array,
    before: tuple[Array, ...],
    after: tuple[Array, ...],
    net_heat: Array,
    net_shortwave: Array,
) -> tuple[float, float]:
    """Add the change in `BUDGET_FLUXES` to `net_heat` and `net_shortwave`, and integrate it.

    Returns:
        The added heat in W and water in kg s-1, positive into the ocean.
    """
    heat = water = 0.0
    for i in range(len(area)):
        ice = np.float64(ice_fraction[i])
        solar = (1 - ice) * (np.float64(after[0][i]) - before[0][i]) + ice * (
            np.float64(after[2][i]) - before[2][i]
        )
        nonsolar = (1 - ice) * (np.float64(after[1][i]) - before[1][i]) + ice * (
            np.float64(after[3][i]) - before[3][i]
        )
        rain, snow = np.float64(after[4][i]) - before[4][i], np.float64(after[5][i]) - before[5][i]
        evaporation = np.float64(after[6][i]) - before[6][i]
        net_heat[i] += solar + nonsolar
        if solar != 0:  # recomputed, because adding a negative change could round to below zero
            net_shortwave[i] = (1 - ice) * after[0][i] + ice * after[2][i]
        heat += area[i] * (solar + nonsolar)
        water += area[i] * (rain + snow - evaporation)
    return heat, water
