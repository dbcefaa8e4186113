"""Time the weights and a window's remapping: python -m tests.benchmarks.remap [GRID_FILE]

Without a file, the ocean is an analytic tripolar grid of eORCA025's size.
"""

import resource
import sys
import time
import timeit
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from coupler.remap import Remapper
from nemo_config import read_grid
from seamline.fields import ATMOSPHERE_FIELDS, OCEAN_SURFACE_FIELDS
from tests.tripolar import Tripolar, make_gaussian_grid


def run_timed(label, action):
    start = time.process_time()
    result = action()
    print(f"{label}: {time.process_time() - start:.3f} s")
    return result


def main(cache_directory):
    path = Path(sys.argv[1]) if sys.argv[1:] else cache_directory / "domain_cfg.nc"
    if not sys.argv[1:]:
        Tripolar("T", 1, 1440, 1206).build_domain_dataset().to_netcdf(path)
    ocean, atmosphere = run_timed("read the grid", lambda: read_grid(path)), make_gaussian_grid(180)
    run_timed("build the weights", lambda: Remapper.cached(ocean, atmosphere, cache_directory))
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GiB")
    remapper = run_timed("load the weights", lambda: Remapper.cached(ocean, atmosphere, cache_directory))

    rng, cells = np.random.default_rng(0), ocean.wet.sum()
    atmosphere_fields = {
        name: rng.random(atmosphere.shape, np.float32)
        for name in [*list(ATMOSPHERE_FIELDS)[:12], "ice_fraction"]
    }
    surface = {name: rng.random(cells, np.float32) for name in OCEAN_SURFACE_FIELDS}
    for label, action in (
        ("to_ocean, 13 fields", lambda: remapper.to_ocean(atmosphere_fields)),
        ("to_atmosphere", lambda: remapper.to_atmosphere(surface)),
    ):
        best = min(timeit.repeat(action, timer=time.process_time, number=1, repeat=50))
        print(f"{label}: {best * 1e3:.2f} ms, {best / cells * 1e9:.1f} ns for each of {cells} wet cells")


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        main(Path(name))
