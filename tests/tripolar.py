"""An analytic ocean grid with a north fold, laid out in each of NEMO's four ways.

Its lines are confocal ellipses and hyperbolae in the polar stereographic plane. Positions and land are
formulae of the indices, so halos, duplicates and neighbours are independent of the code under test.
"""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from fluxes.constants import EARTH_RADIUS
from seamline.grid import LatLonGrid, to_unit_vectors

FOCUS = 0.25  # the grid's two northern poles lie at 62 N


@dataclass(frozen=True)
class Tripolar:
    pivot: str = "T"
    halo: int = 0
    columns: int = 72
    rows: int = 48

    def compute_position(self, east=0.0, north=0.0):
        """Return the longitude and latitude at an offset of (`east`, `north`) cells from each centre."""
        shift = 0.5 * (self.pivot == "F")
        i = np.arange(-self.halo, self.columns + self.halo) + east + shift
        j = np.arange(self.rows + self.halo)[:, None] + north
        colatitude = np.radians(168) * (self.rows - 1 + shift - j) / self.rows
        z = FOCUS * np.cosh(np.arcsinh(np.tan(colatitude / 2) / FOCUS) + 2j * np.pi * i / self.columns)
        return np.degrees(np.angle(z * np.exp(1.3j))), 90 - 2 * np.degrees(np.arctan(abs(z)))

    def compute_sea_mask(self, east=0, north=0):
        return is_sea(*self.compute_position(east, north))

    def build_domain_dataset(self):
        """Return the grid as a domain_cfg."""
        (glamt, gphit), (glamf, gphif) = self.compute_position(), self.compute_position(0.5, 0.5)
        variables = {"glamt": glamt, "gphit": gphit, "glamf": glamf, "gphif": gphif}
        for name, step in (("e1t", np.array([0.5, 0])), ("e2t", np.array([0, 0.5]))):
            across = to_unit_vectors(*self.compute_position(*step)) - to_unit_vectors(
                *self.compute_position(*-step)
            )
            variables[name] = EARTH_RADIUS * np.linalg.norm(across, axis=-1)
        variables["top_level"] = self.compute_sea_mask().astype(np.int32)
        return xr.Dataset({name: (("t", "y", "x"), values[None]) for name, values in variables.items()})


def is_sea(lon, lat):
    """Continents over the grid's poles, Antarctica, and islands on the seam and the fold."""
    points = to_unit_vectors(lon, lat)
    foci = to_unit_vectors(np.degrees([1.3, 1.3 + np.pi]), np.array([62, 62]))
    x, y, z = np.moveaxis(points, -1, 0)
    islands = np.sin(9 * x + 1) * np.sin(8 * y + 2) * np.cos(5 * z + 1) > 0.45
    return (lat > -65) & ((points @ foci.T).max(axis=-1) < np.cos(np.radians(14))) & ~islands


def make_gaussian_grid(rows, land=lambda lon, lat: 0 * lon):
    """A Gaussian atmosphere, whose land fraction is a function of position."""
    lon = (np.arange(2 * rows) + 0.5) * 180 / rows
    lat = np.degrees(np.arcsin(np.polynomial.legendre.leggauss(rows)[0]))
    return LatLonGrid(lon, lat, land(*np.meshgrid(lon, lat)).astype(float))
