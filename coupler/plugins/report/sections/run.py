"""Diagnostics that require a run directory: the budget, alarms and computational cost."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from coupler.plugins.page import Table
from coupler.plugins.report.comparison import COLOURS, Comparison, Ensemble
from coupler.plugins.report.date_range import DateRange
from coupler.plugins.report.derived import get_display_units
from coupler.plugins.report.figures import FigureSpec
from coupler.plugins.report.formatting import format_number, format_units, truncate_label
from coupler.plugins.report.layout import MAX_MONTHLY_POINTS, build_series_panel, overlay_panels
from coupler.plugins.report.resample import Coverage, Period, RecordWeights, group_records, make_series
from coupler.plugins.report.series import Estimate, annual_means, mean, pool_estimates
from coupler.rundir.status import read_status_file
from seamline.io import netcdf, time_axis
from seamline.io.files import open_netcdf

COST_LABELS = {
    "simulated_years_per_day": "SYPD",
    "core_hours_per_simulated_year": "CHSY",
    "gpu_hours_per_simulated_year": "GPU-hours per simulated year",
    "ocean_waiting_share": "Ocean waiting",
    "waiting_for_atmosphere_share": "Waiting for the atmosphere",
}
_BUDGETS = ("heat", "water")
_TOTALS = ("from_atmosphere", "sent")
_MAX_ALARMS = 200
_NEGLIGIBLE_FRACTION = 1e-7  # of the flux sent: the rounding error of float32 fields


@dataclass(frozen=True)
class RunDiagnostics:
    budget: dict[str, list[xr.DataArray]]  # monthly means by term and member
    statuses: list[dict[str, Any]]  # the members in status.json

    def estimate_mean(self, term: str) -> Estimate:
        return pool_estimates([mean(member) for member in self.budget[term]])

    def get_maximum(self, term: str) -> float:
        """Return the largest absolute value in any coupling period."""
        return max(member.attrs["largest"] for member in self.budget[term])

    @property
    def alarms(self) -> list[dict[str, Any]]:
        return [{"member": s.get("name"), **alarm} for s in self.statuses for alarm in s.get("alarms") or ()]


def read_runs(comparison: Comparison) -> dict[Ensemble, RunDiagnostics]:
    runs = {}
    for ensemble in comparison.ensembles:
        if not (run := ensemble.source.run):
            comparison.record_skipped(ensemble, "budget, alarms and cost", "a run directory")
            continue
        budget = defaultdict(list)
        for member in ensemble.members:
            for series in _read_budget(
                run.get_output_directory(0).with_name(member.name), ensemble.date_range
            ):
                budget[str(series.name)].append(series)
        for term, members in budget.items():  # a running member's budget can be ahead of the others'
            if len((common := xr.align(*members))[0]):
                budget[term] = list(common)
        runs[ensemble] = RunDiagnostics(dict(budget), read_status_file(run).get("members", []))
        if not budget:
            comparison.record_skipped(ensemble, "budget", "budget_*.nc")
        if not runs[ensemble].statuses:
            comparison.record_skipped(ensemble, "alarms and cost", "state/status.json")
    return runs


def _read_budget(directory: Path, date_range: DateRange) -> Iterator[xr.DataArray]:
    """Yield the monthly means of each budget term, in `date_range`."""
    coverage: Coverage = {}
    integrals: dict[str, dict[Period, float]] = defaultdict(lambda: defaultdict(float))
    maxima: dict[str, dict[Period, float]] = defaultdict(lambda: defaultdict(float))
    attributes: dict[str, dict[str, Any]] = {}
    for path in sorted(directory.glob("budget_*.nc")):
        with open_netcdf(path) as file:
            axis, records = time_axis.read_time_axis(file), {}
            for period, weights in group_records(axis.bounds, axis.calendar).items():
                total = coverage.setdefault(
                    period, RecordWeights(weights.calendar, weights.start, weights.end)
                )
                total.end, total.seconds[len(total.seconds)] = weights.end, sum(weights.seconds.values())
                records[period] = np.array([*weights.seconds.items()]).T
            for term, variable in file.variables.items():
                if term.partition("_")[0] in _BUDGETS:
                    units, scale, _ = get_display_units(variable.units)
                    values = scale * netcdf.read_values(variable)
                    attributes[term] = {"long_name": variable.long_name, "units": units}
                    for period, (indices, seconds) in records.items():
                        integrals[term][period] += values[indices] @ seconds / time_axis.DAY
                        maxima[term][period] = np.maximum(maxima[term][period], abs(values[indices]).max())
    for term, totals in integrals.items():
        if means := {
            p: total / coverage[p].days for p, total in totals.items() if date_range.contains(coverage[p])
        }:
            largest = float(np.max([maxima[term][period] for period in means]))
            yield make_series(means, coverage, term, attributes[term] | {"largest": largest})


def build_budget(runs: dict[Ensemble, RunDiagnostics]) -> list[FigureSpec | Table]:
    panels, tables = [], []
    for ensemble, run in runs.items():
        for budget in _BUDGETS:
            if not (terms := [term for term in run.budget if term.startswith(budget)]):
                continue
            tables.append(_build_budget_table(ensemble, run, budget, terms))
            totals = [f"{budget}_{total}" for total in _TOTALS]
            threshold = _NEGLIGIBLE_FRACTION * run.get_maximum(f"{budget}_sent")
            adjustments = [
                term for term in terms if term not in totals and not run.get_maximum(term) <= threshold
            ]
            adjustments.sort(
                key=lambda term: -max(abs(member.to_numpy()).max() for member in run.budget[term])
            )
            groups = list(batched(adjustments, len(COLOURS), strict=False))
            titles = ["totals", "adjustments", *["smaller adjustments"] * len(groups)]
            for title, plotted in zip(titles, [totals, *groups], strict=False):
                lines = {
                    _format_term(t): build_series_panel(t, "", {ensemble: _coarsen(run.budget[t])})
                    for t in plotted
                }
                source = f"\n{truncate_label(ensemble.name)}" * (len(runs) > 1)
                for panel in overlay_panels(f"{budget.capitalize()}: {title}{source}", lines):
                    # The total sent is dashed, because it can coincide with the atmosphere's.
                    styled = [
                        replace(line, style="--") if line.label == "sent" else line for line in panel.lines
                    ]
                    panels.append(replace(panel, lines=styled))
    caption = "Means over the ocean, positive downward. The atmosphere's total plus the adjustments is the total sent."
    caption += " Terms that are always zero are only in the tables."
    return [FigureSpec("budget", "Heat and water budgets", caption, panels, columns=2, aspect=0.35), *tables]


def _format_term(term: str) -> str:
    return term.partition("_")[2].replace("_", " ")


def _coarsen(members: list[xr.DataArray]) -> list[xr.DataArray]:
    return list(map(annual_means, members)) if min(map(len, members)) > MAX_MONTHLY_POINTS else members


def _build_budget_table(ensemble: Ensemble, run: RunDiagnostics, budget: str, terms: list[str]) -> Table:
    rows = []
    for term in terms:
        estimate, first = run.estimate_mean(term), run.budget[term][0]
        margin = format_number(estimate.margin, 2) if np.isfinite(estimate.margin) else ""
        rows.append(
            [
                _format_term(term),
                first.long_name,
                format_number(estimate.value, 4),
                format_number(run.get_maximum(term)),
                margin,
            ]
        )
    column_count = 5 if any(row[4] for row in rows) else 4
    header = ["Term", "Description", "Mean", "Largest in a coupling period", "± of the mean"][:column_count]
    caption = f"The {budget} budget of {ensemble.name}, in {format_units(first.units)}."
    return Table(caption, header, [row[:column_count] for row in rows], text_columns=2)


def iter_status_blocks(runs: dict[Ensemble, RunDiagnostics]) -> Iterator[Table | str]:
    """Yield the alarms and the cost of each run."""
    for ensemble, run in runs.items():
        if not run.statuses:
            continue
        if alarms := run.alarms:
            rows = [[str(a.get(key, "")) for key in ("member", "date", "name", "message")] for a in alarms]
            truncated = f" These are the first {_MAX_ALARMS}; summary.json has all." * (
                len(rows) > _MAX_ALARMS
            )
            header = ["Member", "Date", "Alarm", "Message"]
            yield Table(f"Alarms of {ensemble.name}.{truncated}", header, rows[:_MAX_ALARMS], 4)
        elif all("alarms" in status for status in run.statuses):
            yield f"{ensemble.name} has raised no alarm."
        keys = [key for key in COST_LABELS if any(status.get(key) is not None for status in run.statuses)]
        rows = [
            [str(status.get(key, "")) for key in ("name", "state", "date")]
            + [_format_cost(status, key) for key in keys]
            for status in run.statuses
        ]
        caption = (
            f"Cost of {ensemble.name}. SYPD: simulated years per day. CHSY: core-hours per simulated year."
        )
        yield Table(caption, ["Member", "State", "Date", *(COST_LABELS[key] for key in keys)], rows, 3)


def _format_cost(status: dict[str, Any], key: str) -> str:
    if (value := status.get(key)) is None:
        return "unknown"
    return f"{100 * value:.1f} %" if key.endswith("share") else format_number(value)
