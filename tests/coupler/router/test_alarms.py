"""Each kind of drift raises its alarm, and a stationary seasonal cycle raises none."""

from datetime import timedelta

import numpy as np
import pytest

from coupler.config.members import MemberSpec
from coupler.config.settings import AlarmLimits
from coupler.router.diagnostics.alarms import AlarmMonitor
from coupler.rundir.legs import Leg
from coupler.transforms import Exchange
from seamline.grid import CurvilinearGrid, LatLonGrid
from seamline.time import Duration, Window, parse_date

CELLS = LatLonGrid(np.arange(15.0, 360, 30), np.arange(-85.0, 90, 10), np.zeros((18, 12)))
GRID = CurvilinearGrid.from_lat_lon(CELLS, np.ones(CELLS.shape, bool))
LAT, START, STEP = GRID.lat[GRID.wet], parse_date("2001-01-01", "360_day"), timedelta(days=5)


def collect_alarms(directory, pile_up_rate=0.0, growth=0.0, oscillation=0.0, heat=0.0, water=0.0):
    """Run seven years in seven-month legs, so that the history passes through restarts."""
    random, previous, count = np.random.default_rng(0), None, 0
    for index in range(12):
        period = Window(Duration(months=7).add_to(START, index), Duration(months=7).add_to(START, index + 1))
        leg = Leg(
            MemberSpec(0, Window(START, period.end), seed=0), period, STEP, directory / str(index), previous
        )
        leg.staging.mkdir(parents=True)
        alarms, previous = AlarmMonitor(AlarmLimits(), GRID, leg), leg.staging
        for window in period.split(STEP):
            years, count = (window.start - START).days / 360, count + 1
            season = np.cos(2 * np.pi * years) * np.sign(LAT)
            thickness = (2 + season) * (1 + growth * years * (LAT < 0))
            thickness[-1] += pile_up_rate * years
            daily_cycle, weather = 4 * np.sin(np.pi / 2 * count), random.normal(0, 3, LAT.shape)
            surface = {
                "ice_fraction": (abs(LAT) > 65 - 10 * season) * 0.9,
                "ice_thickness": thickness,
                "ice_temperature": 255 - 12 * season + daily_cycle + weather + oscillation * (-1) ** count,
            }
            alarms.record_budget(20 * season[-1] + heat, -3.5e-6 + 2e-6 * season[-1] + water)
            alarms.record_exchange(
                Exchange(window, window, {}, {k: v.astype("f4") for k, v in surface.items()}, {}, {}, 0)
            )
        alarms.close()
    return alarms.raised


def test_a_stationary_seasonal_cycle_raises_no_alarm(tmp_path):
    assert collect_alarms(tmp_path) == []


@pytest.mark.parametrize(
    ("fault", "name", "expected_text"),
    [
        ({"pile_up_rate": 2}, "ice_pile_up", "85.00N 15.00W"),
        ({"growth": 0.15}, "ice_drift_south", "km3"),
        ({"oscillation": 8}, "ice_zigzag", "K between exchanges"),
        ({"heat": -8}, "heat_imbalance", "-8.0 W/m2"),
        ({"water": 1e-5}, "water_imbalance", "+0.21 m"),
    ],
)
def test_each_fault_raises_its_alarm_once(tmp_path, fault, name, expected_text):
    (alarm,) = collect_alarms(tmp_path, **fault)
    assert alarm["name"] == name
    assert expected_text in alarm["message"]
