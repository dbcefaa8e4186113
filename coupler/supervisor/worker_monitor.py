"""Monitoring a worker, which the supervisor, a batch job or the user has started."""

import sys

from coupler.config.settings import HealthSettings
from coupler.oceans.interface import Command
from coupler.supervisor.allocation import Allocation
from coupler.supervisor.processes import Process, ProcessTag
from coupler.transport.heartbeat import InactivityTimer
from coupler.transport.launch import Launch
from seamline.description import Description
from seamline.errors import RunError, SetupError
from seamline.storage import read_json_or_empty

# -P keeps a user's fluxes.py or coupler/ in the working directory from shadowing these packages.
PYTHON_MODULE_ARGUMENTS = ["-P", "-m", "coupler"]


class WorkerLostError(RunError):
    """A worker has died or hung, so none of its members can continue in this launch."""


class WorkerMonitor:
    """Starts worker `index` if `allocation.starts_workers`, and enforces its timeouts."""

    def __init__(
        self,
        launch: Launch,
        index: int,
        health: HealthSettings,
        allocation: Allocation,
        launch_tag: ProcessTag,
    ) -> None:
        self.description: Description | None = None  # set once the worker has loaded the atmosphere
        self._launch, self._index, self._health, self._allocation = launch, index, health, allocation
        self._status = launch.get_worker_status(index)
        self._label = "The worker" if launch.workers == 1 else f"Worker {index}"
        self._heartbeat_timer, self._startup_timer = InactivityTimer(), InactivityTimer()
        self._heartbeat: dict[str, object] = {}
        self._process = None
        if allocation.starts_workers:
            run_directory, name = launch.run_directory, f"worker-{index}"
            arguments = ["worker", str(run_directory.root), "--launch", launch.name]
            arguments += ["--number", str(index), "--gpu", str(index)] if launch.workers > 1 else []
            command = Command([sys.executable, *PYTHON_MODULE_ARGUMENTS, *arguments])
            log_path = run_directory.log / f"{name}.out"
            self._process = Process(command, run_directory.root, log_path, launch_tag.create_child(name))

    def check_health(self) -> None:
        """Raise if the worker has reported a failure, exited or exceeded a timeout."""
        try:
            self._check_liveness()
        except WorkerLostError:
            self._raise_reported_failure()  # it is more specific than the exit code
            raise
        self._raise_reported_failure()
        self.description = self.description or self._launch.read_description(self._index)
        timeout = self._health.startup_deadline
        if not self.description and self._startup_timer.measure_seconds(None) > timeout.seconds:
            raise WorkerLostError(
                f"{self._label} has not {'loaded the atmosphere' if self._heartbeat else 'started'} "
                f"within {timeout}.",
                f"Check that `seamline worker` runs on {self._launch.run_directory.root}, "
                "or increase health.startup_deadline.",
            )

    def _raise_reported_failure(self) -> None:
        if failure := self._status.read_failure():
            raise (
                WorkerLostError(failure.cause, failure.cure, failure.evidence)
                if failure.retryable
                else failure
            )

    def _check_liveness(self) -> None:
        if (process := self._process) and process.wait(0) is not None:
            raise WorkerLostError(
                f"{self._label} {process.describe_exit()}.",
                f"See {process.log_path}.",
                process.read_log_tail(),
            )
        if self._allocation.is_worker_queued(self._index):
            self._startup_timer = InactivityTimer()  # queue time does not count towards the timeout
        self._heartbeat = read_json_or_empty(self._status.heartbeat) or self._heartbeat
        timeout = self._health.heartbeat_deadline
        if self._heartbeat_timer.measure_seconds(self._heartbeat) > timeout.seconds and self._heartbeat:
            raise WorkerLostError(
                f"Worker heartbeat timed out for worker {self._index}: {self._status.heartbeat} was not updated "
                f"within health.heartbeat_deadline = {timeout}.",
                "Check the compute node and the shared file system.",
            )

    def close(self) -> None:
        if self._process:
            self._process.terminate()


def get_common_description(workers: list[WorkerMonitor]) -> Description:
    """Return the atmosphere's description, or raise `SetupError` if the workers differ in provenance."""
    first, *others = (worker.description for worker in workers if worker.description)
    for other in others:
        if differences := [
            f"{key}: {value} and {other.provenance.get(key)}"
            for key, value in first.provenance.items()
            if other.provenance.get(key) != value
        ]:
            raise SetupError(
                f"The workers differ in {'; '.join(differences)}.",
                "Give each worker a GPU and the same environment, or reduce workers.",
            )
    return first
