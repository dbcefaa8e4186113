"""The keys of the built-in perturbations."""

import re
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, Tag, model_validator

from seamline.regions import REGIONS
from seamline.settings import RunPath, Section, suggest_name
from seamline.time import MONTH_NAMES

_MONTH_INITIALS = "".join(name[0] for name in MONTH_NAMES)


def _parse_degrees(value: Any) -> Any:
    """Convert a coordinate with a hemisphere, such as `70W`, to a signed number."""
    match = isinstance(value, str) and re.fullmatch(r"([\d.]+)\s*°?\s*([nesw])", value.strip().lower())
    return float(match[1]) * (-1 if match[2] in "sw" else 1) if match else value


def _check_region_name(name: str) -> str:
    if (normalized := name.strip().lower()) not in REGIONS:
        raise ValueError(f"unknown region '{name}'. {suggest_name(name, list(REGIONS))}")
    return normalized


def _wrap_in_list(value: Any) -> Any:
    return value if value is None or isinstance(value, list | tuple) else [value]


def _parse_season(season: Any) -> Any:
    """Convert initials such as `DJF`, month names and numbers to a list of month numbers."""
    months = []
    for item in _wrap_in_list(season):
        text = str(item).strip().lower()
        if text.isdecimal() and 1 <= int(text) <= 12:
            months.append(int(text))
        elif len(text) > 2 and (named := [i for i, name in enumerate(MONTH_NAMES) if name.startswith(text)]):
            months.append(named[0] + 1)
        elif 1 < len(text) <= 12 and (first := (2 * _MONTH_INITIALS).find(text)) >= 0:
            months += [(first + offset) % 12 + 1 for offset in range(len(text))]
        else:
            raise ValueError(f"cannot read {item!r}. Give initials such as DJF, or months such as [12, 1, 2]")
    return sorted(set(months))


def _parse_period(period: Any) -> Any:
    if not isinstance(period, list | tuple):
        return period
    if len(period) != 2:
        raise ValueError(f"expected [start, end], but it has {len(period)} items")
    return {"start": period[0], "end": period[1]}


def _parse_compensation(value: Any) -> Any:
    return ({} if value else None) if isinstance(value, bool) else value


_Latitude = Annotated[float, Field(ge=-90, le=90), BeforeValidator(_parse_degrees)]
_Longitude = Annotated[float, Field(ge=-360, le=720), BeforeValidator(_parse_degrees)]
_RegionName = Annotated[str, AfterValidator(_check_region_name)]
_Text = Annotated[str, BeforeValidator(str)]
_Components = Annotated[list[_Text], BeforeValidator(_wrap_in_list)]


class RegionSettings(Section):
    """A box, a named box or a mask."""

    lat: tuple[_Latitude, _Latitude] | None = None
    """The southern and northern edge of a box. By default, the poles."""
    lon: tuple[_Longitude, _Longitude] | None = None
    """The western and eastern edge of a box. By default, all longitudes."""
    name: _RegionName | None = None
    """A named box, such as `nino34`."""
    file: RunPath | None = None
    """A mask on any grid, with weights from 0 to 1. A missing value is outside."""
    variable: _Text | None = None
    """The mask's variable, if the file has several."""
    values: Annotated[list[float] | None, BeforeValidator(_wrap_in_list)] = None
    """The codes to select, for a mask of basin codes."""
    ramp: float = Field(default=0, ge=0, le=90)
    """The width in degrees over which the weight falls linearly to 0 outside the region."""

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if self.name and (self.lat or self.lon):
            raise ValueError("give either name, or lat and lon")
        if not self.file and (self.variable or self.values):
            raise ValueError("variable and values need a mask file")
        return self


def _classify_region(region: Any) -> str:
    if isinstance(region, str):
        return "[path]" if re.search(r"[./]", region) else "[name]"
    return "[keys]"


