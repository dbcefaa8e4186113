"""Ocean dynamics: overturning, heat transport, the barotropic flow, the mixed layer and the equatorial Pacific."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import xarray as xr
from matplotlib.ticker import MaxNLocator

from coupler.plugins.report.comparison import Comparison, Transform
from coupler.plugins.report.errors import MIN_YEARS, InsufficientDataError
from coupler.plugins.report.figures import FigureSpec
from coupler.plugins.report.layout import build_map_row, build_series_panel, share_colour_limits
from coupler.plugins.report.member_statistics import MemberStatistics
from coupler.plugins.report.observations.climatology import load_climatology
from coupler.plugins.report.observations.published import TRANSPORTS
from coupler.plugins.report.ocean.fields import DIAGNOSTICS
from coupler.plugins.report.ocean.stratification import SECTION_DEPTH, THERMOCLINE_TEMPERATURE
from coupler.plugins.report.ocean.transports import RAPID_LATITUDE
from coupler.plugins.report.panels import LATITUDE_AXIS, Axis, Line, LinePanel, MapPanel, SectionPanel
from coupler.plugins.report.sections.stability import get_annual_or_monthly

_OBSERVED_COLOUR = "0.15"
_CONTOUR_COUNT = 8
_MAX_GYRE = 60  # Sv; the limit of the colour scale, which the circumpolar current would otherwise set


def iter_figures(comparison: Comparison) -> Iterator[FigureSpec]:
    rows = [
        _add_contours(_build_row(comparison, name, "RdBu_r", _mask_sea_floor))
        for name in ("overturning", "atlantic_overturning")
    ]
    caption = (
        "Time means, summed along grid rows and from the sea floor up. Around a positive cell, water flows north "
        "above and south below. The notes on the sources say which variables and cell thicknesses are used."
    )
    yield FigureSpec.from_rows("overturning", "Overturning", caption, share_colour_limits(rows), columns=2)

    panels = [panel for name in TRANSPORTS for panel in _build_transport_panels(comparison, name)]
    caption = (
        f"Annual means, or monthly means with fewer than {MIN_YEARS} complete years. The overturning is the maximum "
        "over depth. The scorecard gives the sources of the observed means."
    )
    yield FigureSpec("transports", "Transports", caption, panels, aspect=0.65)

    panels = [
        panel
        for name in ("heat_transport", "atlantic_heat_transport")
        for panel in _build_profile(comparison, name)
    ]
    caption = "Time means across grid rows, relative to 0 °C."
    yield FigureSpec("heat_transport", "Meridional heat transport", caption, panels, columns=2, share_y=True)

    row = _add_contours(_build_row(comparison, "barotropic_streamfunction", "RdBu_r"))
    rows = [[replace(panel, limits=tuple(np.clip(panel.limits, -_MAX_GYRE, _MAX_GYRE))) for panel in row]]
    caption = (
        "Time mean. The flow runs clockwise around maxima. It is zero on South America or, on a grid without "
        "Drake Passage, at the southern boundary."
    )
    yield FigureSpec.from_rows(
        "barotropic_streamfunction", "Barotropic streamfunction", caption, rows, columns=1
    )

    yield _build_mixed_layer_figure(comparison)
    yield _build_equatorial_figure(comparison)


def _keep_field(field: xr.DataArray) -> xr.DataArray:
    return field


def _build_row(
    comparison: Comparison, name: str, colormap: str, transform: Transform = _keep_field
) -> list[MapPanel | SectionPanel]:
    title = DIAGNOSTICS[name].long_name
    return build_map_row(
        comparison, name, title, comparison.get_maps(name, "mean", transform, title), colormap
    )


def _add_contours(row: Sequence[MapPanel | SectionPanel]) -> list[MapPanel | SectionPanel]:
    """Add isolines at round values over the range of all panels."""
    extreme = max((float(abs(panel.field).fillna(0).max()) for panel in row), default=0)
    levels = MaxNLocator(2 * _CONTOUR_COUNT, steps=[1, 2, 2.5, 5, 10], symmetric=True).tick_values(
        -extreme, extreme
    )
    return [
        replace(panel, contours=[level for level in levels if abs(level) > 1e-6 * extreme]) for panel in row
    ]


def _mask_sea_floor(streamfunction: xr.DataArray) -> xr.DataArray:
    """Mask the depths below the first interface from which the streamfunction is 0 to the bottom."""
    has_flow = np.logical_or.accumulate(streamfunction.to_numpy()[::-1] != 0)[::-1]
    return streamfunction.where(np.r_[has_flow[:1], has_flow[:-1]])


def _build_transport_panels(comparison: Comparison, name: str) -> Iterator[LinePanel]:
    observation = TRANSPORTS[name]
    results = get_annual_or_monthly(comparison, observation.label, MemberStatistics.get_series, name)
    for index, panel in enumerate(build_series_panel(name, observation.label, results)):
        years = np.concatenate([line.x for line in panel.lines])
        x, y = np.array([years.min(), years.max()]), np.full((1, 2), observation.value, float)
        observed = Line(f"{name}_observed_{index}", "observed mean", _OBSERVED_COLOUR, x, y, style="--")
        yield replace(panel, lines=[*panel.lines, observed], has_legend=True)


def _build_profile(comparison: Comparison, name: str) -> list[LinePanel]:
    title = DIAGNOSTICS[name].long_name
    lines = [
        Line(
            ensemble.qualify_key(name),
            ensemble.name,
            ensemble.colour,
            members[0]["lat"].to_numpy(),
            np.array(members),
        )
        for ensemble, members in comparison.get_maps(name, label=title).items()
    ]
    if lines and name == "atlantic_heat_transport":
        x, y = np.array([RAPID_LATITUDE]), np.array([[TRANSPORTS["amoc_heat_transport"].value]])
        lines.append(Line("observed", "RAPID", _OBSERVED_COLOUR, x, y, style=""))
    return [LinePanel(title, LATITUDE_AXIS, Axis("", "PW"), lines, len(lines) > 1)] if lines else []


def _get_winter_mixed_layer(member: MemberStatistics) -> xr.DataArray:
    if any(("mlotst", f"month_{month}") not in member for month in (3, 9)):
        raise InsufficientDataError("monthly means of March and September")
    march = member.get_map("mlotst", "month_3")
    return march.where(march["lat"] >= 0, member.get_map("mlotst", "month_9").to_numpy())


def _build_mixed_layer_figure(comparison: Comparison) -> FigureSpec:
    rows = [_build_row(comparison, "mlotst", "YlGnBu")]
    winter = comparison.apply(_get_winter_mixed_layer, label="Winter mixed-layer depth" * bool(rows[0]))
    rows.append(
        build_map_row(comparison, "mlotst_winter", "Mixed-layer depth in late winter", winter, "YlGnBu")
    )
    caption = "The notes on the sources give the criterion."
    caption += " Late winter is March in the north and September in the south." * bool(winter)
    return FigureSpec.from_rows("mixed_layer", "Mixed layer", caption, share_colour_limits(rows), columns=2)


def _extend_to_surface(section: xr.DataArray) -> xr.DataArray:
    """Repeat the top level at 0 m, so that the figure has no gap there."""
    return section.reindex(depth=np.union1d(0, section["depth"]), method="nearest")


def _build_equatorial_figure(comparison: Comparison) -> FigureSpec:
    row = _build_row(comparison, "equatorial_temperature", "RdYlBu_r", _extend_to_surface)
    observed = load_climatology("equatorial_temperature")
    if row:
        row.append(replace(row[0], key="observed", title=f"Annual mean of {observed.source}", field=observed))
    panels = [
        replace(panel, limits=(8, 30), contours=(THERMOCLINE_TEMPERATURE,), max_depth=SECTION_DEPTH)
        for panel in row
        if isinstance(panel, SectionPanel)
    ]
    caption = f"Time mean over 2°S-2°N, with the {THERMOCLINE_TEMPERATURE} °C isotherm."
    return FigureSpec("equatorial_pacific", "Equatorial Pacific", caption, panels, columns=2)
