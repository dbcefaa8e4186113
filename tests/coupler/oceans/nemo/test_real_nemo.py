"""Real NEMO of any version on ORCA2, from uncoupled namelists, if SEAMLINE_NEMO names it: see docs/nemo.md."""

import os
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import xarray as xr

from coupler.oceans.nemo.configuration import Configuration
from coupler.oceans.nemo.settings import NemoSettings
from coupler.plugins.sources import open_sources
from nemo_config import read_grid
from tests.coupler.oceans.nemo.coupled_runs import START, read_last_restarts, run_with
from tests.coupler.oceans.nemo.ocean_content import (
    SEA_CAPACITY,
    compute_content,
    compute_freshwater_heat_flux,
    select_category_planes,
)
from tests.coupler.oceans.nemo.scripted_router import load_surface, make_leg, run_leg
from tests.helpers.cli import load_output

pytestmark = pytest.mark.heavy

DEMO = {"model": "demo"}
NEMO_HEAT_LEAK = {"4.0": 0.5}  # W/m2: with ln_leadhfx, 4.0.4 loses part of the shortwave flux in leads
# The leg's starting hour; and the ice's age, on which nothing depends and which NEMO does not
# restore exactly along the north fold.
IGNORED_VARIABLES = ["ntime", "oa_i", "sxage", "syage", "sxxage", "syyage", "sxyage"]


def load(path):
    return xr.load_dataset(path, decode_times=False).drop_vars(IGNORED_VARIABLES, errors="ignore")


def remove_halos(restart):
    """NEMO 4.0 does not update the halos of its turbulence fields."""
    return restart.isel(x=slice(1, -1), y=slice(-1)) if restart.sizes["x"] == 182 else restart


def test_sixty_days_keep_sst_in_range_and_ice_temperature_stable(real, tmp_path):
    days = int(os.environ.get("SEAMLINE_NEMO_DAYS", 60))
    ocean = real(tmp_path / "nemo", namrun="nn_write = -1")
    run_with(tmp_path / "run", ocean, length=f"{days} days", leg_length="30 days", atmosphere=DEMO)
    windows = load_output(tmp_path / "run", "ocean_window")
    assert windows.time.size == 4 * days
    sst = windows.tos + 273.15
    assert 270 < sst.min() < sst.max() < 308

    # An oscillation of +-x K each window gives x, and a trend or a 24-hour wave nothing. The sun's 12-hour
    # harmonic gives 0.4 K, and a slope that is not multiplied by the two ice steps 1.1 K.
    ice = windows.sitemptop.where(windows.siconc > 50).values[4:]
    oscillation = (ice[:-4] - 2 * ice[1:-3] + 2 * ice[2:-2] - 2 * ice[3:-1] + ice[4:]) / 8
    assert np.isfinite(oscillation).sum(axis=(1, 2)).min() > 500
    assert np.sqrt(np.nanmean(oscillation**2, axis=(1, 2))).max() < 0.75
    assert np.nanmin(ice) > 215


def run_two_days(real, directory, leg_length, **ocean_keys):
    ocean = real(directory / "nemo", namrun="nn_write = -1") | ocean_keys
    run_with(directory, ocean, length="2 days", leg_length=leg_length, atmosphere=DEMO)
    return directory


@pytest.fixture(scope="module")
def version(real, tmp_path_factory):
    return Configuration(NemoSettings(**real(tmp_path_factory.mktemp("version")))).version.name


@pytest.fixture(scope="module")
def split(real, tmp_path_factory):
    return run_two_days(real, tmp_path_factory.mktemp("split"), "1 day", freshwater_budget=1)


def test_two_legs_equal_one(real, split, tmp_path):
    single = run_two_days(real, tmp_path, "2 days", freshwater_budget=1)
    for kind in ("ocean_window", "atmosphere_window"):
        assert load_output(single, kind).equals(load_output(split, kind))
    for name in ("restart.nc", "restart_ice.nc", "oasis.nc"):
        one, other = (remove_halos(load(read_last_restarts(run) / name)) for run in (single, split))
        assert one.equals(other), name


def test_coupled_wet_mask_equals_nemo_mesh_mask(split):
    nemo_grid = read_grid(next(split.glob("output/m00/*mesh_mask.nc")))
    assert np.array_equal(nemo_grid.wet, load_output(split, "ocean_window").areacello.notnull())


def compute_second_day_budget(run):
    """Return global ocean means of the content change, and its residual against all known fluxes."""
    windows, budget = (
        load_output(run, kind).isel(time=slice(4, None)) for kind in ("ocean_window", "budget")
    )
    mesh_mask = next(run.glob("output/m00/*mesh_mask.nc"))
    grid = read_grid(mesh_mask)

    def compute_mean(values):
        return np.average(np.float64(values)[..., grid.wet], axis=-1, weights=grid.area[grid.wet]).mean()

    before, after = (
        compute_content(restarts, mesh_mask) for restarts in sorted(run.glob("restart/m00/*/ocean"))
    )
    is_routed = "friver" in windows  # then `water_sent` includes runoff and calving
    runoff = windows.friver if is_routed else load(run / "nemo/rivers.nc").sorunoff.values[0]
    heat, water = (compute_mean(late - early) / 86400 for early, late in zip(before, after, strict=True))
    return SimpleNamespace(
        heat_residual=heat
        - budget.heat_sent.values.mean()
        - compute_mean(compute_freshwater_heat_flux(windows, runoff)),
        water_residual=water - budget.water_sent.values.mean() - (0 if is_routed else compute_mean(runoff)),
        water_gained=water,
        gross_water=compute_mean(windows.prra + windows.prsno + abs(windows.evs) + runoff),
        sea_temperature=compute_mean(windows.tos),
    )


