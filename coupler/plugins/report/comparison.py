"""The sources of a report, their results, and the analyses that each cannot support."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import xarray as xr

from coupler.plugins.maps import find_nearest_cells, sample_cells
from coupler.plugins.report.alignment import ControlMatch
from coupler.plugins.report.date_range import DateRange
from coupler.plugins.report.errors import InsufficientDataError
from coupler.plugins.report.formatting import get_difference_units
from coupler.plugins.report.member_statistics import MemberStatistics
from coupler.plugins.sources import Source
from seamline.fields import Array

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")  # the Okabe-Ito palette


@dataclass(frozen=True, eq=False)
class Ensemble:
    source: Source
    members: list[MemberStatistics]
    index: int
    is_reference: bool
    restrictions: list[str]  # sentences on the members and periods that are left out
    reference_periods: dict[str, str]  # by field: the periods of the comparison with the reference
    date_range: DateRange = field(default_factory=DateRange)
    control_matches: dict[str, ControlMatch] = field(default_factory=dict)  # by field

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def colour(self) -> str:
        return "0.15" if self.is_reference else COLOURS[self.index]

    @property
    def dates(self) -> str:
        return " to ".join(self.members[0].dates)

    def get_matched_means(self, name: str, statistic: str) -> list[xr.DataArray]:
        """Return each member's requested time mean `statistic`, which is not stored if it equals the plain mean."""
        return [
            member.get_map(name, statistic if (name, statistic) in member else "mean")
            for member in self.members
            if (name, "mean") in member
        ]

    def qualify_key(self, key: str) -> str:
        """Return the netCDF variable name for `key`. Every source but the first appends its number."""
        return f"{key}_source{self.index + 1}" if self.index else key


type Results[T = xr.DataArray] = dict[Ensemble, list[T]]  # one item for each member
Transform = Callable[[xr.DataArray], xr.DataArray]


@dataclass
class Comparison:
    ensembles: list[Ensemble]
    not_computed: dict[tuple[str, str], list[str]] = field(default_factory=dict)  # by (source, requirement)
    control: Ensemble | None = None  # the ensembles before it are its experiments

    def get_maps(
        self, name: str, statistic: str = "mean", transform: Transform = lambda x: x, label: str = ""
    ) -> Results:
        return self.apply(lambda member: transform(member.get_map(name, statistic)), label=label)

    def get_series(
        self, name: str, statistic: str = "global", transform: Transform = lambda x: x, label: str = ""
    ) -> Results:
        return self.apply(lambda member: transform(member.get_series(name, statistic)), label=label)

    def apply[T](self, analysis: Callable[..., T], *arguments: object, label: str = "") -> Results[T]:
        """Call `analysis(member, *arguments)` for every member. With a `label`, record unmet requirements."""
        results: Results[T] = {}
        for ensemble in self.ensembles:
            for member in ensemble.members:
                try:
                    result = analysis(member, *arguments)
                except InsufficientDataError as error:
                    self.record_skipped(ensemble, label, error.requirement)
                else:
                    results.setdefault(ensemble, []).append(result)
        return results

    def record_skipped(self, ensemble: Ensemble, label: str, requirement: str) -> None:
        if label and not ensemble.is_reference:
            labels = self.not_computed.setdefault((ensemble.name, requirement), [])
            labels += [label] if label not in labels else []

    def compute_differences(self, name: str) -> Results:
        """Return each source's mean map of `name` minus the reference's, over their common periods and cells."""
        differences = {}
        reference, having = self.ensembles[-1], self.get_maps(name)
        for ensemble in having if reference.is_reference and reference in having else ():
            if name not in ensemble.reference_periods:
                self.record_skipped(
                    ensemble, f"bias of {name}", "calendar months in common with the reference"
                )
                continue
            statistic = get_matched_statistic(ensemble.index)
            means = [side.get_matched_means(name, statistic) for side in (ensemble, reference)]
            if (difference := _subtract(*map(average_members, means))).notnull().any():
                differences[ensemble] = [difference]
        return differences


def get_matched_statistic(index: int) -> str:
    """Return the name of the time means over the periods that source `index` and the reference have in common."""
    return f"mean_matched_{index}"


def average_members(members: list[xr.DataArray]) -> xr.DataArray:
    return members[0].copy(data=np.mean([member.to_numpy() for member in members], axis=0))


def regrid_nearest(field: xr.DataArray, target: xr.DataArray) -> Array:
    coordinates = (array[axis].to_numpy() for array in (field, target) for axis in ("lon", "lat"))
    return sample_cells(field.to_numpy(), find_nearest_cells(*coordinates))


def _subtract(field: xr.DataArray, reference: xr.DataArray) -> xr.DataArray:
    """Return `field - reference` on the finer of their grids."""
    fine, coarse = sorted((field, reference), key=lambda x: np.median(x["area"].to_numpy()[x["area"] > 0]))
    values = fine.to_numpy() - regrid_nearest(coarse, fine)
    return fine.copy(data=values if fine is field else -values).assign_attrs(
        units=get_difference_units(field.units)
    )


def compute_bias_and_rms(difference: xr.DataArray) -> tuple[float, float]:
    valid = np.isfinite(difference.to_numpy())
    values, area = difference.to_numpy()[valid], difference["area"].to_numpy()[valid]
    return float(np.average(values, weights=area)), float(np.sqrt(np.average(values**2, weights=area)))
