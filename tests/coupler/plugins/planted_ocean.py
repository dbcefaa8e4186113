"""Flows with known transports: on ORCA2's grid in NEMO's layouts, and on a regular grid in CMIP's."""

import numpy as np
import xarray as xr

from tests.coupler.plugins.synthetic_data import save_dataset

HEAT_CAPACITY = 1026 * 3991.868
EARTH_RADIUS = 6.371e6
AMOC, PACIFIC_CELL, DRAKE = 17.0, -9.0, 150.0  # Sv
WARM, COLD = 20.0, 4.0  # degC, in the upper and the lower limb


def add_time(dataset, scales, days=30, calendar="360_day"):
    """Repeat the data variables over time, and multiply the flow in each record by its entry in `scales`."""
    edges = days * np.arange(len(scales) + 1.0)
    factor = xr.DataArray(np.float32(scales), dims="time")
    result = dataset.copy()
    for name, field in dataset.data_vars.items():
        if field.ndim > 1 and "units" in field.attrs:
            is_flow = field.units in ("m/s", "cm/s", "kg/s", "W")
            result[name] = (factor ** int(is_flow) * field.astype("f4")).assign_attrs(field.attrs)
    attributes = {"units": "days since 2001-01-01", "calendar": calendar, "bounds": "time_bnds"}
    result = result.assign_coords(time=("time", edges[:-1] + days / 2, attributes))
    return result.assign(time_bnds=(("time", "bnds"), np.c_[edges[:-1], edges[1:]]))


def spread_transport(face_area, selection, sverdrups):
    """Return the velocity, uniform in each row, that carries `sverdrups` through the selected faces of each row."""
    row_area = (face_area * selection).sum(axis=(0, 2), keepdims=True)
    return selection * 1e6 * sverdrups / np.where(row_area > 0, row_area, np.inf)


def plant_flow(u_area, v_area, u_lon, u_lat, v_lon, v_lat, is_upper):
    """Return u and v: overturning cells in the Atlantic and the Pacific, and a current through Drake Passage.

    The basins are told apart by longitude, at latitudes where that is unambiguous.
    """
    upper, lon = is_upper[:, None, None], v_lon % 360
    is_subtropical = abs(v_lat.mean(axis=1, keepdims=True) - 26.5) < 7
    v = 0
    for basin, strength in (((lon > 262) & (lon < 350), AMOC), ((lon > 140) & (lon < 235), PACIFIC_CELL)):
        faces = basin & is_subtropical & (v_area > 0)
        v = (
            v
            + spread_transport(v_area, faces & upper, strength)
            - spread_transport(v_area, faces & ~upper, strength)
        )
    channel = (u_lat > -68) & (u_lat < -54) & (abs(u_lon % 360 - 292) < 9) & (u_area > 0)
    u = spread_transport(u_area.swapaxes(1, 2), channel.swapaxes(1, 2), DRAKE).swapaxes(1, 2)
    return u, v


class Orca2:
    """The planted flow on the real mask, partial steps and scale factors of `domain_cfg.nc`."""

    def __init__(self, path):
        self.mesh = mesh = xr.load_dataset(path)
        self.thickness = mesh.e3t_1d.values
        self.depth = np.cumsum(self.thickness) - self.thickness / 2
        self.wet = wet = np.arange(len(self.depth))[:, None, None] < mesh.bottom_level.values
        self.u_area = (mesh.e3u_0 * mesh.e2u).values * wet * np.roll(wet, -1, axis=2)
        self.v_area = (mesh.e3v_0 * mesh.e1v).values * wet * np.roll(wet, -1, axis=1)
        points = (mesh[name].values for name in ("glamu", "gphiu", "glamv", "gphiv"))
        self.u, self.v = plant_flow(self.u_area, self.v_area, *points, self.depth < 1000)
        self.temperature = wet * np.where(self.depth < 1000, WARM, COLD)[:, None, None]

    def save(self, path, point, scales=(0.5, 1.5), **fields):
        """Save `fields`, each (values, units), on the T, U or V `point`s, with zeros on land as NEMO writes."""
        level, floors = f"depth{point}", np.cumsum(self.thickness)
        dataset = xr.Dataset(
            {
                name: ((level, "y", "x")[-values.ndim :], values, {"units": units})
                for name, (values, units) in fields.items()
            },
            {
                "nav_lon": (("y", "x"), np.float32(self.mesh[f"glam{point}"])),
                "nav_lat": (("y", "x"), np.float32(self.mesh[f"gphi{point}"])),
                level: (level, self.depth, {"units": "m", "bounds": "depth_bounds"}),
            },
        )
        dataset["depth_bounds"] = (level, "bnds"), np.c_[floors - self.thickness, floors]
        return save_dataset(add_time(dataset, scales), path)


def make_regular_ocean(step=4, corner=False):
    """Return the planted flow on a C grid, or with `corner` on a B grid, between meridional continents.

    The temperature is the planted one, plus 0.1 K for each degree north of 26.5°N in the upper limb.
    """
    lon, lat = np.arange(step / 2, 360, step), np.arange(-80 + step / 2, 80, step)
    edges = np.array([0, 100, 400, 1000, 2500, 4000.0])
    depth, thickness = (edges[1:] + edges[:-1]) / 2, np.diff(edges)[:, None, None]
    x, y = np.meshgrid(lon, lat)
    is_america = np.where(y > 0, (x > 240) & (x < 272), (x > 280) & (x < 310) & (y > -56))
    wet = ~(is_america | (y < -68) | ((x < 50) & (y > -36)))
    u_lat, v_lon = (lat + step / 2, lon + step / 2) if corner else (lat, lon)
    u_wet, v_wet = wet & np.roll(wet, -1, axis=1), wet & np.roll(wet, -1, axis=0)
    if corner:
        u_wet = v_wet = u_wet & np.roll(u_wet, -1, axis=0)
    u_points, v_points = np.meshgrid(lon + step / 2, u_lat), np.meshgrid(v_lon, lat + step / 2)
    width = EARTH_RADIUS * np.radians(step)
    u_area, v_area = u_wet * width * thickness, v_wet * width * np.cos(np.radians(v_points[1])) * thickness
    u, v = plant_flow(u_area, v_area, *u_points, *v_points, depth < 1000)
    temperature = np.where(depth[:, None, None] < 1000, WARM + 0.1 * (y - 26.5), COLD)
    east, north = {"units": "degrees_east"}, {"units": "degrees_north"}
    return xr.Dataset(
        {
            "thetao": (("lev", "lat", "lon"), np.where(wet, temperature, np.nan), {"units": "degC"}),
            "uo": (("lev", "lat_u", "lon_u"), np.where(u_wet, u, np.nan), {"units": "m/s"}),
            "vo": (("lev", "lat_v", "lon_v"), np.where(v_wet, v, np.nan), {"units": "m/s"}),
            "lev_bnds": (("lev", "bnds"), np.c_[edges[:-1], edges[1:]]),
        },
        {
            "lev": ("lev", depth, {"units": "m", "bounds": "lev_bnds"}),
            "lon": ("lon", lon, east),
            "lon_u": ("lon_u", lon + step / 2, east),
            "lon_v": ("lon_v", v_lon, east),
            "lat": ("lat", lat, north),
            "lat_u": ("lat_u", u_lat, north),
            "lat_v": ("lat_v", lat + step / 2, north),
        },
    )
