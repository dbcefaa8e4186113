"""An ensemble of real NEMO with real XIOS under Slurm with memory limits. Opt-in: see docs/xios.md."""

import json
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from coupler.plugins.sources import open_sources
from tests.coupler.batch.chains import has_state, wait_for_status
from tests.coupler.batch.test_slurm import make_batch_settings
from tests.coupler.oceans.nemo.conftest import mpi, real  # noqa: F401
from tests.coupler.oceans.nemo.coupled_runs import START
from tests.coupler.oceans.nemo.test_real_nemo import load, remove_halos
from tests.helpers.cli import load_output, make_run, run_cli

pytestmark = [
    pytest.mark.heavy,
    pytest.mark.xdist_group("slurm"),
    pytest.mark.usefixtures("slurm_environment"),
]

MEMBERS = ("m00", "m01")
TIMEOUT = 3600  # s
# Shared memory only, and no busy waiting: the cluster's 16 CPUs are nominal.
MPI_ENVIRONMENT = {
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_mpi_yield_when_idle": "1",
}


def read_tree(directory):
    return {
        path: (path.lstat().st_mtime_ns, path.is_file() and path.read_bytes())
        for path in directory.rglob("*")
    }


def assert_equal_results(whole, split):
    for member in MEMBERS:
        for kind in ("ocean_window", "atmosphere_window", "budget"):
            assert load_output(whole, kind, member).equals(load_output(split, kind, member))
        for name in ("restart.nc", "restart_ice.nc", "oasis.nc"):
            one, other = (max(run.glob(f"restart/{member}/*/ocean/{name}")) for run in (whole, split))
            assert remove_halos(load(one)).equals(remove_halos(load(other))), name
        full, halves = (
            [xr.load_dataset(path).thetao.values for path in run.glob(f"output/{member}/*report_grid_T.nc")]
            for run in (whole, split)
        )
        np.testing.assert_allclose(np.mean(halves, axis=0), full[0], atol=1e-5)
    assert not load_output(split, "ocean_window", "m00").equals(load_output(split, "ocean_window", "m01"))


def test_two_members_with_xios_run_concurrently_through_two_jobs(slurm, real, tmp_path):  # noqa: F811
    from tests.atmos_adapter.random_ace import write_random_ace

    ocean = real(tmp_path / "nemo") | {"launcher": "srun --mpi=pmix", "xios_files": "report"}
    if not Path(ocean["folder"], "iodef.xml").exists():
        pytest.skip("needs a NEMO with XIOS")
    original_files = read_tree(tmp_path / "nemo")
    settings = {
        "start": START,
        "length": "12 hours",
        "members": 2,
        "ocean": ocean,
        "atmosphere": write_random_ace(tmp_path / "ace", shape=(180, 360), legacy=True, start=START)
        | {"member_lag_days": 1},
        "output": {"frequencies": ["window"]},
        "batch": make_batch_settings(
            time="2 hours",
            legs_per_job=1,
            ocean={"options": ["--mem=4G"], "environment": MPI_ENVIRONMENT},
            worker={"partition": "gpu", "cpus": 1, "options": ["--mem=4G"]},
        ),
    }

    split = make_run(tmp_path / "split", **settings, leg_length="6 hours")
    run_cli("submit", split, timeout=TIMEOUT)
    step_counts = [0]

    def count_steps_until_finished(status):
        for job in status["jobs"]:
            if job["role"] == "ocean":
                steps = slurm("squeue", "--noheader", "--steps", "--format=%i").split()
                step_counts.append(
                    sum(step.removeprefix(f"{job['id']}.").isdecimal() for step in steps if "." in step)
                )
        return status["state"] == "finished"

    wait_for_status(split, count_steps_until_finished, TIMEOUT)
    assert max(step_counts) == len(MEMBERS)
    assert sorted(path.name for path in split.glob("log/jobs/*")) == ["1", "2"]

    run_cli("report", split, "--out", split / "report", timeout=TIMEOUT)
    summary = json.loads(next(split.rglob("summary.json")).read_text())
    assert "thetao" in json.dumps(summary)
    for member in open_sources([split])[0].members:
        assert [s.variable.location.name.endswith("report_grid_T.nc") for s in member["thetao"].segments] == [
            True
        ] * 2

    whole = make_run(tmp_path / "whole", **settings, leg_length="12 hours")
    run_cli("submit", whole, timeout=TIMEOUT)
    wait_for_status(whole, has_state("finished"), TIMEOUT)
    assert_equal_results(whole, split)
    assert read_tree(tmp_path / "nemo") == original_files
