"""Run legs of Veros in this process under seeded fluxes, and compute the contents of a restart.

As a script, it runs three days with JAX in the directory that its argument names: in one leg, and in two.
"""

import sys
from datetime import timedelta
from itertools import pairwise, starmap
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from coupler.config.members import MemberSpec
from coupler.oceans import Leg
from coupler.oceans.veros.driver import VerosDriver
from seamline.fields import OCEAN_FLUX_FIELDS, RUNOFF_FIELDS
from seamline.time import Window, parse_date

SETUP_PATH = Path(__file__).with_name("coarse_setup.py")
START = parse_date("2001-01-30", "standard")
EXCHANGE_STEP = timedelta(hours=6)
DENSITY, SPECIFIC_HEAT, HEAT_OF_FUSION, ICE_DENSITY = 1024.0, 3991.86795711963, 3.34e5, 917.0


def make_driver(setup=SETUP_PATH, backend="numpy", **parameters):
    return VerosDriver(VerosDriver.Settings(setup=setup, backend=backend, parameters=parameters))


def make_random_fluxes(time, cell_count):
    random = np.random.default_rng([time.year, time.dayofyr, time.hour])
    ranges = {"solar": (0, 200), "nonsolar_ice_slope": (-20, -10), "nonsolar": (-600, 100)}
    ranges |= {"eastward": (-0.1, 0.2), "northward": (-0.1, 0.1), "stress": (0.1, 0.3), "": (0, 1e-4)}
    fluxes = {}
    for name in OCEAN_FLUX_FIELDS | RUNOFF_FIELDS:
        bounds = next(bounds for prefix, bounds in ranges.items() if name.startswith(prefix))
        fluxes[name] = random.uniform(*bounds, cell_count).astype(np.float32)
    return fluxes


def run_legs(driver, directory, end_hours, make_fluxes=make_random_fluxes, start=START, previous=None):
    """Run a leg up to each of `end_hours` after `start`. Return the legs, and each exchange's surface and fluxes."""
    dates = [start + timedelta(hours=hours) for hours in (0, *end_hours)]
    spec, legs, exchanges = MemberSpec(0, Window(start, dates[-1]), 0), [], []
    for index, period in enumerate(starmap(Window, pairwise(dates))):
        leg = Leg(spec, period, EXCHANGE_STEP, directory / str(index), legs[-1].staging if legs else previous)
        leg.output.mkdir(parents=True)
        exchange = driver.open_exchange(leg, None)
        for interval in period.split(EXCHANGE_STEP):
            surface = exchange.receive(interval.start)
            fluxes = make_fluxes(interval.start, len(surface["ice_fraction"]))
            exchange.send(fluxes, interval.start)
            exchanges.append((surface, fluxes))
        exchange.close()
        legs.append(leg)
    return legs, exchanges


def get_restart_path(restart_directory):
    return restart_directory / "ocean" / "veros.safetensors"


def compute_contents(restart_directory, thickness, grid):
    """Return the heat in J and the freshwater in kg, of water and ice together, relative to arbitrary constants.

    `thickness` is that of the levels in m, top first.
    """
    arrays = load_file(get_restart_path(restart_directory))
    temperature, salinity = (arrays[f"veros/{name}.tau"][2:-2, 2:-2, ::-1].T for name in ("temp", "salt"))
    row_count, area = temperature.shape[1], grid.area[grid.wet]
    mass = DENSITY * np.reshape(thickness, (-1, 1, 1)) * grid.area[:row_count]
    is_cap = np.nonzero(grid.wet)[0] >= row_count
    cap_heat = (
        DENSITY * SPECIFIC_HEAT * thickness[0] * (area * arrays["surface/sea_temperature"])[is_cap].sum()
    )
    ice_mass = ICE_DENSITY * area @ arrays["surface/ice_volume"]
    heat = SPECIFIC_HEAT * (mass * temperature).sum() + cap_heat - HEAT_OF_FUSION * ice_mass
    freshwater = ice_mass - (mass * salinity).sum() / 34.7
    pending = [area @ arrays[f"surface/pending_{name}"] for name in ("heat", "freshwater")]
    return np.array([heat, freshwater]) + pending


if __name__ == "__main__":
    for name, end_hours in {"whole": [72], "split": [30, 72]}.items():
        run_legs(make_driver(backend="jax"), Path(sys.argv[1], name), end_hours)
    assert "jax" in sys.modules and "mpi4py.MPI" not in sys.modules
