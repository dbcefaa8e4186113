"""The exchange grid: Veros's surface cells, and a polar cap north of a global set-up's last row."""

import numpy as np

from coupler.oceans.veros.model import VerosModel
from fluxes.constants import EARTH_RADIUS
from seamline.fields import Array
from seamline.grid import CurvilinearGrid, dilate_mask, pad_halo

_MIN_CAP_LATITUDE = 75.0  # a set-up that ends further south is regional
_NORTHERNMOST_LAND_LATITUDE = 83.5


def get_cell_edges(model: VerosModel, axis: str) -> Array:
    """Return the n + 1 cell edges along `axis`, which is `x` or `y`, in degrees."""
    upper_edges = model.get_constant(f"{axis}u")
    first_width = model.get_constant(f"d{axis}t")[0] / model.settings.degtom
    return np.concatenate([[upper_edges[0] - first_width], upper_edges])


def build_exchange_grid(model: VerosModel) -> CurvilinearGrid:
    """Build the grid. Its first `ny` rows are Veros's, so their wet cells precede those of the cap."""
    lon_edges, lat_edges = get_cell_edges(model, "x"), get_cell_edges(model, "y")
    lat, area = model.get_constant("yt"), model.get_constant("area_t")
    wet = model.get_constant("maskT")[0].astype(bool)
    is_periodic = model.settings.enable_cyclic_x
    is_global = is_periodic and np.isclose(np.ptp(lon_edges), 360)
    if is_global and _MIN_CAP_LATITUDE <= lat_edges[-1] < 90 - 1e-6 and wet[-1].any():
        row_count = max(round((90 - lat_edges[-1]) / (lat_edges[-1] - lat_edges[-2])), 1)
        cap_edges = np.linspace(lat_edges[-1], 90, row_count + 1)
        cap_lat = (cap_edges[:-1] + cap_edges[1:]) / 2
        solid_angle = np.outer(np.diff(np.sin(np.radians(cap_edges))), np.radians(np.diff(lon_edges)))
        lat_edges, lat = np.concatenate([lat_edges, cap_edges[1:]]), np.concatenate([lat, cap_lat])
        area = np.concatenate([area, EARTH_RADIUS**2 * solid_angle])
        wet = np.concatenate([wet, wet[-1] | (cap_lat[:, None] > _NORTHERNMOST_LAND_LATITUDE)])

    west, south = np.meshgrid(lon_edges[:-1], lat_edges[:-1])
    east, north = np.meshgrid(lon_edges[1:], lat_edges[1:])
    lon, lat = np.meshgrid(model.get_constant("xt"), lat)
    land = pad_halo(~wet) if is_periodic else np.pad(~wet, 1)
    return CurvilinearGrid(
        lon=lon,
        lat=lat,
        corner_lon=np.stack([west, east, east, west], axis=-1),
        corner_lat=np.stack([south, south, north, north], axis=-1),
        area=np.ascontiguousarray(area),
        wet=np.ascontiguousarray(wet),
        coastal=wet & dilate_mask(land),
        great_circle_edges=False,
    )
