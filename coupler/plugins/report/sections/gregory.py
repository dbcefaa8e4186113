"""The Gregory regression of each experiment: its figure, its summary and its finding."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from operator import methodcaller

import numpy as np
import xarray as xr

from coupler.plugins.report.comparison import Comparison, Ensemble
from coupler.plugins.report.errors import MIN_YEARS, InsufficientDataError
from coupler.plugins.report.figures import FigureSpec
from coupler.plugins.report.formatting import format_estimate, truncate_label
from coupler.plugins.report.gregory import GregoryFit, fit_gregory
from coupler.plugins.report.lineage import find_co2_factor
from coupler.plugins.report.panels import Axis, Line, LinePanel
from coupler.plugins.report.response import compute_series_responses
from coupler.plugins.report.series import Estimate
from coupler.plugins.report.summary import Summary
from seamline.fields import Array

_STANDARD_CO2_FACTOR = 4  # of CMIP's abrupt-4xCO2
_REQUIREMENT = f"{MIN_YEARS} years of global tas and of rsdt, rsut and rlut (or rtmt), also in the control"


@dataclass(frozen=True)
class GregoryRegression:
    warming: Array
    imbalance: Array
    fit: GregoryFit
    co2_factor: float | None  # None if the inputs do not state it

    def list_estimates(self) -> dict[str, Estimate]:
        fit, factor = self.fit, self.co2_factor or _STANDARD_CO2_FACTOR
        estimates = {"forcing": fit.forcing, "feedback": fit.feedback}
        if warming := fit.equilibrium_warming:
            estimates["equilibrium_warming"] = warming
            doublings = math.log2(factor)
            if fit.forcing.value * np.sign(doublings) > fit.forcing.margin:
                for key, estimate in (("forcing_per_doubling", fit.forcing), ("sensitivity", warming)):
                    estimates[key] = Estimate(estimate.value / doublings, estimate.margin / abs(doublings))
        return estimates

    def summarize(self) -> Summary:
        summary: Summary = {"year_count": len(self.warming)}
        for key, estimate in self.list_estimates().items():
            summary |= {key: estimate.value, f"{key}_margin": estimate.margin}
        if "sensitivity" in summary:
            summary["co2_factor"] = self.co2_factor or _STANDARD_CO2_FACTOR
            summary["co2_factor_is_assumed"] = not self.co2_factor
        return summary

    def describe(self) -> str:
        values = {key: format_estimate(e.value, e.margin) for key, e in self.list_estimates().items()}
        text = f"The Gregory regression of {len(self.warming)} years gives a forcing of {values['forcing']} W m⁻²"
        text += f" and a feedback of {values['feedback']} W m⁻² K⁻¹"
        if "equilibrium_warming" not in values:
            return f"{text}, which is not significantly negative, so there is no equilibrium."
        text += f", so an equilibrium warming of {values['equilibrium_warming']} K."
        if "sensitivity" in values:
            condition = (
                f"With {self.co2_factor:g} times the CO₂" if self.co2_factor else "If CO₂ was quadrupled"
            )
            text += (
                f" {condition}, the effective climate sensitivity is {values['sensitivity']} K per doubling."
            )
        return text


def compute_regressions(comparison: Comparison) -> dict[Ensemble, GregoryRegression]:
    if not (control := comparison.control):
        return {}
    responses = [compute_series_responses(comparison, methodcaller("get_series", n)) for n in ("tas", "rtmt")]
    regressions = {}
    for ensemble in comparison.ensembles[: control.index]:
        series = [response[ensemble].members if ensemble in response else [] for response in responses]
        try:
            warming, imbalance = _average_common_years(series)
            if ensemble.members[0].is_regional("tas"):
                raise InsufficientDataError(_REQUIREMENT)
            fit = fit_gregory(warming, imbalance)
        except InsufficientDataError as error:
            comparison.record_skipped(ensemble, "Gregory regression", error.requirement)
        else:
            regressions[ensemble] = GregoryRegression(
                warming, imbalance, fit, find_co2_factor(ensemble.source, control.source)
            )
    return regressions


def _average_common_years(series: list[list[xr.DataArray]]) -> Array:
    """Return the ensemble mean of each variable, with shape (variable, year)."""
    if all(members and "year" in members[0].dims for members in series):
        means = np.array(
            xr.align(
                *(
                    xr.concat(members, "member", join="inner").mean("member", skipna=False)
                    for members in series
                )
            )
        )
        if (is_valid := np.isfinite(means).all(axis=0)).sum() >= MIN_YEARS:
            return means[:, is_valid]
    raise InsufficientDataError(_REQUIREMENT)


def iter_figures(regressions: dict[Ensemble, GregoryRegression]) -> Iterator[FigureSpec]:
    panels = []
    for ensemble, regression in regressions.items():
        fit, warming = regression.fit, regression.warming
        ends = [
            0,
            warming.min(),
            warming.max(),
            *([fit.equilibrium_warming.value] if fit.equilibrium_warming else []),
        ]
        x = np.array([min(ends), max(ends)])
        lines = [
            Line(
                ensemble.qualify_key("imbalance"),
                "annual means",
                ensemble.colour,
                warming,
                regression.imbalance[None],
                style="",
            ),
            Line(
                ensemble.qualify_key("fit"),
                "least-squares fit",
                "0.15",
                x,
                fit.forcing.value + fit.feedback.value * x[None],
                style="--",
            ),
        ]
        values = {key: format_estimate(e.value, e.margin) for key, e in regression.list_estimates().items()}
        title = f"{truncate_label(ensemble.name)}\nForcing {values['forcing']} W m⁻²\n"
        title += f"Feedback {values['feedback']} W m⁻² K⁻¹"
        if "equilibrium_warming" in values:
            title += f"\nEquilibrium warming {values['equilibrium_warming']} K"
        panels.append(
            LinePanel(
                title, Axis("warming", "K"), Axis("net radiation at the top", "W m-2"), lines, marks_zero=True
            )
        )
    caption = (
        "Annual, global and ensemble means, minus the control's. Radiation is positive downward. "
        "The regression assumes a forcing that is constant from the first year."
    )
    yield FigureSpec("gregory", "Gregory regression", caption, panels, columns=2, aspect=0.7, share_y=True)
