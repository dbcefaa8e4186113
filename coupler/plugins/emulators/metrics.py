"""Skill metrics, on matrices with a row per forecast."""

from typing import NamedTuple

import numpy as np

from coupler.plugins.emulators.dataset import get_segment_slices
from seamline.fields import Array

RESAMPLE_COUNT = 1000
_BLOCK_YEARS = 10
_MIN_BLOCK_COUNT = 5
_CHUNK_SIZE = 128  # columns per chunk, to stay in cache


class BootstrapBlocks(NamedTuple):
    """The resamples of a block bootstrap."""

    starts: Array  # the first row of each block
    counts: Array  # (blocks, resamples): the multiplicity of each block in each resample

    @classmethod
    def draw(cls, segment_lengths: Array, rng: np.random.Generator) -> BootstrapBlocks:
        """Resample ten-year blocks within segments, or shorter blocks if there would be fewer than five."""
        years = np.clip(segment_lengths.sum() // _MIN_BLOCK_COUNT, 1, _BLOCK_YEARS)
        starts = np.concatenate(
            [np.arange(rows.start, rows.stop, years) for rows in get_segment_slices(segment_lengths)]
        )
        counts = rng.multinomial(len(starts), np.full(len(starts), 1 / len(starts)), RESAMPLE_COUNT)
        return cls(starts, counts.T.astype(np.float32))

    def compute_weights(self, row_count: int) -> Array:
        """Return the matrix from block sums to means, (blocks, 1 + resamples). Column 0 is the original sample."""
        counts = np.column_stack([np.ones_like(self.counts[:, 0]), self.counts])
        return counts / (np.diff(self.starts, append=row_count).astype(np.float32) @ counts)


class Estimate(NamedTuple):
    """Each field has three rows: the value, and the bounds of its 95 % confidence interval."""

    columns: Array
    means: Array


def compute_bootstrap_scores(
    forecast: Array, truth: Array, blocks: BootstrapBlocks, weights: Array
) -> tuple[Estimate, Estimate]:
    """Return the correlation and the RMSE of each column, and their means under each row of `weights`.

    Both follow from six sums. The sums of a resample are its block counts times the block sums, so no rows
    are copied. Columns in which `truth` is constant have no correlation, and are excluded from its means.
    """
    counts = blocks.compute_weights(len(truth))
    varies = np.ptp(truth, axis=0) > 0
    weights = np.stack([weights * varies, weights]).astype(np.float32)
    columns, means = np.empty((2, 3, truth.shape[1])), np.zeros((2, weights.shape[1], counts.shape[1]))
    for start in range(0, truth.shape[1], _CHUNK_SIZE):
        chunk = slice(start, start + _CHUNK_SIZE)
        f, t = (values[:, chunk] - values[:, chunk].mean(axis=0) for values in (forecast, truth))
        terms = np.stack([f, t, f * f, t * t, f * t, np.square(forecast[:, chunk] - truth[:, chunk])])
        mf, mt, ff, tt, ft, squared = np.add.reduceat(terms, blocks.starts, axis=1).swapaxes(1, 2) @ counts
        scores = _normalize_covariance(ft - mf * mt, (ff - mf * mf) * (tt - mt * mt)), np.sqrt(squared)
        for metric_index, resamples in enumerate(scores):
            means[metric_index] += weights[metric_index, :, chunk] @ resamples
            columns[metric_index, :, chunk] = _with_interval(resamples)
    columns[0][:, ~varies] = np.nan
    with np.errstate(invalid="ignore"):
        means /= weights.sum(axis=2, keepdims=True)
    return Estimate(columns[0], _with_interval(means[0])), Estimate(columns[1], _with_interval(means[1]))


def compute_bootstrap_means(values: Array, blocks: BootstrapBlocks) -> Array:
    """Return the mean of each column of `values` and its confidence interval, shape (3, columns)."""
    sums, weights = np.add.reduceat(values, blocks.starts).T, blocks.compute_weights(len(values))
    chunks = (sums[start : start + _CHUNK_SIZE] for start in range(0, len(sums), _CHUNK_SIZE))
    return np.hstack([_with_interval(chunk @ weights) for chunk in chunks])


def compute_correlation(forecast: Array, truth: Array) -> Array:
    f, t = forecast - forecast.mean(axis=0), truth - truth.mean(axis=0)
    ft, ff, tt = (np.einsum("ij,ij->j", a, b) for a, b in ((f, t), (f, f), (t, t)))
    return np.where(np.ptp(truth, axis=0) > 0, _normalize_covariance(ft, ff * tt), np.nan)


def compute_area_mean(values: Array, area: Array) -> float:
    """Return the area-weighted mean of the finite `values`."""
    is_finite = np.isfinite(values)
    return float(np.average(values[is_finite], weights=area[is_finite])) if is_finite.any() else np.nan


def compute_crps(ensemble: Array, truth: Array) -> Array:
    """Return mean|X - y| - mean|X - X'| / 2, with members along the last axis of `ensemble`."""
    size = ensemble.shape[-1]
    half_spread = np.sort(ensemble) @ (2 * np.arange(size) + 1 - size) / size**2
    return abs(ensemble - truth[..., None]).mean(axis=-1) - half_spread


def compute_rank_histogram(ensemble: Array, truth: Array) -> Array:
    """Count the forecasts by number of members below `truth`. `ensemble` is (forecasts, members)."""
    return np.bincount((ensemble < truth[:, None]).sum(axis=1), minlength=ensemble.shape[1] + 1)


def _normalize_covariance(covariance: Array, variances: Array) -> Array:
    """Return the correlation, or 0 where the product of the variances is 0."""
    return (covariance / np.sqrt(np.where(variances > 0, variances, np.inf))).clip(-1, 1)


def _with_interval(resamples: Array) -> Array:
    """Reduce (n, 1 + resamples) to (3, n). A full sort is several times faster than np.percentile."""
    ranked = np.sort(resamples[:, 1:])
    tail = RESAMPLE_COUNT // 40
    return np.stack([resamples[:, 0], ranked[:, tail], ranked[:, -1 - tail]])
