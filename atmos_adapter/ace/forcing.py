"""Forcing from files: historical or one year repeated, with CO2 from the files, fixed or scaled."""

from functools import lru_cache
from pathlib import Path

import cftime
import numpy as np

from atmos_adapter.ace import names
from atmos_adapter.ace.checkpoint import Checkpoint
from atmos_adapter.ace.model_file import Axes, ModelFile
from atmos_adapter.ace.settings import AceSettings
from atmos_adapter.dates import replace_year
from atmos_adapter.hub import HubPath, fetch_local_path
from seamline.errors import SetupError
from seamline.fields import Fields
from seamline.grid import LatLonGrid
from seamline.io.files import is_dataset_directory
from seamline.io.reader import InputFile
from seamline.time import Date, Window

MAX_OPEN_FILES = 16


class ForcingFiles:
    """Raises SetupError unless the files cover `period`. Records are cached up to `forcing_memory_gb`."""

    def __init__(self, checkpoint: Checkpoint, axes: Axes, settings: AceSettings, period: Window) -> None:
        self._checkpoint, self._axes, self._source = checkpoint, axes, settings.forcing
        self._year, self._calendar = settings.repeat_year, period.start.calendar
        self._co2_name, self._co2_scale = checkpoint.native_names.get(names.CO2, ""), settings.co2_scale
        if self._co2_name not in checkpoint.forcing_names and (settings.co2_ppm or settings.co2_scale != 1):
            raise SetupError(f"{checkpoint.path.name} takes no CO2.", "Remove co2_ppm and co2_scale.")
        self._variables = [n for n in checkpoint.forcing_names if n != self._co2_name or not settings.co2_ppm]
        self._open = lru_cache(MAX_OPEN_FILES)(self._open_file)
        self._records: dict[Date, tuple[Path, int]] = {}
        self._indexed: set[Path] = set()
        self._checked: set[Path] = set()
        self.require(period)

        first = self._read(self._to_file_date(period.start))
        lat, lon = axes
        self.grid = LatLonGrid(lon, lat, first[checkpoint.native_names[names.LAND]].clip(0, 1).astype(float))
        constant = self._open(self._records[self._to_file_date(period.start)][0]).constant_fields
        size = sum(
            values.nbytes for name, values in first.items() if name not in constant and all(values.strides)
        )
        self._read_cached = lru_cache(int(settings.forcing_memory_gb * 1e9 / max(size, 1)))(self._read)

        self.provenance = {"forcing": str(self._source)}
        self._fixed_co2: float | None = None
        if self._year is not None:
            self.provenance["forcing_year_repeated"] = str(self._year)
        if self._co2_name in checkpoint.forcing_names:
            ppm = (
                1.0 if checkpoint.get_training_mean(self._co2_name) > 1 else 1e-6
            )  # in the checkpoint's unit
            if settings.co2_ppm:
                self._fixed_co2 = settings.co2_ppm * ppm
            elif self._year is not None:
                self._fixed_co2 = self._compute_annual_mean(self._co2_name, self._year)
            self.provenance["co2"] = (
                f"{self._co2_scale * self._fixed_co2 / ppm:.6g} ppm, fixed"
                if self._fixed_co2
                else f"{self._co2_scale:g} times the forcing's"
            )

    def read_forcing(self, date: Date) -> Fields:
        fields = self._read_cached(self._to_file_date(date))
        if self._co2_name not in self._checkpoint.forcing_names:
            return fields
        co2 = self._co2_scale * (self._fixed_co2 or fields[self._co2_name])
        return fields | {self._co2_name: np.broadcast_to(co2, self.grid.shape)}

    def require(self, period: Window) -> None:
        """Fetch the files of `period`, and raise SetupError unless they hold every step and its end."""
        self._index_period(period)
        if self._year is not None:
            period = self._get_year_window(self._year)
        times = [window.start for window in period.split(self._checkpoint.step)]
        for date in times if self._year is not None else [*times, period.end]:
            if date not in self._records:
                raise self._build_missing_time_error(date, period)
            if self._records[date][0] not in self._checked:
                self._check_values(date)

    def covers(self, period: Window) -> bool:
        """Fetch the files of `period`, and return whether they hold every step."""
        self._index_period(period)
        return all(window.start in self._records for window in period.split(self._checkpoint.step))

    @property
    def repeated_year(self) -> int | None:
        return self._year

    def _index_period(self, period: Window) -> None:
        years = range(period.start.year, period.end.year + 1) if self._year is None else [self._year]
        for path in self._list_files(years):
            if path not in self._indexed:
                self._index_file(path)

    def _get_year_window(self, year: int) -> Window:
        return Window(*(cftime.datetime(year + i, 1, 1, calendar=self._calendar) for i in (0, 1)))

    def _to_file_date(self, date: Date) -> Date:
        return date if self._year is None else replace_year(date, self._year, self._calendar)

    def _list_files(self, years: range | list[int]) -> list[Path]:
        source = self._source
        if isinstance(source, HubPath):
            if source.path.lower().endswith(".nc"):
                return [fetch_local_path(source)]
            return [fetch_local_path(source / f"forcing_{year:04d}.nc") for year in years]
        if not is_dataset_directory(source):
            return [source]
        if not (paths := sorted(source.glob("[!.]*.[nN][cC]"))):
            raise SetupError(
                f"The forcing directory {source} holds no .nc file.",
                "Set forcing to the directory that holds forcing_YYYY.nc.",
            )
        return paths

    def _index_file(self, path: Path) -> None:
        with InputFile(path, "forcing file") as file:
            dates = file.read_dates()
        if dates and dates[0].calendar != self._calendar:
            file_calendar = dates[0].calendar
            # A repeated year needs only the same months, so it is valid with or without leap days.
            if self._year is None or self._records or "360_day" in (file_calendar, self._calendar):
                raise SetupError(
                    f"The forcing file {path} has the {file_calendar} calendar, but the run has {self._calendar}.",
                    f"Set calendar to {file_calendar}, or use other files.",
                )
            self._calendar = file_calendar
        duplicates = sorted(self._records.keys() & dates)
        if len(duplicates) > 1:  # a year may end with the first time of the next
            raise SetupError(
                f"The forcing files {self._records[duplicates[-1]][0]} and {path} both hold {duplicates[-1]}.",
                "Keep one set of forcing in the directory.",
            )
        self._records |= {date: (path, index) for index, date in enumerate(dates)}
        self._indexed.add(path)

    def _check_values(self, date: Date) -> None:
        path, fields = self._records[date][0], self._read(date)
        total = sum(
            fields[self._checkpoint.native_names[name]] for name in (names.LAND, names.OCEAN, names.ICE)
        )
        if (excess := np.abs(total - 1).max()) > 0.05:
            raise SetupError(
                f"The land, ocean and ice fractions in {path} miss a sum of 1 by up to {excess:.2g}.",
                "Give each as a fraction of the total cell area.",
            )
        self._checked.add(path)

    def _build_missing_time_error(self, date: Date, period: Window) -> SetupError:
        if self._year is None and date > period.start and date > max(self._records):
            return SetupError(
                f"The forcing in {self._source} ends at {max(self._records)}, but the last step needs {period.end}.",
                f"Add forcing up to {period.end}, shorten the run, or set repeat_year.",
            )
        return SetupError(
            f"The forcing in {self._source} lacks {date}.",
            f"Add the file that holds it: the run needs every step from {period.start} to {period.end}.",
        )

    def _compute_annual_mean(self, name: str, year: int) -> float:
        records = [
            self._records[window.start] for window in self._get_year_window(year).split(self._checkpoint.step)
        ]
        return float(
            np.mean([self._open(path).read_field(name, index)[0, 0] for path, index in records], dtype=float)
        )

    def _open_file(self, path: Path) -> ModelFile:
        return ModelFile(path, "forcing file", self._variables, self._axes)

    def _read(self, date: Date) -> Fields:
        if date not in self._records:
            raise SetupError(f"The forcing in {self._source} lacks {date}.", "Add the file that holds it.")
        path, index = self._records[date]
        fields = self._open(path).read(index)
        for name, values in fields.items():
            self._checkpoint.check_within_training_range(name, values, path)
        return fields
