"""The environment that `submit` saves for the jobs of a chain."""

import os
import random
import stat
import subprocess

import pytest

from coupler.batch.environment import get_environment_path, load_environment, save_environment
from coupler.batch.jobs import Jobs
from coupler.batch.scripts import render_scripts
from coupler.rundir.directory import RunDirectory
from coupler.rundir.run_yaml import read_settings
from tests.coupler.oceans.nemo.directories import write_program
from tests.helpers.cli import make_run

SECRETS = {
    "HF_TOKEN": "sesame",
    "AWS_SECRET_ACCESS_KEY": "sesame",
    "CDSAPI_KEY": "sesame",
    "PGPASSWORD": "sesame",
    "https_proxy": "http://user:sesame@proxy.example:3128",
}


@pytest.fixture
def run_directory(tmp_path, monkeypatch):
    """With a PBS run whose interpreter prints its environment, and this process's variables replaced."""
    side = {
        "python": write_program(tmp_path / "python", "#!/bin/sh\nexec /usr/bin/env -0 > seen\n"),
        "environment": {"LEVEL": "side"},
    }
    run_directory = RunDirectory(
        make_run(tmp_path, batch={"scheduler": "pbs", "ocean": side, "worker": side})
    )
    run_directory.state.mkdir()
    monkeypatch.setattr(os, "environ", {"PATH": "/usr/bin:/bin"})
    return run_directory


@pytest.mark.parametrize("role", ["ocean", "worker-0"])
def test_pbs_job_gets_the_variables_of_submit_except_secrets_and_host_specific_ones(run_directory, role):
    rng = random.Random(0)
    expected = {
        f"V{index}": "".join(rng.choices(" \n\t\r'\"\\$`#=;é\udcff(a)!", k=index)) for index in range(40)
    }
    expected |= {"HF_HOME": "/cache", "LOADEDMODULES": "gcc:openmpi", "TOKENIZERS_PARALLELISM": "0"}
    job_variables = {"TMPDIR": "/job", "CUDA_VISIBLE_DEVICES": "1", "PBS_NODEFILE": "/nodes"}
    os.environ.update(
        expected | SECRETS | dict.fromkeys([*job_variables, "LEVEL", "SHELLOPTS", "BASH_FUNC_f%%"], "login")
    )
    save_environment(run_directory)
    assert load_environment(run_directory) == os.environ

    jobs = Jobs(run_directory, "1", "pbs")
    jobs.root.mkdir(parents=True)
    script = render_scripts(jobs, read_settings(run_directory), [])[role]
    subprocess.run(["/bin/bash", "-c", script], env=job_variables, check=True)
    seen = dict(
        item.split("=", 1)
        for item in os.fsdecode((run_directory.root / "seen").read_bytes()).split("\0")[:-1]
    )
    assert seen.items() >= (expected | job_variables | {"LEVEL": "side"}).items()
    path = get_environment_path(run_directory)
    assert b"sesame" not in path.read_bytes() + script.encode()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_next_jobs_are_submitted_without_the_ocean_sides_variables(run_directory):
    os.environ.update(SECRETS | {"SBATCH_ACCOUNT": "climate"})
    expected = dict(os.environ)
    save_environment(run_directory)
    del os.environ["SBATCH_ACCOUNT"]
    os.environ.update(PATH="/ocean/bin", OMP_NUM_THREADS="1")
    assert load_environment(run_directory) == expected
