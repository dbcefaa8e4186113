"""Sample inputs for `fluxes.open_water`, and a wrapper of AirSeaFluxCode as the reference."""

import contextlib
import logging
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import xarray as xr

from tests.shared_data import get_shared_file

ERA5 = "fluxes/era5_20190715_6hourly_1deg.nc"
AUTHORS_OPTIONS = {
    "SST_fl": "bulk",
    "cskin": 1,
    "wl": 1,
    "maxiter": 50,
    "tol": ["all", 0.01, 0.01, 1e-5, 1e-3, 0.1, 0.1],
}
CONVERGED_WITHOUT_SKIN = {
    "SST_fl": "skin",
    "cskin": 0,
    "wl": 0,
    "maxiter": 100,
    "tol": ["all", 1e-5, 1e-5, 1e-5, 1e-6, 1e-4, 1e-4],
}


def compute_humidity(dew_point, pressure):
    """Specific humidity by ECMWF's form of Tetens' formula."""
    vapour = 611.21 * np.exp(17.502 * (dew_point - 273.16) / (dew_point - 32.19))
    return 0.622 * vapour / (pressure - 0.378 * vapour)


def load_era5_inputs(size, dtype=np.float32):
    """`size` sea points, evenly spaced through the four times of the ERA5 file, and repeated if need be."""
    with xr.open_dataset(get_shared_file(ERA5)) as era5:
        latitude = next(era5[name] for name in ("latitude", "lat") if name in era5.coords)
        fields = {
            "wind_speed": np.hypot(era5.u10, era5.v10),
            "air_temperature": era5.t2m,
            "specific_humidity": compute_humidity(era5.d2m, era5.sp),
            "sea_temperature": era5.sst,
            "pressure": era5.sp,
            "shortwave_down": era5.ssrd.clip(min=0) / 3600,
            "longwave_down": era5.strd / 3600,
            "latitude": latitude.broadcast_like(era5.sst),
        }
        sea = np.flatnonzero(era5.sst.notnull())
        indices = np.resize(sea[np.linspace(0, sea.size - 1, min(size, sea.size)).astype(int)], size)
        return {name: field.values.ravel()[indices].astype(dtype) for name, field in fields.items()}


def sample_weather(size, seed=0, dtype=np.float64):
    """Random weather that is harsher than ERA5's: calm to hurricane, 20 K unstable to 10 K stable."""
    rng = np.random.default_rng(seed)
    sea = rng.uniform(271.3, 305, size)
    air = sea + rng.triangular(-20, -1, 10, size)
    pressure = rng.uniform(95e3, 104e3, size)
    fields = {
        "wind_speed": np.exp(rng.uniform(np.log(0.2), np.log(60), size)),
        "air_temperature": air,
        "specific_humidity": np.minimum(compute_humidity(air, pressure) * rng.uniform(0.4, 1, size), 0.04),
        "sea_temperature": sea,
        "pressure": pressure,
        "shortwave_down": rng.uniform(-1000, 1000, size).clip(min=0),
        "longwave_down": 5.67e-8 * air**4 * rng.uniform(0.7, 1, size),
        "latitude": rng.uniform(-80, 90, size),
    }
    return {name: field.astype(dtype) for name, field in fields.items()}


@contextlib.contextmanager
def _disable_logging():
    handler = logging.NullHandler()  # with a handler in place, AirSeaFluxCode opens no log file
    logging.root.addHandler(handler)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
            logging.captureWarnings(False)
    finally:
        logging.root.removeHandler(handler)


def run_airseafluxcode(inputs, options, heights=(10, 2), method="ecmwf"):
    from AirSeaFluxCode import AirSeaFluxCode

    # On a fresh thread: it inspects the call stack, and pytest's is deep.
    with _disable_logging(), ThreadPoolExecutor(1) as thread:
        return thread.submit(
            AirSeaFluxCode,
            inputs["wind_speed"],
            inputs["air_temperature"],
            inputs["sea_temperature"],
            meth=method,
            lat=inputs["latitude"],
            hum=["q", inputs["specific_humidity"] * 1000],
            P=inputs["pressure"] / 100,
            Rs=inputs["shortwave_down"],
            Rl=inputs["longwave_down"],
            hin=list(heights),
            L="tsrv",
            **options,
        ).result()
