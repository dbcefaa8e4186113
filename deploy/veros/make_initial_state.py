"""Generate coupler/oceans/veros/global_4deg.nc: the bathymetry and initial state of the built-in Veros set-up.

Both sources are NOAA's, in the public domain, and part of Debian's `ferret-datasets`: ETOPO5 averaged to 20
minutes, and the annual means of Levitus (1982).

    pip install gsw
    python deploy/veros/make_initial_state.py /usr/share/ferret-vis/data
"""

import sys
from pathlib import Path

import gsw
import numpy as np
import xarray as xr
from scipy import ndimage

OUTPUT_PATH = Path(__file__).parents[2] / "coupler/oceans/veros/global_4deg.nc"
LON_EDGES, LAT_EDGES = np.arange(0.0, 361, 4), np.arange(-78.0, 83, 4)
# The levels of Veros's and MITgcm's 4-degree set-ups, in m.
THICKNESS = np.array([50.0, 70, 100, 140, 190, 240, 290, 340, 390, 440, 490, 540, 590, 640, 690])
MIN_LEVEL_COUNT = 2
DEPTH_QUANTILE = 0.6  # above the median, because a face is only as deep as the shallower of its two cells

# Depths in m by cell centre (lon, lat), where averaging removes an isthmus or closes a passage. 0 is land.
DEPTH_OVERRIDES = {
    (278, 8): 0,  # Isthmus of Panama
    (282, 8): 0,
    (142, -8): 0,  # Torres Strait, 12 m deep
    (142, -12): 0,
    # Bering Strait. At this cell size it would carry four times the observed flow, and freshen the North Atlantic.
    **{(lon, 68): 0 for lon in (186, 190, 194)},
    (334, 68): 790,  # Denmark Strait
    (338, 68): 790,
}


def compute_centres(edges: np.ndarray) -> np.ndarray:
    return (edges[:-1] + edges[1:]) / 2


def read_blocks(path: Path, name: str) -> xr.DataArray:
    """Read a global field, split into the model's cells: dimensions (..., lat, row, lon, column)."""
    field = xr.load_dataset(path, decode_times=False)[name]
    field = field.rename(dict(zip(field.dims[-2:], ("y", "x"), strict=True)))
    field = field.sel(x=slice(20, 380), y=slice(LAT_EDGES[0], LAT_EDGES[-1]))
    field = field.assign_coords(x=field.x % 360).sortby("x")
    size = field.sizes["x"] // (len(LON_EDGES) - 1)
    return field.coarsen(y=size, x=size).construct(y=("lat", "row"), x=("lon", "column"))


def compute_level_count(directory: Path) -> np.ndarray:
    """Return the number of wet levels, shape (lat, lon). Seas without a connection to the ocean become land."""
    relief = read_blocks(directory / "etopo20.cdf", "ROSE")
    points = ("row", "column")
    depth = (-relief).where(relief < 0).fillna(0).quantile(DEPTH_QUANTILE, points)
    depth = np.where((relief < 0).mean(points) >= 0.5, depth, 0)
    for (lon, lat), value in DEPTH_OVERRIDES.items():
        depth[np.searchsorted(LAT_EDGES, lat) - 1, np.searchsorted(LON_EDGES, lon) - 1] = value
    centres = np.cumsum(THICKNESS) - THICKNESS / 2
    level_count = np.where(depth > 0, np.maximum(np.searchsorted(centres, depth), MIN_LEVEL_COUNT), 0)

    # No water flows through a cell with fewer than two open lateral faces, so extreme values would accumulate there.
    while True:
        padded = np.pad(np.pad(level_count, ((1, 1), (0, 0))), ((0, 0), (1, 1)), "wrap")
        neighbours = [padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]]
        second_deepest = np.sort(neighbours, axis=0)[-2]
        if (level_count <= second_deepest).all():
            break
        level_count = np.minimum(level_count, second_deepest)

    column_count = level_count.shape[1]
    labels = ndimage.label(np.tile(level_count > 0, 3))[0][:, column_count:-column_count]
    return np.where(labels == np.bincount(labels[labels > 0]).argmax(), level_count, 0)


def average_to_cells(field: xr.DataArray) -> np.ndarray:
    """Average blocks with the dimensions (depth, ...) over the model's cells; shape (level, lat, lon).

    A source level's missing cells take the nearest value on that level.
    """
    means = field.mean(("row", "column")).to_numpy().astype(float)
    for level in means:
        tiled = np.tile(level, 3)
        # Rows are further apart than columns at the latitudes of the marginal seas.
        indices = ndimage.distance_transform_edt(np.isnan(tiled), (2, 1), False, True)
        level[:] = np.split(tiled[tuple(indices)], 3, axis=1)[1]
    source_depth, metres = field[field.dims[0]].to_numpy(), np.arange(THICKNESS.sum()) + 0.5
    profiles = np.apply_along_axis(lambda column: np.interp(metres, source_depth, column), 0, means)
    tops = (np.cumsum(THICKNESS) - THICKNESS).astype(int)
    return np.add.reduceat(profiles, tops) / THICKNESS[:, None, None]


def write_initial_state(directory: Path) -> None:
    level_count = compute_level_count(directory)
    in_situ, salinity = (read_blocks(directory / "levitus_climatology.cdf", n) for n in ("TEMP", "SALT"))
    pressure = gsw.p_from_z(-in_situ[in_situ.dims[0]], 45)
    potential = gsw.pt0_from_t(gsw.SR_from_SP(salinity), in_situ, pressure)
    is_wet = np.arange(len(THICKNESS))[:, None, None] < level_count
    cells = ("lev", "lat", "lon")
    dataset = xr.Dataset(
        {
            "thickness": ("lev", THICKNESS, {"units": "m"}),
            "level_count": (("lat", "lon"), level_count.astype("i1")),
            "thetao": (cells, np.where(is_wet, average_to_cells(potential), np.nan), {"units": "degC"}),
            "so": (cells, np.where(is_wet, average_to_cells(salinity), np.nan), {"units": "0.001"}),
        },
        {"lat": compute_centres(LAT_EDGES), "lon": compute_centres(LON_EDGES)},
        {
            "title": "Bathymetry and initial state of Seamline's 4-degree Veros set-up",
            "source": "NOAA's ETOPO5 and Levitus (1982), as distributed with NOAA PMEL's Ferret",
            "license": "Public domain. See NOTICE.",
        },
    )
    packing = {"dtype": "i2", "scale_factor": 0.001, "add_offset": 20.0, "_FillValue": -32768, "zlib": True}
    dataset.to_netcdf(OUTPUT_PATH, encoding={"thetao": packing, "so": packing})


if __name__ == "__main__":
    write_initial_state(Path(sys.argv[1]))
