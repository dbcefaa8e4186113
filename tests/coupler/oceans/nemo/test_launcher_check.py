"""The launcher trial outside a batch job. tests/coupler/batch covers srun."""

import shlex
import shutil
import sys
from pathlib import Path

import pytest

from coupler.oceans.nemo.launcher_check import check_launcher
from coupler.oceans.nemo.launching import Program, build_mpi_command
from seamline.errors import SetupError
from tests.coupler.oceans.nemo.conftest import MPIRUN
from tests.coupler.oceans.nemo.directories import write_program

PYTHON = Path(sys.executable)


@pytest.mark.skipif(not shutil.which("mpirun"), reason="needs Debian's MPI")
def test_mpirun_passes_and_a_misspelt_option_or_separate_worlds_fail(tmp_path):
    pytest.importorskip("mpi4py")
    launcher = shlex.split(MPIRUN)
    check_launcher(launcher, PYTHON)
    with pytest.raises(SetupError, match="could not start two ranks") as raised:
        check_launcher([*launcher, "--bind-too"], PYTHON)
    assert "--bind-too" in " ".join(raised.value.evidence)
    # The launcher of another MPI starts each rank in a world of its own.
    singleton = f'#!/bin/bash\n[ $1 = --version ] && exec echo HYDRA\nexec {MPIRUN} "${{@:1:6}}"\n'
    with pytest.raises(SetupError) as raised:
        check_launcher([str(write_program(tmp_path / "mpiexec", singleton))], PYTHON)
    assert "MPI_COMM_WORLD has size 1, expected 2" in raised.value.evidence


@pytest.mark.parametrize(
    "command", ["mpiexec-by-member", "aprun", "mpirun --hostfile hosts", "mpiexec -H a,b"]
)
def test_wrapper_scripts_and_launchers_that_name_hosts_are_not_run(tmp_path, command):
    name, *options = command.split()
    launcher = write_program(tmp_path / name, f"#!/bin/sh\necho Open MPI\ntouch {tmp_path}/was_run\n")
    check_launcher([str(launcher), *options], PYTHON)
    assert not (tmp_path / "was_run").exists()


@pytest.mark.parametrize(
    ("job_id", "option", "expected"),
    [
        ("7", "--mem-bind=local", True),
        ("7", "--mem-per-cpu=1G", False),
        ("7", "--mem=9G", False),
        ("", "-l", False),
    ],
)
def test_srun_shares_memory_only_in_a_job_and_without_a_memory_option(
    monkeypatch, tmp_path, job_id, option, expected
):
    monkeypatch.setenv("SLURM_JOB_ID", job_id)
    assert (
        "--mem=0" in build_mpi_command(["srun", option], [Program("nemo", 1, ["nemo"])], tmp_path)
    ) == expected
