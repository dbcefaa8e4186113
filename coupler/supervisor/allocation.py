"""The supervisor's interface to its compute allocation."""

from dataclasses import dataclass

from coupler.rundir.directory import RunDirectory
from seamline.errors import SeamlineError


class WalltimeExceededError(Exception):
    """The scheduler is about to terminate the job."""


@dataclass
class Allocation:
    """An allocation without a walltime limit, as under `seamline run`. Batch jobs override every method."""

    run_directory: RunDirectory
    starts_workers: bool
    job: str | None = None

    def start(self) -> None:
        """Clear the previous job record and stop request. Called with the run lock held."""
        self.run_directory.stop_request.unlink(missing_ok=True)
        self.run_directory.jobs.unlink(missing_ok=True)

    def has_time_for_leg(self, seconds: float, legs_done: int) -> bool:
        """Return whether a member may start another leg, whose expected wall time is `seconds`."""
        return True

    def check_time(self) -> None:
        """Raise `WalltimeExceededError` if the running legs must be cancelled now."""

    def is_worker_queued(self, index: int) -> bool:
        """Return whether the worker's job is queued. Raise `WorkerLostError` if that job has ended."""
        return False

    def queue_next(self, progressed: bool, failure: SeamlineError | None) -> bool:
        """Submit the job that continues the run, and return whether there is one. Raise if submission fails."""
        return False
