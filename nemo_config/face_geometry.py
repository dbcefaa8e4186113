"""Copy the sizes of the U and V faces from NEMO's grid file, so that velocities can be turned into transports."""

from pathlib import Path

import netCDF4

from seamline.io.files import open_netcdf

FILE_NAME = "face_geometry.nc"
_HORIZONTAL_NAMES = ("glamu", "gphiu", "e2u", "glamv", "gphiv", "e1v")
_THICKNESS_NAMES = ("e3u_0", "e3v_0")


def write_face_geometry(grid_file: Path, directory: Path) -> None:
    """Write `FILE_NAME` into `directory`, unless `grid_file` lacks the faces, as OASIS's grids.nc does."""
    with open_netcdf(grid_file, "grid") as source:
        if not source.variables.keys() >= set(_HORIZONTAL_NAMES):
            return
        with netCDF4.Dataset(directory / FILE_NAME, "w") as target:
            for name in (
                *_HORIZONTAL_NAMES,
                *(name for name in _THICKNESS_NAMES if name in source.variables),
            ):
                variable = source[name]
                for dimension, size in zip(variable.dimensions, variable.shape, strict=True):
                    if dimension not in target.dimensions:
                        target.createDimension(dimension, size)
                target.createVariable(name, "f4", variable.dimensions, "zlib", complevel=1)[:] = variable[:]
