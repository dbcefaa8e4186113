"""Sea ice: concentration, extent, volume, and the sensible heat flux over it."""

import calendar
from collections.abc import Iterator, Sequence
from itertools import batched

import numpy as np
import xarray as xr

from coupler.plugins.maps import ANTARCTIC, ARCTIC
from coupler.plugins.report.comparison import Comparison, Results, regrid_nearest
from coupler.plugins.report.errors import InsufficientDataError
from coupler.plugins.report.figures import FigureSpec
from coupler.plugins.report.layout import (
    build_cycle_panel,
    build_map_row,
    build_series_panel,
    share_colour_limits,
)
from coupler.plugins.report.member_statistics import MemberStatistics
from coupler.plugins.report.panels import Axis, Line, LinePanel, Panel
from coupler.plugins.report.reductions import ICE_EDGE
from coupler.plugins.report.sections.stability import get_annual_or_monthly
from coupler.plugins.report.series import unstack_months

_POLAR_VIEWS = {"north": ARCTIC, "south": ANTARCTIC}
ICE_SERIES = {
    f"{measure}_{hemisphere}": (name, f"{hemisphere}ern", f"Sea ice {measure}, {hemisphere}")
    for measure, name in (("extent", "siconc"), ("volume", "sivol"))
    for hemisphere in _POLAR_VIEWS
}


def iter_concentration_maps(comparison: Comparison) -> Iterator[tuple[str, str, Results]]:
    """Yield key, title and maps for the available months nearest to March and September, or else for the time mean."""
    members = [member for ensemble in comparison.ensembles for member in ensemble.members]
    available = ([m for m in range(1, 13) if ("siconc", f"month_{m}") in member] for member in members)
    if not (months := next(filter(None, available), [])):
        yield "siconc", "Sea ice, mean", comparison.get_maps("siconc", label="maps of sea ice")
    for month in dict.fromkeys(min(months, key=lambda m: abs(m - target)) for target in (3, 9) if months):
        name = calendar.month_name[month]
        yield f"siconc_{name.lower()}", f"Sea ice, {name}", comparison.get_maps("siconc", f"month_{month}")


def iter_figures(comparison: Comparison) -> Iterator[FigureSpec]:
    rows = [
        build_map_row(comparison, f"{key}_{hemisphere}", title, results, "Blues_r", view)
        for hemisphere, view in _POLAR_VIEWS.items()
        for key, title, results in iter_concentration_maps(comparison)
    ]
    yield FigureSpec.from_rows(
        "ice_cover",
        "Sea ice concentration",
        "Mean of all years, poleward of 45°, with circles at 60° and 75°.",
        rows,
        4,
        1,
    )

    series: list[Panel] = []
    cycles: list[Panel] = []
    for key, (name, hemisphere, title) in ICE_SERIES.items():
        label = f"ice {key.split('_')[0]}"
        results = get_annual_or_monthly(comparison, label, MemberStatistics.get_series, name, hemisphere)
        series += build_series_panel(key, title, results)
        results = comparison.get_series(name, hemisphere, unstack_months, f"annual cycle of {label}")
        if any(
            len(years) > 1 for members in results.values() for years in members
        ):  # one year repeats the series
            cycles += build_cycle_panel(key, title, results)
    caption = f"Extent is the area of the cells whose mean concentration exceeds {ICE_EDGE} %."
    yield FigureSpec("ice_series", "Sea ice by hemisphere", caption, series, 2, 0.35, share_y=True)
    caption = "Shading is ± 2 interannual standard deviations."
    yield FigureSpec("ice_cycle", "Annual cycle of sea ice", caption, cycles, 2, 0.35, share_y=True)

    if pairs := comparison.apply(_get_contrast_and_flux, label="sensible heat over ice"):
        yield _build_sensible_heat_figure(comparison, pairs)


def _select_over_ice(member: MemberStatistics, name: str) -> xr.DataArray:
    """Return the first month of the field `name` on the grid of `siconc`, with NaN outside the ice edge."""
    ice, field = member.get_map("siconc", "first"), member.get_map(name, "first")
    if not (has_ice := ice.to_numpy() > ICE_EDGE).any():
        raise InsufficientDataError("sea ice in the first month")
    values = field if np.array_equal(field["lat"], ice["lat"], equal_nan=True) else regrid_nearest(field, ice)
    return ice.copy(data=np.where(has_ice, values, np.nan)).assign_attrs(field.attrs)


def _get_contrast_and_flux(member: MemberStatistics) -> list[xr.DataArray]:
    air, surface, flux = (_select_over_ice(member, name) for name in ("tas", "sitemptop", "siflsenstop"))
    return [(air - surface).assign_attrs(units="K", long_name="Air minus ice temperature"), flux]


def _get_atmosphere_flux(member: MemberStatistics) -> xr.DataArray:
    upward = _select_over_ice(member, "hfss")
    return upward.copy(data=-upward.to_numpy()).assign_attrs(long_name="Downward sensible heat flux")


def _build_sensible_heat_figure(comparison: Comparison, pairs: Results[list[xr.DataArray]]) -> FigureSpec:
    native = {ensemble: members[:1] for ensemble, members in comparison.apply(_get_atmosphere_flux).items()}
    fields = {
        "air_less_ice": ("Air minus ice temperature", {e: members[0][:1] for e, members in pairs.items()}),
        "siflsenstop": ("Sensible heat flux into ice", {e: members[0][1:] for e, members in pairs.items()}),
        "own": ("Atmosphere model's flux", native),
    }
    map_rows = share_colour_limits(
        [
            build_map_row(comparison, f"{key}_{hemisphere}", *field, "RdBu_r", view)
            for hemisphere, view in _POLAR_VIEWS.items()
            for key, field in fields.items()
        ]
    )
    rows: list[Sequence[Panel]] = []
    for (hemisphere, view), maps in zip(
        _POLAR_VIEWS.items(), batched(map_rows, len(fields), strict=True), strict=True
    ):
        rows += maps
        lines = []
        for ensemble, ((contrast, flux), *_) in pairs.items():
            x, y, key = contrast.to_numpy(), flux.to_numpy(), ensemble.qualify_key(f"cells_{hemisphere}")
            valid = np.isfinite(x + y) & (view.pole * contrast["lat"].to_numpy() > 0)
            lines.append(Line(key, ensemble.name, ensemble.colour, x[valid], y[valid][None], style=""))
        axes = Axis("air minus ice", "K"), Axis("sensible heat flux", "W m-2")
        rows.append([LinePanel(f"Each cell, {hemisphere}", *axes, lines, has_legend=len(lines) > 1)])
    caption = (
        f"The first month of the first member, where the concentration exceeds {ICE_EDGE} %. Positive downward. "
        "The atmosphere model's flux is a grid-cell mean, including leads. Grey is land or open water."
    )
    hemisphere_panel_count = sum(map(len, rows)) // len(_POLAR_VIEWS)
    column_count = hemisphere_panel_count if hemisphere_panel_count <= 5 else 4
    return FigureSpec.from_rows("ice_sensible_heat", "Sensible heat over ice", caption, rows, column_count, 1)
