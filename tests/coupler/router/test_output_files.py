"""The CF metadata of the atmosphere's output, and reading it beside output that has no height coordinates."""

import json
import shutil
from unittest.mock import Mock

import cf_xarray  # noqa: F401 (registers the accessor)
import numpy as np
import pytest
import xarray as xr

from coupler.router.diagnostics import means, variables
from tests.atmos_adapter.runs import STEP, load, make_period, run
from tests.helpers.cli import make_run, run_cli


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("run")
    settings = {
        "start": "2001-01-20",
        "length": "2 days",
        "leg_length": "1 day",
        "calendar": "proleptic_gregorian",
    }
    run_cli("run", make_run(directory, output={"frequencies": ["window"]}, **settings))
    return directory


def test_near_surface_variables_have_a_scalar_height(run_directory):
    dataset = xr.load_dataset(min(run_directory.glob("output/m00/atmosphere_*.nc")))
    for name, expected_height in {"tas": 2, "huss": 2, "uas": 10, "vas": 10}.items():
        height = dataset[name].cf["Z"]
        assert (height.item(), height.standard_name, height.units) == (expected_height, "height", "m")
    assert "coordinates" not in dataset.ps.encoding


def test_sublimation_has_the_standard_name_of_cf_table_93():
    (sublimation,) = (variable for variable in variables.OCEAN if variable.name == "sbl")
    expected = "tendency_of_atmosphere_mass_content_of_water_vapor_due_to_sublimation_of_surface_snow_and_ice"
    assert sublimation.get_attributes()["standard_name"] == expected


def test_report_and_files_read_a_run_whose_first_leg_has_no_heights(run_directory, tmp_path):
    mixed_run = shutil.copytree(run_directory, tmp_path / "mixed")
    path = min(mixed_run.glob("output/m00/atmosphere_*.nc"))
    dataset = xr.load_dataset(path, decode_times=False).drop_vars(["air_height", "wind_height"])
    for variable in dataset.values():
        variable.encoding.pop("coordinates", None)
    dataset.to_netcdf(path)

    results = []
    for directory in (run_directory, mixed_run):
        day = make_period("2001-01-20 12:00")
        fields = run(load({"model": "files", "paths": directory / "output/m00/atmosphere_*.nc"}, day), day)[1]
        results.append(fields)
    np.testing.assert_equal(*results)
    run_cli("report", mixed_run, "-o", tmp_path / "report")
    tas = xr.concat(
        [xr.load_dataset(path).tas.reset_coords(drop=True) for path in path.parent.glob("atmos*")], "time"
    )
    summary = json.loads((tmp_path / "report/summary.json").read_text())
    assert summary["tas"]["mean"] == pytest.approx(
        tas.weighted(dataset.areacella).mean().item() - 273.15, abs=1e-3
    )


def test_a_field_absent_from_the_restart_is_missing_from_the_unfinished_mean_only(monkeypatch):
    day = make_period("2001-01-01 12:00", 1.5)
    restart = {"air_temperature": np.full(1, 2 * 280.0)}, {"since": "2001-01-01", "count": 2}
    monkeypatch.setattr(means, "read_restart", lambda leg, kind: restart)
    selected = tuple(variable for variable in variables.ATMOSPHERE if variable.name in ("tas", "hfls"))
    files = Mock(leg=Mock(period=day))
    averager = means.TimeAverager(
        means.OutputStream("atmosphere", selected, None, (1,), lambda e: e.atmosphere_fields),
        "daily",
        files,
        False,
    )
    fields = {"air_temperature": np.full(1, 290.0), "latent_heat": np.full(1, -80.0)}
    for window in day.split(STEP):
        averager.record_exchange(Mock(window=window, atmosphere_fields=fields, ends_window=True))
    records = [call.args[1] for call in files.create_file().append.call_args_list]
    np.testing.assert_equal(records, [{"tas": [[285]], "hfls": [[np.nan]]}, {"tas": [[290]], "hfls": [[80]]}])
