"""The packaged map of drainage basins. `deploy/basins/make_basins.py` generates the file."""

from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Self

import netCDF4
import numpy as np

from seamline.fields import Array
from seamline.grid import LatLonGrid

PATH = Path(__file__).with_name("basins.nc")


class BasinKind(IntEnum):
    RIVER = 0
    CLOSED = 1  # without an outlet to the sea
    ICE_SHEET = 2


@dataclass(frozen=True)
class BasinMap:
    """All arrays but `basin_index` have the shape (basin_count,)."""

    grid: LatLonGrid
    basin_index: Array  # (lat, lon); -1 where there is no land
    kind: Array
    mouth_lon: Array  # degrees; for a closed basin, its sink
    mouth_lat: Array
    flow_length: Array  # m, the mean distance to the mouth

    @classmethod
    def read(cls) -> Self:
        with netCDF4.Dataset(PATH) as file:
            file.set_auto_mask(False)
            values = {name: variable[:] for name, variable in file.variables.items()}
        grid = LatLonGrid(values.pop("lon"), values.pop("lat"), values.pop("land_percent") / 100)
        return cls(grid, **values)

    @property
    def area(self) -> Array:
        """The area of each basin in m2."""
        land = self.basin_index >= 0
        return np.bincount(self.basin_index[land], (self.grid.area * self.grid.land_fraction)[land])
