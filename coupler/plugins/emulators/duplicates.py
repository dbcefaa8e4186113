"""Detects years that are copies of other years, also after rounding, packing, a bias or a change of dates.

Each year, and each window of consecutive years, is reduced to a short fingerprint by a random projection. Two
fingerprints match if they are much closer to each other than to those of the adjacent years. Windows hold
year-to-year differences, so they also match if a constant field was added to the copy.
"""

from collections.abc import Iterator

import numpy as np
from scipy.spatial import KDTree

from coupler.plugins.emulators.dataset import AnnualDataset, get_pair_indices
from coupler.plugins.emulators.warning import warn_user
from seamline.errors import SetupError
from seamline.fields import Array

_SAMPLED_CELL_COUNT = 256
_FINGERPRINT_SIZE = 24
_MIN_WINDOW_YEARS, _MAX_WINDOW_YEARS = 8, 20
# The largest distance of a match, as a fraction of the distance between adjacent years.
_YEAR_TOLERANCE, _WINDOW_TOLERANCE = 0.02, 0.08
_FALSE_MATCH_PROBABILITY = 1e-6  # per search
_ROUNDING_ERROR = 1e-4  # K: a few float32 ULP at 300 K


def drop_duplicate_years(dataset: AnnualDataset) -> AnnualDataset:
    """Keep one copy of each year, that of the longest and then the first segment. Warn about the others."""
    lengths = dataset.segment_lengths
    priority = np.argsort(np.argsort(-np.repeat(lengths, lengths), kind="stable"))
    is_duplicate = np.zeros(len(dataset.years), bool)
    for rows, other_rows in _iter_matches(_sample_cells(dataset), lengths):
        is_duplicate[np.where(priority[rows] > priority[other_rows], rows, other_rows)] = True
    if not is_duplicate.any():
        return dataset
    years = dataset.years[is_duplicate]
    warn_user(
        f"{len(years)} years of {dataset.name}, between {years.min()} and {years.max()}, duplicate other "
        "years of the same input, and are excluded."
    )
    segments = [
        slice(rows.start + run.start, rows.start + run.stop)
        for rows in dataset.segments
        for run in np.ma.clump_unmasked(np.ma.masked_array(dataset.years[rows], is_duplicate[rows]))
    ]
    return dataset.select_segments(segments)


def require_disjoint(train: AnnualDataset, test: AnnualDataset) -> None:
    """Raise `SetupError` if a year of `test` is a copy of a year of `train`. Both must have the same cells."""
    values = np.concatenate([_sample_cells(train), _sample_cells(test)])
    train_count, is_shared = len(train.years), np.zeros(len(values), bool)
    for rows, other_rows in _iter_matches(values, np.r_[train.segment_lengths, test.segment_lengths]):
        is_shared[np.maximum(rows, other_rows)[np.minimum(rows, other_rows) < train_count]] = True
    if len(years := test.years[is_shared[train_count:]]):
        raise SetupError(
            f"{len(years)} test years of {test.name}, from {years[0]}, are also in {train.name}, "
            "as exact or converted copies.",
            "Test on other years or members, or omit --test to hold out the end of the training data.",
        )


def _sample_cells(dataset: AnnualDataset) -> Array:
    cell_count = dataset.values.shape[1]
    indices = np.random.default_rng(0).permutation(cell_count)[:_SAMPLED_CELL_COUNT]
    return dataset.values.take(indices, axis=1).astype(np.float64)


