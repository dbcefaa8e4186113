"""The demo atmosphere's climate against textbook values, with tolerances for a small network."""

from datetime import timedelta

import numpy as np
import pytest

pytest.importorskip("fme")

from atmos_adapter.conformance import check_conformance
from atmos_adapter.demo import CHECKPOINT, CLIMATOLOGY, Demo
from atmos_adapter.demo.climatology import Climatology
from seamline.fields import ATMOSPHERE_FIELDS
from tests.atmos_adapter.runs import assert_valid, build_uniform_surface, make_period, run

pytestmark = pytest.mark.heavy


@pytest.fixture(scope="module")
def demo():
    return Demo(Demo.Settings(), make_period())


@pytest.fixture(scope="module")
def climatology():
    return Climatology(CLIMATOLOGY)


def make_climatological_surface(climatology, sst_anomaly=0.0):
    def get_surface(date):
        forcing = climatology.read_forcing(date)
        non_land = 1 - forcing["land_fraction"]
        return {
            "surface_temperature": forcing["surface_temperature"] + sst_anomaly,
            "ice_fraction": forcing["sea_ice_fraction"] / non_land.clip(1e-6),
            "coupled": non_land > 0,
        }

    return get_surface


def compute_time_mean(outputs):
    return {name: np.mean([fields[name] for fields in outputs], axis=0) for name in outputs[0]}


def average_over_ocean(demo, values, south, north):
    grid = demo.description.grid
    rows = np.cos(np.radians(grid.lat)) * (grid.lat > south) * (grid.lat < north)
    return np.average(values, weights=rows[:, None] * (grid.land_fraction < 0.1))


def sum_heat_fluxes(fields):
    return fields["shortwave_net"] + fields["longwave_net"] + fields["sensible_heat"] + fields["latent_heat"]


@pytest.fixture(scope="module")
def months(demo, climatology):
    """January and July of a free run after a month of spin-up."""
    _, outputs = run(demo, make_period("2000-12-01", 243), make_climatological_surface(climatology))
    assert_valid(outputs)
    return compute_time_mean(outputs[124:248]), compute_time_mean(outputs[-124:])


def test_the_demo_is_small_and_provides_ace2s_surface_fields(demo):
    assert CHECKPOINT.stat().st_size + CLIMATOLOGY.stat().st_size < 5e6
    assert "demo atmosphere" in demo.description.name and "ACE" not in demo.description.name
    assert set(ATMOSPHERE_FIELDS) - set(demo.description.provides) == {
        "eastward_stress",
        "northward_stress",
        "snowfall",
    }


def test_trades_and_westerlies(demo, months):
    year = compute_time_mean(months)
    east, north = year["eastward_wind"], year["northward_wind"]
    assert (
        -9 < average_over_ocean(demo, east, 8, 22) < -3 and -9 < average_over_ocean(demo, east, -22, -8) < -3
    )
    assert average_over_ocean(demo, north, 10, 22) < -0.5 and average_over_ocean(demo, north, -22, -5) > 0.5
    assert (
        4 < average_over_ocean(demo, east, -58, -42) < 13 and 2 < average_over_ocean(demo, east, 38, 55) < 10
    )


def test_tropical_surface_fluxes_have_the_observed_signs_and_magnitudes(demo, months):
    tropics = {
        name: average_over_ocean(demo, values, -25, 25) for name, values in compute_time_mean(months).items()
    }
    assert 180 < tropics["shortwave_net"] < tropics["shortwave_down"] < 290
    assert -170 < tropics["latent_heat"] < -80 and -40 < tropics["sensible_heat"] < 0
    assert -90 < tropics["longwave_net"] < -30
    assert 2 < 86400 * tropics["precipitation"] < 6 and 0.012 < tropics["specific_humidity"] < 0.02


