"""NEMO configuration directories with stub executables, for tests that launch nothing."""

from datetime import timedelta

import xarray as xr

from coupler.oceans.nemo.driver import NemoDriver
from coupler.oceans.nemo.settings import NemoSettings
from seamline.error_collector import ErrorCollector
from seamline.errors import SetupError
from seamline.time import Window, parse_date

START = parse_date("2000-02-28", "noleap")
DAY = Window(START, START + timedelta(days=1))
COUPLED = "$NFIELDS namelist_ice_ref"
KEYS = "nn_stocklist ln_traqsr sn_snd_wlev sn_snd_cond sn_snd_mpnd sn_snd_sstfrz sn_snd_ttilyr SN_RCV_W10M"


def write_program(path, content):
    path.write_bytes(content.encode())
    path.chmod(0o755)
    return path


def make_nemo_directory(directory, built_with=COUPLED, **settings):
    write_program(directory / "nemo", f"\x7fELF {KEYS} {built_with}")
    python = write_program(directory.with_name("python"), """#!/bin/sh\necho '{"mpi": []}'""")
    return NemoDriver(NemoSettings(**{"folder": directory, "python": python, "launcher": "env"} | settings))


def collect_setup_errors(ocean, *legs):
    errors, legs = ErrorCollector(), list(legs or [DAY])
    with errors.collect_errors():
        ocean.check(legs, timedelta(hours=6))
    with errors.collect_errors():
        ocean.check_restart(legs[0].start, None)
    try:
        errors.raise_if_any()
    except SetupError as error:
        return [str(item) for item in getattr(error, "errors", [error])]
    return []


def prepare_leg(ocean, leg):
    leg.output.mkdir(parents=True)
    ocean.prepare(leg)
    return leg


def finish_leg(leg, *names):
    """Write the logs of a NEMO that ended successfully at step 16, and the files `names`."""
    (leg.work / "time.step").write_text("16\n")
    for name in ("debug.root.01", "debug.root.02", "oasis.nc", *names):
        (leg.work / name).write_text("SUCCESSFUL RUN")


def write_restarts(restart_directory, step):
    (restart_directory / "ocean").mkdir(parents=True)
    for name in ("restart.nc", "restart_ice.nc", "oasis.nc"):
        xr.Dataset({"kt": float(step)}).to_netcdf(restart_directory / "ocean" / name)
    return restart_directory


def write_input(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def read_tree(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}
