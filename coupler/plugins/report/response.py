"""The response of an experiment: its difference from the control, tested against the control's variability.

The null hypothesis is that the experiment is another realization of the control. So the noise comes from the control
alone, and a response that grows with time cannot inflate it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from coupler.plugins.report.alignment import ControlMatch, Weights
from coupler.plugins.report.comparison import Comparison, Ensemble, average_members, regrid_nearest
from coupler.plugins.report.errors import MIN_YEARS, InsufficientDataError
from coupler.plugins.report.formatting import get_difference_units
from coupler.plugins.report.member_statistics import MemberStatistics
from coupler.plugins.report.series import Estimate, RecordTimes, annual_means
from coupler.plugins.report.variability import Noise, Variability, estimate_noise
from seamline.fields import Array

SIGNIFICANCE_LEVEL = 0.05
_ROUNDING = 1e-6  # relative, of the float32 maps


@dataclass(frozen=True)
class SeriesResponse:
    members: list[xr.DataArray]  # each member minus the control's ensemble mean, by year or else by month
    mean: Estimate
    p_value: float  # NaN if untested
    null_range: float  # the half-width that holds 95 % of the annual differences under the null hypothesis
    match: ControlMatch
    attributes: dict[str, str]  # of the series


@dataclass(frozen=True)
class MapResponse:
    difference: xr.DataArray
    p_values: Array | None  # NaN in the cells that are missing, or constant and equal
    match: ControlMatch


def compute_t_test(difference: Any, variance: Any, noise: Noise) -> tuple[Any, Any]:
    """Return the two-sided p-value of a `difference` with sampling `variance`, and its 95 % margin."""
    from scipy.special import stdtr, stdtrit

    with np.errstate(divide="ignore", invalid="ignore"):
        p_value = 2 * stdtr(noise.degrees_of_freedom, -abs(difference) / np.sqrt(variance))
    if np.ndim(difference):  # the quantile function is slow, and maps need no margin
        return p_value, np.nan
    return p_value, stdtrit(noise.degrees_of_freedom, 1 - SIGNIFICANCE_LEVEL / 2) * np.sqrt(variance)


def find_significant_cells(p_values: Array) -> Array:
    """Return the mask of the cells that pass at a false discovery rate of `SIGNIFICANCE_LEVEL` (Wilks 2016)."""
    from scipy.stats import false_discovery_control

    is_tested = np.isfinite(p_values)
    significant = np.zeros(p_values.shape, bool)
    significant[is_tested] = false_discovery_control(p_values[is_tested]) <= SIGNIFICANCE_LEVEL
    return significant


def _compute_variance(noise: Noise, year_counts: list[int], member_counts: list[int]) -> Any:
    """Return the variance of the difference between two ensembles' time means."""
    return sum(
        noise.compute_mean_variance(n) / count for n, count in zip(year_counts, member_counts, strict=True)
    )


def compute_map_responses(comparison: Comparison, name: str) -> dict[Ensemble, MapResponse]:
    """Return each experiment's mean map or section of `name` minus the control's, on the experiment's grid."""
    responses, control = {}, comparison.control
    for ensemble in comparison.ensembles:
        if control and (match := ensemble.control_matches.get(name)):
            means = [side.get_matched_means(name, match.statistic) for side in (ensemble, control)]
            variabilities = [
                m.variabilities[key]
                for m in control.members
                if (key := (name, match.statistic)) in m.variabilities
            ]
            if all(means) and (response := _subtract_maps(means, estimate_noise(variabilities), match)):
                responses[ensemble] = response
    return responses


def _subtract_maps(
    means: list[list[xr.DataArray]], noise: Noise | None, match: ControlMatch
) -> MapResponse | None:
    field, baseline = map(average_members, means)
    if "depth" in field.dims and not field.coords.equals(baseline.coords):
        return None

    def regrid(values: Array) -> Array:
        return (
            values
            if field.coords.equals(baseline.coords)
            else regrid_nearest(baseline.copy(data=values), field)
        )

    values = field.to_numpy() - regrid(baseline.to_numpy())
    if np.isnan(values).all():
        return None
    difference = field.copy(data=values).assign_attrs(units=get_difference_units(field.units))
    if not noise or not min(match.year_counts):
        return MapResponse(difference, None, match)
    noise = Noise(regrid(noise.variance), regrid(noise.autocorrelation), noise.year_count)
    variance = _compute_variance(noise, match.year_counts, list(map(len, means)))
    values = np.where(abs(values) <= _ROUNDING * abs(field.to_numpy()), 0, values)
    return MapResponse(difference, compute_t_test(values, variance, noise)[0], match)


