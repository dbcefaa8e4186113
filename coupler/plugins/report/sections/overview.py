"""One figure that summarizes the first source."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from coupler.plugins.report.comparison import Comparison, average_members
from coupler.plugins.report.derived import get_attributes
from coupler.plugins.report.figures import FigureSpec
from coupler.plugins.report.layout import (
    MAX_MONTHLY_POINTS,
    build_map_row,
    build_series_panel,
    overlay_panels,
)
from coupler.plugins.report.panels import LinePanel
from coupler.plugins.report.sections.ice import iter_concentration_maps
from coupler.plugins.report.series import annual_means


def iter_figures(comparison: Comparison) -> Iterator[FigureSpec]:
    first = comparison.ensembles[0]
    comparison = Comparison([first])

    def build_map(name: str, colormap: str, title: str = "") -> list[Any]:
        title = title or get_attributes(name)["long_name"]
        return build_map_row(comparison, name, title, comparison.get_maps(name), colormap)

    def build_lines(title: str, **keys: tuple[str, str]) -> list[LinePanel]:
        panels = {}
        for label, (name, statistic) in keys.items():
            results = comparison.get_series(name, statistic)
            if results and len(results[first][0]) > MAX_MONTHLY_POINTS:
                results = comparison.get_series(name, statistic, annual_means)
            panels[label] = build_series_panel(f"{statistic}_{name}", title, results)
        return [replace(panel, has_legend=len(keys) > 1) for panel in overlay_panels(title, panels)]

    wind = build_map("uas", "RdBu_r", "Wind (colour: eastward)")
    for northward in map(average_members, comparison.get_maps("vas").values()):
        wind = [replace(p, northward=northward) if p.field.shape == northward.shape else p for p in wind]
    panels = build_map("tos", "magma") or build_map("tas", "magma")
    panels += wind + build_map("pr", "GnBu") + build_map("hfds", "RdBu_r")
    for key, title, results in iter_concentration_maps(comparison):
        panels += build_map_row(comparison, key, title, results, "Blues_r")
    panels += build_lines("Mean temperature", SST=("tos", "global"), air=("tas", "global"))
    panels += build_lines("Sea ice extent", north=("siconc", "northern"), south=("siconc", "southern"))
    panels += build_lines(get_attributes("hfds")["long_name"], mean=("hfds", "global"))
    caption = f"{first.name}, {first.dates}. Grey is land or missing."
    yield FigureSpec("overview", "Overview", caption, panels)
