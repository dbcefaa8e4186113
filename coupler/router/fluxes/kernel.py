"""The per-cell flux kernel: the fluxes for the ocean, and their budget terms."""

from typing import NamedTuple

from coupler.config.flux_options import FluxOptions, FluxSourceFlags
from coupler.router.fluxes.budget_terms import BudgetTerms
from coupler.router.fluxes.time_interpolation import (
    SIMD_WIDTH,
    Vector,
    WindEndpoints,
    compute_drag,
    interpolate_wind,
)
from fluxes.constants import LATENT_HEAT_OF_VAPORISATION, WATER_ALBEDO, WATER_EMISSIVITY
from fluxes.ecmwf import Solution
from fluxes.ice import ICE_DRAG, compute_ice_heat_fluxes, compute_sublimation
from fluxes.jit import compile_inline, compile_kernel
from fluxes.moist_air import compute_evaporation
from fluxes.radiation import compute_net_longwave, compute_net_shortwave
from fluxes.rules import compute_coastal_heat_factor, compute_coastal_onset, compute_snowfall
from fluxes.simd import Real, accumulate, load, maximum, minimum, sqrt, store, where
from seamline.fields import Array


class AtmosphereFluxes(NamedTuple):
    """The atmosphere's window means. Fields that it does not provide are zero and never selected."""

    shortwave_down: Real
    longwave_down: Real
    precipitation: Real
    shortwave_net: Real
    longwave_net: Real
    sensible_heat: Real
    latent_heat: Real
    eastward_stress: Real
    northward_stress: Real
    snowfall: Real


class SurfaceState(NamedTuple):
    sea_temperature: Real
    ice_fraction: Real
    ice_temperature: Real
    ice_albedo: Real
    ice_thickness: Real
    eastward_current: Real
    northward_current: Real
    eastward_ice_velocity: Real
    northward_ice_velocity: Real


class AuxiliaryInputs(NamedTuple):
    """The remaining inputs of a cell for one exchange."""

    air_temperature: Real
    specific_humidity: Real
    shortwave_factor: Real
    atmosphere_ice_fraction: Real
    coastal: Real
    is_north: Real


class Stresses(NamedTuple):
    eastward_stress_water: Real
    northward_stress_water: Real
    stress_modulus_water: Real
    eastward_stress_ice: Real
    northward_stress_ice: Real


class HeatFluxes(NamedTuple):
    solar_water: Real
    nonsolar_water: Real
    solar_ice: Real
    nonsolar_ice: Real
    nonsolar_ice_slope: Real
    net_heat: Real
    net_shortwave: Real
    net_longwave: Real
    net_sensible: Real
    net_latent: Real
    sensible_ice: Real


class WaterFluxes(NamedTuple):
    rain: Real
    snow: Real
    evaporation: Real
    sublimation: Real


class _HeatComponents(NamedTuple):
    shortwave: Real
    longwave: Real
    sensible: Real
    latent: Real


@compile_inline
def _select(flags: FluxSourceFlags, if_true: _HeatComponents, if_false: _HeatComponents) -> _HeatComponents:
    return _HeatComponents(
        where(flags.shortwave_net, if_true.shortwave, if_false.shortwave),
        where(flags.longwave_net, if_true.longwave, if_false.longwave),
        where(flags.sensible_heat, if_true.sensible, if_false.sensible),
        where(flags.latent_heat, if_true.latent, if_false.latent),
    )


@compile_inline
def _blend(first: Real, second: Real, weight: Real) -> Real:
    return (1.0 - weight) * first + weight * second


@compile_inline
def _blend_heat(first: _HeatComponents, second: _HeatComponents, weight: Real) -> _HeatComponents:
    return _HeatComponents(
        _blend(first.shortwave, second.shortwave, weight),
        _blend(first.longwave, second.longwave, weight),
        _blend(first.sensible, second.sensible, weight),
        _blend(first.latent, second.latent, weight),
    )


