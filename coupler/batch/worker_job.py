"""A worker's wait for its ocean job, which may be queued for days."""

import math
import time

from coupler.batch.jobs import OCEAN, Jobs, format_worker_role
from coupler.batch.ocean_job import QUERY_INTERVAL_SECONDS
from coupler.batch.schedulers import Dependencies
from coupler.config.settings import RunSettings
from coupler.transport.client import poll_active_launch
from seamline.errors import RunError


class ReplacedError(RunError):
    exit_code = 75  # with this code, the worker's script creates no exit marker


def wait_for_ocean(jobs: Jobs, worker_index: int, settings: RunSettings) -> str:
    """Return the name of the launch to join. After half of `batch.time`, submit a replacement job and raise."""
    role, time_limit = format_worker_role(worker_index), settings.batch.time.seconds
    start_time, query_time = time.monotonic(), -math.inf
    for launch in poll_active_launch(jobs.run_directory, jobs.name):
        if launch:
            return launch
        if time.monotonic() - query_time < min(QUERY_INTERVAL_SECONDS, time_limit / 20):
            continue
        query_time, ocean = time.monotonic(), jobs.query(OCEAN)
        if ocean.state == "ended" or Jobs.read_current(jobs.run_directory) != jobs:
            break
        if ocean.state == "queued" and query_time - start_time > time_limit / 2 and role in jobs.read_ids():
            successor = jobs.submit(role, Dependencies())
            jobs.scheduler.set_dependencies(jobs.read_ids()[OCEAN], Dependencies(started=(successor,)))
            raise ReplacedError(f"The ocean's job is still queued, so job {successor} replaces this one.")
    raise RunError("The ocean's job has ended, so this worker has no work.")
