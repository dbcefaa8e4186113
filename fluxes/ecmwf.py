"""The ECMWF bulk scheme over open water, with AirSeaFluxCode's coefficients.

The unknowns are the friction velocity u*, the inverse Obukhov length 1/L and the skin temperature.
Fixed-point iteration needs ten or more iterations. Here each iteration ends with a Newton step, so three or
four suffice, except for the skin temperature in light wind.
"""

import math
from typing import NamedTuple

from fluxes import constants
from fluxes.constants import VAPOUR_BUOYANCY, VON_KARMAN, WATER_ALBEDO, WATER_EMISSIVITY
from fluxes.elementary import cbrt, sin
from fluxes.jit import compile_inline, compile_kernel
from fluxes.moist_air import compute_air_viscosity, compute_surface_humidity, compute_vaporisation_heat
from fluxes.radiation import compute_longwave_derivative, compute_net_longwave, compute_net_shortwave
from fluxes.simd import Real, is_any, load, maximum, minimum, sqrt, store, where
from fluxes.similarity import compute_heat_profile, compute_wind_profile
from fluxes.skin import (
    CONDUCTIVITY,
    WARM_LAYER_ABSORPTION,
    compute_skin_absorption,
    compute_skin_thickness,
    compute_thermal_expansion,
    compute_warm_layer_response,
    compute_water_friction_velocity,
)

_WIDTH = 64  # points per block: several SIMD registers, to hide instruction latency
_BULK_ITERATIONS = 4  # without the skin
_MIN_ITERATIONS, _MAX_ITERATIONS = 3, 20  # with the skin
_SKIN_TOLERANCE = 0.02  # K

_CHARNOCK = 0.018
_SMOOTH_WIND, _SMOOTH_HEAT, _SMOOTH_VAPOUR = 0.11, 0.40, 0.62  # roughness lengths, in units of viscosity / u*
_VAPOUR_SHIFT = math.log(_SMOOTH_HEAT / _SMOOTH_VAPOUR)  # from the profile of heat to that of vapour
_GUST_FACTOR, _MIXED_LAYER_HEIGHT, _MIN_GUST = 1.2, 600.0, 0.01
_MIN_FRICTION = 1e-5  # m/s
_STABILITY_LIMIT = 1e3  # of |1/L|, 1/m


class Inputs(NamedTuple):
    """SI units, as for `fluxes.open_water`."""

    wind_speed: Real
    air_temperature: Real
    specific_humidity: Real
    sea_temperature: Real
    pressure: Real
    shortwave_down: Real
    longwave_down: Real
    latitude: Real


class Solution(NamedTuple):
    """Stress in N m-2, heat fluxes in W m-2 (positive downward) and temperature in K."""

    stress: Real
    sensible: Real
    latent: Real
    skin_temperature: Real


class _Air(NamedTuple):
    """Quantities that are constant during the iteration."""

    potential_temperature: Real
    density: Real
    heat_capacity: Real
    latent_heat: Real
    viscosity: Real
    gravity: Real
    virtual_factor: Real
    water_expansion: Real


class _Skin(NamedTuple):
    temperature: Real
    humidity: Real
    thickness: Real
    step: Real  # K, the last temperature increment
    damping: Real  # factor on the next increment


class _Estimate(NamedTuple):
    friction: Real  # u*
    stability: Real  # 1/L
    heat_profile: Real
    skin: _Skin


@compile_inline
def _compute_air_properties(inputs: Inputs, air_height: float) -> _Air:
    humidity = inputs.specific_humidity
    heat_capacity = constants.DRY_AIR_HEAT_CAPACITY + constants.VAPOUR_HEAT_CAPACITY * humidity
    theta = inputs.air_temperature + constants.GRAVITY * air_height / heat_capacity
    virtual_factor = 1.0 + VAPOUR_BUOYANCY * humidity
    sine = sin(inputs.latitude * (math.pi / 180))
    return _Air(
        theta,
        inputs.pressure / (constants.DRY_AIR_GAS_CONSTANT * theta * virtual_factor),
        heat_capacity,
        compute_vaporisation_heat(inputs.sea_temperature),
        compute_air_viscosity(theta),
        9.7803267715 * (1.0 + sine * sine * (5.2790414e-3 + sine * sine * 2.34e-5)),
        virtual_factor,
        compute_thermal_expansion(inputs.sea_temperature),
    )


@compile_inline
def _compute_buoyancy_scale(inputs: Inputs, air: _Air, skin: _Skin, heat: Real, vapour: Real) -> Real:
    """Return g Tv* / Tv in m s-2, positive in stable air, from the `heat` and `vapour` profiles."""
    thermal = (air.potential_temperature - skin.temperature) / (air.potential_temperature * heat)
    moist = VAPOUR_BUOYANCY * (inputs.specific_humidity - skin.humidity) / (air.virtual_factor * vapour)
    return VON_KARMAN * air.gravity * (thermal + moist)


