"""Files as users save them give the same air as clean ones, or a refusal before the weights load (F22)."""

import argparse
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

pytest.importorskip("fme")

import torch

from atmos_adapter.ace.checkpoint import Checkpoint
from atmos_adapter.registry import require_start
from seamline.errors import SetupError
from tests.atmos_adapter import random_ace
from tests.atmos_adapter.random_ace import write_random_ace
from tests.atmos_adapter.runs import build_uniform_surface, load, make_period, run

pytestmark = pytest.mark.heavy
SHAPE = (12, 24)
DAY = make_period("2000-12-31 12:00")
INITIAL, FORCING = "ic.nc", "forcing_data/forcing_2001.nc"


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    directory = tmp_path_factory.mktemp("clean")
    write_random_ace(directory / "current", SHAPE, legacy=False, start=DAY.start, days=1)
    section = write_random_ace(directory, SHAPE, start=DAY.start, days=1)
    return directory, section, run_ace(section)


@pytest.fixture
def section(clean, tmp_path):
    directory, section, _ = clean
    shutil.copytree(directory, tmp_path, dirs_exist_ok=True)
    return {key: value.replace(str(directory), str(tmp_path)) for key, value in section.items()}


@pytest.fixture
def assert_refused(monkeypatch, clean):
    def check(section, message, period=DAY):
        monkeypatch.setattr(Checkpoint, "load", lambda _: pytest.fail("the weights were loaded"))
        with pytest.raises(SetupError, match=message):
            load(section, period)

    return check


def run_ace(section):
    ace = load(section, DAY)
    return run(ace, DAY, build_uniform_surface(ace, coupled=0.0))[1]


def rewrite(path, change):
    change(xr.load_dataset(path, decode_times=False)).to_netcdf(path)


def convert_time_to_days(data):
    return data.assign_coords(
        time=(data.time / 24).assign_attrs(units="days since 1940-1-1 12:00", calendar="standard")
    )


def convert_to_celsius(data):
    celsius = data.surface_temperature.astype(float) - 273.15
    return data.assign(surface_temperature=celsius.assign_attrs(units="deg C"))


EQUIVALENT_LAYOUTS = {
    "short names": lambda data: data.rename(latitude="lat", longitude="Lon"),
    "north first": lambda data: data.isel(latitude=slice(None, None, -1)),
    "date line": lambda data: data.assign_coords(longitude=(data.longitude + 180) % 360 - 180).sortby(
        "longitude"
    ),
    "transposed": lambda data: data.transpose("longitude", "latitude", "time"),
    "double precision": lambda data: data.astype(float),
    "statics with time": lambda data: data.broadcast_like(data.surface_temperature).assign_coords(
        data.coords
    ),
    "samples": lambda data: data.swap_dims(time="sample"),
    "days": convert_time_to_days,
    "celsius": convert_to_celsius,
}


@pytest.mark.parametrize("layout", EQUIVALENT_LAYOUTS)
def test_other_layouts_give_the_same_fields(clean, section, tmp_path, layout):
    for name in (INITIAL, FORCING):  # the year before stays as it was
        rewrite(tmp_path / name, EQUIVALENT_LAYOUTS[layout])
    np.testing.assert_equal(run_ace(section), clean[2])
    np.testing.assert_equal(run_ace(section | {"checkpoint": tmp_path / "current/ckpt.tar"}), clean[2])


def test_an_initial_condition_may_have_a_scalar_time(clean, section, tmp_path):
    rewrite(tmp_path / INITIAL, lambda data: data.isel(time=1))
    np.testing.assert_equal(run_ace(section), clean[2])


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        (INITIAL, lambda data: data.isel(time=[]).drop_encoding(), "holds no state"),
        (INITIAL, lambda data: data.drop_vars("Q2m"), "ic.nc lacks Q2m"),
        (INITIAL, lambda data: data * 0, "Check that it holds data"),
        (INITIAL, lambda data: data.assign(PRESsfc=data.PRESsfc / 100), "'PRESsfc' in .*ic.nc averages 1000"),
        (INITIAL, lambda data: data.assign(Q2m=data.Q2m.where(data.latitude < 70)), "'Q2m'.*missing values"),
        (INITIAL, lambda data: data.assign(Q2m=data.Q2m.expand_dims(member=2)), "has the dimensions"),
        (INITIAL, lambda data: data.isel(latitude=slice(1, None)), "11 points.*not 12 points"),
        (FORCING, lambda data: data.isel(time=[0, 1]), "ends at 2001-01-01 06:00.*needs 2001-01-01 12:00"),
        (FORCING, lambda data: data.isel(time=[0, 2]), "lacks 2001-01-01 06:00"),
        (FORCING, lambda data: data.drop_vars("HGTsfc"), "forcing_2001.nc lacks HGTsfc"),
        (
            FORCING,
            lambda data: data.assign(global_mean_co2=data.global_mean_co2 * 1e6),
            "co2.*trained on 0.00035",
        ),
        (FORCING, lambda data: data.assign(ocean_fraction=1 - data.land_fraction), "miss a sum of 1"),
        (
            FORCING,
            lambda data: data.assign_coords(latitude=np.linspace(-82.5, 82.5, 12)),
            "not on the model's grid",
        ),
        (FORCING, lambda data: data.assign_coords(longitude=data.longitude - 7.5), "not on the model's grid"),
    ],
)
def test_bad_files_are_refused(section, assert_refused, tmp_path, name, change, message):
    rewrite(tmp_path / name, change)
    assert_refused(section, message)


