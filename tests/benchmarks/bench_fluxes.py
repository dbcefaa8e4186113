"""`fluxes.open_water` against its peers, side by side on one thread.

Run `python -m tests.benchmarks.bench_fluxes`.
"""

import time
import warnings
from typing import NamedTuple

import numpy as np
from pycoare import coare_35

import fluxes
from tests.fluxes.samples import AUTHORS_OPTIONS, load_era5_inputs, run_airseafluxcode

ORCA1_POINTS = 65_000
CASES = (
    (100, np.float32),
    (ORCA1_POINTS, np.float32),
    (10 * ORCA1_POINTS, np.float32),
    (ORCA1_POINTS, np.float64),
)


class Row(NamedTuple):
    """Times are in seconds."""

    points: int
    precision: str
    open_water: float
    airseafluxcode: float
    pycoare: float


def measure_min_time(call, seconds=1.5):
    """Return the minimum CPU time of `call`, repeated for `seconds`."""
    times = []
    while sum(times) < seconds:
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return min(times)


def airseafluxcode_time(inputs):
    """Time AirSeaFluxCode with the options of the ACE2-NEMO coupler."""
    return measure_min_time(lambda: run_airseafluxcode(inputs, AUTHORS_OPTIONS), seconds=2.5)


def time_pycoare(inputs):
    """COARE 3.5 with its cool skin and its default ten iterations. Converting the units is not timed."""
    saturated = fluxes.saturation_humidity(temperature=inputs["air_temperature"], pressure=inputs["pressure"])
    arguments = {
        "u": inputs["wind_speed"],
        "t": inputs["air_temperature"] - 273.15,
        "rh": 100 * inputs["specific_humidity"] / saturated,
        "ts": inputs["sea_temperature"] - 273.15,
        "p": inputs["pressure"] / 100,
        "lat": inputs["latitude"],
        "rs": inputs["shortwave_down"],
        "rl": inputs["longwave_down"],
    }
    with warnings.catch_warnings(action="ignore"):
        # It changes some of its inputs in place.
        return measure_min_time(
            lambda: coare_35(**{k: v.copy() for k, v in arguments.items()}, zu=10, zt=2, zq=2)
        )


def measure(points, dtype):
    inputs = load_era5_inputs(points, dtype)
    fluxes.open_water(**inputs)  # compiles, or loads the cache
    seconds = measure_min_time(lambda: fluxes.open_water(**inputs), seconds=0.5)
    return Row(points, np.dtype(dtype).name, seconds, airseafluxcode_time(inputs), time_pycoare(inputs))


def rows():
    return [measure(points, dtype) for points, dtype in CASES]


if __name__ == "__main__":
    print("| Points | Precision | `open_water` | AirSeaFluxCode | pycoare |\n|---|---|---|---|---|")
    for row in rows():
        peers = (f"{peer * 1e3:,.1f} ms ({peer / row.open_water:,.0f}x)" for peer in row[3:])
        print(f"| {row.points:,} | {row.precision} | {row.open_water * 1e3:.3g} ms | {' | '.join(peers)} |")
