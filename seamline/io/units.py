"""Unit conversion.

This is a table and not Pint or UDUNITS: both read `C` as coulomb, reject spellings such as `(0 - 1)` and
`m of water equivalent`, and Pint's registry adds 0.6 s to start-up.
"""

import re
from dataclasses import dataclass
from functools import cache

import numpy as np

from fluxes.constants import ZERO_CELSIUS
from seamline.fields import Array


@dataclass(frozen=True)
class Conversion:
    """converted = stored * scale + offset"""

    scale: float = 1.0
    offset: float = 0.0
    is_accumulated: bool = False  # the result must still be divided by the accumulation period in seconds


_IDENTITY = Conversion()
_DEGREES = r"(deg(rees?)?|°)?"
_KELVIN, _CELSIUS, _FAHRENHEIT = (
    _DEGREES + name for name in ("k(elvins?)?", "c(elsius|entigrade)?", "f(ahrenheit)?")
)
_PERCENT, _FRACTION = "%|percent", r"|1|-|~|fraction|0-1|\[0,1\]|dimensionless|unitless"
_PER_M2 = "(m-2|/m2)"
_PER_SECOND, _PER_HOUR, _PER_DAY, _PER_YEAR = (
    f"(({unit})-1|(/|per)?({unit}))" for unit in ("s|sec|second", "h|hr|hour", "d|day", "yr|year")
)
_YEAR = 365.25 * 86400  # s
_WATER_MM = f"(mm|kg{_PER_M2})"
# By target unit, the source spellings in lower case and without separators.
_CONVERSIONS: dict[str, dict[str, Conversion]] = {
    "K": {
        _KELVIN: _IDENTITY,
        _CELSIUS: Conversion(1, ZERO_CELSIUS),
        _FAHRENHEIT: Conversion(5 / 9, ZERO_CELSIUS - 160 / 9),
    },
    "degC": {
        _KELVIN: Conversion(1, -ZERO_CELSIUS),
        _CELSIUS: _IDENTITY,
        _FAHRENHEIT: Conversion(5 / 9, -160 / 9),
    },
    "1": {_FRACTION: _IDENTITY, _PERCENT: Conversion(0.01)},
    "%": {_PERCENT: _IDENTITY, _FRACTION: Conversion(100)},
    "m": {"m|met(er|re)s?": _IDENTITY, "cm|centimet(er|re)s?": Conversion(0.01), "mm": Conversion(1e-3)},
    "m2": {"m2": _IDENTITY, "km2": Conversion(1e6), "cm2": Conversion(1e-4)},
    "Pa": {"pa|pascals?": _IDENTITY, "hpa|mb|mbar|millibars?": Conversion(100)},
    "m s-1": {"m(s-1|/s|/sec)": _IDENTITY, "(cm|centimet(er|re)s?)(s-1|/s|/sec)": Conversion(0.01)},
    "kg kg-1": {"kg(kg-1|/kg)|1": _IDENTITY, "g(kg-1|/kg)": Conversion(1e-3)},
    "1e-3": {"1e-0?3|0001|psu|pss(-?78)?|ppt|g(kg-1|/kg)": _IDENTITY},
    "W m-2": {f"w(atts?)?{_PER_M2}": _IDENTITY, f"j{_PER_M2}|wm-2s": Conversion(is_accumulated=True)},
    "N m-2": {
        f"pa|n{_PER_M2}": _IDENTITY,
        "dyne?/cm2": Conversion(0.1),
        f"n{_PER_M2}s": Conversion(is_accumulated=True),
    },
    "kg m-2": {_WATER_MM: _IDENTITY},
    "kg m-2 s-1": {
        _WATER_MM + _PER_SECOND: _IDENTITY,
        _WATER_MM + _PER_HOUR: Conversion(1 / 3600),
        _WATER_MM + _PER_DAY: Conversion(1 / 86400),
        _WATER_MM + _PER_YEAR: Conversion(1 / _YEAR),
        "m" + _PER_YEAR: Conversion(1000 / _YEAR),
        "m(s-1|/s|/sec)": Conversion(1000),
        _WATER_MM: Conversion(is_accumulated=True),
        "m(ofwaterequivalent)?": Conversion(1000, is_accumulated=True),
    },
    "W": {"w(atts?)?": _IDENTITY, "gw": Conversion(1e9), "tw": Conversion(1e12), "pw": Conversion(1e15)},
    "kg s-1": {  # of fresh water, at 1000 kg m-3
        "kg" + _PER_SECOND: _IDENTITY,
        "m3" + _PER_SECOND: Conversion(1e3),
        "sv|sverdrups?": Conversion(1e9),
        "msv": Conversion(1e6),
        "(gt|km3)" + _PER_YEAR: Conversion(1e12 / _YEAR),
    },
    "W m-2 K-1": {f"w({_PER_M2}((k|degc|°c)-1|/(k|degc|°c))|/m2k)": _IDENTITY},
}
_SI_UNITS = ("K", "1", "Pa", "kg kg-1", "m s-1", "kg m-2 s-1")
_SUPERSCRIPTS = str.maketrans("⁻−¹²³", "--123")  # noqa: RUF001 (Unicode's minus sign)


@cache
def _match_units(units: str, target_units: str) -> Conversion | None:
    spelling = re.sub(r"[\s_*^.·()]", "", units.lower().translate(_SUPERSCRIPTS))
    conversions = _CONVERSIONS[target_units]
    return next((conversions[pattern] for pattern in conversions if re.fullmatch(pattern, spelling)), None)


def find_conversion(units: str, target_units: str) -> Conversion:
    """Return the conversion from a file's `units` attribute. Raises ValueError if there is none."""
    if conversion := _match_units(units, target_units):
        return conversion
    raise ValueError(
        f"its units '{units}' cannot be converted to {target_units}" if units else "it has no units"
    )


def find_conversion_between(units: str, other_units: str) -> Conversion:
    """Like `find_conversion`, to the `units` attribute of another file."""
    for target in _CONVERSIONS:
        first, second = _match_units(units, target), _match_units(other_units, target)
        if first and second and first.is_accumulated == second.is_accumulated:
            return Conversion(first.scale / second.scale, (first.offset - second.offset) / second.scale)
    if units.lower().split() != other_units.lower().split():
        raise ValueError(f"its units '{units}' cannot be converted to {other_units}")
    return _IDENTITY


def convert_to_si(values: Array, units: str) -> Array:
    """Convert a variable whose quantity is unknown. Other units pass unchanged, for the caller to validate."""
    conversion = next(filter(None, (_match_units(units, target) for target in _SI_UNITS)), _IDENTITY)
    if conversion == _IDENTITY or conversion.is_accumulated:
        return values
    return np.asarray(values, np.float64) * conversion.scale + conversion.offset
