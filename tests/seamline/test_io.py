import multiprocessing
import threading
import time

import cftime
import numpy as np
import pytest
import xarray as xr

from seamline.errors import SetupError
from seamline.io import datasets, netcdf
from seamline.io.reader import InputFile
from seamline.io.units import convert_to_si


def make_time_dataset(values, **attributes):
    return xr.Dataset(coords={"time": ("time", values, attributes)})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        (b"", "as netCDF"),
        (b"<html>403</html>", "as netCDF"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"),
    ],
)
def test_a_file_that_is_not_netcdf_is_named(tmp_path, content, message):
    path = tmp_path / "sst.nc"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(SetupError, match=message) as refusal:
        datasets.open_dataset(path, "forcing file")
    assert f"forcing file {path}" in refusal.value.cause


@pytest.mark.parametrize(
    ("name", "attributes"),
    [("lat", {}), ("Latitude", {}), ("y", {"units": "degrees_N"}), ("j", {"standard_name": "latitude"})],
)
def test_latitude_is_found_by_name_or_attribute(name, attributes):
    dataset = xr.Dataset(coords={name: (name, [1.0, 2.0], attributes), "lon": [5.0]})
    assert list(datasets.find_coordinate(dataset, "latitude").values) == [1, 2]


@pytest.mark.parametrize("names", [(), ("a", "b")])
def test_an_absent_or_ambiguous_coordinate_is_refused(names):
    dataset = xr.Dataset(coords={name: (name, [0.0], {"units": "degrees_east"}) for name in names})
    with pytest.raises(SetupError, match="Name it 'longitude'"):
        datasets.find_coordinate(dataset, "longitude")


@pytest.mark.parametrize(
    ("stored_calendar", "calendar", "month_and_day"),
    [
        ("Gregorian", "proleptic_gregorian", (2, 29)),
        ("365_day", "noleap", (3, 1)),
        ("360_day", "360_day", (2, 30)),
    ],
)
def test_dates_keep_their_calendar_beyond_2262(stored_calendar, calendar, month_and_day):
    dates = datasets.read_dates(
        make_time_dataset([59.25], units="days since 2400-01-01", calendar=stored_calendar)
    )
    assert dates == [cftime.datetime(2400, *month_and_day, 6, calendar=calendar)]


def test_an_origin_in_year_one_counts_julian_days():
    # The first time of the NCEP/NCAR reanalysis, as its files write it.
    dates = datasets.read_dates(make_time_dataset([17067072], units="hours since 1-1-1 00:00:0.0"))
    assert dates == [cftime.datetime(1948, 1, 1, calendar="proleptic_gregorian")]


def test_inexact_fractions_of_a_day_give_whole_seconds():
    assert (
        datasets.read_dates(make_time_dataset([0.0416666], units="days since 2000-01-01"))[0].strftime(
            "%H%M%S"
        )
        == "010000"
    )


@pytest.mark.parametrize(
    "dataset",
    [
        make_time_dataset([0]),
        make_time_dataset([np.nan], units="days since 2000-01-01"),
        make_time_dataset([0], units="days since 2000-01-01", calendar="martian"),
    ],
)
def test_unreadable_times_are_refused(dataset):
    with pytest.raises(SetupError, match="Cannot read the times"):
        datasets.read_dates(dataset)


@pytest.mark.parametrize(
    ("spellings", "si"),
    [
        (["degC", "deg_C", "degrees_Celsius", "°C", "C", "celsius"], 283.15),
        (["degF", "°F"], 260.927778),
        (["mm/hr", "kg m-2 h-1"], 10 / 3600),
        (["%", "Percent"], 0.1),
        (["hPa", "mbar"], 1000),
        (["g/kg", "g kg**-1", "g kg^-1"], 0.01),
        (["K", "Pa", "kg/kg", "cm", ""], 10),
    ],
)
def test_unit_spellings_convert_to_si(spellings, si):
    for units in spellings:
        assert convert_to_si(np.array(10.0), units) == pytest.approx(si)


@pytest.mark.parametrize("stored_type", ["i2", "i4", "f4"])
@pytest.mark.parametrize("attribute_type", [np.float32, np.float64])
def test_unpacking_gives_the_bits_of_xarray(tmp_path, stored_type, attribute_type):
    stored = np.random.default_rng(0).integers(-30000, 30000, 1000).astype(stored_type)
    packing = {"scale_factor": attribute_type(0.0137), "add_offset": attribute_type(277.65)}
    attributes = packing | {"_FillValue": stored[0]}
    xr.Dataset({"t": ("cell", stored, attributes)}).to_netcdf(tmp_path / "packed.nc")
    with InputFile(tmp_path / "packed.nc") as file:
        values = netcdf.read_values(file.handle.variables["t"], dtype=None)
    np.testing.assert_array_equal(values, xr.load_dataset(tmp_path / "packed.nc").t.values, strict=True)


def test_a_file_that_is_collected_during_another_threads_read_blocks_nothing_and_is_closed_later(tmp_path):
    # The garbage collector runs in any thread, such as zarr's, for which the lock's holder may be waiting.
    xr.Dataset({"tas": ("x", [1.0])}).to_netcdf(path := tmp_path / "tas.nc")
    files = [InputFile(path)]
    handle = files[0].handle
    collector = threading.Thread(target=files.clear, daemon=True)
    with netcdf.LOCK:
        collector.start()
        collector.join(timeout=10)
        assert not collector.is_alive()
        assert handle.isopen()
    InputFile(path).close()
    assert not handle.isopen()


def test_a_process_forked_during_another_threads_read_can_read(tmp_path):
    xr.Dataset({"tas": ("x", [1.0])}).to_netcdf(path := tmp_path / "tas.nc")
    is_locked = threading.Event()

    def hold_lock():
        with netcdf.LOCK:
            is_locked.set()
            time.sleep(0.2)

    threading.Thread(target=hold_lock).start()
    is_locked.wait(timeout=10)
    child = multiprocessing.get_context("fork").Process(target=InputFile, args=[path], daemon=True)
    child.start()
    child.join(timeout=10)
    assert child.exitcode == 0
