import numpy as np
import pytest
import scipy.signal
import xarray as xr

from coupler.plugins.emulators import analyses
from coupler.plugins.emulators.experiment import Experiment
from seamline.errors import SetupError
from tests.coupler.plugins.emulators.systems import (
    expand_to_monthly,
    make_annual_dataset,
    make_dataset,
    make_experiment,
    make_linear_dataset,
    simulate_linear_system,
)
from tests.shared_data import get_shared_file


@pytest.fixture(scope="module")
def experiment():
    return make_experiment(make_linear_dataset(150, 150), make_linear_dataset(70, 70, seed=9))


def test_explained_variance_and_patterns_are_those_of_a_pca(experiment):
    pca = pytest.importorskip("sklearn.decomposition").PCA(3).fit(experiment.fitter.training.state)
    in_sample = Experiment(experiment.fitter, make_linear_dataset(150, 150))
    space = analyses.latent_space(in_sample).sel(reduction="eof")
    assert space.share.values == pytest.approx(pca.explained_variance_ratio_, rel=1e-3)
    assert space.explained.item() == pytest.approx(pca.explained_variance_ratio_.sum(), rel=1e-3)
    patterns = (
        pca.components_ * np.sqrt(pca.explained_variance_)[:, None] * experiment.fitter.scaler.kelvin_per_unit
    )
    assert abs(space.pattern.values.reshape(3, -1)) == pytest.approx(abs(patterns), abs=0.02)
    assert space.pc_correlation.values == pytest.approx(np.eye(3), abs=1e-3)


def test_skill_saturates_at_true_latent_size_and_grows_with_training_length(experiment):
    r = analyses.skill_against_latent_size(experiment, (1, 3, 6), ["lim"]).sel(score="mean_local_r")[:, 0]
    assert r[0] + 0.2 < r[1] == pytest.approx(r[2].item(), abs=0.02)
    longer = analyses.skill_against_training_length(experiment, models=["lim"]).sel(score="mean_local_r")[
        :, 0
    ]
    assert longer.years.values[[0, -1]].tolist() == [21, 300]
    assert longer[0] < longer[-1] == pytest.approx(r[1].item(), abs=1e-3)


def test_a_linear_system_with_a_hidden_mode_gains_from_memory_alone():
    train, test = (
        make_dataset(simulate_linear_system(800, np.random.default_rng(s))[:, ::2], noise=0.05, seed=s)
        for s in (0, 1)
    )
    gains = analyses.memory_and_nonlinearity(make_experiment(train, test, latent=2)).sel(region="globe")
    assert gains.memory > 0.1
    assert abs(gains.nonlinearity) < 0.03


def test_running_error_stays_within_a_member(experiment):
    scores = experiment.scores(["lim"])
    rmse = analyses.running_error(scores).rmse.sel(model="lim", index="gmst").values
    error = (scores.forecast - scores.truth).sel(model="lim", index="gmst").values
    windows = [np.lib.stride_tricks.sliding_window_view(member, 30) for member in np.split(error, 2)]
    assert rmse[np.isfinite(rmse)] == pytest.approx(np.sqrt((np.vstack(windows) ** 2).mean(axis=1)), rel=1e-4)
    with pytest.raises(SetupError, match="needs 103 consecutive"):
        analyses.running_error(scores, 100)


def test_enso_classes_partition_the_error(experiment):
    scores = experiment.scores(["ar1"]).sel(estimate="value")
    errors, nino = analyses.errors_by_enso_class(scores), scores.truth.sel(index="nino34")
    assert nino[scores.enso == "la_nina"].max() < 0 < nino[scores.enso == "el_nino"].min()
    assert errors.years.values / errors.years.sum().item() == pytest.approx([0.16, 0.68, 0.16], abs=0.08)
    for by_class, overall in ((errors.rmse, scores.index_rmse), (errors.local_rmse, scores.local_rmse)):
        assert (by_class**2).weighted(errors.years).mean("enso_class").values == pytest.approx(
            overall.values**2, rel=1e-3
        )


def test_prescribed_enso_nonlinearity_is_recovered():
    means = make_annual_dataset(150, shape=(17, 36))
    first = np.random.default_rng(0).permutation(np.linspace(-1, 1, 150))
    first /= first.std()
    second = first**2 - 1
    inside = ((abs(means.lat) <= 10) & (means.lon >= 120) & (means.lon <= 280)).values
    maps = first[:, None, None] + second[:, None, None] * (means.lon.values - 200) / 200
    months = expand_to_monthly(means.copy(data=300 + maps * inside)).shift(time=-1)[
        :-1
    ]  # each winter sees one year
    fit = analyses.enso_nonlinearity(months)
    assert fit.alpha.item() == pytest.approx(1 / second.std(), rel=0.03)
    with pytest.raises(SetupError, match="monthly"):
        analyses.enso_nonlinearity(means)


def test_observed_enso_peaks_in_its_known_winters_with_the_alpha_of_a_plain_svd():
    path = get_shared_file("climate/oisst_tropical_pacific_monthly.nc")
    fit = analyses.enso_nonlinearity(path)
    assert set(fit.year[np.argsort(fit.pc1.values)[-2:]].values) == {1983, 1998}
    sst = xr.load_dataset(path).sst.sel(lat=slice(-10, 10), lon=slice(120, 280))
    winters = sst.resample(time="QS-DEC").mean()[4:-1:4].values.reshape(28, -1)
    pcs = np.linalg.svd(scipy.signal.detrend(winters[:, np.isfinite(winters[0])], axis=0), False)[0][:, :2]
    assert fit.alpha.item() == pytest.approx(abs(np.polyfit(*(pcs / pcs.std(axis=0)).T, 2)[0]), abs=0.01)
