"""The keys of `model: ace`."""

from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from atmos_adapter.ace.names import ALIASES
from atmos_adapter.dates import DateText
from atmos_adapter.hub import Source
from seamline.settings import Section, suggest_name

Implementation = Literal["auto", "optimized", "fme"]


class AceSettings(Section):
    checkpoint: Source
    """An fme checkpoint, such as hf://allenai/ACE2-ERA5/ace2_era5_ckpt.tar."""
    trusted: bool = False
    """Load a checkpoint that holds Python objects. Such a file can run any code."""
    initial_condition: Source
    """A netCDF file of the prognostic variables, at one or more times."""
    initial_time: DateText | None = None
    """The time to read from that file, if it differs from the run's start."""
    to_start: Literal["redate", "spin_up"] | None = None
    """Re-date the state at `initial_time` to the start, or integrate it uncoupled up to the start."""
    max_spin_up_years: int | None = Field(default=None, ge=1, le=10_000)
    """Re-date the state by whole years, so that `spin_up` lasts no longer. An `--ocean-only` branch sets 1."""
    forcing: Source
    """A directory of netCDF files, or one file. From the hub, only the required forcing_YYYY.nc are downloaded."""
    repeat_year: int | None = Field(default=None, ge=0)
    """Repeat this year's forcing, with its annual mean CO2."""
    co2_ppm: float | None = Field(default=None, ge=10, le=1e5)
    """A constant CO2 concentration that overrides the forcing's."""
    co2_scale: float = Field(default=1, gt=0, le=100)
    """A factor on CO2."""
    member_lag_days: int = Field(default=0, ge=0, le=366)
    """Member m starts from the state m times this many days later, or earlier in a hindcast set.
    With 0, members get seeded noise instead."""
    seed: int = Field(default=0, ge=0, lt=2**31)
    """Member m draws its noise from seed + m."""
    names: dict[str, str | None] = Field(default_factory=dict)
    """The checkpoint's name for any of ACE2-ERA5's variables, or null to leave that one unused."""
    save: list[str] = Field(default_factory=list)
    """Further outputs of the model to save, such as h500."""
    forcing_memory_gb: float = Field(default=2, ge=0)
    """The size of the forcing cache, which serves lagging members and a repeated year."""
    cpu_threads: int = Field(default=1, ge=1, le=1024)
    """Threads of the network without a GPU. Results depend on it in the last bits."""
    implementation: Implementation = "auto"
    """`fme`: fme's own step. `optimized`: the same weights as matrix products, which differs by rounding.
    `auto`: what the restart was written with; for a new run, `optimized` where it is supported and faster."""

    @field_validator("names")
    @classmethod
    def _validate_names(cls, names: dict[str, str | None]) -> dict[str, str | None]:
        if unknown := [name for name in names if name not in ALIASES]:
            raise ValueError(f"the coupler uses no '{unknown[0]}'. {suggest_name(unknown[0], [*ALIASES])}")
        return names

    @model_validator(mode="after")
    def _validate_initial_time(self) -> Self:
        if (self.initial_time is None) != (self.to_start is None):
            raise ValueError("initial_time and to_start (redate or spin_up) must be set together")
        return self
