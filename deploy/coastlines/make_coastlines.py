"""Make `coupler/plugins/plotting/coastlines.json`.

    python deploy/coastlines/make_coastlines.py ETOPO20

ETOPO20 is `etopo20.cdf` of Debian's `ferret-datasets`.
"""

import json
import sys
from pathlib import Path

import contourpy
import numpy as np
import shapely
import xarray as xr
from scipy import ndimage

MIN_SEA_CELLS = 150  # smaller areas below sea level are treated as land
MIN_COAST_LENGTH = 4  # degrees
SIMPLIFY_TOLERANCE = 0.15  # degrees


def main(etopo: str) -> None:
    relief = xr.open_dataset(etopo).ROSE
    lat, lon = (relief[name].to_numpy() for name in relief.dims)
    labels, _ = ndimage.label(relief < 0, np.ones((3, 3)))
    sea = (labels > 0) & (np.bincount(labels.ravel())[labels] >= MIN_SEA_CELLS)
    contours = contourpy.contour_generator(lon, lat, ndimage.gaussian_filter(sea * 1.0, 0.5)).lines(0.5)
    coasts = [shapely.LineString(line).simplify(SIMPLIFY_TOLERANCE) for line in contours]
    content = {
        "source": "NOAA's ETOPO relief at 20 minutes, public domain",
        "tenths_of_degrees": [
            np.rint(10 * np.ravel(coast.coords)).astype(int).tolist()
            for coast in coasts
            if coast.length > MIN_COAST_LENGTH
        ],
    }
    target = Path(__file__).parents[2] / "coupler/plugins/plotting/coastlines.json"
    target.write_text(json.dumps(content, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
