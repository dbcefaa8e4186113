"""Chains of jobs under a real PBS, whose nodes must see pytest's temporary directory."""

import os
import subprocess

import pytest

from coupler.batch.jobs import Jobs
from coupler.rundir.directory import RunDirectory
from tests.coupler.batch.chains import (
    RUN,
    SHELL_METACHARACTERS,
    get_job_id,
    has_state,
    is_stepping,
    wait_for_status,
)
from tests.helpers.cli import assert_same_results, make_run, run_cli, wait_until

QUEUE = os.environ.get("SEAMLINE_PBS_QUEUE")
pytestmark = [
    pytest.mark.heavy,
    pytest.mark.skipif(not QUEUE, reason="set SEAMLINE_PBS_QUEUE to a PBS queue that has ngpus"),
]


def make_batch_settings(ocean_options=(), worker_options=(), **keys):
    return {
        "scheduler": "pbs",
        "time": "20 minutes",
        "margin": "10 s",
        "ocean": {"partition": QUEUE, "options": ocean_options},
        "worker": {"partition": QUEUE, "options": worker_options, "cpus": 1},
    } | keys


def wait_for_jobs_to_end(run_directory):
    jobs = Jobs.read_current(RunDirectory(run_directory))
    wait_until(lambda: all(jobs.query(role).state == "ended" for role in jobs.read_ids()), 60)


@pytest.mark.parametrize("layout", ["separate", "single"])
def test_chain_of_two_jobs_equals_the_local_run(local_run, tmp_path, layout):
    """The toy atmosphere imports only if the jobs get the PYTHONPATH of `submit`."""
    batch = make_batch_settings(layout=layout, legs_per_job=2, worker_options="-l select=1:ncpus=3:mem=1gb")
    run_directory = make_run(tmp_path / SHELL_METACHARACTERS, **RUN, batch=batch)
    run_cli("submit", run_directory)
    wait_for_status(run_directory, has_state("finished"))
    assert "finished" in run_cli("status", run_directory)
    assert sorted(path.name for path in run_directory.glob("log/jobs/*")) == ["1", "2"]
    for member in ("m00", "m01"):
        assert_same_results(run_directory, local_run, member)
    wait_for_jobs_to_end(run_directory)


def test_deleted_worker_is_replaced_and_stop_ends_the_chain(tmp_path):
    keys = {"length": "100 days", "leg_length": "2 days", "atmosphere": {"seconds_per_step": 0.5}}
    make_run(tmp_path, **keys, batch=make_batch_settings())
    run_cli("submit", tmp_path)
    subprocess.run(["qdel", get_job_id(wait_for_status(tmp_path, is_stepping), "worker-0")], check=True)
    wait_for_status(tmp_path, lambda status: is_stepping(status) and status["job"] == "2")
    run_cli("stop", tmp_path)
    wait_for_status(tmp_path, has_state("stopped"))
    wait_for_jobs_to_end(tmp_path)
    assert len(list(tmp_path.glob("log/jobs/*"))) == 2


def test_waiting_worker_is_replaced_and_stop_deletes_queued_jobs(tmp_path):
    make_run(tmp_path, batch=make_batch_settings(ocean_options="-h", time="8 s", margin="1 s"))
    run_cli("submit", tmp_path)
    first = wait_for_status(tmp_path, has_state("queued"))
    later = wait_for_status(
        tmp_path, lambda status: get_job_id(status, "worker-0") != get_job_id(first, "worker-0")
    )
    assert (later["state"], get_job_id(later, "ocean")) == ("queued", get_job_id(first, "ocean"))
    assert "cancelled" in run_cli("stop", tmp_path)
    wait_for_status(tmp_path, has_state("stopped"))
    wait_for_jobs_to_end(tmp_path)


def test_worker_deleted_in_the_queue_is_reported(tmp_path):
    make_run(tmp_path, batch=make_batch_settings(worker_options="-h"))
    run_cli("submit", tmp_path, "--no-check")
    subprocess.run(
        ["qdel", get_job_id(wait_for_status(tmp_path, has_state("queued")), "worker-0")], check=True
    )
    status = wait_for_status(tmp_path, has_state("failed"))
    assert "stays held" in status["cause"]
    subprocess.run(status["cure"].split("`")[1].split(), check=True)
    wait_for_jobs_to_end(tmp_path)
