"""Describe a change that a linear trend misses: a spin-up that levels off, a step, or an excursion."""

from typing import Any

import numpy as np
import xarray as xr

from coupler.plugins.report.errors import MIN_YEARS
from coupler.plugins.report.series import fit_slope

_MIN_CHANGE = 4  # in standard deviations of the year-to-year differences
_MIN_EXCURSION = 6  # likewise; higher, because it is the largest of all years
_MIN_RESIDUAL = 0.1  # as a fraction of the range of the annual means
_QUANTILE_TO_STD = 0.8693  # 1 / the 75th percentile of |x| for a standard normal distribution


def summarize_change(annual: xr.DataArray) -> dict[str, Any]:
    """Summarize at least `MIN_YEARS` annual means, as the entry `change` of summary.json.

    The residuals of a linear fit cannot measure the noise here, since they contain the change. The 75th percentile
    of the absolute deviations of the year-to-year differences can, because a step or a spin-up affects only a few of
    them. The median would be too small for an oscillation, whose differences cluster at two values.
    """
    from scipy.special import stdtrit

    years, values = annual["year"].to_numpy(), annual.to_numpy()
    steps = np.diff(values)
    noise = max(_QUANTILE_TO_STD * np.percentile(abs(steps - np.median(steps)), 75), 1e-6 * abs(values).max())
    noise *= max(stdtrit(len(values) - 2, 0.975) / _MIN_CHANGE, 1)  # few years give an uncertain estimate
    slope = fit_slope(years, values)
    residuals = values - values.mean() - slope.value * (years - years.mean())
    is_linear = abs(slope.value) > slope.margin and abs(residuals).max() <= max(
        _MIN_CHANGE * noise, _MIN_RESIDUAL * np.ptp(values)
    )
    first, last = values[[0, -1]]
    excess = np.maximum(values - max(first, last), min(first, last) - values)
    summary = {
        "value": last - first,
        "first": first,
        "last": last,
        "first_year": int(years[0]),
        "last_year": int(years[-1]),
        "is_nonlinear": bool(not is_linear and abs(last - first) > _MIN_CHANGE * noise),
    }
    if not is_linear and excess.max() > max(_MIN_EXCURSION * noise, _MIN_RESIDUAL * np.ptp(values)):
        summary |= {
            "is_nonlinear": True,
            "extreme": values[excess.argmax()],
            "extreme_year": int(years[excess.argmax()]),
        }
    if summary["is_nonlinear"] and (count := len(years) // 2) >= MIN_YEARS:
        recent = fit_slope(years[-count:], values[-count:])
        summary["recent"] = {
            "first_year": int(years[-count]),
            "trend_per_decade": 10 * recent.value,
            "trend_per_decade_margin": 10 * recent.margin,
        }
    return summary
