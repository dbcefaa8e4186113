"""The meaning of a perturbation's prescribed numbers, and constants with units."""

import re
from dataclasses import dataclass

import numpy as np

from seamline.errors import SetupError
from seamline.fields import Array
from seamline.io.units import Conversion, find_conversion

_NUMBER_WITH_UNITS = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*(.*)", re.IGNORECASE)
_EXAMPLE_UNITS = {
    "kg m-2 s-1": "mm/day or kg m-2 s-1",
    "K": "K or degC",
    "1": "% or a fraction",
    "W": "PW, TW or W",
    "kg s-1": "Sv, Gt/yr or kg s-1",
}


@dataclass(frozen=True)
class AmountSpec:
    """What a constant or a file must hold."""

    units: str
    valid_range: tuple[float, float] = (-np.inf, np.inf)
    quantities: tuple[str, ...] = ("",)  # by component: keys of `QUANTITIES`, or ""
    is_difference: bool = False  # if so, a unit conversion has no offset
    is_flux: bool = False

    @property
    def example_units(self) -> str:
        return _EXAMPLE_UNITS.get(self.units, self.units)

    def find_conversion(self, units: str, subject: str) -> Conversion:
        """Return the conversion from `units`. `subject` names their origin in the error message."""
        try:
            conversion = find_conversion(units, self.units)
            if conversion.is_accumulated:
                raise ValueError(f"its units '{units}' are a sum over time, not a rate")
        except ValueError as error:
            raise SetupError(f"{subject}: {error}.", f"Give it in {self.example_units}.") from None
        return Conversion(conversion.scale) if self.is_difference else conversion

    def parse_constant(self, key: str, texts: list[str]) -> Array:
        """Parse a number with units for each component. The result has the shape (component, 1)."""
        if len(texts) != len(self.quantities):
            raise SetupError(
                f"{key}={texts} has {len(texts)} components, expected {len(self.quantities)}.",
                "Give stress as [eastward, northward], and any other field as one value.",
            )
        values = []
        for text in texts:
            subject = f"{key}={text!r}"
            if not (match := _NUMBER_WITH_UNITS.fullmatch(text.strip().replace("\N{MINUS SIGN}", "-"))):
                raise SetupError(
                    f"{subject} is not a number with units.", f"Give it in {self.example_units}."
                )
            number = float(match[1])
            conversion = self.find_conversion(match[2] or ("" if number else self.units), subject)
            values.append([number * conversion.scale + conversion.offset])
            self.check_range(np.array(values[-1]), subject)
        return np.array(values)

    def check_range(self, values: Array, subject: str) -> None:
        low, high = self.valid_range
        if len(invalid := values[~(np.isfinite(values) & (low <= values) & (values <= high))]):
            units = "" if self.units == "1" else f" {self.units}"
            raise SetupError(
                f"{subject} gives {invalid[abs(invalid).argmax()]:.4g}{units}, outside {low:g} to {high:g}.",
                "Check its size and units."
                + (" It must be a difference, not a full value." * (self.is_difference and not self.is_flux)),
            )
