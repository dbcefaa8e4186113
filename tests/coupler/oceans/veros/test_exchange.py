"""Veros behind the ocean interface, on a coarse set-up."""

import os
import subprocess
import sys
from datetime import timedelta

import numpy as np
import pytest
import xarray as xr
from safetensors.numpy import load_file

from coupler.oceans.veros.model import VerosModel
from coupler.oceans.veros.runtime import load_setup_class
from seamline.errors import BlowUpError
from seamline.time import parse_date
from tests.coupler.oceans.veros.legs import (
    DENSITY,
    EXCHANGE_STEP,
    HEAT_OF_FUSION,
    SETUP_PATH,
    compute_contents,
    get_restart_path,
    make_driver,
    make_random_fluxes,
    run_legs,
)
from tests.helpers.cli import ROOT

THICKNESS = [40.0, 230, 700, 1000]
EDDY_MIXING = {"enable_neutral_diffusion": True, "enable_skew_diffusion": True}
TKE = {"enable_tke": True, "enable_implicit_vert_friction": True}
EKE = {"enable_eke": True, "enable_eke_superbee_advection": True, "enable_conserve_energy": True}


def make_uniform_fluxes(**values):
    def make_fluxes(time, cell_count):
        return {
            name: np.full(cell_count, values.get(name, 0), np.float32) for name in make_random_fluxes(time, 1)
        }

    return make_fluxes


def load_means(leg, start):
    return xr.load_dataset(leg.output / f"veros_monthly_{start}.nc").squeeze("time")


@pytest.mark.parametrize("physics", [EDDY_MIXING | TKE, EDDY_MIXING | TKE | EKE], ids=["tke", "eke"])
def test_steps_equal_those_of_veros_alone(physics):
    model = VerosModel(make_driver(**physics).settings, "numpy")
    alone = load_setup_class(SETUP_PATH)(physics | {"restart_output_filename": None})
    alone.set_diagnostics = alone.after_timestep
    alone.setup()
    stress, state = np.full((8, 18), 0.1), model.initial_state
    with alone.state.variables.unlock():
        alone.state.variables.surface_taux = np.pad(stress.T, 2)
    for _ in range(4):
        state = model.step(state, {"surface_taux": stress})[0]
        alone.step(alone.state)
    variables = alone.state.variables
    assert abs(state["u.tau"]).max() > 1e-3
    for name in ("temp", "salt", "u", "v", "tke"):
        np.testing.assert_array_equal(state[f"{name}.tau"], variables.get(name)[..., variables.tau], name)


@pytest.mark.parametrize("tracer_step", [86400, 21600, 10800])
def test_heat_and_salt_change_by_what_was_sent(tmp_path, tracer_step):
    driver = make_driver(dt_tracer=tracer_step, **EDDY_MIXING)
    grid, area = driver.grid, driver.grid.area[driver.grid.wet]
    legs, exchanges = run_legs(driver, tmp_path, [6, 60])
    sent = np.zeros(2)
    for surface, single_precision in exchanges[1:]:
        flux, ice = (
            {name: values.astype(float) for name, values in single_precision.items()},
            surface["ice_fraction"],
        )
        heat = (1.0 - ice.astype(float)) * (flux["solar_water"] + flux["nonsolar_water"])
        heat += ice * (flux["solar_ice"] + flux["nonsolar_ice"]) - HEAT_OF_FUSION * (
            flux["snow"] + flux["calving"]
        )
        water = flux["rain"] + flux["snow"] + flux["runoff"] + flux["calving"] - flux["evaporation"]
        sent += area @ heat, area @ water
    assert exchanges[-1][0]["ice_fraction"][-1] > 0.5  # the polar cap is part of the test
    before, after = (compute_contents(leg.staging, THICKNESS, grid) for leg in legs)
    heat_error, water_error = ((after - before) / timedelta(hours=54).total_seconds() - sent / 9) / area.sum()
    assert abs(heat_error) < 1e-6 and abs(water_error) < 1e-12


def test_legs_that_end_inside_a_tracer_step_equal_one_leg(tmp_path):
    driver = make_driver(**EDDY_MIXING, **TKE)
    whole, expected = run_legs(driver, tmp_path / "whole", [102])
    split, exchanges = run_legs(driver, tmp_path / "split", [6, 24, 42, 78, 102])
    np.testing.assert_equal(exchanges, expected)
    assert get_restart_path(split[-1].staging).read_bytes() == get_restart_path(whole[0].staging).read_bytes()
    assert load_means(split[3], "2001-01-30").identical(load_means(whole[0], "2001-01-30"))
    assert load_means(split[4], "2001-02-01").identical(load_means(whole[0], "2001-02-01"))


