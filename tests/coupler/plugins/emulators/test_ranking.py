import numpy as np
import pytest
import xarray as xr

from coupler.plugins.emulators import analyses, api, summary
from tests.coupler.plugins.emulators.systems import make_annual_dataset


def compute_area_mean(field):
    return field.weighted(np.cos(np.radians(field.lat))).mean(("lat", "lon"))


@pytest.fixture(scope="module")
def spin_up():
    """A run that warms by 8 K and is stationary in its last 20 years."""
    tas = make_annual_dataset(100)
    return tas.copy(data=288 + 0.2 * (tas.values - 288) - 8 * np.exp(-np.arange(100) / 15)[:, None, None])


@pytest.fixture(scope="module")
def experiment(spin_up):
    return api.experiment(spin_up[:80], spin_up[80:], detrend=2)


def test_persistence_ranks_first_when_the_extrapolated_trend_is_wrong(experiment):
    scores = experiment.scores(["blend", "rcn", "persistence"])
    assert scores.model[0] == "persistence"
    assert (scores.rmse_skill[1:] < -0.5).all()
    best, misfit, *_ = summary.list_conclusions(scores)
    assert best.startswith("No model beats persistence")
    assert "adds variance to the test years in 100% of the area, GMST, NH" in misfit


def test_persistence_is_the_baseline_even_if_not_listed(experiment):
    assert summary.format_best_model(experiment.scores(["blend"])).startswith("No model beats persistence")


def test_extrapolated_trend_does_not_inflate_correlations(spin_up, experiment):
    test = spin_up[80:]
    trend = xr.polyval(test.time, spin_up[:80].polyfit("time", 2).polyfit_coefficients)
    forecast = (test - trend).shift(time=1) + trend
    scores = experiment.scores(["persistence"]).isel(model=0).sel(estimate="value")
    local_r = compute_area_mean(xr.corr(forecast, test, "time")).item()
    gmst_r = xr.corr(compute_area_mean(forecast), compute_area_mean(test)).item()
    rmse = compute_area_mean(np.sqrt((test.diff("time") ** 2).mean("time"))).item()
    assert xr.corr(compute_area_mean(forecast - trend), compute_area_mean(test - trend)) > 0.95
    assert scores.mean_local_r.item() == pytest.approx(local_r, abs=1e-3)
    assert scores.index_r.sel(index="gmst").item() == pytest.approx(gmst_r, abs=1e-3)
    assert scores.persistence_rmse.item() == pytest.approx(rmse, rel=1e-3)
    curve = analyses.skill_against_training_length(experiment, [40, 80], ["persistence"])
    assert curve.sel(score="gmst").values == pytest.approx(gmst_r, abs=1e-3)


def test_model_that_beats_persistence_is_named_best():
    scores = api.score(make_annual_dataset(), make_annual_dataset(30, seed=1), ["persistence", "lim"])
    rmse = scores.region_rmse.sel(region="globe", estimate="value").values
    assert scores.rmse_skill.values == pytest.approx(1 - rmse / rmse[1], abs=1e-4)
    (conclusion,) = summary.list_conclusions(scores)
    assert conclusion.startswith(f"The best model is lim, with an RMSE a year ahead of {rmse[0]:.2f} K")


def test_small_errors_keep_three_significant_digits():
    train, test = (make_annual_dataset(seed=seed) for seed in (0, 1))
    scores = api.score(*(tas.copy(data=288 + 0.002 * (tas.values - 288)) for tas in (train, test)), ["lim"])
    table = summary.build_ranking_table(scores)
    printed = table.rows[0][table.header.index("RMSE, K")]
    assert len(printed.lstrip("0.")) == 3
    assert float(printed) == pytest.approx(scores.region_rmse[0, 0, 0].item(), rel=0.005)
