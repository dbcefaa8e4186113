"""Time-mean maps, and the seasonal cycle and interannual spread by latitude band."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from coupler.plugins.report.accumulate import LATITUDE_BANDS, SEASONAL_FIELDS
from coupler.plugins.report.comparison import Comparison, compute_bias_and_rms
from coupler.plugins.report.derived import FLUXES, get_attributes
from coupler.plugins.report.errors import MIN_YEARS
from coupler.plugins.report.figures import FigureSpec
from coupler.plugins.report.formatting import format_bias, format_units, get_difference_units, truncate_label
from coupler.plugins.report.layout import DIVERGING_COLORMAPS, build_cycle_panel, build_line, build_map_row
from coupler.plugins.report.panels import DistributionPanel, Panel
from coupler.plugins.report.series import annual_means, seasonal_cycle

STATE_COLORMAPS = {
    "pr": "GnBu",
    "tas": "magma",
    "tos": "magma",
    "zos": "viridis",
    "sos": "viridis",
    "prw": "GnBu",
}
_SHORT_TITLES = {"tos": "SST", "tauuo": "Eastward stress"}
_FLUX_COLORMAPS = {"rsntds": "inferno", "rlntds": "viridis", "hflso": "viridis", "wfo": "BrBG"}


def iter_mean_figures(comparison: Comparison) -> Iterator[FigureSpec]:
    caption = f"Ensemble means of {'; '.join(f'{e.name} over {e.dates}' for e in comparison.ensembles)}."
    if any(ensemble.is_reference for ensemble in comparison.ensembles):
        caption += (
            " Differences cover only the months in their titles, on the finer grid, by nearest neighbour."
        )
    rows = [_build_mean_row(comparison, *item) for item in STATE_COLORMAPS.items()]
    yield FigureSpec.from_rows("mean_state", "Mean state", caption, rows)
    rows = [_build_mean_row(comparison, name, _FLUX_COLORMAPS.get(name, "RdBu_r")) for name in FLUXES]
    if comparison.get_maps("rtmt"):
        rows.append(_build_mean_row(comparison, "rtmt", "RdBu_r"))
    yield FigureSpec.from_rows("mean_fluxes", "Mean fluxes", f"Positive downward. {caption}", rows)


def _build_mean_row(comparison: Comparison, name: str, colormap: str) -> list[Panel]:
    """Build the panels of the means, their differences from the reference, and the ensemble spread."""
    title, units = get_attributes(name)["long_name"], get_difference_units(get_attributes(name)["units"])
    means, differences = (
        comparison.get_maps(name, label=f"mean map of {name}"),
        comparison.compute_differences(name),
    )
    row: list[Panel] = [*build_map_row(comparison, name, title, means, colormap)]
    diverging = colormap if colormap in DIVERGING_COLORMAPS else "RdBu_r"
    panels = build_map_row(comparison, f"{name}_difference", "", differences, diverging)
    for ensemble, panel in zip(differences, panels, strict=True):
        bias, rms = format_bias(*compute_bias_and_rms(panel.field))
        period = truncate_label(ensemble.reference_periods[name], 54)
        title = f"{truncate_label(ensemble.name, 24)} minus reference\n{period}\nbias {bias}, RMS {rms}"
        row.append(replace(panel, title=f"{title} {format_units(units)}"))
    spreads = {
        ensemble: [members[0].copy(data=np.std(members, axis=0, ddof=1)).assign_attrs(units=units)]
        for ensemble, members in means.items()
        if len(members) > 1
    }
    return [
        *row,
        *build_map_row(comparison, f"{name}_spread", "Ensemble standard deviation", spreads, "viridis"),
    ]


def iter_seasonal_figures(comparison: Comparison) -> Iterator[FigureSpec]:
    cycles: list[Panel] = []
    spreads: list[Panel] = []
    for band, latitudes in LATITUDE_BANDS.items():
        for name in SEASONAL_FIELDS:
            title, units = (
                f"{_SHORT_TITLES.get(name) or get_attributes(name)['long_name']}\n{latitudes}",
                get_attributes(name)["units"],
            )
            results = comparison.get_series(name, band, seasonal_cycle, f"seasonal cycle of {name}")
            cycles += build_cycle_panel(f"{name}_{band}", title, results, get_difference_units(units))
            label = f"interannual spread of {name}"
            if results := comparison.get_series(name, band, lambda x: annual_means(x, MIN_YEARS), label):
                lines = [build_line(f"{name}_{band}", *result) for result in results.items()]
                spreads.append(DistributionPanel(title, units, lines))
    caption = "Monthly minus annual means over the ocean. Shading is ± 2 interannual standard deviations."
    column_count = 4 if len(cycles) == 12 else 3
    yield FigureSpec("seasonal_cycle", "Seasonal cycle", caption, cycles, column_count, 0.7, share_y=True)
    caption = "Annual means over the ocean, of all members, with their interquartile range (bar) and median (white)."
    yield FigureSpec(
        "interannual_spread", "Interannual spread", caption, spreads, 4 if len(spreads) == 12 else 3, 0.7
    )
