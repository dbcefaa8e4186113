"""Weighted combinations of models: `blend`, the default, and `aercn_ar1`."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from coupler.plugins.emulators import predictors
from coupler.plugins.emulators.dynamics import LagFeatures, run_over_segments
from coupler.plugins.emulators.eofs import Eofs, compute_leading_eofs
from coupler.plugins.emulators.forecaster import FitResult, Forecaster, LatentModel, combine_fits
from coupler.plugins.emulators.reductions import Reduction
from coupler.plugins.emulators.ridge import PENALTIES, Ridge
from coupler.plugins.emulators.training import TrainingData
from seamline.fields import Array

# Chosen by cross-validation on the training years of PCM and IPSL. Skill is insensitive near these values.
_GLOBAL_MODES = 64
_TROPICAL_WIDTH = 0.3  # Gaussian widths, in Earth radii
_PATCH_INPUT_WIDTH = 0.39
_PATCH_OUTPUT_WIDTH = 0.45
_PATCH_COUNT = 24
_PATCH_MODES = 48
_ANISOTROPY = 2  # ratio of zonal to meridional correlation length
_WEIGHT_CUTOFF = 0.03  # fraction of a window's maximum weight


class _Window(NamedTuple):
    """A spatial window that is regressed on its own EOFs."""

    eofs: Eofs  # the patterns include the window's weights
    input_cells: Array | None = None
    output_cells: Array | None = None
    output_weight: Array | float = 1.0  # weight of this window's forecast in each output cell


def fit_reservoir_and_ar1(training: TrainingData, reduction: Reduction) -> FitResult:
    fits = [
        predictors.fit_reservoir(training, reduction, predict_field=True),
        predictors.fit_local_ar1(training, reduction),
    ]
    return combine_fits(fits, [0.5, 0.5])


def fit_blend(training: TrainingData, reduction: Reduction) -> FitResult:
    """Combine six forecasts with the non-negative weights that minimise the out-of-fold error."""
    patterns, series = training.get_basis(8 * training.latent)
    globe = _Window(Eofs(patterns[:, :_GLOBAL_MODES], series[:, :_GLOBAL_MODES]))
    tropics = _Window(*_compute_windowed_eofs(training, (training.cells.points[:, 2] / _TROPICAL_WIDTH) ** 2))
    fits = [
        predictors.fit_persistence(training, reduction),
        predictors.fit_local_ar1(training, reduction),
        predictors.fit_reservoir(training, reduction, predict_field=True),
        _fit_windows(training, [globe], LagFeatures()),
        _fit_windows(training, [tropics], LagFeatures()),
        _fit_windows(training, list(_iter_patches(training)), None),
    ]
    maps = [*(fit.out_of_fold for fit in fits), training.state[training.sampled_pairs + 1]]
    gram = np.array([[np.einsum("ij,ij->i", a, b).sum(dtype=float) for a in maps] for b in maps])
    # The Cholesky factor is an equivalent least-squares problem of seven rows. The ridge term prevents a
    # large weight on a forecast that is only rounding error.
    factor = np.linalg.cholesky(gram + 1e-7 * gram[-1, -1] * np.eye(len(gram)), upper=True)
    return combine_fits(fits, nnls(factor[:, :-1], factor[:, -1])[0].tolist())


def _fit_windows(training: TrainingData, windows: list[_Window], dynamics: LagFeatures | None) -> FitResult:
    """Fit a ridge regression on the principal components of each window, with one shared penalty."""
    windows = [window for window in windows if window.eofs.series.size]  # a constant field has no EOF
    features = [window.eofs.series for window in windows]
    if dynamics:
        features = [run_over_segments(dynamics.run, series, training.segment_lengths) for series in features]
    errors = np.zeros(len(PENALTIES))
    for window, inputs in zip(windows, features, strict=True):
        targets = (
            window.eofs.series
            if window.output_cells is not None
            else training.get_basis(8 * training.latent).series
        )
        errors += sum(
            Ridge(inputs, train_pairs).compute_errors(targets, validation_pairs)
            for train_pairs, validation_pairs, _ in training.folds
        )
    penalty = PENALTIES[errors.argmin()]

    components, out_of_fold = [], np.zeros((len(training.sampled_pairs), training.state.shape[1]), np.float32)
    for (eofs, input_cells, output_cells, output_weight), inputs in zip(windows, features, strict=True):
        targets = training.state if output_cells is None else training.state.take(output_cells, axis=1)
        forecasts = [
            Ridge(inputs, train_pairs).predict(targets, penalty, rows)
            for train_pairs, _, rows in training.folds
        ]
        out_of_fold[:, slice(None) if output_cells is None else output_cells] += (
            output_weight * np.concatenate(forecasts)
        )
        readout = output_weight * Ridge(inputs, training.pairs).compute_readout(targets, penalty)
        components.append(
            LatentModel(eofs.patterns, readout, dynamics, input_cells=input_cells, output_cells=output_cells)
        )
    return FitResult(Forecaster(tuple(components)), out_of_fold)


def _iter_patches(training: TrainingData) -> Iterator[_Window]:
    """Yield overlapping windows centred on a Fibonacci lattice. Output weights sum to 1 in each cell."""
    lattice_index = np.arange(_PATCH_COUNT) + 0.5
    sin_lat, lon = 1 - 2 * lattice_index / _PATCH_COUNT, np.pi * (1 + np.sqrt(5)) * lattice_index
    radius = np.sqrt(1 - sin_lat**2)
    centres = np.column_stack([radius * np.cos(lon), radius * np.sin(lon), sin_lat])
    squared_distances = np.square((training.cells.points - centres[:, None]) * [1, 1, _ANISOTROPY]).sum(
        axis=-1
    )
    output_weights = _compute_gaussian(
        (squared_distances - squared_distances.min(axis=0)) / _PATCH_OUTPUT_WIDTH**2
    )
    output_weights /= output_weights.sum(axis=0)
    for squared_distance, output_weight in zip(squared_distances, output_weights, strict=True):
        if len(output_cells := np.flatnonzero(output_weight)):
            eofs, input_cells = _compute_windowed_eofs(
                training, squared_distance / _PATCH_INPUT_WIDTH**2, _PATCH_MODES
            )
            yield _Window(eofs, input_cells, output_cells, output_weight[output_cells])


def _compute_windowed_eofs(
    training: TrainingData, squared_distances: Array, modes: int = _GLOBAL_MODES
) -> tuple[Eofs, Array]:
    """Return the EOFs under a Gaussian window, and the indices of the cells in the window.

    `squared_distances` are from the window's centre, in units of its width, shape (cells,).
    """
    weight = np.sqrt(_compute_gaussian(squared_distances - squared_distances.min()))
    input_cells = np.flatnonzero(weight)
    windowed_state = training.state.take(input_cells, axis=1)
    windowed_state *= weight[input_cells]
    patterns, series = compute_leading_eofs(windowed_state, modes)
    return Eofs(patterns * weight[input_cells, None], series), input_cells


def _compute_gaussian(squared_distances: Array) -> Array:
    weight = np.exp(-squared_distances / 2).astype(np.float32)
    return weight * (weight > _WEIGHT_CUTOFF)
