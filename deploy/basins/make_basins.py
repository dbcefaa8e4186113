"""Make the drainage basin map `coupler/router/runoff/basins.nc`.

    python deploy/basins/make_basins.py ETOPO5

ETOPO5 is `etopo5.cdf` of Debian's `ferret-datasets`: NOAA's relief at 5 minutes, in the public domain. Water is
routed by priority flood (Barnes, Lehman and Mulla 2014), which fills every depression until it overflows. Relief
alone shows neither narrow gorges nor which depressions are too dry to overflow, so `geography.toml` lists those.
"""

import heapq
import sys
import tomllib
from itertools import pairwise
from pathlib import Path

import netCDF4
import numba
import numpy as np
from scipy import ndimage, sparse

from coupler.router.runoff.basins import PATH, BasinKind
from fluxes.constants import EARTH_RADIUS
from seamline.fields import Array

PIXELS_PER_DEGREE = 12
PIXELS_PER_CELL = 6  # along each side of a cell of the map
MIN_SEA_PIXELS = 3000  # smaller areas below sea level are land
MIN_SEPARATE_AREA = 1e11  # m2; smaller river basins are merged by the position of their mouths
MERGE_DEGREES = {BasinKind.RIVER: 3, BasinKind.ICE_SHEET: 10}
SINK_SEARCH_PIXELS = 6  # a sink is the lowest pixel within this distance of its listed position
GEOGRAPHY = tomllib.loads(Path(__file__).with_name("geography.toml").read_text())


def locate_pixel(lon: float, lat: float) -> tuple[int, int]:
    return round((lat + 90) * PIXELS_PER_DEGREE), round(lon * PIXELS_PER_DEGREE) % (360 * PIXELS_PER_DEGREE)


def find_sinks(relief: Array) -> Array:
    """Return the flat pixel index of each closed basin's sink."""
    offsets = np.arange(-SINK_SEARCH_PIXELS, SINK_SEARCH_PIXELS + 1)
    sinks = []
    for position in GEOGRAPHY["sinks"].values():
        row, column = locate_pixel(*position)
        pixels = np.ravel_multi_index(np.ix_(row + offsets, column + offsets), relief.shape, "wrap").ravel()
        sinks.append(pixels[relief.flat[pixels].argmin()])
    return np.array(sinks)


def find_sea(relief: Array, sinks: Array) -> Array:
    labels = ndimage.label(relief < 0, np.ones((3, 3)))[0]
    is_sea = np.bincount(labels.ravel()) >= MIN_SEA_PIXELS
    is_sea[[0, *labels.flat[sinks]]] = False
    return np.asarray(is_sea[labels])


def cut_river_courses(relief: Array) -> None:
    """Lower `relief` to just below sea level along the listed rivers, in place."""
    for course in GEOGRAPHY["rivers"].values():
        for start, end in pairwise(course):
            for position in np.linspace(start, end, 200):
                relief[locate_pixel(*position)] = -1


@numba.njit
def flood_relief(relief: Array, sea: Array, seeds: Array, column_width: Array) -> tuple[Array, Array]:
    """Return each pixel's outlet, one of `seeds` or -1 at sea, and its flow distance in pixel heights."""
    row_count, column_count = relief.shape
    outlet, distance = np.full(relief.shape, -1), np.zeros(relief.shape)
    # The second key makes the queue first in, first out on level ground.
    queue = [(relief.flat[pixel], order, pixel) for order, pixel in enumerate(seeds)]
    heapq.heapify(queue)
    for pixel in seeds:
        outlet.flat[pixel] = pixel
    order = len(seeds)
    while queue:
        level, _, pixel = heapq.heappop(queue)
        row, column = divmod(pixel, column_count)
        for j in range(max(row - 1, 0), min(row + 2, row_count)):
            for shift in (-1, 0, 1):
                i = (column + shift) % column_count
                if outlet[j, i] < 0 and not sea[j, i]:
                    outlet[j, i] = outlet[row, column]
                    distance[j, i] = distance[row, column] + np.hypot(j - row, shift * column_width[j])
                    order += 1
                    heapq.heappush(queue, (max(level, relief[j, i]), order, j * column_count + i))
    return outlet, distance


