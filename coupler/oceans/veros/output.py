"""Monthly means of Veros's interior under CMIP names, on its C grid."""

from datetime import timedelta
from importlib.metadata import version

import netCDF4
import numpy as np

from coupler.oceans import Leg
from coupler.oceans.veros.grid import get_cell_edges
from coupler.oceans.veros.model import SPECIFIC_HEAT, VerosModel, to_output_layout
from seamline.fields import Array, Fields
from seamline.time import Date, format_date

_FILL_VALUE = 1e20
_CENTRES, _EAST_FACES, _NORTH_FACES = ("lev", "lat", "lon"), ("lev", "lat", "lon_u"), ("lev", "lat_v", "lon")
# Dimensions, standard name and units by variable name. The transports include the eddy-induced flow.
VARIABLES = {
    "thetao": (_CENTRES, "sea_water_potential_temperature", "degC"),
    "so": (_CENTRES, "sea_water_salinity", "0.001"),
    "uo": (_EAST_FACES, "sea_water_x_velocity", "m s-1"),
    "vo": (_NORTH_FACES, "sea_water_y_velocity", "m s-1"),
    "umo": (_EAST_FACES, "ocean_mass_x_transport", "kg s-1"),
    "vmo": (_NORTH_FACES, "ocean_mass_y_transport", "kg s-1"),
    "hfy": (_NORTH_FACES[1:], "ocean_heat_y_transport", "W"),
}


class MonthlyMeans:
    """Sums samples, and writes `veros_monthly_<start>.nc` for each month. The sums are part of the restart."""

    def __init__(self, model: VerosModel, leg: Leg) -> None:
        self._model, self._leg = model, leg
        centres, east, north = (model.get_constant(f"mask{point}").astype(bool) for point in "TUV")
        self._masks = {_CENTRES: centres, _EAST_FACES: east, _NORTH_FACES: north, _NORTH_FACES[1:]: north[0]}
        self._thickness = model.get_constant("dzt")[:, None, None]
        self._east_width = model.get_constant("dyt")[:, None]
        self._north_width = np.outer(model.get_constant("cosu"), model.get_constant("dxt"))
        self.sums = {name: np.zeros(self._masks[layout[0]].shape) for name, layout in VARIABLES.items()}
        self.seconds = 0.0  # the time that the sums cover

    def add_sample(self, state: Fields, streamfunctions: Fields, end: Date, period: timedelta) -> None:
        """Add the state at the `end` of a `period`. A period belongs to the month of its midpoint."""
        for name, values in self._compute_sample(state, streamfunctions).items():
            self.sums[name] += values * period.total_seconds()
        self.seconds += period.total_seconds()
        if (end + period / 2).month != (end - period / 2).month:
            self.write_file(end)
            self.seconds = 0.0
            for values in self.sums.values():
                values[:] = 0

    def _compute_sample(self, state: Fields, streamfunctions: Fields) -> Fields:
        names = ("temp", "salt", "u", "v")
        temperature, salinity, u, v = (to_output_layout(state[f"{name}.tau"]).copy() for name in names)
        eastward, northward = u * self._thickness, v * self._thickness  # m2 s-1
        if streamfunctions:
            eastward -= _compute_eddy_transport(streamfunctions["B2_gm"], self._masks[_EAST_FACES])
            northward += _compute_eddy_transport(streamfunctions["B1_gm"], self._masks[_NORTH_FACES])
        density = self._model.settings.rho_0
        umo, vmo = density * self._east_width * eastward, density * self._north_width * northward
        hfy = SPECIFIC_HEAT / 2 * (vmo * (temperature + np.roll(temperature, -1, axis=1))).sum(axis=0)
        return {"thetao": temperature, "so": salinity, "uo": u, "vo": v, "umo": umo, "vmo": vmo, "hfy": hfy}

    def write_file(self, end: Date) -> None:
        """Write the mean until `end`. A completed mean has the same name as its partial mean, and replaces it."""
        start, reference = end - timedelta(seconds=self.seconds), self._leg.run_start
        with netCDF4.Dataset(self._leg.output / f"veros_monthly_{format_date(start)}.nc", "w") as file:
            file.setncatts(
                {
                    "Conventions": "CF-1.10",
                    "title": "veros_monthly",
                    "source": f"Veros {version('veros')}, coupled by Seamline {version('seamline')}",
                    "reference_density": self._model.settings.rho_0,
                }
            )
            file.createDimension("time", None)
            file.createDimension("bnds", 2)
            edges = np.array([(date - reference).total_seconds() for date in (start, end)])
            time_attributes = {"units": f"seconds since {reference}", "calendar": reference.calendar}
            _write_axis(file, "time", edges.mean(keepdims=True), edges, "time", axis="T", **time_attributes)
            self._write_grid(file)
            for name, (dimensions, standard_name, units) in VARIABLES.items():
                mean = np.ma.masked_array(self.sums[name] / self.seconds, ~self._masks[dimensions])
                variable = _write_field(file, name, ("time", *dimensions), mean[None], standard_name, units)
                variable.cell_methods = "time: mean"
                if dimensions == _CENTRES:
                    variable.cell_measures = "area: areacello"

    def _write_grid(self, file: netCDF4.Dataset) -> None:
        model, wet = self._model, self._masks[_CENTRES]
        depth_edges = np.concatenate([[0], np.cumsum(self._thickness)])
        depth = -model.get_constant("zt")
        _write_axis(file, "lev", depth, depth_edges, "depth", units="m", positive="down", axis="Z")
        for axis, centre_name, face_name, standard_name, units in (
            ("x", "lon", "lon_u", "longitude", "degrees_east"),
            ("y", "lat", "lat_v", "latitude", "degrees_north"),
        ):
            centres, edges = model.get_constant(f"{axis}t"), get_cell_edges(model, axis)
            attributes = {"units": units, "axis": axis.upper()}
            _write_axis(file, centre_name, centres, edges, standard_name, **attributes)
            face_edges = np.append(centres, 2 * edges[-1] - centres[-1])
            _write_axis(file, face_name, edges[1:], face_edges, standard_name, **attributes)
        area = np.ma.masked_array(model.get_constant("area_t"), ~wet[0])
        thickness = np.ma.masked_array(self._thickness * wet, ~wet)
        _write_field(file, "areacello", _CENTRES[1:], area, "cell_area", "m2")
        _write_field(file, "thkcello", _CENTRES, thickness, "cell_thickness", "m")
        _write_field(file, "deptho", _CENTRES[1:], thickness.sum(axis=0), "sea_floor_depth_below_geoid", "m")


