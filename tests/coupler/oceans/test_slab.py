from datetime import timedelta
from types import SimpleNamespace

import numpy as np
import pytest

from coupler.oceans.climatology import Climatology
from coupler.oceans.sea_ice import FREEZING_TEMPERATURE, VOLUMETRIC_LATENT_HEAT
from coupler.oceans.slab.column import Columns
from coupler.oceans.slab.driver import SlabDriver
from coupler.oceans.slab.exchange import SlabExchange, initialize_columns
from coupler.oceans.slab.q_flux import QFlux
from coupler.oceans.slab.settings import SlabSettings
from seamline.fields import OCEAN_FLUX_FIELDS, OCEAN_SURFACE_FIELDS
from seamline.time import parse_date
from seamline.validation import RangeValidator

STEP = 21600.0


def make_fluxes(size, **given):
    return {name: np.broadcast_to(given.get(name, 0), size).astype(np.float32) for name in OCEAN_FLUX_FIELDS}


def test_wet_mask_is_realistic_and_initial_states_are_in_range():
    climatology = Climatology.read()
    grid = climatology.grid
    assert grid.area[grid.wet].sum() == pytest.approx(3.61e14, rel=0.02)
    for lon, lat, wet in [(181, 1, True), (15, 21, False), (91, 31, False), (1, 89, True), (1, -89, False)]:
        assert grid.wet[(grid.lon == lon) & (grid.lat == lat)] == wet
    validator = RangeValidator("The ocean", OCEAN_SURFACE_FIELDS, grid.lon[grid.wet], grid.lat[grid.wet])
    for text in ("2001-01-01", "2001-02-30", "2001-12-30 18:00"):
        date = parse_date(text, "360_day")
        validator.check(initialize_columns(climatology, date).get_surface_state(), date)


def test_heat_is_conserved_through_freezing_and_melting():
    rng, size = np.random.default_rng(1), 500
    columns = Columns.from_surface_state(
        FREEZING_TEMPERATURE + rng.random(size), np.zeros(size), np.zeros(size)
    )
    before, sent, max_ice_volume = columns.compute_heat_content(), 0, 0
    for step in range(1500):
        season = -250 * np.cos(step / 400)
        heat = {name: rng.normal(season, 100, size) for name in ("nonsolar_water", "nonsolar_ice")}
        fluxes = make_fluxes(size, nonsolar_ice_slope=-20, snow=1e-5, **heat)
        cover = columns.get_surface_state()["ice_fraction"].astype(float)
        sent += STEP * ((1 - cover) * fluxes["nonsolar_water"] + cover * fluxes["nonsolar_ice"])
        columns.step(fluxes, rng.normal(0, 30, size), STEP)
        assert np.all(
            (columns.ice_fraction >= 0)
            & (columns.ice_fraction < 1)
            & (columns.sea_temperature >= FREEZING_TEMPERATURE)
        )
        max_ice_volume = max(max_ice_volume, columns.ice_volume.mean())
    assert max_ice_volume > 1 > 100 * columns.ice_volume.mean()
    np.testing.assert_allclose(
        columns.compute_heat_content() - before, sent + columns.heat_added, atol=0.01, rtol=0
    )


def test_ice_grows_by_stefans_law():
    """h2 - h0^2 = 2 k dT t / (rho L), with the thermal resistance of the air added to that of the ice."""
    exchange, air, conductivity, days = 30.0, 245.0, 2.0, 120
    columns = Columns.from_surface_state(
        np.array([FREEZING_TEMPERATURE]), np.array([0.99]), np.array([0.99 * 0.5])
    )
    for _ in range(4 * days):
        heat = exchange * (air - columns.ice_temperature)
        columns.step(make_fluxes(1, nonsolar_ice=heat, nonsolar_ice_slope=-exchange), np.zeros(1), STEP)
    skin = conductivity / exchange
    expected = (
        np.sqrt(
            (0.5 + skin) ** 2
            + 2 * conductivity * (FREEZING_TEMPERATURE - air) * days * 86400 / VOLUMETRIC_LATENT_HEAT
        )
        - skin
    )
    assert columns.get_surface_state()["ice_thickness"][0] == pytest.approx(expected, rel=0.03)


def make_leg(staging, previous=None):
    start = parse_date("2001-09-01", "noleap")
    return SimpleNamespace(
        period=SimpleNamespace(start=start),
        exchange_step=timedelta(seconds=STEP),
        previous=previous,
        staging=staging,
    )


@pytest.mark.parametrize("ice_transport", [True, False])
def test_thick_ice_is_either_transported_or_melted(tmp_path, ice_transport):
    driver, leg = (
        SlabDriver(SlabSettings(heat_transport=False, ice_transport=ice_transport)),
        make_leg(tmp_path),
    )
    exchange, area = driver.open_exchange(leg, driver.grid.wet), driver.grid.area[driver.grid.wet]
    columns = exchange.columns
    index = columns.ice_fraction.argmax()
    columns.ice_volume[index] = 10
    initial_heat = area @ columns.compute_heat_content()
    exchange.send(make_fluxes(len(area)), leg.period.start)
    assert (columns.ice_volume[index] < 9.9) == ice_transport
    assert (area @ columns.heat_added > 0) != ice_transport
    assert area @ (columns.compute_heat_content() - columns.heat_added) == pytest.approx(
        initial_heat, rel=1e-13
    )


def test_runoff_adds_water_and_calving_also_takes_its_latent_heat():
    columns = Columns.from_surface_state(np.full(2, 280.0), np.zeros(2), np.zeros(2))
    initial_heat = columns.compute_heat_content()
    runoff = {"runoff": np.float32([1e-3, 0]), "calving": np.float32([0, 1e-3])}
    columns.step(make_fluxes(2) | runoff, np.zeros(2), STEP)
    np.testing.assert_allclose(columns.water_gained, 21.6, rtol=1e-6)
    for heat in (columns.compute_heat_content() - initial_heat, columns.heat_added):
        np.testing.assert_allclose(heat, [0, -21.6 * 3.34e5], rtol=2e-3, atol=1e-3)


def test_excess_ice_displaces_q_flux_cooling_and_preserves_its_integral():
    climatology, date = Climatology.read(), parse_date("2001-01-15", "noleap")
    grid, q_flux = climatology.grid, QFlux(climatology)
    prescribed, cover = (climatology.interpolate(name, date) for name in ("heat_transport", "ice_fraction"))
    np.testing.assert_array_equal(q_flux.compute_heating(date, cover), prescribed)

    area, is_covered = grid.area[grid.wet], (grid.lat[grid.wet] < -50) & (cover == 0)
    heating = q_flux.compute_heating(date, np.where(is_covered, 0.99, cover))
    assert prescribed[is_covered].min() < -100 and heating[is_covered].min() > -3
    assert np.average(heating - prescribed, weights=area) == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize(
    ("heat_transport", "q_flux_offset", "expects_warning"),
    [(True, 0, False), (True, 0.1, True), (False, 0.1, False)],
)
def test_a_restart_written_with_another_q_flux_gives_a_warning(
    tmp_path, caplog, heat_transport, q_flux_offset, expects_warning
):
    settings, leg, climatology = (
        SlabSettings(heat_transport=heat_transport),
        make_leg(tmp_path),
        Climatology.read(),
    )
    climatology.monthly["heat_transport"][0, 0] += q_flux_offset
    SlabExchange(settings, leg, climatology).close()
    SlabDriver(settings).check_restart(leg.period.start, tmp_path)
    assert ("q-flux has changed" in caplog.text) == expects_warning
