"""The four actions with constants: known answers, regions, schedules and refusals."""

import numpy as np
import pytest

from seamline.errors import SetupError
from tests.coupler.perturbations.harness import (
    AREA,
    HOSING,
    IN_NORTH_ATLANTIC,
    LAT,
    LON,
    NORTH_ATLANTIC,
    apply_perturbation,
    make_dataset,
    make_fields,
    run_check,
)

SURFACE, FLUXES = make_fields()
ICE = SURFACE["ice_fraction"].astype(float)
HEAT = {"action": "add", "field": "heat", "value": "1 W m-2"}
RESTORE = {"action": "restore", "value": "20 degC"}


def compute_water(fluxes):
    return fluxes["rain"].astype(float) + fluxes["snow"] - fluxes["evaporation"]


def compute_heat(fluxes):
    water, ice = (
        fluxes[f"solar_{part}"].astype(float) + fluxes[f"nonsolar_{part}"] for part in ("water", "ice")
    )
    return (1 - ICE) * water + ICE * ice


@pytest.mark.parametrize("total", ["0.3 Sv", "0.3sv", "300 mSv", "3e8 kg/s", "3E5 m³ s⁻¹", "9467.28 Gt/yr"])
def test_hosing_adds_its_total_evenly_and_only_in_its_region(tmp_path, total):
    result = apply_perturbation(tmp_path, HOSING | {"total": total})
    expected = 3e8 * IN_NORTH_ATLANTIC / AREA[IN_NORTH_ATLANTIC].sum()
    assert result.terms == {"water_p": pytest.approx(3e8, rel=1e-6), "heat_p": 0}
    np.testing.assert_allclose(compute_water(result.fluxes) - compute_water(FLUXES), expected, rtol=1e-5)
    np.testing.assert_allclose(result.output["transform_p_freshwater"], expected, rtol=1e-6)


@pytest.mark.parametrize("compensate", [True, "global", "Southern", {"lat": [-60, -30]}])
def test_compensation_removes_the_water_outside_the_region(tmp_path, compensate):
    result = apply_perturbation(tmp_path, HOSING | {"compensate": compensate})
    added = (compute_water(result.fluxes) - compute_water(FLUXES)) * AREA
    assert added[IN_NORTH_ATLANTIC].sum() == pytest.approx(3e8, rel=1e-6)
    assert abs(result.terms["water_p"]) < 1e-6 * 3e8
    assert added[(LAT > 0) & ~IN_NORTH_ATLANTIC].any() == (compensate in (True, "global"))
    assert result.fluxes["rain"].min() >= 0


@pytest.mark.parametrize(
    ("keys", "compute_expected"),
    [
        ({"action": "add", "value": "-2 W/m²"}, lambda heat: heat - 2),
        ({"action": "add", "total": "1 PW"}, lambda heat: heat + 1e15 / AREA.sum()),
        ({"action": "scale", "factor": 1.5}, lambda heat: 1.5 * heat),
        ({"action": "replace", "value": "7 W m-2"}, lambda heat: 7 + 0 * heat),
        (RESTORE, lambda heat: heat + 40 * (1 - ICE) * (293.15 - SURFACE["sea_temperature"].astype(float))),
    ],
)
def test_each_action_gives_its_heat_flux_budget_term_and_output(tmp_path, keys, compute_expected):
    result, before = apply_perturbation(tmp_path, keys | {"field": "heat"}), compute_heat(FLUXES)
    expected = compute_expected(before)
    np.testing.assert_allclose(compute_heat(result.fluxes), expected, atol=2e-4)
    np.testing.assert_allclose(*result.output.values(), expected - before, atol=2e-4)
    assert result.terms["heat_p"] == pytest.approx((expected - before) @ AREA, rel=1e-5)


@pytest.mark.parametrize("factor", [0, 0.5, 2])
def test_scaled_fresh_water_never_makes_rain_negative(tmp_path, factor):
    fluxes = apply_perturbation(tmp_path, {"action": "scale", "field": "freshwater", "factor": factor}).fluxes
    np.testing.assert_allclose(compute_water(fluxes), factor * compute_water(FLUXES), atol=1e-9)
    assert fluxes["rain"].min() >= 0


def test_stress_changes_on_water_and_ice_and_in_its_modulus(tmp_path):
    fluxes = apply_perturbation(tmp_path, {"action": "add", "field": "stress", "value": ["0.1 Pa", 0]}).fluxes
    for part in ("water", "ice"):
        np.testing.assert_allclose(
            fluxes[f"eastward_stress_{part}"], FLUXES[f"eastward_stress_{part}"] + 0.1, atol=1e-6
        )
        assert np.array_equal(fluxes[f"northward_stress_{part}"], FLUXES[f"northward_stress_{part}"])
    fluxes = apply_perturbation(tmp_path, {"action": "scale", "field": "stress", "factor": 2}).fluxes
    magnitude = np.hypot(FLUXES["eastward_stress_water"], FLUXES["northward_stress_water"])
    np.testing.assert_allclose(
        fluxes["stress_modulus_water"], FLUXES["stress_modulus_water"] + magnitude, rtol=1e-6
    )


