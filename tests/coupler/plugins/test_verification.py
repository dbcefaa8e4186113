"""`seamline verify`, against climpred's figures, other libraries and planted skill."""

import json

import numpy as np
import pandas as pd
import pytest
import scoringrules
import xarray as xr

import seamline
from coupler.plugins.emulators import api as emulators
from coupler.plugins.verification.scores import compute_scores, estimate_drift
from seamline.errors import SetupError
from tests.coupler.plugins.emulators.systems import make_annual_dataset
from tests.coupler.plugins.index_forecasts import (
    ERROR,
    LEAD_COUNT,
    MONTHS,
    SPREAD,
    make_index_pair,
    spread_over_grid,
)
from tests.helpers.cli import run_cli
from tests.shared_data import get_shared_file


def score_index(forecasts, reference, **options):
    return seamline.verify_forecasts(forecasts, reference, **options).scores["index"]


def test_the_command_matches_climpred_on_the_cesm_decadal_predictions(tmp_path):
    """The figures are those of climpred 2.6.0 with `same_verifs`, and `unfair-cv` for the RMSE."""
    files = [
        get_shared_file(f"hindcasts/{name}.nc") for name in ("CESM-DP-LE.SST.global", "ERSSTv4.global.mean")
    ]
    printed = run_cli("verify", files[0], "-r", files[1], "--json", "-o", tmp_path)
    scores = json.loads((tmp_path / "summary.json").read_text())["scores"]
    assert json.dumps(scores) in printed
    assert scores["SST"]["lead"] == [*range(1, 11)] and scores["SST"]["start_count"] == 10 * [52]
    np.testing.assert_allclose(np.take(scores["SST"]["acc"], [0, 4, 9]), [0.9272, 0.9315, 0.9112], atol=5e-5)
    np.testing.assert_allclose(
        np.take(scores["SST"]["rmse"], [0, 4, 9]), [0.07942, 0.07375, 0.08417], atol=5e-6
    )
    assert "SST_scores.pdf" in (tmp_path / "index.html").read_text()

    forecasts, observed = (xr.load_dataset(path).SST for path in files)
    observed = observed.sel(time=slice(1964, 2015)).to_numpy()[:, None].astype(float)
    for lead, expected in ((1, 0.05069), (5, 0.04255), (10, 0.04970)):  # climpred's `unfair`
        members = forecasts.sel(lead=lead, init=slice(1964 - lead, 2015 - lead)).to_numpy()[..., None]
        members = members - (members.mean() - observed.mean())
        crps = compute_scores(members.__getitem__, observed, observed, None)["crps"][0, 0]
        assert crps == pytest.approx(expected, abs=5e-6)


@pytest.mark.parametrize("seed", range(3))
def test_scores_equal_a_plain_leave_one_out_computation(seed):
    forecasts, reference = make_index_pair(seed)
    scores = score_index(forecasts, reference)
    for lead in range(LEAD_COUNT):
        times = forecasts.init.to_index() + pd.DateOffset(months=lead)
        members, observed = (
            forecasts["index"].isel(lead=lead).values,
            reference["index"].sel(time=times).values,
        )
        others = (times.month.values[:, None] == times.month.values) & ~np.eye(len(times), dtype=bool)
        weights = others / others.sum(axis=1, keepdims=True)
        anomalies = members - (weights @ members.mean(axis=1))[:, None]
        truth = observed - weights @ observed
        assert scores["acc"][lead] == pytest.approx(
            np.corrcoef(anomalies.mean(axis=1), truth)[0, 1], abs=2e-3
        )
        assert scores["rmse"][lead] == pytest.approx(np.sqrt(np.mean((anomalies.mean(axis=1) - truth) ** 2)))
        crps = scoringrules.crps_ensemble(truth, anomalies, estimator="nrg").mean()
        assert scores["crps"][lead] == pytest.approx(crps)
        assert scores["spread"][lead] == pytest.approx(SPREAD, rel=0.15)
        assert scores["climatology"]["rmse"][lead] == pytest.approx(np.sqrt(np.mean(truth**2)), rel=0.02)
        # Persistence of red noise, without the seasonal cycle.
        assert scores["persistence"]["rmse"][lead] == pytest.approx(
            np.sqrt(2 - 2 * 0.8 ** (lead + 1)), rel=0.3
        )
        for score in ("acc", "rmse", "crps", "spread"):
            low, high = scores[f"{score}_interval"][lead]
            assert low < scores[score][lead] < high


