import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.coupler.oceans.nemo.forced_orca2 import write_forced_orca2
from tests.nemo_config.configurations import write_orca2_configuration
from tests.shared_data import get_shared_file

REPOSITORY = Path(__file__).resolve().parents[4]
# Shared memory and loopback only, and no busy-waiting on a machine with few cores.
MPIRUN = (
    "mpirun --allow-run-as-root --oversubscribe --bind-to none --mca pml ob1 --mca btl self,vader "
    "--mca oob_tcp_if_include lo --mca mpi_yield_when_idle 1"
)


@pytest.fixture(scope="session")
def mpi(tmp_path_factory):
    """The `ocean` keys that launch on Debian's OASIS, through deploy/oasis_binding."""
    found = shutil.which("mpirun") and shutil.which("mpif90") and importlib.util.find_spec("mpi4py")
    if not found or not Path("/usr/include/psmile").is_dir():
        pytest.skip("needs mpi4py, and Debian's MPI and OASIS")
    prefix = tmp_path_factory.mktemp("binding")
    make = [
        "make",
        "-s",
        "-C",
        REPOSITORY / "deploy/oasis_binding",
        f"PREFIX={prefix}",
        f"PYTHON={sys.executable}",
    ]
    subprocess.run(make, check=True)
    return {"model": "nemo", "launcher": MPIRUN, "python": str(prefix / "python")}


@pytest.fixture(scope="session")
def replayed(mpi):
    """A factory of `ocean` sections whose executable replays a recording of NEMO."""

    def make_section(directory, fault=None, **groups):
        arguments = [
            mpi["python"],
            Path(__file__).with_name("replay_nemo.py"),
            get_shared_file("nemo5_orca2/exchange.nc"),
        ]
        program = write_orca2_configuration(directory, **groups) / "nemo"
        program.write_text(f"#!/bin/sh\nexec {shlex.join(map(str, arguments))}\n")
        program.chmod(0o755)
        if fault:
            (directory / "fault").write_text(fault)
        return mpi | {"folder": str(directory)}

    return make_section


@pytest.fixture(scope="session")
def real(request):
    """A factory of `ocean` sections for the NEMO that SEAMLINE_NEMO names, with uncoupled namelists."""
    if not os.environ.get("SEAMLINE_NEMO"):
        pytest.skip("set SEAMLINE_NEMO to a NEMO executable")
    executable = Path(os.environ["SEAMLINE_NEMO"]).absolute()
    references = Path(os.environ.get("SEAMLINE_NEMO_REFERENCES", executable.parent))
    mpi = request.getfixturevalue("mpi")

    def make_section(directory, **groups):
        write_forced_orca2(directory, references, groups)
        return mpi | {"folder": str(directory), "executable": str(executable)}

    return make_section
