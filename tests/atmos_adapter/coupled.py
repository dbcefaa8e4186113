"""Run an atmosphere with `seamline run`, coupled to the slab ocean."""

import numpy as np

from tests.helpers.cli import load_output, make_run, run_cli


def run_coupled(directory, atmosphere, **keys):
    """Check the SST range and the heat budget closure, and return the atmosphere output of each window."""
    make_run(directory, atmosphere=atmosphere, output={"frequencies": ["window"]}, **keys)
    run_cli("run", directory, timeout=1200)
    sst = load_output(directory, "ocean_window").tos
    assert -3 < sst.min() < 0 and 27 < sst.max() < 35
    assert np.abs(load_output(directory, "budget").heat_unexplained).max() < 1e-3
    return load_output(directory, "atmosphere_window")
