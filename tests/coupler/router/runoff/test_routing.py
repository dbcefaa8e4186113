"""Routing on several pairs of grids: conservation, signs, and where the water arrives."""

from datetime import timedelta
from functools import cache

import numpy as np
import pytest

from coupler.config.members import MemberSpec
from coupler.oceans.climatology import Climatology
from coupler.remap.weights import build_weights
from coupler.router.runoff.basins import BasinMap
from coupler.router.runoff.reservoirs import Reservoirs
from coupler.router.runoff.transform import RunoffTransform
from coupler.router.runoff.weights import build_runoff_weights
from coupler.rundir.legs import Leg
from coupler.transforms import Exchange
from seamline.errors import BlowUpError
from seamline.grid import CurvilinearGrid, LatLonGrid
from seamline.regions import Box
from seamline.time import Window, parse_date
from tests.tripolar import make_gaussian_grid

DAY = 86400.0
CASPIAN = Box(49, 54, 37, 46)
AMAZON, SAHEL = Box(-70, -58, -10, 0), Box(15, 20, 12, 17)


def make_earth(lon, lat):
    """Return a grid with the land fraction of the nearest cell of the basin map."""
    fine = BasinMap.read().grid
    rows, columns = np.minimum((lat + 90) * 2, 359).astype(int), (lon % 360 * 2).astype(int)
    return LatLonGrid(lon, lat, fine.land_fraction[np.ix_(rows, columns)])


def make_ocean(grid, box=None, lake=None):
    centres = np.meshgrid(grid.lon, grid.lat)
    wet = (grid.land_fraction < 0.5) & (box or Box()).contains(*centres)
    return CurvilinearGrid.from_lat_lon(grid, wet | lake.contains(*centres) if lake else wet)


@cache
def build_case(name):
    regular = make_earth(np.arange(-180, 180, 2.5), np.linspace(90, -90, 73))
    fine = make_earth(np.arange(0.5, 360), np.arange(-89.5, 90))
    ocean, atmosphere = {
        "slab under a descending grid": lambda: (Climatology.read().grid, regular),
        "Earth's ocean under an aquaplanet": lambda: (make_ocean(regular), make_gaussian_grid(12)),
        "with the Caspian Sea": lambda: (make_ocean(regular, lake=CASPIAN), regular),
        "fine": lambda: (make_ocean(fine), fine),
        "regional": lambda: (make_ocean(regular, Box(-60, -30, -10, 20)), regular),
    }[name]()
    sea_area = atmosphere.area * ocean.wet if name == "fine" else build_weights(ocean, atmosphere)["sea_area"]
    return ocean, atmosphere, sea_area, build_runoff_weights(ocean, atmosphere, sea_area)


class Routing:
    def __init__(self, name, seconds=DAY):
        self.ocean, self.atmosphere, sea_area, weights = build_case(name)
        self.land_area, self.area = self.atmosphere.area - sea_area, self.ocean.area[self.ocean.wet]
        self.reservoirs = Reservoirs(weights, len(self.area), seconds)

    def step(self, precipitation, evaporation=0.0):
        fields = (np.full(self.land_area.shape, f, np.float32) for f in (precipitation, -2.5e6 * evaporation))
        return self.reservoirs.step(self.reservoirs.compute_inflow(*fields))[0]

    def select_land(self, box):
        return box.contains(*np.meshgrid(self.atmosphere.lon, self.atmosphere.lat))

    def integrate(self, flux, box=None):
        inside = (box or Box()).contains(self.ocean.lon, self.ocean.lat)[self.ocean.wet]
        return (self.area * flux)[inside].sum()


@pytest.mark.parametrize(
    "name", ["slab under a descending grid", "Earth's ocean under an aquaplanet", "fine"]
)
@pytest.mark.parametrize("evaporation_scale", [0.5, 1, 3])
def test_discharge_is_never_negative_and_equals_input_minus_storage(name, evaporation_scale):
    routing, rng = Routing(name), np.random.default_rng(0)
    aridity = evaporation_scale * rng.exponential(3e-5, routing.land_area.shape)
    for _ in range(20):
        precipitation, before = rng.exponential(3e-5, aridity.shape), routing.reservoirs.storage.sum()
        fields = routing.step(precipitation, aridity)
        assert min(values.min() for values in fields.values()) >= 0
        stored = (routing.reservoirs.storage.sum() - before) / DAY
        assert routing.integrate(sum(fields.values())) + stored == pytest.approx(
            (routing.land_area * (precipitation - aridity)).sum(), abs=1e-7 * 3e-5 * routing.land_area.sum()
        )


