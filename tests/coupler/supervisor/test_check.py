"""`seamline check`, and the part of it that precedes every run."""

import os
import re
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import xarray as xr

from coupler.oceans.registry import open_ocean
from coupler.rundir.directory import RunDirectory
from coupler.rundir.run_yaml import read_settings
from coupler.supervisor.preflight import validate_components
from coupler.supervisor.preflight.compatibility import compute_ocean_fraction_under_land
from nemo_config import read_grid
from seamline.errors import SetupError
from seamline.grid import LatLonGrid
from tests.fluxes.samples import ERA5
from tests.helpers.cli import ROOT, make_run, run_cli
from tests.helpers.toy_atmosphere import Toy
from tests.nemo_config.configurations import write_global_configuration
from tests.shared_data import get_shared_file


def validate_run(path, description_changes=None, **keys):
    run_directory = RunDirectory(make_run(path, **keys))
    settings = read_settings(run_directory)
    description = replace(
        Toy(Toy.Settings(own_fluxes=False), settings.period).description, **description_changes or {}
    )
    return validate_components(run_directory, settings, open_ocean(settings.ocean), description)


def test_a_valid_run_gets_its_exchange_step(tmp_path):
    assert validate_run(tmp_path, coupling={"exchange_every": "90 minutes"}).total_seconds() == 5400


def test_every_problem_is_listed_at_once_with_its_fix(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1000))
    all_land = LatLonGrid(np.arange(0, 360, 15.0), np.arange(-82.5, 90, 15), np.ones((12, 24)))
    with pytest.raises(SetupError) as raised:
        validate_run(
            tmp_path,
            {"calendar": "360_day", "grid": all_land},
            leg_length="10 hours",
            coupling={"exchange_every": "4 hours"},
            fluxes={"water": {"stress": "atmosphere"}},
        )
    expected = ["exchange_every = 4 hours", "not a multiple", "360_day calendar", "no eastward_stress"]
    expected += ["100% of the ocean lies", r"0\.0 MB free"]
    for problem, pattern in zip(raised.value.errors, expected, strict=True):
        assert re.search(pattern, problem.cause) and problem.cure and str(problem) in str(raised.value)


@pytest.mark.parametrize("grid", ["grids/orca1/ecearth3_grid.nc", "nemo5_orca2/domain_cfg.nc"])
def test_real_masks_agree_unless_one_is_flipped_or_rotated(grid):
    land = xr.load_dataset(get_shared_file(ERA5)).lsm[0].clip(0, 1)
    lat, lon = (land[name].values for name in land.dims)
    ocean = SimpleNamespace(grid=read_grid(get_shared_file(grid)))

    def compute_fraction(lon, lat, land):
        return compute_ocean_fraction_under_land(ocean, SimpleNamespace(grid=LatLonGrid(lon, lat, land)))

    assert compute_fraction(lon, lat, land.values) < 0.01
    assert compute_fraction(lon - 360, lat[::-1], land.values[::-1]) == pytest.approx(
        compute_fraction(lon, lat, land.values), abs=1e-3
    )
    for fraction in (
        compute_fraction(lon, lat[::-1], land.values),
        compute_fraction(lon + 180, lat, land.values),
    ):
        assert fraction > 0.2


def test_the_plan_predicts_the_run_and_follows_its_restarts(tmp_path):
    run = make_run(tmp_path, length="10 days", leg_length="4 days", output={"frequencies": ["window"]})
    plan = run_cli("check", run)
    assert "Legs: 3, of up to 4 days" in plan and "stress over ice: the CORE formulae" in plan
    assert sorted(path.name for path in run.iterdir()) == ["run.yaml"]
    run_cli("run", run)
    written = sum(path.stat().st_size for path in run.glob("output/*/*"))
    assert 0.5 < written / 1e6 / float(re.search(r"Output: about ([\d.]+) MB", plan)[1]) < 2

    assert "reached its end" in run_cli("check", run)
    assert "From 2001-02-10 to 2001-02-12" in run_cli("check", run, "--set", "length=12 days")
    changed = ["--set", "length=12 days", "--set", "coupling.order=sequential"]
    assert "coupling.order was 'overlap'" in run_cli("check", run, *changed, expect=2)


def test_an_atmosphere_that_fails_to_load_does_not_hide_the_oceans_problems(tmp_path):
    nemo_directory = write_global_configuration(tmp_path / "nemo", namrun="ln_rstart = T")
    (nemo_directory / "rivers.nc").unlink()
    (tmp_path / "pyoasis.py").write_text('"""An unrelated module."""')
    run = make_run(
        tmp_path / "run",
        atmosphere={"refuse": True},
        ocean={"model": "nemo", "folder": nemo_directory, "rivers": "climatology"},
    )
    path = os.pathsep.join([str(tmp_path), str(ROOT)])
    printed = run_cli("check", run, expect=2, environment={"PYTHONPATH": path})
    for pattern in (
        "The toy's forcing ends too soon. Add more.",
        "nemo is not a program",
        "is not OASIS's pyoasis",
        "would have no rivers",
        "restart.nc, which is missing",
        "restart_ice.nc, which is missing",
    ):
        assert pattern in printed
    assert "Traceback" not in printed


@pytest.mark.heavy
def test_a_checkpoint_that_is_a_git_lfs_stub_is_refused(tmp_path):
    (tmp_path / "ace.tar").write_text(
        "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 18\n"
    )
    ace = {"model": "ace", "checkpoint": "ace.tar", "initial_condition": "ic.nc", "forcing": "forcing"}
    assert "Git LFS" in run_cli("check", make_run(tmp_path, atmosphere=ace), expect=2)
