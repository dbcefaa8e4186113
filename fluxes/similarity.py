"""The ECMWF Monin-Obukhov profiles of wind and temperature over the sea.

`zeta` is height divided by the Obukhov length. Each function returns the profile ln(z / z0) - psi(zeta) and
its derivative with respect to ln|zeta|, phi - 1. Unstable air follows Businger and Dyer, and stable air
Beljaars and Holtslag. The logarithmic part of the unstable psi is merged into ln(z / z0).
"""

import math

from fluxes.elementary import arctan, exp, log
from fluxes.jit import compile_inline
from fluxes.simd import Real, maximum, minimum, sqrt, where

_B, _C, _D = 2 / 3, 5.0, 0.35
# The log law has no solution where the roughness length approaches the measurement height.
MIN_PROFILE = 2.5


@compile_inline
def _compute_stable_term(zeta: Real) -> tuple[Real, Real]:
    """Return the exponential term of -psi in stable air, common to wind and heat, and its derivative."""
    decay = _B * exp(-_D * zeta)
    return (zeta - _C / _D) * decay + _B * _C / _D, (1 + _C - _D * zeta) * decay


@compile_inline
def compute_wind_profile(height_over_roughness: Real, zeta: Real) -> tuple[Real, Real]:
    stable = maximum(zeta, 0.0)
    term, term_slope = _compute_stable_term(stable)
    x_squared = sqrt(1.0 - 16.0 * minimum(zeta, 0.0))
    x = sqrt(x_squared)
    logarithms = log(8.0 * height_over_roughness / ((1.0 + x) * (1.0 + x) * (1.0 + x_squared)))
    profile = logarithms + where(zeta < 0.0, 2.0 * arctan(x) - math.pi / 2, stable + term)
    return maximum(profile, MIN_PROFILE), 1.0 / x - 1.0 + stable * (1.0 + term_slope)


@compile_inline
def compute_heat_profile(height_over_roughness: Real, zeta: Real) -> tuple[Real, Real]:
    stable = maximum(zeta, 0.0)
    term, term_slope = _compute_stable_term(stable)
    base = 1.0 + where(zeta < 0.0, -16.0 * zeta, (2 / 3) * zeta)
    root = sqrt(base)
    logarithms = log(height_over_roughness * where(zeta < 0.0, 4.0 / ((1.0 + root) * (1.0 + root)), 1.0))
    profile = logarithms + where(zeta < 0.0, 0.0, base * root - 1.0 + term)
    slope = where(zeta < 0.0, 1.0 / root - 1.0, stable * (root + term_slope))
    return maximum(profile, MIN_PROFILE), slope
