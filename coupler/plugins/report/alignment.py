"""Select the periods over which members are averaged, and over which a source is compared with another."""

import calendar
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from coupler.plugins.report.resample import Coverage, MonthlyResampler, Period

Weights = dict[Period, float]  # in days

_PREFERRED_NOISE_YEARS = 30


def align_members(members: list[MonthlyResampler]) -> tuple[list[MonthlyResampler], list[str]]:
    """Restrict the members of one source to their common periods, field by field.

    Returns:
        The members that still have a field, and a sentence for each restriction.
    """
    restrictions = defaultdict(list)
    names = sorted({name for member in members for name in member.coverage})
    for name in names if len(members) > 1 else ():
        coverages = {member: member.coverage[name] for member in members if name in member.coverage}
        included, common = _select_members(coverages)
        if all(member in included and len(coverage) == len(common) for member, coverage in coverages.items()):
            continue
        sentence = f"Statistics cover {describe_periods(common)}, the common period of "
        sentence += ", ".join(member.name for member in coverages if member in included)
        excluded = [f"{m.name} ({describe_periods(c)})" for m, c in coverages.items() if m not in included]
        restrictions[sentence + (f". Left out: {', '.join(excluded)}" if excluded else "")].append(name)
        for member in coverages:
            member.restrict(name, common if member in included else set())
    sentences = [
        f"The members' periods differ{'' if fields == names else ' for ' + ', '.join(fields)}. {sentence}."
        for sentence, fields in restrictions.items()
    ]
    return [member for member in members if member.coverage], sentences


def _select_members[T](coverages: dict[T, Coverage]) -> tuple[list[T], set[Period]]:
    """Add members from the longest down, skipping any that would reduce member count times common length.

    A period is common only if the members cover the same number of its days.
    """
    records = {
        member: {(p, round(w.days, 2)) for p, w in coverage.items()} for member, coverage in coverages.items()
    }

    def count_days(selected: set[tuple[Period, float]]) -> float:
        return sum(days for _, days in selected)

    longest, *others = sorted(records, key=lambda member: -count_days(records[member]))
    included, common = [longest], records[longest]
    for member in others:
        if (len(included) + 1) * count_days(overlap := common & records[member]) >= len(
            included
        ) * count_days(common):
            included, common = [*included, member], overlap
    return included, {period for period, _ in common}


def align_with_reference(
    members: list[MonthlyResampler], reference: list[MonthlyResampler], statistic: str
) -> dict[str, str]:
    """Request the time means `statistic` from both sources, over the periods in which they can be compared.

    Returns:
        A description of those periods, for each field that has any.
    """
    first, second = _merge_coverages(members), _merge_coverages(reference)
    descriptions = {}
    for name in first.keys() & second.keys():
        if match := match_periods(first[name], second[name]):
            descriptions[name] = match.description
            _request_means((members, reference), name, statistic, match.weights)
    return descriptions


def align_with_control(
    members: list[MonthlyResampler], control: list[MonthlyResampler], statistic: str, year_offset: int
) -> dict[str, ControlMatch]:
    """Request the time means `statistic` from both sources, and the control's variability, for each common field.

    The experiment's year y corresponds to the control's y + `year_offset`.
    """
    first, second, matches = _merge_coverages(members), _merge_coverages(control), {}
    for name in first.keys() & second.keys():
        shifted = {period.shift_years(-year_offset): records for period, records in second[name].items()}
        if not (match := match_periods(first[name], shifted)):
            continue
        weights = [match.weights[0], {p.shift_years(year_offset): w for p, w in match.weights[1].items()}]
        description = match.description
        if year_offset and match.is_by_date:
            description += f" (the control's {describe_periods(weights[1])})"
        noise_years = _select_noise_years({p.year for p in weights[1]}, {p.year for p in second[name]})
        matches[name] = ControlMatch(
            weights, description, match.is_by_date, statistic, year_offset, noise_years
        )
        _request_means((members, control), name, statistic, weights)
        for member in control:
            member.variability_years[name][statistic] = noise_years
    return matches


def _select_noise_years(compared: set[int], available: set[int]) -> set[int]:
    """Return the `compared` years, and the nearest others up to `_PREFERRED_NOISE_YEARS` in all."""
    centre = (min(compared) + max(compared)) / 2
    return compared | set(sorted(available, key=lambda year: abs(year - centre))[:_PREFERRED_NOISE_YEARS])