@compile_inline
def _compute_gustiness(air: _Air, friction: Real, stability: Real) -> Real:
    """Return the convective gustiness in m s-1."""
    convection = maximum(-(_MIXED_LAYER_HEIGHT / VON_KARMAN) * air.virtual_factor * stability, 1e-20)
    return maximum(_GUST_FACTOR * friction * cbrt(convection), _MIN_GUST)


@compile_inline
def _compute_turbulent_heat(
    inputs: Inputs, air: _Air, skin: _Skin, friction: Real, heat: Real
) -> tuple[Real, Real, Real]:
    """Return sensible and latent heat, and the approximate derivative of their sum by skin temperature."""
    flow = VON_KARMAN * air.density * friction
    per_kelvin = flow * air.heat_capacity / heat
    per_humidity = flow * air.latent_heat / (heat + _VAPOUR_SHIFT)
    return (
        per_kelvin * (air.potential_temperature - skin.temperature),
        per_humidity * (inputs.specific_humidity - skin.humidity),
        -per_kelvin - per_humidity * 0.06 * skin.humidity,  # Clausius-Clapeyron: 6 % per K
    )


@compile_inline
def _update_skin(inputs: Inputs, air: _Air, skin: _Skin, friction: Real, heat: Real) -> _Skin:
    """Take one Newton step towards the skin temperature that is consistent with its fluxes."""
    sensible, latent, turbulent_slope = _compute_turbulent_heat(inputs, air, skin, friction, heat)
    nonsolar = (
        sensible + latent + compute_net_longwave(inputs.longwave_down, skin.temperature, WATER_EMISSIVITY)
    )
    slope = turbulent_slope + compute_longwave_derivative(skin.temperature, WATER_EMISSIVITY)
    shortwave = compute_net_shortwave(maximum(inputs.shortwave_down, 0.0), WATER_ALBEDO)
    water_friction = compute_water_friction_velocity(friction)

    into_skin = nonsolar + compute_skin_absorption(skin.thickness) * shortwave
    thickness = compute_skin_thickness(into_skin, water_friction, air.water_expansion)
    resistance = thickness * (1 / CONDUCTIVITY)
    into_layer = nonsolar + WARM_LAYER_ABSORPTION * shortwave
    response = compute_warm_layer_response(into_layer, water_friction, air.water_expansion)

    residual = inputs.sea_temperature - skin.temperature + resistance * into_skin + response * into_layer
    step = skin.damping * residual / (1.0 - slope * (resistance + response))
    # In calm air, a warmer skin triggers convection, which cools it again. Damp such oscillating steps.
    relaxation = where(step * skin.step < -0.5 * skin.step * skin.step, skin.step / (skin.step - step), 1.0)
    temperature = skin.temperature + relaxation * step
    humidity = compute_surface_humidity(temperature, inputs.pressure)
    return _Skin(temperature, humidity, thickness, relaxation * step, maximum(relaxation * skin.damping, 0.2))


@compile_inline
def _estimate_log_ratio(new: Real, old: Real) -> Real:
    """Approximate ln(new / old), bounded by ±2. Return 0 where the sign changed."""
    return where(new * old > 0.0, 2.0 * (new - old) / (new + old), 0.0)


@compile_inline
def _estimate_exp(x: Real) -> Real:
    """Approximate exp(x), bounded to [1/3, 3]."""
    x = minimum(maximum(x, -1.0), 1.0)
    return (2.0 + x) / (2.0 - x)


@compile_inline
def _make_first_guess(inputs: Inputs, air: _Air) -> _Estimate:
    """Start from the bulk SST and typical neutral profiles."""
    zero = 0.0 * inputs.sea_temperature
    humidity = compute_surface_humidity(inputs.sea_temperature, inputs.pressure)
    skin = _Skin(inputs.sea_temperature, humidity, thickness=zero + 1e-3, step=zero, damping=zero + 1.0)
    profile = zero + 10.0
    buoyancy = _compute_buoyancy_scale(inputs, air, skin, profile, profile)
    wind = sqrt(inputs.wind_speed * inputs.wind_speed + maximum(-100.0 * buoyancy, _MIN_GUST**2))
    friction = wind * (0.029 + 0.0009 * wind)
    stability = minimum(VON_KARMAN * buoyancy / (friction * friction), _STABILITY_LIMIT)
    return _Estimate(friction, stability, profile, skin)


