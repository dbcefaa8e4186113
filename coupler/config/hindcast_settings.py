"""The `hindcast` section of `run.yaml`."""

import re
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Discriminator, Field, PrivateAttr, Tag, model_validator

from seamline.durations import DurationSetting
from seamline.settings import Section
from seamline.time import Date, format_date, parse_date

MAX_FORECASTS = 10_000

_DateText = Annotated[str, BeforeValidator(str)]


class StartRange(Section):
    first: _DateText
    """The first start date. `starts` may instead be a list of dates."""
    last: _DateText
    """No start is later than this date."""
    every: DurationSetting
    """The interval between starts, such as `1 year`."""


_Starts = Annotated[
    Annotated[
        list[_DateText],
        BeforeValidator(lambda dates: dates if isinstance(dates, list) else [dates]),
        Field(min_length=1),
        Tag("[list]"),
    ]
    | Annotated[StartRange, Tag("[range]")],
    Discriminator(lambda value: "[range]" if isinstance(value, dict | StartRange) else "[list]"),
]


class HindcastSettings(Section):
    """A set of forecasts: `members` forecasts of `length` from each start date."""

    starts: _Starts
    # Paths stay relative in the restarts' record, so that a set can be moved together with its sources.
    from_run: Path | None = None
    """A run that has a restart at each start date."""
    from_member: Annotated[int, BeforeValidator(lambda name: str(name).lower().removeprefix("m"))] = Field(
        default=0, ge=0
    )
    """The member of `from_run`, as 0 or m00."""
    ocean_restarts: Path | None = None
    """Instead of `from_run`: the ocean's restart files, with %Y, %m, %d and %H for the start date and `*` for
    each file's name in the ocean's own restarts, such as `restarts/ORCA1_%Y%m%d_*`."""
    atmosphere: Literal["restart", "initial_condition"] | None = None
    """`restart`: the atmosphere of `from_run`, perturbed for each member; the default with `from_run`.
    `initial_condition`: the adapter's own initial state at each start date."""

    _base_directory: Path = PrivateAttr(default=Path())

    def model_post_init(self, context: Any) -> None:
        self._base_directory = Path((context or {}).get("base_directory", "")).absolute()

    @model_validator(mode="after")
    def _check_sources(self) -> Self:
        if self.from_run and self.ocean_restarts:
            raise ValueError("from_run and ocean_restarts both give the initial ocean state. Remove one")
        if self.atmosphere == "restart" and not self.from_run:
            raise ValueError("atmosphere=restart requires from_run")
        if pattern := self.ocean_restarts:
            if "%Y" not in str(pattern):
                raise ValueError(f"ocean_restarts={pattern} has no %Y for the year of the start date")
            if "*" in str(pattern.parent) or pattern.name.count("*") > 1:
                raise ValueError(f"ocean_restarts={pattern} may have one *, in its file name")
        return self

    @property
    def restores_atmosphere(self) -> bool:
        return bool(self.from_run) and self.atmosphere != "initial_condition"

    def resolve_path(self, path: Path) -> Path:
        """Return a path of this section as an absolute one."""
        return self._base_directory / path.expanduser()

    def list_starts(self, calendar: str) -> list[Date]:
        """List the start dates, oldest first, or raise `ValueError`."""
        if isinstance(self.starts, list):
            dates = sorted(parse_date(text, calendar) for text in self.starts)
            if repeated := [date for date, later in pairwise(dates) if date == later]:
                raise ValueError(f"{format_date(repeated[0])} is given twice")
            return dates
        first, last = (parse_date(text, calendar) for text in (self.starts.first, self.starts.last))
        if last < first:
            raise ValueError(f"last={format_date(last)} precedes first={format_date(first)}")
        dates = []
        while (date := self.starts.every.add_to(first, len(dates))) <= last:
            dates.append(date)
            if len(dates) > MAX_FORECASTS:
                raise ValueError(
                    f"every={self.starts.every} exceeds the limit of {MAX_FORECASTS:,} forecasts"
                )
        return dates

    def get_initial_directory(self, start: Date) -> Path | None:
        """Return the restart directory from which the forecasts of `start` begin, or None for a cold start."""
        if self.from_run:
            return self.resolve_path(self.from_run) / f"restart/m{self.from_member:02d}/{format_date(start)}"
        # The preflight checks link the files of `ocean_restarts` into this directory.
        return self._base_directory / "work/initial" / format_date(start) if self.ocean_restarts else None

    def format_ocean_pattern(self, start: Date) -> Path:
        """Return `ocean_restarts` for `start`, as an absolute path whose file name has one `*`."""
        values = {"Y": f"{start.year:04d}", "m": f"{start.month:02d}", "d": f"{start.day:02d}"}
        values["H"] = f"{start.hour:02d}"
        text = re.sub("%([YmdH])", lambda match: values[match[1]], str(self.ocean_restarts))
        return self.resolve_path(Path(text) if "*" in text else Path(text, "*"))
