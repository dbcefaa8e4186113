"""NEMO and XIOS may write for minutes after the router's last exchange."""

import shlex
from pathlib import Path

import pytest

from tests.coupler.oceans.nemo.coupled_runs import run_with

pytestmark = pytest.mark.heavy

# Leaves OASIS, then delays MPI_Finalize, except in the launch for the first surface.
DELAYED_EXIT = """import gc, os, runpy, sys, time
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
gc.collect()
time.sleep(0 if os.getcwd().endswith("first_surface") else 12)
"""


def test_heartbeat_continues_while_the_router_waits_in_mpi_finalize(replayed, tmp_path):
    ocean = replayed(tmp_path / "nemo")
    script, python = Path(ocean["folder"], "nemo"), shlex.quote(ocean["python"])
    script.write_text(script.read_text().replace(python, f"{python} -c {shlex.quote(DELAYED_EXIT)}", 1))
    health = {"heartbeat_deadline": "8 s", "retries": 0}
    assert "finished" in run_with(tmp_path / "run", ocean, length="6 hours", health=health)
