"""Checks of each record for undeclared missing values, wrong units and wrong signs."""

from math import pi
from typing import Any

import numpy as np

from fluxes.constants import EARTH_RADIUS
from seamline.errors import SetupError
from seamline.fields import Array
from seamline.io.reader import FileVariable
from seamline.io.units import Conversion
from seamline.io.variables import Quantity

# Stored values that mean "missing" if they are outside the quantity's typical_range.
_MAGNITUDES = np.array(
    [9.99, 99, 99.9, 99.99, 999, 999.9, 999.99, 9999, 9999.9, 9999.99, 99999, 32767, 32768]
)
SENTINELS = np.r_[_MAGNITUDES, -_MAGNITUDES, -9, -1000, 0]
_MIN_HUGE_SENTINEL = 1e19  # 1e20, -1e30, 9.97e36 and the like
_MAX_FLAG_COUNT = (
    10  # more distinct values outside valid_range, in 1 % of the cells, suggest a stale attribute
)
_MIN_COASTAL_JUMP = 10  # K between adjacent cells; at sea, no front beside 0 degC is as sharp
_SAMPLE_SIDE = 48  # rows and columns from which a global mean is estimated
_EARTH_AREA = 4 * pi * EARTH_RADIUS**2


def mask_sentinels(
    stored: Array, quantity: Quantity, conversion: Conversion, variable: FileVariable
) -> Array:
    """Set undeclared missing values to NaN, in place, and return their distinct values.

    Args:
        stored: One record in the file's units, with x as its last axis.
        quantity: Its quantity. A value within `typical_range` is data, whatever the attributes say, because
            a unit conversion leaves `valid_range` stale. The exception is 0 degC on land.
        conversion: From the file's units to the quantity's.
        variable: Its `flag_values` and valid range are used.
    """
    low, high = sorted((limit - conversion.offset) / conversion.scale for limit in quantity.typical_range)
    minimum, maximum = _compute_extremes(stored)
    masked = stored[:0].ravel()
    if minimum < low or maximum > high:
        is_atypical = (stored < low) | (stored > high)
        atypical = stored[is_atypical]
        is_sentinel = _is_sentinel(atypical, variable, stored.size)
        masked = np.unique(atypical[is_sentinel])
        atypical[is_sentinel] = np.nan
        stored[is_atypical] = atypical
    if quantity.units == "degC" and not conversion.offset and minimum <= 0 and _has_zeros_on_land(stored):
        stored[stored == 0] = np.nan
        masked = np.r_[masked, 0]
    return masked


def mask_outlying_sentinels(values: Array) -> Array:
    """Return float64 `values` of an unknown quantity, with NaN for sentinels far outside the range of the others."""
    values = np.where(abs(values) > _MIN_HUGE_SENTINEL, np.nan, values).astype(float)
    is_sentinel = np.isclose(values[..., None], SENTINELS[SENTINELS != 0], rtol=1e-6, atol=0).any(axis=-1)
    if np.isfinite(values[~is_sentinel]).any():
        low, high = _compute_extremes(values[~is_sentinel])
        values[is_sentinel & (abs(values - (low + high) / 2) > high - low)] = np.nan
    return values


def _compute_extremes(values: Array) -> tuple[float, float]:
    return float(np.fmin.reduce(values, axis=None)), float(np.fmax.reduce(values, axis=None))


