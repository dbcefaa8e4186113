"""Alarms for drift and oscillation, which range checks cannot detect. An alarm does not stop the run."""

from typing import Any

import numpy as np

from coupler.config.settings import AlarmLimits
from coupler.router.restart_io import read_restart, write_restart
from coupler.rundir.legs import Leg
from coupler.transforms import Exchange
from fluxes.jit import compile_kernel
from seamline.fields import Array
from seamline.grid import CurvilinearGrid
from seamline.time import Duration, format_date
from seamline.validation import format_location

_YEAR = Duration(months=12)
_DRIFT_YEAR_COUNT = 5
_MIN_ICE_VOLUME = 1e12  # m3; lower bound of the reference volume for relative drift
_GLOBAL_RUNOFF = 0.11  # m per year over the ocean area; balances net evaporation
_METRES_PER_YEAR = 365.25 * 86400 / 1000  # per kg m-2 s-1
_COMPACT_ICE_FRACTION = 0.5


class AlarmMonitor:
    """Raises each alarm at most once. Drift is tested on annual means, which remove the seasonal cycle."""

    def __init__(self, limits: AlarmLimits, grid: CurvilinearGrid, leg: Leg) -> None:
        self._limits, self._leg = limits, leg
        self._lon, self._lat, self._area = (
            values[grid.wet].astype(float) for values in (grid.lon, grid.lat, grid.area)
        )
        self._ocean_area, self._is_global = float(self._area.sum()), grid.is_global
        self._northern_area = np.where(self._lat >= 0, self._area, 0)
        arrays, header = read_restart(leg, "alarms")
        self._ice_temperatures = arrays.get(
            "ice_temperatures", np.full((4, len(self._area)), np.nan, np.float32)
        )
        self._count: int = header.get("count", 0)
        self._sums: dict[str, float] = header.get("sums", {})
        self._years: list[dict[str, float]] = header.get("years", [])
        self.raised: list[dict[str, Any]] = header.get("raised", [])

    def record_exchange(self, exchange: Exchange) -> None:
        ice_fraction, thickness = exchange.surface["ice_fraction"], exchange.surface["ice_thickness"]
        cell_index, mean_thickness, north, total = compute_ice_volume(
            ice_fraction, thickness, self._area, self._northern_area
        )
        if mean_thickness > self._limits.ice_thickness:
            location = format_location(self._lon[cell_index], self._lat[cell_index])
            self._raise_alarm(
                "ice_pile_up", exchange, f"Cell-mean ice thickness is {mean_thickness:.1f} m at {location}."
            )

        history = tuple(self._ice_temperatures[(self._count + age) % 4] for age in range(4))
        amplitude = _compute_oscillation(ice_fraction, exchange.surface["ice_temperature"], *history)
        self._count += 1
        if amplitude > self._limits.ice_zigzag:
            self._raise_alarm(
                "ice_zigzag",
                exchange,
                f"Ice surface temperature oscillates by {amplitude:.1f} K between exchanges.",
            )

        for kind, units in {"heat": "W/m2", "water": "kg/m2/s"}.items():
            if unreturned := exchange.budget_terms.get(f"unreturned_{kind}"):
                message = (
                    f"The conservation correction reached its limit, and {unreturned / self._ocean_area:+.2g} "
                    f"{units} was not returned. See unreturned_{kind} in the budget files."
                )
                self._raise_alarm(f"{kind}_not_conserved", exchange, message)

        for name, value in {"exchanges": 1, "north": north, "south": total - north}.items():
            self._sums[name] = self._sums.get(name, 0) + value
        if exchange.ends_window and exchange.window.end >= _YEAR.add_to(
            self._leg.run_start, len(self._years) + 1
        ):
            self._finish_year(exchange)

    def record_budget(self, heat: float, water: float) -> None:
        """Record a window's mean heat (W m-2) and water (kg m-2 s-1) flux into the ocean."""
        for name, value in {"windows": 1, "heat": heat, "water": water}.items():
            self._sums[name] = self._sums.get(name, 0) + value

    def _finish_year(self, exchange: Exchange) -> None:
        sums, limits = self._sums, self._limits
        self._sums = {}
        self._years.append(
            {hemisphere: sums[hemisphere] / sums["exchanges"] for hemisphere in ("north", "south")}
        )
        for hemisphere in ("north", "south") if len(self._years) >= _DRIFT_YEAR_COUNT else ():
            volumes = np.array([year[hemisphere] for year in self._years[-_DRIFT_YEAR_COUNT:]])
            is_monotonic = abs(np.sign(np.diff(volumes)).sum()) == _DRIFT_YEAR_COUNT - 1
            if is_monotonic and np.ptp(volumes) > limits.ice_drift * max(volumes[0], _MIN_ICE_VOLUME):
                change = f"from {volumes[0] / 1e9:,.0f} to {volumes[-1] / 1e9:,.0f} km3"
                self._raise_alarm(
                    f"ice_drift_{hemisphere}",
                    exchange,
                    f"Ice volume in the {hemisphere} changed monotonically {change} in {_DRIFT_YEAR_COUNT} years.",
                )
        if not self._is_global:
            return
        heat, water = sums["heat"] / sums["windows"], sums["water"] / sums["windows"] * _METRES_PER_YEAR
        if abs(heat) > limits.heat_imbalance:
            self._raise_alarm(
                "heat_imbalance", exchange, f"The annual mean heat flux into the ocean is {heat:+.1f} W/m2."
            )
        if "water_runoff" in exchange.budget_terms:
            message = f"Annual precipitation and runoff minus evaporation is {water:+.2f} m."
        else:
            message = (
                f"Annual precipitation minus evaporation is {water:+.2f} m; runoff adds {_GLOBAL_RUNOFF} m."
            )
            water += _GLOBAL_RUNOFF
        if abs(water) > limits.water_imbalance:
            self._raise_alarm("water_imbalance", exchange, message)

    def _raise_alarm(self, name: str, exchange: Exchange, message: str) -> None:
        if all(alarm["name"] != name for alarm in self.raised):
            self.raised = [
                *self.raised,
                {"name": name, "date": format_date(exchange.interval.start), "message": message},
            ]

    def close(self) -> None:
        header = {"count": self._count, "sums": self._sums, "years": self._years, "raised": self.raised}
        write_restart(self._leg, "alarms", {"ice_temperatures": self._ice_temperatures}, header)


