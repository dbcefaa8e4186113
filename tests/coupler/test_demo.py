"""The demo's year is a recognisable Earth."""

import matplotlib.image
import pytest

from tests.helpers.cli import load_output, run_cli

pytestmark = pytest.mark.heavy


def test_the_demo_has_trades_westerlies_a_warm_pool_and_ice_with_opposite_seasons(tmp_path):
    pytest.importorskip("fme")
    run_cli("demo", tmp_path, timeout=900)
    air, sea = load_output(tmp_path, "atmosphere_monthly"), load_output(tmp_path, "ocean_monthly")
    assert len(air.time) == len(sea.time) == 12
    assert "demo atmosphere" in air.source
    assert "ACE2" not in air.source

    wind = air.uas.where(air.sftlf < 50).mean(("time", "lon"))
    assert all(wind.sel(lat=lat, method="nearest") < -2.5 for lat in (-15, 15))
    assert all(wind.sel(lat=lat, method="nearest") > 2.5 for lat in (-50, 48))

    def compute_equatorial_mean(west, east):
        return sea.tos.where((abs(sea.lat) < 5) & (sea.lon > west) & (sea.lon < east)).mean()

    assert 28 < compute_equatorial_mean(130, 170) < 31
    assert compute_equatorial_mean(130, 170) - compute_equatorial_mean(240, 270) > 2

    extent = sea.areacello.where(sea.siconc > 15).transpose("time", ...) / 1e12
    north, south = (extent.where(half).sum(("y", "x")) for half in (sea.lat > 0, sea.lat < 0))
    march, september = 2, 8
    assert 18 > north[march] > north[september] + 4 > 7
    assert 24 > south[september] > south[march] + 8 > 9

    budget = load_output(tmp_path, "budget")
    assert abs(budget.heat_unexplained).max() < 1e-3
    assert abs(budget.heat_sent - budget.heat_from_atmosphere).max() < 1e-3
    assert budget.heat_coastal.mean() < 0.5
    assert matplotlib.image.imread(tmp_path / "report/overview.png").std() > 0.1
    assert "Sea surface temperature averages" in (tmp_path / "report/index.html").read_text()
