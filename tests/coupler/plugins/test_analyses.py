"""The analysis functions, against xarray, SciPy, NOAA's index and synthetic data."""

import numpy as np
import pandas as pd
import pytest
import scipy.signal
import scipy.stats
import xarray as xr

from coupler.plugins.maps import ARCTIC, GLOBE, find_nearest_cells
from coupler.plugins.plotting.projection import get_projection
from coupler.plugins.report import analyses, enso, series
from coupler.plugins.report.errors import InsufficientDataError
from coupler.plugins.report.resample import Period, group_records
from coupler.plugins.sources import open_sources
from seamline.grid import to_unit_vectors
from seamline.io import time_axis
from seamline.regions import REGIONS, Box
from tests.coupler.plugins.synthetic_data import make_synthetic_dataset, save_dataset
from tests.shared_data import get_shared_file


@pytest.fixture(scope="module")
def data():
    return make_synthetic_dataset(years=8, calendar="standard")


def make_monthly(values):
    return xr.DataArray(values, {"time": pd.date_range("1950-01-01", periods=len(values), freq="MS")})


def make_red_noise(rng, length, autocorrelation):
    return scipy.signal.lfilter([1], [1, -autocorrelation], rng.standard_normal(length + 100))[100:]


def test_nino34_matches_noaa_and_exceeds_red_noise():
    published = pd.read_csv(get_shared_file("climate/oisst_nino_indices.csv"))["Nino34"].to_numpy()[:348]
    (source,) = open_sources([get_shared_file("climate/oisst_tropical_pacific_monthly.nc")])
    sst = source.members[0]["tos"].array()
    assert np.sqrt(np.mean((analyses.area_mean(sst, REGIONS["nino34"]) - published) ** 2)) < 0.02
    index, years = analyses.nino34(sst), published.reshape(-1, 12)
    assert np.sqrt(np.mean((index - (years - years.mean(axis=0)).ravel()) ** 2)) < 0.02
    spectrum = enso.spectrum([index])
    assert (spectrum.power > spectrum.high).sel(period=slice(7, 2)).any()
    np.testing.assert_allclose(spectrum.power, scipy.signal.welch(index, 12, "hann", 256, 128)[1][1:])


def test_means_match_xarray_with_a_time_varying_mask(data):
    sst = data.tos.astype("f8").where(np.random.default_rng(0).random(data.tos.shape) > 0.1)
    expected = sst.weighted(np.cos(np.radians(sst.lat))).mean(("lat", "lon"))
    xr.testing.assert_allclose(analyses.area_mean(sst.transpose("lon", "time", "lat")), expected)
    expected = data.tos.weighted(data.time.dt.days_in_month).mean("time")
    xr.testing.assert_allclose(analyses.time_mean(data.tos), expected, atol=1e-5)
    assert analyses.time_mean(sst).isnull().mean() > 0.99


def test_drift_matches_polyfit_on_complete_years(data):
    sst = data.tos.astype("f8")[5:-2]
    complete = sst.sel(time=slice("1952", "1957"))
    days = complete.time.dt.days_in_month
    annual = (complete * days).groupby("time.year").sum(skipna=False) / days.groupby("time.year").sum()
    np.testing.assert_allclose(
        analyses.drift(sst), annual.polyfit("year", 1).polyfit_coefficients[0], atol=1e-9
    )


def test_regressions_match_xarray(data):
    def compute_anomalies(field):
        return field.astype("f8").groupby("time.month") - field.astype("f8").groupby("time.month").mean()

    for field, cause in ((data.ps, analyses.nino34(data.tos)), (data.rsds, data.tos)):
        x, y = compute_anomalies(cause), compute_anomalies(field)
        expected = xr.cov(y, x, "time") / x.var("time", ddof=1)
        np.testing.assert_allclose(analyses.regression(field, cause), expected, atol=1e-6)


def test_ice_extent_and_interior_match_direct_sums(data, tmp_path):
    (source,) = open_sources(
        [save_dataset(data[["siconc", "thetao", "depth_bnds"]].isel(time=[0, 1]), tmp_path / "a.nc")]
    )
    cover, temperature = (source.members[0][name].array() for name in ("siconc", "thetao"))
    expected = cover.area.where((cover > 15) & (cover.lat > 0)).sum(("y", "x"))
    np.testing.assert_allclose(analyses.ice_extent(cover, Box(south=0)), expected)
    interior, volume = analyses.interior(temperature), temperature.area * temperature.thickness
    np.testing.assert_allclose(
        interior.heat_content, 4.0957e6 * (temperature * volume).sum(volume.dims), rtol=1e-4
    )
    np.testing.assert_allclose(interior.zonal_mean, temperature.mean("x"), rtol=1e-6)
    np.testing.assert_allclose(
        interior.band_mean[:, 0], temperature[:, :2].weighted(volume[..., :2]).mean(volume.dims)
    )
    assert interior.band_mean.sel(band="3500-6500 m").isnull().all()


def test_the_interval_without_autocorrelation_matches_scipy():
    annual = 0.1 * np.arange(20) + np.tile([1, -1], 10)
    fit, actual = scipy.stats.linregress(np.arange(20), annual), series.trend(make_monthly(annual.repeat(12)))
    assert (actual.value, actual.margin) == pytest.approx(
        (fit.slope, scipy.stats.t.ppf(0.975, 18) * fit.stderr)
    )


