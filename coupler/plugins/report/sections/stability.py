"""Global time series, spin-up and drift, at the surface and at depth."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import xarray as xr

from coupler.plugins.report.accumulate import DRIFT_FIELDS
from coupler.plugins.report.comparison import Comparison, Results
from coupler.plugins.report.derived import HEAT_FLUXES, get_attributes
from coupler.plugins.report.errors import MIN_YEARS
from coupler.plugins.report.figures import FigureSpec
from coupler.plugins.report.formatting import get_difference_units, truncate_label
from coupler.plugins.report.interior import DEPTH_BANDS
from coupler.plugins.report.layout import build_map_row, build_series_panel, overlay_panels, scale_slope
from coupler.plugins.report.member_statistics import MemberStatistics
from coupler.plugins.report.series import annual_means, subtract_first_year

_SPIN_UP_YEARS = 5


def get_ice_volume(member: MemberStatistics) -> xr.DataArray:
    north = member.get_series("sivol", "northern")
    return north.copy(data=north.to_numpy() + member.get_series("sivol", "southern").to_numpy())


def get_annual_or_monthly(
    comparison: Comparison, label: str, get: Callable[..., xr.DataArray], *arguments: str
) -> Results:
    """Return the annual means of `get(member, *arguments)`, or the monthly series if any source is too short."""
    monthly = comparison.apply(get, *arguments, label=label)
    annual = comparison.apply(lambda member: annual_means(get(member, *arguments), MIN_YEARS))
    return annual if len(annual) == len(monthly) else monthly


def _get_title(name: str) -> str:
    return get_attributes(name)["long_name"]


def _select_spin_up(series: xr.DataArray) -> xr.DataArray:
    return series[series["decimal_year"].to_numpy() < series["start_year"].to_numpy()[0] + _SPIN_UP_YEARS]


def iter_series_figures(comparison: Comparison) -> Iterator[FigureSpec]:
    has_members = any(len(ensemble.members) > 1 for ensemble in comparison.ensembles)
    legend = " Thin lines are members, and the bold line is the ensemble mean." * has_members
    panels = []
    optional = [name for name in ("prw", "rtmt") if comparison.get_series(name)]
    for name in ("tos", "tas", "sivol", "zos", "hfds", "sos", *optional):
        getter: tuple[Any, ...] = (
            (get_ice_volume,) if name == "sivol" else (MemberStatistics.get_series, name)
        )
        results = get_annual_or_monthly(comparison, f"series of {name}", *getter)
        panels += build_series_panel(name, "Sea ice volume" if name == "sivol" else _get_title(name), results)
        for ensemble, members in results.items():
            if max(map(len, members)) < 2:
                comparison.record_skipped(ensemble, "all time series", "more than one month or record")
    caption = f"Annual means, or monthly means with fewer than {MIN_YEARS} complete years.{legend}"
    yield FigureSpec("global_series", "Global time series", caption, panels)

    panels = []
    for name in ("tos", "hflso", "pr", "prw"):
        results = comparison.get_series(name, "global", _select_spin_up, f"spin-up of {name}")
        panels += build_series_panel(name, _get_title(name), results)
    caption = f"Global means of up to the first {_SPIN_UP_YEARS} years. Fluxes are positive downward."
    yield FigureSpec("spin_up", "Spin-up", caption, panels, *((3, 0.55) if len(panels) == 3 else (2, 0.4)))

    panels = []
    for name in ("tas", "tos", *HEAT_FLUXES):
        region = "ice_free" if name in HEAT_FLUXES else "global"
        results = comparison.get_series(name, region, subtract_first_year, f"change in {name}")
        units = get_difference_units(get_attributes(name)["units"])
        panels += build_series_panel(name, _get_title(name), results, units)
    caption = (
        f"Annual means. Fluxes are positive downward, over cells with under 1 % of ice in the month.{legend}"
    )
    yield FigureSpec("changes", "Change from the first year", caption, panels, share_y=True)


def iter_drift_figures(comparison: Comparison) -> Iterator[FigureSpec]:
    per_decade = partial(scale_slope, per="decade", factor=10)
    for key, title, statistic, label, names in (
        ("drift_maps", "Drift", "drift", "drift map", DRIFT_FIELDS),
        ("zonal_drift", "Zonal-mean drift", "zonal_drift", "zonal drift", ("thetao", "so")),
    ):
        maps = {
            name: comparison.get_maps(name, statistic, per_decade, f"{label} of {name}") for name in names
        }
        rows = [build_map_row(comparison, name, _get_title(name), maps[name], "RdBu_r") for name in names]
        yield FigureSpec.from_rows(key, title, "Linear trends of annual means.", rows, columns=2)

    panels = []
    for name in ("thetao", "so"):
        units = get_difference_units(get_attributes(name)["units"])
        for ensemble in comparison.get_series(name, "global", subtract_first_year, f"{name} by depth band"):
            bands = {}
            for band, (top, bottom) in DEPTH_BANDS.items():
                results = Comparison([ensemble]).get_series(name, band, subtract_first_year)
                bands[band] = build_series_panel(f"{name}_{top}_{bottom}", "", results, units)
            source = f"\n{truncate_label(ensemble.name)}" * (len(comparison.ensembles) > 1)
            panels += overlay_panels(_get_title(name) + source, bands)
    results = comparison.get_series("thetao", "heat_content", subtract_first_year, "ocean heat content")
    panels += build_series_panel("heat_content", "Ocean heat content", results)
    caption = "Change from the first year, weighted by volume. 1 ZJ = 10²¹ J."
    yield FigureSpec(
        "depth_bands", "Depth bands and heat content", caption, panels, aspect=0.75, share_y=True
    )