def test_no_start_enters_its_own_drift_correction():
    rng = np.random.default_rng(0)
    for _ in range(20):
        months = rng.integers(1, 5, rng.integers(1, 12)).tolist()
        errors, row = rng.normal(size=(len(months), 2)), rng.integers(len(months))
        expected = estimate_drift(errors, months)[row]
        errors[row] += 100
        np.testing.assert_allclose(estimate_drift(errors, months)[row], expected, atol=1e-12)


def test_forecasts_without_skill_have_no_acc_despite_the_seasonal_cycle():
    scores = score_index(make_index_pair(1, range(1, 13))[0], make_index_pair(2)[1])
    assert np.abs(scores["acc"]).max() < 0.25
    assert np.greater(scores["rmse"], scores["climatology"]["rmse"]).all()


def convert_to_kelvin(dataset):
    return (dataset["index"] + 273.15).assign_attrs(units="K").to_dataset(name="INDEX")


FORMS = {
    "names and order": lambda f, r: (f.rename(init="Start", member="number").transpose("number", ...), r),
    "reversed": lambda f, r: (f.isel(init=slice(None, None, -1), lead=[2, 0, 1]), r.isel(time=slice(None, None, -1))),
    "midpoint leads": lambda f, r: (f.assign_coords(lead=("lead", f.lead.values + 0.5, {"units": "Month"})), r),
    "kelvin": lambda f, r: (f, convert_to_kelvin(r)),
    "360 days": lambda f, r: (f.convert_calendar("360_day", "init", align_on="date"), r),
    "daily reference": lambda f, r: (f, r.resample(time="D").ffill()),
    "sentinel": lambda f, r: (f, r.where(r.time < MONTHS[-1], -99.99)),
}  # fmt: skip


@pytest.mark.parametrize("form", FORMS)
def test_files_in_other_forms_give_the_same_scores(form, tmp_path):
    pair = make_index_pair()
    paths = [tmp_path / "forecasts.nc", tmp_path / "reference.nc"]
    for dataset, path in zip(FORMS[form](*pair), paths, strict=True):
        dataset.to_netcdf(path)
    scores, expected = score_index(*paths), score_index(*pair)
    for key in ("acc", "rmse", "crps", "spread"):
        np.testing.assert_allclose(scores[key], expected[key], rtol=1e-6)


def test_missing_forecasts_and_observations_are_left_out_and_reported():
    forecasts, reference = make_index_pair()
    forecasts["index"][0], forecasts["index"][1, :, 0] = np.nan, np.nan
    reference["index"].loc["1990-02"] = -999
    result = seamline.verify_forecasts(forecasts, reference)
    assert result.scores["index"]["start_count"] == [58, 59, 59]
    assert max(result.scores["index"]["rmse"]) < 1.3 * ERROR
    assert any("some forecasts are missing" in note for note in result.notes)


def test_a_reference_of_one_year_gives_no_acc_and_says_why():
    forecasts, reference = make_index_pair(start_months=range(2, 10))
    result = seamline.verify_forecasts(forecasts.sel(init="1990"), reference.sel(time="1990"))
    assert (
        result.scores["index"]["acc"] == LEAD_COUNT * [None] and "climatology" not in result.scores["index"]
    )
    assert any("lacks other years" in note for note in result.notes)


