"""Recurrent feature maps of the latent variables.

`run` takes latent variables of shape (years, members, latent) and the hidden state (members, ...) from the
previous call, or None at the start of a segment. It returns features of shape (years, members, features)
and the new hidden state.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np

from coupler.plugins.emulators.dataset import get_segment_slices
from seamline.extras import require_package
from seamline.fields import Array

HIDDEN_SIZE = 200
_SPECTRAL_RADIUS = 0.3
_INPUT_RANGE = 0.3
GRU_YEARS = 15
_GRU_BATCH = 1000


class Dynamics(Protocol):
    def run(self, latents: Array, hidden_state: Array | None) -> tuple[Array, Array]: ...


@dataclass(frozen=True, eq=False)
class Reservoir:
    """An echo state network without leak or bias (Jaeger 2001)."""

    input_weights: Array  # (latent, units)
    recurrent_weights: Array  # (units, units)
    linear: bool

    @classmethod
    def draw(cls, latent: int, seed: int, linear: bool = False, recurrent: bool = True) -> Self:
        """Draw random weights, scaled for a first latent variable of unit variance."""
        rng = np.random.default_rng(seed)
        recurrent_weights = rng.standard_normal((HIDDEN_SIZE, HIDDEN_SIZE), np.float32)
        recurrent_weights *= (
            _SPECTRAL_RADIUS / abs(np.linalg.eigvals(recurrent_weights)).max() if recurrent else 0
        )
        input_weights = rng.uniform(-_INPUT_RANGE, _INPUT_RANGE, (latent, HIDDEN_SIZE)).astype(np.float32)
        return cls(input_weights, recurrent_weights, linear)

    def scale_to(self, series: Array) -> Self:
        """Return a copy with input weights scaled to `series`, shape (rows, latent)."""
        return type(self)(
            self.input_weights[: series.shape[1]] / series[:, 0].std(), self.recurrent_weights, self.linear
        )

    def run(self, latents: Array, hidden_state: Array | None) -> tuple[Array, Array]:
        states = (latents.reshape(-1, latents.shape[-1]) @ self.input_weights).reshape(*latents.shape[:2], -1)
        hidden_state = np.zeros_like(states[0]) if hidden_state is None else hidden_state
        for state in states:
            state += hidden_state @ self.recurrent_weights
            hidden_state = state if self.linear else np.tanh(state, out=state)
        return states, hidden_state


@dataclass(frozen=True, eq=False)
class LagFeatures:
    """The latent variables, their one-year lag, and their exponential moving average over about five years."""

    def run(self, latents: Array, hidden_state: Array | None) -> tuple[Array, Array]:
        previous, mean = (
            np.zeros((2, *latents[0].shape), np.float32)
            if hidden_state is None
            else hidden_state.swapaxes(0, 1)
        )
        features = []
        for current in latents:
            mean = 0.8 * mean + 0.2 * current
            features.append(
                np.hstack([current, 0.6 * previous, mean])
            )  # scaling down raises its ridge penalty
            previous = current
        return np.stack(features), np.stack([previous, mean], axis=1)


@dataclass(frozen=True, eq=False)
class Gru:
    """A gated recurrent unit over the last `GRU_YEARS` years, zero-padded before the start of a segment."""

    weight_ih_l0: Array  # field names match torch's state_dict
    weight_hh_l0: Array
    bias_ih_l0: Array
    bias_hh_l0: Array

    def run(self, latents: Array, hidden_state: Array | None) -> tuple[Array, Array]:
        require_package("torch", "emulate-neural", "An emulator with a GRU")
        import torch

        network = torch.nn.GRU(latents.shape[-1], self.weight_hh_l0.shape[1], batch_first=True)
        network.load_state_dict({name: torch.tensor(weights) for name, weights in vars(self).items()})
        windows, hidden_state = build_gru_windows(latents, hidden_state)
        with torch.no_grad():
            batches = torch.tensor(windows.reshape(-1, *windows.shape[2:])).split(_GRU_BATCH)
            features = torch.cat([network(batch)[1][0] for batch in batches])
        return features.numpy().reshape(*latents.shape[:2], -1), hidden_state


def build_gru_windows(latents: Array, hidden_state: Array | None) -> tuple[Array, Array]:
    """Return the GRU's input, shape (years, members, GRU_YEARS, latent), and the new hidden state."""
    if hidden_state is None:
        hidden_state = np.zeros((latents.shape[1], GRU_YEARS - 1, latents.shape[2]), np.float32)
    padded = np.concatenate([hidden_state.swapaxes(0, 1), latents])
    windows = np.lib.stride_tricks.sliding_window_view(padded, GRU_YEARS, axis=0).swapaxes(2, 3)
    return windows, windows[-1, :, 1:]


def run_over_segments(
    run: Callable[[Array, None], tuple[Array, Any]], rows: Array, segment_lengths: Array
) -> Array:
    """Apply `run` to each segment of `rows` from a zero state. Segments of equal length are batched."""
    results: dict[int, Array] = {}
    segments = get_segment_slices(segment_lengths)
    for length in np.unique(segment_lengths):
        batch_indices = np.flatnonzero(segment_lengths == length).tolist()
        batch, _ = run(np.stack([rows[segments[index]] for index in batch_indices], axis=1), None)
        results.update(zip(batch_indices, batch.swapaxes(0, 1), strict=True))
    return np.concatenate([results[index] for index in sorted(results)])
