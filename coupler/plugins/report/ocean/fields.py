"""The dynamical fields that one member supports, computed from the variables of one period."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from coupler.plugins.report.interior import REFERENCE_DENSITY
from coupler.plugins.report.ocean.faces import Faces, find_flow_variable
from coupler.plugins.report.ocean.sea_mask import SeaMask
from coupler.plugins.report.ocean.stratification import (
    DENSITY_THRESHOLD,
    REFERENCE_DEPTH,
    EquatorialSection,
    compute_mixed_layer_depth,
)
from coupler.plugins.report.ocean.transports import (
    SVERDRUP,
    BasinColumn,
    BasinRows,
    DrakePassage,
    compute_barotropic_streamfunction,
    integrate_from_floor,
    interpolate_to_rapid,
)
from coupler.plugins.sources import Member
from seamline.fields import Array, Fields

_PETAWATT = 1e15
_RAPID_SECTIONS = {"amoc": "atlantic_overturning", "amoc_heat_transport": "atlantic_heat_transport"}


@dataclass(frozen=True)
class Diagnostic:
    long_name: str
    units: str
    requirement: str
    is_scalar: bool = False


_NORTHWARD, _EASTWARD = "a 3-D ocean's msftmz, vmo or vo", "a 3-D ocean's umo or uo"
_HEAT, _ATLANTIC = (
    "hfbasin, hfy, or thetao with vmo or vo of the same shape and times",
    " across the Atlantic at 26.5°N",
)
DIAGNOSTICS = {
    "overturning": Diagnostic("Global overturning", "Sv", _NORTHWARD),
    "atlantic_overturning": Diagnostic("Atlantic overturning", "Sv", _NORTHWARD + _ATLANTIC),
    "amoc": Diagnostic("Atlantic overturning at 26.5°N", "Sv", _NORTHWARD + _ATLANTIC, is_scalar=True),
    "heat_transport": Diagnostic("Global northward heat transport", "PW", _HEAT),
    "atlantic_heat_transport": Diagnostic("Atlantic northward heat transport", "PW", f"{_HEAT},{_ATLANTIC}"),
    "amoc_heat_transport": Diagnostic(
        "Atlantic heat transport at 26.5°N", "PW", f"{_HEAT},{_ATLANTIC}", is_scalar=True
    ),
    "barotropic_streamfunction": Diagnostic("Barotropic streamfunction", "Sv", _EASTWARD),
    "drake_passage": Diagnostic(
        "Drake Passage transport", "Sv", f"{_EASTWARD} from Antarctica to South America", is_scalar=True
    ),
    "mlotst": Diagnostic("Mixed-layer depth", "m", "mlotst, or thetao and so"),
    "equatorial_temperature": Diagnostic(
        "Equatorial Pacific temperature", "degC", "a 3-D ocean (thetao) across the equatorial Pacific"
    ),
}


class DynamicalFields:
    """The subset of `DIAGNOSTICS` that `member` supports.

    Attributes:
        templates: For each field, the name of the variable whose times it has.
        requirements: For each field, the variables that it is computed from.
        axes: The coordinates of each field that is neither a scalar nor a map, by dimension.
        notes: How the fields are computed.
    """

    def __init__(self, member: Member) -> None:
        self._member, self.notes = member, list[str]()
        self.templates: dict[str, str] = {}
        self.requirements: dict[str, set[str]] = {}
        self.axes: dict[str, dict[str, Array]] = {}
        self._rows: dict[str, BasinRows | BasinColumn] = {}  # by field
        self._stored: dict[str, SeaMask] = {}  # by variable, of the transports that the model has summed
        self._v_faces: Faces | None = None
        self._add_overturning()
        self._add_heat_transport()
        if find_flow_variable(member, "x"):
            self._add_barotropic_flow()
        self._add_stratification()

    def _add_field(self, name: str, template: str, requirements: set[str], **axes: Array) -> None:
        self.templates[name], self.requirements[name] = template, requirements
        if axes:
            self.axes[name] = axes

    def _add_row_fields(
        self, name: str, rapid_name: str, template: str, requirements: set[str], **axes: Array
    ) -> None:
        """Add the global field `name` and, if the grid spans the Atlantic, that basin's and its value at 26.5°N."""
        variable = self._member[template]
        mask = self._stored.get(template) or (self._v_faces and self._v_faces.mask)
        assert mask
        for basin, field_name in (("global", name), ("atlantic", f"atlantic_{name}")):
            rows = (
                BasinColumn(variable.cells, basin)
                if variable.quantity.is_by_basin
                else BasinRows(variable.cells, basin, mask.is_ocean)
            )
            if basin == "global" or rows.has_rapid_section:
                self._rows[field_name] = rows
                self._add_field(field_name, template, requirements, **axes, lat=rows.lat)
        if f"atlantic_{name}" in self.templates:
            self._add_field(rapid_name, template, requirements)

    def _add_v_faces(self) -> Faces | None:
        if not self._v_faces and find_flow_variable(self._member, "y"):
            self._v_faces = Faces(self._member, "y")
            self.notes.append(f"Northward transports are {self._v_faces.method}.")
        return self._v_faces

    def _add_stored_transport(self, name: str, label: str) -> None:
        variable = self._member[name]
        self._stored[name] = SeaMask(variable)
        self.notes.append(f"The {label} is the model's {variable.segments[0].variable.name}.")

    def _add_overturning(self) -> None:
        if "msftmz" in self._member and (levels := self._member["msftmz"].levels):
            self._add_stored_transport("msftmz", "overturning")
            self._add_row_fields("overturning", "amoc", "msftmz", {"msftmz"}, depth=levels.depth)
        elif (faces := self._add_v_faces()) and (levels := faces.variable.levels):
            interfaces = np.r_[0, np.cumsum(levels.thickness)]
            self._add_row_fields("overturning", "amoc", faces.name, faces.inputs, depth=interfaces)

    def _add_heat_transport(self) -> None:
        if template := next((name for name in ("hfbasin", "hfy") if name in self._member), None):
            self._add_stored_transport(template, "heat transport")
            requirements = {template}
        elif (faces := self._add_v_faces()) and faces.is_aligned("thetao"):
            template, requirements = faces.name, faces.inputs | {"thetao"}
            self.notes.append(
                "Without hfy, heat transport is the mean flow times the mean temperature. "
                "It omits diffusion, and eddies that the means do not resolve."
            )
        else:
            return
        self._add_row_fields("heat_transport", "amoc_heat_transport", template, requirements)

    def _add_barotropic_flow(self) -> None:
        faces = self._u_faces = Faces(self._member, "x")
        self._add_field("barotropic_streamfunction", faces.name, faces.inputs)
        self._drake_passage = DrakePassage(faces.variable.cells)
        if np.isfinite(self._drake_passage.compute_transport(faces.mask.is_ocean)):
            self._add_field("drake_passage", faces.name, faces.inputs)
        self.notes.append(f"Eastward transports are {faces.method}.")

    def _add_stratification(self) -> None:
        member = self._member
        if "mlotst" in member:
            self._add_field("mlotst", "mlotst", {"mlotst"})
            self.notes.append(
                f"The mixed-layer depth is the model's {member['mlotst'].segments[0].variable.name}."
            )
        if "thetao" not in member:
            return
        temperature = member["thetao"]
        assert temperature.levels
        self._levels = temperature.levels
        self._section = EquatorialSection(temperature.cells, self._levels.depth)
        if self._section.is_covered and len(self._section.depth) > 1:
            axes = {"depth": self._section.depth, "lon": self._section.lon}
            self._add_field("equatorial_temperature", "thetao", {"thetao"}, **axes)
        if "mlotst" not in member and "so" in member and temperature.is_aligned_with(member["so"]):
            self._add_field("mlotst", "thetao", {"thetao", "so"})
            self.notes.append(
                f"The mixed layer ends where the density of mean thetao and so exceeds that at {REFERENCE_DEPTH} m "
                f"by {DENSITY_THRESHOLD} kg m-3."
            )

    def compute(self, inputs: Fields) -> Fields:
        """Compute the fields whose requirements are among `inputs`."""
        names = {name for name, required in self.requirements.items() if required <= inputs.keys()}
        fields: dict[str, Any] = self._compute_northward(names, inputs)
        if "barotropic_streamfunction" in names:
            transport = self._u_faces.compute_volume_transport(inputs).sum(axis=0, dtype=np.float64)
            streamfunction = compute_barotropic_streamfunction(transport)
            if "drake_passage" in names:  # so that it is 0 on South America
                fields["drake_passage"] = self._drake_passage.compute_transport(transport)
                streamfunction += fields["drake_passage"]
            fields["barotropic_streamfunction"] = np.where(
                self._u_faces.mask.is_ocean, streamfunction, np.nan
            )
        if "mlotst" in names and "mlotst" in inputs:
            fields["mlotst"] = inputs["mlotst"]
        elif "mlotst" in names:
            levels = self._levels.depth, self._levels.thickness
            fields["mlotst"] = compute_mixed_layer_depth(inputs["thetao"], inputs["so"], *levels)
        if "equatorial_temperature" in names:
            fields["equatorial_temperature"] = self._section.compute_mean(inputs["thetao"])
        return fields

    def _compute_northward(self, names: set[str], inputs: Fields) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        stored = {
            name: mask.fill_land(inputs[name].astype(np.float64), inputs[name])
            for name, mask in self._stored.items()
            if name in inputs
        }
        if (faces := self._v_faces) and faces.inputs <= inputs.keys():
            transport = faces.compute_volume_transport(inputs)
        for name in names & {"overturning", "atlantic_overturning"}:
            if "msftmz" in stored:
                density = self._member["msftmz"].segments[0].reference_density or REFERENCE_DENSITY
                fields[name] = self._rows[name].sum_rows(stored["msftmz"]) / (density * SVERDRUP)
            else:
                fields[name] = integrate_from_floor(self._rows[name].sum_rows(transport))
        if "heat_transport" in names:
            if (template := self.templates["heat_transport"]) in stored:
                heat = stored[template]
            else:
                assert faces
                heat = faces.compute_heat_transport(transport, inputs["thetao"])
            for name in names & {"heat_transport", "atlantic_heat_transport"}:
                fields[name] = self._rows[name].sum_rows(heat) / _PETAWATT
        for name in names & _RAPID_SECTIONS.keys():  # for the overturning, the maximum over depth
            section = _RAPID_SECTIONS[name]
            fields[name] = np.max(interpolate_to_rapid(fields[section], self._rows[section].lat))
        return fields