@compile_inline
def _run_iteration(
    inputs: Inputs, air: _Air, old: _Estimate, wind_height: float, air_height: float, with_skin: bool
) -> _Estimate:
    """Run one iteration: update the skin, then u* and 1/L."""
    # Fixed-point step: the profiles give new values of u* and 1/L.
    viscous_length = air.viscosity / old.friction
    wave_roughness = _CHARNOCK * old.friction * old.friction / air.gravity
    roughness = wave_roughness + _SMOOTH_WIND * viscous_length
    momentum, momentum_slope = compute_wind_profile(wind_height / roughness, wind_height * old.stability)
    heat, heat_slope = compute_heat_profile(
        (air_height / _SMOOTH_HEAT) / viscous_length, air_height * old.stability
    )
    gust = _compute_gustiness(air, old.friction, old.stability)
    wind_squared = inputs.wind_speed * inputs.wind_speed + gust * gust
    friction = VON_KARMAN * sqrt(wind_squared) / momentum
    skin = _update_skin(inputs, air, old.skin, friction, heat) if with_skin else old.skin
    buoyancy = _compute_buoyancy_scale(inputs, air, skin, heat, heat + _VAPOUR_SHIFT)
    stability = VON_KARMAN * buoyancy / (friction * friction)

    # Newton step, with the logarithmic Jacobian of the new u* (u) and 1/L (s) with respect to the old.
    gust_fraction = where(gust > _MIN_GUST, gust * gust / wind_squared, 0.0)
    u_by_u = gust_fraction + (3.0 * wave_roughness / roughness - 1.0) / momentum
    u_by_s = gust_fraction * (1 / 3) - momentum_slope / momentum
    s_by_u = -1.0 / heat - 2.0 * u_by_u
    s_by_s = -heat_slope / heat - 2.0 * u_by_s
    u_residual, s_residual = (
        _estimate_log_ratio(friction, old.friction),
        _estimate_log_ratio(stability, old.stability),
    )
    inverse = 1.0 / maximum((1.0 - u_by_u) * (1.0 - s_by_s) - u_by_s * s_by_u, 0.2)
    u_step = ((1.0 - s_by_s) * u_residual + u_by_s * s_residual) * inverse
    s_step = ((1.0 - u_by_u) * s_residual + s_by_u * u_residual) * inverse
    stability = maximum(stability * _estimate_exp(s_step - s_residual), -_STABILITY_LIMIT)
    return _Estimate(
        maximum(friction * _estimate_exp(u_step - u_residual), _MIN_FRICTION),
        minimum(stability, _STABILITY_LIMIT),
        heat * _estimate_exp((u_step + heat_slope * s_step) / heat),
        skin,
    )


@compile_inline
def _freeze_converged(unconverged: Real, new: _Estimate, old: _Estimate) -> _Estimate:
    """Keep `old` at converged points, so that results do not depend on other points of the block."""
    skin = _Skin(
        where(unconverged, new.skin.temperature, old.skin.temperature),
        where(unconverged, new.skin.humidity, old.skin.humidity),
        new.skin.thickness,
        new.skin.step,
        new.skin.damping,
    )
    friction = where(unconverged, new.friction, old.friction)
    stability = where(unconverged, new.stability, old.stability)
    return _Estimate(friction, stability, where(unconverged, new.heat_profile, old.heat_profile), skin)


@compile_inline
def solve(inputs: Inputs, wind_height: float, air_height: float, with_skin: bool) -> Solution:
    """Compute the fluxes at each point from that point's inputs only. Heights are in m."""
    air = _compute_air_properties(inputs, air_height)
    estimate = _make_first_guess(inputs, air)
    unconverged = estimate.heat_profile > 0.0
    for iteration in range(1, _MAX_ITERATIONS + 1):
        updated = _run_iteration(inputs, air, estimate, wind_height, air_height, with_skin)
        estimate = _freeze_converged(unconverged, updated, estimate)
        if iteration >= (_MIN_ITERATIONS if with_skin else _BULK_ITERATIONS):
            unconverged = unconverged & (abs(estimate.skin.step) > _SKIN_TOLERANCE * estimate.skin.damping)
            if not is_any(unconverged):
                break

    friction, stability, heat, skin = estimate
    sensible, latent, _slope = _compute_turbulent_heat(inputs, air, skin, friction, heat)
    speed, gust = inputs.wind_speed, _compute_gustiness(air, friction, stability)
    stress = air.density * friction * friction * speed / sqrt(speed * speed + gust * gust)

    # Propagate a NaN in any input to every result, including results that do not depend on that input.
    missing = 0.0 * (stress + inputs.shortwave_down + inputs.longwave_down + air.gravity)
    return Solution(stress + missing, sensible + missing, latent + missing, skin.temperature + missing)


@compile_kernel
def solve_all(inputs: Inputs, wind_height: float, air_height: float, with_skin: bool, out: Solution) -> None:
    """Fill `out`. All arrays must be 1-D, contiguous, and of one length and dtype; this is not checked."""
    for start in range(0, len(out.stress), _WIDTH):
        store(out, start, solve(load(inputs, start, _WIDTH), wind_height, air_height, with_skin))
