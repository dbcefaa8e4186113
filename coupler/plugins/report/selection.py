"""Open the sources of a report, select their periods, and reduce them to a `Comparison`."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from coupler.plugins.report.alignment import (
    align_members,
    align_with_control,
    align_with_reference,
    describe_periods,
)
from coupler.plugins.report.comparison import COLOURS, Comparison, Ensemble, get_matched_statistic
from coupler.plugins.report.date_range import DateRange
from coupler.plugins.report.executors import connect_cluster, start_process_pool
from coupler.plugins.report.lineage import find_year_offset
from coupler.plugins.report.member_statistics import compute_statistics, make_resampler
from coupler.plugins.report.resample import MonthlyResampler
from coupler.plugins.sources import Source, open_sources, with_distinct_names
from seamline.errors import SetupError


def compare_sources(
    paths: Sequence[Path],
    reference: Sequence[Path],
    control: Sequence[Path],
    dates: DateRange,
    scheduler: str,
) -> Comparison:
    """Read every source once. The order of the ensembles is `paths`, the control, the reference."""
    references, controls = _open_one_source(reference, "--reference"), _open_one_source(control, "--control")
    excluded = {path.resolve() for path in (*reference, *control)}
    subjects = open_sources([path.absolute() for path in paths if path.resolve() not in excluded])
    if controls and not subjects:
        raise SetupError(
            f"--control {controls[0].name} has no experiment to compare with.", "Pass one as a path."
        )
    if not subjects:
        subjects, references = references, []
    sources = with_distinct_names(subjects + controls + references)
    if len(sources) > len(COLOURS):
        raise SetupError(f"The paths contain {len(sources)} sources.", f"Pass at most {len(COLOURS)}.")

    resamplers = [[make_resampler(member) for member in source.members] for source in sources]
    offsets = [find_year_offset(source, controls[0]) if controls else 0 for source in subjects]
    ranges = [dates] * len(subjects)
    months = [
        _require_months(*source, dates) for source in zip(sources, resamplers[: len(subjects)], strict=False)
    ]
    for index in range(len(subjects), len(sources)):
        # The control and the reference keep their whole record unless they have all of the selected months.
        shifts = offsets if controls and index == len(subjects) else [0] * len(subjects)
        required = {month + 12 * shift for shift, own in zip(shifts, months, strict=True) for month in own}
        shifted = dates.shift_years(shifts[0])
        ranges.append(shifted if required <= shifted.list_months(resamplers[index]) else DateRange())
    aligned = [
        align_members(dates.restrict(members)) for dates, members in zip(ranges, resamplers, strict=True)
    ]
    resamplers = [members for members, _ in aligned]

    reference_periods = [
        align_with_reference(members, resamplers[-1], get_matched_statistic(index)) if references else {}
        for index, members in enumerate(resamplers[:-1])
    ] + [{}]
    control_matches = {
        index: align_with_control(resamplers[index], resamplers[len(subjects)], f"control_{index}", offset)
        for index, offset in enumerate(offsets if controls else ())
    }
    with connect_cluster(scheduler) if scheduler else start_process_pool() as (executor, worker_count):
        statistics = iter(
            compute_statistics([m for members in resamplers for m in members], executor, worker_count)
        )
    ensembles = [
        Ensemble(
            source,
            list(islice(statistics, len(members))),
            index,
            is_reference=bool(references) and index == len(sources) - 1,
            restrictions=restrictions,
            reference_periods=reference_periods[index],
            date_range=ranges[index],
            control_matches=control_matches.get(index, {}),
        )
        for index, (source, (members, restrictions)) in enumerate(zip(sources, aligned, strict=True))
    ]
    return Comparison(ensembles, control=ensembles[len(subjects)] if controls else None)


def _open_one_source(paths: Sequence[Path], option: str) -> list[Source]:
    # Paths are made absolute, because dask workers have their own working directories.
    sources = open_sources([path.absolute() for path in paths])
    if len(sources) > 1:
        names = " and ".join(source.name for source in sources)
        raise SetupError(
            f"{option} names several sources: {names}.", "Keep one, and pass the others as paths."
        )
    return sources


def _require_months(source: Source, members: list[MonthlyResampler], dates: DateRange) -> set[int]:
    if not (months := dates.list_months(members)):
        periods = (
            period for member in members for coverage in member.coverage.values() for period in coverage
        )
        raise SetupError(
            f"{source.name} covers {describe_periods(periods)}, and has no month in {dates.description}.",
            "Choose dates within its record.",
        )
    return months
