"""The reference on the forecasts' grid: its value in a period, and in the same period of other years."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from coupler.plugins.maps import find_nearest_cells, sample_cells
from coupler.plugins.sources import OpenFiles
from coupler.plugins.verification.hindcasts import Hindcasts
from coupler.plugins.verification.series import find_preceding_records, find_records, read_mean
from seamline.fields import Array
from seamline.io.time_axis import to_date
from seamline.time import Date, Window

MIN_CLIMATOLOGY_YEARS = 10


class Reference:
    """Fields are flat arrays over the forecasts' cells."""

    def __init__(self, hindcasts: Hindcasts, files: OpenFiles) -> None:
        self._series, self._files, self._cells = hindcasts.reference, files, None
        if hindcasts.grids:
            grid, own = hindcasts.grids
            if not grid.matches(own):
                self._cells = find_nearest_cells(own.lon, own.lat, grid.lon, grid.lat).ravel()
        self.read = lru_cache(hindcasts.count_cached_fields())(self._read)
        first, last = (to_date(time, self._series.calendar) for time in self._series.bounds.flat[[0, -1]])
        self.span = Window(first, last)

    def _read(self, records: range) -> Array:
        field = read_mean(self._series, records, self._files)
        return field if self._cells is None else sample_cells(field, self._cells)

    def find_records(self, period: Window) -> range:
        return find_records(self._series, period)

    def find_preceding_period(self, date: Date, seconds: float) -> Window | None:
        """Return the latest observed period of about `seconds` that ends by `date`."""
        records, series = find_preceding_records(self._series, date, seconds), self._series
        edges = (series.bounds[records[0], 0], series.bounds[records[-1], 1]) if records else ()
        return Window(*(to_date(edge, series.calendar) for edge in edges)) if records else None

    def select_climatology_years(self, periods: Sequence[Window]) -> range:
        """Return the years that `periods` span or, if those are few, all years of the reference."""
        years = range(periods[0].start.year, periods[-1].start.year + 1)
        is_short = len(years) < MIN_CLIMATOLOGY_YEARS
        return range(self.span.start.year, self.span.end.year + 1) if is_short else years

    def find_other_years(
        self, period: Window, years: range, excluded_years: Sequence[int] = ()
    ) -> list[range]:
        """Return the records of `period` in each of `years` that has them, except in its own year."""
        own_year = period.start.year
        offsets = [year - own_year for year in years if year not in (own_year, *excluded_years)]
        return list(filter(None, (find_records(self._series, period, offset) for offset in offsets)))

    def compute_climatology(self, years: list[range]) -> Array:
        """Return the mean of the result of `find_other_years`."""
        return np.asarray(sum(self.read(records).astype(float) for records in years) / len(years))
