"""The conservation correction, with the real remapper and flux calculator.

The ocean's cells subdivide the atmosphere's, so the expected integrals need no remapping weights.
"""

from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from coupler.config.flux_options import describe_conservation, find_conservation_obstacles
from coupler.config.flux_settings import FluxSettings
from coupler.config.perturbation_settings import PerturbationSettings
from coupler.config.settings import AlarmLimits
from coupler.remap import Remapper
from coupler.remap.weights import build_weights
from coupler.router.conservation import ConservationCorrection
from coupler.router.diagnostics.alarms import AlarmMonitor
from coupler.router.fluxes import FluxCalculator
from coupler.router.transforms import TransformChain
from coupler.transforms import Exchange, Transform, TransformContext
from coupler.transforms.plugin import build_transform
from seamline.description import Description
from seamline.fields import OCEAN_FLUX_FIELDS, REQUIRED_AIR
from seamline.grid import CurvilinearGrid, LatLonGrid
from seamline.time import Window
from tests.coupler.router.fluxes.flux_cases import ACE2_FIELDS, make_flux_case

HEAT_FIELDS = ACE2_FIELDS[-4:]
HEAT_TOLERANCE, WATER_TOLERANCE = 5e-5, 2e-11  # W m-2 and kg m-2 s-1; the gross water flux is 1.5e-4


class Scenario:
    """Random fields on a 10 degree atmosphere and a 5 degree ocean, whose coastlines differ."""

    def __init__(self, seed=0, south=-90):
        random = np.random.default_rng(seed)
        lon, lat = np.arange(5.0, 360, 10), np.arange(-85.0, 90, 10)
        land = (random.random((18, 36)) < 0.2) & (abs(lat[:, None]) > 20)
        self.atmosphere_grid = LatLonGrid(lon, lat, land.astype(float))
        cells = LatLonGrid(np.arange(2.5, 360, 5), np.arange(-87.5, 90, 5), np.zeros((36, 72)))
        wet = (~subdivide(land) | (random.random(cells.shape) < 0.5)) & (cells.lat[:, None] > south)
        self.grid = CurvilinearGrid.from_lat_lon(cells, wet)
        self.area, self.is_north = self.grid.area[wet], self.grid.lat[wet] > 0
        self.remapper = Remapper(build_weights(self.grid, self.atmosphere_grid))
        case = make_flux_case(land.size, seed)
        self.window = case.window
        self.fields = {name: values.reshape(land.shape) for name, values in case.atmosphere.items()}
        self.fields["ice_fraction"] = case.boundary_ice.reshape(land.shape)
        self.surface = make_flux_case(wet.sum(), seed + 1).surface
        # Ice covers the cells poleward of 55 degrees. Elsewhere some of the water is below 0 degC.
        is_polar = abs(self.grid.lat[wet]) > 55
        self.surface["ice_fraction"] *= is_polar
        self.surface["sea_temperature"][~is_polar] = random.uniform(271.4, 290, (~is_polar).sum())

    def compute_exchanges(self, provides=ACE2_FIELDS, prescribed=(), count=1, perturbations=(), **settings):
        """Return the `count` exchanges of one window."""
        window, settings = self.window, FluxSettings(**settings)
        description = Description(
            "stub", self.atmosphere_grid, window.length, "noleap", provides, prescribed=list(prescribed)
        )
        context = TransformContext(self.grid, description, window, window.length / count)
        calculator = FluxCalculator(settings, self.grid, description)
        self.obstacles = find_conservation_obstacles(settings, description, self.grid.is_global)
        kinds = [kind for kind, obstacle in self.obstacles.items() if not obstacle]
        chain = TransformChain(
            [build_transform("user", section, context, Path("run.yaml")) for section in perturbations],
            self.grid,
            SimpleNamespace(previous=None),
            [ConservationCorrection(kinds, context, self.remapper, calculator)],
        )
        output = {name: self.fields[name] for name in provides}
        remapped = self.remapper.to_ocean(output | {"ice_fraction": self.fields["ice_fraction"]})
        calculator.begin_window(window, remapped, remapped)
        exchanges = []
        for interval in window.split(context.exchange_step):
            fluxes = calculator.compute_fluxes(interval, self.surface)
            fluxes = {name: values.copy() for name, values in fluxes.items()}
            exchange = Exchange(window, interval, output, self.surface, fluxes, calculator.budget_terms)
            exchanges.append(chain.apply_to_fluxes(exchange))
        return exchanges

    def compute_sent(self, **arguments):
        """Return the window's mean heat and water per area of each cell."""
        ice, heat, water = self.surface["ice_fraction"].astype(float), [], []
        for exchange in self.compute_exchanges(**arguments):
            sent = {name: values.astype(float) for name, values in exchange.fluxes.items()}
            over_water, over_ice = (sent[f"solar_{k}"] + sent[f"nonsolar_{k}"] for k in ("water", "ice"))
            heat.append((1 - ice) * over_water + ice * over_ice)
            water.append(sent["rain"] + sent["snow"] - sent["evaporation"])
            assert_allclose(sent["net_heat"], heat[-1], atol=1e-3)
        return np.mean(heat, axis=0), np.mean(water, axis=0)

    def compute_lost(self):
        """Return the heat and water that the atmosphere lost above each ocean cell."""
        above = {name: subdivide(values)[self.grid.wet].astype(float) for name, values in self.fields.items()}
        return sum(above[name] for name in HEAT_FIELDS), above["precipitation"] + above["latent_heat"] / 2.5e6

    def compute_mean(self, values):
        return values @ self.area / self.area.sum()


