import netCDF4
import numpy as np
import pytest
import xarray as xr

from coupler.plugins.emulators import api
from coupler.plugins.emulators.emulator import Fitter
from coupler.plugins.emulators.reading import read_annual_dataset
from coupler.plugins.emulators.store import FORMAT_ATTRIBUTE
from seamline.errors import SetupError
from tests.coupler.plugins.emulators.systems import (
    PROPAGATOR,
    make_annual_dataset,
    make_dataset,
    make_experiment,
    make_grid,
    make_linear_dataset,
    make_wave_patterns,
    simulate_linear_system,
)


@pytest.mark.parametrize(
    ("model", "noise"), [("lim", "lim"), ("lim", "output"), ("ae", None), ("blend", None)]
)
def test_ensembles_follow_the_true_mean_and_spread_at_each_lead(model, noise):
    series, patterns = (
        simulate_linear_system(1100, np.random.default_rng(0)),
        make_wave_patterns(*make_grid(), 3),
    )
    series[-1] = 3
    emulator = Fitter.from_dataset(make_dataset(series, noise=0.01), 0, 3, 0).fit(model)
    ensemble = api.forecast(emulator, 8, 1000, noise=noise).tas.values.reshape(1000, 8, -1)
    latents, mean, covariance = (ensemble - 288) @ np.linalg.pinv(patterns), series[-1], np.zeros((3, 3))
    for lead in range(8):
        mean, covariance = mean @ PROPAGATOR, PROPAGATOR.T @ covariance @ PROPAGATOR + np.eye(3)
        assert latents[:, lead].mean(axis=0) == pytest.approx(mean, abs=0.5)
        assert latents[:, lead].std(axis=0) == pytest.approx(np.sqrt(covariance.diagonal()), rel=0.12)


def test_long_free_run_preserves_mean_and_variance():
    train = make_linear_dataset(300)
    run = api.forecast(Fitter.from_dataset(train, 0, 16, 0).fit("blend"), 500, 4).tas.values.reshape(2000, -1)
    assert run.mean(axis=0) == pytest.approx(train.values.mean(axis=0), abs=0.4)
    assert run.std(axis=0) == pytest.approx(train.values.std(axis=0), rel=0.15)


@pytest.mark.parametrize("noise", ["input", "latent"])
def test_input_noise_gives_same_spread_in_forecasts_and_scores(noise):
    experiment = make_experiment(make_linear_dataset(200), make_linear_dataset(30, seed=4))
    scores = experiment.scores(["ae"], noise).sel(model="ae", index="gmst", estimate="value")
    members = api.forecast(experiment.fitter.fit("ae"), 1, 2000, noise=noise).tas
    spread = members.weighted(np.cos(np.radians(members.lat))).mean(("lat", "lon")).std()
    assert spread > 0.01
    assert (scores.spread_over_error * scores.index_rmse).item() == pytest.approx(spread.item(), rel=0.07)


@pytest.mark.parametrize(
    "model",
    [
        "persistence",
        "lim",
        "rc_l",
        "blend",
        *(pytest.param(m, marks=pytest.mark.heavy) for m in ("aernn", "ae_adam")),
    ],
)
def test_a_saved_emulator_forecasts_what_was_scored(model, tmp_path):
    if model in ("aernn", "ae_adam"):
        pytest.importorskip("torch")
    test = make_annual_dataset(25, seed=7)
    experiment = api.experiment(make_annual_dataset(), test, detrend=1)
    emulator = experiment.fitter.fit(model)
    api.save(emulator, tmp_path / "emulator.nc")
    loaded = api.load(tmp_path / "emulator.nc")
    xr.testing.assert_identical(api.forecast(loaded, 3, 4), api.forecast(emulator, 3, 4))
    forecast = api.forecast(loaded, 1, 1, start=test[:-1], noise="none").tas
    scaler = emulator.scaler
    expected = (
        experiment.compute_hindcast(emulator)[-1] * scaler.kelvin_per_unit
        + scaler.evaluate_trend(np.array([1925]))[0]
    )
    assert forecast.time.dt.year == 1925
    assert forecast.values.ravel() == pytest.approx(expected, abs=1e-3)