@compile_inline
def _scale_heat(heat: _HeatComponents, factor: Real) -> _HeatComponents:
    return _HeatComponents(
        factor * heat.shortwave, factor * heat.longwave, factor * heat.sensible, factor * heat.latent
    )


@compile_inline
def _sum_nonsolar(heat: _HeatComponents) -> Real:
    return heat.longwave + heat.sensible + heat.latent


@compile_inline
def _sum_heat(heat: _HeatComponents, shortwave_factor: Real) -> Real:
    return shortwave_factor * heat.shortwave + _sum_nonsolar(heat)


@compile_inline
def _compute_lead_weight(ice_fraction: Real, options: FluxOptions) -> Real:
    """Return the weight of bulk fluxes over open water. Remapping can round a fraction to just above 1."""
    return where(options.blend_leads, minimum(ice_fraction, 1.0), 0.0)


@compile_inline
def _compute_coastal_factor(
    net_heat: Real, surface: SurfaceState, coastal: Real, options: FluxOptions
) -> Real:
    """Return the coastal rule's factor in [0, 1] for a surface, water or ice, that receives `net_heat`."""
    paper_factor = compute_coastal_heat_factor(surface.ice_fraction, coastal, options.coastal_ice_limit)
    onset = compute_coastal_onset(surface.ice_fraction * surface.ice_thickness, options.coastal_ice_thickness)
    factor = where(net_heat < 0.0, 1.0 - onset * (1.0 - paper_factor), 1.0)
    return where(options.coastal_ice_thickness > 0, factor, paper_factor)


@compile_inline
def _compute_stresses(
    atmosphere: AtmosphereFluxes,
    surface: SurfaceState,
    winds: WindEndpoints,
    bulk: Real,
    atmosphere_ice_fraction: Real,
    time_weight: float,
    options: FluxOptions,
) -> Stresses:
    current = Vector(surface.eastward_current, surface.northward_current)
    ice_velocity = Vector(surface.eastward_ice_velocity, surface.northward_ice_velocity)
    over_water = interpolate_wind(winds, current, options.relative_wind, time_weight)
    over_ice = interpolate_wind(winds, ice_velocity, options.relative_wind, time_weight)
    drag = compute_drag(bulk, over_water)
    east, north = atmosphere.eastward_stress, atmosphere.northward_stress
    # The ocean weights each stress by its own ice fraction, so that fraction must not enter here.
    bulk_weight = where(options.water.stress, _compute_lead_weight(atmosphere_ice_fraction, options), 1.0)
    enabled = options.enabled
    return Stresses(
        enabled.stress_water * _blend(east, drag * over_water.east, bulk_weight),
        enabled.stress_water * _blend(north, drag * over_water.north, bulk_weight),
        enabled.stress_water
        * _blend(sqrt(east * east + north * north), drag * over_water.squared, bulk_weight),
        enabled.stress_ice * where(options.ice.stress, east, ICE_DRAG * over_ice.east),
        enabled.stress_ice * where(options.ice.stress, north, ICE_DRAG * over_ice.north),
    )


@compile_inline
def _build_heat_fluxes(
    water: _HeatComponents, ice: _HeatComponents, slope: Real, ice_fraction: Real, shortwave_factor: Real
) -> HeatFluxes:
    cell_mean = _blend_heat(water, ice, ice_fraction)
    return HeatFluxes(
        solar_water=shortwave_factor * water.shortwave,
        nonsolar_water=_sum_nonsolar(water),
        solar_ice=shortwave_factor * ice.shortwave,
        nonsolar_ice=_sum_nonsolar(ice),
        nonsolar_ice_slope=slope,
        net_heat=_sum_heat(cell_mean, shortwave_factor),
        net_shortwave=shortwave_factor * cell_mean.shortwave,
        net_longwave=cell_mean.longwave,
        net_sensible=cell_mean.sensible,
        net_latent=cell_mean.latent,
        sensible_ice=ice.sensible,
    )