def _iter_matches(values: Array, segment_lengths: Array) -> Iterator[tuple[Array, Array]]:
    """Yield pairs of index arrays: rows of `values` that are copies of each other."""
    rng = np.random.default_rng(0)
    fingerprints = _project(values, rng)
    pair_indices = get_pair_indices(segment_lengths)
    yield _find_close_rows(fingerprints, pair_indices, _YEAR_TOLERANCE)

    if not len(long_lengths := segment_lengths[segment_lengths >= _MIN_WINDOW_YEARS]):
        return
    window_years = np.clip(long_lengths.min() // 2, _MIN_WINDOW_YEARS, _MAX_WINDOW_YEARS)
    segment_ends = np.repeat(np.cumsum(segment_lengths), segment_lengths)
    starts = np.flatnonzero(np.arange(len(values)) + window_years <= segment_ends)
    windows = starts[:, None] + np.arange(window_years)
    differences = np.diff(fingerprints[windows], axis=1).reshape(len(windows), -1)
    adjacent = np.flatnonzero(np.diff(starts) == 1)
    first, second = _find_close_rows(_project(differences, rng), adjacent, _WINDOW_TOLERANCE)
    first, second = _select_sustained_matches(first, second, segment_ends[starts])
    yield windows[first].ravel(), windows[second].ravel()


def _select_sustained_matches(first: Array, second: Array, segment_ids: Array) -> tuple[Array, Array]:
    """Keep the matches of two segments at a lag if most of their windows match at that lag.

    This rejects the transient analogues of a chaotic or strongly forced system. `segment_ids` is sorted, and
    has an element per window.
    """
    first, second = np.unique(np.sort([first, second], axis=0), axis=1)
    indices = np.arange(len(segment_ids))
    before = indices - np.searchsorted(segment_ids, segment_ids)
    after = np.searchsorted(segment_ids, segment_ids, side="right") - indices
    backward, forward = (np.minimum(count[first], count[second]) for count in (before, after))
    overlap_starts = np.stack([first, second]) - backward
    _, overlap, match_counts = np.unique(overlap_starts, axis=1, return_inverse=True, return_counts=True)
    is_sustained = 2 * match_counts[overlap] > backward + forward
    return first[is_sustained], second[is_sustained]


def _project(values: Array, rng: np.random.Generator) -> Array:
    """Project rows to `_FINGERPRINT_SIZE` columns, approximately preserving RMS differences."""
    return values @ rng.normal(0, values.shape[1] ** -0.5, (values.shape[1], _FINGERPRINT_SIZE))


def _find_close_rows(fingerprints: Array, adjacent: Array, max_tolerance: float) -> tuple[Array, Array]:
    """Return the index pairs of matching rows. Each row in `adjacent` is one year before the next row."""
    no_matches = np.empty(0, int), np.empty(0, int)
    steps = fingerprints[adjacent + 1] - fingerprints[adjacent]
    if not steps.any():
        return no_matches
    step_sizes = np.linalg.norm(steps, axis=1)
    rms_step = np.sqrt(np.square(step_sizes).mean())
    variances = np.linalg.svdvals(steps / rms_step) ** 2 / len(steps)
    probability = _FALSE_MATCH_PROBABILITY / len(fingerprints) ** 2
    tolerance = min(max_tolerance, _compute_chance_distance(variances, probability))
    if tolerance * rms_step < _ROUNDING_ERROR * np.sqrt(_FINGERPRINT_SIZE):
        return no_matches  # with so few degrees of freedom, different years can round to the same values
    radii = np.zeros(len(fingerprints))
    radii[adjacent] = tolerance * step_sizes
    radii[adjacent + 1] = np.maximum(radii[adjacent + 1], tolerance * step_sizes)
    # Rows of a constant period have no radius; searching from each would take quadratic time.
    queries = np.flatnonzero(radii)
    neighbours = KDTree(fingerprints).query_ball_point(fingerprints[queries], radii[queries])
    first, second = np.repeat(queries, list(map(len, neighbours))), np.concatenate(neighbours)
    return first[first != second], second[first != second]


def _compute_chance_distance(variances: Array, probability: float) -> float:
    """Return a norm that a Gaussian vector with principal `variances` falls below with at most `probability`.

    This is the Chernoff bound P(|x|² < r²) <= exp(t r²) / prod(1 + 2 t variances)^½, at the best t.
    """
    t = np.geomspace(1, 1e16, 100)
    squared = (np.log(probability) + np.log1p(2 * np.outer(t, variances)).sum(axis=1) / 2) / t
    return float(np.sqrt(max(squared.max(), 0)))
