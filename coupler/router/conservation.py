"""Returns the heat and water of the coupler's own adjustments to the ocean, over ice-free water."""

from collections.abc import Collection

import numpy as np

from coupler.remap import Remapper
from coupler.router.builtin import BuiltinTransform
from coupler.router.diagnostics.budget import ATMOSPHERE_COEFFICIENTS, integrate_atmosphere_flux
from coupler.router.fluxes import FluxCalculator
from coupler.router.fluxes.time_interpolation import SIMD_WIDTH
from coupler.transforms import Exchange, TransformContext
from fluxes.constants import LATENT_HEAT_OF_VAPORISATION, MIXED_LAYER_HEAT_CAPACITY, ZERO_CELSIUS
from fluxes.jit import compile_inline, compile_kernel
from fluxes.simd import Real, accumulate, load, maximum, minimum, store, where
from seamline.fields import Array, Fields

MAX_HEAT_CORRECTION = 100.0  # W m-2
MAX_WATER_CORRECTION = MAX_HEAT_CORRECTION / LATENT_HEAT_OF_VAPORISATION  # kg m-2 s-1
_MAX_TRACE_ICE_FRACTION = 1e-4
_FULL_WEIGHT_TEMPERATURE = 2.0  # degC; the weight is 0 at 0 degC, the freezing point of fresh water
_TOP_LAYER_HEAT_CAPACITY = MIXED_LAYER_HEAT_CAPACITY  # J m-2 K-1, of a top level of 1 m
_RELATIVE_AREA_TOLERANCE = 1e-12

_HEAT_ADJUSTMENTS = ("heat_ice", "heat_leads", "heat_coastal")
_WATER_ADJUSTMENTS = ("water_ice", "water_leads", "water_latent_heat")

CONSERVATION_TERMS = {
    "heat_conservation": "returns land_cells, ice, leads and coastal over ice-free water",
    "water_conservation": "returns land_cells, ice, leads and latent_heat over ice-free water",
}
_DIAGNOSTICS = dict.fromkeys(
    ("unreturned_heat", "unreturned_water"), "the part of the conservation correction that exceeded its limit"
)


class ConservationCorrection(BuiltinTransform):
    """Cancels the terms `land_cells`, `ice`, `leads`, `coastal` and `latent_heat` at each exchange.

    Heat is added to `nonsolar_water` in the hemisphere of its origin, and water is subtracted from `evaporation`
    globally. Precipitation is not modified.
    """

    budget_terms, budget_diagnostics = CONSERVATION_TERMS, _DIAGNOSTICS

    def __init__(
        self,
        kinds: Collection[str],
        context: TransformContext,
        remapper: Remapper,
        calculator: FluxCalculator,
    ) -> None:
        """`kinds` holds `heat`, `water` or both. The term of any other kind is zero."""
        self._kinds, self._calculator, grid = kinds, calculator, context.ocean_grid
        self._area = grid.area[grid.wet].astype(np.float64)
        self._is_north = (grid.lat[grid.wet] >= 0).astype(np.float32)
        # The term `land_cells` is the integral over this area, which is zero away from the coasts.
        moved_area = (remapper.source_area - remapper.sea_area).reshape(-1)
        self._moved_cells = np.flatnonzero(
            abs(moved_area) > _RELATIVE_AREA_TOLERANCE * remapper.sea_area.reshape(-1)
        )
        is_north = np.repeat(context.atmosphere.grid.lat >= 0, remapper.sea_area.shape[1])
        self._moved_areas = moved_area[self._moved_cells], (moved_area * is_north)[self._moved_cells]

    def apply(self, exchange: Exchange) -> dict[str, float]:
        if not self._kinds:
            return dict.fromkeys(CONSERVATION_TERMS | _DIAGNOSTICS, 0.0)
        northern_heat, southern_heat, water = self._compute_deficits(exchange)
        surface = exchange.surface["sea_temperature"], exchange.surface["ice_fraction"], self._is_north
        northern_area, southern_area = _integrate_weights(self._area, surface)
        area = northern_area + southern_area

        # Cooling at this limit for one window brings the top layer at most to 0 degC.
        heat_limit = min(
            MAX_HEAT_CORRECTION,
            _TOP_LAYER_HEAT_CAPACITY * _FULL_WEIGHT_TEMPERATURE / exchange.window.length.total_seconds(),
        )
        returned_heat = _clip(northern_heat + southern_heat, heat_limit * area)
        # Whatever exceeds the limit in one hemisphere goes to the other.
        north = returned_heat - _clip(southern_heat, heat_limit * southern_area)
        north = _clip(north, heat_limit * northern_area)
        south = returned_heat - north
        returned_water = _clip(water, MAX_WATER_CORRECTION * area)

        fluxes = exchange.fluxes
        _add_corrections(
            surface,
            (fluxes["nonsolar_water"], fluxes["net_heat"], fluxes["evaporation"]),
            _divide(north, northern_area),
            _divide(south, southern_area),
            _divide(returned_water, area),
        )
        return {
            "heat_conservation": returned_heat,
            "water_conservation": returned_water,
            "unreturned_heat": northern_heat + southern_heat - returned_heat,
            "unreturned_water": water - returned_water,
        }

    def _compute_deficits(self, exchange: Exchange) -> tuple[float, float, float]:
        """Return the northern and southern heat (W) and the water (kg s-1) that cancel the adjustments."""
        terms = exchange.budget_terms
        coastal_fields: Fields = {
            name: values.take(self._moved_cells)
            for name, values in exchange.atmosphere_fields.items()
            if any(name in coefficients for coefficients in ATMOSPHERE_COEFFICIENTS.values())
        }
        heat = northern_heat = water = 0.0
        if "heat" in self._kinds:
            heat, northern_heat = integrate_atmosphere_flux("heat", coastal_fields, *self._moved_areas)
            heat += sum(terms[name] for name in _HEAT_ADJUSTMENTS)
            northern_heat += self._calculator.northern_heat_adjustment
        if "water" in self._kinds:
            water = integrate_atmosphere_flux("water", coastal_fields, *self._moved_areas)[0]
            water += sum(terms[name] for name in _WATER_ADJUSTMENTS)
        return -northern_heat, northern_heat - heat, -water


