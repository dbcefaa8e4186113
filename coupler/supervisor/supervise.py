"""The supervisor's main loop, from acquiring the run lock to publishing the outcome."""

import socket
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, suppress
from itertools import count

from coupler.config.settings import RunSettings
from coupler.oceans.registry import open_ocean
from coupler.rundir.directory import RunDirectory
from coupler.rundir.logs import open_log
from coupler.rundir.status import RunStatus, State, read_status_file
from coupler.supervisor.allocation import Allocation, WalltimeExceededError
from coupler.supervisor.launches import LaunchSequence
from coupler.supervisor.lock import acquire_run_lock
from coupler.supervisor.member import LaunchContext, Member
from coupler.supervisor.netcdf_lock import NETCDF_LOCK
from coupler.supervisor.ocean_changes import OceanChangeGuard, accept_ocean_changes
from coupler.supervisor.preflight import validate_components
from coupler.supervisor.resume import resume_members
from coupler.supervisor.slots import Slot
from coupler.supervisor.status_publisher import StatusPublisher, write_status
from coupler.supervisor.worker_monitor import WorkerLostError, WorkerMonitor, get_common_description
from coupler.transport.client import as_seamline_error
from coupler.transport.heartbeat import run_periodically
from seamline.errors import RunError, SeamlineError, SetupError
from seamline.storage import write_json

_POLL_INTERVAL = 0.05  # s
_STATE_PRECEDENCE: tuple[State, ...] = ("queued", "failed", "stopped", "finished")


class _InterruptedError(Exception):
    pass


