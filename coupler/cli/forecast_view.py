"""Summarizing the status of a hindcast set, whose forecasts are too many to list."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import timedelta
from itertools import batched, groupby

from rich.table import Table
from rich.text import Text

from coupler.rundir.status import MemberStatus, RunStatus

MAX_START_ROWS = 30
MAX_LISTED_NAMES = 5
_STATES = ("finished", "running", "queued", "stopped", "failed")


def format_forecast_counts(status: RunStatus) -> str:
    counts = Counter[str](member.state for member in status.members)
    others = "".join(f", {counts[state]:,} {state}" for state in _STATES[1:] if counts[state])
    text = f"{counts['finished']:,} of {len(status.members):,} forecasts finished{others}"
    if status.state == "running" and (seconds := _estimate_seconds_left(status.members)):
        text += f"; {timedelta(seconds=round(seconds))} left"
    return text


def _estimate_seconds_left(members: Sequence[MemberStatus]) -> float | None:
    """Extrapolate from the wall time of the finished forecasts, at the present concurrency."""
    durations = [m.totals["wall"] for m in members if m.state == "finished" and m.totals.get("wall")]
    if not durations or not (running_count := sum(m.state == "running" for m in members)):
        return None
    remaining = sum(1 - m.done for m in members if m.state in ("running", "queued"))
    return remaining * sum(durations) / len(durations) / running_count


def build_start_table(status: RunStatus) -> Table:
    """Count the forecasts in each state, with one row for each start or for several consecutive ones."""
    ensembles = [list(group) for _, group in groupby(status.members, lambda member: member.start)]
    table = Table("start", "forecasts", box=None, header_style="bold")
    for state in _STATES:
        table.add_column(state, justify="right")
    for group in batched(ensembles, math.ceil(len(ensembles) / MAX_START_ROWS), strict=False):
        members = [member for ensemble in group for member in ensemble]
        counts, first, last = Counter[str](member.state for member in members), members[0], members[-1]
        table.add_row(
            " to ".join(dict.fromkeys((str(first.start), str(last.start)))),
            "-".join(dict.fromkeys((first.name, last.name))),
            *(str(counts[state] or "") for state in _STATES),
        )
    return table


def format_names(members: Sequence[MemberStatus]) -> str:
    names = ", ".join(member.name for member in members[:MAX_LISTED_NAMES])
    return names + (f" and {len(omitted):,} more" if (omitted := members[MAX_LISTED_NAMES:]) else "")


def iter_grouped_alarms(status: RunStatus) -> Iterator[Text]:
    """Yield one line for each kind of alarm, with the message of the first forecast that raised it."""
    members_by_alarm: dict[str, list[MemberStatus]] = {}
    messages: dict[str, str] = {}
    for member in status.members:
        for alarm in member.alarms:
            members_by_alarm.setdefault(alarm["name"], []).append(member)
            messages.setdefault(alarm["name"], f"first on {alarm['date']}: {alarm['message']}")
    for name, members in members_by_alarm.items():
        yield Text(f"Alarm, {format_names(members)}, {messages[name]}", "yellow")
