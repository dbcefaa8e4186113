"""The standardised training data and their cross-validation folds."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from coupler.plugins.emulators.dataset import GridCells, get_pair_indices
from coupler.plugins.emulators.eofs import MAX_EXACT_EOF_SIZE, Eofs, compute_leading_eofs
from seamline.fields import Array

FOLD_COUNT = 5
_ERROR_SAMPLES_PER_FOLD = 100  # 500 error fields estimate the spread to 3 %
_EXACT_MODE_COUNT = 256


class Fold(NamedTuple):
    """A cross-validation fold. A pair of consecutive years is identified by the row of its first year."""

    train_pairs: Array
    validation_pairs: Array
    sampled_pairs: Array  # the validation pairs whose error fields are stored


@dataclass(frozen=True, eq=False)
class TrainingData:
    state: Array  # (rows, cells)
    segment_lengths: Array
    cells: GridCells
    pairs: Array  # the pair indices of the final fit
    folds: list[Fold]
    latent: int
    seed: int
    pretraining_data: TrainingData | None = None  # other climate models, regridded to `cells`
    _cache: dict[Hashable, Any] = field(default_factory=dict)

    @classmethod
    def from_state(
        cls, state: Array, segment_lengths: Array, cells: GridCells, latent: int, seed: int
    ) -> Self:
        pairs = get_pair_indices(segment_lengths)
        folds = [
            Fold(
                np.setdiff1d(pairs, validation_pairs),
                validation_pairs,
                validation_pairs[:: -(-len(validation_pairs) // _ERROR_SAMPLES_PER_FOLD)],
            )
            for validation_pairs in np.array_split(pairs, FOLD_COUNT)
        ]
        return cls(state, segment_lengths, cells, pairs, folds, latent, seed)

    def with_last_fold_only(self) -> Self:
        """Reserve the last fold for validation, for models that are too costly to refit."""
        return replace(self, pairs=self.folds[-1].train_pairs, folds=self.folds[-1:])

    def with_latent(self, latent: int) -> Self:
        return replace(
            self,
            latent=latent,
            pretraining_data=self.pretraining_data and self.pretraining_data.with_latent(latent),
        )

    @property
    def sampled_pairs(self) -> Array:
        return np.concatenate([fold.sampled_pairs for fold in self.folds])

    def get_cached[Result](self, key: Hashable, compute: Callable[[], Result]) -> Result:
        """Memoise `compute()` under `key`, across all models fitted to these data."""
        if key not in self._cache:
            self._cache[key] = compute()
        return self._cache[key]

    def get_basis(self, modes: int) -> Eofs:
        """Return the EOF basis in which reductions are refitted, at a cost independent of the cell count.

        Up to 256 years the basis is complete. A long record is truncated to `modes` EOFs.
        """
        if min(self.state.shape) <= MAX_EXACT_EOF_SIZE:
            modes = max(modes, _EXACT_MODE_COUNT)
        return self.get_cached(("basis", modes), lambda: compute_leading_eofs(self.state, modes))
