"""The metadata that the supervisor and the router need about an atmosphere."""

from dataclasses import dataclass, field
from datetime import timedelta

from seamline.grid import LatLonGrid
from seamline.time import Calendar


@dataclass(frozen=True)
class Description:
    """Published by the worker, which is the only process that loads the atmosphere."""

    name: str  # the `source` attribute of output files
    grid: LatLonGrid
    step: timedelta
    calendar: Calendar
    provides: tuple[str, ...]  # keys of `ATMOSPHERE_FIELDS`, including all of `REQUIRED_AIR`
    wind_height: float = 10.0  # m
    air_height: float = 2.0  # m, of temperature and humidity
    provenance: dict[str, str] = field(default_factory=dict)  # versions and checksums, for output files
    # Model-specific variables that `advance` returns for output only: name -> {"units", "long_name"}.
    extra: dict[str, dict[str, str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # lines for the plan that `check` prints
    prescribed: list[str] = field(default_factory=list)  # the `provides` that do not depend on the ocean
