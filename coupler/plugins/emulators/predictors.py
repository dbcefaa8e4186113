"""Closed-form predictors. Each is refitted per fold, with its reduction, to give out-of-sample errors."""

from collections.abc import Callable

import numpy as np
import scipy.linalg

from coupler.plugins.emulators.dynamics import Reservoir, run_over_segments
from coupler.plugins.emulators.forecaster import FitResult, Forecaster, LatentModel
from coupler.plugins.emulators.reductions import LatentProjection, Reduction
from coupler.plugins.emulators.ridge import PENALTIES, Ridge
from coupler.plugins.emulators.training import TrainingData
from coupler.plugins.emulators.warning import warn_user
from seamline.fields import Array

_STEPS_PER_YEAR = 360  # of the continuous LIM


def fit_persistence(training: TrainingData, _: Reduction) -> FitResult:
    return FitResult(
        Forecaster(local_coefficient=np.ones_like(training.state[0])), training.state[training.sampled_pairs]
    )


def fit_local_ar1(training: TrainingData, _: Reduction) -> FitResult:
    current, following = training.state[:-1], training.state[1:]

    def fit_pairs(pairs: Array) -> Forecaster:
        is_fitted = np.isin(np.arange(len(current)), pairs).astype(np.float32)
        cross, square = (np.einsum("i,ij,ij->j", is_fitted, current, other) for other in (following, current))
        return Forecaster(
            local_coefficient=np.divide(cross, square, out=np.zeros_like(cross), where=square > 0)
        )

    return _fit_memoryless(training, fit_pairs)


def fit_decoder(training: TrainingData, reduction: Reduction) -> FitResult:
    """Use the half of an autoencoder's decoder that predicts next year."""

    def fit_pairs(pairs: Array) -> Forecaster:
        projection = reduction(training, pairs)
        assert projection.forecast_decoder is not None
        model = LatentModel(projection.encoder, projection.forecast_decoder, None, projection.encoder_bias)
        return Forecaster((model,), offset=projection.offset)

    return _fit_memoryless(training, fit_pairs)


def fit_lim(training: TrainingData, reduction: Reduction, continuous: bool = False) -> FitResult:
    """Fit a linear inverse model at a lag of one year (Penland and Matrosova 1994)."""

    def fit_pairs(pairs: Array) -> Forecaster:
        projection = reduction(training, pairs)
        current, following = projection.series[pairs].astype(np.float64), projection.series[pairs + 1]
        propagator = np.linalg.lstsq(current, following)[0]  # row vectors: following ≈ current @ propagator
        residuals = following - current @ propagator
        noise = residuals.T @ residuals / len(pairs)
        if continuous:
            eigenvalues = np.linalg.eigvals(propagator)
            if pairs is training.pairs and any(v.real <= 0 and not v.imag for v in eigenvalues):
                warn_user("The LIM's propagator has no real logarithm, so lim_continuous uses the real part.")
            operator = scipy.linalg.logm(propagator).real
            propagator, noise = _integrate_one_year(operator, current.T @ current / len(pairs))
        readout, maps = (
            (matrix @ projection.decoder).astype(np.float32)
            for matrix in (propagator, _compute_matrix_root(noise))
        )
        return Forecaster((LatentModel(projection.encoder, readout),), noise=maps)

    return _fit_memoryless(training, fit_pairs)


def fit_reservoir(
    training: TrainingData,
    reduction: Reduction,
    predict_field: bool = False,
    linear: bool = False,
    recurrent: bool = True,
) -> FitResult:
    """Fit an echo state network to next year's latent variables or, with `predict_field`, its state."""
    unscaled_network = Reservoir.draw(training.latent, training.seed, linear, recurrent)

    def fit_regression(pairs: Array) -> tuple[LatentProjection, Reservoir, Ridge]:
        projection = reduction(training, pairs)
        network = unscaled_network.scale_to(projection.series[pairs])
        features = run_over_segments(network.run, projection.series, training.segment_lengths)
        return projection, network, Ridge(features, pairs)

    fold_fits = [(fold, *fit_regression(fold.train_pairs)) for fold in training.folds]
    field_targets = training.get_basis(8 * training.latent).series if predict_field else None
    errors = sum(
        ridge.compute_errors(
            projection.series if field_targets is None else field_targets, fold.validation_pairs
        )
        for fold, projection, _, ridge in fold_fits
    )
    penalty = PENALTIES[np.argmin(errors)]
    out_of_fold = [
        ridge.predict(training.state, penalty, fold.sampled_pairs)
        if predict_field
        else ridge.predict(projection.series, penalty, fold.sampled_pairs) @ projection.decoder
        for fold, projection, _, ridge in fold_fits
    ]
    projection, network, ridge = fit_regression(training.pairs)
    readout = (
        ridge.compute_readout(training.state, penalty)
        if predict_field
        else ridge.compute_readout(projection.series, penalty) @ projection.decoder
    )
    model = LatentModel(projection.encoder, readout, network, projection.encoder_bias)
    return FitResult(Forecaster((model,)), np.concatenate(out_of_fold))


def _fit_memoryless(training: TrainingData, fit_pairs: Callable[[Array], Forecaster]) -> FitResult:
    out_of_fold = [
        fit_pairs(train_pairs).run(training.state[None, rows], None)[0][0]
        for train_pairs, _, rows in training.folds
    ]
    return FitResult(fit_pairs(training.pairs), np.concatenate(out_of_fold))


def _integrate_one_year(operator: Array, covariance: Array) -> tuple[Array, Array]:
    """Return the one-year propagator and noise covariance of dz/dt = z B + noise, with B = `operator`.

    The second-order Runge-Kutta steps are linear and the noise is Gaussian, so they are composed once here
    instead of for each member.
    """
    forcing = -(operator.T @ covariance + covariance @ operator)  # the fluctuation-dissipation relation
    root = _compute_matrix_root(forcing)
    positive = root.T @ root
    positive *= max(np.trace(forcing), 0) / (np.trace(positive) or 1)  # preserve the total variance
    identity, increment = np.eye(len(operator)), operator / _STEPS_PER_YEAR
    step, noise_step = identity + increment + increment @ increment / 2, identity + increment / 2
    noise = np.zeros_like(operator)
    for _ in range(_STEPS_PER_YEAR):
        noise = step.T @ noise @ step + noise_step.T @ positive @ noise_step / _STEPS_PER_YEAR
    return np.linalg.matrix_power(step, _STEPS_PER_YEAR), noise


def _compute_matrix_root(covariance: Array) -> Array:
    """Return R with R.T @ R equal to `covariance`, after clipping negative eigenvalues."""
    variances, axes = np.linalg.eigh(covariance)
    return (axes * np.sqrt(np.maximum(variances, 0))).T
