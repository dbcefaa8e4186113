"""Finding the date from which each member would continue. Nothing is changed or verified."""

from dataclasses import dataclass
from pathlib import Path

from coupler.config.members import MemberSpec
from coupler.config.settings import RunSettings
from coupler.rundir.directory import RunDirectory
from coupler.rundir.restarts import Restarts
from seamline.time import Date, Window


@dataclass(frozen=True)
class ResumePoint:
    spec: MemberSpec
    date: Date
    restart_path: Path | None  # the member's own restart directory at `date`

    @property
    def ocean_restart_path(self) -> Path | None:
        """The restart directory that holds the ocean state at `date`. None on a cold start."""
        return self.restart_path or self.spec.initial_ocean


def find_resume_points(run_directory: RunDirectory, settings: RunSettings) -> list[ResumePoint]:
    """Return a resume point for each member that has not reached its end, the earliest first."""
    points = []
    for spec in settings.list_members():
        restarts = Restarts(run_directory, spec.index, settings.calendar)
        dates = restarts.list_dates()
        date = dates[-1] if dates else spec.period.start
        if date < spec.period.end:
            points.append(ResumePoint(spec, date, restarts.get_path(date) if dates else None))
    return sorted(points, key=lambda point: point.date)


def list_remaining_legs(points: list[ResumePoint], settings: RunSettings) -> dict[Window, list[Window]]:
    """For each distinct member period, list the legs from the earliest of the sorted `points` that has it."""
    legs = {}
    for point in points:
        if point.spec.period not in legs:
            legs[point.spec.period] = point.spec.list_legs(settings.leg_length, point.date)
    return legs
