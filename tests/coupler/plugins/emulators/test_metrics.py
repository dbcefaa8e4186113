import numpy as np
import pytest
import scipy.stats
import xarray as xr

from coupler.plugins.emulators import api, metrics
from tests.coupler.plugins.emulators.systems import make_annual_dataset


def test_the_bootstrap_equals_resampling_row_by_row():
    rng = np.random.default_rng(0)
    truth = rng.normal(2, 1, (63, 130)).astype(np.float32)
    forecast = 0.5 * truth + rng.normal(size=truth.shape).astype(np.float32)
    blocks, weights = metrics.BootstrapBlocks.draw(np.array([25, 38]), rng), rng.random((1, 130))
    assert blocks.starts.tolist() == [0, 10, 20, 25, 35, 45, 55]  # none crosses into the second member
    block_rows = np.split(np.arange(63), blocks.starts[1:])
    draws = [
        np.concatenate([block_rows[n] for n in np.repeat(range(7), c)]) for c in blocks.counts.T.astype(int)
    ]
    samples = [(forecast[rows], truth[rows]) for rows in [np.arange(63), *draws]]
    r = np.array([scipy.stats.pearsonr(f, t).statistic for f, t in samples])
    rmse = np.array([np.sqrt(np.square(f - t).mean(axis=0)) for f, t in samples])
    for actual, expected in zip(
        metrics.compute_bootstrap_scores(forecast, truth, blocks, weights), (r, rmse), strict=True
    ):
        for estimate, values in zip(actual, (expected, expected @ weights.T / weights.sum()), strict=True):
            bounds = np.percentile(values[1:], [2.5, 97.5], axis=0, method="nearest")
            assert estimate == pytest.approx(np.array([values[0], *bounds]), abs=1e-4)


def test_confidence_intervals_have_nominal_coverage():
    rng = np.random.default_rng(1)
    truth, other = rng.standard_normal((2, 400, 500), np.float32)
    blocks = metrics.BootstrapBlocks.draw(np.array([400]), rng)
    _, low, high = metrics.compute_bootstrap_scores(
        0.6 * truth + 0.8 * other, truth, blocks, np.ones((1, 500))
    )[0].columns
    assert 0.9 < np.mean((low < 0.6) & (high > 0.6)) < 0.98


def test_crps_is_that_of_scoringrules():
    scoringrules = pytest.importorskip("scoringrules")
    rng = np.random.default_rng(2)
    ensemble, truth = rng.gamma(2, size=(30, 17)), rng.normal(2, 2, 30)
    expected = scoringrules.crps_ensemble(truth, ensemble, estimator="nrg")
    assert metrics.compute_crps(ensemble, truth) == pytest.approx(expected)


def test_a_rank_histogram_is_flat_only_for_a_calibrated_ensemble():
    rng = np.random.default_rng(3)
    ensemble, truth = rng.normal(size=(2000, 9)), rng.normal(size=2000)
    assert scipy.stats.chisquare(metrics.compute_rank_histogram(ensemble, truth)).pvalue > 0.05
    assert metrics.compute_rank_histogram(ensemble, truth + 2).argmax() == 9


def test_scores_of_persistence_are_those_of_plain_xarray():
    train, test = make_annual_dataset(shape=(17, 36)), make_annual_dataset(40, seed=1, shape=(17, 36))
    scores = api.score(train, test, ["persistence"]).sel(model="persistence", estimate="value")
    anomaly = test - train.mean("time")
    error = anomaly.diff("time")
    assert scores.local_rmse.values == pytest.approx(np.sqrt((error**2).mean("time")).values, rel=1e-4)
    boxes = {
        "nino34": anomaly.sel(lat=slice(-5, 5), lon=slice(190, 240)),
        "amv": anomaly.sel(lat=slice(0, 60), lon=[*range(280, 360, 10), 0]),
    }
    for name, box in boxes.items():
        index = box.weighted(np.cos(np.radians(box.lat))).mean(("lat", "lon"))
        assert scores.truth.sel(index=name).values == pytest.approx(index.values[1:], abs=1e-3)
        r = xr.corr(index, index.shift(time=1)).item()
        assert scores.index_r.sel(index=name).item() == pytest.approx(r, abs=1e-3)