@compile_inline
def _compute_heat_and_water(
    atmosphere: AtmosphereFluxes,
    surface: SurfaceState,
    auxiliary: AuxiliaryInputs,
    bulk: Solution,
    ice_wind: Real,
    options: FluxOptions,
) -> tuple[HeatFluxes, WaterFluxes, BudgetTerms]:
    ice_fraction, solar_factor, enabled = surface.ice_fraction, auxiliary.shortwave_factor, options.enabled
    ice_free = 1.0 - ice_fraction

    # The three flux sources. Shortwave is the window mean until `solar_factor` is applied.
    native = _HeatComponents(
        atmosphere.shortwave_net, atmosphere.longwave_net, atmosphere.sensible_heat, atmosphere.latent_heat
    )
    bulk_water = _HeatComponents(
        compute_net_shortwave(atmosphere.shortwave_down, WATER_ALBEDO),
        compute_net_longwave(atmosphere.longwave_down, bulk.skin_temperature, WATER_EMISSIVITY),
        bulk.sensible,
        bulk.latent,
    )
    core = compute_ice_heat_fluxes(
        ice_wind,
        auxiliary.air_temperature,
        auxiliary.specific_humidity,
        surface.ice_temperature,
        atmosphere.shortwave_down,
        atmosphere.longwave_down,
        surface.ice_albedo,
    )
    bulk_ice = _HeatComponents(core.shortwave, core.longwave, core.sensible, core.latent)

    # Select the source of each component.
    selected_water = _select(options.water, native, bulk_water)
    lead_weight = _compute_lead_weight(maximum(auxiliary.atmosphere_ice_fraction, ice_fraction), options)
    water = _blend_heat(selected_water, bulk_water, lead_weight)
    ice = _select(options.ice, native, bulk_ice)

    # Evaporation uses the selected latent heat flux, before switches and the coastal rule apply.
    evaporation = compute_evaporation(water.latent, surface.sea_temperature)
    sublimation = compute_sublimation(ice.latent)
    diagnosed_snow = compute_snowfall(
        atmosphere.precipitation, auxiliary.air_temperature, options.snow_temperature
    )
    snow = where(
        options.use_atmosphere_snowfall,
        minimum(atmosphere.snowfall, atmosphere.precipitation),
        diagnosed_snow,
    )
    water_fluxes = WaterFluxes(
        rain=enabled.precipitation * (atmosphere.precipitation - snow),
        snow=enabled.precipitation * snow,
        evaporation=_blend(
            enabled.evaporation * evaporation, enabled.sublimation * sublimation, ice_fraction
        ),
        sublimation=enabled.sublimation * sublimation,
    )

    # Apply the coastal rule last.
    coastal_water = _compute_coastal_factor(
        _sum_heat(water, solar_factor), surface, auxiliary.coastal, options
    )
    coastal_ice = _compute_coastal_factor(_sum_heat(ice, solar_factor), surface, auxiliary.coastal, options)
    water_factor, ice_factor = coastal_water * enabled.heat_water, coastal_ice * enabled.heat_ice
    heat_fluxes = _build_heat_fluxes(
        _scale_heat(water, water_factor),
        _scale_heat(ice, ice_factor),
        ice_factor * core.slope,
        ice_fraction,
        solar_factor,
    )

    # Each budget term is the change made by one step above. None is computed as a residual.
    reference_water = _select(options.provided, native, bulk_water)
    reference_ice = _select(options.provided, native, bulk_ice)
    reference = _blend_heat(reference_water, reference_ice, ice_fraction)
    water_heat, ice_heat = (
        ice_free * _sum_heat(water, solar_factor),
        ice_fraction * _sum_heat(ice, solar_factor),
    )
    kg_per_joule = 1 / LATENT_HEAT_OF_VAPORISATION
    terms = BudgetTerms(
        heat_offered=_sum_heat(reference, 1.0),
        heat_sunlight_timing=(solar_factor - 1.0) * reference.shortwave,
        heat_ice=ice_fraction * (_sum_heat(ice, solar_factor) - _sum_heat(reference_ice, solar_factor)),
        heat_leads=ice_free
        * lead_weight
        * (_sum_heat(bulk_water, solar_factor) - _sum_heat(selected_water, solar_factor)),
        heat_bulk_water=ice_free
        * (_sum_heat(selected_water, solar_factor) - _sum_heat(reference_water, solar_factor)),
        heat_switched_off=(enabled.heat_water - 1.0) * water_heat + (enabled.heat_ice - 1.0) * ice_heat,
        heat_coastal=(coastal_water - 1.0) * (enabled.heat_water * water_heat + enabled.heat_ice * ice_heat)
        + (coastal_ice - coastal_water) * ice_heat * enabled.heat_ice,
        water_offered=atmosphere.precipitation + kg_per_joule * reference.latent,
        water_ice=kg_per_joule * ice_fraction * (ice.latent - reference_ice.latent),
        water_leads=kg_per_joule * ice_free * lead_weight * (bulk_water.latent - selected_water.latent),
        water_bulk_water=kg_per_joule * ice_free * (selected_water.latent - reference_water.latent),
        water_latent_heat=-_blend(
            evaporation + kg_per_joule * water.latent, sublimation + kg_per_joule * ice.latent, ice_fraction
        ),
        water_switched_off=(enabled.precipitation - 1.0) * atmosphere.precipitation
        + _blend(
            (1.0 - enabled.evaporation) * evaporation, (1.0 - enabled.sublimation) * sublimation, ice_fraction
        ),
    )
    return heat_fluxes, water_fluxes, terms