def test_polar_seas_freeze_in_winter_and_thaw_in_summer(demo, months):
    january, july = months
    for winter, summer, band in [(january, july, (75, 90)), (july, january, (-90, -65))]:
        assert average_over_ocean(demo, winter["air_temperature"], *band) < 260
        assert average_over_ocean(demo, winter["longwave_down"], *band) < 210
        assert average_over_ocean(demo, summer["air_temperature"], *band) > 267
        # Ice at its melting point, of albedo 0.6, emits 306 W/m2.
        assert (
            average_over_ocean(demo, 0.4 * summer["shortwave_down"] + 0.97 * summer["longwave_down"], *band)
            > 306
        )


def test_a_warmer_ocean_loses_more_heat(demo, climatology):
    cold, warm = (
        compute_time_mean(
            run(demo, make_period(days=10), make_climatological_surface(climatology, sst_anomaly))[1][20:]
        )
        for sst_anomaly in (-2, 2)
    )
    assert -30 < average_over_ocean(demo, sum_heat_fluxes(warm) - sum_heat_fluxes(cold), -50, 50) / 4 < -1


def test_synoptic_variability_is_maintained(demo, climatology):
    """SPEEDY's wind changes by some 6 m/s from day to day in the storm tracks, and the bare network's by 0.1."""
    winds = np.array(
        [
            fields["eastward_wind"]
            for fields in run(demo, make_period(days=20), make_climatological_surface(climatology))[1]
        ]
    )
    assert 2 < average_over_ocean(demo, (winds[44:] - winds[40:-4]).std(axis=0), -60, -40) < 8


def test_shortwave_is_centred_on_the_windows_solar_noon(demo):
    grid = demo.description.grid
    for fields, noon_longitude in zip(
        run(demo, make_period("2001-03-21"))[1], (135, 45, 315, 225), strict=True
    ):
        equator = fields["shortwave_down"][np.abs(grid.lat) < 20].mean(axis=0)
        hour_angle = np.abs((grid.lon - noon_longitude + 180) % 360 - 180)
        assert equator[hour_angle < 20].min() > 450 and equator[hour_angle > 150].max() < 10


@pytest.mark.parametrize(
    ("temperature", "ice", "coupled"), [(235, 1, 1), (271, 0, 1), (306, 0, 1), (280, 0, 0)]
)
def test_fields_stay_valid_over_a_surface_outside_the_training_range(demo, temperature, ice, coupled):
    assert_valid(run(demo, make_period(days=10), build_uniform_surface(demo, temperature, ice, coupled))[1])


@pytest.mark.parametrize(
    ("start", "calendar"),
    [
        ("0001-01-01", "noleap"),
        ("1900-02-28", "proleptic_gregorian"),
        ("2000-12-30 18:00", "proleptic_gregorian"),
        ("2300-02-30", "360_day"),
        ("12000-09-22 22:00", "noleap"),
    ],
)
def test_the_demo_starts_on_any_date(demo, start, calendar):
    assert_valid(run(demo, make_period(start, 2, calendar))[1])


@pytest.mark.parametrize("calendar", ["proleptic_gregorian", "noleap", "360_day"])
def test_seasons_do_not_drift(climatology, calendar):
    for start, lit, dark in [("9000-06-21", -1, 0), ("9000-12-21", 0, -1)]:
        insolation = climatology.read_forcing(make_period(start, 1, calendar).start + timedelta(hours=6))[
            "DSWRFtoa"
        ]
        assert 520 < insolation[lit].mean() < 570 and insolation[dark].max() == 0


def test_members_differ_and_a_restarted_run_equals_the_continuous_run(demo, tmp_path):
    demo.save(run(demo, make_period(), member=7)[0], tmp_path)
    _, continuous = run(demo, make_period(days=2), member=7)
    np.testing.assert_equal(run(demo, make_period().next, state=demo.restore(tmp_path))[1], continuous[4:])
    assert (
        np.std(run(demo, make_period(), member=8)[1][0]["eastward_wind"] - continuous[0]["eastward_wind"])
        > 0.1
    )


def test_the_demo_conforms_with_a_negative_heat_flux_feedback_and_a_positive_wind_feedback(demo):
    report = check_conformance(demo, make_period(days=5))
    assert not report.failed, str(report)
    assert report.response["net_heat"] < -5 and report.response["eastward_wind"] > 0
