"""The snow rule and the coastal rule of the ACE2-NEMO paper, and that rule's restriction to thick ice."""

from typing import Any

from fluxes.arguments import apply_pointwise
from fluxes.constants import COASTAL_ICE_LIMIT, SNOW_TEMPERATURE
from fluxes.jit import compile_inline
from fluxes.simd import Real, maximum, minimum, where

COASTAL_ONSET_WIDTH = 0.4  # of the threshold thickness


@compile_inline
def compute_snowfall(precipitation: Real, air_temperature: Real, threshold: Real) -> Real:
    """Apply the snow rule, in kernels or on NumPy arrays. The product with 0 propagates NaN."""
    return where(air_temperature <= threshold, precipitation, 0.0) + 0.0 * (precipitation + air_temperature)


@compile_inline
def compute_coastal_heat_factor(ice_fraction: Real, coastal: Real, ice_limit: Real) -> Real:
    """Return the coastal rule as a factor of 0 or 1, in kernels or on arrays. `coastal` is 0 or 1."""
    return 1.0 - where(ice_fraction > ice_limit, coastal, 0.0 * ice_fraction)


@compile_inline
def compute_coastal_onset(ice_volume: Real, threshold: float) -> Real:
    """Return a smoothstep from 0 at `threshold` to 1 at 1.4 times that. Both arguments are in m per area."""
    excess = minimum(maximum((ice_volume - threshold) / (COASTAL_ONSET_WIDTH * threshold), 0.0), 1.0)
    return excess * excess * (3.0 - 2.0 * excess)


def rain_and_snow(
    *, precipitation: Any, air_temperature: Any, threshold: float = SNOW_TEMPERATURE
) -> tuple[Any, Any]:
    """Split precipitation (kg/m2/s): it is all snow where the air is at or below `threshold` (K)."""

    def compute(total: Any, *temperatures: Any) -> tuple[Any, Any]:
        snow = compute_snowfall(total, *temperatures)
        return total - snow, snow

    rain, snow = apply_pointwise(
        compute,
        {"rain": "kg m-2 s-1", "snow": "kg m-2 s-1"},
        precipitation=precipitation,
        air_temperature=air_temperature,
        threshold=threshold,
    )
    return rain, snow


def coastal_rule(*, heat: Any, ice_fraction: Any, coastal: Any, ice_limit: float = COASTAL_ICE_LIMIT) -> Any:
    """Set `heat` (W m-2) to 0 in `coastal` cells where `ice_fraction` exceeds `ice_limit`."""
    return apply_pointwise(
        lambda flux, *others: [flux * compute_coastal_heat_factor(*others)],
        {"heat": "W m-2"},
        heat=heat,
        ice_fraction=ice_fraction,
        coastal=coastal,
        ice_limit=ice_limit,
    )[0]
