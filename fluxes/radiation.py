"""Net surface radiation in W m-2, positive downward. The functions work in kernels and on NumPy arrays."""

from fluxes.constants import STEFAN_BOLTZMANN
from fluxes.jit import compile_inline
from fluxes.simd import Real


@compile_inline
def compute_net_shortwave(shortwave_down: Real, albedo: Real) -> Real:
    return (1.0 - albedo) * shortwave_down


@compile_inline
def compute_net_longwave(longwave_down: Real, temperature: Real, emissivity: float) -> Real:
    squared = temperature * temperature
    return emissivity * (longwave_down - STEFAN_BOLTZMANN * squared * squared)


@compile_inline
def compute_longwave_derivative(temperature: Real, emissivity: float) -> Real:
    """Return the derivative of net longwave with respect to surface temperature, in W m-2 K-1."""
    return -4 * emissivity * STEFAN_BOLTZMANN * temperature * temperature * temperature
