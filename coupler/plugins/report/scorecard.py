"""Each source's scores against the observations that Seamline ships."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr

from coupler.plugins.report import enso_metrics
from coupler.plugins.report.comparison import (
    Comparison,
    Ensemble,
    Results,
    average_members,
    compute_bias_and_rms,
)
from coupler.plugins.report.dynamics import compute_isotherm_depth
from coupler.plugins.report.errors import InsufficientDataError
from coupler.plugins.report.member_statistics import MemberStatistics
from coupler.plugins.report.observations.climatology import (
    OBSERVED_FIELDS,
    compute_bias_map,
    load_climatology,
)
from coupler.plugins.report.observations.published import ENSO_METRICS, TRANSPORTS, Observation
from coupler.plugins.report.series import Estimate, mean, pool_estimates
from seamline.fields import Array
from seamline.regions import REGIONS

_NINO34, _NINO3_SST, _NINO3_SEA_LEVEL = ("tos", "nino34"), ("tos", "nino3"), ("zos", "nino3")
_NINO4_STRESS = ("tauuo", "nino4")
# By key: the estimator, and the (field, region) of each series that it takes.
_ESTIMATORS: dict[str, tuple[Callable[..., Estimate], list[tuple[str, str]]]] = {
    **{name: (mean, [(name, "global")]) for name in TRANSPORTS},
    "enso_amplitude": (enso_metrics.compute_amplitude, [_NINO34]),
    "enso_seasonality": (enso_metrics.compute_seasonality, [_NINO34]),
    "enso_skewness": (enso_metrics.compute_skewness, [_NINO34]),
    "enso_duration": (enso_metrics.compute_duration, [_NINO34]),
    "enso_stress_feedback": (enso_metrics.compute_feedback, [_NINO4_STRESS, _NINO3_SST]),
    "enso_sea_level_feedback": (enso_metrics.compute_feedback, [_NINO3_SEA_LEVEL, _NINO4_STRESS]),
    "enso_thermocline_feedback": (enso_metrics.compute_feedback, [_NINO3_SST, _NINO3_SEA_LEVEL]),
    "enso_heat_flux_feedback": (enso_metrics.compute_feedback, [("hfds", "nino3"), _NINO3_SST]),
}
_THERMOCLINE_REGIONS = {"nino4": "160°E-150°W", "nino3": "150°W-90°W"}


@dataclass
class Scorecard:
    """`scores` has the entries of summary.json, by source and key. `biases` has the maps, by field."""

    scores: dict[Ensemble, dict[str, dict[str, Any]]] = field(default_factory=lambda: defaultdict(dict))
    biases: dict[str, Results] = field(default_factory=dict)

    def add_estimates(self, key: str, observation: Observation, results: Results[Estimate]) -> None:
        for ensemble, members in results.items():
            if np.isfinite((estimate := pool_estimates(members)).value):
                self.scores[ensemble][key] = {
                    "long_name": observation.label,
                    "value": estimate.value,
                    **({"value_margin": estimate.margin} if np.isfinite(estimate.margin) else {}),
                    "observed": observation.value,
                    "units": observation.units,
                    "source": observation.source,
                }

    def add_biases(self, name: str, results: Results) -> None:
        self.biases[name] = {}
        for ensemble, members in results.items():
            if (difference := average_members(members)).isnull().all():
                continue
            self.biases[name][ensemble] = [difference]
            bias, rmse = compute_bias_and_rms(difference)
            model = average_members(
                [member.get_map(name) for member in ensemble.members if (name, "mean") in member]
            )
            value, _ = compute_bias_and_rms(model.where(np.isfinite(difference.to_numpy())))
            self.scores[ensemble][name] = {
                "long_name": model.long_name,
                "value": value,
                "observed": value - bias,
                "bias": bias,
                "rmse": rmse,
                "units": model.units,
                "source": load_climatology(name).source,
            }


def compute_scorecard(comparison: Comparison) -> Scorecard:
    scorecard = Scorecard()
    for name in OBSERVED_FIELDS:
        scorecard.add_biases(name, comparison.apply(_compute_bias, name, label=f"score of {name}"))
    observed_section = load_climatology("equatorial_temperature")
    for region, longitudes in _THERMOCLINE_REGIONS.items():
        depth = _average_isotherm_depth(observed_section, region)
        observation = Observation(
            f"Depth of 20 °C on the equator, {longitudes}", depth, "m", observed_section.source
        )
        scorecard.add_estimates(
            f"thermocline_{region}", observation, comparison.apply(_estimate_thermocline, region)
        )
    for key, observation in (TRANSPORTS | ENSO_METRICS).items():
        scorecard.add_estimates(key, observation, comparison.apply(_estimate, key, label=observation.label))
    return scorecard


def _compute_bias(member: MemberStatistics, name: str) -> xr.DataArray:
    mean_map = member.get_map(name)
    if (days := _count_days_by_month(member, name)).sum() < 1:
        raise InsufficientDataError("a record of at least one day")
    return compute_bias_map(mean_map, name, days)


def _count_days_by_month(member: MemberStatistics, name: str) -> Array:
    days = np.zeros(12)
    for period, records in member.coverage[name].items():
        np.add.at(days, np.array(period.months) % 12, records.days / period.month_count)
    return days


def _estimate(member: MemberStatistics, key: str) -> Estimate:
    estimator, series = _ESTIMATORS[key]
    return estimator(*(member.get_series(*arguments) for arguments in series))


def _average_isotherm_depth(section: xr.DataArray, region: str) -> float:
    depth = compute_isotherm_depth(section).sel(lon=slice(REGIONS[region].west, REGIONS[region].east))
    if not depth.size:
        raise InsufficientDataError(f"a grid that covers the region '{region}'")
    return float(depth.to_numpy().mean())


def _estimate_thermocline(member: MemberStatistics, region: str) -> Estimate:
    return Estimate(_average_isotherm_depth(member.get_map("equatorial_temperature"), region), np.nan)
