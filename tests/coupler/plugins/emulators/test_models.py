from dataclasses import replace

import numpy as np
import pytest
import scipy.linalg

from coupler.plugins.emulators import eofs
from coupler.plugins.emulators.emulator import Fitter
from coupler.plugins.emulators.experiment import split_train_test
from coupler.plugins.emulators.models import MODELS, get_model
from coupler.plugins.emulators.reductions import _AutoencoderPath
from coupler.plugins.emulators.ridge import PENALTIES, Ridge
from coupler.plugins.emulators.warning import EmulatorWarning
from seamline import extras
from seamline.errors import SetupError
from tests.coupler.plugins.emulators.systems import (
    PROPAGATOR,
    make_dataset,
    make_experiment,
    make_grid,
    make_linear_dataset,
    make_wave_patterns,
    simulate_linear_system,
)

CLOSED_FORM = [name for name, model in MODELS.items() if not model.uses_torch]


def compute_skill(train, test, models, latent=3, pretraining_data=()):
    scores = make_experiment(train, test, 0, latent, pretraining_data).scores(models)
    return scores.mean_local_r.to_series()


@pytest.mark.parametrize("shape", [(60, 200), (200, 60), (1250, 1300)])
def test_eofs_are_those_of_an_svd(shape):
    pytest.importorskip("sklearn")
    rng = np.random.default_rng(0)
    left, right = (np.linalg.qr(rng.normal(size=(side, 50)))[0] for side in shape)
    matrix = ((left * 0.85 ** np.arange(50)) @ right.T).astype(np.float32)
    patterns, series = eofs.compute_leading_eofs(matrix, 5)
    assert abs(patterns.T @ right[:, :5]) == pytest.approx(np.eye(5), abs=1e-3)
    assert series == pytest.approx(matrix @ patterns, abs=1e-5)


def test_ridge_matches_scikit_learn():
    oracle = pytest.importorskip("sklearn.linear_model").Ridge
    rng = np.random.default_rng(1)
    features, targets = rng.normal(size=(2, 50, 6)).astype(np.float32)
    train_pairs, validation_pairs = np.r_[0:20, 30:49], np.arange(20, 30)
    ridge = Ridge(features, train_pairs)
    for penalty, error in zip(
        PENALTIES[::4], ridge.compute_errors(targets, validation_pairs)[::4], strict=True
    ):
        alpha = penalty * np.square(features[train_pairs]).sum(axis=0).mean()
        fitted = oracle(alpha, fit_intercept=False).fit(features[train_pairs], targets[train_pairs + 1])
        expected = fitted.predict(features[validation_pairs])
        assert ridge.compute_readout(targets, penalty) == pytest.approx(fitted.coef_.T, abs=1e-5)
        assert ridge.predict(targets, penalty, validation_pairs) == pytest.approx(expected, abs=1e-5)
        assert error == pytest.approx(np.square(expected - targets[validation_pairs + 1]).sum(), rel=1e-5)


def test_the_ridge_autoencoder_is_the_svd_of_the_fitted_values():
    training = Fitter.from_dataset(make_linear_dataset(40, 25), 0, 4, 0).training
    current, following = training.state[training.pairs].astype(float), training.state[training.pairs + 1]
    kernel = current @ current.T
    full = current.T @ np.linalg.solve(
        kernel + 0.7 * kernel.diagonal().mean() * np.eye(len(current)), np.c_[current, following]
    )
    axes = np.linalg.svd(current @ full, full_matrices=False)[2][:4]
    patterns, series = training.get_basis(32)
    encoder, decoders = _AutoencoderPath(training, series, training.pairs).solve(0.7)
    actual = patterns @ encoder @ decoders @ scipy.linalg.block_diag(patterns.T, patterns.T)
    assert actual == pytest.approx(full @ axes.T @ axes, abs=1e-5)