def _merge_coverages(members: list[MonthlyResampler]) -> dict[str, Coverage]:
    return {name: coverage for member in members for name, coverage in member.coverage.items()}


def _request_means(
    sources: Iterable[list[MonthlyResampler]], name: str, statistic: str, weights: list[Weights]
) -> None:
    for members, source_weights in zip(sources, weights, strict=True):
        for member in members:
            member.request_mean(name, statistic, source_weights)


@dataclass(frozen=True)
class PeriodMatch:
    weights: list[Weights]  # of each of the two sources
    description: str
    is_by_date: bool  # otherwise by calendar month


@dataclass(frozen=True)
class ControlMatch(PeriodMatch):
    statistic: str  # the name of the time means and of the control's variability
    year_offset: int
    noise_years: set[int]  # of the control

    @property
    def year_counts(self) -> list[int]:
        """The length of each source's time mean, rounded down."""
        return [sum(period.month_count for period in weights) // 12 for weights in self.weights]


def match_periods(first: Coverage, second: Coverage) -> PeriodMatch | None:
    """Weight two records so that their time means cover the same months equally.

    The common dates are used if they include every calendar month that both records have. Otherwise, as for a control
    run against observations, the common calendar months of all years are used. Returns None if there are none.
    """
    days = [{period: weights.days for period, weights in coverage.items()} for coverage in (first, second)]
    by_date, is_incomplete = _match_months(days, lambda month: month)
    if len(months := _get_calendar_months(by_date[0])) < 12:
        by_month, is_month_incomplete = _match_months(days, lambda month: month % 12)
        if len(all_months := _get_calendar_months(by_month[0])) > len(months):
            names = (
                "all months"
                if len(all_months) == 12
                else ", ".join(calendar.month_abbr[m + 1] for m in all_months)
            )
            return PeriodMatch(
                by_month, f"{names} of different years{' (incomplete months)' * is_month_incomplete}", False
            )
    if not months:
        return None
    return PeriodMatch(by_date, describe_periods(by_date[0]) + " (incomplete months)" * is_incomplete, True)


def _get_calendar_months(periods: Iterable[Period]) -> list[int]:
    return sorted({month % 12 for period in periods for month in period.months})


def _match_months(days: list[Weights], key: Callable[[int], int]) -> tuple[list[Weights], bool]:
    """Give each group of months with the same `key` the same total weight in both records.

    Returns:
        The weights, and whether one record covers a much smaller part of some month than the other.
    """
    while True:  # a record longer than a month is kept only if the other source has all of its months
        groups: list[dict[int, list[float]]] = [defaultdict(list), defaultdict(list)]
        for side, group in zip(days, groups, strict=True):
            for period, length in side.items():
                for month in period.months:
                    group[key(month)].append(length / period.month_count)
        if groups[0].keys() == groups[1].keys():
            break
        common = groups[0].keys() & groups[1].keys()
        days = [
            {p: length for p, length in side.items() if common.issuperset(map(key, p.months))}
            for side in days
        ]
    lengths = {k: [sum(group[k]) / len(group[k]) for group in groups] for k in groups[0]}
    # A mean over several months cannot be reweighted, so it imposes its own equal weights per day.
    is_coarse = any(period.month_count > 1 for side in days for period in side)
    weights = []
    for index, (side, group) in enumerate(zip(days, groups, strict=True)):
        factors = {
            k: (pair[index] if is_coarse else min(pair)) / sum(group[k]) for k, pair in lengths.items()
        }
        weights.append(
            {p: n * sum(factors[key(m)] for m in p.months) / p.month_count for p, n in side.items()}
        )
    return weights, any(min(pair) < 0.85 * max(pair) for pair in lengths.values())


def describe_periods(periods: Iterable[Period]) -> str:
    """Return, for example, "1990-01 to 1999-12", with the number of months if there are gaps."""
    months = sorted({month for period in periods for month in period.months})
    ends = dict.fromkeys(f"{month // 12:04d}-{month % 12 + 1:02d}" for month in (months[0], months[-1]))
    return " to ".join(ends) + f" ({len(months)} months)" * (len(months) <= months[-1] - months[0])