def compute_series_responses(
    comparison: Comparison, get_series: Callable[[MemberStatistics], xr.DataArray]
) -> dict[Ensemble, SeriesResponse]:
    responses, results, control = {}, comparison.apply(get_series), comparison.control
    for ensemble, members in results.items():
        name = str(members[0].name)
        if control and control in results and (match := ensemble.control_matches.get(name)):
            regional = {
                member.is_regional(name)
                for side in (ensemble, control)
                for member in side.members
                if name in member.coverage
            }
            if len(regional) == 1 and (response := _subtract_series(members, results[control], match)):
                responses[ensemble] = response
    return responses


def _subtract_series(
    experiment: list[xr.DataArray], control: list[xr.DataArray], match: ControlMatch
) -> SeriesResponse | None:
    sides = list(zip((experiment, control), match.weights, strict=True))
    first, second = (
        np.mean([_average_series(member, weights) for member in side]) for side, weights in sides
    )
    if not np.isfinite(difference := float(first - second)):
        return None
    experiment_records, control_records = (
        [member[_get_weights(member, weights) > 0] for member in side] for side, weights in sides
    )
    members, attributes = _subtract_baseline(experiment_records, control_records, match), experiment[0].attrs
    noise = estimate_noise([_accumulate_variability(member, match.noise_years) for member in control])
    if not noise or not min(match.year_counts):
        return SeriesResponse(members, Estimate(difference, np.nan), np.nan, np.nan, match, attributes)
    counts = [len(experiment), len(control)]
    tested = difference * (abs(difference) > 1e-12 * abs(first))
    p_value, margin = compute_t_test(tested, _compute_variance(noise, match.year_counts, counts), noise)
    annual_variance = _compute_variance(noise, [1, 1 if match.is_by_date else match.year_counts[1]], counts)
    null_range = compute_t_test(0.0, annual_variance, noise)[1]
    return SeriesResponse(
        members, Estimate(difference, float(margin)), float(p_value), float(null_range), match, attributes
    )


def _get_weights(series: xr.DataArray, weights: Weights) -> Array:
    by_month = {period.first_month: weight for period, weight in weights.items()}
    return np.array([by_month.get(month, 0) for month in series["first_month"].to_numpy()])


def _average_series(series: xr.DataArray, weights: Weights) -> float:
    """Return the weighted mean, or NaN if a weighted record is missing."""
    factors = _get_weights(series, weights)
    is_used = factors > 0
    return np.average(series.to_numpy()[is_used], weights=factors[is_used]) if is_used.any() else np.nan


def _accumulate_variability(series: xr.DataArray, years: set[int]) -> Variability:
    times, variability = RecordTimes(series), Variability()
    for value, days, year, days_in_year in zip(
        series.to_numpy(), times.days, times.year, times.days_in_year, strict=True
    ):
        if year in years and np.isfinite(value):
            variability.add(value, days, year, days_in_year)
    return variability


def _subtract_baseline(
    experiment: list[xr.DataArray], control: list[xr.DataArray], match: ControlMatch
) -> list[xr.DataArray]:
    """Subtract the control's mean over its members, and over its years unless the two are matched by date."""
    try:
        experiment, control = (
            [annual_means(m, MIN_YEARS) for m in experiment],
            [annual_means(m) for m in control],
        )
    except InsufficientDataError:
        axis, year_length = "first_month", 12
        if (
            len({int(m["days"].max() > 32) for m in (*experiment, *control)}) > 1
        ):  # months against longer means
            return []
    else:
        axis, year_length = "year", 1

    def get_keys(series: xr.DataArray, year_offset: int = 0) -> Array:
        keys = series[axis].to_numpy() + year_length * year_offset
        return keys if match.is_by_date else keys % year_length

    keys, values = np.concatenate([get_keys(m) for m in control]), np.concatenate(control)
    baseline = {key: values[keys == key].mean() for key in np.unique(keys)}
    return [
        member.copy(
            data=member.to_numpy()
            - [baseline.get(key, np.nan) for key in get_keys(member, match.year_offset)]
        ).assign_attrs(units=get_difference_units(member.units))
        for member in experiment
    ]
