"""Thermodynamics of moist air. The functions work in kernels and on NumPy arrays, in SI units."""

from fluxes.constants import TRIPLE_POINT, VAPOUR_MASS_RATIO
from fluxes.elementary import exp
from fluxes.jit import compile_inline
from fluxes.simd import Real

SALT_FACTOR = 0.98  # salt lowers the vapour pressure over the sea


@compile_inline
def compute_saturation_pressure(temperature: Real, pressure: Real) -> Real:
    """Return the vapour pressure over pure water in Pa: Buck (2012), as AirSeaFluxCode evaluates it."""
    celsius = temperature - TRIPLE_POINT
    enhancement = 1.00072 + 3.2e-8 * pressure + 5.9e-10 * temperature * temperature
    return 611.21 * enhancement * exp((18.678 - celsius * (1 / 234.5)) * celsius / (257.14 + celsius))


@compile_inline
def compute_specific_humidity(vapour_pressure: Real, pressure: Real) -> Real:
    """Return the specific humidity in kg kg-1."""
    return VAPOUR_MASS_RATIO * vapour_pressure / (pressure - (1 - VAPOUR_MASS_RATIO) * vapour_pressure)


@compile_inline
def compute_surface_humidity(temperature: Real, pressure: Real) -> Real:
    """Return the saturation specific humidity over sea water in kg kg-1."""
    return compute_specific_humidity(
        SALT_FACTOR * compute_saturation_pressure(temperature, pressure), pressure
    )


@compile_inline
def compute_vaporisation_heat(sea_temperature: Real) -> Real:
    """Return the latent heat of vaporisation in J kg-1."""
    return 2.501e6 - 2370.0 * (sea_temperature - TRIPLE_POINT)


@compile_inline
def compute_evaporation(latent_heat: Real, sea_temperature: Real) -> Real:
    """Convert a latent heat flux (W m-2, positive downward) to evaporation (kg m-2 s-1, upward)."""
    return -latent_heat / compute_vaporisation_heat(sea_temperature)


@compile_inline
def compute_air_viscosity(temperature: Real) -> Real:
    """Return the kinematic viscosity in m2 s-1."""
    celsius = temperature - TRIPLE_POINT
    return 1.326e-5 * (1.0 + celsius * (6.542e-3 + celsius * (8.301e-6 - celsius * 4.84e-9)))