type Region = Annotated[
    Annotated[RegionSettings, Tag("[keys]")]
    | Annotated[_RegionName, AfterValidator(lambda name: RegionSettings(name=name)), Tag("[name]")]
    | Annotated[RunPath, AfterValidator(lambda path: RegionSettings(file=path)), Tag("[path]")],
    Discriminator(_classify_region),
]
"""Always a `RegionSettings` after validation."""


class PeriodSettings(Section):
    start: _Text | None = None
    """The date from which the perturbation acts."""
    end: _Text | None = None
    """The date from which it no longer acts."""


class SourceSettings(Section):
    """A field from a file or a run."""

    file: RunPath | None = None
    """A CF file on any grid, a directory of such files, or a run directory."""
    variable: _Components | None = None
    """The variable in `file`, if it is ambiguous. For stress, `[eastward, northward]`."""
    years: tuple[int, int] | None = None
    """The first and last year from which a climatology is computed. By default, all."""
    member: int = Field(default=0, ge=0)
    """The member to read, if `file` is a run."""


type Baseline = Annotated[
    Annotated[SourceSettings, Tag("[keys]")]
    | Annotated[RunPath, AfterValidator(lambda path: SourceSettings(file=path)), Tag("[path]")],
    Discriminator(lambda baseline: "[path]" if isinstance(baseline, str) else "[keys]"),
]
"""Always a `SourceSettings` after validation."""


class ActionSettings(SourceSettings):
    """The keys that all built-in actions share."""

    amount_keys: ClassVar[tuple[str, ...]]
    """Exactly one of these keys must be set."""

    field: Literal["heat", "freshwater", "stress", "sea_temperature", "ice_fraction"]
    """To the ocean: `heat`, `freshwater`, `stress`. To the atmosphere: `sea_temperature`, `ice_fraction`."""
    region: Region = Field(default="global", validate_default=True)
    """A box, a name or a mask file. By default, the whole ocean."""
    period: Annotated[PeriodSettings, BeforeValidator(_parse_period)] = PeriodSettings()
    """`[start, end]`, or either key. By default, the whole run."""
    season: Annotated[list[int], Field(min_length=1), BeforeValidator(_parse_season)] | None = None
    """The months in which it acts: `DJF`, or `[12, 1, 2]`."""
    climatology: bool | None = None
    """Use the monthly climatology of `file`, not its series. The default is true for a restoring flux."""
    compensate: Annotated[Region | None, BeforeValidator(_parse_compensation)] = None
    """Remove the added heat or water evenly over this region, or with `true` over the rest of the ocean."""

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        given = [key for key in self.amount_keys if getattr(self, key) is not None]
        if len(given) != 1:
            raise ValueError(
                f"set exactly one of {', '.join(self.amount_keys)}. It has {' and '.join(given) or 'none'}"
            )
        if not self.file and (self.variable or self.years or self.member or self.climatology):
            raise ValueError("variable, years, member and climatology need a file")
        if (baseline := getattr(self, "baseline", None)) and not baseline.file:
            raise ValueError("baseline needs a file")
        return self


class AddSettings(ActionSettings):
    amount_keys = ("value", "total", "file")

    value: _Components | None = None
    """A constant or an SST target, with its units: `2 W m-2`. For stress, `[eastward, northward]`."""
    total: _Text | None = None
    """The integral over the region, spread evenly: `0.3 Sv` or `0.5 PW`."""


class AnomalySettings(ActionSettings):
    baseline: Baseline | None = None
    """Act only on anomalies from the monthly climatology of this run or file."""


class ScaleSettings(AnomalySettings):
    amount_keys = ("factor", "file")

    factor: float | None = None
    """The factor."""


class ReplaceSettings(AddSettings, AnomalySettings):
    pass


class RestoreSettings(AnomalySettings):
    amount_keys = ("value", "file")

    field: Literal["heat", "freshwater", "stress", "sea_temperature", "ice_fraction"] = "heat"
    value: _Components | None = None
    """A constant target SST, with its units."""
    coefficient: _Text = "40 W m-2 K-1"
    """The heat flux into open water for each kelvin by which the SST is below the target."""
