"""Conditions from public bug reports and real files: each gives the right values, or an error with its cause.

The expected values are those of the generated arrays, before they are saved in the form under test.
"""

import zipfile

import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from atmos_adapter.files.catalog import FileCatalog
from coupler.plugins.emulators.reading import read_annual_dataset
from coupler.plugins.sources import open_sources
from fluxes.constants import EARTH_RADIUS
from seamline.errors import SetupError
from seamline.io.files import open_netcdf
from tests.atmos_adapter.reanalysis import make_era5_dataset
from tests.atmos_adapter.runs import load, make_period, run
from tests.coupler.plugins.synthetic_data import make_synthetic_dataset, save_dataset

MONTHLY = make_synthetic_dataset(years=2, step=20)
HOURLY, DAY = make_era5_dataset(), make_period()
FLUXES = ["ssrd", "strd", "tp", "slhf"]


def make_monthly(name, values=None, rename=None, **attributes):
    """Return one variable of MONTHLY with its time bounds, optionally with other values and attributes."""
    field = MONTHLY[name].copy(data=None if values is None else np.asarray(values)).assign_attrs(attributes)
    return MONTHLY[["time_bnds"]].assign({rename or name: field}).copy(deep=True)


def encode_times(dataset):
    return xr.load_dataset(dataset.to_netcdf(engine="netcdf4"), decode_times=False, engine="netcdf4")


@pytest.fixture
def open_source(tmp_path):
    """Save each dataset in one directory, and open that as a single source."""

    def save_and_open(*datasets, **named):
        for name, dataset in ({f"part_{i}": d for i, d in enumerate(datasets)} | named).items():
            save_dataset(dataset, tmp_path / f"{name}.nc")
        (source,) = open_sources([tmp_path])
        return source

    return save_and_open


def read_values(source, name):
    (member,) = source.members
    return member[name].array().to_numpy()


def read_forcing(directory, *datasets, period=DAY, **settings):
    for index, dataset in enumerate(datasets):
        save_dataset(dataset, directory / f"part_{index}.nc")
    section = {"model": "files", "paths": directory, "accumulation": "1 hour"} | settings
    outputs = run(load(section, period), period)[1]
    return {name: np.stack([fields[name] for fields in outputs]) for name in outputs[0]}


@pytest.fixture(scope="module")
def clean_forcing(tmp_path_factory):
    return read_forcing(tmp_path_factory.mktemp("clean"), HOURLY)


def convert_to_forecasts(step_count, keep_valid_time=True):
    """Return the fluxes as cfgrib gives them: over a reference time, and a step that is a scalar or a dimension."""
    data = HOURLY[FLUXES].isel(valid_time=slice(1, None))
    data = data.coarsen(valid_time=step_count).construct(valid_time=("time", "step"), keep_attrs=True)
    steps = pd.to_timedelta(np.arange(step_count) + 6, "h").to_numpy()
    reference = "time", data.valid_time.values[:, 0] - steps[0], {"standard_name": "forecast_reference_time"}
    data = data.assign_coords(time=reference, step=steps).squeeze()
    return [data if keep_valid_time else data.drop_vars("valid_time"), HOURLY.drop_vars(FLUXES)]


def split_by_experiment_version():
    is_final = HOURLY.valid_time < HOURLY.valid_time[10]
    versions = xr.concat([HOURLY.where(is_final), HOURLY.where(~is_final)], pd.Index([1, 5], name="expver"))
    return [versions.rename(valid_time="time").transpose("time", ...)]


def make_upper_air_humidity(**attributes):
    humidity = xr.full_like(HOURLY.t2m, 0.005).assign_attrs(
        units="kg kg**-1", standard_name="specific_humidity"
    )
    return humidity.assign_attrs(attributes).to_dataset(name="q")