def _compute_eddy_transport(streamfunction: Array, wet: Array) -> Array:
    """Return the streamfunction at the top of each face minus that at its bottom, in m2 s-1.

    Veros gives it at mid-level. It vanishes at the surface and at the sea floor, so each column sums to zero.
    """
    mid_level = to_output_layout(streamfunction)
    interfaces = np.pad((mid_level[:-1] + mid_level[1:]) / 2 * wet[1:], ((1, 1), (0, 0), (0, 0)))
    return interfaces[:-1] - interfaces[1:]


def _write_axis(
    file: netCDF4.Dataset, name: str, points: Array, edges: Array, standard_name: str, **attributes: str
) -> None:
    if name not in file.dimensions:
        file.createDimension(name, len(points))
    variable = file.createVariable(name, "f8", (name,))
    variable.setncatts({"standard_name": standard_name, "bounds": f"{name}_bnds"} | attributes)
    variable[:] = points
    file.createVariable(f"{name}_bnds", "f8", (name, "bnds"))[:] = np.stack([edges[:-1], edges[1:]], axis=1)


def _write_field(
    file: netCDF4.Dataset,
    name: str,
    dimensions: tuple[str, ...],
    values: Array,
    standard_name: str,
    units: str,
) -> netCDF4.Variable:
    variable = file.createVariable(name, "f4", dimensions, "zlib", complevel=1, fill_value=_FILL_VALUE)
    variable.setncatts({"standard_name": standard_name, "units": units})
    variable[:] = values
    return variable
