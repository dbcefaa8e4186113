"""The quantities in one file, found from its metadata."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from coupler.plugins.sources.basin_axes import read_basin_grid
from coupler.plugins.sources.grid import (
    LAND_FRACTION_NAMES,
    AxisOrder,
    GridRegistry,
    compute_edges,
    contains_centres,
    describe_unfit_bounds,
)
from coupler.plugins.sources.static_field import StaticField
from coupler.rundir.output import check_output_format
from seamline.errors import SetupError
from seamline.fields import Array
from seamline.io import netcdf
from seamline.io.coordinates import find_horizontal_coordinates
from seamline.io.files import translate_netcdf_errors
from seamline.io.identity import find_identity_conflict
from seamline.io.netcdf import get_attribute
from seamline.io.reader import FileVariable, InputFile, Location
from seamline.io.time_axis import TimeAxis
from seamline.io.units import Conversion, find_conversion
from seamline.io.variables import QUANTITIES, Identity, Quantity, identify_variable

_MEMBER_DIMENSION = r"members?|member_id|realization|number|ens(emble)?|sample"
_DEPTH_DIMENSION = r".*depth.*|o?lev(el)?|nav_lev|z(_t|_l)?|st_ocean|grid_[tuv]_3d.*"
_VOLUME_UNIT_DENSITY = 1000  # kg m-3, at which `find_conversion` turns m3 s-1 and Sv into kg s-1
_GRID_VARIABLES = ("e1t", "tmask", "areacello", "areacella", "sftof", *LAND_FRACTION_NAMES)
# In NEMO's mesh_mask and domain_cfg: the coordinates, widths and resting thicknesses of the U and V faces.
_MESH_FIELDS = (("glamu", "gphiu", "e2u", "e3u_0"), ("glamv", "gphiv", "e1v", "e3v_0"))


@dataclass(frozen=True, eq=False)
class Levels:
    depth: Array  # m, increasing
    thickness: Array  # m
    order: Array  # indices of the file's levels
    dimension: str


@dataclass(frozen=True, eq=False)
class Segment:
    """The records of one quantity and one ensemble member in one file."""

    quantity: Quantity
    variable: FileVariable
    time: TimeAxis
    member: int
    conversion: Conversion  # to the quantity's units and sign
    accumulation_periods: Array | None  # seconds by record, if the values are sums
    axis_order: AxisOrder
    grid_index: int
    levels: Levels | None
    is_zero_missing: bool  # NEMO without XIOS writes zeros below the sea floor
    divisor_name: str | None  # the thickness by which NEMO without XIOS multiplies its tracers
    is_seamline_output: bool
    reference_density: float | None = None  # kg m-3, by which the model multiplied its volume transports


@dataclass
class Header:
    location: Location
    model: str  # files of different models or experiments are never joined
    variant: str  # CMIP's variant_label
    description: str
    is_seamline_output: bool
    segments: list[Segment] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what was skipped, and why
    unknown_names: list[str] | None = None  # its fields, if nothing in the file was recognized


def read_header(location: Location, grids: GridRegistry) -> Header:
    with InputFile(location) as input_file, input_file.lock, translate_netcdf_errors(location):
        file = input_file.handle
        if get_attribute(file, "DOMAIN_size_local") != get_attribute(file, "DOMAIN_size_global"):
            raise SetupError(
                f"{location} holds only one MPI rank's subdomain.", "Join the subdomains with rebuild_nemo."
            )
        header = Header(
            location,
            model=" ".join(
                filter(None, (get_attribute(file, name) for name in ("source_id", "experiment_id")))
            ),
            variant=get_attribute(file, "variant_label"),
            description=get_attribute(file, "source"),
            is_seamline_output=check_output_format(file),
        )
        if (title := get_attribute(file, "title")).startswith(
            "ACE "
        ):  # fme writes predictions beside targets
            header.model = "ACE target" if "target" in title else "ACE"
        reader = _SegmentReader(input_file, grids, header.is_seamline_output)
        has_geometry = _register_mesh(input_file, grids)
        for name, identity in _identify_variables(file, header.is_seamline_output):
            try:
                if used := [s.variable.name for s in header.segments if s.quantity is identity.quantity]:
                    raise ValueError(f"'{used[0]}' is used as {identity.quantity.name}")
                if identity.quantity.name == "thkcello" and input_file.describe(name).time is None:
                    reader.register_static_thickness(name)
                    has_geometry = True
                else:
                    header.segments += reader.read_segments(name, identity)
            except ValueError as error:
                header.notes.append(f"'{name}' of {location} is left out: {error}.")
        header.notes += dict.fromkeys([*reader.notes, *(n for s in header.segments for n in s.time.notes)])
        if not header.segments:  # it may describe the grid of other files
            variable = netcdf.find_variable(file, *_GRID_VARIABLES)
            if variable is not None and (coordinates := find_horizontal_coordinates(file, variable)):
                grids.register(file, *coordinates)
            elif not (header.notes or has_geometry):
                header.unknown_names = [name for name, v in file.variables.items() if v.ndim > 2]
    return header


def _register_mesh(input_file: InputFile, grids: GridRegistry) -> bool:
    """Attach the face widths and thicknesses in a mesh file to the U and V grids. Return whether it has any."""
    variables = input_file.handle.variables
    faces = [names for names in _MESH_FIELDS if variables.keys() >= set(names[:3])]
    for lon, lat, width, thickness in faces:
        order, index = grids.register(input_file.handle, variables[lon], variables[lat])
        grids.add_static_field(index, width, StaticField(_describe_static(input_file, width), order))
        if thickness in variables and variables[thickness].ndim > 2:
            variable, levels = _describe_static(input_file, thickness), variables[thickness].dimensions[-3]
            grids.add_static_field(index, thickness, StaticField(variable, order, level_dimension=levels))
    return bool(faces)


def _describe_static(input_file: InputFile, name: str) -> FileVariable:
    """Describe a variable without parsing its time axis, which in a mesh file is a placeholder."""
    stored = input_file.handle.variables[name]
    sizes = dict(zip(stored.dimensions, stored.shape, strict=True))
    return FileVariable(input_file.location, name, {}, sizes, (), (), None, {})


def _identify_variables(file: Any, is_seamline_output: bool) -> list[tuple[str, Identity]]:
    """Return the time-varying quantities: those under CMIP's name first, then those under another known name."""
    matches = []
    for name, variable in file.variables.items():
        identity = identify_variable(name, netcdf.get_attributes(variable)) if variable.ndim > 1 else None
        # Seamline's fluxes over ice and over water share standard names.
        if identity and identity.quantity.name != "sftlf" and (identity.is_named or not is_seamline_output):
            matches.append((name, identity))
    return sorted(matches, key=lambda match: (match[0] not in QUANTITIES, not match[1].is_named))


