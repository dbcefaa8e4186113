"""Global means and their history, on fields whose integrals are known analytically."""

from datetime import timedelta

import numpy as np
import pytest

from coupler.config.members import MemberSpec
from coupler.router.diagnostics.climate import ClimateMonitor
from coupler.rundir.legs import Leg
from coupler.transforms import Exchange
from fluxes.constants import EARTH_RADIUS
from seamline.grid import CurvilinearGrid, LatLonGrid
from seamline.time import Window, parse_date

START, STEP = parse_date("0001-01-01", "360_day"), timedelta(days=10)
CELLS = LatLonGrid(np.arange(15.0, 360, 30), np.arange(89.0, -90, -2), np.zeros((90, 12)))
LATITUDE = np.broadcast_to(CELLS.lat[:, None], CELLS.shape)


def run_monitor(directory, leg_step_counts, wet=None):
    """The sea warms by 1 K per step, and 2 m of ice cover half of the area north of 60 N."""
    grid = CurvilinearGrid.from_lat_lon(CELLS, np.ones(CELLS.shape, bool) if wet is None else wet)
    start, previous, latitude = START, None, grid.lat[grid.wet]
    atmosphere_fields = {"air_temperature": (300 - 30 * np.sin(np.radians(LATITUDE)) ** 2).astype("f4")}
    for index, step_count in enumerate(leg_step_counts):
        period = Window(start, start + step_count * STEP)
        leg = Leg(
            MemberSpec(0, Window(START, period.end), seed=0), period, STEP, directory / str(index), previous
        )
        leg.staging.mkdir(parents=True)
        monitor = ClimateMonitor(grid, CELLS, leg)
        for window in leg.period.split(STEP):
            surface = {
                "sea_temperature": np.full(latitude.shape, 273.15 + (window.start - START) / STEP, "f4"),
                "ice_fraction": np.where(latitude > 60, 0.5, 0).astype("f4"),
                "ice_thickness": np.full(latitude.shape, 2, "f4"),
            }
            monitor.record_exchange(Exchange(window, window, atmosphere_fields, surface, {}, {}, 0))
        monitor.close()
        start, previous = leg.period.end, leg.staging
    return monitor.get_summary()


def test_means_and_volumes_equal_the_integrals_over_the_sphere(tmp_path):
    cap_area = 2 * np.pi * EARTH_RADIUS**2 * (1 - np.sin(np.radians(60)))
    expected = {"tos": 1, "tas": 300 - 30 / 3, "ice_volume_north": cap_area / 1e9, "ice_volume_south": 0}
    assert run_monitor(tmp_path, [2])["climate"] == pytest.approx(expected, rel=2e-5)


def test_a_hemisphere_without_ocean_has_no_ice_volume(tmp_path):
    summary = run_monitor(tmp_path, [2], wet=LATITUDE > 30)
    assert summary["climate"]["ice_volume_south"] is summary["climate_history"][0]["ice_volume_south"] is None
    assert summary["climate"]["ice_volume_north"] > 0


def test_a_long_run_keeps_the_last_24_monthly_means(tmp_path):
    history = run_monitor(tmp_path, [90])["climate_history"]
    assert (history[0]["period"], history[-1]["period"]) == ("0001-07", "0003-06")
    assert [entry["tos"] for entry in history] == pytest.approx(range(19, 90, 3), abs=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_the_history_does_not_depend_on_the_legs(tmp_path, seed):
    step_counts = np.random.default_rng(seed).integers(1, 20, 6).tolist()
    assert run_monitor(tmp_path / "split", step_counts) == run_monitor(
        tmp_path / "single", [sum(step_counts)]
    )
