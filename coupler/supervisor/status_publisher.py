"""Publishing the status to `status.json`, the metrics file, a callback and the `health.notify` command."""

import os
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from coupler.config.settings import RunSettings
from coupler.rundir.directory import RunDirectory
from coupler.rundir.metrics import write_metrics
from coupler.rundir.status import MemberStatus, RunStatus, State, get_climate, mask_inapplicable_figures
from coupler.supervisor.member import Member
from seamline.errors import SeamlineError
from seamline.storage import write_json
from seamline.time import format_date

_NOTIFY_TIMEOUT = 120  # s
_MAX_CPU_FRACTION = 0.02  # of one core; with thousands of members, this lengthens the interval
_MAX_INTERVAL = 60.0  # s


def write_status(run_directory: RunDirectory, status: RunStatus) -> None:
    write_json(run_directory.status, status.to_json(include_internal=True))
    write_metrics(run_directory, status)


class StatusPublisher:
    def __init__(
        self,
        run_directory: RunDirectory,
        settings: RunSettings,
        members: list[Member],
        logger: Any,
        job: str | None,
        show: Callable[[RunStatus], None],
    ) -> None:
        self._run_directory, self._health, self._members = run_directory, settings.health, members
        self._logger, self._job, self._show = logger, job, show
        self._is_hindcast = bool(settings.hindcast)
        self._has_queue = settings.parallel_count < len(members)
        self._reported_alarms = {
            self._get_alarm_key(m.name, alarm) for m in members for alarm in m.committed_summary.alarms
        }
        self._idle_statuses: dict[int, tuple[object, MemberStatus]] = {}  # by index, with their inputs
        self._next_time = 0.0
        self._slowdown_alarms: dict[str, list[dict[str, str]]] = {}
        self._notifier = ThreadPoolExecutor(1)  # so that a slow health.notify does not block the run

    def publish_if_due(self) -> None:
        if (now := time.monotonic()) >= self._next_time:
            cpu_time = time.thread_time()
            self.publish()
            self._next_time = now + min((time.thread_time() - cpu_time) / _MAX_CPU_FRACTION, _MAX_INTERVAL)

    def publish(self, state: State = "running", error: SeamlineError | None = None) -> RunStatus:
        periods = [member.spec.period for member in self._members]
        status = RunStatus(
            state=state,
            job=self._job,
            start=format_date(min(period.start for period in periods)),
            end=format_date(max(period.end for period in periods)),
            members=tuple(map(self._get_member_status, self._members)),
            hindcast=self._is_hindcast,
        ).replace_state(state, error if state != "queued" else None)
        for member in status.members:
            self._report_new_alarms(member)
        with suppress(OSError):  # on a full disk, `show` still receives the cause
            write_status(self._run_directory, status)
        with suppress(OSError):  # a closed terminal must not end the run
            self._show(status)
        return status

    def publish_outcome(self, state: State, error: SeamlineError | None) -> RunStatus:
        status = self.publish(state, error)
        self._logger.info("run ended", state=state, cause=error and error.cause)
        if state in ("failed", "finished"):
            self._notifier.submit(self._notify, state, str(error) if error else f"It reached {status.end}.")
        return status

    def close(self) -> None:
        """Wait for pending notifications."""
        self._notifier.shutdown()

    def _get_member_status(self, member: Member) -> MemberStatus:
        """Return the status of `member`, which is rebuilt only if it is in a slot or has changed."""
        inputs, index = (member.state, member.committed, member.error, member.launch_name), member.spec.index
        if member.is_in_slot:
            self._idle_statuses.pop(index, None)
            return self._build_member_status(member, is_waiting=False)
        if index not in self._idle_statuses or self._idle_statuses[index][0] != inputs:
            is_waiting = self._has_queue and member.state == "running"
            self._idle_statuses[index] = inputs, self._build_member_status(member, is_waiting)
        return self._idle_statuses[index][1]

    def _build_member_status(self, member: Member, is_waiting: bool) -> MemberStatus:
        period, date = member.spec.period, member.date
        state: State = "queued" if is_waiting else member.state
        latest_summary = member.live_summary or member.committed_summary
        summary = latest_summary if state == "running" else member.committed_summary
        figures = member.usage.compute_figures(max((period.end - date).total_seconds(), 0))
        return MemberStatus(
            name=member.name,
            state=state,
            start=format_date(period.start),
            end=format_date(period.end),
            date=format_date(date),
            committed=format_date(member.committed),
            done=min((date - period.start) / period.length, 1.0),
            failures=member.failure_count,
            waiting_for=member.progress.waiting_for if state == "running" else None,
            budget=summary.budget,
            alarms=[*latest_summary.alarms, *self._check_slowdown(member)],
            **mask_inapplicable_figures(figures),
            **get_climate(vars(summary)),
        ).replace_state(state, member.error if state == "failed" else None)

    def _check_slowdown(self, member: Member) -> list[dict[str, str]]:
        """Return the member's slowdown alarm, if any. It concerns the machine, so it lasts only for this job."""
        if (factor := member.usage.compute_slowdown()) > self._health.alarms.slowdown:
            message = f"Throughput was {factor:.1f} times below this job's median for ten minutes."
            alarm = {"name": "slowdown", "date": format_date(member.date), "message": message}
            self._slowdown_alarms.setdefault(member.name, [alarm])
        return self._slowdown_alarms.get(member.name, [])

    def _get_alarm_key(self, member_name: str, alarm: dict[str, str]) -> tuple[str, str]:
        """Each kind of alarm is reported once for a member, or once for a whole hindcast set."""
        return "" if self._is_hindcast else member_name, alarm["name"]

    def _report_new_alarms(self, member: MemberStatus) -> None:
        for alarm in member.alarms:
            if (key := self._get_alarm_key(member.name, alarm)) not in self._reported_alarms:
                self._reported_alarms.add(key)
                self._logger.warning("alarm", member=int(member.name.removeprefix("m")), **alarm)
                self._notifier.submit(self._notify, "alarm", f"{member.name}: {alarm['message']}")

    def _notify(self, event: str, message: str) -> None:
        if not (command := self._health.notify):
            return
        root = self._run_directory.root
        environment = os.environ | {
            "SEAMLINE_EVENT": event,
            "SEAMLINE_MESSAGE": message,
            "SEAMLINE_RUN": str(root),
        }
        try:
            subprocess.run(
                command,
                cwd=root,
                env=environment,
                stdin=subprocess.DEVNULL,
                timeout=_NOTIFY_TIMEOUT,
                check=True,
            )
        except (OSError, subprocess.SubprocessError) as error:
            self._logger.error("health.notify failed", cause=str(error))