def _find_dimension(pattern: str, dimensions: Any) -> str | None:
    return next((name for name in dimensions if re.fullmatch(pattern, name.lower())), None)


class _SegmentReader:
    def __init__(self, input_file: InputFile, grids: GridRegistry, is_seamline_output: bool) -> None:
        self._is_seamline_output = is_seamline_output
        self._input_file, self._file, self._grids = input_file, input_file.handle, grids
        self._registered: dict[tuple[str, ...], tuple[AxisOrder, int]] = {}
        self._is_face_file = bool(re.search(r"ocean [UV] grid", get_attribute(self._file, "description")))
        self.notes: list[str] = []

    def read_segments(self, name: str, identity: Identity) -> list[Segment]:
        """Return a segment for each ensemble member. Raises ValueError if the variable cannot be used."""
        stored = self._file.variables[name]
        if not (dimension := _find_dimension(_MEMBER_DIMENSION, stored.dimensions)):
            return [self._read_segment(self._input_file.describe(name), identity, 0)]
        return [
            self._read_segment(self._input_file.describe(name, {dimension: member}), identity, member)
            for member in range(stored.shape[stored.dimensions.index(dimension)])
        ]

    def register_static_thickness(self, name: str) -> None:
        """Attach a `thkcello` without a time axis to its grid. Raises ValueError if it cannot be used."""
        variable = self._input_file.describe(name)
        if not (variable.coordinates and (depth := _find_dimension(_DEPTH_DIMENSION, variable.sizes))):
            raise ValueError("it has no longitude, latitude and depth")
        order, index = self._register_grid(variable)
        scale, levels = find_conversion(variable.units, "m").scale, self._read_levels(depth)
        self._grids.add_static_field(
            index, "thkcello", StaticField(variable, order, scale, depth, levels.order)
        )

    def _register_grid(self, variable: FileVariable) -> tuple[AxisOrder, int]:
        if variable.coordinates not in self._registered:
            coordinates = [self._file.variables[name] for name in variable.coordinates]
            self._registered[variable.coordinates] = self._grids.register(self._file, *coordinates)
        return self._registered[variable.coordinates]

    def _read_segment(self, variable: FileVariable, identity: Identity, member: int) -> Segment:
        quantity = identity.quantity
        if conflict := find_identity_conflict(identity, variable):
            raise ValueError(f"{conflict}, so it is not {quantity.name}")
        conversion = find_conversion(variable.units, quantity.units)
        periods = variable.find_accumulation_periods() if conversion.is_accumulated else None
        if conversion.is_accumulated and periods is None:
            raise ValueError(
                f"its units '{variable.units}' are a sum over a period that the file does not state. "
                f"Convert it to {quantity.units}"
            )
        if not (variable.coordinates or quantity.is_by_basin):
            raise ValueError("it has no longitude and latitude over two dimensions")
        if variable.time is None:
            raise ValueError("it has no time with units such as 'days since 1950-01-01'")
        if 0 in variable.sizes.values() or not variable.time.timestamps.size:
            raise ValueError("it has no records")
        if not quantity.is_on_faces and self._is_face_file:
            raise ValueError("it is on NEMO's U or V grid, whose axes do not point east and north")
        depth = _find_dimension(_DEPTH_DIMENSION, variable.sizes) if quantity.has_depth else None
        if quantity.has_depth and not depth:
            raise ValueError("it has no dimension named depth, deptht or lev")
        if quantity.is_by_basin:
            order, grid = read_basin_grid(self._file, tuple(variable.sizes))
            grid_index = self._grids.add_grid(grid)
        else:
            order, grid_index = self._register_grid(variable)
        if extra := [name for name in variable.extra_dimensions if name not in (depth, *order.dimensions)]:
            raise ValueError(f"it has the extra dimension '{extra[0]}'")
        is_nemo_grid = any(name.startswith("nav_lon") for name in variable.coordinates)
        return Segment(
            quantity,
            variable,
            variable.time,
            member,
            replace(conversion, scale=identity.sign * conversion.scale),
            periods,
            order,
            grid_index,
            levels=self._read_levels(depth) if depth else None,
            is_zero_missing=quantity.has_depth and is_nemo_grid and not quantity.is_on_faces,
            divisor_name=self._find_divisor(variable),
            is_seamline_output=self._is_seamline_output,
            reference_density=self._find_reference_density(variable) if quantity.units == "kg s-1" else None,
        )

    def _find_reference_density(self, variable: FileVariable) -> float | None:
        if find_conversion(variable.units, "kg s-1").scale != 1:
            return _VOLUME_UNIT_DENSITY
        density = variable.attributes.get("reference_density") or get_attribute(
            self._file, "reference_density"
        )
        return float(density) if density else None

    def _find_divisor(self, variable: FileVariable) -> str | None:
        """With a nonlinear free surface, diawri.F90 writes heat and salt contents with T's and S's names and units."""
        is_ioipsl = "(" in variable.attributes.get("online_operation", "")  # "ave(x)"; XIOS writes "average"
        is_tracer = variable.name in ("votemper", "vosaline", "sosstsst", "sosaline")
        return "vovvle3t" if is_ioipsl and is_tracer and "vovvle3t" in self._file.variables else None

    def _read_levels(self, dimension: str) -> Levels:
        if (axis := self._file.variables.get(dimension)) is None:
            raise ValueError(f"its dimension '{dimension}' has no depth coordinate")
        scale = find_conversion(get_attribute(axis, "units"), "m").scale
        depth = abs(netcdf.read_values(axis)) * scale
        order = np.argsort(depth)
        if (bounds := netcdf.find_bounds(self._file, axis)) is not None:
            units = get_attribute(bounds, "units")
            edges = abs(netcdf.read_values(bounds)) * (find_conversion(units, "m").scale if units else scale)
            if contains_centres(edges, depth):
                return Levels(depth[order], np.ptp(edges, axis=1)[order], order, dimension)
            self.notes.append(describe_unfit_bounds(self._file, bounds))
        if len(depth) == 1:
            raise ValueError("its single level has no valid bounds")
        return Levels(depth[order], np.diff([0, *compute_edges(depth[order])[1:]]), order, dimension)
