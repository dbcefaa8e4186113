"""Skill on PCM and IPSL output, against a separate implementation of the same protocol."""

from functools import cache

import pytest
import xarray as xr

from coupler.plugins.emulators import api
from coupler.plugins.emulators.summary import format_trend_warning
from tests.shared_data import get_shared_file

pytestmark = pytest.mark.filterwarnings("ignore::coupler.plugins.emulators.warning.EmulatorWarning")

CASES = {  # training members, the years used of each, the test member, the trend's degree
    "A": (["pcm_b06.66"], 70, "pcm_b06.68", 0),
    "B": (["pcm_b06.66", "pcm_b06.67"], None, "pcm_b06.68", 0),
    "C": (["pcm_b06.57"], None, "pcm_b06.59", 2),
    "D": (["ipsl_historical_r1"], None, "ipsl_historical_r2", 2),
}
REFERENCE = {  # mean local r in each case, and the tolerance
    "persistence": ([0.243, 0.243, 0.189, 0.215], 0.003),
    "ar1": ([0.203, 0.226, 0.177, 0.209], 0.003),
    "lim": ([0.227, 0.279, 0.196, 0.311], 0.003),
    "ae": ([0.241, 0.296, 0.216, 0.336], 0.003),
    "aercn": ([0.257, 0.305, 0.219, 0.342], 0.01),
    "aercn_ar1": ([0.289, 0.329, 0.252, 0.370], 0.01),
}


def get_input_path(name):
    return get_shared_file(f"climate/{name}_tas_annual.nc")


@cache
def get_experiment(case):
    train, years, test, degree = CASES[case]
    members = [
        xr.load_dataset(get_input_path(name), decode_times=False).isel(time=slice(years)) for name in train
    ]
    return api.experiment(members, get_input_path(test), detrend=degree)


@cache
def get_scores(case):
    return get_experiment(case).scores([*REFERENCE, "blend"])


@pytest.mark.parametrize("case", CASES)
def test_the_reference_table_is_reproduced(case):
    for model, (expected, tolerance) in REFERENCE.items():
        actual = get_scores(case).mean_local_r.sel(model=model).item()
        assert actual == pytest.approx(expected[list(CASES).index(case)], abs=tolerance), model


@pytest.mark.parametrize("case", CASES)
def test_the_default_is_best_and_calibrated(case):
    skill, best = get_scores(case).mean_local_r, get_scores(case).isel(model=0)
    assert best.model == "blend"
    assert skill.sel(model="lim") + 0.03 < best.mean_local_r < 0.40  # more would indicate data leakage
    assert best.mean_local_r > skill.sel(model="aercn_ar1") + 0.005
    for ratio in (best.local_spread_over_error, *best.spread_over_error.sel(index=["gmst", "nino34"])):
        assert 0.85 < ratio < 1.15
    assert not format_trend_warning(get_scores(case))


@pytest.mark.heavy
@pytest.mark.parametrize("case", CASES)
def test_the_default_beats_the_published_aercn(case):
    pytest.importorskip("torch")
    published = get_experiment(case).scores(["aercn_adam"]).mean_local_r.item()
    assert 0.15 < published < get_scores(case).mean_local_r.sel(model="blend") - 0.03


def test_indices_and_input_noise_match_the_reference():
    actual = get_scores("D").index_r.sel(estimate="value", model=["persistence", "lim", "aercn"])
    assert actual.sel(index="gmst").values == pytest.approx([0.49, 0.64, 0.66], abs=0.02)
    assert actual.sel(index="nino34").values == pytest.approx([0.13, 0.51, 0.58], abs=0.02)
    ratios = get_experiment("D").scores(["aercn"], "input").spread_over_error.sel(index=["gmst", "nino34"])
    assert ratios.values == pytest.approx(0.75, abs=0.1)


def test_remaining_trend_is_reported():
    actual = api.score(
        get_input_path("ipsl_historical_r1"), get_input_path("ipsl_historical_r2"), ["lim", "persistence"]
    )
    assert actual.mean_local_r.values == pytest.approx([0.653, 0.512], abs=0.003)
    assert actual.mean_local_r_without_trend.values == pytest.approx([0.311, 0.215], abs=0.04)
    assert "lim falls from 0.653" in format_trend_warning(actual)
