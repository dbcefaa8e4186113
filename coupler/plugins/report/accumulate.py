"""The single pass over a member's files. Each worker reduces a range of years, and the results are merged."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from coupler.plugins.maps import choose_view
from coupler.plugins.report.derived import FIRST_MONTH_FIELDS, FLUXES, HEAT_FLUXES
from coupler.plugins.report.errors import MIN_YEARS
from coupler.plugins.report.interior import DEPTH_BANDS, LatitudeBins
from coupler.plugins.report.ocean.fields import DIAGNOSTICS
from coupler.plugins.report.reductions import (
    AreaIntegral,
    Drift,
    Mean,
    Regression,
    is_complete_month,
    mask_ice_extent,
)
from coupler.plugins.report.resample import MonthlyResampler, Period, count_days
from coupler.plugins.report.variability import Variability
from coupler.plugins.sources import HorizontalGrid
from seamline.fields import Array, Fields
from seamline.regions import REGIONS

Key = tuple[str, str]  # the names of a field and of a statistic

LATITUDE_BANDS = {
    "tropics": "20°S-20°N",
    "northern_extratropics": "30-70°N",
    "southern_extratropics": "30-70°S",
}
SEASONAL_FIELDS = ("tos", "hfsso", "hflso", "tauuo")
DRIFT_FIELDS = ("tos", "zos", "sos", "tas")
_REGRESSED_FIELDS = ("pr", "psl", "ps", "uas", "vas")
_MAPPED_FIELDS = ("tas", "pr", "uas", "vas", "tos", "sos", "zos", "siconc", "prw", "rtmt", *FLUXES)
_MAPPED_MONTHS = {"siconc": range(1, 13), "mlotst": (3, 9)}
_AREA_MEANS = (
    *((name, "global") for name in _MAPPED_FIELDS),
    *((name, band) for name in SEASONAL_FIELDS for band in LATITUDE_BANDS),
    *(("tos", region) for region in ("nino34", "east_pacific", "west_pacific")),
    *((name, "nino34") for name in ("rsds", "hfsso", "hflso")),
    *((name, "nino4") for name in ("uas", "tauuo")),
    *((name, "nino3") for name in ("tos", "zos", "hfds")),
)
_MAX_ICE_FREE_CONCENTRATION = 1  # %


@dataclass
class PartialStatistics:
    series: dict[Key, dict[Period, float]] = field(default_factory=lambda: defaultdict(dict))
    means: dict[Key, Mean] = field(default_factory=lambda: defaultdict(Mean))
    drifts: dict[Key, Drift] = field(default_factory=lambda: defaultdict(Drift))
    regressions: dict[Key, Regression] = field(default_factory=lambda: defaultdict(Regression))
    variabilities: dict[Key, Variability] = field(default_factory=lambda: defaultdict(Variability))

    def merge(self, other: PartialStatistics) -> None:
        for key, values in other.series.items():
            self.series[key] |= values
        for kind in ("means", "drifts", "regressions", "variabilities"):
            for key, reduction in getattr(other, kind).items():
                getattr(self, kind)[key].merge(reduction)


def accumulate_years(resampler: MonthlyResampler, years: range) -> PartialStatistics:
    accumulator = _Accumulator(resampler)
    for period, fields in resampler.read(years):
        accumulator.add(period, fields)
    return accumulator.statistics


class _Accumulator:
    def __init__(self, resampler: MonthlyResampler) -> None:
        self.statistics, self._resampler, self._derived = PartialStatistics(), resampler, resampler.derived
        self._series = self.statistics.series
        self._is_long = resampler.periods[-1].year - resampler.periods[0].year + 1 >= MIN_YEARS
        self._get_integral = cache(self._make_integral)
        self._get_bins = cache(lambda grid: LatitudeBins(grid.lat, grid.area))
        self._get_domain = cache(lambda grid: choose_view(grid.lon, grid.lat))

    def _make_integral(self, grid: HorizontalGrid, region: str) -> AreaIntegral | None:
        """Return None if `grid` does not cover `region`. On a regional grid, "global" is the entire grid."""
        if region in ("northern", "southern"):  # a cell on the equator counts once
            weights = grid.area * (REGIONS["northern"].contains(grid.lon, grid.lat) == (region == "northern"))
            return AreaIntegral(weights) if weights.any() else None
        if region != "global" and not REGIONS[region].is_covered_by(self._get_domain(grid)):
            return None
        return AreaIntegral(grid.area * REGIONS[region].contains(grid.lon, grid.lat))

    def add(self, period: Period, fields: Fields) -> None:
        self._add_surface(period, fields)
        self._add_interior(period, fields)
        self._add_dynamics(period, fields)
        if "siconc" in fields:
            self._add_ice(period, fields)
        if self._is_long and period.month_count == 1 and period in self._series.get(("tos", "nino34"), ()):
            self._add_enso(period, fields)

    def _integrate(self, name: str, region: str, values: Array) -> list[float] | None:
        """Return the integral and the valid area, or None if the grid does not cover `region`."""
        integral = self._get_integral(self._derived.get_grid(name), region)
        return integral.integrate(values[None])[:, 0].tolist() if integral else None

    def _regrid(self, fields: Fields, name: str, target: str) -> Array:
        return self._derived.regrid(fields[name], name, self._derived.get_grid(target))

    def _add_to_year(self, reduction: Drift | Variability, name: str, period: Period, values: Array) -> None:
        weights = self._resampler.coverage[name][period]
        days_in_year = count_days(Period(12 * period.year, 12), weights.calendar)
        reduction.add(values, weights.days, period.year, days_in_year)

    def _add_drift(self, name: str, statistic: str, period: Period, values: Array) -> None:
        self._add_to_year(self.statistics.drifts[name, statistic], name, period, values)

    def _add_means(self, name: str, period: Period, values: Array) -> None:
        days = self._resampler.coverage[name][period].days
        self.statistics.means[name, "mean"].add(values, days)
        for statistic, weights in self._resampler.mean_weights[name].items():
            if period in weights:
                self.statistics.means[name, statistic].add(values, weights[period])
        for statistic, years in self._resampler.variability_years[name].items():
            if period.year in years:
                self._add_to_year(self.statistics.variabilities[name, statistic], name, period, values)
        if period.month_count == 1 and period.month in _MAPPED_MONTHS.get(name, ()):
            self.statistics.means[name, f"month_{period.month}"].add(values, days)

    def _add_surface(self, period: Period, fields: Fields) -> None:
        for name, region in _AREA_MEANS:
            if name in fields and (sums := self._integrate(name, region, fields[name])):
                self._series[name, region][period] = sums[0] / sums[1]
                if region == "global":
                    self._series[name, "area"][period] = sums[1]
        for name in fields.keys() & _MAPPED_FIELDS:
            self._add_means(name, period, fields[name])
            if self._is_long and name in DRIFT_FIELDS:
                self._add_drift(name, "drift", period, fields[name])

    def _add_dynamics(self, period: Period, fields: Fields) -> None:
        for name in fields.keys() & DIAGNOSTICS.keys():
            if DIAGNOSTICS[name].is_scalar:
                self._series[name, "global"][period] = float(fields[name])
            else:
                self._add_means(name, period, fields[name])

    def _add_ice(self, period: Period, fields: Fields) -> None:
        for name in fields.keys() & {"siconc", "sivol"}:
            values = mask_ice_extent(fields[name]) if name == "siconc" else fields[name]
            for hemisphere in ("northern", "southern"):
                if sums := self._integrate(name, hemisphere, values):
                    self._series[name, hemisphere][period] = sums[0] / 1e12
        if period == self._resampler.first_ice_period:
            for name in fields.keys() & {"siconc", "tas", *FIRST_MONTH_FIELDS}:
                self.statistics.means[name, "first"].add(fields[name])
        for name in fields.keys() & HEAT_FLUXES:
            is_ice_free = self._regrid(fields, "siconc", name) < _MAX_ICE_FREE_CONCENTRATION
            if sums := self._integrate(name, "global", np.where(is_ice_free, fields[name], np.nan)):
                self._series[name, "ice_free"][period] = sums[0] / sums[1]

    def _add_enso(self, period: Period, fields: Fields) -> None:
        def add(name: str, statistic: str, predictor: Array | float, values: Array) -> None:
            weights = (self._resampler.coverage[variable][period] for variable in (name, "tos"))
            if np.isfinite(index) and all(
                is_complete_month(w.days, count_days(period, w.calendar)) for w in weights
            ):
                self.statistics.regressions[name, statistic].add(predictor, values, period.month)

        index = self._series["tos", "nino34"][period]
        for name in fields.keys() & _REGRESSED_FIELDS:
            add(name, "on_nino34", index, fields[name])
        if "uas" in fields and {("tos", "east_pacific"), ("tos", "west_pacific")} <= self._series.keys():
            gradient = (
                self._series["tos", "east_pacific"][period] - self._series["tos", "west_pacific"][period]
            )
            add("uas", "on_gradient", gradient, fields["uas"])
        if "rsds" in fields:
            add("rsds", "on_sst", self._regrid(fields, "tos", "rsds"), fields["rsds"])
        if {"hflso", "hfsso"} <= fields.keys():
            turbulent = fields["hflso"] + self._regrid(fields, "hfsso", "hflso")
            add("hflso", "with_sensible_on_sst", self._regrid(fields, "tos", "hflso"), turbulent)

    def _add_interior(self, period: Period, fields: Fields) -> None:
        for name in fields.keys() & {"thetao", "so"}:
            variable = self._derived.member[name]
            assert variable.levels
            thickness = nominal = variable.levels.thickness
            if "thkcello" in fields and fields["thkcello"].shape == fields[name].shape:
                thickness = fields["thkcello"]
            integrals = self._get_bins(variable.cells).integrate(fields[name], thickness)
            self._series[name, "global"][period] = integrals.average_between(0, np.inf, nominal)
            for band, depths in DEPTH_BANDS.items():
                if np.isfinite(mean := integrals.average_between(*depths, nominal)):
                    self._series[name, band][period] = mean
            if name == "thetao":
                self._series[name, "heat_content"][period] = integrals.heat_content / 1e21
            self._add_drift(name, "zonal_drift", period, integrals.zonal_mean)
