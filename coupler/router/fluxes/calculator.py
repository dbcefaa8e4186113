"""Prepares the inputs of the flux kernels, and owns their output buffers."""

from typing import Any

import numpy as np

from coupler.config.flux_options import describe_flux_sources, list_unused_fields, resolve_flux_options
from coupler.config.flux_settings import FluxSettings
from coupler.router.fluxes import kernel
from coupler.router.fluxes.budget_terms import BudgetTerms
from coupler.router.fluxes.diurnal_cycle import DiurnalShortwaveScaling
from coupler.router.fluxes.time_interpolation import (
    SIMD_WIDTH,
    Endpoints,
    InterpolatedState,
    Vector,
    WindEndpoints,
    interpolate_state,
)
from fluxes.arguments import as_kernel_arrays
from fluxes.ecmwf import Inputs, Solution
from fluxes.water import solve_into
from seamline.description import Description
from seamline.fields import Array, Fields
from seamline.grid import CurvilinearGrid
from seamline.time import Window


class FluxCalculator:
    """Computes fluxes on the wet cells of `grid`. Inputs are range-checked, with shape (wet_cell_count,)."""

    sources: dict[str, str]
    """A description of the source of each flux."""
    unused_fields: list[str]
    """The atmosphere fields from which no flux is taken."""
    budget_terms: dict[str, float]
    """The ocean integrals of `BudgetTerms` in W and kg s-1, from the last call of `compute_fluxes`."""
    northern_heat_adjustment: float
    """The northern hemisphere's part of `heat_ice` + `heat_leads` + `heat_coastal` in that call, in W."""
    fallback_count: int
    """The number of cells in that call where AirSeaFluxCode gave no solution and the kernel's was used."""

    def __init__(self, settings: FluxSettings, grid: CurvilinearGrid, description: Description) -> None:
        self._options = resolve_flux_options(settings, description)
        self.sources = describe_flux_sources(self._options, settings.scheme)
        self.unused_fields = list_unused_fields(self._options)
        self._provides = description.provides
        self._scheme = description.wind_height, description.air_height, settings.skin, settings.scheme

        self._area = grid.area[grid.wet].astype(np.float64)
        self._latitude, self._longitude, self._coastal, self._zeros, self._ones = self._convert_fields(
            grid.lat[grid.wet],
            grid.lon[grid.wet],
            grid.coastal[grid.wet],
            np.zeros_like(self._area),
            np.ones_like(self._area),
        )
        (self._is_north,) = self._convert_fields(grid.lat[grid.wet] >= 0)
        self._state, self._bulk = self._allocate(InterpolatedState), self._allocate(Solution)
        self._output = tuple(map(self._allocate, (kernel.Stresses, kernel.HeatFluxes, kernel.WaterFluxes)))

    def begin_window(self, window: Window, start_state: Fields, fields: Fields) -> None:
        """Set the atmosphere fields of `window`. They are not copied, and must not change during the window.

        Args:
            window: One atmosphere step.
            start_state: `ATMOSPHERE_STATE_FIELDS` at the window's start.
            fields: The atmosphere's output for the window, and the `ice_fraction` of its lower boundary.
        """

        def get_endpoints(name: str) -> Endpoints:
            return Endpoints(*self._convert_fields(start_state[name], fields[name]))

        self._window = window
        east, north = get_endpoints("eastward_wind"), get_endpoints("northward_wind")
        self._winds = WindEndpoints(east.start, north.start, east.end, north.end)
        self._endpoints = tuple(map(get_endpoints, ("air_temperature", "specific_humidity", "pressure")))
        means = (
            fields[name] if name in self._provides else self._zeros
            for name in kernel.AtmosphereFluxes._fields
        )
        self._atmosphere = kernel.AtmosphereFluxes(*self._convert_fields(*means))
        (self._boundary_ice,) = self._convert_fields(fields["ice_fraction"])
        self._diurnal_scaling: DiurnalShortwaveScaling | None = None

    def compute_fluxes(self, interval: Window, surface: Fields) -> Fields:
        """Return `OCEAN_FLUX_FIELDS` and `DIAGNOSTIC_FLUX_FIELDS`, in buffers that the next call overwrites.

        Args:
            interval: An exchange interval within the current window.
            surface: `OCEAN_SURFACE_FIELDS` at the start of `interval`.
        """
        window, atmosphere, options, winds = self._window, self._atmosphere, self._options, self._winds
        if not window.start <= interval.start < interval.end <= window.end:
            raise ValueError(f"interval={interval} is not within the window {window}")
        time_weight = (interval.start - window.start + interval.length / 2) / window.length
        ocean = kernel.SurfaceState(
            *self._convert_fields(*(surface[name] for name in kernel.SurfaceState._fields))
        )

        current = Vector(ocean.eastward_current, ocean.northward_current)
        interpolate_state(winds, current, *self._endpoints, options.relative_wind, time_weight, self._state)
        speed, temperature, humidity, pressure = as_kernel_arrays(self._state)
        factor, shortwave = self._convert_fields(*self._compute_shortwave(interval))
        inputs = Inputs(
            speed,
            temperature,
            humidity,
            ocean.sea_temperature,
            pressure,
            shortwave,
            atmosphere.longwave_down,
            self._latitude,
        )
        self.fallback_count = solve_into(self._bulk, inputs, *self._scheme)

        auxiliary = kernel.AuxiliaryInputs(
            temperature, humidity, factor, self._boundary_ice, self._coastal, self._is_north
        )
        sums, northern_sums = np.zeros((len(BudgetTerms._fields), SIMD_WIDTH)), np.zeros((1, SIMD_WIDTH))
        kernel.compute_surface_fluxes(
            atmosphere,
            ocean,
            winds,
            auxiliary,
            self._bulk,
            self._area,
            time_weight,
            options,
            self._output,
            sums,
            northern_sums,
        )
        self.northern_heat_adjustment = float(northern_sums.sum())
        self.budget_terms = dict(zip(BudgetTerms._fields, sums.sum(axis=1).tolist(), strict=True))
        return {name: values for group in self._output for name, values in group._asdict().items()}

    def _compute_shortwave(self, interval: Window) -> tuple[Array, Array]:
        """Return the scale factor for the window's mean shortwave, and the scaled downward shortwave."""
        downward = self._atmosphere.shortwave_down
        if interval == self._window:
            return self._ones, downward
        if self._diurnal_scaling is None:
            largest = np.maximum(downward, self._atmosphere.shortwave_net)
            self._diurnal_scaling = DiurnalShortwaveScaling(
                self._window, self._latitude, self._longitude, largest
            )
        factor = self._diurnal_scaling.compute_factor(interval)
        return factor, factor * downward

    def _convert_fields(self, *fields: Array) -> list[Array]:
        """Return float32 kernel arguments. Shapes are checked here, because the kernels check no bounds."""
        for field in fields:
            if field.shape != self._area.shape:
                raise ValueError(f"a field has shape {field.shape}, expected {self._area.shape}")
        return as_kernel_arrays(field.astype(np.float32, copy=False) for field in fields)

    def _allocate(self, tuple_class: Any) -> Any:
        return tuple_class(*np.zeros((len(tuple_class._fields), self._area.size), np.float32))
