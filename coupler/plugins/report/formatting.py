"""Units, numbers and labels as the page displays them."""

import re

_SYMBOLS = {"degC": "°C", "1e-3": "‰", "1e6 km2": "million km²", "1e3 km3": "thousand km³"}
_SUPERSCRIPTS = str.maketrans("-123", "⁻¹²³")


def format_units(units: str) -> str:
    """Convert a UDUNITS string to display form, such as "W m-2" to "W m⁻²"."""
    for plain, symbol in _SYMBOLS.items():
        units = units.replace(plain, symbol)
    return re.sub(r"(?<=[a-zA-Z])-?[123]\b", lambda power: power[0].translate(_SUPERSCRIPTS), units)


def get_difference_units(units: str) -> str:
    return "K" if units == "degC" else units


def count_decimals(value: float, digits: int) -> int:
    """Return the decimal position of the last of `digits` significant digits of `value`. -1 is the tens."""
    return digits - 1 - int(f"{value:.{digits - 1}e}".partition("e")[2] or 0)


def format_fixed(value: float, decimals: int, sign: str = "") -> str:
    return f"{round(value, decimals):{sign}z.{max(decimals, 0)}f}"


def format_number(value: float, digits: int = 3, sign: str = "") -> str:
    """Round to `digits` significant digits. Only very small and very large values get an exponent."""
    if not 1e-4 <= abs(value) < 1e7:
        return f"{value:{sign}z.{min(digits, 2)}g}"
    return format_fixed(value, count_decimals(value, digits), sign)


def format_estimate(value: float, margin: float | None, sign: str = "") -> str:
    """Round to the second significant digit of `margin`, but no finer than the fifth of `value` or than 1e-5."""
    if margin is None:
        return format_number(value, 3, sign)
    decimals = count_decimals(max(margin, abs(value) / 1000, 1e-4), 2)
    return f"{format_fixed(value, decimals, sign)} ± {format_fixed(max(margin, 10**-decimals), decimals)}"


def format_bias(bias: float, rms: float) -> tuple[str, str]:
    """Round both to the third significant digit of `rms`, but to at most four decimals."""
    decimals = count_decimals(max(rms, 0.01), 3)
    return format_fixed(bias, decimals, "+"), format_fixed(rms, decimals)


def truncate_label(label: str, length: int = 34) -> str:
    return label if len(label) <= length else f"{label[: length // 2]}…{label[1 - length // 2 :]}"
