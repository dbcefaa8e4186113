"""Statistics of a monthly or annual series over `time`. Confidence intervals are 95 % and allow for autocorrelation.

With a `member` dimension, a series is computed for each member, and an `Estimate` is pooled over the members'
common times.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any

import numpy as np
import xarray as xr

from coupler.plugins.report.errors import MIN_YEARS, InsufficientDataError
from coupler.plugins.report.reductions import is_complete_month, is_complete_year
from seamline.fields import Array
from seamline.io import time_axis


@dataclass(frozen=True)
class Estimate:
    value: float
    margin: float  # half-width of the confidence interval; NaN if the record is too short for one


class RecordTimes:
    """The year, month and length of each record. Without a coordinate `days`, records must be months or years."""

    def __init__(self, data: xr.DataArray) -> None:
        dates = data.coords.variables["time"].to_numpy()
        if dates.dtype.kind == "M":
            dates = dates.astype("datetime64[s]").astype(object)
        calendar = getattr(dates[0], "calendar", "proleptic_gregorian") if len(dates) else "standard"
        self.year, self.month = np.array([(date.year, date.month) for date in dates], int).reshape(-1, 2).T
        # xarray's accessor `dt` takes milliseconds for each field of cftime dates.
        month, january = 12 * self.year + self.month - 1, 12 * self.year
        starts = time_axis.get_month_starts(
            np.stack([month, month + 1, january, january + 12]).ravel(), calendar
        )
        days_in_month, self.days_in_year = np.diff(starts.reshape(2, 2, -1), axis=1)[:, 0] // time_axis.DAY
        self.month_index = 12 * self.year + self.month
        steps = np.diff(self.month_index)
        if "days" in data.coords:
            self.days = data["days"].to_numpy()
        elif (steps < 1).any():
            raise InsufficientDataError(
                "monthly or annual records in order, or a coordinate `days` of lengths"
            )
        else:
            self.days = self.days_in_year if len(steps) and steps.min() > 10 else days_in_month
        self.complete_months = is_complete_month(self.days, days_in_month)

    def group_complete_years(self, valid: Array) -> dict[int, Array]:
        """Return the indices of the `valid` records of each calendar year that they cover."""
        years = {
            int(year): np.flatnonzero((self.year == year) & valid) for year in np.unique(self.year[valid])
        }
        return {
            y: i for y, i in years.items() if is_complete_year(self.days[i].sum(), self.days_in_year[i[0]])
        }


def map_over_members[**P, T](analysis: Callable[P, T]) -> Callable[P, T]:
    """Decorate an analysis of one member so that it accepts DataArrays with a `member` dimension."""

    @wraps(analysis)
    def apply(*arguments: Any, **keywords: Any) -> Any:
        ensemble = next(filter(_has_members, (*arguments, *keywords.values())), None)
        if ensemble is None:
            return analysis(*arguments, **keywords)
        results: list[Any] = [
            analysis(
                *(select_member(argument, index) for argument in arguments),
                **{name: select_member(argument, index) for name, argument in keywords.items()},
            )
            for index in range(ensemble.sizes["member"])
        ]
        if isinstance(results[0], Estimate):
            return pool_estimates(results)
        return xr.concat(results, ensemble["member"], coords="minimal", compat="no_conflicts", join="outer")

    return apply


def _has_members(argument: Any) -> bool:
    return isinstance(argument, xr.DataArray) and "member" in argument.dims


def select_member(data: Any, index: int) -> Any:
    """Select a member. A series loses the NaN records that pad it to the time axis of its ensemble."""
    if not _has_members(data):
        return data
    data = data.isel(member=index, drop=True)
    return data.dropna("time") if data.ndim == 1 else data


def pool_over_members[**P](estimator: Callable[P, Estimate]) -> Callable[P, Estimate]:
    """Decorate an estimator of one member so that it pools a `member` dimension, over the members' common times."""

    def select_common_times(series: Any) -> Any:
        if _has_members(series) and not (series := series.dropna("time")).size:
            raise InsufficientDataError("times at which every member has a value")
        return series

    @wraps(estimator)
    def apply(*arguments: Any, **keywords: Any) -> Estimate:
        keywords = {name: select_common_times(series) for name, series in keywords.items()}
        return map_over_members(estimator)(*map(select_common_times, arguments), **keywords)

    return apply


@map_over_members
def annual_means(series: xr.DataArray, min_years: int = 1) -> xr.DataArray:
    """Return the means of complete calendar years over `year`, weighted by the length of each record."""
    times, values = RecordTimes(series), series.to_numpy()
    years = times.group_complete_years(np.isfinite(values))
    if len(years) < min_years:
        raise InsufficientDataError(f"{min_years} complete calendar year{'s' * (min_years > 1)}")
    means = [np.average(values[indices], weights=times.days[indices]) for indices in years.values()]
    return xr.DataArray(means, {"year": list(years)}, "year", series.name, series.attrs)


