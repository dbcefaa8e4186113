"""open_output against xarray's own concatenation of a real run's files."""

import shutil

import numpy as np
import pytest
import xarray as xr

from coupler.plugins.sources import open_sources
from coupler.rundir.directory import RunDirectory
from coupler.rundir.output import open_output
from seamline.errors import SetupError
from seamline.io import netcdf
from tests.helpers.cli import load_output, make_run, run_cli


@pytest.fixture(scope="module")
def finished_run(tmp_path_factory):
    """Two members over 31 January and 1 February, in legs of one day."""
    settings = {"members": 2, "leg_length": "1 day", "output": {"frequencies": ["monthly", "window"]}}
    directory = make_run(tmp_path_factory.mktemp("run"), **settings)
    run_cli("run", directory)
    return directory


@pytest.fixture
def run(finished_run, tmp_path):
    shutil.copytree(finished_run / "output", tmp_path / "output")
    return RunDirectory(tmp_path)


@pytest.mark.parametrize(
    ("component", "frequency", "kind"),
    [
        ("ocean", None, "ocean_monthly"),
        ("atmosphere", "window", "atmosphere_window"),
        ("budget", None, "budget"),
    ],
)
def test_values_and_times_are_those_of_the_files(run, component, frequency, kind):
    output = open_output(run, component, frequency)
    assert output.member.values.tolist() == [0, 1]
    expected = load_output(run.root, kind, "m01")
    for name in expected.drop_vars("time_bnds").data_vars:
        actual = output[name].sel(member=1) if "time" in expected[name].dims else output[name]
        np.testing.assert_array_equal(actual, expected[name], err_msg=name)
    decoded = xr.decode_cf(expected, decode_times=xr.coders.CFDatetimeCoder(use_cftime=True))
    np.testing.assert_array_equal(output.time, decoded.time)
    np.testing.assert_array_equal(np.stack([output.start, output.end], axis=1), decoded.time_bnds)
    assert output.days.sum() == 2


def test_cell_areas_weight_a_mean_in_xarray(run):
    sst, files = open_output(run, "ocean").tos, load_output(run.root, "ocean_monthly")
    expected = (files.tos * files.areacello).sum(["y", "x"]) / files.areacello.sum()
    np.testing.assert_allclose(sst.weighted(sst.area).mean(["y", "x"])[0], expected, rtol=1e-5)
    assert open_output(run, "atmosphere").area.sum() == pytest.approx(5.1e14, rel=1e-3)


def test_only_the_indexed_records_are_read(run, monkeypatch):
    names, read_values = [], netcdf.read_values
    monkeypatch.setattr(netcdf, "read_values", lambda v, *args: names.append(v.name) or read_values(v, *args))
    sst = open_output(run, "ocean", "window").tos
    assert "tos" not in names
    subset = sst[1, [6, 1], 3:9].to_numpy()
    assert names.count("tos") == 2
    np.testing.assert_array_equal(subset, load_output(run.root, "ocean_window", "m01").tos[[6, 1], 3:9])


def test_a_shorter_member_and_a_variable_that_older_files_lack_are_nan(run):
    max(run.get_output_directory(1).glob("atmosphere_window_*.nc")).unlink()
    oldest = min(run.get_output_directory(0).glob("atmosphere_window_*.nc"))
    xr.load_dataset(oldest, decode_cf=False).drop_vars(["rsds", "air_height"]).to_netcdf(oldest)
    is_present = open_output(run, "atmosphere", "window")[["tas", "rsds"]].notnull().all(["lat", "lon"])
    assert is_present.tas.values.tolist() == [[True] * 8, [True] * 4 + [False] * 4]
    assert is_present.rsds.values.tolist() == [[False] * 4 + [True] * 4, [True] * 4 + [False] * 4]


def test_a_period_that_only_a_finer_frequency_covers_gives_a_warning(run):
    for path in run.root.glob("output/*/ocean_monthly_2001-02*.nc"):
        path.unlink()
    with pytest.warns(UserWarning, match="frequency='window'"):
        assert open_output(run, "ocean").days.sum() == 1


@pytest.mark.parametrize(
    ("component", "frequency", "message"),
    [
        ("ice", None, "component='ice'"),
        ("ocean", "hourly", "no frequency='hourly'"),
        ("ocean", "daily", "Use one of: monthly, window"),
    ],
)
def test_an_unavailable_component_or_frequency_is_refused(run, component, frequency, message):
    with pytest.raises(SetupError, match=message):
        open_output(run, component, frequency)


def test_a_run_without_output_is_refused(tmp_path):
    with pytest.raises(SetupError, match="no ocean output yet"):
        open_output(RunDirectory(tmp_path), "ocean")


def test_a_source_takes_finer_output_only_where_the_coarser_has_no_record(run):
    def open_sst():
        return open_sources([run.root])[0].members[0]["tos"]

    assert len(open_sst().segments) == 3  # two monthly files and the last window file
    min(run.get_output_directory(0).glob("ocean_monthly_*.nc")).unlink()
    assert open_sst().array().days.values.tolist() == [0.25] * 4 + [1]