@pytest.mark.parametrize(
    ("times", "message"),
    [([0, 2], "no states at 2000-12-31 12:00.*holds: 2000-12-30 12"), ([1, 1], "has 2 states")],
)
def test_a_start_without_its_one_state_is_refused(section, tmp_path, times, message):
    rewrite(tmp_path / INITIAL, lambda data: data.isel(time=times))
    ace = load(section, DAY)  # as a branch does, which restores
    for attempt in (lambda: require_start(ace, DAY.start), lambda: ace.start(DAY.start, 0)):
        with pytest.raises(SetupError, match=message):
            attempt()


@pytest.mark.parametrize("key", ["checkpoint", "initial_condition", "forcing"])
def test_a_missing_file_or_a_git_lfs_pointer_is_refused(section, assert_refused, tmp_path, key):
    path = tmp_path / "download"
    assert_refused(section | {key: path}, "download: No such file")
    path.write_text("version https://git-lfs.github.com/spec/v1\n")
    assert_refused(section | {key: path}, "download is a Git LFS pointer")


def test_an_empty_or_duplicated_forcing_directory_is_refused(section, assert_refused, tmp_path):
    (tmp_path / "empty").mkdir()
    assert_refused(section | {"forcing": tmp_path / "empty"}, "holds no .nc file")
    shutil.copy(tmp_path / FORCING, tmp_path / "forcing_data/plus_4K.nc")
    assert_refused(section, "forcing_2001.nc and .*plus_4K.nc both hold")


def test_an_unreadable_checkpoint_is_refused(section, assert_refused):
    path = Path(section["checkpoint"])
    checkpoint, content = torch.load(path), path.read_bytes()
    for broken in (b"", content[: len(content) // 2]):
        path.write_bytes(broken)
        assert_refused(section, "cannot read the checkpoint")
    torch.save(checkpoint | {"arguments": argparse.Namespace()}, path)
    assert_refused(section, "could run code.*trusted: true")
    assert Checkpoint(path, trusted=True).shape == SHAPE
    checkpoint["stepper"]["config"]["option_of_a_later_fme"] = True
    torch.save(checkpoint, path)
    assert_refused(section, "later fme")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"out_names": [*random_ace.PROGNOSTIC, "DSWRFsfc"], "corrector": {}}, "lacks DLWRFsfc, PRATEsfc"),
        ({"ocean": None}, "does not prescribe surface_temperature"),
    ],
)
def test_a_checkpoint_that_cannot_be_coupled_is_refused(tmp_path, assert_refused, options, message):
    assert_refused(write_random_ace(tmp_path, SHAPE, start=DAY.start, **options), message)


def test_another_calendar_is_refused(section, assert_refused):
    assert_refused(
        section, "Set calendar to proleptic_gregorian", make_period("2000-12-31 12:00", calendar="noleap")
    )


@pytest.mark.parametrize("calendar", ["proleptic_gregorian", "noleap", "360_day"])
@pytest.mark.parametrize("year", [2000, 2300])
def test_february_ends_in_every_calendar(tmp_path, calendar, year):
    period = make_period(f"{year}-02-28 18:00", 0.5, calendar)
    ace = load(write_random_ace(tmp_path, SHAPE, start=period.start, days=0.5), period)
    assert ace.description.calendar == calendar
    assert len(run(ace, period)[1]) == 2


def test_a_later_missing_value_never_reaches_the_network(section, tmp_path):
    rewrite(
        tmp_path / FORCING, lambda data: data.assign(DSWRFtoa=data.DSWRFtoa.where(data.time < data.time[-1]))
    )
    with pytest.raises(SetupError, match=r"'DSWRFtoa'.*at 2001-01-01 12:00:00 has missing values"):
        run_ace(section)


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda kelvin: kelvin - 273.15, "'surface_temperature' in .* averages"),
        (lambda kelvin: kelvin.where(kelvin.latitude < 70, -999), "12:00:00 has missing values"),
    ],
)
def test_later_forcing_records_are_validated(section, tmp_path, corrupt, message):
    def corrupt_last_records(data):
        kelvin = data.surface_temperature
        values = kelvin.where(data.time < data.time[2], corrupt(kelvin))
        return data.assign(surface_temperature=values.assign_attrs(units="K"))

    rewrite(tmp_path / FORCING, corrupt_last_records)
    with pytest.raises(SetupError, match=message):
        run_ace(section)
