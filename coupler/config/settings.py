"""The keys of `run.yaml`."""

from datetime import timedelta
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    PrivateAttr,
    field_validator,
    model_validator,
)

from coupler.config.batch_settings import BatchSettings
from coupler.config.flux_settings import FluxSettings
from coupler.config.hindcast_settings import MAX_FORECASTS, HindcastSettings
from coupler.config.members import MemberSpec, compute_perturbation_seed
from coupler.config.ocean_settings import OceanSection, PluginName
from coupler.config.perturbation_settings import Perturbations
from seamline.durations import DurationSetting, FixedDurationSetting
from seamline.settings import CommandLine, Section
from seamline.time import Calendar, Date, Duration, Window, format_date, normalize_calendar, parse_date

MAX_YEARS = 10_000
MAX_LEGS = 100_000
MAX_MEMBERS = 100
DEFAULT_FORECASTS_PER_WORKER = 4

Frequency = Literal["monthly", "daily", "window"]


class AtmosphereSettings(Section):
    """The atmosphere model. All other keys belong to its adapter, and the worker validates them."""

    model_config = ConfigDict(extra="allow")

    model: PluginName
    """An installed adapter, such as `ace` or `demo`, or `module:Class`."""


class CouplingSettings(Section):
    """The coupling scheme and period."""

    order: Literal["overlap", "sequential"] = "overlap"
    """`overlap`: concurrent, lagged coupling; the atmosphere receives the ocean state of one window earlier.
    `sequential`: the ocean waits while the atmosphere steps with the current ocean state."""
    exchange_every: FixedDurationSetting | None = None
    """The interval between exchanges with the ocean. It must divide the atmosphere's time step, the default."""


class OutputSettings(Section):
    """Output files and restarts."""

    frequencies: Annotated[list[Frequency], BeforeValidator(lambda f: [f] if isinstance(f, str) else f)] = (
        Field(default=["monthly"])
    )
    """Any of `monthly`, `daily` and `window`."""
    keep_restarts: PositiveInt | None = None
    """Keep only this many of each member's latest restarts. By default all are kept."""
    when_finished: list[CommandLine] = Field(default=[])
    """Subcommands, such as `report . -o report`, to run in the run directory when the run finishes."""


class AlarmLimits(Section):
    """Alarm thresholds. An alarm is reported, and does not stop the run."""

    ice_thickness: PositiveFloat = 12.0
    """Ice volume per area in any one cell, m."""
    ice_zigzag: PositiveFloat = 3.0
    """RMS oscillation of the ice surface temperature between exchanges, K."""
    ice_drift: PositiveFloat = 0.4
    """Relative change of a hemisphere's annual mean ice volume, if monotonic over five years."""
    heat_imbalance: PositiveFloat = 5.0
    """Annual mean net surface heat flux into a global ocean, W/m2."""
    water_imbalance: PositiveFloat = 0.15
    """Annual freshwater flux into a global ocean, m. Runoff that is not routed counts as 0.11 m."""
    slowdown: float = Field(default=2.0, gt=1)
    """Ratio of a member's median throughput to that of the last ten minutes."""


class HealthSettings(Section):
    """Failure detection, retries and notification. The timeouts are in wall time."""

    heartbeat_deadline: FixedDurationSetting = Duration(seconds=120)
    """Timeout for a process's heartbeat, after which it counts as dead or suspended."""
    progress_deadline: FixedDurationSetting = Duration(seconds=1800)
    """Timeout for the next exchange, after which the leg counts as hung."""
    startup_deadline: FixedDurationSetting = Duration(seconds=3600)
    """Timeout for loading the atmosphere, and for a leg's first exchange."""
    retries: int = Field(default=2, ge=0, le=100)
    """The number of retries of a leg after a hardware or system failure. A blow-up is never retried."""
    alarms: AlarmLimits = AlarmLimits()
    notify: CommandLine | None = None
    """A command to run on failure, alarm and finish, with SEAMLINE_EVENT, SEAMLINE_MESSAGE and SEAMLINE_RUN set."""