def subdivide(values):
    return values.repeat(2, axis=0).repeat(2, axis=1)


@pytest.mark.parametrize("seed", range(12))
def test_each_hemisphere_gets_the_heat_that_the_atmosphere_lost_and_the_ocean_its_water(seed):
    random, scenario = np.random.default_rng(seed), Scenario(seed)
    settings = {
        "count": int(random.choice([1, 3])),
        "leads": str(random.choice(["bulk", "atmosphere"])),
        "coastal_ice_thickness": random.choice([0, 1, 2.5]),
        "ice": {"radiation": str(random.choice(["bulk", "atmosphere"]))},
    }
    lost_heat, lost_water = scenario.compute_lost()
    for conserve in (True, False):
        heat, water = scenario.compute_sent(conserve=conserve, **settings)
        for hemisphere in (scenario.is_north, ~scenario.is_north):
            assert (abs(scenario.compute_mean((heat - lost_heat) * hemisphere)) < HEAT_TOLERANCE) == conserve
        assert (abs(scenario.compute_mean(water - lost_water)) < WATER_TOLERANCE) == conserve


@pytest.mark.parametrize("provides", [ACE2_FIELDS, REQUIRED_AIR])
def test_only_nonsolar_heat_and_evaporation_of_ice_free_water_above_zero_celsius_change(provides):
    scenario = Scenario()
    [corrected], [original] = (scenario.compute_exchanges(provides, conserve=flag) for flag in (True, False))
    is_eligible = (scenario.surface["ice_fraction"] == 0) & (scenario.surface["sea_temperature"] > 273.15)
    for name in OCEAN_FLUX_FIELDS:
        changed = corrected.fluxes[name] != original.fluxes[name]
        assert changed.any() == (name in ("nonsolar_water", "evaporation")), name
        assert not changed[~is_eligible].any()


def test_an_atmosphere_without_turbulent_fluxes_keeps_its_bulk_fluxes_over_ice():
    scenario = Scenario()
    scenario.fields["precipitation"][:] = 0
    for corrected, original in zip(
        scenario.compute_sent(provides=REQUIRED_AIR, coastal_ice_thickness=0),
        scenario.compute_sent(provides=REQUIRED_AIR, coastal_ice_limit=1, conserve=False),
        strict=True,
    ):
        # The heat of the coastal rule is returned, and evaporation is converted with 2.5e6 J/kg.
        expected = scenario.compute_mean(original)
        assert scenario.compute_mean(corrected) == pytest.approx(
            expected, rel=0.02 if abs(expected) < 1 else 1e-6
        )


