"""Running and committing the legs of one member."""

import shutil
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta
from itertools import count
from pathlib import Path
from typing import Any

from coupler.config.members import MemberSpec
from coupler.config.settings import RunSettings
from coupler.oceans.interface import OceanDriver
from coupler.rundir.directory import format_member_name
from coupler.rundir.field_buffer import save_as_netcdf
from coupler.rundir.initial_states import verify_initial_state
from coupler.rundir.legs import Leg
from coupler.rundir.ocean_record import CONFIGURATION, diff_unchecked_values
from coupler.rundir.restarts import COMPONENTS, FORECAST, PERTURBATION_SEED, Restarts, copy_initial_state
from coupler.rundir.status import State
from coupler.supervisor.allocation import Allocation
from coupler.supervisor.launches import LaunchSequence
from coupler.supervisor.leg_monitor import LegMonitor
from coupler.supervisor.netcdf_lock import NETCDF_LOCK
from coupler.supervisor.ocean_changes import OceanChangeGuard
from coupler.supervisor.processes import Process
from coupler.supervisor.resource_usage import ResourceUsage
from coupler.supervisor.slots import Slot
from coupler.supervisor.worker_monitor import PYTHON_MODULE_ARGUMENTS, WorkerLostError
from coupler.transport.client import as_seamline_error
from coupler.transport.messages import LegSummary, RouterProgress
from seamline.errors import BlowUpError, RunError, SeamlineError
from seamline.time import Date, Window, format_date, parse_date


@dataclass(frozen=True)
class LaunchContext:
    """The objects that all members of a launch use."""

    launches: LaunchSequence
    settings: RunSettings
    run_id: str
    ocean: OceanDriver
    ocean_guard: OceanChangeGuard
    exchange_step: timedelta
    gpus_per_member: float
    allocation: Allocation
    logger: Any
    cancelled: threading.Event = field(default_factory=threading.Event)  # set to discard the running legs


class _LegCancelledError(Exception):
    pass


