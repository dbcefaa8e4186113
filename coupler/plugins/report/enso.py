"""The amplitude and the power spectrum of a Niño index."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from coupler.plugins.report.errors import InsufficientDataError
from coupler.plugins.report.series import (
    Estimate,
    RecordTimes,
    compute_autocorrelation,
    pool_over_members,
    select_member,
)

MIN_SPECTRUM_YEARS = 10
_ENSO_PERIODS = (2, 7)  # years
_SEGMENT_MONTHS = 256
_SAMPLE_COUNT = 1000
_VALUES_PER_BATCH = 2_000_000


@pool_over_members
def amplitude(index: xr.DataArray) -> Estimate:
    """Estimate the standard deviation, with the interval of an AR(1) process of the same autocorrelation."""
    values = index.to_numpy()
    squared = compute_autocorrelation(values) ** 2
    effective_size = len(values) * (1 - squared) / (1 + squared)
    return Estimate(float(values.std()), float(1.96 * values.std() / np.sqrt(2 * effective_size)))


def spectrum(members: Sequence[xr.DataArray]) -> xr.Dataset:
    """Compute Welch's power spectrum of monthly anomalies, with Hann windows of 256 months and 50 % overlap.

    Args:
        members: Indices in K, each with or without a `member` dimension. All are concatenated.

    Returns:
        Over `period` in years: `power`, and the mean (`red_noise`) and 95 % range (`low`, `high`) of 1000 AR(1) series
        of the same length, variance and autocorrelation. The attribute `chance` is the p-value of the highest peak
        between 2 and 7 years: the fraction of those series with as high a peak, relative to `red_noise`, in that band.
    """
    from scipy.signal import lfilter, welch

    members = [select_member(index, i) for index in members for i in range(index.sizes.get("member", 1))]
    for index in members:
        if len(index) < 12 * MIN_SPECTRUM_YEARS or (np.diff(RecordTimes(index).month_index) != 1).any():
            raise InsufficientDataError(f"{MIN_SPECTRUM_YEARS} years of monthly means without a gap")
    values = np.concatenate(members)
    if values.std() < 1e-6:
        raise InsufficientDataError("an index that varies")
    method = {"fs": 12, "window": "hann", "nperseg": min(_SEGMENT_MONTHS, len(values))}
    frequency, power = welch(values, **method)

    autocorrelation, rng, batches = compute_autocorrelation(values), np.random.default_rng(0), []
    batch_count = min(1 + _SAMPLE_COUNT * len(values) // _VALUES_PER_BATCH, _SAMPLE_COUNT)
    for batch in np.array_split(range(_SAMPLE_COUNT), batch_count):
        innovations = values.std() * rng.standard_normal((len(batch), len(values)))
        innovations[:, 1:] *= np.sqrt(1 - autocorrelation**2)
        batches.append(welch(lfilter([1], [1, -autocorrelation], innovations), **method)[1])

    period, power, noise = 1 / frequency[1:], power[1:], np.concatenate(batches)[:, 1:]
    red, (low, high) = noise.mean(axis=0), np.percentile(noise, (2.5, 97.5), axis=0)
    band = (period >= _ENSO_PERIODS[0]) & (period <= _ENSO_PERIODS[1])
    peak = np.flatnonzero(band)[(power / red)[band].argmax()]
    exceedances = ((noise / red)[:, band].max(axis=1) >= power[peak] / red[peak]).sum()
    columns = {"power": power, "red_noise": red, "low": low, "high": high}
    return xr.Dataset(
        {name: ("period", column, {"units": "K2 year"}) for name, column in columns.items()},
        {"period": ("period", period, {"units": "year"})},
        {
            "persistence": autocorrelation,
            "peak_period": float(period[peak]),
            "peak_period_margin": float(period[peak] ** 2 * frequency[1]),  # one frequency bin
            "above_band": bool((power > high)[band].any()),
            "chance": float((1 + exceedances) / (1 + _SAMPLE_COUNT)),
        },
    )
