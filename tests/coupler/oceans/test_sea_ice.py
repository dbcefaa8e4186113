from dataclasses import fields, replace

import numpy as np
import pytest

from coupler.oceans.climatology import Climatology
from coupler.oceans.sea_ice import (
    FREEZING_TEMPERATURE,
    ICE_DENSITY,
    VOLUMETRIC_LATENT_HEAT,
    IceTransport,
    SeaIce,
)
from fluxes.constants import EARTH_RADIUS, LATENT_HEAT_OF_FUSION
from seamline.fields import OCEAN_FLUX_FIELDS
from seamline.grid import CurvilinearGrid, LatLonGrid

STEP = 21600.0


def make_grid(spacing, wet=True):
    lon, lat = np.arange(spacing / 2, 360, spacing), np.arange(spacing / 2 - 90, 90, spacing)
    wet = np.broadcast_to(wet, (len(lat), len(lon)))
    return CurvilinearGrid.from_lat_lon(LatLonGrid(lon, lat, 1.0 - wet), wet)


def crop_grid(grid, index):
    names = [field.name for field in fields(grid) if field.name != "great_circle_edges"]
    return replace(grid, **{name: getattr(grid, name)[index] for name in names})


def make_random_ice(rng, cell_count):
    fraction = np.clip(rng.uniform(-0.5, 1.5, cell_count), 0, 0.99)
    return SeaIce.from_cover(fraction, fraction * rng.uniform(0.05, 10, cell_count))


def test_water_forcing_and_ice_account_for_all_heat_and_water():
    rng, cell_count = np.random.default_rng(0), 2000
    ice = make_random_ice(rng, cell_count)
    ice.ice_volume[::2] = ice.ice_fraction[::2] * 0.05
    fluxes = {name: rng.uniform(0, 1e-4, cell_count).astype(np.float32) for name in OCEAN_FLUX_FIELDS}
    for name in ("solar_water", "nonsolar_water", "solar_ice", "nonsolar_ice"):
        fluxes[name] = rng.normal(0, 600, cell_count).astype(np.float32)
    fluxes["nonsolar_ice_slope"][:] = -20
    temperature = FREEZING_TEMPERATURE + rng.uniform(-0.1, 0.5, cell_count)
    capacity, heating = rng.uniform(1e7, 2e8, cell_count), rng.normal(0, 50, cell_count)
    cover = ice.build_surface_state()["ice_fraction"].astype(float)
    old_volume, old_temperature = ice.ice_volume.copy(), temperature.copy()

    forcing = ice.step(fluxes, temperature, capacity, STEP, water_heating=heating)

    sent = {name: values.astype(float) for name, values in fluxes.items()}
    growth_rate = (ice.ice_volume - old_volume) / STEP
    expected_heat = (
        (1 - cover) * (sent["solar_water"] + sent["nonsolar_water"])
        + cover * (sent["solar_ice"] + sent["nonsolar_ice"])
        - LATENT_HEAT_OF_FUSION * sent["snow"]
        + heating
    )
    np.testing.assert_allclose(forcing.heat - VOLUMETRIC_LATENT_HEAT * growth_rate, expected_heat, atol=1e-8)
    np.testing.assert_allclose(
        forcing.freshwater + ICE_DENSITY * growth_rate,
        sent["rain"] + sent["snow"] - sent["evaporation"],
        atol=1e-15,
    )
    np.testing.assert_allclose(
        forcing.sea_temperature, temperature + forcing.heat * STEP / capacity, rtol=1e-14
    )
    np.testing.assert_array_equal(temperature, old_temperature)
    assert forcing.sea_temperature.min() == FREEZING_TEMPERATURE
    assert np.any((old_volume > 0) & (ice.ice_volume == 0)) and np.any(
        (old_volume == 0) & (ice.ice_volume > 0)
    )


