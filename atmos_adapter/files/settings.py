"""The keys of `model: files`, and of any atmosphere's `fill_in`."""

from datetime import timedelta
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator

from atmos_adapter.files.fields import FIELD_QUANTITIES
from seamline.durations import parse_fixed_duration
from seamline.fields import ATMOSPHERE_FIELDS
from seamline.settings import RunPath, Section, suggest_name

FixedDuration = Annotated[
    timedelta, BeforeValidator(lambda text: timedelta(seconds=parse_fixed_duration(text).seconds))
]


class PrescribedForcingConfig(Section):
    paths: Annotated[list[RunPath], BeforeValidator(lambda p: p if isinstance(p, list) else [p])] = Field(
        default_factory=list
    )
    """netCDF files, directories, or patterns such as era5/2019*.nc."""
    accumulation: FixedDuration | None = None
    """The period, up to each time, over which fluxes were summed or averaged: 1 hour in hourly ERA5."""
    repeat: Literal["day", "year"] | None = None
    """The files hold one day, or one year such as a climatology, which is repeated."""
    also: list[str] = Field(default_factory=list)
    """Optional fields to read, such as latent_heat. By default the coupler computes them from its SST."""
    names: dict[str, str] = Field(default_factory=dict)
    """The files' variable for a field, if its name is nonstandard. A leading minus reverses its sign."""
    constant: dict[str, float] = Field(default_factory=dict)
    """Fields with a uniform value, in SI units."""

    @field_validator("also", "names", "constant")
    @classmethod
    def _validate_field_names(cls, names: Any, info: Any) -> Any:
        known = FIELD_QUANTITIES if info.field_name == "names" else ATMOSPHERE_FIELDS
        if unknown := [name for name in names if name not in known]:
            raise ValueError(f"there is no field '{unknown[0]}'. {suggest_name(unknown[0], [*known])}")
        return names


class FilesSettings(PrescribedForcingConfig):
    step: FixedDuration = timedelta(hours=6)
    """The length of a window. Finer data are averaged over it, and coarser data interpolated."""
    wind_height: float = Field(default=10, ge=1, le=100)
    """The height of the wind in the files, in m."""
    air_height: float = Field(default=2, ge=1, le=100)
    """The height of the temperature and humidity in the files, in m."""