@dataclass
class Member:
    """The state of one member. It persists across launches, since a lost worker causes a new launch."""

    spec: MemberSpec
    restarts: Restarts
    committed: Date  # the date of the last restart, or else the member's start
    committed_summary: LegSummary
    usage: ResourceUsage
    state: State = "running"  # also while it waits for a slot
    is_in_slot: bool = False
    launch_name: str | None = None  # the last launch in which it had a slot
    # The following describe the current leg.
    error: SeamlineError | None = None  # the first cause
    failure_count: int = 0
    progress: RouterProgress = field(default_factory=RouterProgress)
    live_summary: LegSummary | None = None

    @property
    def name(self) -> str:
        return format_member_name(self.spec.index)

    @property
    def date(self) -> Date:
        if self.state == "running" and self.is_in_slot and (date := self.progress.date):
            return parse_date(date, self.committed.calendar)
        return self.committed

    def run_in_slot(self, context: LaunchContext, slot: Slot) -> None:
        """Run to the end of `spec.period`. Retryable errors are retried; other errors fail only this member."""
        self.is_in_slot, self.launch_name = True, context.launches.current.name
        try:
            self._run_legs(context, slot)
        finally:
            self.is_in_slot = False
        if self.spec.is_forecast and self.state != "running":
            context.launches.current.remove_member(self.spec.index)
            self.discard_history()

    def discard_history(self) -> None:
        """Free what only the display of a running member needs."""
        self.progress, self.live_summary = RouterProgress(), None
        self.committed_summary = replace(self.committed_summary, climate_history=[])

    def _run_legs(self, context: LaunchContext, slot: Slot) -> None:
        attempts, legs = count(), self.spec.list_legs(context.settings.leg_length, self.committed)
        for period in legs:
            while self.committed < period.end and self.state == "running":
                context.launches.raise_if_superseded()
                seconds = period.length.total_seconds()
                expected_seconds = self.usage.estimate_wall_seconds(
                    seconds
                ) or slot.last_usage.estimate_wall_seconds(seconds)
                if self.restarts.run_directory.stop_request.exists():
                    self.state = "stopped"
                elif not context.allocation.has_time_for_leg(expected_seconds, slot.committed_leg_count):
                    self.state = "queued"
                else:
                    try:
                        self._attempt_leg(context, slot, period, next(attempts))
                    except _LegCancelledError:
                        return
                    except Exception as caught:
                        self._handle_leg_error(context, caught)
                    finally:
                        self.usage.end_leg(is_committed=self.committed == period.end)
            if self.state != "running":
                return
            slot.committed_leg_count, slot.last_usage = slot.committed_leg_count + 1, self.usage
        # If the last commit failed after its rename, its output is still in the restart directory.
        self.restarts.release_output()
        self.state = "finished"

    def _handle_leg_error(self, context: LaunchContext, caught: Exception) -> None:
        context.launches.raise_if_superseded()
        error = as_seamline_error(caught, "The supervisor")
        context.logger.error(
            "leg failed", member=self.spec.index, cause=error.cause, exc_info=error is not caught
        )
        if isinstance(error, WorkerLostError):
            raise error
        self.record_failure(error, context.settings.health.retries)

    def record_failure(self, error: SeamlineError, max_retries: int) -> None:
        """Count a failure of the current leg, and fail the member unless the leg can be retried."""
        self.failure_count += 1
        # The traceback would keep the leg's objects alive for as long as the member.
        self.error = self.error if self.error and error.retryable else error.with_traceback(None)
        if not error.retryable or self.failure_count > max_retries:
            self.state = "failed"

    def _attempt_leg(self, context: LaunchContext, slot: Slot, period: Window, attempt: int) -> None:
        launch, index = context.launches.current, self.spec.index
        self.progress, self.live_summary = RouterProgress(), None
        member_directory = launch.root / self.name
        shutil.rmtree(member_directory, ignore_errors=True)  # left by a failed attempt
        previous = self._prepare_previous_state(context.settings, period.start, member_directory)
        manifest, spec = self.restarts.read_manifest(period.start), self.spec
        if PERTURBATION_SEED in manifest:  # the first restart of a branch
            spec = replace(spec, perturbation_seed=manifest[PERTURBATION_SEED])
        leg = Leg(spec, period, context.exchange_step, member_directory / str(attempt), previous)
        leg.output.mkdir(parents=True)
        with NETCDF_LOCK:
            ocean_records = context.ocean_guard.check_before_leg(index, period.start)
            context.ocean.prepare(leg)
        previous_record = manifest.get(CONFIGURATION, {})
        if changes := diff_unchecked_values(previous_record, ocean_records[CONFIGURATION]):
            context.logger.warning(
                "time step changed", member=index, date=format_date(period.start), changes=changes
            )
        try:
            summary = self._run_ocean_and_router(context, slot, leg, attempt)
        except BlowUpError as error:
            self._save_last_exchanges(leg, error)
            raise
        with NETCDF_LOCK:
            context.ocean_guard.check_after_leg(ocean_records, period)
            context.ocean.collect(leg)
        self._commit_leg(context, leg, summary, ocean_records)
        for directory in (member_directory, launch.get_router_status(index, attempt).directory):
            shutil.rmtree(directory, ignore_errors=True)

    def _prepare_previous_state(
        self, settings: RunSettings, date: Date, member_directory: Path
    ) -> Path | None:
        """Return `Leg.previous` for a leg that starts at `date`."""
        spec, restart_path = self.spec, self.restarts.get_path(date)
        if date > spec.period.start or restart_path.is_dir():  # a branch has a restart at its start
            return restart_path
        if not spec.initial_ocean:
            return None
        verify_initial_state(settings, date)
        copy_initial_state(spec.initial_ocean, spec.initial_atmosphere, member_directory / "initial")
        return member_directory / "initial"

    def _start_process(self, context: LaunchContext, slot: Slot, leg: Leg) -> Process:
        launch, index = context.launches.current, self.spec.index
        router = [*PYTHON_MODULE_ARGUMENTS, "router", str(launch.run_directory.root), "--launch", launch.name]
        command = context.ocean.build_command(leg, [*router, "--member", str(index)])
        # Forecasts are many and short, so they share a process if the ocean steps inside the router.
        if self.spec.is_forecast and command.arguments == [sys.executable, *router, "--member", str(index)]:
            command = replace(command, arguments=[sys.executable, *router, "--persistent"])
            return slot.start_leg(command, index, launch.run_directory.log, context.launches.tag)
        command = replace(command, environment=command.environment | {"SEAMLINE_MEMBER": str(index)})
        log_path = launch.run_directory.log / f"ocean-{self.name}.out"
        return Process(command, leg.work, log_path, context.launches.tag.create_child(self.name))

    def _run_ocean_and_router(self, context: LaunchContext, slot: Slot, leg: Leg, attempt: int) -> LegSummary:
        launch, ocean, index = context.launches.current, context.ocean, self.spec.index
        launch.assign(leg, attempt)
        process = self._start_process(context, slot, leg)
        try:
            router_status = launch.get_router_status(index, attempt)
            monitor = LegMonitor(leg, ocean, process, router_status, context.settings.health)
            while not context.cancelled.is_set():
                is_complete = monitor.poll_completion()
                self.progress, self.live_summary = monitor.progress, monitor.summary
                date = leg.period.end if is_complete else self.date
                simulated_seconds = (date - leg.period.start).total_seconds()
                self.usage.record_progress(
                    ocean.cores, context.gpus_per_member, simulated_seconds, self.progress.seconds
                )
                if is_complete:
                    assert monitor.summary
                    return monitor.summary
            raise _LegCancelledError
        finally:
            slot.end_leg(process)

    def _commit_leg(
        self, context: LaunchContext, leg: Leg, summary: LegSummary, ocean_records: dict[str, Any]
    ) -> None:
        settings, end = context.settings, leg.period.end
        if missing := [name for name in COMPONENTS if not (leg.staging / name).is_dir()]:
            raise RunError(f"The leg that ends on {end} left no {missing[0]} restart in {leg.staging}.")
        context.launches.confirm_ownership()
        records = {"settings": settings.get_record(), **ocean_records}
        if self.spec.is_forecast:
            records[FORECAST] = self.spec.format_forecast()
        try:
            self.restarts.commit(
                leg.staging,
                end,
                context.run_id,
                settings.get_result_affecting_settings(),
                vars(summary),
                records,
            )
        finally:
            if self.restarts.get_path(end).is_dir():  # the rename commits, even if a later step failed
                self.committed, self.committed_summary = end, summary
        self.error, self.failure_count = None, 0
        context.logger.info("leg committed", member=self.spec.index, date=format_date(end))
        self.restarts.prune(settings.output.keep_restarts)

    def _save_last_exchanges(self, leg: Leg, error: BlowUpError) -> None:
        directory = self.restarts.run_directory.log / f"blow-up-{self.name}"
        with NETCDF_LOCK, suppress(OSError, ValueError):  # a failure here must not mask `error`
            shutil.rmtree(directory, ignore_errors=True)
            if save_as_netcdf(leg.recording, directory, self.restarts.calendar):
                error.cure += f" The last exchanges are in {directory}."
