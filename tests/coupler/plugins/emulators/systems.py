"""Small synthetic climates with known dynamics."""

import numpy as np
import xarray as xr

from coupler.plugins.emulators.dataset import AnnualDataset, GridCells
from coupler.plugins.emulators.emulator import Fitter
from coupler.plugins.emulators.experiment import Experiment

# next = current @ PROPAGATOR + noise: a damped four-year oscillation that drives a slow mode.
PROPAGATOR = np.array([[0.1, 0.75, 0.2], [-0.75, 0.1, 0.0], [0.0, 0.0, 0.7]])


def make_grid(shape=(9, 12)):
    return np.meshgrid(np.arange(shape[1]) * 360 / shape[1], np.linspace(-80, 80, shape[0]))


def make_wave_patterns(lon, lat, count):
    """Return smooth patterns on any grid, shape (count, cells)."""
    lon, lat = np.radians(lon.ravel()), np.radians(lat.ravel())
    return np.array([np.cos((n // 2 + 1) * lon + 1.3 * n + (n % 3 + 1) * lat) + 0.2 for n in range(count)])


def simulate_linear_system(years, rng, propagator=PROPAGATOR):
    series = rng.normal(size=(years + 30, len(propagator)))
    for year in range(1, len(series)):
        series[year] += series[year - 1] @ propagator
    return series[30:]


def make_dataset(*series, shape=(9, 12), noise=0.0, seed=0):
    """Return a dataset with one member per latent time series."""
    lon, lat = make_grid(shape)
    latents = np.concatenate(series)
    values = 288 + latents @ make_wave_patterns(lon, lat, latents.shape[1])
    values += noise * np.random.default_rng(seed).normal(size=values.shape)
    return AnnualDataset(
        name="synthetic",
        variable="tas",
        calendar="noleap",
        cells=GridCells(lon, lat, np.arange(lon.size), np.cos(np.radians(lat)).ravel()),
        values=values.astype(np.float32),
        years=np.concatenate([1 + np.arange(len(member)) for member in series]),
        segment_lengths=np.array([len(member) for member in series]),
    )


def make_linear_dataset(*segment_lengths, seed=0, noise=0.5, **options):
    rng = np.random.default_rng(seed)
    return make_dataset(
        *(simulate_linear_system(years, rng) for years in segment_lengths),
        noise=noise,
        seed=seed + 1,
        **options,
    )


def make_experiment(train, test, detrend=0, latent=3, pretraining_data=()):
    return Experiment(Fitter.from_dataset(train, detrend, latent, 0, pretraining_data), test)


def make_annual_dataset(years=60, seed=0, start=1901, calendar="noleap", shape=(9, 12)):
    lon, lat = make_grid(shape)
    time = xr.date_range(
        f"{start:04d}-07-01", periods=years, freq="YS-JUL", calendar=calendar, use_cftime=True
    )
    values = make_linear_dataset(years, seed=seed, shape=shape).values.reshape(years, *shape)
    axes = {"time": time, "lat": lat[:, 0], "lon": lon[0]}
    return xr.DataArray(values, axes, name="tas", attrs={"units": "K"})


def expand_to_monthly(means):
    """Return monthly means with a seasonal cycle, whose length-weighted annual means are `means`."""
    first = means.time.values[0]
    months = xr.date_range(
        f"{first.year:04d}-01-01",
        periods=12 * len(means),
        freq="MS",
        calendar=first.calendar,
        use_cftime=True,
    )
    days = np.array([month.daysinmonth for month in months]).reshape(-1, 12)
    cycle = 9 * np.cos(np.arange(12) / 2)
    cycle = cycle - (days @ cycle / days.sum(axis=1))[:, None]
    values = np.repeat(means.values, 12, axis=0) + cycle.reshape(-1, 1, 1)
    axes = {"time": months.shift(14, "D"), "lat": means.lat, "lon": means.lon}
    return xr.DataArray(values, axes, name=means.name, attrs=means.attrs)