def _clip(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


def _divide(total: float, area: float) -> float:
    return total / area if area else 0.0


@compile_inline
def _compute_weight(sea_temperature: Real, ice_fraction: Real) -> Real:
    """Return a cell's weight in [0, 1], per area of water."""
    temperature_weight = minimum(
        maximum((sea_temperature - ZERO_CELSIUS) / _FULL_WEIGHT_TEMPERATURE, 0.0), 1.0
    )
    return where(ice_fraction > _MAX_TRACE_ICE_FRACTION, 0.0, temperature_weight)


@compile_kernel
def _integrate_weights(area: Array, surface: tuple[Array, Array, Array]) -> tuple[float, float]:
    """Return the weighted area of ice-free water in the north and in the south, in m2."""
    sums = np.zeros((2, SIMD_WIDTH))
    for start in range(0, len(area), SIMD_WIDTH):
        temperature, ice_fraction, is_north = load(surface, start, SIMD_WIDTH)
        weight = (1.0 - ice_fraction) * _compute_weight(temperature, ice_fraction)
        accumulate(sums, load((area,), start, SIMD_WIDTH)[0], (is_north * weight, (1.0 - is_north) * weight))
    return float(sums[0].sum()), float(sums[1].sum())


@compile_kernel
def _add_corrections(
    surface: tuple[Array, Array, Array],
    fluxes: tuple[Array, Array, Array],
    northern_heat: float,
    southern_heat: float,
    water: float,
) -> None:
    """Add the corrections per unit weight, in W m-2 and kg m-2 s-1, to `fluxes` in place."""
    for start in range(0, len(surface[0]), SIMD_WIDTH):
        temperature, ice_fraction, is_north = load(surface, start, SIMD_WIDTH)
        nonsolar, net_heat, evaporation = load(fluxes, start, SIMD_WIDTH)
        weight, open_fraction = _compute_weight(temperature, ice_fraction), 1.0 - ice_fraction
        heat = weight * (is_north * northern_heat + (1.0 - is_north) * southern_heat)
        corrected = (
            nonsolar + heat,
            net_heat + open_fraction * heat,
            evaporation - open_fraction * weight * water,
        )
        store(fluxes, start, corrected)