FORCING_FORMS = {
    "scalar step": lambda: convert_to_forecasts(1),
    "step dimension": lambda: convert_to_forecasts(12),
    "scalar step without valid_time": lambda: convert_to_forecasts(1, keep_valid_time=False),
    "step dimension without valid_time": lambda: convert_to_forecasts(12, keep_valid_time=False),
    "expver dimension": split_by_experiment_version,
    "unlabelled q beside d2m": lambda: [HOURLY, make_upper_air_humidity()],
    "maximum beside t2m": lambda: [
        HOURLY,
        (HOURLY[["t2m"]] + 5).assign(
            t2m=lambda d: d.t2m.assign_attrs(units="K", cell_methods="time: maximum")
        ),
    ],
}


@pytest.mark.parametrize("form", FORCING_FORMS)
def test_a_form_of_era5_gives_the_same_forcing(clean_forcing, tmp_path, form):
    np.testing.assert_equal(read_forcing(tmp_path, *FORCING_FORMS[form]()), clean_forcing)


def test_a_pattern_below_a_directory_with_brackets_matches(clean_forcing, tmp_path):
    directory = tmp_path / "exp[1]" / "era5"
    np.testing.assert_equal(read_forcing(directory, HOURLY, paths=directory / "*.nc"), clean_forcing)


def test_integer_dates_and_monthly_means_of_daily_sums_need_no_accumulation(tmp_path):
    data = xr.concat([HOURLY.isel(valid_time=slice(1, None)).mean("valid_time", keep_attrs=True)] * 3, "date")
    for name in FLUXES:
        data[name] = (24 * data[name]).assign_attrs(HOURLY[name].attrs, GRIB_stepType="avgad")
    data = data.assign_coords(date=[20001201, 20010101, 20010201])
    fields = read_forcing(tmp_path, data, accumulation=None)
    np.testing.assert_allclose(fields["longwave_down"][0], data.strd[1, ::-1] / 86400, rtol=1e-6)
    assert open_sources([tmp_path])[0].members[0]["rlds"].array().days.values.tolist() == [31, 31, 28]


def make_daily_means():
    data = make_era5_dataset("2000-12-31", periods=96)
    return [data.resample(valid_time="1D").mean(keep_attrs=True)]


def convert_later_records(name, start, stop, offset):
    data = HOURLY.copy(deep=True)
    data[name][start:stop] += offset
    return [data]


@pytest.mark.parametrize(
    ("make_files", "message"),
    [
        (make_daily_means, "'ssrd' .* where it is night.*time bounds"),
        (
            lambda: [HOURLY.assign(lsm=HOURLY.lsm.assign_attrs(units="%"))],
            "'lsm' .* reaches only 1 %.*units='1'",
        ),
        (lambda: convert_later_records("t2m", 12, 13, -273.15), "'t2m' .* at 2001-01-01 12:00:00 has a mean"),
        (lambda: [HOURLY.assign(u10=HOURLY.u10.where(HOURLY.latitude < 80, -999))], "stored as -999"),
        (
            lambda: [HOURLY.drop_vars("d2m"), make_upper_air_humidity(GRIB_typeOfLevel="isobaricInhPa")],
            "'q' .* pressure level",
        ),
        (
            lambda: [
                HOURLY.drop_vars("d2m"),
                make_upper_air_humidity().assign_coords(level=((), 850, {"units": "hPa"})),
            ],
            "'q' .* pressure level",
        ),
        (lambda: [HOURLY.convert_calendar("julian", "valid_time")], "julian calendar.*convert_calendar"),
    ],
)
def test_ambiguous_or_contradictory_forcing_is_refused(tmp_path, make_files, message):
    with pytest.raises(SetupError, match=message):
        read_forcing(tmp_path, *make_files())


@pytest.mark.parametrize("has_cell_methods", [True, False])
def test_extremes_with_the_same_standard_name_are_not_members(open_source, has_cell_methods):
    extremes = {
        name: make_monthly(
            "tas",
            MONTHLY.tas + offset,
            name,
            standard_name="air_temperature",
            cell_methods=f"time: {method} within days time: mean over days" * has_cell_methods,
        )
        for name, method, offset in (("tasmax", "maximum", 6), ("tasmin", "minimum", -3))
    }
    source = open_source(make_monthly("tas"), **extremes)
    np.testing.assert_array_equal(read_values(source, "tas"), MONTHLY.tas)
    assert [note.split()[0] for note in source.notes] == ["'tasmax'", "'tasmin'"]


