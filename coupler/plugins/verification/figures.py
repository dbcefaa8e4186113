"""The tables and figures of the page."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from coupler.plugins.page import Table
from coupler.plugins.plotting.colour_scale import compute_colour_limits
from coupler.plugins.report.figures import FigureSpec
from coupler.plugins.report.formatting import format_number, format_units, get_difference_units
from coupler.plugins.report.panels import Axis, Line, LinePanel, MapPanel
from coupler.plugins.sources import HorizontalGrid
from coupler.plugins.verification.hindcasts import Hindcasts
from coupler.plugins.verification.scores import SCORES
from coupler.plugins.verification.skill import LeadSkill
from coupler.plugins.verification.summary import Scores, get_values
from seamline.fields import Array

_LABELS = {"acc": "ACC", "rmse": "RMSE", "crps": "CRPS", "spread": "Spread"}
_COLOURS = {"forecast": "#1259a5", "persistence": "#d55e00", "climatology": "#555555", "emulator": "#009e73"}
_MAX_TABLE_ROWS = 12


def build_table(name: str, summary: Scores) -> Table:
    def format_value(value: float | None) -> str:
        return "" if value is None else format_number(value)

    baselines, lead_count, rows = [key for key in _COLOURS if key in summary], len(summary["lead"]), []
    for index in np.unique(np.linspace(0, lead_count - 1, _MAX_TABLE_ROWS).round().astype(int)).tolist():
        row = [f"{summary['lead'][index]:g}", str(summary["start_count"][index])]
        for score in SCORES:
            low, high = map(format_value, summary[f"{score}_interval"][index])
            row.append(format_value(summary[score][index]) + (f" ({low} to {high})" if low else ""))
        rows.append(row + [format_value(summary[baseline]["rmse"][index]) for baseline in baselines])
    header = [
        f"Lead ({summary['lead_units']})",
        "Starts",
        *_LABELS.values(),
        *(f"RMSE, {b}" for b in baselines),
    ]
    return Table(f"{name}{', in ' * bool(summary['units'])}{format_units(summary['units'])}", header, rows)


def build_index_figure(stem: str, title: str, summaries: dict[str, Scores]) -> FigureSpec:
    panels = []
    for row, (name, summary) in enumerate(summaries.items()):
        for score, label in _LABELS.items():
            lines = []
            for predictor in (key for key in _COLOURS if key == "forecast" or key in summary):
                values, interval = (
                    get_values(summary, predictor, key) for key in (score, f"{score}_interval")
                )
                if np.isfinite(values).any():
                    key, leads, colour = (
                        f"{score}_{predictor}_{row}",
                        np.array(summary["lead"]),
                        _COLOURS[predictor],
                    )
                    lines.append(
                        Line(key, predictor, colour, leads, values[None], (interval[:, 0], interval[:, 1]))
                    )
            x, y = Axis("lead", summary["lead_units"]), Axis("", "1" if score == "acc" else summary["units"])
            panels.append(LinePanel(f"{label}, {name}", x, y, lines) if lines else None)
    caption = (
        "Scores by lead. Shading is the 95 % confidence interval, from a block bootstrap over the starts."
    )
    return FigureSpec(f"{stem}_scores", title, caption, panels, len(_LABELS), aspect=0.8)


def iter_map_figures(stem: str, hindcasts: Hindcasts, skills: list[LeadSkill]) -> Iterator[FigureSpec]:
    if not (hindcasts.grids and (skills := [skill for skill in skills if skill.columns.has_maps])):
        return
    grid, units = hindcasts.grids[0], get_difference_units(hindcasts.units)
    rows = [("forecast", score) for score in SCORES]
    rows += [(predictor, "rmse") for predictor in _COLOURS if predictor != "forecast"]
    maps = {
        (predictor, score, skill): _scatter_cells(skill, predictor, score, grid)
        for predictor, score in rows
        for skill in skills
        if predictor in skill.scores
    }
    errors = [values[0] for (_, score, _), values in maps.items() if score == "rmse"]
    limits = 0.0, compute_colour_limits(errors, centred=False)[1]
    coordinates = {"lon": (("y", "x"), grid.lon), "lat": (("y", "x"), grid.lat)}

    def build_panel(predictor: str, score: str, skill: LeadSkill) -> MapPanel | None:
        if (values := maps.get((predictor, score, skill))) is None or not np.isfinite(values[0]).any():
            return None
        key = f"{score}_{predictor}_{skills.index(skill)}"
        title = f"{_LABELS[score]}, {predictor}, lead {skill.lead:g}"
        field = xr.DataArray(
            values[0], coordinates, ("y", "x"), attrs={"units": "1" if score == "acc" else units}
        )
        if score != "acc":
            return MapPanel(key, title, field, "YlOrBr", limits)
        is_insignificant = (values[1] <= 0) & (values[2] >= 0)
        hatched = field.copy(data=is_insignificant).rename("insignificant")
        return MapPanel(key, title, field, "RdBu_r", (-1, 1), hatched=hatched)

    panel_rows = [[build_panel(*row, skill) for skill in skills] for row in rows]
    panels = [panel for row in panel_rows if any(row) for panel in row]
    caption = (
        f"Leads are in {hindcasts.lead_units}. The ACC is hatched where its 95 % interval includes zero."
    )
    yield FigureSpec(
        f"{stem}_maps", f"{hindcasts.name}: maps", caption, panels, len(skills) if len(skills) > 1 else 3
    )


def _scatter_cells(skill: LeadSkill, predictor: str, score: str, grid: HorizontalGrid) -> Array:
    """Return a score and its interval, shape (3, y, x)."""
    values = np.full((3, grid.area.size), np.nan, np.float32)
    values[:, skill.columns.cells] = skill.scores[predictor][score][:, len(skill.columns.regions) :]
    return values.reshape(3, *grid.area.shape)
