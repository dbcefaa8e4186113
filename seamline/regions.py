"""Named longitude-latitude boxes, and the rule that selects their grid cells."""

from dataclasses import dataclass

import numpy as np

from seamline.fields import Array

EDGE_TOLERANCE = 1e-4  # degrees; above the float32 rounding error of a longitude, 3e-5


@dataclass(frozen=True)
class Box:
    """A box in degrees. It extends eastward from `west` to `east`, so `west <= east <= west + 360`."""

    west: float = 0
    east: float = 360
    south: float = -90
    north: float = 90

    def __post_init__(self) -> None:
        if not (self.west <= self.east and self.south <= self.north):
            raise ValueError(f"{self} needs west <= east and south <= north. Across 0°E, give west < 0.")

    def contains(self, lon: Array, lat: Array) -> Array:
        """Return the mask of the cell centres in the box, edges included to within `EDGE_TOLERANCE`.

        `lon` and `lat` broadcast against each other. Longitudes may have any origin. NaN is outside.
        """
        offset = (np.asarray(lon, float) - self.west + EDGE_TOLERANCE) % 360
        lat = np.asarray(lat, float)
        in_latitude = (lat >= self.south - EDGE_TOLERANCE) & (lat <= self.north + EDGE_TOLERANCE)
        return in_latitude & (offset <= self.east - self.west + 2 * EDGE_TOLERANCE)

    def compute_weights(self, lon: Array, lat: Array, ramp: float) -> Array:
        """Return 1 in the box, falling linearly to 0 over `ramp` degrees of longitude and of latitude outside it."""
        if not ramp:
            return self.contains(lon, lat).astype(float)
        half_width = (self.east - self.west) / 2
        zonal = abs((np.asarray(lon, float) - self.west - half_width + 180) % 360 - 180) - half_width
        meridional = np.maximum(self.south - np.asarray(lat, float), np.asarray(lat, float) - self.north)
        return np.asarray((1 - zonal / ramp).clip(0, 1) * (1 - meridional / ramp).clip(0, 1))

    def is_covered_by(self, domain: Box) -> bool:
        """Return whether `domain`, the extent of a grid, includes this box to within one degree."""
        width = domain.east - domain.west
        in_longitude = (
            width == 360 or (self.west - domain.west + 1) % 360 <= width - (self.east - self.west) + 2
        )
        return bool(in_longitude and domain.south - 1 <= self.south and domain.north + 1 >= self.north)


REGIONS = {
    "global": Box(),
    "northern": Box(south=0),
    "southern": Box(north=0),
    "tropics": Box(south=-20, north=20),
    "northern_extratropics": Box(south=30, north=70),
    "southern_extratropics": Box(south=-70, north=-30),
    "nino3": Box(210, 270, -5, 5),
    "nino34": Box(190, 240, -5, 5),
    "nino4": Box(160, 210, -5, 5),
    "east_pacific": Box(220, 250, -5, 5),
    "west_pacific": Box(130, 160, -5, 5),
    "tropical_pacific": Box(120, 280, -10, 10),
    "north_atlantic": Box(280, 360, 0, 60),
}
# Each climate index is the area mean of a temperature anomaly over its region.
INDICES = {
    "gmst": REGIONS["global"],
    "nh": REGIONS["northern"],
    "sh": REGIONS["southern"],
    "nino34": REGIONS["nino34"],
    "amv": REGIONS["north_atlantic"],
}
