"""The ACE adapter: a checkpoint, initial conditions and forcing from files, and the members' initial states."""

from collections.abc import Hashable
from dataclasses import replace
from datetime import timedelta

import numpy as np

from atmos_adapter.ace import names
from atmos_adapter.ace.checkpoint import Checkpoint
from atmos_adapter.ace.forcing import ForcingFiles
from atmos_adapter.ace.forecasts import ForecastForcing, reseed_state
from atmos_adapter.ace.initial_states import InitialStates
from atmos_adapter.ace.model_file import infer_legacy_axes
from atmos_adapter.ace.settings import AceSettings
from atmos_adapter.ace.stepping import FmeAtmosphere, State
from atmos_adapter.dates import replace_year, require_same_hour
from atmos_adapter.forecasts import require_earlier_state
from atmos_adapter.hub import fetch_local_path
from seamline.errors import SetupError
from seamline.fields import LOWER_BOUNDARY_FIELDS, Fields
from seamline.time import Date, Window

MEMBER_NOISE = 0.01  # K: initial perturbation that separates the members of a deterministic model


class Ace(FmeAtmosphere):
    Settings = AceSettings
    reseed = staticmethod(reseed_state)

    def __init__(self, settings: AceSettings, period: Window) -> None:
        checkpoint = Checkpoint(fetch_local_path(settings.checkpoint), settings.names, settings.trusted)
        initial_path = fetch_local_path(settings.initial_condition)
        axes = checkpoint.coordinates or infer_legacy_axes(checkpoint.shape, initial_path)
        self._settings, self._initial_states = settings, InitialStates(initial_path, checkpoint, axes)
        self._forcing_files = ForcingFiles(checkpoint, axes, settings, period)
        self._forcing = ForecastForcing(self._forcing_files, checkpoint.native_names)
        self._spin_up_cache: tuple[Date, Date, State] | None = None  # origin, latest date and state
        name = f"ACE ({checkpoint.path.name})"
        super().__init__(
            name,
            checkpoint,
            self._forcing,
            period,
            settings.cpu_threads,
            settings.save,
            settings.implementation,
        )

        run_provenance = {"initial_condition": str(settings.initial_condition), "seed": str(settings.seed)}
        notes = []
        if settings.to_start:
            method = "re-dated to" if settings.to_start == "redate" else "run forward alone to"
            run_provenance["initial_state"] = f"{settings.initial_time}, {method} the start"
            if settings.to_start == "spin_up" and settings.max_spin_up_years:
                run_provenance["initial_state"] += (
                    f", within max_spin_up_years = {settings.max_spin_up_years}"
                )
            notes.append(f"The initial state is that of {run_provenance['initial_state']}.")
        if settings.member_lag_days:
            run_provenance["member_lag_days"] = str(settings.member_lag_days)
        provenance = self.description.provenance | self._forcing_files.provenance | run_provenance
        self.description = replace(self.description, provenance=provenance, notes=notes)

    def _get_forcing_version(self, date: Date) -> Hashable:
        """Forecasts from different starts have different forcing at the same date."""
        return self._forcing.get_cutoff(date)

    def require_start(self, date: Date) -> None:
        stored_time, origin = self._find_spin_up_origin(date)
        if self._starts_optimized:
            state = self.build_state(self._initial_states.read(stored_time), self._settings.seed)
            self._verify_optimized_step(
                state, self._build_uncoupled_surface(), Window(origin, origin + self.description.step)
            )

    def set_forecast_start(self, start: Date | None) -> None:
        self._forcing.start = start

    def require_forecast(self, start: Date, cold_member_count: int) -> None:
        if self._forcing.get_cutoff(start + self.description.step):
            method = "follow the previous year" if self._forcing.has_previous_year(start) else "persist"
            note = f"In forecasts, temperature and sea ice outside the ocean model {method}."
            notes = list(dict.fromkeys([*self.description.notes, note]))
            self.description = replace(self.description, notes=notes)
        for member in range(cold_member_count):
            self._get_lag(start, member)

    def _get_lag(self, start: Date, member: int) -> timedelta:
        """Return the offset of the member's initial state from `start`. In a forecast it is never positive."""
        lag = timedelta(days=member * self._settings.member_lag_days)
        if self._forcing.start is None:
            return lag
        stored_time, origin = self._find_spin_up_origin(start)
        require_earlier_state(stored_time, start)
        if start - lag < origin and not (
            origin == start and self._initial_states.has_time(stored_time - lag)
        ):
            raise SetupError(
                f"With atmosphere.member_lag_days={self._settings.member_lag_days}, member {member} of the forecast "
                f"from {start} needs the state of {lag.days} days earlier, which atmosphere.initial_condition lacks.",
                "Add that state, or set member_lag_days to 0.",
            )
        return -lag

    def start(self, date: Date, member: int) -> State:
        settings = self._settings
        stored_time, origin = self._find_spin_up_origin(date)
        lag = self._get_lag(date, member)
        if origin == date and self._initial_states.has_time(stored_time + lag):
            fields = self._initial_states.read(stored_time + lag)
        else:
            fields = self._run_uncoupled(stored_time, origin, date + lag)
        if member and not lag:
            rng = np.random.default_rng(settings.seed + member)
            for name, values in fields.items():
                if name.startswith(names.AIR_TEMPERATURE_PREFIXES):
                    fields[name] = values + rng.normal(0, MEMBER_NOISE, values.shape)
        return self.build_state(fields, settings.seed + member)

    def _find_spin_up_origin(self, start: Date) -> tuple[Date, Date]:
        """Return the initial state's time in its file, and the date in the run's calendar to integrate it from."""
        text, spin_up = self._settings.initial_time, self._settings.to_start == "spin_up"
        stored_time = self._initial_states.find_time(text or str(start))
        if not spin_up:
            require_same_hour(stored_time, start)
            return stored_time, start
        origin = replace_year(stored_time, stored_time.year, start.calendar)
        if max_years := self._settings.max_spin_up_years:
            years = range(max(stored_time.year, start.year - max_years), start.year + 1)
            anniversaries = (replace_year(stored_time, year, start.calendar) for year in years)
            origin = next(
                (
                    date
                    for date in anniversaries
                    if replace_year(date, date.year + max_years, date.calendar) >= start
                ),
                origin,
            )
        if origin > start or (start - origin) % self.description.step:
            raise SetupError(
                f"atmosphere.initial_time={stored_time} does not precede start={start} "
                f"by a multiple of {self.description.step}.",
                "Choose an earlier state, or set to_start: redate.",
            )
        self._forcing_files.require(Window(origin, start))
        return stored_time, origin

    def _build_uncoupled_surface(self) -> Fields:
        return dict.fromkeys(LOWER_BOUNDARY_FIELDS, np.zeros(self.description.grid.shape))

    def _run_uncoupled(self, stored_time: Date, origin: Date, end: Date) -> Fields:
        """Integrate from `origin` to `end` over the forcing's surface, continuing the previous call if possible."""
        self._forcing_files.require(Window(origin, end))
        if self._spin_up_cache and self._spin_up_cache[0] == origin and self._spin_up_cache[1] <= end:
            _, date, state = self._spin_up_cache
        else:
            date, state = (
                origin,
                self.build_state(self._initial_states.read(stored_time), self._settings.seed),
            )
        uncoupled = self._build_uncoupled_surface()
        for window in Window(date, end).split(self.description.step):
            state, _ = self.advance(state, uncoupled, window)
        self._spin_up_cache = origin, end, state
        return {name: tensor[0].cpu().numpy() for name, tensor in state.fields.items()}
