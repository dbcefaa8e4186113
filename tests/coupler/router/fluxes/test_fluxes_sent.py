"""The default physics. docs/physics.md lists the numbered pitfalls."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fluxes
from seamline.fields import DIAGNOSTIC_FLUX_FIELDS, OCEAN_FLUX_FIELDS, REQUIRED_AIR
from tests.coupler.router.fluxes.flux_cases import ACE2_FIELDS, ALL_FIELDS, STEP, make_flux_case, make_window

OFFSHORE = make_flux_case(coastal_fraction=0)
OPEN_WATER = OFFSHORE.replace_fields(ice_fraction=0, boundary_ice=0)
ZERO_VELOCITIES = dict.fromkeys(
    ("eastward_current", "northward_current", "eastward_ice_velocity", "northward_ice_velocity"), 0
)
HEAT = {
    name
    for name, field in (OCEAN_FLUX_FIELDS | DIAGNOSTIC_FLUX_FIELDS).items()
    if field.units.startswith("W")
}


def compute_midpoint_bulk_fluxes(case):
    """Return the library's open-water fluxes for the mean of the window's endpoints."""
    endpoints, surface_state = (case.start_state, case.atmosphere), case.surface
    speeds = [
        np.hypot(
            end["eastward_wind"] - surface_state["eastward_current"],
            end["northward_wind"] - surface_state["northward_current"],
        )
        for end in endpoints
    ]
    return fluxes.open_water(
        wind_speed=sum(speeds) / 2,
        **{
            name: sum(end[name] for end in endpoints) / 2
            for name in ("air_temperature", "specific_humidity", "pressure")
        },
        sea_temperature=surface_state["sea_temperature"],
        shortwave_down=case.atmosphere["shortwave_down"],
        longwave_down=case.atmosphere["longwave_down"],
        latitude=case.grid.lat[case.grid.wet],
    )


@pytest.mark.parametrize("provides", [REQUIRED_AIR, ACE2_FIELDS, ALL_FIELDS])
@pytest.mark.parametrize("wind", [0, 1e-3, (-8, 8), 45])
def test_all_fields_are_sent_within_their_ranges(provides, wind):
    """Pitfall 8, from calm to hurricane."""
    sent = (
        make_flux_case()
        .replace_fields(eastward_wind=wind, northward_wind=0, **ZERO_VELOCITIES)
        .compute_fluxes(provides)
    )
    assert sent.keys() == (OCEAN_FLUX_FIELDS | DIAGNOSTIC_FLUX_FIELDS).keys()
    for name, field in (OCEAN_FLUX_FIELDS | DIAGNOSTIC_FLUX_FIELDS).items():
        assert sent[name].dtype == np.float32
        assert field.valid[0] <= sent[name].min() <= sent[name].max() <= field.valid[1], name


def test_open_water_takes_the_atmospheres_heat_and_evaporates_to_match():
    sent, atmosphere = OPEN_WATER.compute_fluxes(), OPEN_WATER.atmosphere
    assert_array_equal(sent["solar_water"], atmosphere["shortwave_net"])
    assert_allclose(
        sent["nonsolar_water"],
        atmosphere["longwave_net"] + atmosphere["sensible_heat"] + atmosphere["latent_heat"],
    )
    latent_heat = 2.501e6 - 2370 * (OPEN_WATER.surface["sea_temperature"] - 273.15)
    assert_allclose(sent["evaporation"], -atmosphere["latent_heat"] / latent_heat, rtol=2e-5)


def test_missing_fluxes_are_bulk_fluxes_at_the_window_midpoint():
    sent, bulk = OPEN_WATER.compute_fluxes(REQUIRED_AIR), compute_midpoint_bulk_fluxes(OPEN_WATER)
    assert_allclose(sent["net_latent"], bulk.latent, atol=0.02)
    assert_allclose(sent["net_sensible"], bulk.sensible, atol=0.02)
    emitted = 5.67e-8 * bulk.skin_temperature**4
    assert_allclose(
        sent["net_longwave"], 0.97 * (OPEN_WATER.atmosphere["longwave_down"] - emitted), atol=0.02
    )
    assert_allclose(sent["solar_water"], 0.934 * OPEN_WATER.atmosphere["shortwave_down"], rtol=1e-6)


def test_components_sum_to_the_total():
    """Pitfall 1."""
    case = make_flux_case()
    sent, ice = case.compute_fluxes(), case.surface["ice_fraction"]
    total = (1 - ice) * (sent["solar_water"] + sent["nonsolar_water"]) + ice * (
        sent["solar_ice"] + sent["nonsolar_ice"]
    )
    assert_allclose(sent["net_heat"], total, atol=1e-3)
    parts = sum(sent[f"net_{part}"] for part in ("shortwave", "longwave", "sensible", "latent"))
    assert_allclose(sent["net_heat"], parts, atol=1e-3)
    assert_array_equal(sent["rain"] + sent["snow"], case.atmosphere["precipitation"])
    covered = OFFSHORE.replace_fields(ice_fraction=1).compute_fluxes()
    assert_array_equal(covered["evaporation"], covered["sublimation"])
    assert_allclose(covered["sublimation"] * -2.839e6, covered["net_latent"], rtol=1e-6)


def test_rain_and_snow_are_mutually_exclusive():
    """Pitfall 2."""
    sent = OFFSHORE.compute_fluxes()
    cold = (OFFSHORE.start_state["air_temperature"] + OFFSHORE.atmosphere["air_temperature"]) / 2 <= 273
    assert not sent["rain"][cold].any() and sent["snow"][cold].all()
    assert not sent["snow"][~cold].any() and sent["rain"][~cold].all()


def test_ice_gets_the_worked_values_and_not_the_atmospheres():
    """Pitfalls 3 and 4."""
    sent = OFFSHORE.replace_fields(
        **ZERO_VELOCITIES | {"eastward_ice_velocity": 0.5},
        eastward_wind=-11.5,
        northward_wind=5,
        air_temperature=240,
        specific_humidity=1e-4,
        ice_temperature=265,
        longwave_down=150,
        shortwave_down=50,
        ice_albedo=0.7,
    ).compute_fluxes(ALL_FIELDS)
    expected = {
        "eastward_stress_ice": -0.266448,
        "northward_stress_ice": 0.11102,
        "solar_ice": 15,
        "nonsolar_ice": -804.582,
        "sensible_ice": -557.875,
        "nonsolar_ice_slope": -37.2319,
        "sublimation": 4.35253e-5,
    }
    for name, value in expected.items():
        assert_allclose(sent[name], value, rtol=1e-5, err_msg=name)


def test_the_slope_is_negative_and_matches_a_finite_difference():
    """Pitfalls 4 and 5."""
    dry = OFFSHORE.replace_fields(specific_humidity=1e-4)
    colder, sent, warmer = (
        dry.replace_fields(ice_temperature=t).compute_fluxes() for t in (259.5, 260, 260.5)
    )
    assert sent["nonsolar_ice_slope"].max() < 0
    assert_allclose(sent["nonsolar_ice_slope"], warmer["nonsolar_ice"] - colder["nonsolar_ice"], rtol=1e-3)


def test_the_papers_coastal_rule_removes_only_heat_and_records_the_amount():
    """Pitfall 7."""
    coast = make_flux_case(coastal_fraction=0.5)
    calculator = coast.build_calculator(coastal_ice_thickness=0)
    with_rule, free = (
        calculator.compute_fluxes(coast.window, coast.surface),
        coast.compute_fluxes(coastal_ice_limit=1),
    )
    is_masked = coast.grid.coastal[coast.grid.wet] & (coast.surface["ice_fraction"] > 0.1)
    for name in with_rule:
        assert_array_equal(with_rule[name], np.where(is_masked & (name in HEAT), 0, free[name]), err_msg=name)
    assert calculator.budget_terms["heat_coastal"] == pytest.approx(
        -(free["net_heat"] * coast.area)[is_masked].sum(), rel=1e-6
    )


@pytest.mark.parametrize("provides", [ACE2_FIELDS, ALL_FIELDS])
def test_the_stress_on_water_does_not_depend_on_the_ice_fraction(provides):
    """Pitfall 10."""
    free, covered = (OFFSHORE.replace_fields(ice_fraction=ice).compute_fluxes(provides) for ice in (0, 0.9))
    for name in ("eastward_stress_water", "northward_stress_water", "stress_modulus_water"):
        assert_array_equal(free[name], covered[name])


def test_there_is_no_stress_when_the_wind_equals_the_current():
    """Pitfall 11."""
    velocities = {
        name: 1.5 if "east" in name else -0.5
        for name in (*ZERO_VELOCITIES, "eastward_wind", "northward_wind")
    }
    sent = OFFSHORE.replace_fields(**velocities).compute_fluxes()
    assert not any(values.any() for name, values in sent.items() if "stress" in name)


def test_a_steady_wind_gives_the_librarys_stress_along_it():
    case = OPEN_WATER.replace_fields(eastward_wind=6, northward_wind=-8, **ZERO_VELOCITIES)
    sent, stress = case.compute_fluxes(), compute_midpoint_bulk_fluxes(case).stress
    assert_allclose(sent["eastward_stress_water"], 0.6 * stress, rtol=1e-4)
    assert_allclose(sent["northward_stress_water"], -0.8 * stress, rtol=1e-4)
    assert_allclose(sent["stress_modulus_water"], stress, rtol=1e-4)


def test_the_winds_variance_is_kept():
    def compute_with_wind(wind):
        return OPEN_WATER.replace_fields(
            eastward_wind=wind, northward_wind=0, **ZERO_VELOCITIES
        ).compute_fluxes(REQUIRED_AIR)

    steady, reversing, rising = map(compute_with_wind, (10, (10, -10), (0, 20)))
    assert not reversing["eastward_stress_water"].any()
    for name in ("stress_modulus_water", "nonsolar_water", "nonsolar_ice"):
        assert_array_equal(reversing[name], steady[name])
    for name in ("eastward_stress_water", "eastward_stress_ice"):
        assert_allclose(rising[name], 2 * steady[name], rtol=1e-6)


@pytest.mark.parametrize(
    ("seen", "local", "weight"), [(0, 0, 0), (0.6, 0, 0.6), (0.2, 0.9, 0.9), (1.001, 0.5, 1)]
)
def test_leads_blend_toward_bulk_by_the_larger_ice_fraction(seen, local, weight):
    case = OFFSHORE.replace_fields(boundary_ice=seen, ice_fraction=local)
    sent, native, bulk = (
        case.compute_fluxes(),
        case.compute_fluxes(leads="atmosphere"),
        case.compute_fluxes(REQUIRED_AIR),
    )
    assert_array_equal(native["solar_water"], case.atmosphere["shortwave_net"])
    for name in ("solar_water", "nonsolar_water"):
        assert_allclose(sent[name], (1 - weight) * native[name] + weight * bulk[name], atol=1e-3)


def test_each_exchange_interpolates_the_atmosphere_and_uses_the_current_surface():
    night = OPEN_WATER.replace_fields(
        eastward_wind=7, northward_wind=0, specific_humidity=3e-3, pressure=1e5, shortwave_down=0
    )
    calculator = night.replace_fields(air_temperature=(270, 278)).build_calculator(REQUIRED_AIR)
    for exchange, midpoint_temperature, surface_state in zip(
        night.window.split(STEP / 2), (272, 276), (280, 283), strict=True
    ):
        steady = night.replace_fields(air_temperature=midpoint_temperature, sea_temperature=surface_state)
        sent = calculator.compute_fluxes(exchange, steady.surface)
        assert_array_equal(sent["nonsolar_water"], steady.compute_fluxes(REQUIRED_AIR)["nonsolar_water"])


@pytest.mark.parametrize("count", [2, 8, 36])
@pytest.mark.parametrize(
    ("date", "calendar"),
    [("2001-06-21 06:00", "noleap"), ("2000-12-31 18:00", "proleptic_gregorian"), ("0001-02-30", "360_day")],
)
def test_shortwave_conserves_the_window_mean_even_at_night(date, calendar, count):
    case = replace(
        OFFSHORE.replace_fields(shortwave_down=1500, shortwave_net=1400), window=make_window(date, calendar)
    )
    for scale in (1, 0.01):
        atmosphere = case.atmosphere | {
            name: scale * case.atmosphere[name] for name in ("shortwave_down", "shortwave_net")
        }
        scaled = replace(case, atmosphere=atmosphere)
        calculator, series = scaled.build_calculator(), []
        for exchange in case.window.split(STEP / count):
            series.append(calculator.compute_fluxes(exchange, case.surface)["net_shortwave"].astype(float))
        assert 0 <= np.min(series) <= np.max(series) <= OCEAN_FLUX_FIELDS["solar_water"].valid[1]
        assert_allclose(np.mean(series, axis=0), scaled.compute_fluxes()["net_shortwave"], atol=2e-3)


def test_shortwave_follows_the_zenith_angle():
    location = {
        "latitude": OPEN_WATER.grid.lat[OPEN_WATER.grid.wet],
        "longitude": OPEN_WATER.grid.lon[OPEN_WATER.grid.wet],
    }

    def compute_clear_sky(hour, hours):
        return 1000 * fluxes.mean_cos_zenith(**location, year_fraction=171.375 / 365, hour=hour, hours=hours)

    calculator = OPEN_WATER.replace_fields(
        shortwave_down=compute_clear_sky(6, 6), shortwave_net=compute_clear_sky(6, 6)
    ).build_calculator()
    for hour, exchange in enumerate(OPEN_WATER.window.split(STEP / 6), start=6):
        sent = calculator.compute_fluxes(exchange, OPEN_WATER.surface)["solar_water"]
        sunny = compute_clear_sky(6, 6) > 1
        assert_allclose(sent[sunny], compute_clear_sky(hour, 1)[sunny], atol=0.02)


@pytest.mark.parametrize("name", ["sea_temperature", "ice_fraction", "ice_temperature", "eastward_current"])
def test_a_nan_is_not_hidden_and_does_not_spread(name):
    values = OFFSHORE.surface[name].copy()
    values[3] = np.nan
    assert np.flatnonzero(
        np.isnan(OFFSHORE.replace_fields(**{name: values}).compute_fluxes()["net_heat"])
    ).tolist() == [3]


def test_fields_of_another_size_and_times_outside_the_window_are_refused():
    calculator = OFFSHORE.build_calculator()
    with pytest.raises(ValueError, match="shape"):
        replace(OFFSHORE, boundary_ice=OFFSHORE.boundary_ice[:-1]).build_calculator()
    with pytest.raises(ValueError, match="shape"):
        calculator.compute_fluxes(OFFSHORE.window, OFFSHORE.surface | {"ice_albedo": np.zeros(3)})
    with pytest.raises(ValueError, match="not within"):
        calculator.compute_fluxes(OFFSHORE.window.next, OFFSHORE.surface)
