"""Each setting changes what is sent, and the budget terms account for the change."""

from pathlib import Path
from typing import get_args

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from coupler.config.flux_settings import FluxSettings, Group
from coupler.router.fluxes import BUDGET_TERM_DESCRIPTIONS
from seamline.errors import SetupError
from seamline.fields import OCEAN_FLUX_FIELDS, REQUIRED_AIR
from seamline.settings import validate_config
from tests.coupler.router.fluxes.flux_cases import ACE2_FIELDS, ALL_FIELDS, STEP, make_flux_case

CASE = make_flux_case()
WATER_STRESS = {"eastward_stress_water", "northward_stress_water", "stress_modulus_water"}
ICE_STRESS = {"eastward_stress_ice", "northward_stress_ice"}
WATER_HEAT, ICE_HEAT = {"solar_water", "nonsolar_water"}, {"solar_ice", "nonsolar_ice", "nonsolar_ice_slope"}
TURBULENT = {"nonsolar_water", "evaporation"}
ICE_TURBULENT = {"nonsolar_ice", "sublimation", "evaporation"}

SETTINGS_CASES = [
    ({"scheme": "NCAR"}, WATER_STRESS | TURBULENT),
    ({"skin": False}, WATER_STRESS | TURBULENT),
    ({"water": {"stress": "bulk"}}, WATER_STRESS),
    ({"water": {"turbulent_heat": "bulk"}}, TURBULENT),
    ({"water": {"radiation": "bulk"}}, WATER_HEAT),
    ({"ice": {"stress": "atmosphere"}}, ICE_STRESS),
    ({"ice": {"turbulent_heat": "atmosphere"}}, ICE_TURBULENT),
    ({"ice": {"radiation": "auto"}}, {"solar_ice", "nonsolar_ice"}),
    ({"leads": "atmosphere"}, WATER_STRESS | WATER_HEAT | TURBULENT),
    (
        {"relative_wind": False},
        WATER_STRESS | ICE_STRESS | TURBULENT | ICE_TURBULENT | {"nonsolar_ice_slope"},
    ),
    ({"snow": "rule"}, {"rain", "snow"}),
    ({"coastal_ice_limit": 0.5}, WATER_HEAT | ICE_HEAT),
    ({"coastal_ice_thickness": 1}, WATER_HEAT | ICE_HEAT),
    ({"switched_off": "stress_water"}, WATER_STRESS),
    ({"switched_off": "stress_ice"}, ICE_STRESS),
    ({"switched_off": "heat_water"}, WATER_HEAT),
    ({"switched_off": "heat_ice"}, ICE_HEAT),
    ({"switched_off": "evaporation"}, {"evaporation"}),
    ({"switched_off": "sublimation"}, {"evaporation", "sublimation"}),
    ({"switched_off": "precipitation"}, {"rain", "snow"}),
]


@pytest.mark.parametrize(
    ("settings", "expected"), SETTINGS_CASES, ids=[str(settings) for settings, _ in SETTINGS_CASES]
)
def test_a_setting_changes_only_the_expected_fluxes(settings, expected):
    baseline = {
        "coastal_ice_thickness": 0
    }  # otherwise the coastal rule couples the heat fluxes through their sign
    default, chosen = (CASE.compute_fluxes(ALL_FIELDS, **baseline | each) for each in ({}, settings))
    assert {name for name in OCEAN_FLUX_FIELDS if (default[name] != chosen[name]).any()} == expected


def test_the_snow_rule_has_a_threshold():
    atmosphere = CASE.replace_fields(air_temperature=274)
    assert not atmosphere.compute_fluxes()["snow"].any()
    assert not atmosphere.compute_fluxes(snow_temperature=275)["rain"].any()


def test_with_all_groups_off_nothing_is_sent():
    assert not any(values.any() for values in CASE.compute_fluxes(switched_off=get_args(Group)).values())


def test_atmosphere_sources_pass_its_fluxes_unchanged():
    everything = dict.fromkeys(("stress", "turbulent_heat", "radiation"), "atmosphere")
    sent = CASE.compute_fluxes(
        ALL_FIELDS, water=everything, ice=everything, leads="atmosphere", coastal_ice_limit=1
    )
    assert_allclose(sent["net_heat"], sum(CASE.atmosphere[name] for name in ACE2_FIELDS[-4:]), atol=1e-3)
    assert_array_equal(sent["northward_stress_water"], CASE.atmosphere["northward_stress"])
    assert_array_equal(sent["eastward_stress_ice"], CASE.atmosphere["eastward_stress"])
    assert_array_equal(sent["snow"], CASE.atmosphere["snowfall"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"water": {"stress": "atmosphere"}},
            "fluxes.water.stress .* no eastward_stress or northward_stress",
        ),
        ({"ice": {"radiation": "atmosphere"}}, "fluxes.ice.radiation .* no longwave_net"),
        ({"snow": "atmosphere"}, "fluxes.snow .* no snowfall"),
    ],
)
def test_a_flux_missing_from_the_atmosphere_is_rejected(settings, message):
    with pytest.raises(SetupError, match=message):
        CASE.build_calculator((*REQUIRED_AIR, "shortwave_net"), **settings)


