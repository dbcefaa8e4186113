"""ENSO metrics as the CLIVAR 2020 package defines them (Planton et al. 2021), on detrended monthly anomalies.

Each function takes monthly series of box means or of their anomalies. A `member` dimension is pooled.
"""

import numpy as np
import xarray as xr

from coupler.plugins.report.enso import MIN_SPECTRUM_YEARS, amplitude
from coupler.plugins.report.errors import InsufficientDataError
from coupler.plugins.report.series import Estimate, RecordTimes, anomalies, pool_over_members, sensitivity
from seamline.fields import Array

_SMOOTHING_WEIGHTS = np.array([1, 2, 3, 2, 1]) / 9
_DURATION_THRESHOLD = 0.25
_LAGS = range(-35, 37)  # months from December: six calendar years
_MIN_STANDARD_DEVIATION = 1e-5


@pool_over_members
def compute_amplitude(index: xr.DataArray) -> Estimate:
    """Estimate the standard deviation."""
    return amplitude(_detrend(index))


@pool_over_members
def compute_seasonality(index: xr.DataArray) -> Estimate:
    """Divide the standard deviation of the November-January means by that of the March-May means."""
    values, month = _get_continuous_anomalies(index)
    means = np.convolve(values, np.ones(3) / 3, "valid")
    return Estimate(float(means[month[1:-1] == 12].std() / means[month[1:-1] == 4].std()), np.nan)


@pool_over_members
def compute_skewness(index: xr.DataArray) -> Estimate:
    """Compute the skewness, which is positive if warm events are the stronger."""
    values, _ = _get_continuous_anomalies(index)
    return Estimate(float(np.mean((values / values.std()) ** 3)), np.nan)


@pool_over_members
def compute_duration(index: xr.DataArray) -> Estimate:
    """Count the consecutive months in which the smoothed index's regression on its December value exceeds 0.25."""
    values, month = _get_continuous_anomalies(index)
    values, month = np.convolve(values, _SMOOTHING_WEIGHTS, "valid"), month[2:-2]
    decembers = np.flatnonzero(month == 12)

    def is_active(lag: int) -> bool:
        peaks = decembers[(decembers + lag >= 0) & (decembers + lag < len(values))]
        return bool(np.polyfit(values[peaks], values[peaks + lag], 1)[0] > _DURATION_THRESHOLD)

    inactive = [_LAGS.start - 1, *(lag for lag in _LAGS if not is_active(lag)), _LAGS.stop]
    start, end = max(lag for lag in inactive if lag < 0), min(lag for lag in inactive if lag > 0)
    return Estimate(float(end - start - 1), np.nan)


@pool_over_members
def compute_feedback(response: xr.DataArray, cause: xr.DataArray) -> Estimate:
    """Estimate the regression slope of `response` on `cause`."""
    return sensitivity(_detrend(response), _detrend(cause))


def _detrend(series: xr.DataArray) -> xr.DataArray:
    """Remove the monthly climatology and the linear trend, fitted together so that neither biases the other."""
    result = anomalies(series)
    time = anomalies(result.copy(data=RecordTimes(result).month_index.astype(float))).to_numpy()
    return result.copy(data=result.to_numpy() - time * (time @ result.to_numpy()) / (time @ time))


def _get_continuous_anomalies(index: xr.DataArray) -> tuple[Array, Array]:
    """Return the detrended anomalies and their calendar months."""
    requirement = f"{MIN_SPECTRUM_YEARS} years of monthly tos that varies over Niño 3.4, without a gap"
    if len(index) < 12 * MIN_SPECTRUM_YEARS:
        raise InsufficientDataError(requirement)
    times = RecordTimes(index := _detrend(index))
    is_continuous = len(index) >= 12 * MIN_SPECTRUM_YEARS and (np.diff(times.month_index) == 1).all()
    if not is_continuous or index.to_numpy().std() < _MIN_STANDARD_DEVIATION:
        raise InsufficientDataError(requirement)
    return index.to_numpy(), times.month
