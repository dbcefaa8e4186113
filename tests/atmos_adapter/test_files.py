"""Prescribed forcing: files as users download them give the same fields as clean ones, or an error."""

import tempfile
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from atmos_adapter.conformance import assert_conforms
from atmos_adapter.files.timeline import Record, Timeline
from atmos_adapter.forecasts import require_forecast
from seamline.errors import SetupError
from seamline.fields import REQUIRED_AIR
from seamline.time import Window
from tests.atmos_adapter.coupled import run_coupled
from tests.atmos_adapter.reanalysis import make_era5_dataset
from tests.atmos_adapter.runs import load, make_period, run
from tests.shared_data import get_shared_file

DAY, HOURLY = make_period(), make_era5_dataset()
ACCUMULATED = {"ssrd": 1, "strd": 1, "slhf": 1, "tp": 1000}  # to J m-2 or kg m-2


def read_forcing(directory, data, period=DAY, **keys):
    directory = Path(tempfile.mkdtemp(dir=directory))
    for index, part in enumerate(data if isinstance(data, list) else [data]):
        part.to_netcdf(directory / f"part {9 - index}.nc")
    section = {"model": "files", "paths": directory, "accumulation": "1 hour", "also": ["latent_heat"]} | keys
    outputs = run(load(section, period), period)[1]
    return {name: np.stack([fields[name] for fields in outputs]) for name in outputs[0]}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return read_forcing(tmp_path_factory.mktemp("clean"), HOURLY)


def with_unit(data, name, units, scale=1, offset=0, **attributes):
    return data.assign({name: (data[name] * scale + offset).assign_attrs(units=units, **attributes)})


def convert_to_rates(data, **attributes):
    for name, scale in ACCUMULATED.items():
        data = with_unit(data, name, "kg/m2/s" if name == "tp" else "W/m^2", scale / 3600, **attributes)
    return data


def add_time_bounds(data):
    edges = np.stack([data.valid_time - np.timedelta64(1, "h"), data.valid_time], axis=1)
    data = data.assign(time_bnds=(("valid_time", "side"), edges)).copy(deep=True)
    data.valid_time.attrs["bounds"], data.valid_time.encoding["units"] = "time_bnds", "hours since 1850-1-1"
    return data


def convert_to_cmip(data):
    means = add_time_bounds(
        with_unit(
            convert_to_rates(data[[*ACCUMULATED]], cell_methods="area: time: mean"), "slhf", "W m-2", -1
        )
    )
    states = data[["u10", "v10", "t2m", "d2m", "sp"]].rename(
        u10="uas", v10="vas", t2m="tas", d2m="tdps", sp="ps"
    )
    mask = with_unit(data[["lsm"]].isel(valid_time=0, drop=True), "lsm", "%", 100).rename(lsm="sftlf")
    return [means.rename(ssrd="rsds", strd="rlds", tp="pr", slhf="hfls"), states, mask]


def pack_variables(data):
    data = data.copy(deep=True)
    for field in data.values():
        low, high = float(field.min()), float(field.max())
        field.encoding = {"dtype": "int16", "_FillValue": -32767}
        field.encoding |= {"scale_factor": (high - low) / 65000, "add_offset": (high + low) / 2}
    return data


def test_states_are_those_at_a_windows_end_and_fluxes_the_means_over_it(clean):
    south_first = HOURLY.sortby("latitude")
    means = south_first.isel(valid_time=slice(1, None)).coarsen(valid_time=6).mean() / 3600
    np.testing.assert_allclose(clean["air_temperature"], south_first.t2m[6::6], rtol=1e-7)
    for name, expected in {
        "shortwave_down": means.ssrd,
        "latent_heat": means.slhf,
        "precipitation": 1000 * means.tp,
    }.items():
        np.testing.assert_allclose(clean[name], expected, rtol=1e-6)
    celsius = south_first.d2m[6::6] - 273.15
    vapour = 611.2 * np.exp(17.67 * celsius / (celsius + 243.5))  # Bolton 1980
    np.testing.assert_allclose(
        clean["specific_humidity"], 0.622 * vapour / (south_first.sp[6::6] - 0.378 * vapour), rtol=8e-3
    )


EQUIVALENT_LAYOUTS = {
    "old CDS": lambda data: pack_variables(data.rename(valid_time="time")),
    "south first": lambda data: data.sortby("latitude").rename(latitude="LAT", longitude="Lon", t2m="T2M"),
    "date line": lambda data: data.assign_coords(longitude=(data.longitude + 180) % 360 - 180).sortby(
        "longitude"
    ),
    "closing column": lambda data: data.isel(longitude=[*range(36), 0]).assign_coords(
        longitude=np.arange(0, 361, 10)
    ),
    "transposed": lambda data: data.expand_dims(height=1).transpose("longitude", "height", "latitude", ...),
    "by step type": lambda data: [data[[*ACCUMULATED]], data.drop_vars(ACCUMULATED)],
    "by time": lambda data: [
        data.isel(valid_time=part) for part in (slice(0, 9), slice(8, 20), slice(20, None))
    ],
    "other units": lambda data: with_unit(with_unit(data, "sp", "hPa", 0.01), "d2m", "degC", offset=-273.15),
    "mean rates": lambda data: with_unit(convert_to_rates(data), "tp", "mm/day", 86400).rename(
        ssrd="avg_sdswrf"
    ),
    "cmip": convert_to_cmip,
}