@compile_kernel
def compute_ice_volume(
    ice_fraction: Array, thickness: Array, area: Array, northern_area: Array
) -> tuple[int, float, float, float]:
    """Return the index and value (m) of the largest cell-mean thickness, and the northern and total volume (m3)."""
    cell_index, max_thickness, northern, total = 0, 0.0, 0.0, 0.0
    for i in range(len(ice_fraction)):
        if ice_fraction[i] > 0:
            mean_thickness = np.float64(ice_fraction[i]) * thickness[i]
            northern += northern_area[i] * mean_thickness
            total += area[i] * mean_thickness
            if mean_thickness > max_thickness:
                cell_index, max_thickness = i, mean_thickness
    return cell_index, max_thickness, northern, total


@compile_kernel
def _compute_oscillation(
    ice_fraction: Array, temperature: Array, oldest: Array, older: Array, old: Array, last: Array
) -> float:
    """Return the rms amplitude (K) of the two-exchange oscillation in compact ice, and overwrite `oldest`.

    The filter removes a linear trend and a four-exchange period, which is the diurnal cycle at 6 hours.
    """
    square_sum, count = 0.0, 0
    for i in range(len(ice_fraction)):
        current = temperature[i] if ice_fraction[i] > _COMPACT_ICE_FRACTION else np.float32(np.nan)
        amplitude = (oldest[i] - 2 * older[i] + 2 * old[i] - 2 * last[i] + current) / 8
        oldest[i] = current
        if amplitude == amplitude:
            square_sum += amplitude * amplitude
            count += 1
    return float(np.sqrt(square_sum / count)) if count >= 10 else 0.0
