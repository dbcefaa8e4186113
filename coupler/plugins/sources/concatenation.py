"""Joining the segments of one quantity along time."""

import numpy as np

from coupler.plugins.sources.grid import HorizontalGrid
from coupler.plugins.sources.header import Segment
from coupler.plugins.sources.variable import Variable
from seamline.errors import SetupError
from seamline.fields import Array
from seamline.io.time_axis import DAY, MONTH_LENGTHS, infer_bounds, to_date

type Rank = tuple[int, int]


def rank_frequency(segment: Segment) -> Rank | None:
    """Return a sort key: monthly records first, then finer ones, then coarser. None for a single timestamp."""
    lengths = np.ptp(segment.time.bounds, axis=1)
    steps = lengths if lengths.any() else np.diff(np.unique(segment.time.bounds))
    if not len(steps):
        return None
    step = int(np.sort(steps)[len(steps) // 2])
    if step > MONTH_LENGTHS[1]:
        return 2, round(np.log2(step / (365 * DAY)))
    return (1, -step) if step < MONTH_LENGTHS[0] else (0, 0)


def concatenate_segments(segments: list[Segment], grids: list[HorizontalGrid]) -> Variable:
    """Use the records of the best-ranked frequency, and fill their gaps from the other frequencies."""
    first, calendar = segments[0], segments[0].time.calendar
    for segment in segments:
        depths = [s.levels.depth.round(2).tolist() if s.levels else None for s in (first, segment)]
        if (segment.grid_index, segment.time.calendar, depths[1]) != (first.grid_index, calendar, depths[0]):
            raise SetupError(
                f"{segment.variable} has another grid, calendar or levels than {first.variable}.",
                "Put the files of each model in a separate directory.",
            )
    bounds, indices = np.empty((0, 2), int), np.empty((0, 2), int)
    known_ranks = [rank_frequency(segment) for segment in segments]
    best_rank = min(filter(None, known_ranks), default=(0, 0))
    ranks = [rank or best_rank for rank in known_ranks]
    for rank in sorted(set(ranks)):
        new, new_indices = _sort_records({i: s for i, s in enumerate(segments) if ranks[i] == rank}, calendar)
        in_gap = np.searchsorted(bounds[:, 1], new[:, 0], "right") == np.searchsorted(bounds[:, 0], new[:, 1])
        bounds, indices = (
            np.concatenate([bounds, new[in_gap]]),
            np.concatenate([indices, new_indices[in_gap]]),
        )
        order = np.argsort(bounds[:, 0], kind="stable")
        bounds, indices = bounds[order], indices[order]
    return Variable(first.quantity, grids[first.grid_index], calendar, bounds, segments, indices)


def _sort_records(segments: dict[int, Segment], calendar: str) -> tuple[Array, Array]:
    """Return the bounds and the (segment, record) indices in time order. Overlap between files counts once."""
    bounds = np.concatenate([segment.time.bounds for segment in segments.values()])
    indices = np.array([(i, record) for i, s in segments.items() for record in range(len(s.time.bounds))])
    order = np.argsort(bounds[:, 0], kind="stable")
    bounds, indices = infer_bounds(bounds[order], calendar), indices[order]
    duplicates = np.flatnonzero(bounds[1:].mean(axis=1) < bounds[:-1, 1]) + 1
    for record in duplicates:
        if indices[record, 0] == indices[record - 1, 0]:
            raise SetupError(
                f"{segments[indices[record, 0]].variable} occurs twice at {to_date(bounds[record, 0], calendar)}.",
                "Remove the duplicate records, or add time bounds.",
            )
    return np.delete(bounds, duplicates, axis=0), np.delete(indices, duplicates, axis=0)