def main(etopo: str) -> None:
    with netCDF4.Dataset(etopo) as file:
        relief = np.asarray(file["ROSE"][:-1], float)  # rows from 90 S, columns from 0 E
    lat, lon = np.indices(relief.shape) / PIXELS_PER_DEGREE
    lat -= 90
    pixel_height, column_width = EARTH_RADIUS * np.radians(1 / PIXELS_PER_DEGREE), np.cos(np.radians(lat))
    sinks = find_sinks(relief)
    sea = find_sea(relief, sinks)
    land = ~sea
    cut_river_courses(relief)
    coast = land & ndimage.maximum_filter(sea, 3, mode=("nearest", "wrap"))
    outlet, distance = flood_relief(relief, sea, np.r_[np.flatnonzero(coast), sinks], column_width[:, 0])

    mouths, catchment = np.unique(outlet[land], return_inverse=True)
    pixel_area = pixel_height**2 * column_width[land]
    area, mouth_lon, mouth_lat = np.bincount(catchment, pixel_area), lon.flat[mouths], lat.flat[mouths]
    land_masses = ndimage.label(land)[0]
    ice_sheets = [land_masses[locate_pixel(*position)] for position in GEOGRAPHY["ice_sheets"].values()]
    kind = np.select(
        [np.isin(mouths, sinks), np.isin(land_masses.flat[mouths], ice_sheets)],
        [BasinKind.CLOSED, BasinKind.ICE_SHEET],
        BasinKind.RIVER,
    )

    # Merge the small catchments. A basin has the mouth of its largest one, and basins are sorted by area.
    is_separate = (kind == BasinKind.CLOSED) | ((kind == BasinKind.RIVER) & (area >= MIN_SEPARATE_AREA))
    box = np.array([MERGE_DEGREES.get(each, 1) for each in kind])
    keys = np.c_[kind, mouth_lon // box, mouth_lat // box, np.where(is_separate, mouths, -1)]
    group = np.unique(keys, axis=0, return_inverse=True)[1]
    basin = np.argsort(np.argsort(-np.bincount(group, area), kind="stable"))[group]

    # Each cell takes the basin with the most pixels in it. Basins that are left without a cell are dropped.
    rows, columns = (index // PIXELS_PER_CELL for index in np.nonzero(land))
    shape = relief.shape[0] // PIXELS_PER_CELL, relief.shape[1] // PIXELS_PER_CELL
    cells = np.ravel_multi_index((rows, columns), shape)
    counts = sparse.csr_array((np.ones(len(cells)), (cells, basin[catchment])), (np.prod(shape), len(area)))
    land_pixels = counts.sum(axis=1)
    kept, index = np.unique(counts.argmax(axis=1)[land_pixels > 0], return_inverse=True)
    basin_map = np.full(shape, -1)
    basin_map.flat[np.flatnonzero(land_pixels)] = index

    largest = np.array(ndimage.maximum_position(area, basin, kept))[:, 0]
    flow_length = pixel_height * np.bincount(basin[catchment], pixel_area * distance[land])
    flow_length = flow_length[kept] / np.bincount(basin, area)[kept]
    land_percent = np.rint(100 * land_pixels.reshape(shape) / PIXELS_PER_CELL**2)
    centres = [(np.arange(size) + 0.5) * PIXELS_PER_CELL / PIXELS_PER_DEGREE for size in shape]
    kinds = ", ".join(f"{each.value}: {each.name.lower()}" for each in BasinKind)
    write_map(
        {
            "lat": (("lat",), "f4", centres[0] - 90, "degrees_north", "latitude"),
            "lon": (("lon",), "f4", centres[1], "degrees_east", "longitude"),
            "basin_index": (("lat", "lon"), "i2", basin_map, "1", "index along basin; -1 at sea"),
            "land_percent": (("lat", "lon"), "i1", land_percent, "%", "land area fraction"),
            "kind": (("basin",), "i1", kind[largest], "1", kinds),
            "mouth_lon": (("basin",), "f4", mouth_lon[largest], "degrees_east", "mouth or sink"),
            "mouth_lat": (("basin",), "f4", mouth_lat[largest], "degrees_north", "mouth or sink"),
            "flow_length": (("basin",), "f4", np.round(flow_length, -3), "m", "mean distance to the mouth"),
        }
    )


def write_map(variables: dict[str, tuple[tuple[str, ...], str, Array, str, str]]) -> None:
    """Write `PATH`. Each variable has its dimensions, type, values, units and long name."""
    with netCDF4.Dataset(PATH, "w") as file:
        file.title = "Drainage basins for Seamline's runoff routing"
        file.source = "Derived from ETOPO5 (NOAA National Geophysical Data Center 1988), public domain"
        for name, (dimensions, dtype, values, units, long_name) in variables.items():
            for dimension, size in zip(dimensions, values.shape, strict=True):
                if dimension not in file.dimensions:
                    file.createDimension(dimension, size)
            variable = file.createVariable(name, dtype, dimensions, compression="zlib", complevel=9)
            variable.setncatts({"units": units, "long_name": long_name})
            variable[:] = values


if __name__ == "__main__":
    main(*sys.argv[1:])
