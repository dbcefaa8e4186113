"""The report's fields in display units, read from a member's variables or derived from them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from coupler.plugins.maps import find_nearest_cells, sample_cells
from coupler.plugins.report.ocean.fields import DIAGNOSTICS, DynamicalFields
from coupler.plugins.sources import QUANTITIES, HorizontalGrid, Member, OpenFiles
from fluxes.constants import ZERO_CELSIUS
from seamline.fields import Array, Fields

HEAT_FLUXES = ("hfsso", "hflso", "rlntds", "rsntds", "hfds")
FLUXES = (*HEAT_FLUXES, "wfo", "tauuo", "tauvo")
FIRST_MONTH_FIELDS = ("sitemptop", "siflsenstop", "hfss")
_DIRECT = ("tas", "pr", "prw", "uas", "vas", "rsds", "tos", "sos", "zos", "siconc", "sivol", "thetao", "so")
# A missing ocean flux is derived over the sea from the first available set of atmosphere fluxes, with these signs.
_SHORTWAVE, _LONGWAVE = ({"rsds": 1, "rsus": -1}, {"rss": 1}), ({"rlds": 1, "rlus": -1}, {"rls": 1})
_ATMOSPHERE_TERMS: dict[str, Sequence[dict[str, int]]] = {
    "hfsso": [{"hfss": -1}],
    "hflso": [{"hfls": -1}],
    "rlntds": _LONGWAVE,
    "rsntds": _SHORTWAVE,
    "hfds": [
        shortwave | longwave | {"hfss": -1, "hfls": -1} for shortwave in _SHORTWAVE for longwave in _LONGWAVE
    ],
    "tauuo": [{"tauu": 1}],
    "tauvo": [{"tauv": 1}],
}
_TOP_TERMS = {"rsdt": 1, "rsut": -1, "rlut": -1}
_DISPLAY_UNITS = {
    "K": ("degC", 1, -ZERO_CELSIUS),
    "Pa": ("hPa", 0.01, 0),
    "kg m-2 s-1": ("mm day-1", 86400, 0),
}


def get_display_units(units: str) -> tuple[str, float, float]:
    """Return the display units for `units`, and the scale and offset that convert to them."""
    return _DISPLAY_UNITS.get(units, (units, 1, 0))


def get_attributes(name: str) -> dict[str, str]:
    quantity = DIAGNOSTICS.get(name) or QUANTITIES[name]
    return {"long_name": quantity.long_name, "units": get_display_units(quantity.units)[0]}


class DerivedFields:
    """The fields that one member supports.

    Attributes:
        templates: For each field, the name of the variable whose grid and times it has.
        inputs: The variables to read in every period.
        first_month_inputs: The variables to read only in the first period of `siconc`.
    """

    def __init__(self, member: Member) -> None:
        self.member, self.notes = member, list[str]()
        self._fluxes: dict[str, tuple[dict[str, int], Array]] = {}  # terms and mask factor
        self._nearest_cells: dict[tuple[HorizontalGrid, HorizontalGrid], Array] = {}
        pressure = "psl" if "psl" in member else "ps"
        self.templates = {name: name for name in (*_DIRECT, *FLUXES, pressure, "thkcello") if name in member}
        self.inputs = set(self.templates)
        if "sivol" not in member and self._are_on_one_grid("siconc", "sithick"):
            self.templates["sivol"] = "siconc"
            self.inputs.add("sithick")
        for name, alternatives in _ATMOSPHERE_TERMS.items():
            available = [terms for terms in alternatives if self._are_on_one_grid(*terms)]
            if name not in member and available:
                self._add_flux(name, available[0])
        if self._fluxes:
            self.notes.append(
                f"Derived from the atmosphere's fluxes over the sea: {', '.join(self._fluxes)}."
            )
        if self._are_on_one_grid(*_TOP_TERMS):
            self._fluxes["rtmt"], self.templates["rtmt"] = (_TOP_TERMS, np.ones((), np.float32)), "rlut"
            self.inputs.update(_TOP_TERMS)
        elif "rtmt" in member:
            self.templates["rtmt"] = "rtmt"
            self.inputs.add("rtmt")
        if "sos" not in member and "so" in member:
            self.templates["sos"] = "so"
            self.notes.append("Without sos, the surface salinity is that of the top level.")
        self._dynamics = DynamicalFields(member)
        self.templates |= self._dynamics.templates
        self.inputs.update(*self._dynamics.requirements.values())
        self.notes += self._dynamics.notes
        self.templates |= {name: name for name in FIRST_MONTH_FIELDS if name in member}
        self.first_month_inputs = (self.templates.keys() & FIRST_MONTH_FIELDS) - self.inputs

    def _are_on_one_grid(self, *names: str) -> bool:
        return all(
            name in self.member and self.member[name].cells is self.member[names[0]].cells for name in names
        )

    def _add_flux(self, name: str, terms: dict[str, int]) -> None:
        template = next(iter(terms))
        grid = self.member[template].cells
        if grid.sea_fraction is not None:
            sea = grid.sea_fraction > 0.5
        elif "tos" in self.member:
            with OpenFiles() as files:
                sea = np.isfinite(self.regrid(self.member["tos"].read(0, files), "tos", grid))
        else:
            self.notes.append(
                "The atmosphere's fluxes are not used: they require sftlf or tos as a land-sea mask."
            )
            return
        self._fluxes[name] = terms, np.where(sea, 1, np.nan).astype(np.float32)
        self.templates[name] = template
        self.inputs.update(terms)

    def get_grid(self, name: str) -> HorizontalGrid:
        return self.member[self.templates[name]].cells

    def get_coordinates(self, name: str) -> tuple[tuple[str, ...], dict[str, Any]]:
        """Return the dimensions and coordinates of a scalar, a section or a map."""
        if name in DIAGNOSTICS and DIAGNOSTICS[name].is_scalar:
            return (), {}
        if axes := self._dynamics.axes.get(name):
            return tuple(axes), axes
        grid = self.get_grid(name)
        return ("y", "x"), {axis: (("y", "x"), getattr(grid, axis)) for axis in ("lon", "lat", "area")}

    def select_dynamical_field(self, name: str) -> None:
        """Drop every field but `name`, one of `DIAGNOSTICS`, and the inputs that it does not require."""
        self.templates = {name: self.templates[name]}
        self.inputs, self.first_month_inputs = set(self._dynamics.requirements[name]), set()

    def regrid(self, values: Array, name: str, target: HorizontalGrid) -> Array:
        """Regrid `values` of the field `name` to `target`, by nearest neighbour."""
        if (grid := self.get_grid(name)) is target:
            return values
        if (grid, target) not in self._nearest_cells:
            self._nearest_cells[grid, target] = find_nearest_cells(grid.lon, grid.lat, target.lon, target.lat)
        return sample_cells(values, self._nearest_cells[grid, target])

    def compute(self, inputs: Fields) -> Fields:
        """Compute the fields that the variables of one period allow."""
        fields = self._dynamics.compute(inputs)
        for name in self.templates.keys() & inputs.keys():
            _, scale, offset = get_display_units(QUANTITIES[name].units)
            fields[name] = inputs[name] if (scale, offset) == (1, 0) else inputs[name] * scale + offset
        if self.templates.get("sos") == "so" and "so" in inputs:
            fields["sos"] = inputs["so"][0]
        if {"siconc", "sithick"} <= inputs.keys():
            fields["sivol"] = inputs["siconc"] / 100 * np.where(inputs["siconc"] > 0, inputs["sithick"], 0)
        for name, (terms, sea) in self._fluxes.items():
            if terms.keys() <= inputs.keys():
                fields[name] = sea * sum(sign * inputs[term] for term, sign in terms.items())
        return fields
