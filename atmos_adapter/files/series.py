"""The time series of one field across files, in SI units on the target grid."""

from datetime import timedelta
from functools import lru_cache

import numpy as np

from atmos_adapter.files.catalog import FieldVariable, FileCatalog
from atmos_adapter.files.fields import DEW_POINT
from atmos_adapter.files.settings import PrescribedForcingConfig
from atmos_adapter.files.timeline import Record, Timeline, get_month_window, is_monthly
from atmos_adapter.plausible import check_global_mean, sun_during
from seamline.errors import SetupError
from seamline.fields import ATMOSPHERE_FLUX_FIELDS, Array
from seamline.grid import LatLonGrid
from seamline.io.reader import FileVariable
from seamline.io.time_axis import TimeAxis, to_dates
from seamline.time import Date, Window

MAX_CACHED_RECORDS = 8
_SOLAR_CONSTANT = 1361.0  # W m-2
_MAX_NIGHT_FRACTION = 0.1  # of the global shortwave; a daily mean taken as instantaneous has 0.5
_MIN_COS_ZENITH = 0.01  # below this mean, a record does not determine the transmissivity
_DEFAULT_TRANSMITTED_FLUX = 0.5 * _SOLAR_CONSTANT  # assumed there, per unit of cos(zenith)


class FieldSeries:
    """Raises SetupError unless `sources` cover `period`."""

    def __init__(
        self,
        field: str,
        sources: list[FieldVariable],
        catalog: FileCatalog,
        settings: PrescribedForcingConfig,
        grid: LatLonGrid,
        period: Window,
    ) -> None:
        first = sources[0].variable
        self.label = str(first) + (f" and {len(sources) - 1} more" if len(sources) > 1 else "")
        self._field, self._catalog, self._grid = field, catalog, grid
        self._is_flux = field in ATMOSPHERE_FLUX_FIELDS
        self._accumulation = settings.accumulation if self._is_flux else None
        axes = {source: _require_time_axis(source.variable) for source in sources}
        for source, axis in axes.items():
            if axis.calendar != axes[sources[0]].calendar:
                raise SetupError(
                    f"{source.variable} and {first} have different calendars.", "Use one dataset."
                )
        dates = {source: to_dates(axis.timestamps, axis.calendar) for source, axis in axes.items()}
        self._is_monthly = is_monthly([date for source in sources for date in dates[source]])
        self._periods = {source: self._find_periods(source, axis) for source, axis in axes.items()}
        self.notes = [note for axis in axes.values() for note in axis.notes]
        by_time: dict[Date, tuple[FieldVariable, int, Record]] = {}
        for source, axis in axes.items():
            records = self._build_records(source.variable, axis, dates[source])
            duplicates = [record.time for record in records if record.time in by_time]
            if len(duplicates) > 1:  # a file may end with the first time of the next
                raise SetupError(
                    f"{by_time[duplicates[-1]][0].variable} and {source.variable} both hold {field} "
                    f"at {duplicates[-1]}.",
                    "List one set of files in paths, or select one variable in names.",
                )
            by_time |= {record.time: (source, index, record) for index, record in enumerate(records)}
        self._entries = [by_time[time] for time in sorted(by_time)]
        self._timeline = Timeline([record for _, _, record in self._entries], settings.repeat, self.label)
        self._timeline.require_coverage(period)
        self._get_record = lru_cache(MAX_CACHED_RECORDS)(self._read_record)

    def read_window(self, window: Window) -> Array:
        """Return a flux's mean over `window`, or a state's value at its end. Raises SetupError if implausible."""
        timeline = self._timeline
        weights = (timeline.compute_mean_weights if self._is_flux else timeline.compute_end_weights)(window)
        values = np.asarray(sum(weight * self._get_record(index) for index, weight in weights.items()))
        source, record, _ = self._entries[max(weights, key=weights.__getitem__)]
        if self._field.startswith("shortwave") and not timeline.is_tiled(window):
            cos_zenith = sum(
                weight * sun_during(self._entries[index][2].interval, self._grid)
                for index, weight in weights.items()
            )
            power = values * self._grid.area
            if power[cos_zenith == 0].sum() > _MAX_NIGHT_FRACTION * power.sum() > 0:
                raise SetupError(
                    f"{source.variable.describe_record(record)} has shortwave radiation where it is night, "
                    "so it is a mean over a longer period, or its times are not valid times in UTC.",
                    "Add time bounds. Or date each mean at its end, and set accumulation to its period.",
                )
            # The records determine the transmissivity, and the window's solar geometry the diurnal cycle.
            deficit = np.maximum(_MIN_COS_ZENITH - cos_zenith, 0)
            transmitted = (values + _DEFAULT_TRANSMITTED_FLUX * deficit) / (cos_zenith + deficit)
            values = np.minimum(transmitted, _SOLAR_CONSTANT) * sun_during(window, self._grid)
        name = "air_temperature" if self._field == DEW_POINT else self._field
        if fault := check_global_mean(name, values, self._grid):
            raise SetupError(
                f"From {source.variable.describe_record(record)}, {fault}.",
                "Check its units, its sign and accumulation.",
            )
        return values

    def _find_periods(self, source: FieldVariable, axis: TimeAxis) -> Array:
        """Return the seconds by which each record is divided: 1 unless it is a sum."""
        if source.conversion.is_accumulated:
            if self._accumulation:
                return np.full(len(axis.timestamps), self._accumulation.total_seconds())
            if (periods := source.variable.find_accumulation_periods()) is not None:
                return periods
        elif (
            self._accumulation
            or not self._is_flux
            or axis.has_bounds
            or self._is_monthly
            or source.variable.time_method in ("point", "instant", "")
        ):
            return np.ones(len(axis.timestamps))
        raise SetupError(
            f"{source.variable} is {'summed' if source.conversion.is_accumulated else 'averaged'} "
            "over a period that the file does not state.",
            "Set accumulation: it is 1 hour in hourly ERA5, even if you took every sixth hour, "
            "and 1 day in its monthly means.",
        )

    def _build_records(self, variable: FileVariable, axis: TimeAxis, dates: list[Date]) -> list[Record]:
        if axis.has_bounds and variable.time_method != "point":
            starts, ends = (to_dates(edges, axis.calendar) for edges in axis.bounds.T)
            intervals = list(map(Window, starts, ends, strict=True))
        elif self._is_monthly:
            intervals = [get_month_window(date) for date in dates]
        else:
            return [Record(date, Window(date - (self._accumulation or timedelta()), date)) for date in dates]
        return [Record(interval.start + interval.length / 2, interval) for interval in intervals]

    def _read_record(self, index: int) -> Array:
        source, record, _ = self._entries[index]
        period = self._periods[source][record]
        return self._catalog.read_record(source, record, self._grid.lon, self._grid.lat, period)


def _require_time_axis(variable: FileVariable) -> TimeAxis:
    if not variable.time or not variable.time.timestamps.size:
        raise SetupError(f"{variable} has no times.", "Give it a time axis, or use constant.")
    if len(variable.time.dimensions) > 1 and len(set(variable.time.timestamps)) < len(
        variable.time.timestamps
    ):
        raise SetupError(
            f"{variable} has overlapping forecasts along {variable.time.dimensions}.",
            "Select one forecast or member for each valid time.",
        )
    return variable.time
