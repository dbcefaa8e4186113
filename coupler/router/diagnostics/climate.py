"""Global means for monitoring. They affect neither the coupling nor the output files."""

from typing import Any

from coupler.router.diagnostics.alarms import compute_ice_volume
from coupler.router.restart_io import read_restart, write_restart
from coupler.rundir.legs import Leg
from coupler.transforms import Exchange
from fluxes.constants import ZERO_CELSIUS
from fluxes.jit import compile_kernel
from seamline.fields import Array
from seamline.grid import CurvilinearGrid, LatLonGrid

MAX_HISTORY_LENGTH = 24
_MIN_MONTH_COUNT = 3  # until the run has reached this many months, the history is daily
_KM3_PER_M3 = 1e-9

type Climate = dict[str, float | None]
type _History = list[dict[str, Any]]  # oldest first; each entry has `period`, `count` and `sums`


class ClimateMonitor:
    """Tracks `coupler.rundir.status.CLIMATE_VARIABLES`, with the sampling and areas of the output files.

    Another thread calls `get_summary`, so `record_exchange` replaces state and never mutates it.
    """

    def __init__(self, ocean_grid: CurvilinearGrid, atmosphere_grid: LatLonGrid, leg: Leg) -> None:
        self._leg = leg
        area, is_north = ocean_grid.area[ocean_grid.wet].astype(float), ocean_grid.lat[ocean_grid.wet] >= 0
        self._ocean_weights = area / area.sum()
        self._atmosphere_weights = (atmosphere_grid.area / atmosphere_grid.area.sum()).reshape(-1)
        self._areas = area, area * is_north
        self._has_north, self._has_south = is_north.any(), not is_north.all()
        header = read_restart(leg, "climate")[1]
        self._latest: Climate = {}
        self._daily: _History = header.get("daily", [])
        self._monthly: _History = header.get("monthly", [])

    def record_exchange(self, exchange: Exchange) -> None:
        surface, air_temperature = exchange.surface, exchange.atmosphere_fields["air_temperature"].reshape(-1)
        _, _, north, total = compute_ice_volume(
            surface["ice_fraction"], surface["ice_thickness"], *self._areas
        )
        climate: Climate = {
            "tos": _sum_weighted(surface["sea_temperature"], self._ocean_weights) - ZERO_CELSIUS,
            "tas": _sum_weighted(air_temperature, self._atmosphere_weights),
            "ice_volume_north": _KM3_PER_M3 * north if self._has_north else None,
            "ice_volume_south": _KM3_PER_M3 * (total - north) if self._has_south else None,
        }
        date = exchange.window.start
        month = f"{date.year:04d}-{date.month:02d}"
        self._latest = climate
        self._daily = _add_sample(self._daily, f"{month}-{date.day:02d}", climate)
        self._monthly = _add_sample(self._monthly, month, climate)

    def get_summary(self) -> dict[str, Any]:
        """Return the `climate` and `climate_history` keys of a member's status."""
        history = self._monthly if len(self._monthly) >= _MIN_MONTH_COUNT else self._daily
        return {
            "climate": self._latest,
            "climate_history": [
                {"period": entry["period"]}
                | dict.fromkeys(self._latest)
                | {name: total / entry["count"] for name, total in entry["sums"].items()}
                for entry in history
            ],
        }

    def close(self) -> None:
        write_restart(self._leg, "climate", {}, {"daily": self._daily, "monthly": self._monthly})


def _add_sample(history: _History, period: str, climate: Climate) -> _History:
    """Return a copy of `history` with `climate` added to the entry of `period`."""
    count, sums = 0, {}
    if history and history[-1]["period"] == period:
        count, sums, history = history[-1]["count"], history[-1]["sums"], history[:-1]
    sums = {name: sums.get(name, 0.0) + value for name, value in climate.items() if value is not None}
    return [*history, {"period": period, "count": count + 1, "sums": sums}][-MAX_HISTORY_LENGTH:]


@compile_kernel
def _sum_weighted(values: Array, weights: Array) -> float:
    """A sequential float64 sum: unlike BLAS, it gives the same bits for any thread count."""
    total = 0.0
    for i in range(len(values)):
        total += weights[i] * values[i]
    return total
