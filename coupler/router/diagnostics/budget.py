"""The heat and freshwater budget of each window, from the atmosphere's fluxes to those sent to the ocean."""

from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np

from coupler.remap import Remapper
from coupler.router.diagnostics.files import FileLayout, HistoryFileWriter, OutputFiles
from coupler.router.fluxes import BUDGET_TERM_DESCRIPTIONS
from coupler.router.fluxes.time_interpolation import SIMD_WIDTH
from coupler.router.restart_io import read_restart, write_restart
from coupler.transforms import Exchange
from fluxes.constants import LATENT_HEAT_OF_VAPORISATION
from fluxes.jit import compile_kernel
from fluxes.simd import accumulate, load
from seamline.fields import RUNOFF_FIELDS, Array, Fields
from seamline.grid import CurvilinearGrid
from seamline.time import Window

BUDGET_FLUXES = ("solar_water", "nonsolar_water", "solar_ice", "nonsolar_ice", "rain", "snow", "evaporation")
"""The ocean fluxes that carry heat or water. Kernels rely on this order."""

# The coefficient of each atmosphere field in the two budgets.
ATMOSPHERE_COEFFICIENTS = {
    "heat": {"shortwave_net": 1.0, "longwave_net": 1.0, "sensible_heat": 1.0, "latent_heat": 1.0},
    "water": {"precipitation": 1.0, "latent_heat": 1 / LATENT_HEAT_OF_VAPORISATION},
}
_UNITS = {"heat": "W m-2", "water": "kg m-2 s-1"}
_MAX_BUFFERED_ROWS = 1024


def describe_budget_terms(transform_terms: Mapping[str, str]) -> dict[str, dict[str, str]]:
    """Return the long name of each term, for `heat` and for `water`. The last term is the sum of the others.

    Terms are means over the ocean area, positive into the ocean. `transform_terms` holds the long names of
    those that transforms add.
    """
    return {
        kind: {
            f"{kind}_from_atmosphere": "the atmosphere's surface flux over the ocean area",
            f"{kind}_land_cells": "fluxes of mostly-land atmosphere cells replaced by the nearest ocean cell's",
            f"{kind}_derived": "bulk fluxes for the components that the atmosphere does not provide",
            **{
                name: description
                for name, description in BUDGET_TERM_DESCRIPTIONS.items()
                if name.startswith(kind) and name != f"{kind}_offered"
            },
            **{name: description for name, description in transform_terms.items() if name.startswith(kind)},
            f"{kind}_unexplained": "residual: the flux sent minus all other terms",
            f"{kind}_sent": "the flux sent to the ocean and sea ice",
        }
        for kind in ATMOSPHERE_COEFFICIENTS
    }


BUDGET_TERMS = describe_budget_terms({})


