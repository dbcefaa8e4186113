"""The solar zenith angle, for any calendar.

`year_fraction` runs from 0 at the start of 1 January to 1 at the year's end, and sets the sun's declination
and the equation of time (Spencer 1971). `hour` is UTC. Angles are in degrees.
"""

from typing import Any

import numpy as np

from fluxes.arguments import apply_pointwise

_RADIANS_PER_HOUR = np.pi / 12
# Spencer's Fourier series, in radians: the mean, then the cosine and sine of each harmonic.
_DECLINATION = (0.006918, (-0.399912, 0.070257), (-0.006758, 0.000907), (-0.002697, 0.00148))
_EQUATION_OF_TIME = (0.0000075, (0.001868, -0.032077), (-0.014615, -0.040849))


def cos_zenith(*, latitude: Any, longitude: Any, year_fraction: Any, hour: Any) -> Any:
    """Return the cosine of the solar zenith angle, which is negative at night."""

    def compute(lat: Any, lon: Any, fraction: Any, time: Any) -> list[Any]:
        offset, amplitude, at_midnight = _compute_diurnal_cycle(lat, lon, fraction)
        return [offset + amplitude * np.cos(at_midnight + time * _RADIANS_PER_HOUR)]

    position = {"latitude": latitude, "longitude": longitude}
    results = apply_pointwise(
        compute, {"cos_zenith": "1"}, **position, year_fraction=year_fraction, hour=hour
    )
    return results[0]


def mean_cos_zenith(*, latitude: Any, longitude: Any, year_fraction: Any, hour: Any, hours: Any) -> Any:
    """Return the exact mean of max(cos_zenith, 0) over `hours` from `hour`, at fixed `year_fraction`."""
    return apply_pointwise(
        lambda *arrays: [compute_mean_cos_zenith(*arrays)],
        {"mean_cos_zenith": "1"},
        latitude=latitude,
        longitude=longitude,
        year_fraction=year_fraction,
        hour=hour,
        hours=hours,
    )[0]


def compute_mean_cos_zenith(latitude: Any, longitude: Any, year_fraction: Any, hour: Any, hours: Any) -> Any:
    """`mean_cos_zenith` without validation or broadcasting. It is additive over subintervals."""
    offset, amplitude, at_midnight = _compute_diurnal_cycle(latitude, longitude, year_fraction)
    sunset = np.arccos(np.clip(-offset / amplitude, -1, 1))
    daily_integral = 2 * (offset * sunset + amplitude * np.sin(sunset))

    def integrate(time: Any) -> Any:
        angle = at_midnight + time * _RADIANS_PER_HOUR
        days = np.rint(angle / (2 * np.pi))
        daylight_angle = np.clip(angle - 2 * np.pi * days, -sunset, sunset)
        return days * daily_integral + offset * daylight_angle + amplitude * np.sin(daylight_angle)

    return np.maximum(integrate(hour + hours) - integrate(hour), 0) / (hours * _RADIANS_PER_HOUR)


def _compute_diurnal_cycle(latitude: Any, longitude: Any, year_fraction: Any) -> tuple[Any, Any, Any]:
    """Return the offset and amplitude of cos(zenith) in cos(hour angle), and the hour angle at 0 UTC."""
    declination = _evaluate_fourier_series(_DECLINATION, year_fraction)
    lat = latitude * (np.pi / 180)
    amplitude = np.maximum(np.cos(lat), 1e-12) * np.cos(declination)
    at_greenwich = _evaluate_fourier_series(_EQUATION_OF_TIME, year_fraction) - np.pi
    return np.sin(lat) * np.sin(declination), amplitude, at_greenwich + longitude * (np.pi / 180)


def _evaluate_fourier_series(coefficients: tuple[Any, ...], year_fraction: Any) -> Any:
    mean, *harmonics = coefficients
    angle = 2 * np.pi * year_fraction
    return mean + sum(a * np.cos(k * angle) + b * np.sin(k * angle) for k, (a, b) in enumerate(harmonics, 1))
