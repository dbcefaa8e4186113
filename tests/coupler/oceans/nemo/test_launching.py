"""NEMO, the router and XIOS in one MPI job under srun, with renamed coupling fields."""

import shlex
import sys
from pathlib import Path

import pytest

from coupler.oceans.nemo.settings import NemoSettings
from tests.coupler.oceans.nemo.directories import (
    COUPLED,
    collect_setup_errors,
    make_nemo_directory,
    write_program,
)
from tests.coupler.oceans.nemo.scripted_router import load_surface, make_leg, run_leg
from tests.nemo_config.configurations import write_global_configuration
from tests.nemo_config.xios_files import write_xios_files

# Reads a multi-program file as srun's manual specifies, and starts the ranks with mpirun.
SRUN = """#!{python}
import os, sys
tasks, arguments = 0, {mpirun}
for line in open(sys.argv[sys.argv.index("--multi-prog") + 1]):
    ranks, *command = line.split()
    first, last = map(int, ranks.split("-"))
    assert first == tasks
    arguments += [":"] * bool(tasks) + ["-n", str(last - first + 1), *command]
    tasks = last + 1
assert f"--ntasks={{tasks}}" in sys.argv
os.execvp(arguments[0], arguments)
"""


def test_nemo_that_is_linked_to_xios_needs_its_server_and_files(tmp_path):
    ocean = make_nemo_directory(
        directory := write_global_configuration(tmp_path / "nemo"), f"{COUPLED} ./iodef.xml"
    )
    assert ocean.cores == 3
    server, files = collect_setup_errors(ocean)
    assert "xios_server.exe is not a program" in server and "iodef.xml" in files
    write_program(write_xios_files(directory, "5d") / "xios_server.exe", "\x7fELF")
    server, files = collect_setup_errors(ocean)
    assert "--use_oasis" in server and "split a mean of 5d" in files


@pytest.mark.heavy
def test_xios_joins_under_srun_and_its_files_become_output(replayed, tmp_path):
    root = tmp_path / "100% #1 'odd'"
    section = replayed(root / "nemo")
    server = shlex.join([section["python"], str(Path(__file__).with_name("stub_xios.py"))])
    write_program(write_xios_files(root / "nemo", "6h") / "xios_server.exe", f"#!/bin/sh\nexec {server}\n")
    srun = write_program(
        root / "srun", SRUN.format(python=sys.executable, mpirun=section["launcher"].split())
    )
    (root / "nemo/renamed").write_text("O_SSTSST A_SST\nOTotRain Rain")
    keys = {"launcher": [srun], "xios_ranks": 1, "rename": {"O_SSTSST": "A_SST", "OTotRain": "Rain"}}

    leg = run_leg(NemoSettings(**section | keys), make_leg(root / "work", 0, 1))
    assert (leg.output / "nemo_2000-02-28T1200_report_grid_T.nc").read_text() == "21600s"
    assert (leg.output / "nemo_2000-02-28T1200_own_grid_T.nc").exists()
    assert not (leg.work / "first_surface/own_grid_T.nc").exists()
    assert load_surface(leg, 0)["sea_temperature"].mean() > 280
