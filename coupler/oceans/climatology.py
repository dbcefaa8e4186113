"""The packaged monthly surface climatology on a coarse global grid. `deploy/slab_ocean/` generates the file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import netCDF4
import numpy as np
import xxhash

from seamline.fields import Array, Fields
from seamline.grid import CurvilinearGrid, LatLonGrid, to_unit_vectors
from seamline.time import Date

PATH = Path(__file__).with_name("climatology.nc")
_MONTHLY_FIELDS = ("sea_temperature", "ice_fraction", "ice_volume", "heat_transport")


@dataclass(frozen=True)
class Climatology:
    grid: CurvilinearGrid
    monthly: Fields  # shape (12, wet_cell_count); `heat_transport` is the slab ocean's q-flux in W m-2

    @classmethod
    def read(cls, path: Path = PATH) -> Self:
        with netCDF4.Dataset(path) as file:
            file.set_auto_mask(False)
            wet = file["wet"][:] == 1
            cells = LatLonGrid(file["lon"][:], file["lat"][:], 1.0 - wet)
            return cls(
                CurvilinearGrid.from_lat_lon(cells, wet),
                {name: file[name][:][:, wet].astype(float) for name in _MONTHLY_FIELDS},
            )

    @property
    def q_flux_checksum(self) -> str:
        """Identifies the values of `heat_transport` in the slab ocean's restarts."""
        return xxhash.xxh3_64_hexdigest(self.monthly["heat_transport"].tobytes())

    def interpolate(self, name: str, date: Date) -> Array:
        """Interpolate the field `name` linearly between mid-month values; shape (wet_cell_count,)."""
        month, weight = divmod(date.month - 1.5 + (date.day - 1 + date.hour / 24) / date.daysinmonth, 1)
        earlier, later = self.monthly[name][int(month) % 12], self.monthly[name][(int(month) + 1) % 12]
        return np.asarray(earlier + weight * (later - earlier))


def read_ice_climatology(grid: CurvilinearGrid) -> Array:
    """Return the monthly ice concentration of the nearest climatology cell; shape (12, wet_cell_count)."""
    from scipy.spatial import KDTree

    climatology = Climatology.read()
    source, target = (to_unit_vectors(g.lon[g.wet], g.lat[g.wet]) for g in (climatology.grid, grid))
    indices = KDTree(source).query(target)[1]
    return np.asarray(climatology.monthly["ice_fraction"].astype(np.float32)[:, indices])
