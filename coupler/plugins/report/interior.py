"""Volume integrals of a 3-D ocean field by level and latitude, and the diagnostics derived from them."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from seamline.fields import Array

_BAND_EDGES = (0, 100, 500, 1000, 2000, 3500, 6500)  # m
DEPTH_BANDS = {f"{top}-{bottom} m": (top, bottom) for top, bottom in pairwise(_BAND_EDGES)}
REFERENCE_DENSITY = 1026  # kg m-3: NEMO's
HEAT_CAPACITY = REFERENCE_DENSITY * 3991.868  # J m-3 K-1, with the specific heat of TEOS-10


@dataclass(frozen=True)
class ZonalIntegrals:
    """The volume integral of a field, and the volume, both with shape (level, latitude)."""

    content: Array
    volume: Array

    @property
    def zonal_mean(self) -> Array:
        return _divide(self.content, self.volume)

    @property
    def heat_content(self) -> float:
        """In J, of a temperature in degC."""
        return HEAT_CAPACITY * self.content.sum() if self.volume.any() else np.nan

    def average_between(self, top: float, bottom: float, thickness: Array) -> float:
        """Return the mean between two depths in m. A level that straddles one counts by its fraction inside."""
        floors = np.cumsum(thickness)
        fraction = (np.minimum(floors, bottom) - np.maximum(floors - thickness, top)).clip(0) / thickness
        return float(_divide(fraction @ self.content.sum(axis=1), fraction @ self.volume.sum(axis=1)))


def _divide(content: Array, volume: Array) -> Array:
    return content / np.where(volume > 0, volume, np.nan)


class LatitudeBins:
    """Bins of latitude, 2 degrees wide or as wide as the rows of a coarser grid."""

    def __init__(self, lat: Array, area: Array) -> None:
        self._cells = np.flatnonzero(area > 0)
        self._area = area.ravel()[self._cells]
        width = max(2, np.ceil(np.nanpercentile(abs(np.diff(lat, axis=0)), 95) - 0.01))
        bins = np.floor(lat.ravel()[self._cells] / width).astype(int)
        self._bins = bins - bins.min()
        self.lat = (np.arange(bins.min(), bins.max() + 1) + 0.5) * width

    def integrate(self, values: Array, thickness: Array) -> ZonalIntegrals:
        """Integrate `values` (level, y, x). `thickness` is in m, with the same shape or (level,)."""
        content, volume = np.zeros((2, len(values), len(self.lat)))
        for level, (plane, height) in enumerate(zip(values, thickness, strict=True)):
            volumes = self._area * (height.take(self._cells) if height.ndim else height)
            contents = volumes * plane.take(self._cells)
            wet = np.flatnonzero(np.isfinite(contents))
            for sums, terms in ((content, contents), (volume, volumes)):
                sums[level] = np.bincount(self._bins[wet], terms[wet], len(self.lat))
        return ZonalIntegrals(content, volume)
