"""Build the report from input paths."""

from collections.abc import Sequence
from concurrent.futures import Future
from pathlib import Path

from coupler.plugins.page import Section, Table, write_page
from coupler.plugins.plotting.style import register_font
from coupler.plugins.report import directory
from coupler.plugins.report.date_range import DateRange
from coupler.plugins.report.executors import start_process_pool
from coupler.plugins.report.figures import FigureSpec, render_figure
from coupler.plugins.report.findings import describe_sources
from coupler.plugins.report.scorecard import compute_scorecard
from coupler.plugins.report.sections import (
    climate,
    enso,
    experiment,
    gregory,
    ice,
    ocean,
    overview,
    run,
    scorecard,
    stability,
)
from coupler.plugins.report.selection import compare_sources
from coupler.plugins.report.summary import Summary, summarize

_MAX_NOTES = 20


def build_report(
    paths: Sequence[Path],
    out: Path,
    reference: Sequence[Path] = (),
    scheduler: str = "",
    control: Sequence[Path] = (),
    start: str = "",
    end: str = "",
) -> Path:
    """Write the page, summary.json and the data of each figure to the directory `out`.

    Args:
        paths: Run directories, CF or NEMO files, or directories of them.
        out: Created if missing.
        reference: The paths of one source from which differences are computed.
        scheduler: The address of a dask scheduler. By default, local processes read the files.
        control: The paths of the control run, of which `paths` are experiments.
        start: The first year, month or date to analyse.
        end: The last year, month or date to analyse.

    Returns:
        The path of the page.
    """
    directory.require_replaceable(out, (directory.PAGE, directory.SUMMARY))
    comparison = compare_sources(paths, reference, control, DateRange.parse(start, end), scheduler)
    spectra, runs = enso.compute_spectra(comparison), run.read_runs(comparison)
    responses, regressions = experiment.compute_responses(comparison), gregory.compute_regressions(comparison)
    scores = compute_scorecard(comparison)
    builders = {
        "Overview": lambda: overview.iter_figures(comparison),
        "Difference from the control": lambda: experiment.iter_blocks(comparison, responses),
        "Climate sensitivity": lambda: gregory.iter_figures(regressions),
        "Scorecard": lambda: scorecard.iter_blocks(comparison, scores),
        "Mean climate": lambda: climate.iter_mean_figures(comparison),
        "Stability": lambda: stability.iter_series_figures(comparison),
        "Drift": lambda: stability.iter_drift_figures(comparison),
        "Ocean dynamics": lambda: ocean.iter_figures(comparison),
        "Sea ice": lambda: ice.iter_figures(comparison),
        "Seasonal cycle": lambda: climate.iter_seasonal_figures(comparison),
        "ENSO": lambda: enso.iter_figures(comparison, spectra),
        "Budget": lambda: run.build_budget(runs),
        "Alarms and cost": lambda: run.iter_status_blocks(runs),
    }
    register_font()
    with directory.create_staging_directory(out) as staging, start_process_pool() as (pool, _):
        # The pool renders each figure while this process builds the next.
        pending = {
            title: [
                pool.submit(render_figure, block, staging) if isinstance(block, FigureSpec) else block
                for block in build()
                if not isinstance(block, FigureSpec) or any(block.panels)
            ]
            for title, build in builders.items()
        }
        summaries = summarize(comparison, spectra, runs)
        findings: list[str] = []
        for ensemble, entry in zip(comparison.ensembles, summaries, strict=True):
            entry |= experiment.summarize(comparison, ensemble, responses)
            entry["scorecard"] = scores.scores.get(ensemble, {})
            findings += experiment.describe_response(entry)
            if regression := regressions.get(ensemble):
                entry["gregory"] = regression.summarize()
                findings.append(regression.describe())
        sections = [
            Section(title, [block.result() if isinstance(block, Future) else block for block in blocks])
            for title, blocks in pending.items()
        ]
        skipped = [[*key, ", ".join(labels)] for key, labels in comparison.not_computed.items()]
        table = Table(
            "Analyses that the data cannot support.", ["Source", "Requires", "Analyses"], skipped, 3
        )
        sections += [Section("Not computed", [table] if skipped else []), _build_sources_section(summaries)]
        first, findings = comparison.ensembles[0], findings + describe_sources(summaries)
        findings += scorecard.describe_transports(summaries[0]["scorecard"])
        subtitle = f"{first.dates}. {first.source.description[:300]}".rstrip(". ")
        subtitle += ". Each ± is a 95 % confidence interval."
        write_page(staging / directory.PAGE, f"Seamline report: {first.name}", findings, sections, subtitle)
        not_computed = [
            {"source": source, "needs": requirement, "analyses": labels}
            for (source, requirement), labels in comparison.not_computed.items()
        ]
        summary = {
            "findings": findings,
            **summaries[0],
            "others": summaries[1:],
            "not_computed": not_computed,
        }
        directory.publish(staging, out, summary)
    return out / directory.PAGE


def _build_sources_section(summaries: list[Summary]) -> Section:
    rows = [
        [str(number), summary["name"] + " (reference)" * summary["is_reference"], member, *dates]
        for number, summary in enumerate(summaries, 1)
        for member, dates in summary["members"].items()
    ]
    caption = "In the netCDF files, the variable names of source 2 end in _source2, and so on."
    notes = [f"{summary['name']}: {note}" for summary in summaries for note in summary["notes"]]
    if len(notes) > _MAX_NOTES:
        notes[_MAX_NOTES:] = [f"summary.json has {len(notes) - _MAX_NOTES} more notes."]
    return Section("Sources", [Table(caption, ["", "Source", "Member", "Start", "End"], rows, 5), *notes])