class Supervisor:
    """Runs one run directory once. It changes no process-wide state, so it can run in any thread."""

    def __init__(self, run_directory: RunDirectory, settings: RunSettings, allocation: Allocation) -> None:
        self.interrupted = threading.Event()
        """Set it, from another thread or a signal handler, to discard the running legs and stop."""
        self._run_directory, self._settings, self._allocation = run_directory, settings, allocation
        self._state: State = "running"
        self._error: SeamlineError | None = None
        self._interruption: BaseException | None = None
        self._has_started_legs = False
        self._heartbeat_counter = count(1)

    def run(
        self, show: Callable[[RunStatus], None] = lambda status: None, accept_changes: bool = False
    ) -> RunStatus:
        """Run every member to its end, or until the run is stopped. No child process outlives this call.

        Args:
            show: Receives the status twice a second, from another thread.
            accept_changes: First accept the present changes to the ocean's configuration.

        Returns:
            The final status, whose state is `finished`, `stopped` or `queued`.

        Raises:
            SeamlineError: The run could not start, has failed, or was taken over by another supervisor.
            KeyboardInterrupt: Re-raised after the run has been recorded as stopped.
        """
        run_directory, settings = self._run_directory, self._settings
        with acquire_run_lock(run_directory):
            self._logger = open_log(run_directory, "supervisor")
            previous_status = read_status_file(run_directory)
            self._previously_failed = {
                m["name"] for m in previous_status.get("members", []) if m.get("failures")
            }
            with NETCDF_LOCK:
                if accept_changes:
                    accept_ocean_changes(run_directory, settings)
                self._run_id, self._members = resume_members(run_directory, settings, self._logger)
            self._allocation.start()
            self._launches = LaunchSequence(run_directory, settings)
            publisher = StatusPublisher(
                run_directory, settings, self._members, self._logger, self._allocation.job, show
            )
            with ExitStack() as stack:
                self._write_heartbeat()
                stack.callback(self._write_heartbeat)
                stack.enter_context(run_periodically(self._write_heartbeat))
                stack.enter_context(closing(publisher))
                self._state = self._run_to_outcome(publisher)
                if self._is_refused_extension(previous_status.get("state")):
                    status = RunStatus.from_json(previous_status)
                    self._state = status.state
                    write_status(run_directory, status)
                else:
                    status = publisher.publish_outcome(self._state, self._error)
            if self._interruption:
                raise self._interruption
            if self._error and self._state != "queued":
                raise self._error
            return status

    def _is_refused_extension(self, previous_state: State | None) -> bool:
        """Return whether bad input kept a finished or stopped run from starting a leg. It then keeps its state.

        A batch job has no terminal, so its status must report the error.
        """
        return (
            isinstance(self._error, SetupError)
            and not self._has_started_legs
            and not self._allocation.job
            and previous_state in ("finished", "stopped")
        )

    def _run_to_outcome(self, publisher: StatusPublisher) -> State:
        """Run until no member is active, and return the state of the run."""
        members, initial_dates = self._members, [member.committed for member in self._members]
        unfinished_state: State = "stopped"

        def publish_unless_superseded() -> None:
            if not self._launches.is_superseded():
                publisher.publish_if_due()

        try:
            publisher.publish()
            with run_periodically(publish_unless_superseded):
                while self._list_active_members():
                    self._run_launch()
        except _InterruptedError:
            pass
        except (KeyboardInterrupt, SystemExit) as interruption:
            self._interruption = interruption
            self.interrupted.set()
            self._launches.tag.kill_processes()  # in case it arrived while a process was starting or terminating
        except WalltimeExceededError:
            unfinished_state = "queued"
        except Exception as caught:
            self._launches.raise_if_superseded()
            unfinished_state, self._error = "failed", as_seamline_error(caught, "The supervisor")
            self._logger.error("failed", cause=self._error.cause, exc_info=self._error is not caught)
        self._launches.raise_if_superseded()
        for member in self._list_active_members():
            member.state, member.error = unfinished_state, self._error
        self._queue_next_job(has_progressed=initial_dates != [member.committed for member in members])
        self._error = self._error or self._get_member_error()
        return min((member.state for member in members), key=_STATE_PRECEDENCE.index)

    def _get_member_error(self) -> SeamlineError | None:
        """Return the error of the first failed member. That of a forecast also says how many have failed."""
        failed = [member for member in self._members if member.state == "failed"]
        if not failed or not (error := failed[0].error) or not self._settings.hindcast:
            return failed[0].error if failed else None
        return RunError(
            f"{len(failed):,} of {len(self._members):,} forecasts failed. The first is {failed[0].name}, "
            f"{failed[0].spec.format_forecast()}: {error.cause}",
            error.cure,
            error.evidence,
        )

    def _queue_next_job(self, has_progressed: bool) -> None:
        """Defer to a next batch job the members that ran out of walltime or had a retryable failure."""
        retryable = [m for m in self._members if m.state == "failed" and m.error and m.error.retryable]
        deferred = [member for member in self._members if member.state == "queued"]
        if not deferred and not (retryable and self._allocation.job):
            return
        is_stopped_by_user = self.interrupted.is_set() or self._run_directory.stop_request.exists()
        failure = retryable[0].error if retryable else None
        try:
            is_queued = not is_stopped_by_user and self._allocation.queue_next(has_progressed, failure)
        except SeamlineError as error:
            self._error = error
            for member in deferred:
                member.state, member.error = "failed", error
            return
        self._error = None
        for member in (*deferred, *retryable):
            member.state = "queued" if is_queued else "stopped"

    def _list_active_members(self) -> list[Member]:
        return [member for member in self._members if member.state == "running"]

    def _run_launch(self) -> None:
        """Run the active members on one set of workers. If a worker is lost and can be replaced, start a new launch."""
        launch, health = self._launches.current, self._settings.health
        self._logger.info("launch", name=launch.name, host=socket.gethostname())
        indices = sorted(
            {launch.get_worker_index(member.spec.index) for member in self._list_active_members()}
        )
        active_members = self._list_active_members()
        initial_dates = [member.committed for member in active_members]
        with ExitStack() as stack:
            workers = [
                stack.enter_context(
                    closing(WorkerMonitor(launch, index, health, self._allocation, self._launches.tag))
                )
                for index in indices
            ]
            try:
                self._run_members(self._prepare_context(workers), workers)
                return
            except WorkerLostError as error:
                self._launches.raise_if_superseded()
                self._logger.error("worker lost", cause=error.cause)
                has_progressed = initial_dates != [member.committed for member in active_members]
                for member in self._list_active_members():
                    # A member that had not begun is affected only if the workers fail repeatedly.
                    if (
                        has_progressed
                        and self._allocation.starts_workers
                        and member.launch_name != launch.name
                    ):
                        member.failure_count, member.error = 0, None
                    else:
                        member.record_failure(error, health.retries if self._allocation.starts_workers else 0)
        if self._list_active_members():
            self._launches.start_next()

    def _prepare_context(self, workers: list[WorkerMonitor]) -> LaunchContext:
        """Wait for the workers to load the atmosphere, and validate the configuration before any ocean starts."""
        from coupler.remap import Remapper  # imported here, so that numba loads while the workers start

        run_directory, settings = self._run_directory, self._settings
        with NETCDF_LOCK:
            ocean = open_ocean(settings.ocean)
        while not all(worker.description for worker in workers):
            self._check_health(workers)
            if run_directory.stop_request.exists():
                raise _InterruptedError
            time.sleep(_POLL_INTERVAL)
        description = get_common_description(workers)
        with NETCDF_LOCK:
            exchange_step = validate_components(run_directory, settings, ocean, description)
            self._launches.raise_if_superseded()
            self._launches.current.publish_ocean(ocean.name, ocean.grid)
            Remapper.cached(ocean.grid, description.grid, run_directory.weights)
        gpu_count = len(workers) if description.provenance.get("device", "cpu") != "cpu" else 0
        return LaunchContext(
            launches=self._launches,
            settings=settings,
            run_id=self._run_id,
            ocean=ocean,
            ocean_guard=OceanChangeGuard(run_directory, settings, ocean),
            exchange_step=exchange_step,
            gpus_per_member=gpu_count / min(len(self._list_active_members()), settings.parallel_count),
            allocation=self._allocation,
            logger=self._logger,
        )

    def _run_members(self, context: LaunchContext, workers: list[WorkerMonitor]) -> None:
        members, self._has_started_legs = self._list_active_members(), True
        slot_count = min(len(members), self._settings.parallel_count)
        # A member that failed in an earlier job would probably fail again, and use up this job's time.
        queue = deque(sorted(members, key=lambda member: member.name in self._previously_failed))

        def run_slot(slot: Slot) -> None:
            with closing(slot):
                while not context.cancelled.is_set():
                    try:
                        member = queue.popleft()
                    except IndexError:
                        return
                    member.run_in_slot(context, slot)

        with ThreadPoolExecutor(slot_count) as executor:
            try:
                pending = {executor.submit(run_slot, Slot(index)) for index in range(slot_count)}
                while pending:
                    self._check_health(workers)
                    completed, pending = wait(pending, _POLL_INTERVAL, FIRST_EXCEPTION)
                    for future in completed:
                        future.result()
            finally:
                context.cancelled.set()

    def _check_health(self, workers: list[WorkerMonitor]) -> None:
        if self.interrupted.is_set():
            raise _InterruptedError
        self._launches.raise_if_superseded()
        self._allocation.check_time()
        for worker in workers:
            worker.check_health()

    def _write_heartbeat(self) -> None:
        if self._launches.is_superseded():
            return
        heartbeat = {
            "count": next(self._heartbeat_counter),
            "launch": self._launches.current.name,
            "job": self._allocation.job,
            "host": socket.gethostname(),
            "deadline": self._settings.health.heartbeat_deadline.seconds,
            "state": self._state,
            "cause": self._error and self._error.cause,
        }
        with suppress(OSError):  # a persistent storage failure appears as a heartbeat timeout
            write_json(self._run_directory.heartbeat, heartbeat)
