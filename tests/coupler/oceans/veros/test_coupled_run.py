"""The example's built-in set-up through the CLI, under the toy atmosphere."""

import json

import numpy as np
import pytest
import xarray as xr

from tests.coupler.oceans.veros.legs import HEAT_OF_FUSION, compute_contents, make_driver
from tests.helpers.cli import ROOT, TOY, load_output, run_cli
from tests.test_doc_examples import find_commands


def test_the_manuals_run_closes_its_heat_and_salt_against_the_budget_under_hosing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    region = {"lat": [50, 70], "lon": [-70, 0]}
    hosing = {"action": "add", "field": "freshwater", "region": region, "total": "10 Sv"}
    overrides = {
        "start": "2001-01-31",
        "length": "60 hours",
        "leg_length": "30 hours",
        "atmosphere.model": TOY,
    }
    overrides |= {
        "ocean.backend": "numpy",
        "ocean.parameters.k_gm_0": "8e2",
        "output.frequencies": "[window]",
    }
    overrides |= {"perturbations.hosing": json.dumps(hosing)}
    init_command, run_command = find_commands("veros.md")
    run_cli(*init_command, *(f"--set={key}={value}" for key, value in overrides.items()))
    run_cli(*run_command, timeout=900)
    run_directory = tmp_path / run_command[-1]

    grid, means = make_driver(setup=None).grid, load_output(run_directory, "veros_monthly")
    assert grid.corner_lat.max() == 90 and grid.area[grid.wet].sum() == pytest.approx(3.6e14, rel=0.03)
    thickness, seconds = np.diff(means.lev_bnds).ravel(), 30 * 3600
    restart_directories = sorted((run_directory / "restart" / "m00").glob("[0-9]*"))
    before, after = (compute_contents(directory, thickness, grid) for directory in restart_directories)
    budget, ocean = (
        load_output(run_directory, kind).sel(time=slice(seconds, None)) for kind in ("budget", "ocean_window")
    )
    heat, water = (after - before) / seconds / budget.sea_area.item()
    snow = ocean.prsno.weighted(ocean.areacello.fillna(0)).mean()
    expected_heat = budget.heat_sent.mean() - abs(budget.calving_heat.mean()) - HEAT_OF_FUSION * snow
    assert heat == pytest.approx(expected_heat.item(), abs=1e-3)
    assert water == pytest.approx(budget.water_sent.mean().item(), abs=1e-10)

    initial = xr.load_dataset(ROOT / "coupler/oceans/veros/global_4deg.nc")
    freshening = (initial.so[0] - means.so[-1, 0].values).sel(lat=56)
    assert freshening.sel(lon=330) > 0.1 > 5 * abs(freshening.sel(lon=182))