def test_fields_on_different_grids_give_the_scores_of_their_index_and_maps(tmp_path):
    forecasts, reference = make_index_pair(start_months=[2])
    forecasts = forecasts.isel(init=slice(12), member=slice(2))
    spread_over_grid(forecasts["index"], 30).to_netcdf(tmp_path / "forecasts.nc")
    observed = spread_over_grid(reference["index"], 10, "sst").isel(lat=slice(None, None, -1))
    result = seamline.verify_forecasts(tmp_path / "forecasts.nc", observed, tmp_path / "out")
    expected = score_index(forecasts, reference)
    for region, factor in (("northern", 0.3), ("southern", 0.15)):
        scores = result.scores[f"tos_{region}"]
        np.testing.assert_allclose(scores["acc"], expected["acc"], atol=1e-4)
        np.testing.assert_allclose(scores["crps"], factor * np.array(expected["crps"]), rtol=1e-4)
    with xr.open_dataset(tmp_path / "out" / "tos_maps.nc") as maps:
        profile = expected["rmse"][2] * np.array([np.nan, 0.15, 0.15, 0.3, 0.3, 0.3])
        np.testing.assert_allclose(maps.rmse_forecast_2[:, 0], profile, rtol=1e-4)


def test_monthly_forecasts_are_averaged_to_the_years_of_an_annual_reference():
    rng, years = np.random.default_rng(0), np.arange(1990, 2000)
    observed = rng.normal(size=len(years) + 1)
    # Two months before the first whole year hold values that must be ignored.
    values = np.c_[rng.normal(0, 100, (len(years), 2)), observed[1:, None].repeat(12, axis=1)]
    starts = pd.to_datetime([f"{year}-11-01" for year in years])
    forecasts = xr.Dataset(
        {"index": (("init", "lead"), values)},
        {"init": starts, "lead": ("lead", range(14), {"units": "months"})},
    )
    scores = score_index(
        forecasts, xr.Dataset({"index": ("time", observed)}, {"time": np.arange(1990, 2001)})
    )
    assert (scores["lead"], scores["lead_units"], scores["spread"]) == ([0], "years", [None])
    assert scores["rmse"][0] < 1e-12
    assert scores["persistence"]["rmse"][0] == pytest.approx(
        np.sqrt(np.mean((observed[2:] - observed[:-2]) ** 2))
    )


def test_an_emulator_is_a_baseline_that_sees_only_the_years_before_each_start(tmp_path):
    tas = make_annual_dataset(100)
    emulators.save(emulators.fit(tas[:70], "lim", latent=3), tmp_path / "emulator.nc")
    noise = np.random.default_rng(0).normal(0, 0.01, (29, 1, 8, *tas.shape[1:]))
    forecasts = xr.Dataset(
        {"tas": (("init", "lead", "member", *tas.dims[1:]), tas.values[71:, None, None] + noise, tas.attrs)},
        {"init": np.arange(1971, 2000), "lead": [1], **{name: tas[name] for name in tas.dims[1:]}},
    )

    result = seamline.verify_forecasts(
        forecasts, tas.to_dataset(name="tas"), emulator=tmp_path / "emulator.nc"
    )
    assert not any("overstated" in note for note in result.notes)
    scores = result.scores["tas_northern"]
    assert 10 * scores["rmse"][0] < scores["emulator"]["rmse"][0] < scores["climatology"]["rmse"][0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f, r: (f.rename(init="date"), r), "needs one dimension init"),
        (lambda f, r: (f.assign_coords(lead=[0, 1, 2]), r), "lead of .* has the units ''"),
        (lambda f, r: (f.isel(init=[0, 0]), r), "repeated value of init"),
        (lambda f, r: (f, r.rename(index="other")), "no variable in common"),
        (lambda f, r: (f, r["index"].assign_attrs(units="m")), "cannot be converted to degC"),
        (lambda f, r: (f, r.isel(time=slice(10))), "runs from 1980-01-01 to 1980-11-01"),
    ],
)
def test_bad_input_is_refused_with_its_cause_and_nothing_is_written(change, message, tmp_path):
    with pytest.raises(SetupError, match=message):
        seamline.verify_forecasts(*change(*make_index_pair()), tmp_path / "out")
    assert not (tmp_path / "out").exists()
