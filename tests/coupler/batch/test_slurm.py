"""Chains of jobs under a real Slurm."""

import json
from pathlib import Path

import pytest
import xarray as xr

from coupler.batch.status import read_status
from coupler.rundir.directory import RunDirectory
from tests.coupler.batch.chains import (
    RUN,
    SHELL_METACHARACTERS,
    get_job_id,
    has_state,
    is_stepping,
    wait_for_status,
)
from tests.coupler.oceans.nemo.conftest import mpi, real  # noqa: F401
from tests.coupler.oceans.nemo.coupled_runs import read_last_restarts
from tests.helpers.cli import (
    assert_same_results,
    find_run_processes,
    load_output,
    make_run,
    run_cli,
    wait_until,
)

pytestmark = [
    pytest.mark.heavy,
    pytest.mark.xdist_group("slurm"),
    pytest.mark.usefixtures("slurm_environment"),
]


def make_batch_settings(**keys):
    return {"time": "20 minutes", "margin": "10 s", "worker": {"partition": "gpu", "cpus": 1}} | keys


@pytest.mark.parametrize("layout", ["separate", "heterogeneous", "single"])
def test_one_submit_reaches_the_end_through_a_cancelled_worker(slurm, local_run, tmp_path, layout):
    (tmp_path / "site.yaml").write_text(
        json.dumps({"batch": make_batch_settings(layout=layout, legs_per_job=2)})
    )
    workers = 2 if layout == "single" else 1
    keys = {"atmosphere": {"seconds_per_step": 0.7}, "workers": workers, "batch": {"profile": "../site.yaml"}}
    run_directory = make_run(tmp_path / SHELL_METACHARACTERS, **RUN, **keys)
    run_cli("submit", run_directory)
    assert "already" in run_cli("submit", run_directory, expect=2)

    status = wait_for_status(run_directory, is_stepping)
    if layout == "separate":
        slurm("scancel", get_job_id(status, "worker-0"))
    elif (
        layout == "heterogeneous"
    ):  # the worker's step, since Slurm cancels a whole job with any of its parts
        steps = slurm("squeue", "--noheader", "--steps", "--format=%i").split()
        slurm("scancel", next(step for step in steps if step.endswith(".0")))
    else:
        wait_until(
            lambda: [
                p for p in find_run_processes(run_directory, "--worker=0", "job") if "python" in p.name()
            ]
        )[0].terminate()

    wait_for_status(run_directory, has_state("finished"))
    assert "The job of worker-0 has ended" in (run_directory / "log" / "supervisor.jsonl").read_text()
    assert len(list(run_directory.glob("log/jobs/*"))) >= 2
    for member in ("m00", "m01"):
        assert_same_results(run_directory, local_run, member)
    wait_until(lambda: not slurm("squeue", "--noheader"), 30)


def test_status_and_stop_agree_with_the_queue_and_a_waiting_worker_is_replaced(slurm, tmp_path):
    slurm("scontrol", "update", "PartitionName=cpu", "State=DOWN")
    make_run(
        tmp_path, batch=make_batch_settings(time="8 s", margin="1 s"), health={"startup_deadline": "1 s"}
    )
    run_cli("submit", tmp_path)
    first = wait_for_status(tmp_path, has_state("queued"))
    later = wait_for_status(
        tmp_path, lambda status: get_job_id(status, "worker-0") != get_job_id(first, "worker-0")
    )
    assert (later["state"], get_job_id(later, "ocean")) == ("queued", get_job_id(first, "ocean"))
    assert not list(tmp_path.glob("log/jobs/1/*.ended"))
    assert "queued already" in run_cli("run", tmp_path, expect=2)
    assert "cancelled" in run_cli("stop", tmp_path)
    wait_for_status(tmp_path, has_state("stopped"))
    wait_until(lambda: not slurm("squeue", "--noheader"), 30)

    run_cli("submit", tmp_path)
    slurm("scancel", get_job_id(wait_for_status(tmp_path, has_state("queued")), "ocean"))
    assert "(CANCELLED) before the run began" in wait_for_status(tmp_path, has_state("failed"))["cause"]
    wait_until(lambda: not slurm("squeue", "--noheader"), 30)  # the worker does not outlive it


def test_warning_signal_submits_the_next_job_and_scancel_does_not(slurm, tmp_path):
    make_run(
        tmp_path,
        length="100 days",
        atmosphere={"seconds_per_step": 0.3},
        batch=make_batch_settings(layout="single"),
    )
    run_cli("submit", tmp_path)
    first = get_job_id(wait_for_status(tmp_path, is_stepping), "ocean")
    slurm("scancel", "--batch", "--signal=USR1", first)
    second = wait_for_status(tmp_path, lambda status: is_stepping(status) and status["job"] == "2")
    slurm("scancel", get_job_id(second, "ocean"))
    wait_until(lambda: not slurm("squeue", "--noheader"), 60)
    assert read_status(RunDirectory(tmp_path)).state in ("stopped", "failed")
    assert sorted(path.name for path in Path(tmp_path, "log", "jobs").iterdir()) == ["1", "2"]


def test_a_worker_that_cannot_start_is_tried_a_bounded_number_of_times(slurm, tmp_path):
    worker = {"partition": "gpu", "source": "no such file"}
    make_run(tmp_path, batch=make_batch_settings(worker=worker), health={"retries": 1})
    run_cli("submit", tmp_path, "--no-check")
    status = wait_for_status(tmp_path, has_state("failed"))
    assert "no such file" in " ".join(status["evidence"])
    assert len(list(tmp_path.glob("log/jobs/*"))) == 2
    assert not list(tmp_path.glob("log/ocean*"))  # the costly part never started


def test_real_nemo_in_a_chain_equals_its_local_run(slurm, real, tmp_path):  # noqa: F811
    ocean = real(tmp_path / "nemo", namrun="nn_write = -1")
    keys = {"start": "2001-03-21", "length": "18 hours", "leg_length": "6 hours", "ocean": ocean}
    local = make_run(tmp_path / "local", **keys)
    run_cli("run", local, timeout=900)
    run_directory = make_run(tmp_path / "queued", **keys, batch=make_batch_settings(legs_per_job=2))
    run_cli("submit", run_directory)
    slurm("scancel", get_job_id(wait_for_status(run_directory, is_stepping, 900), "worker-0"))
    wait_for_status(run_directory, has_state("finished"), 1800)
    assert "worker lost" in (run_directory / "log" / "supervisor.jsonl").read_text()
    for kind in ("ocean_monthly", "atmosphere_monthly", "budget"):
        assert load_output(run_directory, kind).equals(load_output(local, kind))
    for name in ("restart.nc", "restart_ice.nc"):
        first, second = (
            xr.load_dataset(read_last_restarts(run) / name, decode_times=False)
            for run in (run_directory, local)
        )
        assert first.equals(second)
