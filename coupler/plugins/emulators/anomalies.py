"""Conversion between temperature in K and the model state: a standardised, area-weighted anomaly."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.polynomial.legendre import legvander

from coupler.plugins.emulators.dataset import AnnualDataset
from seamline.errors import SetupError
from seamline.fields import Array

MAX_DEGREE = 5
# Keeps a cell with almost no training variance, such as SST under ice, from dominating once the ice melts.
_MIN_RELATIVE_STD = 0.02  # fraction of the mean standard deviation over cells
_MIN_RELATIVE_AREA = 1e-4  # fraction of the largest cell; a row of cells at the pole has zero area
_MAX_MEAN_OFFSET = 50  # K, between any input and the training climatology
_BLOCK_SIZE = 2**20  # array elements per block, to stay in cache


@dataclass(frozen=True, eq=False)
class AnomalyScaler:
    """The polynomial trend and the scale of each cell, estimated from the training years only."""

    first_year: int
    last_year: int
    trend: Array  # (degree + 1, cells): Legendre coefficients over the training years, in K
    residual_std: Array  # (cells,): after detrending, in K
    area_weight: Array  # (cells,): square root of the relative area

    @classmethod
    def fit(cls, dataset: AnnualDataset, degree: int, overwrite: bool = False) -> tuple[Self, Array]:
        """Return the scaler and the state of `dataset`. With `overwrite`, reuse `dataset.values`."""
        if not 0 <= degree <= MAX_DEGREE:
            raise SetupError(f"detrend={degree} is out of range.", f"Use 0 to {MAX_DEGREE}.")
        first_year, last_year = int(dataset.years.min()), int(dataset.years.max())
        basis = _build_legendre_basis(dataset.years, first_year, last_year, degree)
        first_row = dataset.values[0].copy()  # subtracting it makes constant cells exactly zero
        state = np.subtract(dataset.values, first_row, out=dataset.values if overwrite else None)
        trend = np.linalg.pinv(basis).astype(np.float32) @ state
        squares = np.zeros(state.shape[1])
        for rows in _split_rows(state):
            state[rows] -= np.dot(basis[rows], trend)
            squares += np.einsum("ij,ij->j", state[rows], state[rows])
        residual_std = np.sqrt(squares / len(state)).astype(np.float32)
        if not residual_std.any():
            raise SetupError(
                f"{dataset.name} is the same in every year.", "Use data with interannual variability."
            )
        trend[0] += first_row
        area = np.maximum(dataset.cells.area / dataset.cells.area.max(), _MIN_RELATIVE_AREA)
        floor = _MIN_RELATIVE_STD * residual_std.mean()
        scaler = cls(
            first_year, last_year, trend, np.maximum(residual_std, floor), np.sqrt(area, dtype=np.float32)
        )
        state /= scaler.kelvin_per_unit
        return scaler, state

    @property
    def kelvin_per_unit(self) -> Array:
        """Kelvin per unit of state, shape (cells,)."""
        return self.residual_std / self.area_weight

    def evaluate_trend(self, years: Array) -> Array:
        """Return the trend in K, shape (years, cells)."""
        degree, span = len(self.trend) - 1, self.last_year - self.first_year + 1
        if degree and (years.min() < self.first_year - span or years.max() > self.last_year + span):
            raise SetupError(
                f"The trend of degree {degree} was fitted to the years {self.first_year} to {self.last_year}, "
                f"and cannot be extrapolated to {years.min()} to {years.max()}.",
                f"Stay within {span} years of the training years, or fit with --detrend 0.",
            )
        return np.dot(_build_legendre_basis(years, self.first_year, self.last_year, degree), self.trend)

    def standardize(self, dataset: AnnualDataset) -> Array:
        """Convert `dataset.values` from K to the model state, shape (rows, cells)."""
        state = dataset.values - self.evaluate_trend(dataset.years)
        if abs(offset := state.mean()) > _MAX_MEAN_OFFSET:
            raise SetupError(
                f"{dataset.name} differs from the training data by {offset:.0f} K on average.",
                "Check the units of both, and that both hold absolute temperatures or both anomalies.",
            )
        state /= self.kelvin_per_unit
        return state


def _build_legendre_basis(years: Array, first_year: int, last_year: int, degree: int) -> Array:
    return legvander(2 * (years - first_year) / (last_year - first_year) - 1, degree).astype(np.float32)


def _split_rows(matrix: Array) -> list[slice]:
    step = max(1, _BLOCK_SIZE // matrix.shape[1])
    return [slice(start, start + step) for start in range(0, len(matrix), step)]
