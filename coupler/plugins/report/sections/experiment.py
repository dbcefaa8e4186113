"""Experiment minus control: maps, sections and series, with their significance."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from coupler.plugins.maps import ANTARCTIC, ARCTIC, View
from coupler.plugins.page import Table
from coupler.plugins.report.comparison import Comparison, Ensemble
from coupler.plugins.report.derived import FLUXES
from coupler.plugins.report.figures import FigureSpec
from coupler.plugins.report.formatting import format_estimate, format_units, get_difference_units
from coupler.plugins.report.layout import build_map_row, build_series_panel, share_colour_limits
from coupler.plugins.report.panels import LinePanel, MapPanel, SectionPanel
from coupler.plugins.report.response import (
    SIGNIFICANCE_LEVEL,
    SeriesResponse,
    compute_map_responses,
    compute_series_responses,
    find_significant_cells,
)
from coupler.plugins.report.sections.ice import ICE_SERIES
from coupler.plugins.report.summary import SERIES, Summary
from coupler.plugins.report.variability import MIN_NOISE_YEARS

type Responses = dict[str, dict[Ensemble, SeriesResponse]]  # by key of `SERIES`

_STATE_MAPS = ("tos", "tas", "pr", "prw", "sos", "zos", "mlotst", "barotropic_streamfunction")
_FLUX_MAPS = ("hfds", "rtmt", "wfo", "tauuo")
_SECTIONS = ("atlantic_overturning", "overturning", "equatorial_temperature")
_WATER_FIELDS = ("pr", "prw", "wfo")
_HEADLINE_SERIES = ("amoc", "tos", "tas", "ice_volume")  # first in the figure, and named in the findings
_TITLES = {f"ice_{key}": title for key, (_, _, title) in ICE_SERIES.items()}
_TEST_REQUIREMENT = f"a complete year, and {MIN_NOISE_YEARS} complete years of the control"


def compute_responses(comparison: Comparison) -> Responses:
    if not (control := comparison.control):
        return {}
    keys = [key for key in dict.fromkeys((*_HEADLINE_SERIES, *SERIES)) if key in SERIES]
    responses = {key: found for key in keys if (found := compute_series_responses(comparison, SERIES[key]))}
    for ensemble in comparison.ensembles[: control.index]:
        if not (own := [found[ensemble] for found in responses.values() if ensemble in found]):
            comparison.record_skipped(
                ensemble, "differences from the control", "a variable and a calendar month in common"
            )
        elif all(np.isnan(response.mean.margin) for response in own):
            comparison.record_skipped(ensemble, "significance of the differences", _TEST_REQUIREMENT)
    return responses


def iter_blocks(comparison: Comparison, responses: Responses) -> Iterator[FigureSpec | Table]:
    if not (control := comparison.control):
        return
    names = ", ".join(ensemble.name for ensemble in comparison.ensembles[: control.index])
    subject = f"{names} minus {control.name}"
    for name, title, is_flux in (
        ("control_series", "Response in time", False),
        ("control_flux_series", "Response of the fluxes in time", True),
    ):
        panels = [
            panel
            for key, found in responses.items()
            if (key in (*FLUXES, "rtmt")) == is_flux
            for panel in _build_series_panels(key, found)
        ]
        caption = f"{subject}.{' Positive downward.' * is_flux}"
        if any(line.band for panel in panels for line in panel.lines):
            caption += (
                " The shading holds 95 % of the annual differences that the control's variability would give."
            )
        yield FigureSpec(name, title, caption, panels)

    for name, title, column_count, rows in (
        ("control_sections", "Response at depth", 2, [_build_map_row(comparison, key) for key in _SECTIONS]),
        (
            "control_maps",
            "Response at the surface",
            3,
            [_build_map_row(comparison, key) for key in _STATE_MAPS],
        ),
        (
            "control_flux_maps",
            "Response of the downward fluxes",
            2,
            [_build_map_row(comparison, key) for key in _FLUX_MAPS],
        ),
        (
            "control_ice",
            "Response of the sea ice",
            4,
            share_colour_limits([_build_map_row(comparison, "siconc", view) for view in (ARCTIC, ANTARCTIC)]),
        ),
    ):
        periods = dict.fromkeys(panel.field.period for row in rows for panel in row)
        caption = f"{subject}, over {'; '.join(periods)}. "
        if any(panel.hatched is not None for row in rows for panel in row):
            caption += "Hatched differences are not significant"
            caption += f" at a false discovery rate of {100 * SIGNIFICANCE_LEVEL:g} %."
        else:
            caption += f"Significance is not tested: that requires {_TEST_REQUIREMENT}."
        yield FigureSpec.from_rows(name, title, caption, rows, column_count)

    for ensemble in comparison.ensembles[: control.index]:
        entries = _summarize_series(ensemble, responses).values()
        table_rows = [
            [
                entry["long_name"],
                entry["period"],
                format_units(entry["units"]),
                _format_difference(entry),
                _format_p_value(entry),
            ]
            for entry in entries
        ]
        if table_rows:
            header = ["Quantity", "Period", "Units", "Mean difference", "p"]
            yield Table(f"{ensemble.name} minus {control.name}.", header, table_rows, text_columns=3)


def _build_map_row(
    comparison: Comparison, name: str, view: View | None = None
) -> list[MapPanel | SectionPanel]:
    if not (responses := compute_map_responses(comparison, name)):
        return []
    fields = {
        ensemble: [r.difference.assign_attrs(period=r.match.description)] for ensemble, r in responses.items()
    }
    title, key = next(iter(fields.values()))[0].long_name, name
    if view:
        hemisphere = "north" if view.pole > 0 else "south"
        title, key = f"{title}, {hemisphere}", f"{key}_{hemisphere}"
    colormap = "BrBG" if name in _WATER_FIELDS else "RdBu_r"
    row = build_map_row(Comparison(list(responses)), key, title, fields, colormap, view)
    for index, response in enumerate(responses.values()):
        if (p_values := response.p_values) is not None:
            hatched = response.difference.copy(data=np.isfinite(p_values) & ~find_significant_cells(p_values))
            attributes = {"long_name": "1 where the difference is not significant", "units": "1"}
            row[index] = replace(row[index], hatched=hatched.rename("insignificant").assign_attrs(attributes))
    return row


def _get_title(key: str, response: SeriesResponse) -> str:
    return _TITLES.get(key, response.attributes["long_name"])


def _build_series_panels(key: str, responses: dict[Ensemble, SeriesResponse]) -> list[LinePanel]:
    results = {ensemble: response.members for ensemble, response in responses.items() if response.members}
    null_ranges = {
        e.qualify_key(key): r.null_range
        for e, r in responses.items()
        if r.members and "year" in r.members[0].dims
    }
    panels = []
    for panel in build_series_panel(key, _get_title(key, next(iter(responses.values()))), results):
        lines = [
            replace(line, band=(np.full(len(line.x), -width), np.full(len(line.x), width)))
            if np.isfinite(width := null_ranges.get(line.key, np.nan))
            else line
            for line in panel.lines
        ]
        panels.append(replace(panel, lines=lines, marks_zero=True))
    return panels


def _summarize_series(ensemble: Ensemble, responses: Responses) -> dict[str, Summary]:
    entries = {}
    for key, found in responses.items():
        if response := found.get(ensemble):
            values = {
                "difference": response.mean.value,
                "difference_margin": response.mean.margin,
                "p_value": response.p_value,
            }
            entries[key] = {name: value for name, value in values.items() if np.isfinite(value)} | {
                "long_name": _get_title(key, response),
                "units": get_difference_units(response.attributes["units"]),
                "period": response.match.description,
            }
    return entries


def summarize(comparison: Comparison, ensemble: Ensemble, responses: Responses) -> Summary:
    """Return the key `control` of an experiment's summary, or nothing for another source."""
    if not (control := comparison.control) or ensemble.index >= control.index:
        return {}
    return {"control": {"name": control.name, **_summarize_series(ensemble, responses)}}


def _format_difference(entry: Summary) -> str:
    return format_estimate(entry["difference"], entry.get("difference_margin"), "+")


def _format_p_value(entry: Summary) -> str:
    return (
        "" if "p_value" not in entry else "< 0.001" if entry["p_value"] < 0.001 else f"{entry['p_value']:.2g}"
    )


def describe_response(summary: Summary) -> Iterator[str]:
    """Yield the finding for a summary that has the key `control`."""
    control = summary.get("control", {})
    if entries := [control[key] for key in _HEADLINE_SERIES if key in control]:
        clauses = []
        for entry in entries:
            notes = [entry["period"]] * (entry["period"] != entries[0]["period"])
            if "p_value" in entry:
                notes.append("significant" if entry["p_value"] < SIGNIFICANCE_LEVEL else "not significant")
            clause = f"{entry['long_name']} {_format_difference(entry)} {format_units(entry['units'])}"
            clauses.append(clause + f" ({', '.join(notes)})" * bool(notes))
        untested = f" Significance requires {_TEST_REQUIREMENT}." * all(
            "difference_margin" not in e for e in entries
        )
        yield f"{summary['name']} minus {control['name']}, over {entries[0]['period']}: {'; '.join(clauses)}.{untested}"
