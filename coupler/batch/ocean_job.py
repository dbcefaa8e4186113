"""The supervisor's wall time limit in a batch job, and the submission of the next job."""

import math
import time
from collections.abc import Sequence
from threading import Event

from coupler.batch.jobs import OCEAN, Jobs, format_worker_role
from coupler.batch.schedulers import JobState
from coupler.batch.submit import submit_jobs
from coupler.config.settings import RunSettings
from coupler.supervisor.allocation import Allocation, WalltimeExceededError
from coupler.supervisor.worker_monitor import WorkerLostError
from seamline.errors import RunError, SeamlineError, SetupError
from seamline.storage import read_last_lines

QUERY_INTERVAL_SECONDS = 30.0  # limits the load on a shared scheduler
_LEG_TIME_SAFETY_FACTOR = 1.1
_SHUTDOWN_SECONDS = 45.0  # reserved for ending the legs and submitting the next job


class OceanJob(Allocation):
    """`expiring` is set when the scheduler signals that the time limit is near."""

    def __init__(self, jobs: Jobs, settings: RunSettings, overrides: Sequence[str], expiring: Event) -> None:
        super().__init__(jobs.run_directory, starts_workers=False, job=jobs.name)
        self._jobs, self._settings, self._overrides = jobs, settings, overrides
        self._cached_states: dict[str, tuple[float, JobState]] = {}
        self._end_times: dict[str, float] = {}  # by role, in this process's monotonic time
        self._expiring = expiring

    def start(self) -> None:
        """Keep any stop request, since it was made while this job was queued."""
        self._end_times[OCEAN] = time.monotonic() + self._settings.batch.time.seconds
        self._query_state(OCEAN)

    def _query_state(self, role: str, max_age: float = QUERY_INTERVAL_SECONDS) -> JobState:
        now = time.monotonic()
        if now - self._cached_states.get(role, (-math.inf,))[0] > max_age:
            state = self._jobs.query(role)
            self._cached_states[role] = now, state
            if state.seconds_left is not None:
                self._end_times[role] = now + state.seconds_left
            elif state.state == "queued":  # it replaces a worker whose time ran out
                self._end_times.pop(role, None)
        return self._cached_states[role][1]

    def _get_seconds_left(self) -> float:
        return min(list(self._end_times.values())) - time.monotonic()

    def has_time_for_leg(self, seconds: float, legs_done: int) -> bool:
        batch = self._settings.batch
        needed = _LEG_TIME_SAFETY_FACTOR * seconds + batch.margin.seconds
        return legs_done < (batch.legs_per_job or math.inf) and needed < self._get_seconds_left()

    def check_time(self) -> None:
        if self._expiring.is_set() or self._get_seconds_left() < min(
            _SHUTDOWN_SECONDS, self._settings.batch.margin.seconds
        ):
            raise WalltimeExceededError

    def is_worker_queued(self, worker_index: int) -> bool:
        role = format_worker_role(worker_index)
        state = self._query_state(role)
        if state.state == "ended":
            state = self._query_state(role, max_age=0)  # it may have been replaced since we read its id
        if state.state == "ended" or self._jobs.get_exit_marker_path(role).exists():
            log_path = self._jobs.get_log_path(role)
            reason = self._query_state(role, max_age=0).reason if role in self._jobs.read_ids() else ""
            raise WorkerLostError(
                f"The job of {role} has ended{f' ({reason})' if reason else ''}.",
                f"See {log_path}.",
                read_last_lines(log_path),
            )
        return state.state == "queued"

    def queue_next(self, progressed: bool, failure: SeamlineError | None) -> bool:
        jobs, batch = self._jobs, self._settings.batch
        # The job was cancelled or pre-empted, and its signal has not arrived yet.
        if jobs.query(OCEAN).state in ("ended", "queued"):
            return False
        failures = (0 if progressed else jobs.failures) + (failure is not None or not progressed)
        if failures > self._settings.health.retries:
            raise failure or RunError(
                f"No leg was finished in {failures} consecutive jobs with batch.time={batch.time}.",
                "Reduce leg_length, or increase batch.time.",
            )
        try:
            ocean_ids = tuple(job_id for role, job_id in jobs.read_ids().items() if role == OCEAN)
            submit_jobs(self.run_directory, self._settings, self._overrides, failures, after=ocean_ids)
        except (SetupError, OSError) as error:
            cause = f"{failure.cause} Then the" if failure else "The"
            raise RunError(
                f"{cause} next job could not be queued: {error}", "Submit the run again."
            ) from None
        return True

    def release_workers(self) -> None:
        """Cancel the worker jobs. Only those that have joined the launch would exit by themselves."""
        self._jobs.cancel(*(role for role in self._jobs.read_ids() if role != OCEAN))