@pytest.mark.heavy
def test_jax_restarts_exactly_and_agrees_with_numpy(tmp_path):
    pytest.importorskip("jax")
    environment = os.environ | {"PYTHONPATH": str(ROOT), "XDG_CACHE_HOME": str(tmp_path)}
    environment["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"  # shortens the compilation
    environment.pop("JAX_COMPILATION_CACHE_DIR", None)
    command = [sys.executable, "-m", "tests.coupler.oceans.veros.legs", tmp_path]
    subprocess.run(command, env=environment, check=True, timeout=900)
    whole, split = (get_restart_path(tmp_path / name / "staging") for name in ("whole/0", "split/1"))
    assert whole.read_bytes() == split.read_bytes()

    expected = load_file(get_restart_path(run_legs(make_driver(), tmp_path / "numpy", [72])[0][0].staging))
    for name in ("veros/temp.tau", "veros/salt.tau", "veros/u.tau", "surface/ice_volume"):
        np.testing.assert_allclose(load_file(whole)[name], expected[name], atol=1e-8, err_msg=name)
    cache_directory = tmp_path / "seamline" / "jax"
    assert any(cache_directory.iterdir()) and cache_directory.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("direction, other", [("eastward", "northward"), ("northward", "eastward")])
def test_stress_accelerates_the_top_level_and_coriolis_deflects_it(tmp_path, direction, other):
    driver, stress = make_driver(), 1.0
    fluxes = make_uniform_fluxes(**{f"{direction}_stress_{kind}": stress for kind in ("water", "ice")})
    forced, unforced = (
        run_legs(driver, tmp_path / name, [78], make_fluxes)[1]
        for name, make_fluxes in (("forced", fluxes), ("unforced", make_uniform_fluxes()))
    )
    grid = driver.grid
    cell = np.flatnonzero((grid.lon[grid.wet] == 310) & (grid.lat[grid.wet] == 30))[0]

    def get_response(name, day):
        return forced[4 * day][0][f"{name}_current"][cell] - unforced[4 * day][0][f"{name}_current"][cell]

    assert get_response(direction, 1) == 0  # the first step's result arrives a day later
    # Adams-Bashforth weights the first tendency by 1.6.
    assert get_response(direction, 2) == pytest.approx(
        1.6 * 1800 * stress / (DENSITY * THICKNESS[0]), rel=0.03
    )
    assert (
        get_response(other, 3) * (-1 if direction == "eastward" else 1) > 1e-3
    )  # to the right, in the north


def test_the_surface_warms_at_every_exchange(tmp_path):
    driver = make_driver(kappaH_0=0.0)
    is_tropical, temperatures = abs(driver.grid.lat[driver.grid.wet]) < 20, []
    for flux in (0, 400):
        exchanges = run_legs(driver, tmp_path / str(flux), [78], make_uniform_fluxes(solar_water=flux))[1]
        temperatures.append([surface["sea_temperature"][is_tropical].mean() for surface, _ in exchanges])
    expected = 400 * EXCHANGE_STEP.total_seconds() / (DENSITY * 3992 * THICKNESS[0])
    np.testing.assert_allclose(np.diff(np.subtract(*temperatures[::-1])), expected, rtol=0.02)


def test_output_has_cmip_names_and_transports_that_conserve_mass(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    leg = run_legs(make_driver(**EDDY_MIXING), tmp_path, [48])[0][0]
    assert [path.name for path in tmp_path.rglob("*.nc")] == ["veros_monthly_2001-01-30.nc"]
    means = load_means(leg, "2001-01-30")
    assert str(means.time_bnds[1].values).startswith("2001-02-01T00")
    assert means.lev_bnds[-1, 1] == means.deptho.max() == sum(THICKNESS)
    assert means.thetao.sel(lat=10, lon=10)[0] > 20 and np.isnan(means.so.sel(lat=10, lon=70)).all()
    assert means.uo.dims == ("lev", "lat", "lon_u") and (means.lon_u[0], means.lat_v[0]) == (20, -60)

    east, north = means.umo.sum("lev").values, means.vmo.sum("lev").values
    divergence = east - np.roll(east, 1, axis=1) + north - np.roll(north, 1, axis=0)
    assert abs(divergence).max() < 1e-5 * abs(means.vmo).max()

    # Eddies flatten the isopycnals: they move light water poleward at the top, at a rate of K times the slope.
    width = 6370e3 * np.radians(20) * np.cos(np.radians(means.lat_v))
    eddy = (means.vmo / (DENSITY * width) - means.vo * means.thkcello.max(["lat", "lon"])).sel(lon=310)
    assert 0 < eddy.sel(lat_v=40)[0] < 1000 * 1e-3 and -1000 * 1e-3 < eddy.sel(lat_v=-40)[0] < 0
    face_temperature = means.thetao.sel(lat=[30, 50]).mean("lat")
    expected = 3992 * (means.vmo.sel(lat_v=40) * face_temperature).sum()
    assert means.hfy.sel(lat_v=40).sum() == pytest.approx(expected.item(), rel=0.02)


def test_a_branch_starts_its_own_means(tmp_path):
    driver = make_driver()
    parent = run_legs(driver, tmp_path / "parent", [24])[0][0]
    start = parse_date("1990-01-31", "standard")
    branch = run_legs(driver, tmp_path / "branch", [24], start=start, previous=parent.staging)[0][0]
    expected = load_file(get_restart_path(branch.staging))["veros/temp.tau"][2, 2:-2, -1]
    np.testing.assert_allclose(load_means(branch, "1990-01-31").thetao[0, :, 0], expected, rtol=1e-6)


def test_divergence_names_the_variable_and_its_location(tmp_path):
    with pytest.raises(
        BlowUpError, match=r"diverged at 2001-01-31: salt=-\d.* lon=\d+, lat=-70 and depth=10 m"
    ):
        run_legs(make_driver(), tmp_path, [24], make_uniform_fluxes(rain=1.0))
