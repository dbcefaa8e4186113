"""The Atlantic basin, as an outline that runs over land, so that it applies to a grid of any resolution."""

import numpy as np

from seamline.fields import Array

ATLANTIC_SOUTHERN_LIMIT = -32
# (longitude, latitude). It includes the Arctic, Hudson Bay and the Mediterranean, like CMIP's
# atlantic_arctic_ocean. It crosses water only at 32°S, north of the Cape, and in Bering Strait.
# fmt: off
_ATLANTIC_OUTLINE = (
    (-65, ATLANTIC_SOUTHERN_LIMIT), (-70, -10), (-75.5, 4), (-76.8, 7.2), (-77.6, 8.4),
    (-78.6, 9.2), (-79.6, 9.2), (-80.6, 8.6),
    (-81.6, 8.5), (-83, 9.3), (-84.5, 10.5), (-85.5, 12.5), (-87.5, 14.5), (-91, 15.5), (-94.5, 17.2),
    (-98.5, 19), (-104, 26), (-110, 40), (-125, 60), (-150, 65.5), (-167, 65.5), (-171, 66), (-175, 66.2),
    (-180, 67.3), (-180, 91), (180, 91), (180, 67.3), (160, 65), (60, 55), (44, 48), (44, 38), (36, 31),
    (32.5, 30.5), (29, 25), (25, 0), (23, ATLANTIC_SOUTHERN_LIMIT),
)
# fmt: on


def compute_atlantic_mask(lon: Array, lat: Array) -> Array:
    """Return whether each point lies in the Atlantic or Arctic, or on the land around them. NaN is outside."""
    import shapely

    outline = shapely.Polygon(_ATLANTIC_OUTLINE)
    return np.asarray(shapely.intersects_xy(outline, (lon + 180) % 360 - 180, lat))
