"""Scores each variable, and writes the page."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from coupler.plugins.report import directory
from coupler.plugins.sources import Input
from coupler.plugins.verification.hindcasts import Hindcasts, match_reference_periods, open_hindcasts
from coupler.plugins.verification.skill import LeadSkill, Predictor, compute_skill
from coupler.plugins.verification.summary import Scores, describe_skill, summarize_skill
from seamline.errors import SetupError

if TYPE_CHECKING:
    from coupler.plugins.emulators.emulator import Emulator


@dataclass(frozen=True)
class Verification:
    scores: dict[str, Scores]  # as `seamline verify --json` prints them
    findings: list[str]
    notes: list[str]  # what was left out, assumed or could not be estimated
    page: Path | None = None


def verify_forecasts(
    forecasts: Input,
    reference: Sequence[Input],
    output_directory: Path | None,
    names: Sequence[str] = (),
    is_annual: bool = False,
    emulator_path: Path | None = None,
) -> Verification:
    """See `coupler.api.verify_forecasts`."""
    if output_directory:
        directory.require_replaceable(output_directory, (directory.PAGE, directory.SUMMARY))
    emulator = None
    if emulator_path:
        from coupler.plugins.emulators.store import load

        emulator = load(emulator_path)
    notes: list[str] = []
    pairs = open_hindcasts(forecasts, reference, names, notes)
    if emulator and not any(pair.grids and pair.name == emulator.variable for pair in pairs):
        raise SetupError(
            f"{emulator_path} emulates {emulator.variable}, which is not among the scored fields.",
            "Fit it with --variable, or omit --emulator.",
        )
    skills: dict[Hindcasts, list[LeadSkill]] = {}
    for pair in pairs:
        hindcasts = match_reference_periods(pair, is_annual or bool(emulator), notes)
        baseline = _build_baseline(emulator, hindcasts, reference, notes) if emulator else None
        skills[hindcasts] = compute_skill(hindcasts, bool(output_directory), baseline, notes)
    summaries = {hindcasts: summarize_skill(hindcasts, leads) for hindcasts, leads in skills.items()}
    result = Verification(
        {name: entry for entries in summaries.values() for name, entry in entries.items()},
        [describe_skill(*next(iter(entries.items()))) for entries in summaries.values()],
        list(dict.fromkeys(notes)),
    )
    if output_directory:
        _write_page(output_directory, result, skills, summaries)
        return replace(result, page=output_directory / directory.PAGE)
    return result


def _build_baseline(
    emulator: Emulator, hindcasts: Hindcasts, reference: Sequence[Input], notes: list[str]
) -> Predictor | None:
    from coupler.plugins.verification.emulator_baseline import build_emulator_predictor

    if not hindcasts.grids or hindcasts.name != emulator.variable:
        return None
    first, last = emulator.scaler.first_year, emulator.scaler.last_year
    if any(first <= period.start.year <= last for e in hindcasts.ensembles for period in e.periods):
        notes.append(
            f"The emulator was fitted to the years {first} to {last}, some of which are verified. "
            "If it was fitted to the reference, its skill is overstated."
        )
    return build_emulator_predictor(emulator, reference, hindcasts.grids[0], hindcasts.units)


def _write_page(
    output_directory: Path,
    result: Verification,
    skills: dict[Hindcasts, list[LeadSkill]],
    summaries: dict[Hindcasts, dict[str, Scores]],
) -> None:
    from coupler.plugins.page import Section, write_page
    from coupler.plugins.plotting.style import register_font
    from coupler.plugins.report.executors import start_process_pool
    from coupler.plugins.report.figures import render_figure
    from coupler.plugins.verification import figures

    register_font()
    with directory.create_staging_directory(output_directory) as staging, start_process_pool() as (pool, _):
        pending = {}
        for number, (hindcasts, entries) in enumerate(summaries.items(), 1):
            stem = hindcasts.name if re.fullmatch(r"\w{1,64}", hindcasts.name) else f"variable_{number}"
            specs = [
                figures.build_index_figure(stem, hindcasts.name, entries),
                *figures.iter_map_figures(stem, hindcasts, skills[hindcasts]),
            ]
            pending[hindcasts] = [pool.submit(render_figure, spec, staging) for spec in specs]
        sections = [
            Section(
                hindcasts.name,
                [
                    *(future.result() for future in futures),
                    *(figures.build_table(*item) for item in summaries[hindcasts].items()),
                ],
            )
            for hindcasts, futures in pending.items()
        ]
        subtitle = "Scores follow a cross-validated drift correction by start month and lead."
        sections.append(Section("Notes", result.notes))
        write_page(staging / directory.PAGE, "Seamline verification", result.findings, sections, subtitle)
        summary = {"findings": result.findings, "notes": result.notes, "scores": result.scores}
        directory.publish(staging, output_directory, summary)
