"""The specification of one member. An ensemble or a hindcast set is a list of these."""

import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from seamline.time import Date, Duration, Window, format_date, parse_date


def compute_perturbation_seed(start: Date, member: int) -> int:
    """Return a seed below 2**30 that depends on nothing else, so that a forecast can be repeated alone."""
    return zlib.crc32(f"{format_date(start)} {member}".encode()) >> 2


@dataclass(frozen=True)
class MemberSpec:
    """What distinguishes one member from the others of its run.

    Attributes:
        index: The position in the run's list of members. It names the member's directories, such as `m00`.
        period: The simulated period.
        seed: The `member` argument of `Atmosphere.start`, which selects noise and lag on a cold start.
        initial_ocean: A restart directory of any run, whose ocean state starts the member. None is a cold start.
        initial_atmosphere: The same for the atmosphere. It requires `initial_ocean`.
        perturbation_seed: Perturbs the atmosphere state that is restored at `period.start`. None leaves it.
        is_forecast: The atmosphere may use no observation that is later than `period.start`.
    """

    index: int
    period: Window
    seed: int
    initial_ocean: Path | None = None
    initial_atmosphere: Path | None = None
    perturbation_seed: int | None = None
    is_forecast: bool = False

    def __post_init__(self) -> None:
        if self.initial_atmosphere and not self.initial_ocean:
            raise ValueError(f"initial_atmosphere={self.initial_atmosphere} requires initial_ocean")

    def list_legs(self, leg_length: Duration, since: Date) -> list[Window]:
        """List the legs from `since` to `period.end`. They end on multiples of `leg_length` from `period.start`."""
        legs, leg_count = [], 0
        while since < self.period.end:
            leg_count += 1
            end = min(leg_length.add_to(self.period.start, leg_count), self.period.end)
            if end > since:
                legs.append(Window(since, end))
                since = end
        return legs

    def format_forecast(self) -> str:
        """Name a forecast by its start and its member within that start's ensemble."""
        return f"member {self.seed} from {format_date(self.period.start)}"

    def to_json(self) -> dict[str, Any]:
        return {
            "index": self.index,
            "period": [format_date(self.period.start), format_date(self.period.end)],
            "calendar": self.period.start.calendar,
            "seed": self.seed,
            "initial_states": [path and str(path) for path in (self.initial_ocean, self.initial_atmosphere)],
            "perturbation_seed": self.perturbation_seed,
            "is_forecast": self.is_forecast,
        }

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Self:
        period = Window(*(parse_date(text, content["calendar"]) for text in content["period"]))
        ocean, atmosphere = (path and Path(path) for path in content["initial_states"])
        options = {key: content[key] for key in ("perturbation_seed", "is_forecast")}
        return cls(content["index"], period, content["seed"], ocean, atmosphere, **options)
