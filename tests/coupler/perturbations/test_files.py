"""Perturbations from files: grids, times, units, signs and missing values."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from coupler.config.perturbation_settings import PerturbationSettings
from coupler.transforms import TransformContext
from coupler.transforms.plugin import build_transform
from nemo_config import read_grid
from seamline.errors import SetupError
from tests.coupler.perturbations.harness import (
    DESCRIPTION,
    GRID,
    LAT,
    LON,
    STEP,
    apply_chain,
    apply_perturbation,
    build_chain,
    make_dataset,
    make_fields,
    make_window,
    run_check,
)
from tests.shared_data import get_shared_file

SURFACE, FLUXES = make_fields()
HEAT = {"action": "add", "field": "heat", "file": "input.nc"}
SST = {"action": "replace", "field": "sea_temperature", "file": "input.nc"}


def compute_pattern(lon, lat, month=0):
    return 10 * np.cos(np.radians(lat)) * np.sin(np.radians(lon)) + lat / 10


def make_sst(month_count=12, **options):
    return make_dataset(lambda lon, lat, month: 15 + month / 2, "sst", "degC", month_count, **options)


def read_change(directory, dataset, section=HEAT, **options):
    dataset.to_netcdf(directory / "input.nc")
    return next(iter(apply_perturbation(directory, section, **options).output.values()))


def make_curvilinear(dataset):
    lon, lat = xr.broadcast(dataset.lon, dataset.lat)
    lon = lon + lat / 7
    values = compute_pattern(lon, lat).values
    coordinates = {"nav_lon": (("x", "y"), lon.values), "nav_lat": (("x", "y"), lat.values)}
    return xr.Dataset({"q": (("x", "y"), values, {"units": "W/m2"})}, coordinates)


@pytest.mark.parametrize(
    ("step", "convert", "tolerance"),
    [(5, None, 0.02), (1, None, 0.15), (1, make_curvilinear, 0.15), (4, make_curvilinear, 0.6)],
)
def test_a_smooth_field_survives_regridding(tmp_path, step, convert, tolerance):
    dataset = make_dataset(compute_pattern, "q", "W m-2", step=step)
    change = read_change(tmp_path, convert(dataset) if convert else dataset)
    np.testing.assert_allclose(change[LAT < 87], compute_pattern(LON, LAT)[LAT < 87], atol=tolerance)


def test_a_finer_grid_is_averaged_and_not_sampled(tmp_path):
    noise = make_dataset(lambda lon, lat, _: 0, "q", "W m-2", step=0.5)
    noise.q.values = np.random.default_rng(0).normal(size=noise.q.shape)
    assert read_change(tmp_path, noise).std() == pytest.approx(1 / 4, rel=0.1)  # 16 points in a cell


@pytest.mark.parametrize(
    "convert",
    [
        lambda d: d.isel(lat=slice(None, None, -1)),
        lambda d: d.assign_coords(lon=(d.lon + 180) % 360 - 180).sortby("lon"),
        lambda d: xr.concat([d, d.isel(lon=[0]).assign_coords(lon=[362.5])], "lon"),
        lambda d: d.transpose("lon", "lat").rename(lon="Longitude", lat="Latitude"),
        lambda d: d.expand_dims(depth=[0.5]),
        lambda d: d.assign(q=(-d.q).assign_attrs(units="W/m^2", positive="up")),
        lambda d: d.assign(
            q=(-d.q).assign_attrs(units="W m**-2", standard_name="surface_upward_heat_flux_in_air")
        ),
        lambda d: d.assign(area=(0 * d.q + 1e9).assign_attrs(units="m2")),
    ],
)
def test_the_layout_and_sign_convention_of_a_file_do_not_matter(tmp_path, convert):
    dataset = make_dataset(compute_pattern, "q", "W m-2")
    np.testing.assert_allclose(
        read_change(tmp_path, convert(dataset)), read_change(tmp_path, dataset), atol=1e-9
    )


def test_stress_and_factors_come_from_files(tmp_path):
    east, north = (
        make_dataset(lambda *_, v=v: v, name, "dyn/cm2") for name, v in (("tauu", 1), ("tauv", -2))
    )
    xr.merge([east, north]).to_netcdf(tmp_path / "input.nc")
    output = apply_perturbation(tmp_path, HEAT | {"field": "stress"}).output
    np.testing.assert_allclose(output["transform_p_eastward_stress"], 0.1, rtol=1e-6)
    np.testing.assert_allclose(output["transform_p_northward_stress"], -0.2, rtol=1e-6)
    change = read_change(
        tmp_path, make_dataset(lambda *_: 50, "f", "%"), HEAT | {"action": "scale", "field": "ice_fraction"}
    )
    np.testing.assert_allclose(change, -0.5 * SURFACE["ice_fraction"], atol=1e-6)


@pytest.mark.parametrize("file_calendar", ["standard", "360_day"])
@pytest.mark.parametrize(
    ("date", "expected"),
    [("2001-01-01", 15), ("2001-02-14 21:00", 15.5), ("2001-04-30 21:00", 16.75), ("2001-12-31 18:00", 20.5)],
)
def test_a_series_is_interpolated_between_the_middles_of_its_records(tmp_path, file_calendar, date, expected):
    change = read_change(tmp_path, make_sst(calendar=file_calendar), SST, date=date)
    np.testing.assert_allclose(SURFACE["sea_temperature"] + change, 273.15 + expected, atol=1e-4)


def test_a_directory_of_files_is_one_series(tmp_path):
    (tmp_path / "series").mkdir()
    for name, months in {"b": slice(0, 6), "a": slice(6, 12)}.items():
        make_sst().isel(time=months).to_netcdf(tmp_path / "series" / f"{name}.nc")
    boundary = apply_perturbation(tmp_path, SST | {"file": "series"}, "2001-06-30 21:00").boundary
    np.testing.assert_allclose(boundary["sea_temperature"], 273.15 + 17.75, atol=1e-4)


def add_cdo_bounds(dataset):
    starts, ends = (
        xr.date_range(date, periods=12, freq="MS", use_cftime=True) for date in ("1981-01-01", "2001-02-01")
    )
    dataset = dataset.assign(time_bnds=(("time", "bnds"), np.stack([starts, ends], axis=1)))
    dataset.time.attrs["bounds"], dataset.time.encoding["units"] = "time_bnds", "days since 2000-01-01"
    return dataset


MONTHLY_MEANS = np.random.default_rng(0).uniform(-20, 20, 12)


@pytest.mark.parametrize(
    ("convert", "keys"),
    [
        (lambda d: d, {"climatology": True}),
        (lambda d: d.assign(q=d.q.copy(data=d.q + 5 * (d.time.dt.year - 2001))), {"years": [2001, 2001]}),
        (lambda d: d.groupby("time.month").mean(keep_attrs=True), {}),
        (lambda d: add_cdo_bounds(d.isel(time=slice(12))), {}),
    ],
)
def test_a_climatology_keeps_its_monthly_means_in_any_year(tmp_path, convert, keys):
    dataset = make_dataset(
        lambda lon, lat, month: month.copy(data=MONTHLY_MEANS[month % 12]), "q", "W m-2", 24, step=30
    )
    convert(dataset).to_netcdf(tmp_path / "input.nc")
    chain, year = (
        build_chain(tmp_path, "360_day", p=HEAT | keys),
        make_window("0005-01-01", "360_day", timedelta(360)),
    )
    changes = [
        apply_chain(chain, window, SURFACE, FLUXES).output["transform_p_heat"][0]
        for window in year.split(timedelta(15))
    ]
    np.testing.assert_allclose(np.reshape(changes, (12, 2)).mean(axis=1), MONTHLY_MEANS, atol=1e-4)


def test_restoring_anomalies_ignores_the_bias_between_model_and_observations(tmp_path):
    """The observed annual cycle is large, and its second year is 2 K warmer than its first."""
    observed = make_dataset(
        lambda lon, lat, month: 290 + 8 * np.sin(month * np.pi / 6) + 2 * (month // 12), "sst", "K", 24
    )
    make_dataset(lambda *_: 10, "tos", "degC", 12).to_netcdf(tmp_path / "control.nc")
    section = {"action": "restore", "file": "input.nc", "baseline": "control.nc", "region": "tropics"}
    for date, anomaly in {"2001-01-01": -1, "2001-04-03": -1, "2002-10-27": 1}.items():
        expected = 40 * (283.15 + anomaly - SURFACE["sea_temperature"]) * (abs(LAT) <= 20)
        np.testing.assert_allclose(read_change(tmp_path, observed, section, date=date), expected, atol=5e-3)
    pattern = make_dataset(lambda *_: 1, "sst", "K")  # a single map is the anomaly itself
    np.testing.assert_allclose(read_change(tmp_path, pattern, section), expected, atol=5e-3)


def test_scaling_anomalies_keeps_the_baseline(tmp_path):
    means = {"tauuo": 0.05, "tauvo": -0.01}
    xr.merge(make_dataset(lambda *_, v=v: v, name, "N m-2", 12) for name, v in means.items()).to_netcdf(
        tmp_path / "control.nc"
    )
    fluxes = apply_perturbation(
        tmp_path, {"action": "scale", "field": "stress", "factor": 2, "baseline": "control.nc"}
    ).fluxes
    for name, mean in zip(("eastward_stress_water", "northward_stress_water"), means.values(), strict=True):
        np.testing.assert_allclose(fluxes[name] - mean, 2 * (FLUXES[name] - mean), atol=1e-6)


def test_a_climatology_is_fixed_within_a_run_and_recomputed_in_a_branch(tmp_path):
    section = HEAT | {"climatology": True}
    make_dataset(lambda *_: 1, "q", "W m-2", 12).to_netcdf(tmp_path / "input.nc")
    build_chain(tmp_path, p=section).close()
    make_dataset(lambda *_: 2, "q", "W m-2", 12).to_netcdf(tmp_path / "input.nc")
    for is_first_leg, expected in {False: 1, True: 2}.items():
        chain = build_chain(tmp_path, previous=tmp_path, is_first_leg=is_first_leg, p=section)
        np.testing.assert_allclose(
            apply_chain(chain, make_window()).output["transform_p_heat"], expected, rtol=1e-6
        )


def plant_value(dataset, value, months):
    dataset.sst.values[months, 18, 40] = value
    return dataset


@pytest.mark.parametrize(
    ("convert", "message"),
    [
        (
            lambda d: d.isel(time=slice(9)),
            "ends too soon: it covers 2001-01 to 2001-09.* needs in 2001-10 to 2001-12",
        ),
        (lambda d: d.isel(time=slice(1, None)), "starts too late"),
        (lambda d: d.drop_isel(time=5), "has a gap.* needs in 2001-06 to 2001-06"),
        (lambda d: d.isel(time=[0, 1, 2, 2, 3]), "overlaps"),
        (lambda d: d.assign(sst=d.sst.assign_attrs(units="K")), "has a mean of -258"),
        (lambda d: d.assign(sst=d.sst.assign_attrs(units="m")), "units 'm' cannot be converted"),
        (lambda d: d.assign(sst=d.sst.drop_attrs()), "it has no units"),
        (lambda d: plant_value(d, np.nan, 7), "missing values of 'sst' .* at 2001-08-01"),
        (lambda d: plant_value(d, -999, 7), "missing values of 'sst' .* at 2001-08-01"),
        (lambda d: plant_value(d, np.nan, 0), "missing values of 'sst' .* at 2001-02-01"),
        (lambda d: d.where(abs(d.lat) > 15), "has missing values, or does not reach"),
        (lambda d: d.sel(lon=slice(100, 250)), "has missing values, or does not reach"),
        (lambda d: d.assign(tos=d.sst), "several suitable variables: sst, tos"),
        (lambda d: d.rename(sst="t2m"), "no variable that suits.*t2m"),
        (lambda d: d.expand_dims(depth=[1, 10]), "extra dimension 'depth'"),
    ],
)
def test_check_refuses_a_faulty_file_with_the_cause(tmp_path, convert, message):
    convert(make_sst()).to_netcdf(tmp_path / "input.nc")
    with pytest.raises(SetupError, match=message) as caught:
        run_check(tmp_path, SST)
    assert "input.nc" in str(caught.value)


def test_a_file_need_cover_only_the_region_period_and_season(tmp_path):
    make_sst().sel(lat=slice(-20, 20), lon=slice(170, 260)).isel(time=[0, 1, 2, 5, 6]).to_netcdf(
        tmp_path / "input.nc"
    )
    keys = {"region": "nino34", "season": [1, 2, 6, 7, 8], "period": {"end": "2001-08-01"}}
    assert "the series of 'sst'" in run_check(tmp_path, SST | keys)


def test_land_in_a_file_is_filled_only_from_adjacent_values(tmp_path):
    dataset = make_sst(step=2)
    is_land = xr.DataArray(~GRID.wet, {"lat": GRID.lat[:, 0], "lon": GRID.lon[0]}, ("lat", "lon"))
    is_land = is_land.sortby("lat").sel(lat=dataset.lat, lon=(dataset.lon + 2) % 360, method="nearest").values
    dataset.sst.values[:, is_land] = -1000
    np.testing.assert_allclose(
        SURFACE["sea_temperature"] + read_change(tmp_path, dataset, SST), 288.15, atol=1e-4
    )
    assert "cells without a value" in run_check(tmp_path, SST)


def test_check_covers_every_start_of_a_hindcast_set(tmp_path):
    make_sst(24).to_netcdf(tmp_path / "input.nc")
    keys = {"length": "2 months", "members": 2}
    assert run_check(tmp_path, SST, **keys, hindcast={"starts": ["2001-01-01", "2002-11-01"]})
    with pytest.raises(SetupError, match=r"ends too soon.* needs in 2003-01 to 2003-01"):
        run_check(tmp_path, SST, **keys, hindcast={"starts": ["2001-01-01", "2002-12-01"]})


def test_observed_nino34_anomalies_on_orca2_match_the_published_index(tmp_path):
    grid = read_grid(get_shared_file("nemo5_orca2/domain_cfg.nc"))
    index = pd.read_csv(get_shared_file("climate/oisst_nino_indices.csv"), index_col=0, parse_dates=True)[
        "Nino34"
    ]
    index = index["1982":"2010"]
    expected = index - index.groupby(index.index.month).transform("mean")
    make_dataset(lambda *_: 290, "tos", "K").to_netcdf(tmp_path / "control.nc")
    file = str(get_shared_file("climate/oisst_tropical_pacific_monthly.nc"))
    section = PerturbationSettings(**SST | {"file": file, "baseline": "control.nc", "region": "nino34"})
    context = TransformContext(grid, DESCRIPTION, make_window(), STEP)
    transform = build_transform("p", section, context, tmp_path / "run.yaml")
    for month in ("1988-11", "1997-11", "2009-11"):
        surface = {"sea_temperature": np.zeros(grid.wet.sum(), np.float32)}
        sst = transform.transform_surface(surface, make_window(f"{month}-15 21:00"))["sea_temperature"]
        mean = np.average(sst - 290, weights=grid.area[grid.wet] * (sst > 0))
        assert mean == pytest.approx(expected[month].item(), abs=0.15), month