@pytest.mark.parametrize("hours", [1, 6, 48])
@pytest.mark.parametrize("warm_fraction", [0, 0.002, 0.02])
def test_a_large_deficit_cools_no_top_layer_below_freezing_and_raises_an_alarm(hours, warm_fraction):
    scenario, random = Scenario(), np.random.default_rng(hours)
    scenario.window = Window(scenario.window.start, scenario.window.start + timedelta(hours=hours))
    scenario.fields["sensible_heat"][:] = -2000
    is_warm = random.random(scenario.area.size) < warm_fraction
    scenario.surface["sea_temperature"] = np.float32(
        np.where(is_warm, random.uniform(273, 276, is_warm.size), 271.4)
    )
    [corrected], [original] = (scenario.compute_exchanges(conserve=flag) for flag in (True, False))
    added = corrected.fluxes["nonsolar_water"].astype(float) - original.fluxes["nonsolar_water"]
    final_temperature = scenario.surface["sea_temperature"] + added * hours * 3600 / (1026 * 3992)  # of 1 m
    assert np.all(final_temperature[added != 0] > 273.149) and abs(added).max() < 100.001
    assert added.any() == bool(warm_fraction)

    terms, area = corrected.budget_terms, scenario.area.sum()
    sent, lost = scenario.compute_sent()[0], scenario.compute_lost()[0]
    assert terms["heat_conservation"] / area == pytest.approx(scenario.compute_mean(added), abs=1e-4)
    assert terms["unreturned_heat"] / area == pytest.approx(scenario.compute_mean(lost - sent), rel=1e-5)
    leg = SimpleNamespace(previous=None, run_start=scenario.window.start)
    alarms = AlarmMonitor(AlarmLimits(), scenario.grid, leg)
    alarms.record_exchange(corrected)
    assert "heat_not_conserved" in [alarm["name"] for alarm in alarms.raised]


@pytest.mark.parametrize("frozen_north", [True, False])
def test_the_heat_of_a_hemisphere_without_ice_free_water_goes_to_the_other(frozen_north):
    scenario = Scenario()
    is_frozen = scenario.is_north == frozen_north
    scenario.surface["sea_temperature"][is_frozen] = 271.4
    scenario.surface["ice_fraction"] *= 0.1  # keeps the random adjustments within the limit
    scenario.fields["ice_fraction"] *= 0.1
    heat, original = (scenario.compute_sent(conserve=flag)[0] for flag in (True, False))
    assert abs(scenario.compute_mean(heat - scenario.compute_lost()[0])) < HEAT_TOLERANCE
    assert_array_equal(heat[is_frozen], original[is_frozen])
    assert scenario.compute_exchanges()[0].budget_terms["unreturned_heat"] == 0


@pytest.mark.parametrize(
    ("south", "arguments", "uncorrected", "reason"),
    [
        (30, {}, {"heat", "water"}, "the ocean is regional"),
        (-90, {"prescribed": ACE2_FIELDS}, {"heat", "water"}, "are prescribed"),
        (-90, {"prescribed": ("precipitation", "latent_heat")}, {"water"}, "are prescribed"),
        (-90, {"prescribed": ("shortwave_down", "shortwave_net")}, set(), ""),
        (-90, {"switched_off": "heat_water"}, {"heat"}, "switched_off has heat_water"),
        (-90, {"switched_off": "evaporation"}, {"water"}, "switched_off has evaporation"),
    ],
)
def test_no_correction_is_made_where_no_budget_is_to_be_closed(south, arguments, uncorrected, reason):
    scenario = Scenario(south=south)
    [original], [exchange] = (
        scenario.compute_exchanges(conserve=flag, **arguments) for flag in (False, True)
    )
    lines = describe_conservation(scenario.obstacles)
    for line, (kind, name) in zip(
        lines, {"heat": "nonsolar_water", "water": "evaporation"}.items(), strict=True
    ):
        assert np.array_equal(exchange.fluxes[name], original.fluxes[name]) == (kind in uncorrected)
        assert (exchange.budget_terms[f"{kind}_conservation"] == 0) == (kind in uncorrected)
        assert (reason if kind in uncorrected else "returned") in line


class AddHeatAndWater(Transform):
    def transform_fluxes(self, fluxes, exchange):
        fluxes["nonsolar_water"] += 3
        fluxes["nonsolar_ice"] += 3
        fluxes["rain"] += 1e-6


def test_a_perturbation_is_not_cancelled():
    scenario = Scenario()
    heat, water = scenario.compute_sent(
        perturbations=[PerturbationSettings(action=f"{__name__}:AddHeatAndWater")]
    )
    lost_heat, lost_water = scenario.compute_lost()
    assert scenario.compute_mean(heat - lost_heat) == pytest.approx(3, abs=HEAT_TOLERANCE)
    assert scenario.compute_mean(water - lost_water) == pytest.approx(1e-6, abs=WATER_TOLERANCE)
