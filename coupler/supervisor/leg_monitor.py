"""Monitoring the ocean and the router during one attempt at a leg."""

from coupler.config.settings import HealthSettings
from coupler.oceans.interface import OceanDriver
from coupler.rundir.directory import format_member_name
from coupler.rundir.legs import Leg
from coupler.supervisor.processes import Process
from coupler.supervisor.worker_monitor import WorkerLostError
from coupler.transport.heartbeat import InactivityTimer
from coupler.transport.launch import ProcessStatusDirectory
from coupler.transport.messages import LegSummary, RouterProgress
from seamline.errors import BlowUpError, RunError

_POLL_INTERVAL = 0.1  # s
_LOG_SCAN_INTERVAL = 20.0  # s without progress; NEMO 3.6 logs an error and then hangs


class LegMonitor:
    def __init__(
        self,
        leg: Leg,
        ocean: OceanDriver,
        process: Process,
        router_status: ProcessStatusDirectory,
        health: HealthSettings,
    ) -> None:
        self.progress = RouterProgress()
        self.summary: LegSummary | None = None  # the latest; final once `poll_completion` has returned True
        self._leg, self._ocean, self._process = leg, ocean, process
        self._router_status, self._health = router_status, health
        self._heartbeat_timer, self._progress_timer, self._log_scan_timer = (
            InactivityTimer() for _ in range(3)
        )
        self._heartbeat_count: int | None = None
        self._ocean_step: int | None = None

    def poll_completion(self) -> bool:
        """Wait one poll interval, and return whether the leg has completed. Raise its first error if it failed."""
        process, status = self._process, self._router_status
        exit_code = process.wait(_POLL_INTERVAL)
        if (heartbeat := status.read_progress()) and heartbeat[0] != self._heartbeat_count:
            self._heartbeat_count, self.progress = heartbeat
            self.summary = status.read_summary() or self.summary
        if failure := status.read_failure():
            raise failure
        if exit_code is None:
            self._check_heartbeat()
            self._check_progress()
            return False
        self._raise_logged_ocean_error()
        if exit_code != 0 or not (summary := status.read_summary(final=True)):  # an OASIS abort exits with 0
            raise RunError(
                f"The command that runs the ocean and the router {process.describe_exit()} before the leg's end.",
                f"See {process.log_path}.",
                process.read_log_tail(),
            )
        self.summary = summary
        return True

    def _raise_logged_ocean_error(self) -> None:
        if cause := self._ocean.find_fatal_error(self._leg):
            raise BlowUpError(cause, f"The ocean's logs are in {self._leg.work}.")

    def _check_heartbeat(self) -> None:
        timeout, count = self._health.heartbeat_deadline, self._heartbeat_count
        if count is not None and self._heartbeat_timer.measure_seconds(count) > timeout.seconds:
            raise RunError(
                f"Router heartbeat timed out for member {format_member_name(self._leg.member)}: "
                f"{self._router_status.heartbeat} was not updated within health.heartbeat_deadline = {timeout}.",
                "Check the compute node and the shared file system.",
            )

    def _check_progress(self) -> None:
        date = self.progress.date
        timeout_key = "progress_deadline" if date else "startup_deadline"
        timeout = getattr(self._health, timeout_key)
        self._ocean_step = self._ocean.read_progress(self._leg) or self._ocean_step
        position = date, self._ocean_step
        is_timed_out = self._progress_timer.measure_seconds(position) > timeout.seconds
        if is_timed_out or self._log_scan_timer.measure_seconds(position) > _LOG_SCAN_INTERVAL:
            self._log_scan_timer = InactivityTimer()
            self._raise_logged_ocean_error()
        if is_timed_out:
            component = self.progress.waiting_for or "ocean or the router"
            raise (WorkerLostError if component == "atmosphere" else RunError)(
                f"The {component} has made no progress for {timeout}, {f'at {date}' if date else 'since its start'}.",
                f"If it is only slow, increase health.{timeout_key}.",
            )