def subtract_first_year(series: xr.DataArray) -> xr.DataArray:
    annual = annual_means(series, 2)
    return annual.copy(data=annual.to_numpy() - annual.to_numpy()[0])


@map_over_members
def anomalies(series: xr.DataArray) -> xr.DataArray:
    """Return the complete months minus their monthly climatology. No trend is removed."""
    times = RecordTimes(series)
    valid = times.complete_months & np.isfinite(series.to_numpy())
    if valid.sum() < 12 * MIN_YEARS:
        raise InsufficientDataError(f"{MIN_YEARS} years of monthly means")
    values, month = series.to_numpy()[valid], times.month[valid]
    climatology = np.bincount(month, values) / np.bincount(month).clip(1)
    return series[valid].copy(data=values - climatology[month])


def unstack_months(series: xr.DataArray) -> xr.DataArray:
    """Return the complete years of monthly means, over (year, month)."""
    times, values = RecordTimes(series), series.to_numpy()
    if not (years := times.group_complete_years(np.isfinite(values) & times.complete_months)):
        raise InsufficientDataError("a complete calendar year of monthly means")
    coordinates = {"year": list(years), "month": np.arange(1, 13)}
    return xr.DataArray([values[i] for i in years.values()], coordinates, None, series.name, series.attrs)


@map_over_members
def seasonal_cycle(series: xr.DataArray) -> xr.DataArray:
    """Return each month minus its annual mean, over (year, month)."""
    months, annual = unstack_months(series), annual_means(series)
    return months.copy(data=months.to_numpy() - annual.sel(year=months["year"]).to_numpy()[:, None])


@pool_over_members
def mean(series: xr.DataArray) -> Estimate:
    """Estimate the time mean. The interval comes from the scatter of the annual means about their trend."""
    times, values = RecordTimes(series), series.to_numpy()
    if not (valid := np.isfinite(values)).any():
        raise InsufficientDataError("values that are not missing")
    value = float(np.average(values[valid], weights=times.days[valid]))
    if len(years := list(times.group_complete_years(valid))) < MIN_YEARS:
        return Estimate(value, np.nan)
    # The standard error of the mean is that of the slope times the standard deviation of the years.
    return Estimate(value, trend(series).margin * float(np.std(years)))


@pool_over_members
def trend(series: xr.DataArray) -> Estimate:
    """Estimate the linear trend per year, by least squares on the annual means."""
    annual = annual_means(series, MIN_YEARS)
    return fit_slope(annual["year"].to_numpy(), annual.to_numpy())


@pool_over_members
def sensitivity(response: xr.DataArray, cause: xr.DataArray) -> Estimate:
    """Estimate the slope of the monthly anomalies of `response` on those of `cause`, over their common months."""
    y_times, x_times = RecordTimes(response), RecordTimes(cause)
    _, in_y, in_x = np.intersect1d(y_times.month_index, x_times.month_index, return_indices=True)
    valid = np.isfinite(response.to_numpy()[in_y] + cause.to_numpy()[in_x])
    valid &= y_times.complete_months[in_y] & x_times.complete_months[in_x]
    if not valid.any():
        raise InsufficientDataError("monthly means of the same months")
    return fit_slope(anomalies(cause[in_x[valid]]).to_numpy(), anomalies(response[in_y[valid]]).to_numpy())


def compute_autocorrelation(values: Array) -> float:
    """Return the lag-1 autocorrelation of `values`, which have zero mean."""
    return float(values[1:] @ values[:-1] / (values @ values)) if values.any() else 0.0


def fit_slope(x: Array, y: Array) -> Estimate:
    """Fit by least squares. The interval uses Student's t and the effective sample size of an AR(1) process."""
    from scipy.special import stdtrit

    x, y = x - x.mean(), y - y.mean()
    if x.std() < 1e-6:
        raise InsufficientDataError("a predictor that varies")
    slope = float(x @ y / (x @ x))
    residuals = y - slope * x
    autocorrelation = max(compute_autocorrelation(residuals), 0)
    dof = max(len(x) * (1 - autocorrelation) / (1 + autocorrelation) - 2, 1)
    return Estimate(slope, float(stdtrit(dof, 0.975) * np.sqrt(residuals @ residuals / dof / (x @ x))))


def pool_estimates(members: list[Estimate]) -> Estimate:
    """Average independent members. Their spread can widen the interval, but never narrows it."""
    values, margins = np.array([(member.value, member.margin) for member in members]).T
    margin = np.sqrt(margins @ margins) / len(members)
    if len(members) > 1:
        from scipy.special import stdtrit

        error = values.std(ddof=1) / np.sqrt(len(members))
        margin = (
            max(margin, 1.96 * error) if np.isfinite(margin) else stdtrit(len(members) - 1, 0.975) * error
        )
    return Estimate(float(values.mean()), float(margin))