@pytest.mark.parametrize(
    "values", [{"snow_temperature": 0}, {"coastal_ice_limit": 10}, {"switched_off": ["heat"]}]
)
def test_bad_settings_are_refused_by_name(values):
    with pytest.raises(SetupError, match=f"fluxes.{next(iter(values))}"):
        validate_config(FluxSettings, values, Path("run.yaml"), "fluxes")


def test_flux_sources_are_described():
    sources = CASE.build_calculator(scheme="c35", switched_off="heat_ice").sources
    assert sources["stress over water"] == "AirSeaFluxCode's C35 method"
    assert sources["latent heat over water"].startswith("the atmosphere, blended")
    assert (sources["stress over ice"], sources["sensible heat over ice"]) == (
        "the CORE formulae",
        "switched off",
    )


def test_fallback_cells_are_counted():
    calm = CASE.replace_fields(eastward_wind=np.arange(1001).clip(0, 8), northward_wind=0)
    for scheme, count in (("kernel", 0), ("NCAR", 1)):
        calculator = calm.replace_fields(
            air_temperature=CASE.surface["sea_temperature"] - 1
        ).build_calculator(scheme=scheme, relative_wind=False)
        calculator.compute_fluxes(CASE.window, CASE.surface)
        assert calculator.fallback_count == count


def draw_settings(random):
    def draw_sources():
        return {
            group: str(random.choice(["auto", "bulk"])) for group in ("stress", "turbulent_heat", "radiation")
        }

    return {
        "water": draw_sources(),
        "ice": draw_sources(),
        "leads": str(random.choice(["bulk", "atmosphere"])),
        "coastal_ice_limit": random.random(),
        "coastal_ice_thickness": random.choice([0, 1, 2.5]),
        "switched_off": [group for group in get_args(Group) if random.random() < 0.25],
    }


@pytest.mark.parametrize("seed", range(40))
def test_budget_terms_sum_to_the_sent_flux(seed):
    random = np.random.default_rng(seed)
    case = make_flux_case(size=random.integers(100, 2000), seed=seed)
    provides = tuple(name for name in ALL_FIELDS if name in REQUIRED_AIR or random.random() < 0.7)
    calculator = case.build_calculator(provides, **draw_settings(random))
    ice, timing = case.surface["ice_fraction"].astype(float), []
    for exchange in case.window.split(STEP / int(random.choice([1, 4]))):
        sent = {
            name: values.astype(float)
            for name, values in calculator.compute_fluxes(exchange, case.surface).items()
        }
        assert list(calculator.budget_terms) == list(BUDGET_TERM_DESCRIPTIONS)
        heat = (1 - ice) * (sent["solar_water"] + sent["nonsolar_water"]) + ice * (
            sent["solar_ice"] + sent["nonsolar_ice"]
        )
        water = sent["rain"] + sent["snow"] - sent["evaporation"]
        for kind, flux, tolerance in (("heat", heat, 3e-5), ("water", water, 1e-11)):
            explained = sum(value for name, value in calculator.budget_terms.items() if name.startswith(kind))
            assert abs(explained - flux @ case.area) / case.area.sum() < tolerance
        timing.append(calculator.budget_terms["heat_sunlight_timing"] / case.area.sum())
    assert abs(np.mean(timing)) < 1e-4


def test_the_offered_term_is_the_atmospheres_flux_and_inactive_terms_are_zero():
    calculator, atmosphere = CASE.build_calculator(), CASE.atmosphere
    calculator.compute_fluxes(CASE.window, CASE.surface)
    heat = sum(atmosphere[name].astype(float) for name in ACE2_FIELDS[-4:])
    assert calculator.budget_terms["heat_offered"] == pytest.approx(
        heat @ CASE.area, abs=1e-5 * CASE.area.sum()
    )
    assert calculator.budget_terms["water_offered"] == pytest.approx(
        (atmosphere["precipitation"] + atmosphere["latent_heat"] / 2.5e6) @ CASE.area
    )
    zero_terms = {name.split("_", 1)[1] for name, value in calculator.budget_terms.items() if value == 0}
    assert zero_terms == {"sunlight_timing", "bulk_water", "switched_off"}
