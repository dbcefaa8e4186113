"""Closed-form reductions of the state to latent variables."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from coupler.plugins.emulators.eofs import compute_leading_eigenvectors, compute_signs
from coupler.plugins.emulators.ridge import Ridge
from coupler.plugins.emulators.training import TrainingData
from seamline.fields import Array

_PENALTIES = 10 ** np.arange(-2, 2.1, 0.5)  # times the mean squared norm of the state


@dataclass(frozen=True, eq=False)
class LatentProjection:
    """A linear projection onto latent variables.

    latents = state @ encoder + encoder_bias
    state ≈ latents @ decoder
    next state ≈ latents @ forecast_decoder + offset
    """

    series: Array  # (rows, latent): the latent variables of every training row
    encoder: Array
    decoder: Array
    forecast_decoder: Array | None = None
    encoder_bias: Array | None = None
    offset: Array | None = None


Reduction = Callable[[TrainingData, Array], LatentProjection]  # fitted to the given pair indices only


def fit_eof_projection(training: TrainingData, pairs: Array) -> LatentProjection:
    patterns, series = training.get_basis(2 * training.latent)
    fitted_series = series[np.union1d(pairs, pairs + 1)]
    axes = compute_leading_eigenvectors(fitted_series.T @ fitted_series, training.latent)
    axes *= compute_signs(patterns @ axes)
    encoder = patterns @ axes
    return LatentProjection(series @ axes, encoder, encoder.T)


def fit_ridge_autoencoder(training: TrainingData, pairs: Array) -> LatentProjection:
    """Fit a linear autoencoder of this year and the next, as a reduced-rank ridge regression."""
    patterns, series = training.get_basis(8 * training.latent)
    key = ("autoencoder", training.latent, len(training.folds))
    penalty = training.get_cached(key, lambda: _select_autoencoder_penalty(training, series))
    encoder, decoders = _AutoencoderPath(training, series, pairs).solve(penalty)
    sign = compute_signs(patterns @ encoder)
    encoder, (decoder, forecast_decoder) = encoder * sign, np.split(decoders * sign[:, None], 2, axis=1)
    return LatentProjection(
        series @ encoder, patterns @ encoder, decoder @ patterns.T, forecast_decoder @ patterns.T
    )


def _select_autoencoder_penalty(training: TrainingData, series: Array) -> float:
    errors = np.zeros(len(_PENALTIES))
    for train_pairs, validation_pairs, _ in training.folds:
        autoencoders = _AutoencoderPath(training, series, train_pairs)
        for index, penalty in enumerate(_PENALTIES):
            encoder, decoders = autoencoders.solve(penalty)
            forecast_decoder = decoders[:, series.shape[1] :]
            errors[index] += np.square(
                series[validation_pairs] @ encoder @ forecast_decoder - series[validation_pairs + 1]
            ).sum(dtype=float)
    return float(_PENALTIES[errors.argmin()])


class _AutoencoderPath:
    """The autoencoders of `pairs` for all penalties, in the coordinates of the training basis."""

    def __init__(self, training: TrainingData, series: Array, pairs: Array) -> None:
        squares = training.get_cached(
            "squares", lambda: np.einsum("ij,ij->i", training.state, training.state)
        )
        self.penalty_scale = squares[pairs].mean()
        self.latent = training.latent
        self.ridge = Ridge(series, pairs)
        self.cross = self.ridge.eigenvectors.T @ (
            series[pairs].T @ np.hstack([series[pairs], series[pairs + 1]])
        )
        self.gram = self.cross @ self.cross.T

    def solve(self, penalty: float) -> tuple[Array, Array]:
        """Return the encoder, and the decoders of both years concatenated by column."""
        shrinkage = 1 / (self.ridge.eigenvalues + penalty * self.penalty_scale)
        # The fitted values are U diag(gain) cross, with U orthonormal: a small eigenproblem gives their SVD.
        gain = np.sqrt(self.ridge.eigenvalues) * shrinkage
        left = compute_leading_eigenvectors(self.gram * np.outer(gain, gain), self.latent)
        decoders = (left.T * gain) @ self.cross
        decoders /= np.linalg.norm(decoders, axis=1, keepdims=True)
        encoder = (self.ridge.eigenvectors * shrinkage) @ (self.cross @ decoders.T)
        return encoder.astype(np.float32), decoders.astype(np.float32)