def test_confidence_intervals_have_about_95_percent_coverage_for_red_noise():
    rng, covered = np.random.default_rng(1), []
    for _ in range(150):
        noise = make_monthly(make_red_noise(rng, 720, 0.9))
        amplitude = enso.amplitude(series.anomalies(noise))
        errors = (
            series.trend(noise),
            series.mean(noise),
            series.Estimate(amplitude.value - 0.19**-0.5, amplitude.margin),
        )
        covered.append([abs(error.value) < error.margin for error in errors])
    assert ((np.mean(covered, axis=0) > 0.87) & (np.mean(covered, axis=0) < 0.995)).all()


def test_the_spectral_p_value_is_calibrated_for_red_noise():
    rng = np.random.default_rng(2)
    p_values = [
        enso.spectrum([series.anomalies(make_monthly(make_red_noise(rng, 360, 0.9)))]).chance
        for _ in range(30)
    ]
    assert np.mean(np.less(p_values, 0.05)) < 0.15
    assert 0.3 < np.mean(p_values) < 0.7


@pytest.mark.parametrize(
    ("analyse", "requirement"),
    [
        (lambda d: analyses.drift(d.tos[1:37]), "3 complete calendar years"),
        (lambda d: analyses.nino34(d.tos[:35]), "3 years of monthly means"),
        (lambda d: analyses.nino34(d.tos.sel(lon=slice(0, 220))), "a grid that covers"),
        (lambda d: analyses.nino34(d.tos[::12]), "monthly means"),
        (lambda d: enso.spectrum([analyses.nino34(d.tos)]), "10 years"),
        (lambda d: enso.spectrum([make_monthly(np.arange(200.0)).drop_isel(time=50)]), "without a gap"),
        (lambda d: series.seasonal_cycle(analyses.area_mean(d.tos[1:13])), "a complete calendar year"),
    ],
)
def test_insufficient_data_raises_with_the_requirement(data, analyse, requirement):
    with pytest.raises(InsufficientDataError, match=requirement):
        analyse(data)


def test_five_day_means_are_split_between_months():
    edges = time_axis.get_month_starts(np.array(12 * 1990), "noleap") + 5 * time_axis.DAY * np.arange(74)
    coverage = group_records(np.stack([edges[:-1], edges[1:]], axis=1), "noleap")
    assert list(coverage) == [Period(12 * 1990 + month, 1) for month in range(12)]
    assert [weights.days for weights in coverage.values()] == [31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31]


def test_the_nearest_cell_matches_a_brute_force_search():
    rng = np.random.default_rng(3)
    lon, lat = np.meshgrid(np.arange(-175.0, 180, 10), np.arange(85.0, -90, -10))
    points = rng.uniform(-360, 360, 300), rng.uniform(-85, 85, 300)
    actual = find_nearest_cells(lon, lat, *points)
    assert (abs(lat.ravel()[actual] - points[1]) <= 5).all()
    assert (abs((lon.ravel()[actual] - points[0] + 180) % 360 - 180) <= 5).all()
    lon = lon + lat / 5
    nearest = (to_unit_vectors(*points) @ to_unit_vectors(lon, lat).reshape(-1, 3).T).argmax(axis=1)
    np.testing.assert_array_equal(find_nearest_cells(lon, lat, *points), nearest)
    assert find_nearest_cells(lon[5:9, 3:8], lat[5:9, 3:8], np.array([0.0]), np.array([0.0])) == -1


def test_analyses_keep_a_member_dimension_and_ignore_nan_padding(data):
    days = data.time.dt.days_in_month
    sst = data.tos.assign_coords(days=days, area=np.cos(np.radians(data.lat)) + 0 * data.lon)
    members = [sst, (1.5 * sst)[:60]]
    ensemble = xr.concat(
        members,
        xr.DataArray(["m00", "m01"], dims="member"),
        coords="minimal",
        compat="no_conflicts",
        join="outer",
    )
    for analyse in (
        analyses.area_mean,
        analyses.time_mean,
        analyses.drift,
        analyses.nino34,
        analyses.ice_extent,
        lambda field: analyses.regression(field, cause=analyses.nino34(field)),
        lambda field: series.seasonal_cycle(analyses.area_mean(field)),
    ):
        result = analyse(ensemble)
        for name, member in zip(("m00", "m01"), members, strict=True):
            expected = analyse(member)
            xr.testing.assert_allclose(result.sel(member=name, drop=True).reindex_like(expected), expected)
    means = analyses.area_mean(ensemble)[:, :60]
    assert series.trend(means).value == pytest.approx(1.25 * series.trend(means[0]).value, rel=1e-4)
    index = make_monthly(np.random.default_rng(0).standard_normal(120))
    xr.testing.assert_identical(
        enso.spectrum([xr.concat([index, -index], "member")]), enso.spectrum([index, -index])
    )


def test_a_tripolar_map_has_no_seam():
    (source,) = open_sources([get_shared_file("grids/orca1")])
    sst = source.members[0]["tos"].array()[0]
    for view, open_sea in ((GLOBE, lambda lon, lat: abs(lat + 56) < 2), (ARCTIC, lambda lon, lat: lat > 85)):
        lon, lat = get_projection(view).pixel_centres
        image = get_projection(view).rasterize(sst.lon.to_numpy(), sst.lat.to_numpy(), sst.to_numpy())
        assert np.isfinite(image[open_sea(lon, lat) & ~((lon > -90) & (lon < 0))]).all()
