"""ENSO: the Niño 3.4 index, its spectrum, regression patterns and feedbacks."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import xarray as xr

from coupler.plugins.maps import View
from coupler.plugins.report.comparison import Comparison, Ensemble
from coupler.plugins.report.enso import MIN_SPECTRUM_YEARS, spectrum
from coupler.plugins.report.errors import InsufficientDataError
from coupler.plugins.report.figures import FigureSpec
from coupler.plugins.report.formatting import truncate_label
from coupler.plugins.report.layout import build_map_row, build_series_panel, scale_slope
from coupler.plugins.report.member_statistics import MemberStatistics
from coupler.plugins.report.panels import Axis, Line, LinePanel
from coupler.plugins.report.series import anomalies

_SMOOTHING_MONTHS = 5
_PACIFIC_VIEW = View(110, 290, -25, 25)
_PATTERNS = {
    "pr": "Precipitation",
    "psl": "Sea-level pressure",
    "uas": "Eastward wind",
    "vas": "Northward wind",
}
_FEEDBACKS = {
    "bjerknes": ("uas", "on_gradient", "Bjerknes: eastward wind on the SST gradient"),
    "shortwave": ("rsds", "on_sst", "Downward shortwave on local SST"),
    "heat_flux": ("hflso", "with_sensible_on_sst", "Latent and sensible heat on local SST"),
}


def get_nino34(member: MemberStatistics) -> xr.DataArray:
    return anomalies(member.get_series("tos", "nino34")).assign_attrs(units="K").rename("nino34")


def compute_spectra(comparison: Comparison) -> dict[Ensemble, xr.Dataset]:
    spectra = {}
    for ensemble in comparison.ensembles:
        try:
            spectra[ensemble] = spectrum([get_nino34(member) for member in ensemble.members])
        except InsufficientDataError:
            requirement = (
                f"{MIN_SPECTRUM_YEARS} years of monthly tos that varies over Niño 3.4, without a gap"
            )
            comparison.record_skipped(ensemble, "Niño 3.4 spectrum", requirement)
    return spectra


def iter_figures(comparison: Comparison, spectra: dict[Ensemble, xr.Dataset]) -> Iterator[FigureSpec]:
    panels = [
        _build_index_panel(*result) for result in comparison.apply(get_nino34, label="Niño 3.4 index").items()
    ]
    caption = (
        "SST over 5°S-5°N, 170°W-120°W minus its monthly climatology, not detrended. "
        "The running mean is that of the first member."
    )
    yield FigureSpec("nino34", "Niño 3.4", caption, panels, columns=1, aspect=0.16, share_y=True)

    caption = (
        "Welch's method with Hann windows of up to 256 months and 50 % overlap, on the concatenated members. "
        "The shading is from 1000 AR(1) series of the same length, variance and autocorrelation."
    )
    panels = [_build_spectrum_panel(*result) for result in spectra.items()]
    yield FigureSpec("nino34_spectrum", "Spectrum of Niño 3.4", caption, panels, columns=2, share_y=True)

    rows, caption = [], "Regression slopes of monthly anomalies on the index."
    for name, title in _PATTERNS.items():
        results = comparison.apply(_get_pattern, name, label=f"regression of {name} on Niño 3.4")
        if substituted := [ensemble.name for ensemble, members in results.items() if members[0].name == "ps"]:
            title = "Surface pressure" if len(substituted) == len(results) else "Pressure"
            caption += f" Surface pressure replaces sea-level pressure in {', '.join(substituted)}."
        rows.append(build_map_row(comparison, name, title, results, "BrBG" if name == "pr" else "RdBu_r"))
    yield FigureSpec.from_rows("nino34_regressions", "Regressions on Niño 3.4", caption, rows, columns=2)

    rows = []
    for key, (name, statistic, title) in _FEEDBACKS.items():
        results = comparison.get_maps(name, statistic, scale_slope, f"feedback ({title})")
        rows.append(build_map_row(comparison, key, title, results, "RdBu_r", _PACIFIC_VIEW))
    caption = (
        "Regression slopes of monthly anomalies. The gradient is the SST over 140°W-110°W minus that over 130°E-160°E, "
        "in 5°S-5°N. Fluxes are positive downward, so a negative slope damps SST anomalies."
    )
    yield FigureSpec.from_rows("feedbacks", "Feedbacks", caption, rows, 2)


def _build_index_panel(ensemble: Ensemble, members: list[xr.DataArray]) -> LinePanel:
    (panel,) = build_series_panel("nino34", truncate_label(ensemble.name, 80), {ensemble: members})
    (monthly,) = panel.lines
    padded = np.pad(monthly.y[0], _SMOOTHING_MONTHS // 2, constant_values=np.nan)
    smooth = np.convolve(padded, np.ones(_SMOOTHING_MONTHS) / _SMOOTHING_MONTHS, "valid")
    running_mean = replace(monthly, key=f"{monthly.key}_smooth", label="5-month running mean", y=smooth[None])
    return replace(
        panel, lines=[replace(monthly, label="monthly", colour="0.7"), running_mean], has_legend=True
    )


def _build_spectrum_panel(ensemble: Ensemble, result: xr.Dataset) -> LinePanel:
    period, power, red, low, high = (result[name].to_numpy() for name in ("period", *result.data_vars))
    lines = [
        Line(
            ensemble.qualify_key("red_noise"),
            "AR(1), 95 % range",
            "0.45",
            period,
            red[None],
            (low, high),
            "--",
        ),
        Line(ensemble.qualify_key("power"), "Niño 3.4", ensemble.colour, period, power[None]),
    ]
    axes = Axis("period", "year"), Axis("power", "K2 year")
    return LinePanel(truncate_label(ensemble.name, 60), *axes, lines, is_logarithmic=True)


def _get_pattern(member: MemberStatistics, name: str) -> xr.DataArray:
    name = "ps" if name == "psl" and "ps" in member.coverage else name  # ps is read only if psl is missing
    return scale_slope(member.get_map(name, "on_nino34"))