def test_rain_on_the_amazon_reaches_its_mouth_over_weeks():
    routing = Routing("fine")
    rain = 1e-4 * routing.select_land(AMAZON)
    discharge = [
        routing.integrate(routing.step(rain * (day == 0))["runoff"], Box(-56, -44, -5, 6))
        for day in range(400)
    ]
    assert sum(discharge) == pytest.approx((rain * routing.land_area).sum(), rel=0.01)
    assert 30 < np.average(range(400), weights=discharge) < 90


def test_plume_does_not_cross_an_isthmus():
    routing = Routing("fine")
    runoff = routing.step(1e-4 * routing.select_land(Box(32, 33, 10, 20)))["runoff"]  # the Nile
    assert routing.integrate(runoff, Box(20, 37, 30.5, 38)) == pytest.approx(routing.integrate(runoff)) != 0


@pytest.mark.parametrize("sign", [1, -1])
def test_closed_basin_neither_gains_nor_loses_water_in_the_long_run(sign):
    routing = Routing("slab under a descending grid", 30 * DAY)
    flux = 1e-4 * routing.select_land(AMAZON) + sign * 3e-5 * routing.select_land(SAHEL)
    for _ in range(150):
        runoff = routing.step(flux.clip(0), -flux.clip(max=0))["runoff"]
    assert routing.integrate(runoff) == pytest.approx((flux * routing.land_area).sum(), rel=1e-4)
    assert routing.integrate(runoff, Box(0, 60, -35, 40)) == 0


def test_closed_basin_drains_into_its_lake_if_the_ocean_has_it():
    routing = Routing("with the Caspian Sea", 3650 * DAY)
    rain = 1e-5 * routing.select_land(Box(46, 54, 53, 58))  # the Volga
    discharge = routing.integrate(routing.step(rain)["runoff"], CASPIAN)
    assert discharge == pytest.approx((rain * routing.land_area).sum(), rel=0.01)


def test_ice_sheets_calve_over_a_wide_area():
    routing = Routing("slab under a descending grid", 365 * DAY)
    snow = 5e-6 * routing.select_land(Box(south=-90, north=-70))
    for _ in range(15):
        fields = routing.step(snow)
    calved = routing.integrate(fields["calving"], Box(south=-90, north=-50))
    assert calved == pytest.approx((snow * routing.land_area).sum(), rel=0.05)
    assert routing.integrate(fields["calving"] > 0) > 1e13  # m2
    assert 3.34e5 * fields["calving"].max() < 20  # W m-2


def test_fill_values_over_land_stop_the_run(tmp_path):
    ocean, atmosphere, _, weights = build_case("slab under a descending grid")
    start = parse_date("2001-01-01", "noleap")
    window = Window(start, start + timedelta(hours=6))
    transform = RunoffTransform(
        weights, ocean, Leg(MemberSpec(0, window, seed=0), window, window.length, tmp_path, None)
    )
    latent_heat = np.where(AMAZON.contains(*np.meshgrid(atmosphere.lon, atmosphere.lat)), -1e20, -50).astype(
        np.float32
    )
    fields = {"precipitation": np.zeros_like(latent_heat), "latent_heat": latent_heat}
    with pytest.raises(BlowUpError, match=r"latent_heat.*drains to 1\.\d+S 5\d\.\d+W"):
        transform.apply(Exchange(window, window, fields, {}, {}, {}))


def test_regional_ocean_receives_only_its_own_rivers():
    routing = Routing("regional", 365 * DAY)
    assert not routing.step(
        1e-4 * routing.select_land(Box(0, 270)), 1e-4 * routing.select_land(Box(-30, -25))
    )["runoff"].any()
    assert not routing.reservoirs.storage.any()
    rain = 1e-4 * routing.select_land(AMAZON)
    discharge = routing.integrate(routing.step(rain)["runoff"])
    assert discharge == pytest.approx((rain * routing.land_area).sum(), rel=0.01)
