"""Volume and heat transports through the U or V faces of an ocean grid."""

from itertools import product
from typing import Any

import numpy as np

from coupler.plugins.report.interior import HEAT_CAPACITY, REFERENCE_DENSITY
from coupler.plugins.report.ocean.sea_mask import SeaMask
from coupler.plugins.sources import HorizontalGrid, Member, Variable
from fluxes.constants import EARTH_RADIUS
from seamline.fields import Array, Fields
from seamline.grid import to_unit_vectors

# By direction: the mass transport, the velocity, the thickness, and the mesh's width and resting thickness.
_NAMES = {"x": ("umo", "uo", "e3u", "e2u", "e3u_0"), "y": ("vmo", "vo", "e3v", "e1v", "e3v_0")}
_MAX_OFFSET_SAMPLE_SIDE = 60


def find_flow_variable(member: Member, direction: str) -> str | None:
    """Return the name of the mass transport along `direction`, "x" or "y", or else that of the velocity."""
    return next((name for name in _NAMES[direction][:2] if name in member), None)


class Faces:
    """The faces that one member's flow along "x" or "y" crosses. Arrays are over (level, y, x).

    Attributes:
        name: The variable that holds the flow.
        inputs: The variables that `compute_volume_transport` requires.
        method: The origin of the transports, for display.
    """

    def __init__(self, member: Member, direction: str) -> None:
        mass_name, _, thickness_name, width_name, resting_name = _NAMES[direction]
        name = find_flow_variable(member, direction)
        assert name
        self.name, self.variable, self._member, self.inputs = name, member[name], member, {name}
        self.mask = SeaMask(self.variable)
        self._thickness_name, self._offsets = "", dict[HorizontalGrid, tuple[int, int]]()
        stored = self.variable.segments[0].variable
        if name == mass_name:
            density = self.variable.segments[0].reference_density or REFERENCE_DENSITY
            self._factor: Array = np.array(1 / density, np.float32)
            self.method = f"{stored.name} divided by {density:g} kg m-3"
            return
        if static_width := self.variable.cells.static_fields.get(width_name):
            width, width_origin = static_width.read(), width_name
        else:
            width, width_origin = (
                _estimate_width(self.variable.cells, direction),
                "the distance between points",
            )
        thickness, thickness_origin = self._select_thickness(thickness_name, resting_name)
        self._factor = (width * thickness).astype(np.float32)
        self.method = f"{stored.name} times {width_origin} and {thickness_origin}"

    def _select_thickness(self, thickness_name: str, resting_name: str) -> tuple[Array | int, str]:
        """Return the static thickness in m, or 1 if each period has its own, and a description."""
        if self.is_aligned(thickness_name):
            return self._use_variable_thickness(thickness_name), f"the output's {thickness_name}"
        if self.is_aligned("thkcello"):
            return self._use_variable_thickness("thkcello"), "the thinner adjacent thkcello"
        static = self.variable.cells.static_fields.get(resting_name)
        if static and (values := static.read()).shape == self.variable.shape[1:]:
            return values, f"the mesh's {resting_name}"
        for grid in dict.fromkeys(variable.cells for variable in self._member.variables.values()):
            static = grid.static_fields.get("thkcello")
            if static and (values := static.read()).shape == self.variable.shape[1:]:
                return self._compute_face_thickness(values, grid), "the thinner adjacent thkcello"
        assert self.variable.levels
        return self.variable.levels.thickness[
            :, None, None
        ], "the nominal level thickness, also at the sea floor"

    def _use_variable_thickness(self, name: str) -> int:
        self._thickness_name = name
        self.inputs.add(name)
        return 1

    def is_aligned(self, name: str) -> bool:
        """Return whether the member has the variable `name`, with the flow's shape and averaging periods."""
        return name in self._member and self.variable.is_aligned_with(self._member[name])

    def compute_volume_transport(self, inputs: Fields) -> Array:
        """Return the transport in m3 s-1. It is 0 on land, and NaN where an input is missing at sea."""
        flow = inputs[self.name]
        transport = flow * self._factor
        if self._thickness_name == "thkcello":
            transport *= self._compute_face_thickness(inputs["thkcello"], self._member["thkcello"].cells)
        elif self._thickness_name:
            transport *= inputs[self._thickness_name]
        transport[flow == 0] = 0
        return self.mask.fill_land(transport, flow)

    def compute_heat_transport(self, transport: Array, temperature: Array) -> Array:
        """Return the heat in W, over (y, x), that `transport` carries at `temperature` in degC on T points."""
        total, count = np.zeros_like(transport), np.zeros_like(transport)
        for values in self._list_adjacent(temperature, self._member["thetao"].cells):
            is_wet = np.isfinite(values)
            total += np.where(is_wet, values, 0)
            count += is_wet
        heat = np.where(transport == 0, 0, transport * total / np.where(count > 0, count, np.nan))
        return HEAT_CAPACITY * heat.sum(axis=0, dtype=np.float64)

    def _compute_face_thickness(self, thickness: Array, grid: HorizontalGrid) -> Array:
        """A face is as thick as the thinner of its cells, as with NEMO's partial steps."""
        return np.fmin.reduce(self._list_adjacent(thickness, grid))

    def _list_adjacent(self, values: Array, grid: HorizontalGrid) -> list[Array]:
        if grid not in self._offsets:
            self._offsets[grid] = _find_offset(self.variable, grid)
        return _shift_to_faces(values, *self._offsets[grid])


def _shift_to_faces(values: Array, row_offset: int, column_offset: int) -> list[Array]:
    """Return the values of the one, two or four cells around each face. The last two axes are (y, x)."""
    rows = [values]
    if row_offset:
        rows.append(values.take(np.arange(values.shape[-2]) + row_offset, axis=-2, mode="clip"))
    return rows + [np.roll(row, -column_offset, axis=-1) for row in rows if column_offset]


def _find_offset(flow: Variable, cells: HorizontalGrid) -> tuple[int, int]:
    """Return the (row, column) offset from a face's cell to the opposite one: (1, 0) for NEMO's V points.

    It is inferred from the coordinates, since CMIP's models use A, B and C grids.
    """
    sample: Any = (..., *(slice(None, None, 1 + size // _MAX_OFFSET_SAMPLE_SIDE) for size in cells.lat.shape))
    centres, points = (
        np.moveaxis(to_unit_vectors(grid.lon, grid.lat), -1, 0) for grid in (cells, flow.cells)
    )

    def compute_error(offset: tuple[int, int]) -> float:
        midpoints = np.sum([values[sample] for values in _shift_to_faces(centres, *offset)], axis=0)
        midpoints /= np.linalg.norm(midpoints, axis=0)
        return float(np.nanmedian(np.linalg.norm(midpoints - points[sample], axis=0)))

    return min(product((0, 1, -1), (0, 1, -1)), key=compute_error)


def _estimate_width(grid: HorizontalGrid, direction: str) -> Array:
    """Return the mean distance in m from each point to its neighbours across the flow."""
    points = to_unit_vectors(grid.lon, grid.lat)
    points = points if direction == "x" else points.swapaxes(0, 1)
    distances = 2 * EARTH_RADIUS * np.arcsin(np.linalg.norm(np.diff(points, axis=0), axis=-1) / 2)
    padded = np.pad(distances, ((1, 1), (0, 0)), constant_values=np.nan)
    width = (np.fmin(padded[:-1], padded[1:]) + np.fmax(padded[:-1], padded[1:])) / 2
    return width if direction == "x" else width.T
