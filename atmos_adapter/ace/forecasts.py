"""What forecasts need of an fme model: forcing without later observations, and new random numbers."""

import math
from dataclasses import replace
from datetime import timedelta
from functools import cache

import numpy as np
from fme.core.random_state import RandomState
from fme.core.stepper_state import StepperState

from atmos_adapter.ace import names
from atmos_adapter.ace.forcing import ForcingFiles
from atmos_adapter.ace.stepping import State
from atmos_adapter.dates import replace_year
from seamline.fields import Fields
from seamline.time import Date, Window

ANOMALY_DECAY_TIME = timedelta(days=30)


def reseed_state(state: State, seed: int) -> State:
    stepper_state = StepperState.from_state_dict(state.stepper_state)
    stepper_state.random_state = RandomState.from_seed(seed)
    return replace(state, stepper_state=stepper_state.to_state_dict())


class ForecastForcing:
    """The forcing of `files`, except that surface temperature and sea ice after `start` come from before it.

    They follow the year before `start`, plus the difference from that year at `start`, which decays. If
    `files` lack that year, the values at `start` persist.
    """

    def __init__(self, files: ForcingFiles, native_names: dict[str, str]) -> None:
        self.grid, self._files = files.grid, files
        self.start: Date | None = None
        self._land, self._ocean, self._ice, self._temperature = (
            native_names[n] for n in names.SURFACE_INPUTS
        )
        self.has_previous_year = cache(self._index_previous_year)

    def get_cutoff(self, date: Date) -> Date | None:
        """Return `start` if the files' surface at `date` is a later observation, and otherwise None."""
        start, repeated_year = self.start, self._files.repeated_year
        if start is None or date <= start or (repeated_year is not None and repeated_year < start.year):
            return None
        return start

    def read_forcing(self, date: Date) -> Fields:
        forcing = self._files.read_forcing(date)
        if (start := self.get_cutoff(date)) is None:
            return forcing
        initial = self._files.read_forcing(start)
        surface = {name: initial[name] for name in (self._land, self._ocean, self._ice, self._temperature)}
        if self.has_previous_year(start):
            year_before = _subtract_years(start, 1)
            year_count = date.year - start.year
            year_count += _subtract_years(date, year_count) > start
            # A leap day maps to 28 February, which can precede `year_before` by some hours.
            analogue = self._files.read_forcing(max(_subtract_years(date, year_count), year_before))
            initial_analogue = self._files.read_forcing(year_before)
            weight = math.exp(-((date - start) / ANOMALY_DECAY_TIME))
            for name in (self._temperature, self._ice):
                surface[name] = analogue[name] + weight * (initial[name] - initial_analogue[name])
            non_land = np.clip(1 - initial[self._land], 0, 1)
            surface[self._ice] = np.clip(surface[self._ice], 0, non_land)
            surface[self._ocean] = non_land - surface[self._ice]
        return forcing | surface

    def _index_previous_year(self, start: Date) -> bool:
        is_historical = self._files.repeated_year is None
        return is_historical and self._files.covers(Window(_subtract_years(start, 1), start))


def _subtract_years(date: Date, year_count: int) -> Date:
    return replace_year(date, date.year - year_count, date.calendar)
