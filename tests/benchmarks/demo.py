"""The whole demo against its atmosphere stepping alone. Both are processes, start-up included.

With the path of another checkout as argument, the demo against that checkout's demo instead.
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.helpers.cli import ROOT

ATMOSPHERE_ONLY_SCRIPT = """
from pathlib import Path
import numpy as np
from atmos_adapter.registry import load_atmosphere
from seamline.time import Window, parse_date

year = Window(*(parse_date(text, "standard") for text in ("2001-01-01", "2002-01-01")))
atmosphere = load_atmosphere("demo", {}, year, Path())
zeros = np.zeros(atmosphere.description.grid.shape, np.float32)
surface = {"surface_temperature": zeros + 280, "sea_temperature": zeros + 280}
surface |= {"ice_fraction": zeros, "coupled": zeros}
state = atmosphere.start(year.start, 0)
for window in year.split(atmosphere.description.step):
    state, _ = atmosphere.advance(state, surface, window)
"""


def time_python(*arguments, checkout=ROOT):
    start_time = time.perf_counter()
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    subprocess.run(
        [sys.executable, *arguments], check=True, capture_output=True, cwd=checkout, env=environment
    )
    return time.perf_counter() - start_time


def time_demo(checkout=ROOT):
    """Wall seconds of `seamline demo` with its report, once numba's cache is filled."""
    with TemporaryDirectory() as directory:
        command = ("-m", "coupler", "demo")
        time_python(*command, Path(directory, "warm-up"), "--set", "length=1 day", checkout=checkout)
        return time_python(*command, Path(directory, "year"), checkout=checkout)


def measure():
    """Seconds: the demo, and the atmosphere alone."""
    return time_demo(), time_python("-c", ATMOSPHERE_ONLY_SCRIPT)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        other, demo = time_demo(Path(sys.argv[1]).resolve()), time_demo()
        print(f"demo {demo:.1f} s, in {sys.argv[1]} {other:.1f} s: {other / demo:.2f}x as fast")
    else:
        demo, atmosphere_seconds = measure()
        print(
            f"demo {demo:.1f} s, atmosphere alone {atmosphere_seconds:.1f} s: {demo / atmosphere_seconds:.2f}x"
        )
