"""The common form of all fitted models: a sum of latent models, plus a local autoregressive term."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from coupler.plugins.emulators.dynamics import Dynamics
from seamline.fields import Array

HiddenStates = list[Array | None]  # one per component, with members along the first axis


@dataclass(frozen=True, eq=False)
class LatentModel:
    """Maps the state to latent variables, those to features, and the features to next year's state."""

    encoder: Array
    readout: Array
    dynamics: Dynamics | None = None
    encoder_bias: Array | None = None  # added to the latent variables
    input_cells: Array | None = None  # None: all cells
    output_cells: Array | None = None  # None: all cells

    def add_to(self, forecast: Array, state: Array, hidden_state: Array | None) -> Array | None:
        features = _apply_matrix(
            state if self.input_cells is None else state.take(self.input_cells, axis=-1), self.encoder
        )
        if self.encoder_bias is not None:
            features += self.encoder_bias
        if self.dynamics:
            features, hidden_state = self.dynamics.run(features, hidden_state)
        forecast[..., slice(None) if self.output_cells is None else self.output_cells] += _apply_matrix(
            features, self.readout
        )
        return hidden_state


@dataclass(frozen=True, eq=False)
class Forecaster:
    components: tuple[LatentModel, ...] = ()
    local_coefficient: Array | None = None  # (cells,): multiplies the state of the same cell
    offset: Array | None = None
    noise: Array | None = None  # LIM only: fields to multiply by standard normal variates

    def run(self, state: Array, hidden_state: HiddenStates | None) -> tuple[Array, HiddenStates]:
        """Forecast the next year from each year of `state`, shape (years, members, cells)."""
        forecast = np.zeros_like(state) if self.local_coefficient is None else state * self.local_coefficient
        if self.offset is not None:
            forecast += self.offset
        previous_states = hidden_state or [None] * len(self.components)
        return forecast, [
            component.add_to(forecast, state, component_state)
            for component, component_state in zip(self.components, previous_states, strict=True)
        ]


class FitResult(NamedTuple):
    forecaster: Forecaster
    out_of_fold: Array  # cross-validated forecasts of the years after `training.sampled_pairs`


def combine_fits(fits: Sequence[FitResult], weights: Sequence[float]) -> FitResult:
    """Return the weighted sum of closed-form `fits`, which have no offset."""
    components: list[LatentModel] = []
    out_of_fold = np.zeros_like(fits[0].out_of_fold)
    local_coefficient = np.zeros_like(out_of_fold[0])
    for (forecaster, forecasts), weight in zip(fits, weights, strict=True):
        if weight:
            components += [
                replace(component, readout=weight * component.readout) for component in forecaster.components
            ]
            local_coefficient += (
                0 if forecaster.local_coefficient is None else weight * forecaster.local_coefficient
            )
            out_of_fold += weight * forecasts
    return FitResult(Forecaster(tuple(components), local_coefficient), out_of_fold)


def _apply_matrix(values: Array, matrix: Array) -> Array:
    """Multiply as one 2-D product; `@` on 3-D `values` would call BLAS once per year."""
    return (values.reshape(-1, values.shape[-1]) @ matrix).reshape(*values.shape[:-1], -1)
