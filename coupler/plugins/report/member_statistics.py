"""The statistics of one member, as xarray objects: time series and a fixed number of maps."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import suppress
from itertools import islice

import numpy as np
import xarray as xr

from coupler.plugins.maps import GLOBE, choose_view
from coupler.plugins.report.accumulate import Key, PartialStatistics, accumulate_years
from coupler.plugins.report.derived import DerivedFields, get_attributes
from coupler.plugins.report.errors import MIN_YEARS, InsufficientDataError
from coupler.plugins.report.formatting import format_number
from coupler.plugins.report.interior import LatitudeBins
from coupler.plugins.report.ocean.fields import DIAGNOSTICS
from coupler.plugins.report.resample import MonthlyResampler, make_series
from coupler.plugins.sources import QUANTITIES, Member
from seamline.fields import Array
from seamline.io import time_axis
from seamline.time import format_date

_INTEGRAL_ATTRIBUTES = {
    "siconc": {"long_name": "Sea ice extent", "units": "1e6 km2"},
    "sivol": {"long_name": "Sea ice volume", "units": "1e3 km3"},
    "thetao": {"long_name": "Ocean heat content", "units": "ZJ"},
}
_ENSO_REQUIREMENT = f"{MIN_YEARS} years of monthly means, with tos over the equatorial Pacific"
# By field or statistic.
_REQUIREMENTS = {
    "sivol": "sivol, or siconc with sithick",
    "thetao": "a 3-D ocean (thetao)",
    "so": "a 3-D ocean (so)",
    **dict.fromkeys(("drift", "zonal_drift"), f"{MIN_YEARS} complete calendar years"),
    **dict.fromkeys(("ice_free", "first"), "siconc at the same times"),
    **dict.fromkeys(("on_nino34", "on_sst"), _ENSO_REQUIREMENT),
    **{name: diagnostic.requirement for name, diagnostic in DIAGNOSTICS.items()},
    "on_gradient": f"{_ENSO_REQUIREMENT} from 130°E to 110°W",
    "with_sensible_on_sst": f"hfsso and {_ENSO_REQUIREMENT}",
}


class MemberStatistics:
    def __init__(self, resampler: MonthlyResampler, statistics: PartialStatistics) -> None:
        self._derived, self.coverage = resampler.derived, resampler.coverage
        self.name, self.variabilities = self._derived.member.name, dict(statistics.variabilities)
        self._values, self._series, self._maps = (
            dict(statistics.series),
            dict[Key, xr.DataArray](),
            dict[Key, Array](),
        )
        for key, reduction in (statistics.means | statistics.drifts | statistics.regressions).items():
            with suppress(InsufficientDataError):  # raised again by get_map
                self._maps[key] = reduction.compute().astype(np.float32)

    def __contains__(self, key: Key) -> bool:
        return key in self._values or key in self._maps

    def _require(self, name: str, statistic: str) -> None:
        if name not in self.coverage:
            raise InsufficientDataError(
                _REQUIREMENTS.get(name) or f"{name} ({QUANTITIES[name].long_name.lower()})"
            )
        if (name, statistic) not in self:
            raise InsufficientDataError(
                _REQUIREMENTS.get(statistic, f"a grid that covers the region '{statistic}'")
            )

    def get_series(self, name: str, statistic: str = "global") -> xr.DataArray:
        self._require(name, statistic)
        if (key := (name, statistic)) not in self._series:
            is_integral = statistic in ("northern", "southern", "heat_content")
            attributes = _INTEGRAL_ATTRIBUTES[name] if is_integral else get_attributes(name)
            self._series[key] = make_series(self._values[key], self.coverage[name], name, attributes)
        return self._series[key]

    def get_map(self, name: str, statistic: str = "mean") -> xr.DataArray:
        """Return a map over (y, x), or a section. That of a 3-D field is over (depth, lat)."""
        self._require(name, statistic)
        grid, values = self._derived.get_grid(name), self._maps[name, statistic]
        if statistic == "zonal_drift" and (levels := self._derived.member[name].levels):
            axes = {"depth": levels.depth, "lat": LatitudeBins(grid.lat, grid.area).lat}
            return xr.DataArray(values, axes, ("depth", "lat"), name, get_attributes(name))
        dimensions, coordinates = self._derived.get_coordinates(name)
        return xr.DataArray(values, coordinates, dimensions, name, get_attributes(name))

    def is_regional(self, name: str) -> bool:
        grid = self._derived.get_grid(name)
        return choose_view(grid.lon, grid.lat) != GLOBE

    @property
    def dates(self) -> tuple[str, str]:
        """The start of the first record and the end of the last."""
        dates = [
            format_date(time_axis.to_date(time, first.calendar))
            for coverage in self.coverage.values()
            for first, last in [(coverage[min(coverage)], coverage[max(coverage)])]
            for time in (first.start, last.end)
        ]
        dates.sort(key=lambda date: (date.index("-", 1), date))
        return dates[0], dates[-1]

    def iter_notes(self) -> Iterator[str]:
        """Yield the caveats that apply to this member's statistics."""
        yield from self._derived.notes
        for name, coverage in self.coverage.items():
            origin = self._derived.get_grid(name).area_from
            if name not in DIAGNOSTICS and origin.startswith("an estimate"):
                yield f"Cell areas are {origin}. For exact areas, add mesh_mask.nc or areacello to the directory."
            if (name, "area") in self._values:
                valid_area: Array = np.nan_to_num(list(self._values[name, "area"].values()))
                if not valid_area.any():
                    yield f"{name} is missing everywhere."
                elif (missing := 1 - valid_area.min() / valid_area.max()) > 1e-4:
                    yield (
                        f"{name} is missing over up to {format_number(100 * missing, 2)} % of its area at times. "
                        "Its series cover the remaining area, and its maps are blank there."
                    )
            *periods, last = sorted(coverage)
            if periods and (
                gap := last.first_month - periods[0].first_month - sum(p.month_count for p in periods)
            ):
                yield f"The record has gaps: {gap} months in total."
        if "thetao" in self.coverage and "thkcello" not in self.coverage:
            yield "Without e3t or thkcello, volumes use the nominal level thickness, also at the sea floor."


def make_resampler(member: Member) -> MonthlyResampler:
    if not (derived := DerivedFields(member)).inputs:
        raise InsufficientDataError(
            f"more than {', '.join(member.variables)} in {member.name}, such as tas or tos"
        )
    return MonthlyResampler(derived)


def compute_statistics(
    resamplers: list[MonthlyResampler], executor: Executor, worker_count: int
) -> list[MemberStatistics]:
    """Compute each member's statistics. Its years are split among the workers, and each value is read once."""
    task_counts, tasks = [], []
    for resampler in resamplers:
        years = np.unique([period.year for period in resampler.periods])
        task_counts.append(min(-(-worker_count // len(resamplers)), len(years)))
        tasks += [
            (resampler, range(part[0], part[-1] + 1)) for part in np.array_split(years, task_counts[-1])
        ]
    results, members = executor.map(accumulate_years, *zip(*tasks, strict=True)), []
    for resampler, task_count in zip(resamplers, task_counts, strict=True):
        statistics = PartialStatistics()
        for partial in islice(results, task_count):
            statistics.merge(partial)
        members.append(MemberStatistics(resampler, statistics))
    return members