class RunSettings(Section):
    """The top-level keys."""

    start: Annotated[str, BeforeValidator(str)] | None = None
    """The first date, year first: `1951-01-01`. Required, except in a hindcast set, which ignores it."""
    length: DurationSetting
    """Such as `10 days` or `70 years`. Increase it to extend a run. In a hindcast set, the length of each forecast."""
    leg_length: DurationSetting = Duration(months=12)
    """The interval between restarts, and so the maximum simulated time that a failure loses."""
    calendar: Annotated[Calendar, BeforeValidator(lambda name: normalize_calendar(str(name)))] = (
        "proleptic_gregorian"
    )
    """`proleptic_gregorian` (or `standard`), `noleap` or `360_day`."""
    members: int = Field(default=1, ge=1, le=MAX_MEMBERS)
    """The ensemble size. Members differ by the atmosphere's seed or lag. In a hindcast set, the size for each start."""
    max_parallel: int | None = Field(default=None, ge=1, le=1000)
    """The maximum number of oceans that run at once. By default all members, or 4 per worker in a hindcast set."""
    workers: int = Field(default=1, ge=1)
    """The number of workers, one per GPU. Worker i serves the members i, i + workers, and so on."""
    atmosphere: AtmosphereSettings
    ocean: OceanSection
    coupling: CouplingSettings = CouplingSettings()
    fluxes: FluxSettings = FluxSettings()
    perturbations: Perturbations = Field(default={})
    """Transforms of the exchanged fields, by name. They apply in the order given."""
    hindcast: HindcastSettings | None = None
    output: OutputSettings = OutputSettings()
    health: HealthSettings = HealthSettings()
    batch: BatchSettings = BatchSettings()

    _record: dict[str, Any] = PrivateAttr(default_factory=dict)

    @field_validator("length", "leg_length")
    @classmethod
    def _check_duration_limit(cls, duration: Duration) -> Duration:
        if duration.months > 12 * MAX_YEARS or duration.seconds > 366 * 86400 * MAX_YEARS:
            raise ValueError(f"{duration} exceeds the limit of {MAX_YEARS} years")
        return duration

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        try:
            period = Window(self.starts[0], self.length.add_to(self.starts[0]))
        except ValueError as error:
            raise ValueError(f"{'hindcast.starts' if self.hindcast else 'start'}: {error}") from None
        if (count := len(self.starts) * self.members) > MAX_FORECASTS:
            raise ValueError(
                f"hindcast.starts: {len(self.starts):,} starts of members = {self.members} are {count:,} "
                f"forecasts, and the limit is {MAX_FORECASTS:,}. Divide the starts among several runs"
            )
        if self.workers > self.parallel_count:
            key = "members" if self.parallel_count == count else "max_parallel"
            raise ValueError(
                f"workers: {self.workers} exceeds {key} = {getattr(self, key)}, so some would be idle"
            )
        if (self.leg_length.add_to(period.start) - period.start).total_seconds() * MAX_LEGS < (
            period.length.total_seconds()
        ):
            raise ValueError(
                f"leg_length: {self.leg_length} exceeds the limit of {MAX_LEGS} legs. Increase it"
            )
        return self

    @cached_property
    def starts(self) -> list[Date]:
        """The start dates, oldest first. Only a hindcast set has several."""
        if self.hindcast:
            return self.hindcast.list_starts(self.calendar)
        if self.start is None:
            raise ValueError("Field required")
        return [parse_date(self.start, self.calendar)]

    @property
    def period(self) -> Window:
        # A later start can end earlier in the day, if both ends are clamped to the last day of a month.
        return Window(self.starts[0], max(map(self.length.add_to, self.starts)))

    @property
    def parallel_count(self) -> int:
        """The number of members that run at once."""
        default = DEFAULT_FORECASTS_PER_WORKER * self.workers if self.hindcast else self.members
        return min(self.max_parallel or default, len(self.starts) * self.members)

    def list_members(self) -> list[MemberSpec]:
        """List the members in the order of their indices. `period` contains the period of each."""
        hindcast, specs = self.hindcast, list[MemberSpec]()
        for start in self.starts:
            period = Window(start, self.length.add_to(start))
            ocean = hindcast.get_initial_directory(start) if hindcast else None
            atmosphere = ocean if hindcast and hindcast.restores_atmosphere else None
            for member in range(self.members):
                # Member 0 too: unperturbed, it would repeat the run that it is verified against.
                seed = compute_perturbation_seed(start, member) if atmosphere else None
                specs.append(MemberSpec(len(specs), period, member, ocean, atmosphere, seed, bool(hindcast)))
        return specs

    def get_exchange_step(self, atmosphere_step: timedelta) -> timedelta:
        every = self.coupling.exchange_every
        return timedelta(seconds=every.seconds) if every else atmosphere_step

    def attach_record(self, record: dict[str, Any]) -> None:
        self._record = record

    def get_record(self) -> dict[str, Any]:
        """Return what a restart stores about the origin of these settings; see `build_settings_record`."""
        return self._record

    def get_result_affecting_settings(self) -> dict[str, Any]:
        """Return the settings that affect the result, and so cannot change within a run, by dotted key."""
        sections: dict[str, Any] = {"ocean": self.ocean.dump_result_affecting_keys()}
        sections |= self.model_dump(mode="json", include={"coupling", "fluxes", "perturbations"})
        if self.hindcast:  # Later starts may be added, so each restart records only its own.
            hindcast = self.hindcast.model_dump(mode="json", exclude={"starts"})
            sections |= {"hindcast": hindcast, "members": self.members}
        return {
            **({} if self.hindcast else {"start": format_date(self.starts[0])}),
            "calendar": self.calendar,
            "atmosphere.model": self.atmosphere.model,
            "atmosphere": self.atmosphere.model_extra,
            **_flatten_to_dotted_keys(sections),
        }


def _flatten_to_dotted_keys(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for key, value in values.items():
        flat.update(
            _flatten_to_dotted_keys(value, f"{prefix}{key}.")
            if isinstance(value, dict)
            else {f"{prefix}{key}": value}
        )
    return flat