def test_era5s_latent_heat_is_downward_whatever_its_standard_name(open_source):
    source = open_source(
        make_monthly("hflso", rename="slhf", standard_name="surface_upward_latent_heat_flux")
    )
    np.testing.assert_array_equal(read_values(source, "hfls"), -MONTHLY.hflso)


@pytest.mark.parametrize(
    ("name", "dataset", "message"),
    [
        ("hfls", make_monthly("hflso", rename="hfls"), r"global mean of -\d+.* upward"),
        ("pr", make_monthly("pr", MONTHLY.pr / 1000), r"global mean of 9\..*e-08"),
        ("siconc", make_monthly("siconc", MONTHLY.siconc / 100), "as a fraction would"),
        ("tos", make_monthly("tos", MONTHLY.tos.where(MONTHLY.lat < 85, 123.4)), "reaches 123.4 degC"),
        ("siconc", make_monthly("siconc", units="1", valid_range=[0.0, 1.0]), "has a mean of"),
    ],
)
def test_values_that_contradict_their_units_or_sign_are_refused(open_source, name, dataset, message):
    with pytest.raises(SetupError, match=f"'{name}' in .*part_0.nc at .*{message}"):
        read_values(open_source(dataset), name)


def test_every_record_is_validated_for_the_report_and_the_emulators(open_source, tmp_path):
    kelvin = make_monthly("tos", MONTHLY.tos + 273.15)
    source = open_source(
        tos_0=make_monthly("tos").isel(time=slice(12)), tos_1=kelvin.isel(time=slice(12, None))
    )
    for read in (lambda: read_values(source, "tos"), lambda: read_annual_dataset(tmp_path)):
        with pytest.raises(SetupError, match=r"tos_1\.nc at 1952-01-16 12:00:00 has a mean of 28"):
            read()


@pytest.mark.parametrize(
    ("name", "value", "attributes"),
    [
        ("tos", -1000, {}),
        ("tos", 1e20, {}),
        ("tos", 0, {}),
        ("tos", 55, {"valid_range": [-3.0, 40.0]}),
        ("tos", -7, {"valid_min": -3.0}),
        ("siconc", 254, {"flag_values": [251, 254]}),
        ("hfds", -999, {}),
    ],
)
def test_undeclared_missing_values_are_masked_with_a_note(open_source, name, value, attributes):
    source = open_source(make_monthly(name, MONTHLY[name].fillna(value), **attributes))
    np.testing.assert_array_equal(read_values(source, name), MONTHLY[name])
    assert f"holds the value {value:g}," in source.notes[0]


def test_an_aquaplanets_zeros_and_a_stale_valid_range_mask_nothing(open_source):
    sst = xr.zeros_like(MONTHLY.tos) + (27 * np.cos(np.radians(1.5 * MONTHLY.lat)) ** 2).where(
        abs(MONTHLY.lat) < 60, 0
    )
    source = open_source(make_monthly("tos", sst), make_monthly("siconc", valid_range=[0.0, 1.0]))
    np.testing.assert_allclose(read_values(source, "tos"), sst, rtol=1e-6)
    np.testing.assert_array_equal(read_values(source, "siconc"), MONTHLY.siconc)


def test_declared_coordinates_outrank_nominal_axes(open_source):
    lat, lon = (array.variable for array in xr.broadcast(0.9 * MONTHLY.lat, MONTHLY.lon))
    lat = lat + np.sin(np.radians(lon))
    lat[0, 0] = 1e30  # as CICE writes in land blocks
    cells = (
        open_source(make_monthly("siconc").assign_coords(latitude=lat, longitude=lon))
        .members[0]["siconc"]
        .cells
    )
    np.testing.assert_array_equal(cells.lat, lat.where(lat < 90))