@pytest.mark.parametrize(
    ("action", "field", "value", "compute_expected"),
    [
        ("add", "sea_temperature", "4 degC", lambda sst: sst + 4),
        ("add", "sea_temperature", "-4 K", lambda sst: np.maximum(sst - 4, 271.35)),
        ("replace", "sea_temperature", "28 degC", lambda sst: 301.15 + 0 * sst),
        ("add", "ice_fraction", "-30 %", lambda ice: np.maximum(ice - 0.3, 0)),
        ("add", "ice_fraction", 0.5, lambda ice: np.minimum(ice + 0.5, 1)),
        ("replace", "ice_fraction", 0, lambda ice: 0 * ice),
    ],
)
def test_a_surface_change_stays_physical_and_sends_nothing_to_the_ocean(
    tmp_path, action, field, value, compute_expected
):
    result = apply_perturbation(tmp_path, {"action": action, "field": field, "value": value})
    expected = compute_expected(SURFACE[field])
    np.testing.assert_allclose(result.boundary[field], expected, atol=1e-4)
    np.testing.assert_allclose(result.output[f"transform_p_{field}"], expected - SURFACE[field], atol=1e-4)
    assert result.terms == {"heat_p": 0, "water_p": 0}


@pytest.mark.parametrize(
    "section",
    [
        *(
            {"action": "add", "field": field, "value": 0}
            for field in ("heat", "freshwater", "sea_temperature", "ice_fraction")
        ),
        *(
            {"action": "scale", "field": field, "factor": 1}
            for field in ("heat", "freshwater", "stress", "ice_fraction")
        ),
        {"action": "add", "field": "stress", "value": [0, 0]},
        HOSING | {"total": "0 Sv", "compensate": True},
        HOSING | {"season": "JJA"},
        RESTORE | {"coefficient": 0},
    ],
)
def test_a_zero_perturbation_changes_no_bit(tmp_path, section):
    result = apply_perturbation(tmp_path, section)
    for name, values in (FLUXES | SURFACE).items():
        assert (result.fluxes | result.boundary)[name].tobytes() == values.tobytes(), name


@pytest.mark.parametrize(
    ("keys", "active_dates", "inactive_dates"),
    [
        (
            {"period": ["2001-02-01", "2001-03-01"]},
            ["2001-02-01", "2001-02-28 18:00"],
            ["2001-01-31 18:00", "2001-03-01"],
        ),
        ({"period": {"end": "1 Feb 2001"}}, ["1900-01-01"], ["2001-02-01"]),
        *(
            ({"season": season}, ["2001-12-01", "2003-02-28 18:00"], ["2001-11-30 18:00", "2001-03-01"])
            for season in ("DJF", [12, 1, 2], ["Dec", "january", "FEB"])
        ),
    ],
)
def test_period_and_season_include_their_start_and_exclude_their_end(
    tmp_path, keys, active_dates, inactive_dates
):
    for date in active_dates + inactive_dates:
        assert bool(apply_perturbation(tmp_path, HEAT | keys, date).terms["heat_p"]) == (
            date in active_dates
        ), date


def compute_weights(directory, region):
    return apply_perturbation(directory, HEAT | {"region": region}).output["transform_p_heat"]


@pytest.mark.parametrize(
    "region",
    [
        {"lat": [70, 50], "lon": [290, 360]},
        {"LAT": ["50N", "70°N"], "lon": ["70W", 0]},
        {"lat": [50, 70], "lon": [290, 0]},
    ],
)
def test_a_box_has_any_longitude_origin(tmp_path, region):
    assert np.array_equal(compute_weights(tmp_path, region), IN_NORTH_ATLANTIC)


def test_a_ramp_falls_linearly_outside_the_box(tmp_path):
    expected = np.interp(LAT, [-15, -5, 5, 15], [0, 1, 1, 0]) * np.interp(
        LON % 360, [180, 190, 240, 250], [0, 1, 1, 0]
    )
    np.testing.assert_allclose(compute_weights(tmp_path, {"name": "nino34", "ramp": 10}), expected, atol=1e-6)