class Budget:
    def __init__(
        self,
        grid: CurvilinearGrid,
        remapper: Remapper,
        files: OutputFiles,
        transform_terms: Mapping[str, str],
        diagnostics: Mapping[str, str],
        on_window_end: Callable[[float, float], None],
    ) -> None:
        """Continue the integrals of the leg's restart.

        Args:
            grid: The ocean's grid.
            remapper: Gives the ocean area under each atmosphere cell.
            files: Creates the budget file.
            transform_terms: The long names of the terms that transforms add.
            diagnostics: The long names of further entries of `Exchange.budget_terms`, which are not summed.
            on_window_end: Receives each window's mean heat (W m-2) and water (kg m-2 s-1) sent to the ocean.
        """
        self._files, self._on_window_end = files, on_window_end
        self._terms = describe_budget_terms(transform_terms)
        self._long_names = self._terms["heat"] | self._terms["water"] | dict(diagnostics)
        self._names = list(self._long_names)
        self._area = grid.area[grid.wet].astype(np.float64)
        self._ocean_area = float(self._area.sum())
        self._atmosphere_areas = remapper.sea_area.reshape(-1), remapper.source_area.reshape(-1)
        self._window_means = dict.fromkeys([*self._names, *BUDGET_TERM_DESCRIPTIONS], 0.0)  # W and kg s-1
        self._windows: list[Window] = []
        self._rows: list[list[float]] = []
        self._fallback_count = 0
        header = read_restart(files.leg, "budget")[1]
        self._seconds: float = header.get("seconds", 0.0)
        summed_names = [name for name in self._names if name not in diagnostics]
        self._integrals: dict[str, float] = dict.fromkeys(summed_names, 0.0) | header.get("integrals", {})

    def get_means(self) -> dict[str, float]:
        """Return each term's mean since the start of the run."""
        return (
            {name: total / self._seconds for name, total in self._integrals.items()} if self._seconds else {}
        )

    def record_exchange(self, exchange: Exchange) -> None:
        weight = exchange.interval.length / exchange.window.length
        fluxes = (exchange.fluxes[name] for name in BUDGET_FLUXES)
        heat, water = _integrate_sent_fluxes(self._area, exchange.surface["ice_fraction"], *fluxes)
        water += integrate_land_water(self._area, exchange.fluxes)
        for name, value in (exchange.budget_terms | {"heat_sent": heat, "water_sent": water}).items():
            self._window_means[name] += weight * value
        self._fallback_count += exchange.fallback_count
        if exchange.ends_window:
            self._finish_window(exchange.window, exchange.atmosphere_fields)

    def _finish_window(self, window: Window, atmosphere_fields: Fields) -> None:
        terms = self._window_means
        for kind, coefficients in ATMOSPHERE_COEFFICIENTS.items():
            over_ocean, over_sources = integrate_atmosphere_flux(
                kind, atmosphere_fields, *self._atmosphere_areas
            )
            terms[f"{kind}_from_atmosphere"] = over_ocean
            terms[f"{kind}_land_cells"] = over_sources - over_ocean
            if not coefficients.keys() <= atmosphere_fields.keys():
                terms[f"{kind}_derived"] = terms[f"{kind}_offered"] - over_sources
            *explained, unexplained, sent = self._terms[kind]
            terms[unexplained] = terms[sent] - sum(terms[name] for name in explained)
        means = {name: float(terms[name]) / self._ocean_area for name in self._names}
        seconds = window.length.total_seconds()
        self._windows.append(window)
        self._rows.append([*means.values(), self._fallback_count])
        self._on_window_end(means["heat_sent"], means["water_sent"])
        self._integrals = {name: total + seconds * means[name] for name, total in self._integrals.items()}
        self._seconds += seconds
        self._window_means, self._fallback_count = dict.fromkeys(terms, 0.0), 0
        if len(self._rows) == _MAX_BUFFERED_ROWS:
            self._flush_rows()

    def close(self) -> None:
        if self._rows:
            self._flush_rows()
        self._writer.close()
        write_restart(self._files.leg, "budget", {}, {"seconds": self._seconds, "integrals": self._integrals})

    def _flush_rows(self) -> None:
        columns = dict(zip([*self._names, "unsolved"], np.transpose(self._rows), strict=True))
        self._writer.append(self._windows, columns)
        self._windows, self._rows = [], []

    @cached_property
    def _writer(self) -> HistoryFileWriter:
        variables = {
            name: {
                "long_name": long_name,
                "positive": "down",
                "units": next(_UNITS[word] for word in name.split("_") if word in _UNITS),
                "cell_methods": "area: mean where sea time: mean",
            }
            for name, long_name in self._long_names.items()
        }
        variables["unsolved"] = {"long_name": "cells without an AirSeaFluxCode solution", "units": "1"}
        area = {"sea_area": ((), np.array(self._ocean_area), {"long_name": "ocean area", "units": "m2"})}
        layout = FileLayout((), area, {}, dtype="f8")
        return self._files.create_file("budget", self._files.leg.period.start, layout, variables)


def integrate_atmosphere_flux(
    kind: str, atmosphere_fields: Fields, area: Array, other_area: Array
) -> tuple[float, float]:
    """Integrate the provided components of `heat` (W) or `water` (kg s-1) over each of two 1-D area arrays."""
    factors = {
        name: factor for name, factor in ATMOSPHERE_COEFFICIENTS[kind].items() if name in atmosphere_fields
    }
    fields = tuple(atmosphere_fields[name].reshape(-1) for name in factors)
    return _integrate_fields(fields, tuple(factors.values()), area, other_area) if fields else (0.0, 0.0)


def integrate_land_water(area: Array, fluxes: Fields) -> float:
    """Integrate those of `RUNOFF_FIELDS` that `fluxes` has, in kg s-1."""
    return sum((_integrate_field(area, fluxes[name]) for name in RUNOFF_FIELDS if name in fluxes), 0.0)


@compile_kernel
def _integrate_field(area: Array, values: Array) -> float:
    sums = np.zeros((1, SIMD_WIDTH))
    for start in range(0, len(area), SIMD_WIDTH):
        accumulate(sums, load((area,), start, SIMD_WIDTH)[0], load((values,), start, SIMD_WIDTH))
    return float(sums.sum())


@compile_kernel
def _integrate_fields(
    fields: tuple[Array, ...], factors: tuple[float, ...], area: Array, other_area: Array
) -> tuple[float, float]:
    """Integrate the linear combination of `fields` over each of two area arrays."""
    total = other_total = 0.0
    for i in range(len(area)):
        value = 0.0
        for k in range(len(fields)):
            value += factors[k] * fields[k][i]
        total += area[i] * value
        other_total += other_area[i] * value
    return total, other_total


@compile_kernel
def _integrate_sent_fluxes(
    area: Array,
    ice_fraction: Array,
    solar_water: Array,
    nonsolar_water: Array,
    solar_ice: Array,
    nonsolar_ice: Array,
    rain: Array,
    snow: Array,
    evaporation: Array,
) -> tuple[float, float]:
    """Integrate the arrays that the ocean receives, as an independent check of the other terms."""
    heat = water = 0.0
    for i in range(len(area)):
        ice = np.float64(ice_fraction[i])
        into_water = np.float64(solar_water[i]) + nonsolar_water[i]
        into_ice = np.float64(solar_ice[i]) + nonsolar_ice[i]
        heat += area[i] * ((1 - ice) * into_water + ice * into_ice)
        water += area[i] * (np.float64(rain[i]) + snow[i] - evaporation[i])
    return heat, water
