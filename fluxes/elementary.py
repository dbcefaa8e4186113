"""Vectorised elementary functions, in place of scalar libm calls.

Called from Python they are NumPy's. On a `SimdVector` each reduces its argument and sums a Taylor series,
accurate to a few ULP in float32 and float64.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import overload

from fluxes.simd import (
    Real,
    compute_power_of_two,
    evaluate_polynomial,
    maximum,
    round_log2,
    round_to_integer,
    where,
)

_LN2 = math.log(2)
_LN2_HEAD = 0.693359375  # few significant bits, so that its integer multiples are exact
_LN2_TAIL = -2.1219444005469057e-4
_EXP = tuple(1 / math.factorial(k) for k in range(14))
_TWICE_ARTANH = tuple(2 / (2 * k + 1) for k in range(11))
_ARCTAN = tuple((-1) ** k / (2 * k + 1) for k in range(20))
_SIN = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(11))


def _use_outside_kernels(numpy_function: Callable[[Real], Real]) -> Callable[[Any], Callable[[Real], Real]]:
    def decorate(vectorized: Callable[[Real], Real]) -> Callable[[Real], Real]:
        def dispatch(x: Real) -> Real:
            return numpy_function(x)

        overload(dispatch, jit_options={"forceinline": True}, strict=False)(lambda x: vectorized)
        dispatch.__wrapped__ = vectorized  # type: ignore[attr-defined]
        return dispatch

    return decorate


@_use_outside_kernels(np.exp)
def exp(x: Real) -> Real:
    """Valid for x < 80. Saturates at exp(-60), which avoids slow subnormal products."""
    x = maximum(x, -60.0)
    n = round_to_integer(x * (1 / _LN2))
    return evaluate_polynomial(x - n * _LN2_HEAD - n * _LN2_TAIL, _EXP, 7) * compute_power_of_two(n)


@_use_outside_kernels(np.log)
def log(x: Real) -> Real:
    """Valid for x from 1e-37 to 1e37."""
    n = round_log2(x)
    scale = compute_power_of_two(n)
    s = (x - scale) / (x + scale)
    return s * evaluate_polynomial(s * s, _TWICE_ARTANH, 4) + n * _LN2


@_use_outside_kernels(np.cbrt)
def cbrt(x: Real) -> Real:
    """Valid for x from 1e-37 to 1e37."""
    return exp(log(x) * (1 / 3))


@_use_outside_kernels(np.arctan)
def arctan(x: Real) -> Real:
    """Valid for x of at least 1/2."""
    large = x > 1 + math.sqrt(2)
    t = where(large, -1.0, x - 1.0) / where(large, x, x + 1.0)
    angle = t * evaluate_polynomial(t * t, _ARCTAN, 7) + math.pi / 4
    return where(large, angle + math.pi / 4, angle)


@_use_outside_kernels(np.sin)
def sin(x: Real) -> Real:
    """Valid for x from -pi/2 to pi/2."""
    return x * evaluate_polynomial(x * x, _SIN, 6)