@pytest.mark.parametrize("seconds", [3600.0, STEP, 1e9])
@pytest.mark.parametrize("seed", range(3))
def test_transport_is_conservative_and_bounded_at_any_time_step(seed, seconds):
    rng = np.random.default_rng(seed)
    grid = make_grid(4, rng.random((45, 90)) > 0.1 * seed)
    area, transport = grid.area[grid.wet], IceTransport(grid)
    ice = make_random_ice(rng, len(area))
    initial_volume = ice.ice_volume.copy()
    for _ in range(50):
        old_volume = ice.ice_volume.copy()
        transport.step(ice, seconds)
        assert ice.ice_volume.min() >= 0 and ice.ice_volume.max() <= old_volume.max()
        assert ice.ice_fraction.min() >= 0 and ice.ice_fraction.max() <= 0.99
        assert area @ ice.ice_volume**2 <= area @ old_volume**2
        np.testing.assert_array_equal(ice.ice_volume > 0, ice.ice_fraction > 0)
    assert area @ ice.ice_volume == pytest.approx(area @ initial_volume, rel=1e-13)
    assert area @ ice.ice_volume**2 < 0.95 * area @ initial_volume**2


@pytest.mark.parametrize("order", [0, 2])
def test_a_spherical_harmonic_decays_at_the_analytical_rate(order):
    """A harmonic of degree n is an eigenfunction of the Laplacian, with the eigenvalue -n (n + 1) / R^2."""
    grid, diffusivity = make_grid(2), 2e4
    lon, lat, area = np.radians(grid.lon.ravel()), np.radians(grid.lat.ravel()), grid.area.ravel()
    harmonic = np.cos(lat) ** 2 * np.cos(2 * lon) if order else 3 * np.sin(lat) ** 2 - 1
    ice = SeaIce.from_cover(np.full(len(area), 0.99), 2 + 0.1 * harmonic)
    IceTransport(grid, diffusivity).step(ice, STEP)
    amplitude = (area * harmonic) @ (ice.ice_volume - 2) / ((area * harmonic) @ harmonic)
    expected_rate = 6 * diffusivity * (0.99 - 0.15) / (1 - 0.15) / EARTH_RADIUS**2
    assert (1 - amplitude / 0.1) / STEP == pytest.approx(expected_rate, rel=0.01)


@pytest.mark.parametrize("is_periodic", [True, False])
def test_ice_crosses_only_a_periodic_boundary(is_periodic):
    grid = make_grid(10) if is_periodic else crop_grid(make_grid(10), np.s_[2:6, :20])
    volume = np.zeros(grid.wet.shape)
    volume[0, 0] = 3
    ice = SeaIce.from_cover(0.3 * volume.ravel(), volume.ravel())
    IceTransport(grid).step(ice, STEP)
    expected = [[0, 0], [0, 1], *([[0, 35]] if is_periodic else []), [1, 0]]
    assert np.argwhere(ice.ice_volume.reshape(volume.shape)).tolist() == expected
    has_ice = ice.ice_volume > 0
    np.testing.assert_allclose(ice.ice_volume[has_ice] / ice.ice_fraction[has_ice], 1 / 0.3)


def test_ice_stays_in_its_hemisphere_and_leaves_distant_cells_ice_free():
    climatology = Climatology.read()
    grid, monthly = climatology.grid, climatology.monthly
    lat, area = grid.lat[grid.wet], grid.area[grid.wet]
    ice, transport = (
        SeaIce.from_cover(monthly["ice_fraction"][8], monthly["ice_volume"][8]),
        IceTransport(grid),
    )
    for _ in range(120):
        transport.step(ice, STEP)
    assert not ice.ice_volume[abs(lat) < 40].any()
    south = area * (lat < 0)
    assert south @ ice.ice_volume == pytest.approx(south @ monthly["ice_volume"][8], rel=1e-13)


@pytest.mark.parametrize("diffusivity", [-1, np.nan, np.inf])
def test_an_invalid_diffusivity_is_rejected(diffusivity):
    with pytest.raises(ValueError, match=f"diffusivity={diffusivity}"):
        IceTransport(make_grid(30), diffusivity)
