"""The fitted emulator, and the fitter that builds it from an annual dataset."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from threadpoolctl import threadpool_limits

from coupler.plugins.emulators.anomalies import AnomalyScaler
from coupler.plugins.emulators.dataset import AnnualDataset, GridCells
from coupler.plugins.emulators.forecaster import Forecaster
from coupler.plugins.emulators.models import get_model
from coupler.plugins.emulators.training import TrainingData
from coupler.plugins.emulators.warning import warn_user
from seamline.errors import SetupError
from seamline.fields import Array

_DEFAULT_LATENT, _MAX_LATENT = 16, 100
_MIN_PAIR_COUNT = 20
_INITIAL_STATE_YEARS = 30  # longer than the memory of any model
_MIN_THREADED_SIZE = 2**25  # array elements; below this, BLAS threads only add overhead
_MIN_COVERAGE = 0.9  # fraction of the cells that a pretraining dataset must cover


@dataclass(frozen=True, eq=False)
class InitialState:
    """The last years of each member that reaches the final year of a dataset."""

    state: Array  # (years, members, cells)
    year: int  # of the last row of `state`

    @classmethod
    def from_dataset(cls, dataset: AnnualDataset) -> Self:
        """Take the initial state from a dataset whose values are already standardised."""
        year = int(dataset.years.max())
        latest = [rows for rows in dataset.segments if dataset.years[rows.stop - 1] == year]
        length = min(_INITIAL_STATE_YEARS, *(rows.stop - rows.start for rows in latest))
        state = dataset.select_segments([slice(rows.stop - length, rows.stop) for rows in latest]).values
        return cls(state.reshape(len(latest), length, -1).swapaxes(0, 1), year)


@dataclass(frozen=True, eq=False)
class Emulator:
    """A fitted model, with everything that a forecast needs."""

    model: str
    variable: str
    calendar: str
    cells: GridCells
    scaler: AnomalyScaler
    forecaster: Forecaster
    errors: Array  # (samples, cells): out-of-fold one-year errors of the state, with zero mean
    default_noise: str  # a key of ensembles.NOISES
    initial_state: InitialState  # the end of the training data


@dataclass(frozen=True, eq=False)
class Fitter:
    """Standardised training data, shared by any number of model fits."""

    dataset: AnnualDataset  # its values are the standardised state
    scaler: AnomalyScaler
    training: TrainingData

    @classmethod
    def from_dataset(
        cls,
        dataset: AnnualDataset,
        detrend: int,
        latent: int | None,
        seed: int,
        pretraining_data: Sequence[AnnualDataset] = (),
        overwrite: bool = False,
    ) -> Self:
        """Standardise and split into folds. With `overwrite`, reuse the memory of `dataset.values`."""
        require_pairs(
            dataset, get_min_pair_count(latent), f"Fitting with latent={latent}" if latent else "An emulator"
        )
        if latent is None:
            latent = min(_DEFAULT_LATENT, len(dataset.pair_indices) // 2)
            if latent < _DEFAULT_LATENT:
                warn_user(
                    f"{dataset.name} is short, so models have {latent} latent variables instead of {_DEFAULT_LATENT}."
                )
        latent = min(latent, len(dataset.cells.flat_indices))
        scaler, state = AnomalyScaler.fit(dataset, detrend, overwrite)
        training = TrainingData.from_state(state, dataset.segment_lengths, dataset.cells, latent, seed)
        if pretraining_data:
            regridded = [regrid_nearest(source, dataset.cells) for source in pretraining_data]
            segment_lengths = np.concatenate([source.segment_lengths for source in regridded])
            states = np.concatenate(
                [AnomalyScaler.fit(source, detrend, overwrite=True)[1] for source in regridded]
            )
            training = replace(
                training,
                pretraining_data=TrainingData.from_state(
                    states, segment_lengths, dataset.cells, latent, seed
                ),
            )
        return cls(replace(dataset, values=state), scaler, training)

    def fit(self, name: str) -> Emulator:
        model, dataset = get_model(name, self.training.pretraining_data is not None), self.dataset
        with threadpool_limits(1 if dataset.values.size < _MIN_THREADED_SIZE else None, "blas"):
            (forecaster, out_of_fold), errors = model.fit(self.training)
        errors -= out_of_fold
        errors -= errors.mean(axis=0)  # so that free runs do not drift
        return Emulator(
            model=name,
            variable=dataset.variable,
            calendar=dataset.calendar,
            cells=dataset.cells,
            scaler=self.scaler,
            forecaster=forecaster,
            errors=errors,
            default_noise=model.default_noise,
            initial_state=InitialState.from_dataset(dataset),
        )


def get_min_pair_count(latent: int | None) -> int:
    if latent is not None and not 1 <= latent <= _MAX_LATENT:
        raise SetupError(f"latent={latent} is out of range.", f"Use 1 to {_MAX_LATENT}.")
    return max(_MIN_PAIR_COUNT, 2 * (latent or 0))


def require_pairs(dataset: AnnualDataset, min_pair_count: int, purpose: str) -> None:
    if (pair_count := len(dataset.pair_indices)) < min_pair_count:
        latent_hint = f", or use --latent {pair_count // 2}" if pair_count >= _MIN_PAIR_COUNT else ""
        raise SetupError(
            f"{dataset.name} is too short (complete years: {len(dataset.years)}; pairs of consecutive years: "
            f"{pair_count}). {purpose} needs {min_pair_count} pairs.",
            f"Use at least {min_pair_count + 1} years of one member, or more members{latent_hint}.",
        )


def regrid_nearest(source: AnnualDataset, cells: GridCells) -> AnnualDataset:
    """Regrid pretraining data to `cells` by nearest neighbour."""
    from scipy.spatial import KDTree

    require_pairs(source, _MIN_PAIR_COUNT, "Pretraining")
    tree = KDTree(source.cells.points)
    distance, nearest = tree.query(cells.points)
    spacing = tree.query(source.cells.points, k=[min(5, tree.n)])[0].max()
    if (coverage := np.mean(distance <= spacing)) < _MIN_COVERAGE:
        raise SetupError(
            f"{source.name} covers only {coverage:.0%} of the cells to emulate.",
            "Pretrain on models that cover the same region.",
        )
    return replace(source, cells=cells, values=source.values.take(nearest, axis=1))