@pytest.mark.parametrize("layout", EQUIVALENT_LAYOUTS)
def test_other_layouts_give_the_same_fields(clean, tmp_path, layout):
    fields = read_forcing(
        tmp_path, EQUIVALENT_LAYOUTS[layout](HOURLY), accumulation=None if layout == "cmip" else "60 min"
    )
    for name, values in clean.items():
        np.testing.assert_allclose(fields[name], values, rtol=0, atol=3e-5 * abs(values).max(), err_msg=name)


def test_a_sum_with_bounds_needs_no_accumulation(clean, tmp_path):
    sums = xr.Dataset({name: HOURLY[name].assign_attrs(cell_methods="time: sum") for name in ACCUMULATED})
    np.testing.assert_equal(
        read_forcing(tmp_path, [add_time_bounds(sums), HOURLY.drop_vars(ACCUMULATED)], accumulation=None),
        clean,
    )


@pytest.mark.parametrize("step", ["1 hour", "3 hours", "1 day"])
def test_any_step_conserves_the_days_fluxes(clean, tmp_path, step):
    fields = read_forcing(tmp_path, HOURLY, step=step)
    for name in ("shortwave_down", "precipitation"):
        np.testing.assert_allclose(fields[name].mean(axis=0), clean[name].mean(axis=0), rtol=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_a_quantity_linear_in_time_is_exact_in_any_window_of_any_samples(seed):
    rng, minute = np.random.default_rng(seed), timedelta(minutes=1)
    minutes = np.arange(40) * int(rng.integers(10, 600))
    dates = [DAY.start + int(count) * minute for count in minutes]
    timeline = Timeline([Record(date, Window(date, date)) for date in dates], None, "samples")
    for first, last in np.sort(rng.choice(minutes[-1], (20, 2), replace=False)).tolist():
        window = Window(DAY.start + first * minute, DAY.start + last * minute)
        for weights, expected in (
            (timeline.compute_mean_weights(window), (first + last) / 2),
            (timeline.compute_end_weights(window), last),
        ):
            assert sum(weight * minutes[index] for index, weight in weights.items()) == pytest.approx(
                expected
            )


def test_every_sixth_hour_gives_the_shortwave_of_all_six(clean, tmp_path):
    fields = read_forcing(tmp_path, HOURLY.isel(valid_time=slice(None, None, 6)))
    assert np.sqrt(np.mean((fields["shortwave_down"] - clean["shortwave_down"]) ** 2)) < 3
    np.testing.assert_allclose(fields["longwave_down"], clean["longwave_down"], atol=0.03)


@pytest.mark.parametrize("calendar", ["proleptic_gregorian", "noleap", "360_day"])
def test_a_monthly_climatology_repeats_in_any_year_and_gains_a_diurnal_cycle(tmp_path, calendar):
    monthly = convert_to_rates(make_era5_dataset(periods=12, every="MS"))
    days = [
        convert_to_rates(make_era5_dataset(f"2001-{month}-16 01:00", 24)).ssrd.mean("valid_time")
        for month in range(1, 13)
    ]
    monthly.ssrd[:] = np.stack(days)
    day = make_period("2400-12-16", 1, calendar)
    fields = read_forcing(tmp_path, monthly, day, repeat="year", accumulation=None)
    np.testing.assert_allclose(fields["precipitation"][0], monthly.tp[11, ::-1], rtol=1e-6)
    np.testing.assert_allclose(fields["shortwave_down"].mean(axis=0), days[11][::-1], atol=6)
    assert (
        fields["shortwave_down"][0, 9, 30] == 0 and fields["shortwave_down"][0, 9, 13] > 500
    )  # night, and noon
    new_year = read_forcing(
        tmp_path, monthly, make_period("2401-01-01", 0.25, calendar), repeat="year", accumulation=None
    )
    np.testing.assert_allclose(
        new_year["air_temperature"][0], monthly.t2m[[0, 11], ::-1].mean("valid_time"), atol=0.02
    )


@pytest.mark.parametrize(
    ("change", "keys", "message"),
    [
        (
            None,
            {"accumulation": None},
            "'ssrd' in .* summed over a period that the file does not state.*1 hour",
        ),
        (add_time_bounds, {"accumulation": None}, "summed over a period"),
        (
            lambda data: convert_to_rates(data, GRIB_stepType="avg"),
            {"accumulation": None},
            "averaged over a period",
        ),
        (None, {"accumulation": "6 hours"}, "shortwave_down has a global mean of 3.*accumulation"),
        (None, {"accumulation": "1 month"}, "months differ"),
        (None, {"names": {"latent_heat": "-slhf"}}, "latent_heat has a global mean of 89"),
        (None, {"names": {"pressure": "PS"}}, "No file holds 'PS'"),
        (None, {"also": ["latent"]}, "Did you mean 'latent_heat'"),
        (None, {"paths": "nowhere/*.nc"}, "no netCDF file"),
        (None, {"repeat": "year"}, "has a gap"),
        (lambda data: make_era5_dataset(periods=30), {"repeat": "day"}, "one day only"),
        (
            lambda data: data.drop_vars(["tp", "d2m"]),
            {},
            r"no specific_humidity .*precipitation \(such as tp\)",
        ),
        (lambda data: data.drop_vars("lsm"), {}, "no land-sea mask"),
        (lambda data: data.isel(valid_time=slice(0, 24)), {}, "to 2001-01-01 23:00:00, but the run needs"),
        (lambda data: data.drop_isel(valid_time=[14]), {}, "gap between 2001-01-01 13:00:00 and"),
        (lambda data: [data, data], {}, "both hold"),
        (lambda data: data.sel(latitude=slice(60, -60)), {}, "pole to pole"),
        (lambda data: data.drop_vars("number").expand_dims(number=2), {}, "one level or member"),
        (lambda data: with_unit(data, "u10", "knots"), {}, "'u10' in .* its units 'knots'"),
        (lambda data: with_unit(data, "t2m", ""), {}, "has no unit"),
        (lambda data: with_unit(data, "t2m", "K", offset=-273), {}, "'t2m' in .* has a mean of"),
        (
            lambda data: data.where(data.valid_time < data.valid_time[-1]),
            {},
            "at 2001-01-02 00:00:00 has missing values",
        ),
        (lambda data: data.convert_calendar("noleap", "valid_time"), {}, "Set calendar: noleap"),
    ],
)
def test_bad_files_are_refused(tmp_path, change, keys, message):
    with pytest.raises(SetupError, match=message):
        read_forcing(tmp_path, change(HOURLY) if change else HOURLY, **keys)


def test_files_fill_in_another_atmosphere_on_its_own_grid_with_a_note(tmp_path):
    HOURLY.to_netcdf(tmp_path / "era5.nc")
    toy = {"model": "tests.helpers.toy_atmosphere:Toy", "own_fluxes": False}
    fill_in = {"paths": tmp_path / "e*.nc", "accumulation": "1 hour", "also": ["latent_heat"]}
    filled = load(toy | {"fill_in": fill_in}, DAY)
    grid, fields = filled.description.grid, run(filled, DAY)[1][0]
    hours = (
        HOURLY.slhf[1:7]
        .mean("valid_time")
        .pad(longitude=(0, 1), mode="wrap")
        .assign_coords(longitude=np.arange(0, 361, 10))
    )
    np.testing.assert_allclose(
        fields.pop("latent_heat"), hours.interp(latitude=grid.lat, longitude=grid.lon) / 3600, rtol=1e-6
    )
    for name, native in run(load(toy, DAY), DAY)[1][0].items():
        np.testing.assert_allclose(fields[name], native, rtol=1e-6)
    assert filled.description.notes == ["These fields are prescribed, and so give no feedback: latent_heat."]
    with pytest.raises(SetupError, match="has its own latent_heat"):
        load(toy | {"own_fluxes": True, "fill_in": fill_in}, DAY)


def get_real_day_settings():
    path = get_shared_file("fluxes/era5_20190715_6hourly_1deg.nc")
    return {"paths": str(path), "accumulation": "1 hour", "repeat": "day", "constant": {"precipitation": 0}}


def test_the_real_era5_day_conforms():
    assert (
        assert_conforms("files", get_real_day_settings(), "2019-07-15").description.provides == REQUIRED_AIR
    )


@pytest.mark.heavy
def test_the_real_era5_day_runs_above_the_slab_ocean(tmp_path):
    fields = run_coupled(
        tmp_path,
        {"model": "files"} | get_real_day_settings(),
        start="2019-07-15",
        length="1 day",
        leg_length="12 hours",
    )
    np.testing.assert_allclose(
        fields.tas.mean("time"), xr.load_dataset(get_real_day_settings()["paths"]).t2m.mean("time"), atol=1e-3
    )


def test_a_forecast_may_repeat_prescribed_fields_but_not_read_later_ones(tmp_path):
    make_era5_dataset(periods=4, every="6h").to_netcdf(tmp_path / "day.nc")
    HOURLY.to_netcdf(tmp_path / "dated.nc")
    section = {"model": "files", "accumulation": "1 hour"}
    require_forecast(load(section | {"paths": tmp_path / "day.nc", "repeat": "day"}, DAY), DAY.start, 1)
    with pytest.raises(SetupError, match="would see later observations"):
        require_forecast(load(section | {"paths": tmp_path / "dated.nc"}, DAY), DAY.start, 1)
