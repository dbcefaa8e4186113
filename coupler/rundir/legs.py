"""A leg: the part of a member's period between two restarts."""

from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from coupler.config.members import MemberSpec
from seamline.time import Date, Window


@dataclass(frozen=True)
class Leg:
    """One attempt at a leg. Nothing outside `work` changes until the supervisor commits it."""

    spec: MemberSpec
    period: Window
    exchange_step: timedelta  # the interval between exchanges with the ocean
    work: Path  # the working directory of the leg's processes, initially empty
    previous: Path | None  # the read-only restart directory at `period.start`; None on a cold start

    @property
    def member(self) -> int:
        """The member's index."""
        return self.spec.index

    @property
    def run_start(self) -> Date:
        """The start of the member's period."""
        return self.spec.period.start

    @property
    def staging(self) -> Path:
        """Becomes the restart directory at `period.end`, with `ocean/`, `atmosphere/` and `router/`."""
        return self.work / "staging"

    @property
    def recording(self) -> Path:
        """The router's ring buffer of its last exchanges."""
        return self.work / "recording"

    @property
    def output(self) -> Path:
        """The commit moves these files to `output/<member>/`, so their names must contain a date."""
        return self.staging / "output"
