"""What each release stored must open in every later one. Add an archive for a new format; never change an old one.

An archive holds `run`, the demo after 12 hours, and fitted emulators, each beside its forecast without noise.
"""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from coupler.plugins.emulators import api
from coupler.rundir.directory import RunDirectory
from coupler.rundir.recorded_settings import IMPLIED_SETTINGS
from coupler.rundir.restarts import read_latest_manifest
from coupler.rundir.run_yaml import read_settings
from tests.helpers.cli import load_output, run_cli

ARCHIVES = sorted(Path(__file__).parent.glob("*.tar.xz"))


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name)
def stored(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def test_the_run_is_shown_reported_and_branched(stored):
    status = json.loads(run_cli("status", stored / "run", "--json"))
    assert (status["state"], status["members"][0]["committed"]) == ("finished", "2001-01-01T1200")

    run_cli("report", stored / "run", "-o", stored / "report")
    ocean = load_output(stored / "run", "ocean_monthly")
    reported = json.loads((stored / "report/summary.json").read_text())["tos"]["mean"]
    assert reported == pytest.approx(ocean.tos.weighted(ocean.areacello.fillna(0)).mean().item(), abs=1e-3)

    run_cli("branch", stored / "run", stored / "new", "--date", "2001-01-01 12:00")
    assert (stored / "new/restart/m00/2001-01-01T1200/manifest.json").exists()


def test_each_setting_added_since_has_an_implied_value(stored):
    run = RunDirectory(stored / "run")
    added = (
        read_settings(run).get_result_affecting_settings().keys()
        - read_latest_manifest(run)["science"].keys()
    )
    assert added <= {implied.key for implied in IMPLIED_SETTINGS}


@pytest.mark.heavy
def test_the_run_continues_with_its_state_and_its_partial_mean(stored):
    run = stored / "run"
    before = load_output(run, "ocean_monthly").tos[0]
    printed = run_cli("run", run, "--set", "length=1 day", "--set", "output.frequencies=[monthly, window]")
    assert printed.count("the slab ocean's q-flux has changed") == 1
    assert not read_settings(RunDirectory(run)).ocean.ice_transport
    assert read_settings(RunDirectory(run)).atmosphere.model_extra == {"implementation": "fme"}
    since = load_output(run, "ocean_window").tos
    assert len(since) == 2 and 0 < abs(since[0] - before).max() < 0.5
    np.testing.assert_allclose(
        load_output(run, "ocean_monthly").tos[0], (before + since.mean("time")) / 2, atol=1e-4
    )


def test_emulators_give_the_same_forecasts(stored):
    forecasts = sorted(stored.glob("*_forecast.nc"))
    assert forecasts
    for path in forecasts:
        emulator = api.load(path.with_name(path.name.replace("_forecast", "")))
        forecast = api.forecast(emulator, years=3, members=1, noise="none")
        np.testing.assert_allclose(forecast.tas, xr.load_dataset(path).tas, atol=1e-3)