@pytest.mark.parametrize("model", ["lim", "lim_continuous"])
def test_the_lim_recovers_the_operator_and_its_noise(model):
    # A continuous-time system, sampled annually.
    operator = np.array([[-0.3, 1.2, 0.2], [-1.2, -0.3, 0], [0, 0, -0.4]])
    propagator, covariance = scipy.linalg.expm(operator), scipy.linalg.solve_lyapunov(operator.T, -np.eye(3))
    root = np.linalg.cholesky(covariance - propagator.T @ covariance @ propagator).T
    series = (
        simulate_linear_system(20_000, np.random.default_rng(0), root @ propagator @ np.linalg.inv(root))
        @ root
    )
    emulator = Fitter.from_dataset(make_dataset(series), 0, 3, 0).fit(model)
    patterns = (make_wave_patterns(*make_grid(), 3) / emulator.scaler.kelvin_per_unit).astype(np.float32)
    (stepped,), _ = emulator.forecaster.run(patterns[None], None)
    assert stepped @ np.linalg.pinv(patterns) == pytest.approx(propagator, abs=0.02)
    noise = emulator.forecaster.noise @ np.linalg.pinv(patterns)
    assert noise.T @ noise == pytest.approx(root.T @ root, abs=0.03)


def test_continuous_lim_warns_without_real_logarithm():
    series = simulate_linear_system(300, np.random.default_rng(0), np.diag([0.6, -0.6]))
    with pytest.warns(EmulatorWarning, match="no real logarithm"):
        Fitter.from_dataset(make_dataset(series), 0, 2, 0).fit("lim_continuous")


def test_the_reservoir_beats_the_lim_on_a_nonlinear_system():
    def make_chaotic_dataset(years, seed):
        rng, series = np.random.default_rng(seed), np.full((years, 2), 0.3)
        for year in range(1, years):
            series[year] = 2.8 * series[year - 1] * (1 - series[year - 1] ** 2 / 1.2) + 0.01 * rng.normal(
                size=2
            )
            series[year] = series[year].clip(-1.15, 1.15)
        return make_dataset(series, noise=0.02, seed=seed)

    r = compute_skill(
        make_chaotic_dataset(1500, 0),
        make_chaotic_dataset(300, 1),
        ["lim", "rc", "rc_l", "rc_nm", "blend"],
        latent=2,
    )
    assert min(r.rc, r.rc_nm, r.blend) > 0.85
    assert max(r.lim, r.rc_l) < r.rc - 0.2


def test_recurrence_improves_skill_on_second_order_system():
    def make_second_order_dataset(years, seed):  # only the first of two coupled modes is observed
        return make_dataset(
            simulate_linear_system(years, np.random.default_rng(seed))[:, :1], noise=0.05, seed=seed
        )

    r = compute_skill(
        make_second_order_dataset(1500, 0), make_second_order_dataset(500, 1), ["rc", "rc_nm"], latent=1
    )
    assert r.rc > r.rc_nm + 0.3


def test_closed_forms_reach_the_limit_of_a_linear_system():
    test = make_linear_dataset(400, seed=5)
    latents = (test.values - 288) @ np.linalg.pinv(patterns := make_wave_patterns(*make_grid(), 3))
    ideal = (latents @ PROPAGATOR @ patterns)[:-1]
    r = [np.corrcoef(ideal[:, cell], test.values[1:, cell])[0, 1] for cell in range(ideal.shape[1])]
    actual = compute_skill(make_linear_dataset(300, 300), test, CLOSED_FORM).drop(
        ["persistence", "ar1", "aercn_ar1"]
    )
    assert actual.values == pytest.approx(np.average(r, weights=test.cells.area), abs=0.02)


@pytest.mark.parametrize("model", ["ar1", "lim", "rc", "ae", "blend"])
def test_pairs_never_cross_members(model):
    """The sign alternates within a member, and repeats across member boundaries."""
    signs = np.tile([1.0, -1.0, -1.0, 1.0], 20)
    members = np.split(
        signs[:, None] * [1, 1] * np.repeat(1 + np.random.default_rng(0).random((40, 2)), 2, 0), 40
    )
    experiment = make_experiment(make_dataset(*members), make_dataset(*members[:8]), latent=2)
    forecast = experiment.compute_hindcast(experiment.fitter.fit(model))
    assert forecast == pytest.approx(experiment.state[1::2], abs=0.05)


