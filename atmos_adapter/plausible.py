"""Plausibility checks for unit and sign errors that lie within `Field.valid`, and the mean solar zenith angle."""

import numpy as np

from atmos_adapter.dates import compute_year_fraction, get_hour_of_day
from fluxes.sun import compute_mean_cos_zenith
from seamline.fields import ATMOSPHERE_FIELDS, Array, Fields
from seamline.grid import LatLonGrid
from seamline.time import Window

MIN_STRESS_WIND_COSINE = 0.3  # over the ocean; about 0.9 in observations
HUMIDITY_PER_KELVIN = 0.065  # relative change of saturation humidity (Clausius-Clapeyron)

GLOBAL_MEAN_RANGES = {
    "air_temperature": (260, 310),
    "specific_humidity": (2e-3, 0.03),
    "pressure": (90e3, 106e3),
    "shortwave_down": (100, 345),
    "longwave_down": (200, 480),
    "precipitation": (3e-6, 1.5e-4),
    "shortwave_net": (80, 345),
    "longwave_net": (-150, -10),
    "sensible_heat": (-80, 30),
    "latent_heat": (-300, -10),
    "snowfall": (0, 3e-5),
}

MAX_UNDERSHOOT = {
    "specific_humidity": 5e-4,
    "shortwave_down": 50.0,
    "shortwave_net": 50.0,
    "precipitation": 5e-5,
    "snowfall": 5e-5,
}
"""The largest negative magnitude, from a model or a packed file, that is clipped to zero. In each field's units."""


def clip_small_negatives(fields: Fields) -> Fields:
    return fields | {
        name: np.where((fields[name] < 0) & (fields[name] >= -MAX_UNDERSHOOT[name]), 0, fields[name])
        for name in fields.keys() & MAX_UNDERSHOOT
    }


def check_global_mean(name: str, values: Array, grid: LatLonGrid) -> str | None:
    """Return an error message if the area-weighted mean of `values` is implausible for the field `name`."""
    low, high = GLOBAL_MEAN_RANGES.get(name, ATMOSPHERE_FIELDS[name].valid)
    mean = np.average(values, weights=grid.area)
    if low <= mean <= high:
        return None
    return (
        f"{name} has a global mean of {mean:.4g} {ATMOSPHERE_FIELDS[name].units}, outside {low:g} to {high:g}"
    )


def compute_cosine(first: Array, second: Array, grid: LatLonGrid) -> float:
    """Return the area-weighted cosine similarity of two (lat, lon) fields where the land fraction is below 0.5."""
    weights = grid.area * (grid.land_fraction < 0.5)
    weighted = weights * first
    norm_product = np.sqrt((weighted * first).sum() * (weights * second * second).sum())
    return float((weighted * second).sum() / norm_product) if norm_product else 0.0


def sun_during(window: Window, grid: LatLonGrid) -> Array:
    """Return the (lat, lon) mean of max(cos(solar zenith angle), 0) over `window`, extended to at least 60 s."""
    season = compute_year_fraction(window.start + window.length / 2)
    hours = max(window.length.total_seconds(), 60) / 3600
    return compute_mean_cos_zenith(grid.lat[:, None], grid.lon, season, get_hour_of_day(window.start), hours)
