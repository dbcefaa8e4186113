"""A year of the example `veros` against the slower of its two models alone. All are processes, start-up included.

It needs two idle cores. Veros alone is the same compiled step that the coupler runs, under a constant wind.
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from coupler.oceans.veros.driver import JAX_ENVIRONMENT
from tests.benchmarks.demo import ATMOSPHERE_ONLY_SCRIPT
from tests.helpers.cli import ROOT

TIMED_DAY_COUNT = 20
# It prints the seconds that the rest of the year would take: the step's cost does not depend on the state.
OCEAN_ONLY_SCRIPT = f"""
import time
import numpy as np
from coupler.oceans.veros.model import VerosModel
from coupler.oceans.veros.settings import VerosSettings

model = VerosModel(VerosSettings(), "jax")
forcing = {{"surface_taux": np.full((model.settings.ny, model.settings.nx), 0.05)}}
state = model.step(model.initial_state, forcing)[0]
np.asarray(state["temp.tau"])
start_time = time.perf_counter()
for _ in range({TIMED_DAY_COUNT}):
    state = model.step(state, forcing)[0]
np.asarray(state["temp.tau"])
print((time.perf_counter() - start_time) * (364 / {TIMED_DAY_COUNT} - 1))
"""


def run_python(*arguments, environment=None):
    """Return the wall seconds and the standard output."""
    environment = os.environ | {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1"} | (environment or {})
    start_time = time.perf_counter()
    result = subprocess.run(
        [sys.executable, *arguments],
        check=True,
        stdout=subprocess.PIPE,
        cwd=ROOT,
        env=environment,
        timeout=1800,
    )
    return time.perf_counter() - start_time, result.stdout


def time_example(run_directory, length):
    run_python("-m", "coupler", "init", run_directory, "--example", "veros", "--set", f"length={length}")
    return run_python("-m", "coupler", "run", run_directory)[0]


def measure():
    """Wall seconds of a year: coupled, the atmosphere alone, and Veros alone. The compilation caches are filled."""
    with TemporaryDirectory() as directory:
        time_example(Path(directory, "warm-up"), "1 day")
        coupled_seconds = time_example(Path(directory, "year"), "1 year")
    ocean_seconds, output = run_python("-c", OCEAN_ONLY_SCRIPT, environment=JAX_ENVIRONMENT)
    return coupled_seconds, run_python("-c", ATMOSPHERE_ONLY_SCRIPT)[0], ocean_seconds + float(output)


if __name__ == "__main__":
    coupled, atmosphere, ocean = measure()
    print(f"coupled {coupled:.1f} s, atmosphere alone {atmosphere:.1f} s, Veros alone {ocean:.1f} s")
    print(f"{coupled / max(atmosphere, ocean):.2f}x the slower model; the target is at most 1.3x")
