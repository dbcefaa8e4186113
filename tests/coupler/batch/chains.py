"""Helpers for tests that follow a chain of jobs under a real scheduler."""

import time

from coupler.batch.status import read_status
from coupler.rundir.directory import RunDirectory
from tests.helpers.cli import wait_until

SHELL_METACHARACTERS = """it's a "$HOME" `run`"""
RUN = {"length": "36 hours", "leg_length": "12 hours", "members": 2, "output": {"frequencies": "daily"}}


def wait_for_status(run_directory, condition, timeout=240):
    """The first status that meets `condition`. No status before it may claim that the run has ended."""

    def poll_status():
        time.sleep(0.3)
        status = read_status(RunDirectory(run_directory)).to_json(include_internal=True)
        assert condition(status) or status["state"] in ("queued", "running"), status
        return condition(status) and status

    return wait_until(poll_status, timeout)


def has_state(state):
    return lambda status: status["state"] == state


def is_stepping(status):
    return status["state"] == "running" and any(m["date"] != m["committed"] for m in status["members"])


def get_job_id(status, role):
    return next(job["id"] for job in status["jobs"] if job["role"] == role)