def _is_sentinel(values: Array, variable: FileVariable, cell_count: int) -> Array:
    attributes = variable.attributes

    def read_unpacked(name: str, default: Any) -> Array:
        numbers = np.ravel(attributes.get(name, default))
        if (
            numbers.dtype.kind in "iu"
        ):  # floating-point limits of packed data, as in NCEP's files, are unpacked
            return numbers * attributes.get("scale_factor", 1) + attributes.get("add_offset", 0)
        return numbers if numbers.dtype.kind == "f" else np.ravel(default)

    distinct, inverse = np.unique(values, return_inverse=True)
    flags = np.r_[SENTINELS, read_unpacked("flag_values", ())]
    is_sentinel = np.isclose(distinct[:, None], flags, rtol=1e-6, atol=0).any(axis=1)
    is_sentinel |= abs(distinct) > _MIN_HUGE_SENTINEL
    limits = read_unpacked("valid_range", (-np.inf, np.inf))
    low, high = read_unpacked("valid_min", limits.min())[0], read_unpacked("valid_max", limits.max())[0]
    is_invalid = ((distinct < low) | (distinct > high)) & (low < high)  # IOIPSL writes an empty range
    if is_invalid.sum() <= _MAX_FLAG_COUNT or is_invalid[inverse].sum() < 0.01 * cell_count:
        is_sentinel |= is_invalid
    return is_sentinel[inverse]


def _has_zeros_on_land(temperature: Array) -> bool:
    is_zero = temperature == 0
    if np.count_nonzero(is_zero) < 0.002 * is_zero.size:
        return False
    is_warm = temperature > _MIN_COASTAL_JUMP
    return bool((is_zero[..., 1:] & is_warm[..., :-1]).any() or (is_zero[..., :-1] & is_warm[..., 1:]).any())


def validate_record(
    values: Array, quantity: Quantity, variable: FileVariable, record: int, area: Array | None = None
) -> None:
    """Raise SetupError unless `values`, in the quantity's units and sign, are physically possible.

    Args:
        values: One record, after `mask_sentinels`.
        quantity: Holds the ranges.
        variable: For the error message.
        record: For the error message.
        area: Cell areas in m2, (y, x). With them, a field that covers much of the globe is also checked for
            a reversed sign, and for values that are far too small.
    """
    if fault := _find_range_fault(values, quantity) or (
        area is not None and values.ndim == 2 and _find_global_fault(values, quantity, area)
    ):
        raise SetupError(
            f"With units='{variable.units}', {variable.describe_record(record)} {fault}.",
            "Correct its attributes `units`, `positive` and `_FillValue`, and give full values, not anomalies.",
        )


def _find_range_fault(values: Array, quantity: Quantity) -> str | None:
    minimum, maximum = _compute_extremes(values)
    low, high = quantity.mean_range
    if (minimum < low or maximum > high) and not low <= (mean := np.nanmean(values, dtype=float)) <= high:
        return f"has a mean of {mean:.4g} {quantity.units}, outside {low:g} to {high:g}"
    low, high = quantity.valid_range
    if minimum < low or maximum > high:
        return f"reaches {minimum if minimum < low else maximum:.4g} {quantity.units}, outside {low:g} to {high:g}"
    return None


def _find_global_fault(values: Array, quantity: Quantity, area: Array) -> str | None:
    if quantity.units == "%":
        # Fractions peak near 1. The area excludes a regional sea, whose ice can pass through 1 %.
        is_fraction = 0.8 < (maximum := _compute_extremes(values)[1]) < 1.01
        if is_fraction and area[np.isfinite(values)].sum() > 0.05 * _EARTH_AREA:
            return f"reaches only {maximum:.3g} %, as a fraction would"
    if not quantity.global_mean_range:
        return None
    sample = tuple(slice(None, None, max(size // _SAMPLE_SIDE, 1)) for size in area.shape)
    is_present = np.isfinite(values[sample])
    weights = area[sample][is_present]
    if weights.sum() * area.size / is_present.size < 0.5 * _EARTH_AREA:
        return None
    low, high = quantity.global_mean_range
    mean = np.average(values[sample][is_present], weights=weights)
    if mean == 0 or low <= mean <= high:  # a model's initial state has zero fluxes
        return None
    direction = f" {quantity.positive}ward" if quantity.positive else ""
    return f"has a global mean of {mean:.4g} {quantity.units}{direction}, outside {low:g} to {high:g}"