def test_a_mask_gives_weights_or_basin_codes(tmp_path):
    codes = make_dataset(lambda lon, lat, _: 1 + (lat > 0) + 2 * (lat > 30), "basin", "1", step=1.5)
    codes.to_netcdf(tmp_path / "codes.nc")
    codes.where(codes.basin == 1).to_netcdf(tmp_path / "south.nc")
    is_clear = (abs(LAT) > 3) & (abs(LAT - 30) > 3)
    weights = compute_weights(tmp_path, {"file": "codes.nc", "values": 2})
    assert np.array_equal(weights[is_clear], ((LAT > 0) & (LAT < 30))[is_clear])
    assert np.array_equal(compute_weights(tmp_path, "south.nc")[is_clear], LAT[is_clear] < 0)
    ramped = compute_weights(tmp_path, {"file": "south.nc", "ramp": 20})
    in_pacific = abs(LON % 360 - 200) < 10
    np.testing.assert_allclose(
        ramped[in_pacific],
        np.interp(LAT, [LAT[LAT < 0].max(), LAT[LAT < 0].max() + 20], [1, 0])[in_pacific],
        atol=0.01,
    )
    with pytest.raises(SetupError, match="select them with values"):
        compute_weights(tmp_path, "codes.nc")


def test_check_prints_the_area_and_the_global_integral(tmp_path):
    printed = run_check(tmp_path, HOSING)
    assert (
        f"over {AREA[IN_NORTH_ATLANTIC].sum() / 1e12:.4g} million km2" in printed
        and "0.3 Sv in all" in printed
    )
    assert "59.2 days for 50 m" in run_check(
        tmp_path, RESTORE
    )  # NEMO's manual: 40 W m-2 K-1 is about two months
    assert "never acts" in run_check(tmp_path, HOSING | {"period": {"end": "2000-01-01"}})


@pytest.mark.parametrize(
    ("section", "message"),
    [
        (HOSING | {"total": "0.3 PW"}, "total='0.3 PW': its units 'PW' cannot be converted.*Give it in Sv"),
        (HOSING | {"total": 0.3}, "total='0.3': it has no units"),
        (HOSING | {"total": "0,3 Sv"}, "total='0,3 Sv'"),
        (HOSING | {"total": "nan Sv"}, "not a number"),
        (HOSING | {"total": "3e5 Sv"}, "outside -0.002 to 0.04"),
        (HOSING | {"value": "1 mm/day"}, "exactly one of value, total, file. It has value and total"),
        (HOSING | {"region": {"lat": [45, 55], "lon": [80, 100]}}, "region is empty"),
        (HOSING | {"region": "nino43"}, "unknown region 'nino43'. Did you mean"),
        (HOSING | {"region": {"lat": [-70, 0], "lon": [50]}}, "region.lon"),
        (HOSING | {"compensate": NORTH_ATLANTIC}, "compensate, outside region, is empty"),
        (HOSING | {"period": ["2002-01-01", "2001-01-01"]}, "not after its start"),
        (HOSING | {"period": ["01/02/2001", "2002-01-01"]}, "year first"),
        (HOSING | {"season": "winter"}, "initials such as DJF"),
        (HOSING | {"field": "stress"}, "has no total"),
        (HOSING | {"factor": 2}, "unknown key 'factor'"),
        (HEAT | {"value": "2 K"}, "cannot be converted to W m-2"),
        (HEAT | {"value": "2 J m-2"}, "a sum over time"),
        (HEAT | {"field": "stress", "value": "0.1 Pa"}, r"\[eastward, northward\]"),
        (HEAT | {"field": "sea_temperature", "value": "290 K"}, "must be a difference"),
        ({"action": "scale", "field": "sea_temperature", "factor": 2}, "Set baseline"),
        (RESTORE | {"value": "20 K"}, "outside 263 to 318"),
        (RESTORE | {"coefficient": "2000 W/m2/K"}, "unstable.*0 to 1893"),
        (RESTORE | {"coefficient": "-40 W m-2 K-1"}, "Give a positive value"),
        (RESTORE | {"field": "freshwater"}, "cannot be restored"),
    ],
)
def test_check_refuses_with_the_cause(tmp_path, section, message):
    with pytest.raises(SetupError, match=message) as caught:
        run_check(tmp_path, section)
    assert "perturbations.p" in str(caught.value)


def test_check_refuses_net_water_that_nemos_correction_would_remove(tmp_path):
    nemo = {"model": "nemo", "folder": "nemo", "freshwater_budget": 1}
    for section in (HOSING, {"action": "scale", "field": "freshwater", "factor": 2}):
        with pytest.raises(SetupError, match=r"freshwater_budget=1 \(nn_fwb\) would remove"):
            run_check(tmp_path, section, ocean=nemo)
    assert "compensated" in run_check(tmp_path, HOSING | {"compensate": True}, ocean=nemo)
    assert "0.3 Sv" in run_check(tmp_path, HOSING, ocean=nemo | {"freshwater_budget": 0})