def test_a_forecast_is_cf_in_kelvin_and_keeps_mask_and_calendar(tmp_path):
    sst = (make_annual_dataset(calendar="360_day") - 273.15).rename("sst").assign_attrs(units="degC")
    sst = sst.where(sst.lon != 30)
    api.forecast(api.fit(sst, "lim"), 5, 3).to_netcdf(tmp_path / "forecast.nc")
    written = xr.load_dataset(tmp_path / "forecast.nc")
    assert (written.tos.units, written.tos.standard_name) == ("K", "sea_surface_temperature")
    assert written.tos.mean().item() == pytest.approx(288, abs=1)
    assert (written.tos.isnull() == (written.lon == 30)).all()
    assert str(written.time_bnds.values[0, 0]) == "1961-01-01 00:00:00"
    reread = read_annual_dataset(tmp_path / "forecast.nc")
    assert (reread.calendar, reread.segment_lengths.tolist()) == ("360_day", [5, 5, 5])


def test_members_start_from_each_member_that_reaches_the_end():
    members = [
        make_annual_dataset(seed=1),
        make_annual_dataset(40, seed=2),
        make_annual_dataset(50, seed=3, start=1911),
    ]
    run = api.forecast(api.fit(members, "persistence"), 1, 3, noise="none").tas[:, 0]
    assert run.values == pytest.approx(np.array([members[n][-1] for n in (0, 2, 0)]), abs=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"years": 0}, "one or more"),
        ({"years": 10**6}, "more than 2 GB"),
        ({"years": 100}, "cannot be extrapolated"),
        ({"noise": "pink"}, "Choose from errors"),
        ({"noise": "lim"}, "not a LIM"),
        ({"noise": "latent"}, "no single latent space"),
        ({"start": make_annual_dataset(shape=(5, 6))}, "same grid and mask"),
        ({"start": (make_annual_dataset() - 273.15).assign_attrs(units="K")}, "units"),
        ({"start": (make_annual_dataset() - 55).assign_attrs(units="K")}, "Check the units"),
    ],
)
def test_invalid_forecast_options_are_rejected(options, message):
    with pytest.raises(SetupError, match=message):
        api.forecast(api.fit(make_annual_dataset(), "ar1", detrend=2), **options)


def test_diverging_forecast_raises():
    growing = make_dataset(1.06 ** np.arange(60.0)[:, None], noise=0.01)
    with pytest.raises(SetupError, match="diverges"):
        api.forecast(Fitter.from_dataset(growing, 0, 1, 0).fit("lim"), 300, 2)


def test_other_files_and_formats_are_refused(tmp_path):
    path = tmp_path / "file.nc"
    make_annual_dataset().to_netcdf(path)
    with pytest.raises(SetupError, match="not an emulator"):
        api.load(path)
    for version, message in (("2", "format 2"), ("1", "damaged")):
        with netCDF4.Dataset(path, "a") as file:
            file.setncattr(FORMAT_ATTRIBUTE, version)
        with pytest.raises(SetupError, match=message):
            api.load(path)


def test_curvilinear_grid_is_preserved():
    tas = make_annual_dataset(shape=(10, 12))
    lon, lat = make_grid((10, 12))
    lon, lat = 300 + lon / 12 + lat / 10, 35 + lat / 8 + lon / 60  # a sheared box in the Atlantic
    coordinates = {"time": tas.time, "lon": (("y", "x"), lon), "lat": (("y", "x"), lat)}
    land = np.add.outer(range(10), range(12)) < 4
    sst = xr.DataArray(np.where(land, np.nan, tas), coordinates, ("time", "y", "x"), "tos", {"units": "K"})
    run = api.forecast(api.fit(sst), 2, 3).tos
    assert np.array_equal(run.lat, lat)
    assert (run.isnull().values == land).all()
    scores = api.score(sst[:40], sst[40:], ["blend"])
    assert scores["index"].values.tolist() == ["gmst", "nh", "amv"]
    assert "enso" not in scores.coords
