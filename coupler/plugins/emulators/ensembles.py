"""Noise models, ensemble forecasts and free runs."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from coupler.plugins.emulators.emulator import Emulator, InitialState
from coupler.plugins.emulators.forecaster import HiddenStates
from seamline.errors import SetupError
from seamline.fields import Array

_INPUT_NOISE_STD = 2.5  # standard deviations, as in the emulator paper
_DIVERGENCE_THRESHOLD = 30  # standard deviations, as a root mean square over cells
_MAX_FORECAST_SIZE = 2**29  # 2 GB of float32


@dataclass(frozen=True, eq=False)
class Noise:
    """Random fields, added each year to the input or to the forecast."""

    maps: Array  # (samples, cells); or (cells,), the standard deviation of spatially independent noise
    on_input: bool = False
    resampled: bool = False  # draw one of the maps, instead of a Gaussian combination of all

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        if self.resampled:
            return self.maps[rng.integers(len(self.maps), size=count)]
        normal = rng.standard_normal((count, len(self.maps)), np.float32)
        return normal * self.maps if self.maps.ndim == 1 else normal @ self.maps

    def compute_variance(self) -> Array:
        return np.square(self.maps).sum(axis=0) / (len(self.maps) if self.resampled else 1)


def _build_latent_noise(emulator: Emulator) -> Noise:
    """Return independent input noise on each latent variable, scaled to its one-year error."""
    components = emulator.forecaster.components
    if len(components) != 1 or emulator.forecaster.local_coefficient is not None:
        raise SetupError(
            f"noise='latent' does not apply: {emulator.model} has no single latent space.",
            "Choose another noise.",
        )
    encoder = components[0].encoder
    return Noise((emulator.errors @ encoder).std(axis=0)[:, None] * np.linalg.pinv(encoder), on_input=True)


def _build_lim_noise(emulator: Emulator) -> Noise:
    if emulator.forecaster.noise is None:
        raise SetupError(
            f"noise='lim' does not apply: {emulator.model} is not a LIM.", "Choose another noise."
        )
    return Noise(emulator.forecaster.noise)


NOISES: dict[str, Callable[[Emulator], Noise]] = {
    "errors": lambda emulator: Noise(emulator.errors, resampled=True),
    "output": lambda emulator: Noise(emulator.errors / len(emulator.errors) ** 0.5),
    "input": lambda emulator: Noise(_INPUT_NOISE_STD * emulator.scaler.area_weight, on_input=True),
    "latent": _build_latent_noise,
    "lim": _build_lim_noise,
    "none": lambda emulator: Noise(np.zeros_like(emulator.errors[:1]), resampled=True),
}


def build_noise(emulator: Emulator, name: str | None) -> Noise:
    if (name := name or emulator.default_noise) not in NOISES:
        raise SetupError(f"noise={name!r} is unknown.", f"Choose from {', '.join(NOISES)}.")
    return NOISES[name](emulator)


def simulate_ensemble(
    emulator: Emulator, initial_state: InitialState, noise: Noise, years: int, members: int, seed: int
) -> Array:
    """Return temperatures in K, shape (members, years, y, x). Members cycle through `initial_state`."""
    grid, scaler = emulator.cells.grid_lon, emulator.scaler
    if min(years, members) < 1:
        raise SetupError(
            f"Cannot forecast with years={years}, members={members}.", "Set both to one or more."
        )
    if years * members * grid.size > _MAX_FORECAST_SIZE:
        raise SetupError(
            f"years={years} and members={members} on {grid.size} cells need more than 2 GB.",
            f"Keep years times members within {_MAX_FORECAST_SIZE // grid.size}; use other seeds for more members.",
        )
    trend = scaler.evaluate_trend(initial_state.year + 1 + np.arange(years))
    history, rng = initial_state.state, np.random.default_rng(seed)
    source_members = np.arange(members) % history.shape[1]
    hidden_state = emulator.forecaster.run(history[:-1], None)[1] if len(history) > 1 else None
    state, hidden_state = history[-1, source_members], _select_members(hidden_state, source_members)
    temperatures = np.empty((members, years, *grid.shape), np.float32)
    for year in range(years):
        state, hidden_state = _step(emulator, state, hidden_state, noise, rng)
        if not np.square(state).mean() < _DIVERGENCE_THRESHOLD**2 * np.square(scaler.area_weight).mean():
            raise SetupError(
                f"The model {emulator.model} diverges after {year + 1} years.",
                "Fit it with --detrend if its training data have a trend, or choose another model.",
            )
        temperatures[:, year] = emulator.cells.to_grid(trend[year] + state * scaler.kelvin_per_unit)
    return temperatures


def simulate_hindcast_ensembles(
    emulator: Emulator,
    segments: list[Array],
    forecasts: Array,
    noise: Noise,
    index_weights: Array,
    members: int,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """Draw one-year ensembles around `forecasts`, which has a row per year pair of `segments`.

    Returns:
        The indices, shape (forecasts, members, indices), under `index_weights` of shape (cells, indices);
        and the time-mean ensemble variance of the state, shape (cells,).
    """
    if not noise.on_input:  # indices are linear in the field, so project the noise instead of each member
        draws = replace(noise, maps=noise.maps @ index_weights).draw(rng, len(forecasts) * members)
        means = (forecasts @ index_weights)[:, None]
        return means + draws.reshape(len(forecasts), members, -1), noise.compute_variance()
    ensembles, variance, first_member = [], np.zeros(len(index_weights)), np.zeros(members, int)
    for segment in segments:
        hidden_state = None
        for state in segment[:-1, None]:
            ensemble, _ = _step(
                emulator, state[first_member], _select_members(hidden_state, first_member), noise, rng
            )
            ensembles.append(ensemble @ index_weights)
            variance += ensemble.var(axis=0, ddof=1)
            _, hidden_state = emulator.forecaster.run(state[None], hidden_state)
    return np.array(ensembles), variance / len(ensembles)


def _step(
    emulator: Emulator,
    state: Array,
    hidden_state: HiddenStates | None,
    noise: Noise,
    rng: np.random.Generator,
) -> tuple[Array, HiddenStates]:
    draw = noise.draw(rng, len(state))
    inputs = state + draw if noise.on_input else state
    (forecast,), hidden_state = emulator.forecaster.run(inputs[None], hidden_state)
    return forecast if noise.on_input else forecast + draw, hidden_state


def _select_members(hidden_state: HiddenStates | None, members: Array) -> HiddenStates | None:
    return hidden_state and [None if state is None else state[members] for state in hidden_state]
