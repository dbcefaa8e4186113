"""Synthetic hindcasts with a known drift, error and spread."""

import numpy as np
import pandas as pd
import xarray as xr

MONTHS = pd.date_range("1980-01-01", periods=12 * 32, freq="MS")
LEAD_COUNT, MEMBER_COUNT, ERROR, SPREAD = 3, 6, 0.5, 0.3


def make_index_pair(seed=0, start_months=(2, 11)):
    """Forecasts of red noise on a seasonal cycle. Their drift depends on the start month and the lead."""
    rng = np.random.default_rng(seed)
    anomaly = np.zeros(len(MONTHS))
    for index in range(1, len(MONTHS)):
        anomaly[index] = 0.8 * anomaly[index - 1] + 0.6 * rng.normal()
    observed = 15 + 8 * np.cos(np.pi * MONTHS.month.to_numpy() / 6) + anomaly
    rows = np.flatnonzero(MONTHS.month.isin(start_months) & (MONTHS.year > 1980) & (MONTHS.year < 2011))
    drift = np.outer(MONTHS.month[rows], 1 + np.arange(LEAD_COUNT))
    means = observed[rows[:, None] + np.arange(LEAD_COUNT)] + drift + rng.normal(0, ERROR, drift.shape)
    members = means[..., None] + rng.normal(0, SPREAD, (*means.shape, MEMBER_COUNT))
    forecasts = xr.Dataset(
        {"index": (("init", "lead", "member"), members, {"units": "degC"})},
        {"init": MONTHS[rows], "lead": ("lead", np.arange(LEAD_COUNT), {"units": "months"})},
    )
    return forecasts, xr.Dataset({"index": ("time", observed, {"units": "degC"})}, {"time": MONTHS})


def spread_over_grid(index, step, name="tos"):
    """The field is `index` times 1 in the north and 0.5 in the south, with land at the South Pole."""
    lat, lon = np.arange(-90 + step / 2, 90, step), np.arange(step / 2, 360, step)
    factor = xr.DataArray(np.select([lat > 0, lat > -60], [1, 0.5], np.nan), {"lat": lat})
    field = 0.3 * index * factor * xr.DataArray(np.ones(len(lon)), {"lon": lon})
    return field.assign_attrs(units="degC").to_dataset(name=name)