def test_latitude_bounds_that_do_not_fit_are_ignored_with_a_note(open_source):
    bounds = np.roll(MONTHLY.lat.values[:, None] + [-5, 5], 6, axis=0)
    source = open_source(make_monthly("tas").assign(lat_bnds=(("lat", "bnds"), bounds)))
    band_areas = 2 * np.pi * EARTH_RADIUS**2 * np.diff(np.sin(np.radians(np.arange(-90, 91, 10))))
    np.testing.assert_allclose(source.members[0]["tas"].cells.area.sum(axis=1), band_areas)
    assert "'lat_bnds'" in source.notes[0]


def test_depth_bounds_have_their_own_units(open_source):
    data = make_monthly("thetao").assign(depth_bnds=MONTHLY.depth_bnds.assign_attrs(units="m"))
    data["depth"] = "depth", 100 * MONTHLY.depth.values, {"units": "centimeters", "bounds": "depth_bnds"}
    levels = (
        open_source(encode_times(data).assign(depth_bnds=data.depth_bnds.variable))
        .members[0]["thetao"]
        .levels
    )
    np.testing.assert_allclose(levels.thickness, [50, 50, 400, 500, 2000])


@pytest.mark.parametrize(
    "corrupt",
    [lambda b: b * np.nan, lambda b: b * 0, lambda b: b * 24, lambda b: b.mean(axis=1)[:, None] + [-10, 10]],
    ids=["empty", "zero", "other units", "short"],
)
def test_bad_time_bounds_beside_good_timestamps_give_calendar_months(open_source, corrupt):
    data = encode_times(make_monthly("tos"))
    data.time_bnds.values = corrupt(data.time_bnds.values.astype(float))
    data.time_bnds.encoding = {}
    sst = open_source(data).members[0]["tos"].array()
    np.testing.assert_array_equal(np.stack([sst.start, sst.end], axis=1), MONTHLY.time_bnds)


def test_month_boundary_timestamps_whose_bounds_were_dropped_give_a_note_or_an_error(open_source):
    data = encode_times(make_monthly("tos"))
    starts, ends = (
        data[["tos"]].assign_coords(time=data.time.copy(data=edge)) for edge in data.time_bnds.values.T
    )
    assert "taken as the start" in open_source(starts).notes[0]
    with pytest.raises(SetupError, match=r"lacks its time bounds 'time_bnds'.*February to January"):
        open_source(ends)


def test_the_julian_calendar_has_a_leap_day_in_1900(open_source):
    data = make_synthetic_dataset(1, 30, calendar="julian", start=1900)[["tos", "time_bnds"]]
    sst = open_source(data).members[0]["tos"].array()
    np.testing.assert_array_equal(sst, data.tos)
    assert sst.days[1] == 29


def test_a_sum_is_divided_by_its_stated_period_or_left_out_with_a_note(open_source):
    sums = MONTHLY.pr * MONTHLY.time.dt.days_in_month * 86400 / 1000
    source = open_source(make_monthly("pr", sums, "tp", units="m", cell_methods="time: sum"))
    np.testing.assert_allclose(read_values(source, "pr"), MONTHLY.pr, rtol=1e-6)
    source = open_source(make_monthly("pr", sums, "tp", units="m"), make_monthly("tas"))
    assert "pr" not in source.members[0]
    assert "'tp' of" in source.notes[0]


def test_every_file_of_a_directory_is_read_or_named_in_a_note(open_source, tmp_path):
    sst = make_monthly("tos")
    (tmp_path / "part_3.nc.gz").write_bytes(b"\x1f\x8b" + bytes(100))
    source = open_source(
        sst_part1=sst.isel(time=slice(12)),
        sst_part2_after_restart=sst.isel(time=slice(12, None)),
        ORCA2_00000016_restart=sst,
        other=make_monthly("tos", rename="chlorophyll"),
    )
    np.testing.assert_array_equal(read_values(source, "tos"), MONTHLY.tos)
    for name, note in zip(["ORCA2_00000016_restart", "gzip", "chlorophyll"], source.notes, strict=True):
        assert name in note


