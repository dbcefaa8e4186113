"""Rendering a status for the terminal. Strings from the run are never interpreted as Rich markup."""

from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from itertools import batched
from typing import Any

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from coupler.cli.forecast_view import (
    build_start_table,
    format_forecast_counts,
    format_names,
    iter_grouped_alarms,
)
from coupler.rundir.status import CLIMATE_VARIABLES, MemberStatus, RunStatus

_SECONDS_PER_YEAR = 365.25 * 86400  # converts kg m-2 s-1 to mm per year
_MEMBERS_PER_TABLE = 4
_MAX_LISTED_CAUSES = 10
_SPARKLINE_LEVELS = "▁▂▃▄▅▆▇█"
_COLOURS = {"running": "cyan", "finished": "green", "failed": "red"}
_ROWS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "state": ("state", str),
    "date": ("model date", str),
    "committed": ("last restart", str),
    "done": ("done", "{:.1%}".format),
    "simulated_years_per_day": ("simulated years per day", "{:,.1f}".format),
    "seconds_left": ("time left", lambda seconds: str(timedelta(seconds=round(seconds)))),
    "waiting_for": ("router now waits for", str),
    "ocean_waiting_share": ("ocean waits for fluxes", "{:.1%}".format),
    "waiting_for_atmosphere_share": ("router waits for atmosphere", "{:.1%}".format),
    "core_hours_per_simulated_year": ("core-hours a year", "{:,.3g}".format),
    "gpu_hours_per_simulated_year": ("GPU-hours a year", "{:,.3g}".format),
}


def build_status_view(status: RunStatus, with_history: bool = False) -> RenderableType:
    state = status.state
    period = f", {status.start} to {status.end}" if status.start else ""
    headline = Text.assemble("The run is ", (state, f"bold {_COLOURS.get(state, '')}"), period, ".")
    tables = (
        _build_member_table(members) for members in batched(status.members, _MEMBERS_PER_TABLE, strict=False)
    )
    jobs = (Text(f"{job.role} job {job.id}: {job.state} {job.reason}") for job in status.jobs)
    if status.hindcast:
        return Group(
            headline, *jobs, build_start_table(status), build_summary_view(status), *_format_failures(status)
        )
    histories = (
        _build_history_table(member) for member in status.members if with_history and member.climate_history
    )
    return Group(headline, *jobs, *tables, *histories, build_summary_view(status), *_format_failures(status))


def build_summary_view(status: RunStatus) -> RenderableType:
    """Render the budget and the alarms, or the forecast counts and the alarms of a hindcast set."""
    if status.hindcast:
        return Group(Text(f"{format_forecast_counts(status)}."), *iter_grouped_alarms(status))
    alarms = (
        Text(f"Alarm, {member.name} on {alarm['date']}: {alarm['message']}", "yellow")
        for member in status.members
        for alarm in member.alarms
    )
    members_with_budget = [member for member in status.members if member.budget]
    return Group(
        *(
            _build_budget_table(members)
            for members in batched(members_with_budget, _MEMBERS_PER_TABLE, strict=False)
        ),
        *alarms,
    )


def _create_table(title: str, headings: list[str]) -> Table:
    table = Table(title, box=None, header_style="bold")
    for heading in headings:
        table.add_column(heading, justify="right")
    return table


def _build_member_table(members: Sequence[MemberStatus]) -> Table:
    table = _create_table("", [member.name for member in members])
    for key, (label, format_value) in _ROWS.items():
        values = [
            None if key == "seconds_left" and m.state == "finished" else getattr(m, key) for m in members
        ]
        _add_row(table, label, values, format_value)
    for name, variable in CLIMATE_VARIABLES.items():
        values = [member.climate[name] for member in members]
        _add_row(table, f"{variable.label} ({variable.units})", values, variable.format_value)
    return table


def _add_row(table: Table, label: str, values: list[Any], format_value: Callable[[Any], str]) -> None:
    """Add a row with one cell per member, unless all `values` are None."""
    if any(value is not None for value in values):
        table.add_row(label, *("" if value is None else format_value(value) for value in values))


def _build_history_table(member: MemberStatus) -> Table:
    history = member.climate_history
    first, last = history[0]["period"], history[-1]["period"]
    frequency = "daily" if first.count("-") == 2 else "monthly"
    table = _create_table(f"{member.name}, {frequency} means", [first, "", last])
    for name, variable in CLIMATE_VARIABLES.items():
        values: list[Any] = [entry.get(name) for entry in history]
        if None not in values:
            table.add_row(
                f"{variable.label} ({variable.units})",
                variable.format_value(values[0]),
                format_sparkline(values, resolution=10.0**-variable.decimal_count),
                variable.format_value(values[-1]),
            )
    return table


def format_sparkline(values: list[float], resolution: float) -> str:
    """Draw one bar per value, from the minimum up. One level spans at least `resolution`."""
    minimum = min(values)
    level_height = max((max(values) - minimum) / (len(_SPARKLINE_LEVELS) - 1), resolution)
    return "".join(_SPARKLINE_LEVELS[round((value - minimum) / level_height)] for value in values)


def _build_budget_table(members: Sequence[MemberStatus]) -> Table:
    kinds = {"heat": ("heat\nW/m²", 1.0), "water": ("water\nmm/year", _SECONDS_PER_YEAR)}
    columns = [(member, kind) for member in members for kind in kinds]
    table = _create_table(
        "mean ocean budget", [f"{member.name} {kinds[kind][0]}" for member, kind in columns]
    )
    terms = dict.fromkeys(name.partition("_")[2] for name in members[0].budget)
    for term in sorted(terms, key=lambda term: {"unexplained": 1, "sent": 2}.get(term, 0)):
        means = [(member.budget.get(f"{kind}_{term}"), kinds[kind][1]) for member, kind in columns]
        number_format = "{:+.0e}" if term == "unexplained" else "{:+.3f}"
        if any(mean for mean, _ in means):
            table.add_row(
                term.replace("_", " "), *("" if m is None else number_format.format(m * f) for m, f in means)
            )
    return table


def _format_failures(status: RunStatus) -> Iterator[Text]:
    failed = [member for member in status.members if member.cause]
    causes = {part.cause: part for part in (status, *failed) if part.cause}
    for cause, part in list(causes.items())[:_MAX_LISTED_CAUSES]:
        member_names = format_names([member for member in failed if member.cause == cause])
        yield Text(f"First cause{f' ({member_names})' if member_names else ''}: {cause} {part.cure}", "red")
        yield from (Text(f"  | {line}") for line in part.evidence)
    if len(causes) > _MAX_LISTED_CAUSES:
        yield Text(f"`seamline status --json` gives {len(causes) - _MAX_LISTED_CAUSES:,} more causes.", "red")