@pytest.mark.parametrize(
    "ocean_keys", [{"freshwater_budget": 0}, {"rivers": "routed"}], ids=["climatology", "routed"]
)
def test_budget_closes_against_nemos_restarts(real, version, tmp_path, ocean_keys):
    day = compute_second_day_budget(run_two_days(real, tmp_path, "1 day", **ocean_keys))
    print(
        f"heat {day.heat_residual:.4f} W/m2, water {day.water_residual / day.gross_water:.1e} of the gross flux"
    )
    assert -NEMO_HEAT_LEAK.get(version, 0) - 0.05 < day.heat_residual < 0.05
    assert abs(day.water_residual) < 1e-6 * day.gross_water


def test_nemo_applies_the_routed_runoff_that_was_sent(real, version, tmp_path):
    if version == "5.0":
        pytest.skip("needs a SEAMLINE_NEMO before 5.0, whose restart holds the runoff")
    ocean = real(tmp_path / "nemo", namrun="nn_write = -1") | {"rivers": "routed"}
    (tmp_path / "nemo/rivers.nc").unlink()
    run_with(tmp_path, ocean | {"xios_files": "report"}, length="6 hours")
    sent = load_output(tmp_path, "ocean_window").friver.values[-1]
    applied, wet = load(read_last_restarts(tmp_path) / "restart.nc").rnf_b.values[0], np.isfinite(sent)
    assert sent[wet].max() > 0
    np.testing.assert_allclose(applied[wet], sent[wet], rtol=1e-6)


def test_freshwater_correction_removes_the_imbalance_and_its_heat(split, version):
    day = compute_second_day_budget(split)
    heat_residual = day.heat_residual - SEA_CAPACITY * day.sea_temperature * day.water_residual
    print(
        f"heat {heat_residual:.4f} W/m2; of the gross flux, {day.water_residual / day.gross_water:.1e} added"
    )
    print(f"and {day.water_gained / day.gross_water:.1e} gained")
    assert abs(day.water_gained) < abs(day.water_residual) / 5
    assert -NEMO_HEAT_LEAK.get(version, 0) - 0.05 < heat_residual < 0.05


def test_nemo_runs_with_a_checkpoint_in_ace2_era5_layout(real, tmp_path):
    from tests.atmos_adapter.random_ace import write_random_ace

    ocean = real(tmp_path / "nemo")
    atmosphere = write_random_ace(tmp_path / "ace", shape=(180, 360), legacy=True, start=START)
    run = tmp_path / "run"
    run_with(run, ocean, length="1 day", atmosphere=atmosphere)
    assert load_output(run, "atmosphere_window").tas.shape == (4, 180, 360)
    assert load(read_last_restarts(run) / "restart.nc").kt == 16


def assert_sst_matches(surface, columns, version):
    """Before 5.0, NEMO sends its SST after convection, which mixes an unstable column within seconds."""
    sea = surface["sea_temperature"] - 273.15
    assert np.percentile(abs(sea - columns[0]), 100 if version == "5.0" else 90) < 0.01
    assert np.all((columns.min(axis=0) - 0.01 < sea) & (sea < columns.max(axis=0) + 0.01))


def test_initial_surface_matches_cold_start_and_restart_state(real, version, tmp_path):
    settings = NemoSettings(**real(tmp_path / "cold"))
    wet = Configuration(settings).grid.wet
    cold = run_leg(settings, make_leg(tmp_path / "first", 2, 3))
    initial = load(tmp_path / "cold/init_ts.nc").votemper.values[0][:, wet]
    assert_sst_matches(load_surface(cold, 2), initial, version)
    assert load_surface(cold, 2)["ice_fraction"][initial[0] < -1.5].mean() > 0.8

    ocean = real(tmp_path / "warm", namrun="ln_rstart = .true.")
    shutil.copytree(cold.staging / "ocean", ocean["folder"], dirs_exist_ok=True)
    surface = load_surface(run_leg(NemoSettings(**ocean, ranks=2), make_leg(tmp_path / "second", 2, 3)), 2)
    sea, ice = (load(cold.staging / "ocean" / name).squeeze() for name in ("restart.nc", "restart_ice.nc"))
    cover, top = (select_category_planes(ice, name)[:, wet] for name in ("a_i", "t_su"))
    assert_sst_matches(surface, sea.tn.values[:, wet], version)
    np.testing.assert_allclose(surface["ice_fraction"], cover.sum(axis=0), atol=0.01)
    icy = cover.sum(axis=0) > 0.1
    expected = np.average(top[:, icy], axis=0, weights=cover[:, icy])
    np.testing.assert_allclose(surface["ice_temperature"][icy], expected, atol=0.1)


def test_xios_writes_user_file_and_report_file(split):
    if not (split / "nemo/iodef.xml").exists():
        pytest.skip("needs a NEMO with XIOS")
    member = open_sources([split])[0].members[0]
    assert [len(member[name].bounds) for name in ("thetao", "so", "zos", "sos")] == [2, 2, 2, 2]
    daily, report = (
        load(max(split.glob(f"output/m00/nemo_*{name}*.nc"))) for name in ("_1d_*_grid_T", "report_grid_T")
    )
    np.testing.assert_allclose(report.so[0, 0], daily.sos[0], atol=1e-4)
