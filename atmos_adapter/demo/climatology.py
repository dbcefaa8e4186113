"""The demo atmosphere's forcing and initial states: one climatological year, repeated in any calendar."""

from datetime import timedelta
from functools import cache
from pathlib import Path

import cftime
import numpy as np
import torch
import xarray as xr
from fme.ace.stepper.insolation.config import InsolationConfig, ValueConfig
from fme.core.coordinates import LatLonCoordinates

from atmos_adapter.ace import names
from seamline.fields import Array, Fields
from seamline.grid import LatLonGrid
from seamline.io import datasets
from seamline.time import Date

NEW_YEAR = cftime.datetime(2001, 1, 1, calendar="noleap")
STEP = timedelta(hours=6)
SOLAR_CONSTANT = 1368.0  # W m-2, SPEEDY's
INSOLATION_BATCH_SIZE = 20  # steps: one call to fme for a single time is mostly overhead
ANOMALY_PREFIX = "weather_"  # followed by a prognostic name: samples of anomalies from the monthly mean


class Climatology:
    def __init__(self, path: Path) -> None:
        with datasets.open_dataset(path, "demo atmosphere's climatology") as dataset:
            self._variables = {str(name): variable.values for name, variable in dataset.variables.items()}
        self._anomalies = {
            name.removeprefix(ANOMALY_PREFIX): v
            for name, v in self._variables.items()
            if name.startswith(ANOMALY_PREFIX)
        }
        self.anomaly_names = list(self._anomalies)
        # Twice around the globe, so that a shift in longitude is a slice.
        self._tiled_anomalies = np.tile(np.stack([*self._anomalies.values()], axis=1), 2)
        lat, lon = self._variables["lat"], self._variables["lon"]
        self.grid = LatLonGrid(lon, lat, self._variables[names.LAND].astype(float))
        self._insolation = InsolationConfig("sun", ValueConfig(SOLAR_CONSTANT)).build(
            STEP, LatLonCoordinates(lat=torch.tensor(lat).float(), lon=torch.tensor(lon).float())
        )
        self._get_insolation_batch = cache(self._compute_insolation_batch)

    def read_forcing(self, date: Date) -> Fields:
        offset = _to_noleap_offset(date)
        batch_index = offset // STEP % INSOLATION_BATCH_SIZE
        land = self._variables[names.LAND]
        ice = self._interpolate_monthly("ice_concentration", offset) * (1 - land)
        return {
            names.LAND: land,
            names.ICE: ice,
            names.OCEAN: 1 - land - ice,
            names.SURFACE_TEMPERATURE: self._interpolate_monthly(names.SURFACE_TEMPERATURE, offset),
            "HGTsfc": self._variables["HGTsfc"],
            "land_season": self._interpolate_monthly("land_season", offset),
            "DSWRFtoa": self._get_insolation_batch(offset - batch_index * STEP)[batch_index],
        }

    def build_initial_state(self, date: Date, member: int) -> Fields:
        """Return the climatology at `date` plus a random combination of anomalies, seeded by `member`."""
        weights = self._sample_weights(np.random.default_rng(member))
        return {
            name: self._interpolate_monthly(name, _to_noleap_offset(date)) + (weights * samples).sum(axis=0)
            for name, samples in self._anomalies.items()
        }

    def sample_anomalies(self, rng: np.random.Generator) -> Array:
        """Return a random combination of the anomaly samples, each shifted by a random longitude.

        The shape is (variable, lat, lon), in the order of `anomaly_names`.
        """
        weights, lon_count = self._sample_weights(rng).astype(np.float32).ravel(), len(self.grid.lon)
        shifts = rng.integers(lon_count, size=len(weights))
        mixed = np.zeros_like(self._tiled_anomalies[0, ..., :lon_count])
        for sample, weight, shift in zip(self._tiled_anomalies, weights, shifts, strict=True):
            mixed += weight * sample[..., lon_count - shift : 2 * lon_count - shift]
        return mixed

    def _compute_insolation_batch(self, offset: timedelta) -> Array:
        """Return the insolation of consecutive steps from `offset` on, as (time, lat, lon)."""
        dates = [NEW_YEAR + offset + index * STEP for index in range(INSOLATION_BATCH_SIZE)]
        return self._insolation.compute(xr.DataArray(dates), {})["sun"].cpu().numpy()

    def _sample_weights(self, rng: np.random.Generator) -> Array:
        """Draw one weight per anomaly sample, with unit norm to preserve the variance."""
        weights = rng.standard_normal((len(self._anomalies[names.SURFACE_TEMPERATURE]), 1, 1))
        return weights / np.linalg.norm(weights)

    def _interpolate_monthly(self, name: str, offset: timedelta) -> Array:
        month, weight = divmod(12 * offset / timedelta(days=365) - 0.5, 1)
        means = self._variables[name]
        return (1 - weight) * means[int(month) % 12] + weight * means[int(month + 1) % 12]


def _to_noleap_offset(date: Date) -> timedelta:
    """Return the time since 1 January of the same season and time of day in a 365-day year."""
    december = date.replace(month=12, day=1)
    day = round((date.dayofyr - 1) * 365 / (december.dayofyr - 1 + december.daysinmonth))
    # Round to 3 hours, because fme's orbit table lacks the 2.4 hours before the September equinox.
    return timedelta(days=day, hours=3 * round(date.hour / 3))