def test_hidden_state_resets_between_test_members():
    test = make_linear_dataset(20, 30, 20, seed=3)
    together = make_experiment(make_linear_dataset(80), test)
    alone = replace(together, test=test.select_segments(test.segments[1:2]))
    emulator = together.fitter.fit("blend")
    assert together.compute_hindcast(emulator)[19:48] == pytest.approx(
        alone.compute_hindcast(emulator), abs=1e-5
    )


@pytest.mark.parametrize("model", CLOSED_FORM)
@pytest.mark.filterwarnings("ignore::coupler.plugins.emulators.warning.EmulatorWarning")
def test_nothing_is_estimated_from_test_years(model):
    """The last ten years are held out. Changing them from the sixth on changes no forecast made earlier."""
    original = make_linear_dataset(50, shape=(5, 6))
    changed = replace(original, values=np.r_[original.values[:45], 3 * original.values[45:] - 570])
    one, other = (make_experiment(*split_train_test(r, 3), detrend=2) for r in (original, changed))
    emulators = one.fitter.fit(model), other.fitter.fit(model)
    forecasts = one.compute_hindcast(emulators[0]), other.compute_hindcast(emulators[1])
    assert np.array_equal(emulators[0].errors, emulators[1].errors)
    assert np.array_equal(forecasts[0][:5], forecasts[1][:5])
    assert not np.allclose(forecasts[0][5:], forecasts[1][5:])


def test_white_noise_gives_zero_skill_and_calibrated_spread():
    train, test = (make_dataset(np.zeros((120, 1)), noise=1, seed=seed) for seed in (0, 1))
    scores = make_experiment(train, test, latent=16).scores(["lim", "ae", "aercn", "blend"])
    assert scores.mean_local_r.values == pytest.approx(0, abs=0.04)
    assert scores.local_spread_over_error.values == pytest.approx(1, abs=0.04)


def test_constant_cells_are_excluded_from_correlation():
    train, test = make_linear_dataset(80), make_linear_dataset(40, seed=2)
    frozen = abs(train.cells.lat) > 30
    for part in (train, test):
        part.values[:, frozen] = 271.35
    scores = make_experiment(train, test, 1, 16).scores(["blend", "ar1", "rcn"]).sel(estimate="value")
    assert np.array_equal(scores.local_r.isnull().values.reshape(3, -1), np.tile(frozen, (3, 1)))
    assert scores.mean_local_r.sel(model="blend") > 0.5


def test_a_missing_package_names_its_extra(monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda _: None)
    with pytest.raises(SetupError, match=r"pip install '.\[emulate-neural\]'"):
        get_model("aernn", has_pretraining_data=False)
    assert get_model("blend", has_pretraining_data=False)


@pytest.mark.heavy
def test_gradient_training_learns_a_linear_system():
    pytest.importorskip("torch")
    r = compute_skill(
        make_linear_dataset(400), make_linear_dataset(200, seed=5), ["ae", "ae_adam", "aercn_adam", "aernn"]
    )
    assert r.min() > r.ae - 0.06


@pytest.mark.heavy
def test_pretraining_on_other_grids_helps_a_short_record():
    pytest.importorskip("torch")
    propagator = scipy.linalg.block_diag(PROPAGATOR, PROPAGATOR.T, PROPAGATOR)

    def make_climate(years, seed, shape):
        return make_dataset(
            simulate_linear_system(years, np.random.default_rng(seed), propagator),
            shape=shape,
            noise=1.5,
            seed=seed,
        )

    pretraining_data = [make_climate(150, 2, (12, 36)), make_climate(150, 3, (17, 48))]
    models = ["ae_adam", "ae_mme", "aernn", "aernn_mme"]
    r = compute_skill(
        make_climate(25, 0, (9, 24)),
        make_climate(200, 1, (9, 24)),
        models,
        latent=9,
        pretraining_data=pretraining_data,
    )
    assert r.ae_mme > r.ae_adam + 0.05
    assert r.aernn_mme > r.aernn + 0.05
