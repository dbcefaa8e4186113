"""Drift correction and scores at one lead, on matrices with a row per start."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from coupler.plugins.emulators import metrics
from seamline.fields import Array

SCORES = ("acc", "rmse", "crps", "spread")
MIN_STARTS_PER_MONTH = 3  # for a drift correction of their own
MIN_STARTS_FOR_ACC, MIN_STARTS_FOR_INTERVALS = 3, 5


def estimate_drift(errors: Array, months: Sequence[int]) -> Array:
    """Return for each start the mean of `errors`, shape (start, column), over the other starts of its month.

    A month with few starts takes the mean over all other starts. A single start has no drift.
    """
    drift = (errors.sum(axis=0) - errors) / max(len(errors) - 1, 1)
    for month, count in Counter(months).items():
        if count >= MIN_STARTS_PER_MONTH:
            rows = np.equal(months, month)
            drift[rows] = (errors[rows].sum(axis=0) - errors[rows]) / (count - 1)
    return drift


def compute_scores(
    read_ensemble: Callable[[int], Array], observed: Array, climatology: Array, months: Sequence[int] | None
) -> dict[str, Array]:
    """Score ensembles. Only one is in memory at a time.

    Args:
        read_ensemble: Returns the members of a start, shape (member, column), by the start's row.
        observed: Shape (start, column).
        climatology: The same shape. It is NaN if there is none, and then so is the ACC.
        months: The month of each start, for the drift correction. None turns that off.

    Returns:
        For each of `SCORES`, the value and the bounds of its 95 % confidence interval, shape (3, column).
    """
    means, variances, crps = (np.full(observed.shape, np.nan) for _ in range(3))
    for row in range(len(observed)):
        ensemble = read_ensemble(row)
        means[row] = ensemble.mean(axis=0)
        variances[row] = ensemble.var(axis=0, ddof=1) if len(ensemble) > 1 else np.nan
    drift = estimate_drift(means - observed, months) if months else np.zeros_like(means)
    for row in range(len(observed)):
        crps[row] = metrics.compute_crps((read_ensemble(row) - drift[row]).T, observed[row])

    blocks = metrics.BootstrapBlocks.draw(np.array([len(observed)]), np.random.default_rng(0))
    baseline = np.nan_to_num(climatology)
    acc, rmse = metrics.compute_bootstrap_scores(
        means - drift - baseline, observed - baseline, blocks, np.empty((0, observed.shape[1]))
    )
    scores = {
        "acc": acc.columns,
        "rmse": rmse.columns,
        "crps": metrics.compute_bootstrap_means(crps, blocks),
        "spread": np.sqrt(metrics.compute_bootstrap_means(variances, blocks)),
    }
    if len(observed) < MIN_STARTS_FOR_ACC or np.isnan(climatology).any():
        scores["acc"][:] = np.nan
    if len(observed) < MIN_STARTS_FOR_INTERVALS:
        for values in scores.values():
            values[1:] = np.nan
    return scores
