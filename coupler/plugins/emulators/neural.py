"""Models trained by gradient descent, as in the emulator paper. They need torch.

They are fitted to `training.pairs`, with early stopping on the last fold. With pretraining data they are
first trained on those, and then fine-tuned.
"""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from coupler.plugins.emulators.dynamics import HIDDEN_SIZE, Gru, build_gru_windows, run_over_segments
from coupler.plugins.emulators.forecaster import FitResult, Forecaster, LatentModel
from coupler.plugins.emulators.reductions import LatentProjection, Reduction
from coupler.plugins.emulators.training import TrainingData
from seamline.fields import Array

_LEARNING_RATE = 1e-3
_BATCH_SIZE = 500
_MAX_EPOCHS = 200
_DECAY_AFTER_EPOCHS, _STOP_AFTER_EPOCHS = 5, 10  # epochs without a lower validation loss
_DROPOUT = 0.2


class Autoencoder(nn.Module):
    def __init__(self, cell_count: int, latent: int) -> None:
        super().__init__()
        self.encoder, self.decoder = (
            _build_linear_layer(cell_count, latent),
            _build_linear_layer(latent, 2 * cell_count),
        )

    def compute_loss(self, state: Tensor, pairs: Tensor) -> Tensor:
        year_pairs = state[torch.stack([pairs, pairs + 1], dim=1)]
        return nn.functional.mse_loss(self.decoder(self.encoder(year_pairs[:, 0])), year_pairs.flatten(1))

    def to_projection(self, state: Array) -> LatentProjection:
        encoder, encoder_bias = _to_arrays(self.encoder)
        decoders, offsets = _to_arrays(self.decoder)
        decoder, forecast_decoder = np.split(decoders, 2, axis=1)
        return LatentProjection(
            state @ encoder + encoder_bias,
            encoder,
            decoder,
            forecast_decoder,
            encoder_bias,
            np.split(offsets, 2)[1],
        )


class _GruNetwork(nn.Module):
    def __init__(self, cell_count: int, latent: int) -> None:
        super().__init__()
        self.gru = nn.GRU(latent, HIDDEN_SIZE, batch_first=True)
        self.dropout, self.readout = nn.Dropout(_DROPOUT), _build_linear_layer(HIDDEN_SIZE, cell_count)

    def forward(self, windows: Tensor) -> Tensor:
        return self.readout(self.dropout(self.gru(windows)[1][0]))


def fit_autoencoder(training: TrainingData, _: Array) -> LatentProjection:
    return _train_autoencoder(training).to_projection(training.state)


def fit_gru(training: TrainingData, reduction: Reduction) -> FitResult:
    projection = reduction(training, training.pairs)
    with torch.random.fork_rng():
        torch.manual_seed(training.seed)
        network = _GruNetwork(*projection.encoder.shape)
        scale = projection.series[training.pairs].std()
        if pretraining_data := training.pretraining_data:
            _train_gru(
                network, pretraining_data, reduction(pretraining_data, pretraining_data.pairs).series / scale
            )
        windows = _train_gru(network, training, projection.series / scale)
    with torch.no_grad():
        out_of_fold = network(windows[training.sampled_pairs]).numpy()
    gru = Gru(**{name: weights.numpy() for name, weights in network.gru.state_dict().items()})
    readout, offset = _to_arrays(network.readout)
    component = LatentModel(
        projection.encoder,
        readout,
        replace(gru, weight_ih_l0=gru.weight_ih_l0 / scale),
        projection.encoder_bias,
    )
    return FitResult(Forecaster((component,), offset=offset), out_of_fold)


def _train_autoencoder(training: TrainingData) -> Autoencoder:
    def train() -> Autoencoder:
        with torch.random.fork_rng():
            torch.manual_seed(training.seed)
            if training.pretraining_data:
                network = deepcopy(_train_autoencoder(training.pretraining_data))
            else:
                network = Autoencoder(training.state.shape[1], training.latent)
            state = torch.from_numpy(training.state)
            train_network(network, lambda pairs: network.compute_loss(state, pairs), training)
        return network

    return training.get_cached(("adam", training.latent, training.pretraining_data), train)


def _train_gru(network: _GruNetwork, training: TrainingData, series: Array) -> Tensor:
    windows = torch.from_numpy(run_over_segments(build_gru_windows, series, training.segment_lengths))
    state = torch.from_numpy(training.state)
    train_network(
        network, lambda pairs: nn.functional.mse_loss(network(windows[pairs]), state[pairs + 1]), training
    )
    return windows


def train_network(
    network: nn.Module, compute_loss: Callable[[Tensor], Tensor], training: TrainingData
) -> None:
    """Train with Adam, and restore the weights with the lowest loss on the last fold."""
    train_pairs, validation_pairs = (
        torch.from_numpy(training.folds[-1].train_pairs),
        torch.from_numpy(training.folds[-1].validation_pairs),
    )
    optimiser = torch.optim.Adam(network.parameters(), _LEARNING_RATE, fused=True)
    best_error, best_weights, stalled_epochs = np.inf, network.state_dict(), 0
    for _ in range(_MAX_EPOCHS):
        network.train()
        for batch in train_pairs[torch.randperm(len(train_pairs))].split(_BATCH_SIZE):
            optimiser.zero_grad()
            compute_loss(batch).backward()
            optimiser.step()
        network.eval()
        with torch.no_grad():
            error = sum(
                compute_loss(batch).item() * len(batch) for batch in validation_pairs.split(_BATCH_SIZE)
            )
        stalled_epochs += 1
        if error < best_error:
            best_error, best_weights, stalled_epochs = error, deepcopy(network.state_dict()), 0
        if stalled_epochs == _DECAY_AFTER_EPOCHS:
            optimiser.param_groups[0]["lr"] /= 10
        if stalled_epochs == _STOP_AFTER_EPOCHS:
            break
    network.load_state_dict(best_weights)


def _build_linear_layer(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.xavier_uniform_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def _to_arrays(layer: nn.Linear) -> tuple[Array, Array]:
    return layer.weight.detach().numpy().T, layer.bias.detach().numpy()