@compile_kernel
def compute_surface_fluxes(
    atmosphere_arrays: AtmosphereFluxes,
    surface_arrays: SurfaceState,
    winds: WindEndpoints,
    auxiliary_arrays: AuxiliaryInputs,
    bulk_arrays: Solution,
    area: Array,
    time_weight: float,
    options: FluxOptions,
    out: tuple[Stresses, HeatFluxes, WaterFluxes],
    sums: Array,
    northern_sums: Array,
) -> None:
    """Fill `out` for all cells, and add each of `BudgetTerms` times `area` to its row of `sums`.

    The single row of `northern_sums` receives `heat_ice`, `heat_leads` and `heat_coastal` of the northern cells.
    """
    for start in range(0, len(area), SIMD_WIDTH):
        atmosphere, surface, wind = (
            load(atmosphere_arrays, start, SIMD_WIDTH),
            load(surface_arrays, start, SIMD_WIDTH),
            load(winds, start, SIMD_WIDTH),
        )
        auxiliary, bulk = load(auxiliary_arrays, start, SIMD_WIDTH), load(bulk_arrays, start, SIMD_WIDTH)
        store(
            out[0],
            start,
            _compute_stresses(
                atmosphere,
                surface,
                wind,
                bulk.stress,
                auxiliary.atmosphere_ice_fraction,
                time_weight,
                options,
            ),
        )
        ice_velocity = Vector(surface.eastward_ice_velocity, surface.northward_ice_velocity)
        ice_wind = interpolate_wind(wind, ice_velocity, options.relative_wind, time_weight).speed
        heat, water, terms = _compute_heat_and_water(atmosphere, surface, auxiliary, bulk, ice_wind, options)
        store(out[1], start, heat)
        store(out[2], start, water)
        cell_area = load((area,), start, SIMD_WIDTH)[0]
        accumulate(sums, cell_area, terms)
        adjustment = terms.heat_ice + terms.heat_leads + terms.heat_coastal
        accumulate(northern_sums, cell_area, (auxiliary.is_north * adjustment,))
