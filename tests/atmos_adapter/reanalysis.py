"""Analytic weather, saved as the Climate Data Store saves ERA5."""

from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import atmos_adapter
import fluxes

LAT, LON = np.arange(90, -91, -10.0), np.arange(0, 360, 10.0)


def build_land_fraction(lat, lon):
    climatology_path = Path(atmos_adapter.__file__).parent / "demo/data/climatology.nc"
    land = xr.load_dataset(climatology_path).land_fraction.pad(lon=(0, 1), mode="wrap")
    land["lon"] = np.linspace(0, 360, land.lon.size)
    return land.interp(lat=lat.clip(land.lat.values[0], land.lat.values[-1]), lon=lon).values.clip(0, 1)


def compute_shortwave(ends, lat=LAT, lon=LON):
    """W m-2 in the hour up to each time, summed over ten-minute steps."""
    times = pd.DatetimeIndex((ends.values[:, None] - np.arange(5, 60, 10).astype("m8[m]")).ravel())
    hour = (times.hour + times.minute / 60).values[:, None, None]
    season = (times.day_of_year.values[:, None, None] - 1 + hour / 24) / 365 % 1
    cos_zenith = fluxes.cos_zenith(latitude=lat[:, None], longitude=lon, year_fraction=season, hour=hour)
    return 800 * cos_zenith.clip(0).reshape(len(ends), 6, len(lat), len(lon)).mean(axis=1)


def make_era5_dataset(start="2001-01-01", periods=25, every="1h"):
    """Each field but shortwave is linear in time, and differs from row to row and from column to column."""
    times = pd.date_range(start, periods=periods, freq=every)
    days = ((times - times[0]) / pd.Timedelta(days=1)).values[:, None, None]
    row, column = np.radians(LAT)[:, None], np.radians(LON)
    wave = 0.2 * np.sin(row) + 0.3 * np.sin(column) + days / max(days.max(), 1)
    temperature = 258 + 41 * np.cos(row).clip(0) ** 1.2 + wave
    fields = {
        "u10": (-6 * np.cos(4 * row) + wave, "m s**-1"),
        "v10": (1 + wave, "m s**-1"),
        "t2m": (temperature, "K"),
        "d2m": (temperature - 4, "K"),
        "sp": (101000 + 100 * wave, "Pa"),
        "ssrd": (3600 * compute_shortwave(times), "J m**-2"),
        "strd": (3600 * (0.85 * 5.67e-8 * (temperature - wave) ** 4 + wave), "J m**-2"),
        "tp": (1e-4 + 1e-5 * wave, "m"),
        "slhf": (3600 * (-90 + wave), "J m**-2"),
        "lsm": (build_land_fraction(LAT, LON) + 0 * wave, "(0 - 1)"),
    }
    dims = "valid_time", "latitude", "longitude"
    return xr.Dataset(
        {name: (dims, values, {"units": units}) for name, (values, units) in fields.items()},
        {"valid_time": times, "latitude": LAT, "longitude": LON, "number": 0},
    )


def write_fill_in_file(directory):
    """A `fill_in` section for any date in January."""
    make_era5_dataset(periods=4, every="6h")[["ssrd", "strd", "tp"]].to_netcdf(directory / "fill.nc")
    return {"paths": str(directory / "fill.nc"), "accumulation": "1 hour", "repeat": "day"}
