"""The progress of `run`: bars on a terminal, and lines where the output is redirected."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn

from coupler.cli.forecast_view import format_forecast_counts
from coupler.rundir.status import MemberStatus, RunStatus

MIN_LINE_INTERVAL_SECONDS = 5.0
MAX_LINE_INTERVAL_SECONDS = 600.0


@contextmanager
def open_progress_display() -> Iterator[Callable[[RunStatus], None]]:
    """Yield the function that receives each new status."""
    if not (sys.stdout.isatty() and sys.stderr.isatty()):
        yield ProgressLines().show_status
        return
    columns = (
        TextColumn("{task.description}"),
        BarColumn(),
        TaskProgressColumn(),
        TextColumn("{task.fields[throughput]}"),
    )
    tasks: dict[str, TaskID] = {}
    with Progress(*columns, console=Console(stderr=True), auto_refresh=False) as progress:

        def show_status(status: RunStatus) -> None:
            for name, label, done, throughput in _iter_bars(status):
                if name not in tasks:
                    tasks[name] = progress.add_task(label, total=1, throughput=throughput)
                progress.update(tasks[name], description=label, completed=done, throughput=throughput)
            progress.refresh()

        yield show_status


def _iter_bars(status: RunStatus) -> Iterator[tuple[str, str, float, str]]:
    """Yield each bar's key, label, completed fraction and text. A hindcast set has one bar."""
    if status.hindcast:
        done = sum(member.done for member in status.members) / len(status.members)
        yield "set", "hindcast set", done, format_forecast_counts(status)
        return
    for member in status.members:
        yield member.name, _format_label(member), member.done, _format_throughput(member)


@dataclass(frozen=True)
class _PrintedLine:
    state: str
    time: float


class ProgressLines:
    """Prints a line per member at the start, at each change of state, and at intervals while it runs.

    The interval equals the job's age at the previous line, within `MIN_LINE_INTERVAL_SECONDS` and
    `MAX_LINE_INTERVAL_SECONDS`. So a short run shows progress, and the log of a long one stays small.
    A hindcast set has one line for all its forecasts.
    """

    def __init__(self, get_time: Callable[[], float] = time.monotonic) -> None:
        self._get_time, self._start_time = get_time, get_time()
        self._last_lines: dict[str, _PrintedLine] = {}

    def show_status(self, status: RunStatus) -> None:
        elapsed = self._get_time() - self._start_time
        if status.hindcast:
            self._print_if_due("set", status.state, elapsed, partial(format_forecast_counts, status))
            return
        for member in status.members:
            self._print_if_due(member.name, member.state, elapsed, partial(_format_line, member))

    def _print_if_due(self, name: str, state: str, elapsed: float, format_line: Callable[[], str]) -> None:
        if self._is_line_due(name, state, elapsed):
            self._last_lines[name] = _PrintedLine(state, elapsed)
            print(f"[{time.strftime('%H:%M:%S')}] {format_line()}", flush=True)

    def _is_line_due(self, name: str, state: str, elapsed: float) -> bool:
        last = self._last_lines.get(name)
        if last is None or last.state != state:
            return True
        interval = min(max(last.time, MIN_LINE_INTERVAL_SECONDS), MAX_LINE_INTERVAL_SECONDS)
        return last.state == "running" and elapsed - last.time >= interval


def _format_label(member: MemberStatus) -> str:
    return f"{member.name} {member.date.partition('T')[0]}"


def _format_throughput(member: MemberStatus) -> str:
    is_running = member.state == "running"
    if not member.simulated_years_per_day:
        return "starting" if is_running else member.state
    suffix = f"{timedelta(seconds=round(member.seconds_left or 0))} left" if is_running else member.state
    return f"{member.simulated_years_per_day:,.1f} simulated years per day, {suffix}"


def _format_line(member: MemberStatus) -> str:
    """The line is ASCII, since a batch job's locale may be C."""
    line = f"{_format_label(member)} {member.done:.0%} {_format_throughput(member)}"
    if (climate := member.climate)["tos"] is not None:
        line += f"; tos {climate['tos']:.2f} degC, tas {climate['tas']:.2f} K"
    return line
