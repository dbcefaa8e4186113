"""The summary statistics of each source, as stored in summary.json."""

from collections.abc import Callable
from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np
import xarray as xr

from coupler.plugins.report.change import summarize_change
from coupler.plugins.report.comparison import Comparison, Ensemble, average_members, compute_bias_and_rms
from coupler.plugins.report.derived import FLUXES
from coupler.plugins.report.enso import amplitude
from coupler.plugins.report.errors import MIN_YEARS
from coupler.plugins.report.member_statistics import MemberStatistics
from coupler.plugins.report.observations.published import TRANSPORTS
from coupler.plugins.report.sections.climate import STATE_COLORMAPS
from coupler.plugins.report.sections.enso import get_nino34
from coupler.plugins.report.sections.ice import ICE_SERIES
from coupler.plugins.report.sections.run import COST_LABELS, RunDiagnostics
from coupler.plugins.report.sections.stability import get_ice_volume
from coupler.plugins.report.series import Estimate, annual_means, mean, pool_estimates, sensitivity, trend

Summary = dict[str, Any]
Getter = Callable[[MemberStatistics], xr.DataArray]


def _select(name: str, statistic: str = "global") -> Getter:
    return methodcaller("get_series", name, statistic)


def _combine(first: Getter, second: Getter, sign: int) -> Getter:
    return lambda member: first(member) + sign * second(member)


SERIES: dict[str, Getter] = {
    **{name: _select(name) for name in (*STATE_COLORMAPS, *FLUXES, "prw", "rtmt", "thetao", "so")},
    **{f"ice_{key}": _select(name, hemisphere) for key, (name, hemisphere, _) in ICE_SERIES.items()},
    "ice_volume": get_ice_volume,
    "heat_content": _select("thetao", "heat_content"),
    **{name: _select(name) for name in TRANSPORTS},
}
_NINO34 = _select("tos", "nino34")
_SST_GRADIENT = _combine(_select("tos", "east_pacific"), _select("tos", "west_pacific"), -1)
_TURBULENT_FLUX = _combine(_select("hflso", "nino34"), _select("hfsso", "nino34"), 1)
_FEEDBACKS = {
    "bjerknes": (_select("uas", "nino4"), _SST_GRADIENT, "m s-1 K-1"),
    "shortwave": (_select("rsds", "nino34"), _NINO34, "W m-2 K-1"),
    "heat_flux": (_TURBULENT_FLUX, _NINO34, "W m-2 K-1"),
}


def summarize(
    comparison: Comparison, spectra: dict[Ensemble, xr.Dataset], runs: dict[Ensemble, RunDiagnostics]
) -> list[Summary]:
    """Summarize each source. `x_margin` is the half-width of the 95 % interval of `x`. Unavailable keys are absent."""
    summaries = {ensemble: _describe_source(ensemble) for ensemble in comparison.ensembles}

    def add_estimate(
        group: str,
        key: str,
        statistic: Callable[..., Estimate],
        *getters: Getter,
        scale: float = 1,
        **attributes: str,
    ) -> None:
        results = comparison.apply(lambda member: statistic(*(get(member) for get in getters)))
        for ensemble, members in results.items():
            entry = summaries[ensemble].setdefault(group, {})
            entry |= _serialize_estimate(key, pool_estimates(members), scale) | attributes
            if len(members) > 1:
                entry[f"{key}_by_member"] = [scale * member.value for member in members]

    for group, getter in SERIES.items():
        add_estimate(group, "mean", mean, getter)
        add_estimate(group, "trend_per_decade", trend, getter, scale=10)
        for ensemble, members in comparison.apply(getter).items():
            if entry := summaries[ensemble].get(group):
                values = np.concatenate(members)
                entry |= {"lowest": np.nanmin(values), "highest": np.nanmax(values), **members[0].attrs}
                entry["regional"] = ensemble.members[0].is_regional(str(members[0].name))
        for ensemble, members in comparison.apply(partial(_compute_annual_means, getter)).items():
            if len((common := xr.align(*members))[0]) >= MIN_YEARS:
                summaries[ensemble][group]["change"] = summarize_change(average_members(list(common)))
    for name in (*STATE_COLORMAPS, *FLUXES):
        for ensemble, (difference,) in comparison.compute_differences(name).items():
            bias, rms = compute_bias_and_rms(difference)
            summaries[ensemble][name] |= {
                "bias": bias,
                "rms_difference": rms,
                "bias_period": ensemble.reference_periods[name],
            }

    for name in ("overturning", "atlantic_overturning", "heat_transport", "atlantic_heat_transport"):
        for ensemble, members in comparison.get_maps(name).items():
            summaries[ensemble] |= _summarize_extremes(average_members(members))

    add_estimate("nino34", "std", amplitude, get_nino34, units="K")
    for name, (response, predictor, units) in _FEEDBACKS.items():
        add_estimate(f"{name}_feedback", "slope", sensitivity, response, predictor, units=units)
    for ensemble, spectrum in spectra.items():
        summaries[ensemble]["nino34"] |= spectrum.attrs
    for ensemble, run in runs.items():
        summaries[ensemble] |= _summarize_run(run)
    return list(summaries.values())


def _compute_annual_means(getter: Getter, member: MemberStatistics) -> xr.DataArray:
    return annual_means(getter(member), MIN_YEARS)


def _summarize_extremes(section: xr.DataArray) -> Summary:
    """Give the extremes of a time mean and their coordinates, unless it is missing anywhere."""
    if section.isnull().any():
        return {}
    entry = dict(section.attrs)
    for key, index in (("max", section.to_numpy().argmax()), ("min", section.to_numpy().argmin())):
        point = section[np.unravel_index(index, section.shape)]
        entry |= {key: point.item(), **{f"{key}_{axis}": point[axis].item() for axis in section.dims}}
    return {str(section.name): entry}


def _describe_source(ensemble: Ensemble) -> Summary:
    notes = [*ensemble.source.notes, *(note for member in ensemble.members for note in member.iter_notes())]
    return {
        "name": ensemble.name,
        "description": ensemble.source.description,
        "is_reference": ensemble.is_reference,
        "members": {member.name: member.dates for member in ensemble.members},
        "restrictions": ensemble.restrictions,
        "notes": list(dict.fromkeys(notes)),
    }


def _serialize_estimate(key: str, estimate: Estimate, scale: float = 1) -> Summary:
    margin = {f"{key}_margin": scale * estimate.margin} if np.isfinite(estimate.margin) else {}
    return {key: scale * estimate.value} | margin


def _summarize_run(run: RunDiagnostics) -> Summary:
    budget = {
        term: _serialize_estimate("mean", run.estimate_mean(term))
        | {"largest": run.get_maximum(term), "units": members[0].units}
        for term, members in run.budget.items()
    }
    summary: Summary = {"budget": budget} if budget else {}
    if run.statuses:
        summary["cost"] = {
            s.get("name"): {key: s.get(key) for key in ("state", *COST_LABELS)} for s in run.statuses
        }
    if any("alarms" in status for status in run.statuses):
        summary["alarms"] = run.alarms
    return summary
