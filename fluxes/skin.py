"""The cool skin and the diurnal warm layer.

The equations are those of Fairall et al. (1996) and Zeng and Beljaars (2005), in the form and with the
coefficients of the ECMWF scheme in NEMO 5.0. Heat is positive downward, and `friction` is u* in the water.
"""

import math

from fluxes.constants import GRAVITY, SEA_WATER_DENSITY, SEA_WATER_HEAT_CAPACITY, VON_KARMAN, ZERO_CELSIUS
from fluxes.elementary import cbrt, exp, log
from fluxes.jit import compile_inline
from fluxes.simd import Real, maximum, minimum, sqrt, where

CONDUCTIVITY = 0.6  # W m-1 K-1
_VISCOSITY = 1e-6  # m2 s-1
_VOLUMETRIC_HEAT_CAPACITY = SEA_WATER_DENSITY * SEA_WATER_HEAT_CAPACITY
_FRICTION_RATIO = math.sqrt(1.2 / SEA_WATER_DENSITY)
_SAUNDERS = 16 * GRAVITY * _VOLUMETRIC_HEAT_CAPACITY * _VISCOSITY**3 / CONDUCTIVITY**2

_DEPTH = 3.0  # m, of the warm layer
_SHAPE = 0.5  # exponent of its temperature profile
_LANGMUIR_MIXING = 0.3 ** (-2 / 3)
WARM_LAYER_ABSORPTION = 1 - sum(
    fraction * math.exp(-extinction * _DEPTH)
    for fraction, extinction in ((0.28, 71.5), (0.27, 2.8), (0.45, 0.07))
)
# s. The warm layer is diagnostic: insolation from sunrise to noon equals about four hours at the noon value.
_HEATING_TIME = 4 * 3600.0


@compile_inline
def compute_water_friction_velocity(air_friction: Real) -> Real:
    return _FRICTION_RATIO * maximum(air_friction, 1e-4)


@compile_inline
def compute_thermal_expansion(sea_temperature: Real) -> Real:
    """Return the thermal expansion coefficient of sea water in K-1."""
    return 2.1e-5 * exp(0.79 * log(maximum(sea_temperature - (ZERO_CELSIUS - 3.2), 1e-6)))


@compile_inline
def compute_skin_absorption(thickness: Real) -> Real:
    """Return the fraction of net shortwave that is absorbed in a skin of `thickness` m."""
    fraction = 0.065 + 11.0 * thickness - 6.6e-5 / thickness * (1.0 - exp(thickness * (-1 / 8e-4)))
    return maximum(fraction, 0.01)


@compile_inline
def compute_skin_thickness(heat: Real, friction: Real, expansion: Real) -> Real:
    """Return the viscous sublayer's thickness in m. Shear reduces it, as does convection if `heat` < 0."""
    squared = friction * friction
    root = sqrt(maximum(-_SAUNDERS * expansion * heat, 0.0)) / squared
    thickness = 6 * _VISCOSITY / (friction * cbrt(1.0 + root * sqrt(root)))
    return where(heat < 0.0, thickness, minimum(thickness, 0.007))


@compile_inline
def compute_warm_layer_response(heat: Real, friction: Real, expansion: Real) -> Real:
    """Return the warming per unit of `heat`, in K per W m-2, after `_HEATING_TIME` from zero."""
    buoyancy = (GRAVITY / _VOLUMETRIC_HEAT_CAPACITY) * expansion * maximum(heat, 0.0)
    zeta = minimum(_DEPTH * VON_KARMAN * buoyancy / (friction * friction * friction), 1e6)
    stability = 1.0 + zeta * (5.0 + 4.0 * zeta) / (1.0 + zeta * (3.0 + 0.25 * zeta))
    mixing_rate = ((_SHAPE + 1) * VON_KARMAN * _LANGMUIR_MIXING / _DEPTH) * friction / stability
    heating_rate = (_SHAPE + 1) / (_SHAPE * _DEPTH * _VOLUMETRIC_HEAT_CAPACITY)
    return where(heat > 0.0, heating_rate * (1.0 - exp(-_HEATING_TIME * mixing_rate)) / mixing_rate, 0.0)
