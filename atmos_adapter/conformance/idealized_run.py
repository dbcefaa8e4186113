"""A short control run of an atmosphere over a zonally symmetric ocean, from which the checks branch."""

from pathlib import Path
from typing import Any

import numpy as np

from atmos_adapter.interface import Atmosphere
from seamline.fields import Array, Fields
from seamline.grid import LatLonGrid
from seamline.regions import Box
from seamline.time import Window

_FREEZING_POINT = 271.4  # K


class ConformanceError(Exception):
    """A failed conformance check."""


def select_cells(box: Box, grid: LatLonGrid) -> Array:
    """Return the (lat, lon) mask of `box`. On a coarse grid it has at least the nearest row and column."""
    lat_distance = abs(grid.lat - (box.south + box.north) / 2)
    lon_distance = abs((grid.lon - (box.west + box.east) / 2 + 180) % 360 - 180)
    rows = box.contains(np.array(box.west), grid.lat) | (lat_distance == lat_distance.min())
    columns = box.contains(grid.lon, np.array(box.south)) | (lon_distance == lon_distance.min())
    return np.outer(rows, columns)


class IdealizedRun:
    """Steps member 0 through `windows`, and saves its state after the first in `restart_directory`.

    Attributes:
        control: The atmosphere fields of each window, without an SST anomaly.
        is_ocean: The mask of the cells with a land fraction below 0.5.
    """

    def __init__(self, atmosphere: Atmosphere[Any], windows: list[Window], restart_directory: Path) -> None:
        self.atmosphere, self.windows, self._restart_directory = atmosphere, windows, restart_directory
        self.description, self.grid = atmosphere.description, atmosphere.description.grid
        self.is_ocean = self.grid.land_fraction < 0.5
        state, first_fields = self.step(atmosphere.start(windows[0].start, 0), windows[0])
        atmosphere.save(state, restart_directory)
        self.control = [first_fields, *self._run_steps(state, len(windows) - 1, 0.0)]

    def build_surface(self, sst_anomaly: Array | float = 0.0) -> Fields:
        """Return a lower boundary with 28 C at the equator and ice poleward of 65 degrees, plus `sst_anomaly`."""
        lat = np.broadcast_to(abs(self.grid.lat[:, None]), self.grid.shape)
        sst = _FREEZING_POINT + 29.8 * np.cos(np.radians(np.minimum(lat * 90 / 65, 90))) ** 1.2 + sst_anomaly
        ice_fraction = np.clip((lat - 65) / 10, 0, 0.95)
        surface = {
            "surface_temperature": (1 - ice_fraction) * sst + ice_fraction * 260,
            "sea_temperature": sst,
            "ice_fraction": ice_fraction,
            "coupled": self.grid.land_fraction < 1,
        }
        return {name: values.astype(np.float32) for name, values in surface.items()}

    def step(self, state: Any, window: Window, sst_anomaly: Array | float = 0.0) -> tuple[Any, Fields]:
        """Advance `state`, and check the type and shape of each declared field. Masked values become NaN."""
        state, fields = self.atmosphere.advance(state, self.build_surface(sst_anomaly), window)
        names = [*self.description.provides, *self.description.extra]
        for name in names:
            if not isinstance(fields.get(name), np.ndarray):
                raise ConformanceError(f"advance returned no NumPy array for {name}")
            if fields[name].shape != self.grid.shape:
                raise ConformanceError(
                    f"{name} has shape {fields[name].shape}, expected (lat, lon) = {self.grid.shape}"
                )
        return state, {name: np.ma.filled(fields[name].astype(np.float32), np.nan) for name in names}

    def run_branch(self, step_count: int, sst_anomaly: Array | float = 0.0) -> list[Fields]:
        """Restore the saved state, and return the fields of `step_count` windows from the second one on."""
        return self._run_steps(self.atmosphere.restore(self._restart_directory), step_count, sst_anomaly)

    def average(self, values: Array, region: Array | Box) -> float:
        """Return the area-weighted mean of `values` over `region`, a mask or a box."""
        mask = select_cells(region, self.grid) if isinstance(region, Box) else region
        return float(np.average(values, weights=self.grid.area * mask))

    def _run_steps(self, state: Any, step_count: int, sst_anomaly: Array | float) -> list[Fields]:
        outputs = []
        for window in self.windows[1 : 1 + step_count]:
            state, fields = self.step(state, window, sst_anomaly)
            outputs.append(fields)
        return outputs
