"""Distribution of a window's mean shortwave over its exchanges, by solar zenith angle."""

from datetime import timedelta

import numpy as np

from fluxes.sun import compute_mean_cos_zenith
from seamline.fields import Array
from seamline.time import Window

_MAX_IRRADIANCE = 1420.0  # W m-2, at the top of the atmosphere at perihelion
_MIN_COS_ZENITH = 1e-3  # well above the rounding error of the mean cosine
_HOUR = timedelta(hours=1)


class DiurnalShortwaveScaling:
    """Scale factors for a window's mean shortwave in each exchange interval. They average to 1.

    Near the terminator and in the polar night, remapping or an ML atmosphere can give a cell more shortwave
    than its insolation allows. That excess is distributed uniformly in time, which bounds the factors.
    """

    def __init__(self, window: Window, latitude: Array, longitude: Array, shortwave: Array) -> None:
        midpoint = window.start + window.length / 2
        new_year = midpoint.replace(month=1, day=1, hour=0, minute=0, second=0, microsecond=0)
        year_fraction = (midpoint - new_year) / (new_year.replace(year=midpoint.year + 1) - new_year)
        self._solar_arguments = latitude, longitude, np.float32(year_fraction)
        cos_zenith = self._compute_cos_zenith(window)
        self._normalization = np.maximum(cos_zenith, np.maximum(shortwave / _MAX_IRRADIANCE, _MIN_COS_ZENITH))
        self._uniform_part = self._normalization - cos_zenith

    def compute_factor(self, interval: Window) -> Array:
        return (self._compute_cos_zenith(interval) + self._uniform_part) / self._normalization

    def _compute_cos_zenith(self, interval: Window) -> Array:
        start = interval.start
        hour = start.hour + start.minute / 60 + start.second / 3600
        return compute_mean_cos_zenith(*self._solar_arguments, hour, interval.length / _HOUR)
