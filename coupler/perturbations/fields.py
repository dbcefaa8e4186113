"""The five fields that a perturbation can change, and how a change enters the exchanged fields.

Values have the shape (part, component, wet_cell_count). The parts are open water and ice, or the whole cell.
The components are eastward and northward for stress, and there is one otherwise.
"""

from dataclasses import dataclass

import numpy as np

from coupler.perturbations.amounts import AmountSpec
from fluxes.constants import ZERO_CELSIUS
from seamline.fields import Array, Fields

FREEZING_TEMPERATURE = ZERO_CELSIUS - 1.8  # K


@dataclass(frozen=True)
class PerturbedField:
    """A field with SI units. Fluxes are positive into the ocean."""

    units: str
    output_names: tuple[str, ...]  # by component
    quantities: tuple[str, ...]  # by component: the keys of `QUANTITIES` that hold it in files
    terms: tuple[tuple[dict[str, int], ...], ...]  # by part and component; the first key takes the change
    valid_range: tuple[float, float]  # of a prescribed value
    difference_range: tuple[float, float]  # of a prescribed difference
    is_flux: bool = True
    total_units: str = ""  # of its area integral, if that is a budget term
    display_total: tuple[str, float] = ("", 1)  # the units in which an integral is shown, and their size

    def get_amount_spec(self, is_difference: bool) -> AmountSpec:
        valid_range = self.difference_range if is_difference else self.valid_range
        return AmountSpec(self.units, valid_range, self.quantities, is_difference, self.is_flux)

    def read_values(self, fields: Fields) -> Array:
        return np.array(
            [
                [sum(sign * fields[name].astype(float) for name, sign in terms.items()) for terms in part]
                for part in self.terms
            ]
        )

    def average_parts(self, values: Array, ice_fraction: Array) -> Array:
        """Return the mean per area of ocean, of shape (component, wet_cell_count)."""
        return np.asarray(values[0] + ice_fraction * (values[-1] - values[0]))

    def compute_archived_values(self, values: Array, ice_fraction: Array) -> Array:
        """Return `values` as the output variables `quantities` define them."""
        return self.average_parts(values, ice_fraction)

    def apply_change(self, fields: Fields, change: Array) -> None:
        """Add `change` to `fields` in place."""
        for part, part_change in zip(self.terms, change, strict=True):
            for terms, component_change in zip(part, part_change, strict=True):
                _add_in_place(fields[next(iter(terms))], component_change)


def _add_in_place(values: Array, change: Array) -> None:
    np.add(values, change, out=values, where=change != 0, casting="same_kind")  # -0.0 + 0.0 is not -0.0


class _Freshwater(PerturbedField):
    def apply_change(self, fields: Fields, change: Array) -> None:
        """Rain cannot be negative, so a loss is evaporation."""
        _add_in_place(fields["rain"], np.maximum(change[0, 0], 0))
        _add_in_place(fields["evaporation"], np.maximum(-change[0, 0], 0))


class _Stress(PerturbedField):
    def compute_archived_values(self, values: Array, ice_fraction: Array) -> Array:
        return np.asarray(values[0])

    def apply_change(self, fields: Fields, change: Array) -> None:
        """The modulus changes with the magnitude of the vector, and so keeps its contribution from gusts."""
        before, modulus = self.read_values(fields)[0], fields["stress_modulus_water"]
        super().apply_change(fields, change)
        _add_in_place(modulus, np.maximum(np.hypot(*(before + change[0])) - np.hypot(*before), -modulus))


class _SeaTemperature(PerturbedField):
    def apply_change(self, fields: Fields, change: Array) -> None:
        limit = np.minimum(FREEZING_TEMPERATURE - fields["sea_temperature"].astype(float), 0)
        super().apply_change(fields, np.maximum(change, limit))


class _IceFraction(PerturbedField):
    def apply_change(self, fields: Fields, change: Array) -> None:
        fraction = fields["ice_fraction"].astype(float)
        super().apply_change(fields, change.clip(-fraction, 1 - fraction))


_HEAT_RANGE, _WATER_RANGE, _STRESS_RANGE = (-2000, 2000), (-2e-3, 0.04), (-20, 20)
FIELDS = {
    "heat": PerturbedField(
        "W m-2",
        ("heat",),
        ("hfds",),
        (({"nonsolar_water": 1, "solar_water": 1},), ({"nonsolar_ice": 1, "solar_ice": 1},)),
        _HEAT_RANGE,
        _HEAT_RANGE,
        total_units="W",
        display_total=("PW", 1e15),
    ),
    "freshwater": _Freshwater(
        "kg m-2 s-1",
        ("freshwater",),
        ("wfo",),
        (({"rain": 1, "snow": 1, "evaporation": -1},),),
        _WATER_RANGE,
        _WATER_RANGE,
        total_units="kg s-1",
        display_total=("Sv", 1e9),
    ),
    "stress": _Stress(
        "N m-2",
        ("eastward_stress", "northward_stress"),
        ("tauuo", "tauvo"),
        tuple(({f"eastward_stress_{part}": 1}, {f"northward_stress_{part}": 1}) for part in ("water", "ice")),
        _STRESS_RANGE,
        _STRESS_RANGE,
    ),
    "sea_temperature": _SeaTemperature(
        "K",
        ("sea_temperature",),
        ("tos",),
        (({"sea_temperature": 1},),),
        (263, 318),
        (-15, 15),
        is_flux=False,
    ),
    "ice_fraction": _IceFraction(
        "1", ("ice_fraction",), ("siconc",), (({"ice_fraction": 1},),), (-0.05, 1.05), (-1, 1), is_flux=False
    ),
}
