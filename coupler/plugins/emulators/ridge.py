"""Ridge regression of next year's targets on this year's features, for all penalties in one factorisation."""

import numpy as np

from seamline.fields import Array

PENALTIES = 10 ** np.arange(-6, 3.1, 0.5)  # times the features' mean sum of squares


class Ridge:
    def __init__(self, features: Array, pairs: Array) -> None:
        """Fit the year pairs that start at rows `pairs`. `features` and all targets have a row per year."""
        self.features = features
        self.masked_features = np.zeros_like(
            features[:-1]
        )  # zero rows avoid copying a subset of the large targets
        self.masked_features[pairs] = features[pairs]
        features64 = self.masked_features.astype(np.float64)
        eigenvalues, self.eigenvectors = np.linalg.eigh(features64.T @ features64)
        self.eigenvalues = np.maximum(eigenvalues, 0)

    def compute_errors(self, targets: Array, validation_pairs: Array) -> Array:
        """Return the sum of squared errors over `validation_pairs`, for each of `PENALTIES`."""
        cross = self.eigenvectors.T @ (self.masked_features.T @ targets[1:])
        features, truth = (
            self.features[validation_pairs] @ self.eigenvectors,
            targets[validation_pairs + 1].astype(np.float64),
        )
        shrinkage = self._compute_shrinkage(PENALTIES[:, None])
        square = ((shrinkage @ ((features.T @ features) * (cross @ cross.T))) * shrinkage).sum(axis=1)
        return square - 2 * shrinkage @ ((features.T @ truth) * cross).sum(axis=1) + np.square(truth).sum()

    def compute_readout(self, targets: Array, penalty: float) -> Array:
        return (self._compute_inverse(penalty) @ (self.masked_features.T @ targets[1:])).astype(np.float32)

    def predict(self, targets: Array, penalty: float, rows: Array) -> Array:
        """Predict the year after each of `rows`, with the cheapest order of matrix products."""
        solved = (self.features[rows] @ self._compute_inverse(penalty)).astype(np.float32)
        return np.linalg.multi_dot([solved, self.masked_features.T, targets[1:]])

    def _compute_shrinkage(self, penalty: Array | float) -> Array:
        return 1 / (self.eigenvalues + penalty * self.eigenvalues.mean())

    def _compute_inverse(self, penalty: float) -> Array:
        """Invert in float64: with a small penalty, float32 loses all significant digits."""
        return (self.eigenvectors * self._compute_shrinkage(penalty)) @ self.eigenvectors.T
