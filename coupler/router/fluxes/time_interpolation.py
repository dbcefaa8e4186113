"""Interpolation of the atmospheric state from a window's endpoints to the midpoint of an exchange interval."""

from typing import NamedTuple

from fluxes.jit import compile_inline, compile_kernel
from fluxes.simd import Real, load, maximum, sqrt, store, where

SIMD_WIDTH = 16  # cells per iteration; with this many fields, wider vectors spill from the registers


class Vector(NamedTuple):
    east: Real
    north: Real


class Endpoints(NamedTuple):
    """A quantity at the window's start and at its end."""

    start: Real
    end: Real


class WindEndpoints(NamedTuple):
    start_east: Real
    start_north: Real
    end_east: Real
    end_north: Real


class InterpolatedWind(NamedTuple):
    """Time-interpolated functions of du, the wind relative to a moving surface."""

    speed: Real  # |du|
    east: Real  # |du| du
    north: Real
    squared: Real  # |du|**2


class InterpolatedState(NamedTuple):
    wind_speed: Real  # relative to the water
    air_temperature: Real
    specific_humidity: Real
    pressure: Real


@compile_inline
def _interpolate(endpoints: tuple[Real, Real], time_weight: float) -> Real:
    start, end = endpoints
    return start + time_weight * (end - start)


@compile_inline
def interpolate_wind(
    winds: WindEndpoints, surface_velocity: Vector, is_relative: bool, time_weight: float
) -> InterpolatedWind:
    """Interpolate the speed and not the vector, so that a reversing wind keeps a nonzero speed."""
    east, north = (
        where(is_relative, surface_velocity.east, 0.0),
        where(is_relative, surface_velocity.north, 0.0),
    )
    east_0, north_0 = winds.start_east - east, winds.start_north - north
    east_1, north_1 = winds.end_east - east, winds.end_north - north
    squared_0, squared_1 = east_0 * east_0 + north_0 * north_0, east_1 * east_1 + north_1 * north_1
    speed_0, speed_1 = sqrt(squared_0), sqrt(squared_1)
    return InterpolatedWind(
        _interpolate((speed_0, speed_1), time_weight),
        _interpolate((speed_0 * east_0, speed_1 * east_1), time_weight),
        _interpolate((speed_0 * north_0, speed_1 * north_1), time_weight),
        _interpolate((squared_0, squared_1), time_weight),
    )


@compile_inline
def compute_drag(stress: Real, wind: InterpolatedWind) -> Real:
    """Return stress divided by the squared wind speed, in kg m-3. It is 0 at zero wind."""
    return stress / maximum(wind.speed * wind.speed, 1e-20)


@compile_kernel
def interpolate_state(
    winds: WindEndpoints,
    current: Vector,
    temperature: Endpoints,
    humidity: Endpoints,
    pressure: Endpoints,
    is_relative: bool,
    time_weight: float,
    out: InterpolatedState,
) -> None:
    """Fill `out` at `time_weight`, which is 0 at the window's start and 1 at its end."""
    for start in range(0, len(out.wind_speed), SIMD_WIDTH):
        state = InterpolatedState(
            interpolate_wind(
                load(winds, start, SIMD_WIDTH), load(current, start, SIMD_WIDTH), is_relative, time_weight
            ).speed,
            _interpolate(load(temperature, start, SIMD_WIDTH), time_weight),
            _interpolate(load(humidity, start, SIMD_WIDTH), time_weight),
            _interpolate(load(pressure, start, SIMD_WIDTH), time_weight),
        )
        store(out, start, state)