def make_ace_monthly_output(label, offset=0):
    """Return two samples that start a year apart, in the layout of fme's MonthlyDataWriter."""
    days = encode_times(make_monthly("tas")).time
    dimensions = "sample", "time"
    return xr.Dataset(
        {
            "TMP2m": (
                (*dimensions, "lat", "lon"),
                MONTHLY.tas.values.reshape(2, 12, 18, 18) + offset,
                {"units": "K"},
            )
        },
        {
            "time": ("time", np.arange(12), {"units": "months"}),
            "init_time": ("sample", [0, 365 * 86400 * 10**6], {"units": "microseconds since 1951-01-01"}),
            "valid_time": (
                dimensions,
                days.values.reshape(2, 12).astype(int),
                {k: days.attrs[k] for k in ("units", "calendar")},
            ),
            "counts": (dimensions, [[120] * 12, [120] * 11 + [1]]),
            "lat": MONTHLY.lat,
            "lon": MONTHLY.lon,
        },
        {"title": f"ACE monthly mean {label} data file"},
    )


def test_aces_samples_are_members_with_their_own_dates_and_its_target_is_another_source(tmp_path):
    for label, offset in (("predictions", 0), ("target", 1)):
        save_dataset(make_ace_monthly_output(label, offset), tmp_path / f"monthly_mean_{label}.nc")
    predictions, target = open_sources([tmp_path])
    assert (predictions.name, target.name) == ("ACE", "ACE target")
    tas = xr.concat([member["tas"].array() for member in predictions.members], "time")
    np.testing.assert_array_equal(tas, MONTHLY.tas[:23])
    np.testing.assert_array_equal(tas.time, MONTHLY.time[:23])
    assert "1 months" in predictions.notes[0]


def test_a_zip_archive_is_identified(tmp_path):
    with zipfile.ZipFile(tmp_path / "era5.nc", "w") as archive:
        archive.writestr("data_stream-oper_stepType-accum.nc", bytes(1000))
    with pytest.raises(SetupError, match=r"era5\.nc is a zip archive"):
        read_forcing(tmp_path)


@pytest.mark.parametrize("seed", range(12))
def test_a_classic_file_is_refused_as_soon_as_it_loses_a_byte_of_data(tmp_path, seed):
    rng, path = np.random.default_rng(seed), tmp_path / "classic.nc"
    file_format = ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA"][seed % 3]
    with netCDF4.Dataset(path, "w", format=file_format) as file:
        file.history = "é" * rng.integers(1, 3000)
        file.createDimension("time", None if seed % 2 else 3)
        file.createDimension("x", rng.integers(1, 9))
        for index in range(rng.integers(1, 4)):
            variable = file.createVariable(
                "v" * (index + 1), rng.choice(["i1", "i2", "f4", "f8"]), ("time", "x")
            )
            variable.flag_values = np.arange(rng.integers(1, 5), dtype="i2")
            variable[:3] = last_value = np.array(77, variable.dtype.newbyteorder(">"))
    content = path.read_bytes()
    end = content.rindex(last_value.tobytes()) + last_value.nbytes
    path.write_bytes(content[:end])
    open_netcdf(path).close()
    path.write_bytes(content[: end - 1])
    with pytest.raises(SetupError, match=f"truncated: it has {end - 1:,} of {end:,} bytes"):
        open_netcdf(path)


@pytest.mark.parametrize(
    ("name", "field", "units", "scale"),
    [
        ("pr", "precipitation", "mm/hr", 3600),
        ("pr", "precipitation", "kg m-2 day-1", 86400),
        ("rsds", "shortwave_down", "W/m²", 1),
    ],
)
def test_the_report_and_the_files_atmosphere_convert_the_same_units(
    open_source, tmp_path, name, field, units, scale
):
    source = open_source(make_monthly(name, MONTHLY[name] * scale, units=units))
    np.testing.assert_allclose(read_values(source, name), MONTHLY[name], rtol=1e-6)
    catalog = FileCatalog([tmp_path], {})
    forcing = catalog.read_record(catalog.find_variables(field)[0], 3, MONTHLY.lon.values, MONTHLY.lat.values)
    np.testing.assert_allclose(forcing, MONTHLY[name][3], rtol=1e-6)
