"""Build panels that show the sources' results side by side."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from coupler.plugins.maps import View
from coupler.plugins.plotting.colour_scale import compute_colour_limits
from coupler.plugins.report.comparison import COLOURS, Comparison, Ensemble, Results, average_members
from coupler.plugins.report.formatting import get_difference_units, truncate_label
from coupler.plugins.report.panels import MONTH_AXIS, TIME_AXIS, Axis, Line, LinePanel, MapPanel, SectionPanel
from seamline.fields import Array

DIVERGING_COLORMAPS = ("RdBu_r", "BrBG")
MAX_MONTHLY_POINTS = 240  # longer series are plotted as annual means
_REGIONAL = " (regional)"


def scale_slope(slope: xr.DataArray, per: str = "K", factor: float = 1) -> xr.DataArray:
    """Multiply `slope` by `factor`, and divide its units by the unit `per`."""
    units = f"{get_difference_units(slope.units)} {per}-1"
    return slope.copy(data=factor * slope.to_numpy()).assign_attrs(units=units)


def build_map_row(
    comparison: Comparison, key: str, title: str, results: Results, colormap: str, view: View | None = None
) -> list[MapPanel | SectionPanel]:
    """Build a panel of each source's ensemble mean, on one colour scale."""
    if not (fields := [average_members(members) for members in results.values()]):
        return []
    visible = [_select_visible(field, view) for field in fields]
    limits = (
        (0, 100)
        if fields[0].units == "%" and colormap not in DIVERGING_COLORMAPS
        else compute_colour_limits(visible, colormap in DIVERGING_COLORMAPS)
    )
    row: list[MapPanel | SectionPanel] = []
    for ensemble, field in zip(results, fields, strict=True):
        label = title if len(comparison.ensembles) == 1 else f"{title}\n{truncate_label(ensemble.name)}"
        arguments = (
            ensemble.qualify_key(key),
            label,
            field.assign_attrs(source=ensemble.name),
            colormap,
            limits,
        )
        row.append(SectionPanel(*arguments) if "depth" in field.dims else MapPanel(*arguments, view))
    return row


def _select_visible(field: xr.DataArray, view: View | None) -> Array:
    if view is None:
        return field.to_numpy()
    return field.to_numpy()[view.contains(field["lon"].to_numpy(), field["lat"].to_numpy())]


def share_colour_limits[T: MapPanel | SectionPanel](rows: Sequence[Sequence[T]]) -> list[list[T]]:
    """Give the panels of `rows` that have equal units the widest of their colour limits."""

    def widen_limits(panel: T) -> T:
        lows, highs = zip(
            *(p.limits for row in rows for p in row if p.field.units == panel.field.units), strict=True
        )
        return replace(panel, limits=(min(lows), max(highs)))

    return [[widen_limits(panel) for panel in row] for row in rows]


def _get_years(series: xr.DataArray) -> Array:
    return series["year"].to_numpy() + 0.5 if "year" in series.dims else series["decimal_year"].to_numpy()


def build_line(key: str, ensemble: Ensemble, members: list[xr.DataArray]) -> Line:
    """Build a line against the decimal year. Members are padded with NaN to a common time axis."""
    years = [_get_years(member) for member in members]
    x = np.unique(np.concatenate(years))
    y = np.full((len(members), len(x)), np.nan)
    for row, member_years, member in zip(y, years, members, strict=True):
        row[np.searchsorted(x, member_years)] = member.to_numpy()
    first, name = ensemble.members[0], str(members[0].name)
    is_regional = (name, "area") in first and key.endswith(name) and first.is_regional(name)
    label = ensemble.name + _REGIONAL * is_regional
    return Line(ensemble.qualify_key(key), label, ensemble.colour, x, y)


def build_series_panel(key: str, title: str, results: Results, units: str = "") -> list[LinePanel]:
    """Build a panel against calendar time, or one for each group of sources whose dates are far apart."""
    if all(len(member) < 2 for members in results.values() for member in members):
        return []
    lines = {ensemble: build_line(key, ensemble, members) for ensemble, members in results.items()}
    max_gap = max(1, *(np.ptp(line.x) for line in lines.values()))
    groups: list[list[Ensemble]] = []
    for ensemble in sorted(lines, key=lambda ensemble: lines[ensemble].x[0]):
        if not groups or lines[ensemble].x[0] > max(lines[other].x[-1] for other in groups[-1]) + max_gap:
            groups.append([])
        groups[-1].append(ensemble)
    panels = [
        panel
        for group in groups
        for panel in _build_line_panel(
            title, TIME_AXIS, [lines[e] for e in lines if e in group], results, units
        )
    ]
    return [replace(panel, has_legend=True) for panel in panels] if len(panels) > 1 else panels


def build_cycle_panel(key: str, title: str, results: Results, units: str = "") -> list[LinePanel]:
    """Build at most one panel of the mean ± 2 standard deviations of all years in (year, month) `results`."""
    lines = []
    for ensemble, members in results.items():
        years = np.concatenate(members)
        mean = years.mean(axis=0)
        line = Line(ensemble.qualify_key(key), ensemble.name, ensemble.colour, np.arange(1, 13), mean[None])
        if len(years) > 1:
            spread = 2 * years.std(axis=0, ddof=1)
            line = replace(line, band=(mean - spread, mean + spread))
        lines.append(line)
    return _build_line_panel(title, MONTH_AXIS, lines, results, units) if lines else []


def _build_line_panel(
    title: str, axis: Axis, lines: list[Line], results: Results, units: str
) -> list[LinePanel]:
    ensemble, members = next(iter(results.items()))
    has_legend = len(lines) > 1 or lines[0].label != ensemble.name or ensemble.index > 0
    return [LinePanel(title, axis, Axis("", units or members[0].units), lines, has_legend)]


def overlay_panels(title: str, panels: dict[str, list[LinePanel]]) -> list[LinePanel]:
    """Combine the single-source `panels`, keyed by legend label, into at most one."""
    first = next((found[0] for found in panels.values() if found), None)
    lines = [
        replace(
            panel.lines[0], label=label + _REGIONAL * panel.lines[0].label.endswith(_REGIONAL), colour=colour
        )
        for (label, found), colour in zip(panels.items(), COLOURS, strict=False)
        for panel in found
    ]
    return [replace(first, title=title, lines=lines, has_legend=True)] if first else []
