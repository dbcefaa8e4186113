"""Stopping a run whose ocean configuration has changed, until the user accepts the change."""

import sys
from collections.abc import Iterator
from typing import Any

from coupler.config.settings import RunSettings
from coupler.oceans.interface import OceanDriver
from coupler.oceans.registry import open_ocean
from coupler.rundir.directory import RunDirectory, format_member_name
from coupler.rundir.ocean_record import (
    ACCEPTED_CHANGES,
    CONFIGURATION,
    OceanChanges,
    OceanRecord,
    diff_records,
    find_acceptances,
    format_changes,
    store_acceptance,
)
from coupler.rundir.restarts import Restarts, read_latest_manifest
from coupler.supervisor.resume_points import ResumePoint, find_resume_points
from seamline.errors import SetupError
from seamline.time import Date, Window, format_date

_FIX_MESSAGE = "Revert the change, or pass --accept-ocean-changes to `seamline run` or `seamline submit`."


class OceanChangeGuard:
    """Compares the configuration of `ocean` with the record in the restart that a leg continues."""

    def __init__(self, run_directory: RunDirectory, settings: RunSettings, ocean: OceanDriver) -> None:
        self._run_directory, self._settings, self._ocean = run_directory, settings, ocean
        # The reference for a member that has no record yet: another member's, or else the first one taken.
        self._fallback: OceanRecord = read_latest_manifest(run_directory).get(CONFIGURATION, {})

    def _compare_with_record(self, member: int, date: Date) -> tuple[dict[str, Any], OceanChanges]:
        """Return the manifest entries for a leg that starts at `date`, and the changes not yet accepted."""
        manifest = Restarts(self._run_directory, member, self._settings.calendar).read_manifest(date)
        previous = manifest.get(CONFIGURATION) or self._fallback
        current = self._ocean.record_configuration(previous)
        self._fallback = self._fallback or current
        changes = diff_records(previous, current)
        acceptances = find_acceptances(self._run_directory, member, date, changes)
        accepted = {key for acceptance in acceptances for key in acceptance["changes"]}
        entries = {CONFIGURATION: current, ACCEPTED_CHANGES: manifest.get(ACCEPTED_CHANGES, []) + acceptances}
        return entries, {key: values for key, values in changes.items() if key not in accepted}

    def check_before_leg(self, member: int, date: Date) -> dict[str, Any]:
        """Return the entries for the manifest of the leg that starts at `date`, or raise `SetupError`."""
        entries, changes = self._compare_with_record(member, date)
        if changes:
            raise SetupError(
                f"The ocean's configuration differs from the one recorded for member {format_member_name(member)} "
                f"at {format_date(date)}:\n{format_changes(changes)}\n",
                _FIX_MESSAGE,
            )
        return entries

    def check_after_leg(self, entries: dict[str, Any], period: Window) -> None:
        """Raise `SetupError` if the leg may have read other files than its manifest `entries` record."""
        recorded = entries[CONFIGURATION]
        if changes := diff_records(recorded, self._ocean.record_configuration(recorded)):
            raise SetupError(
                f"The ocean's configuration changed during the leg from {format_date(period.start)} to "
                f"{format_date(period.end)}, which was therefore not committed:\n{format_changes(changes)}\n",
                _FIX_MESSAGE,
            )

    def accept_changes(self, member: int, date: Date) -> OceanChanges:
        """Accept the present changes for the leg that starts at `date`, and return them."""
        if changes := self._compare_with_record(member, date)[1]:
            store_acceptance(self._run_directory, member, date, changes)
        return changes


def _iter_next_legs(
    run_directory: RunDirectory, settings: RunSettings
) -> Iterator[tuple[OceanChangeGuard, ResumePoint]]:
    """Yield a guard and the resume point for each unfinished member, if the run has a record."""
    points = find_resume_points(run_directory, settings)
    if points and read_latest_manifest(run_directory).get(CONFIGURATION):
        guard = OceanChangeGuard(run_directory, settings, open_ocean(settings.ocean))
        yield from ((guard, point) for point in points)


def check_ocean_changes(run_directory: RunDirectory, settings: RunSettings) -> None:
    """Raise `SetupError` if a member would continue with a change that has not been accepted."""
    has_checked_new_member = False  # those without a restart are all compared with the same record
    for guard, point in _iter_next_legs(run_directory, settings):
        if point.restart_path or not has_checked_new_member:
            guard.check_before_leg(point.spec.index, point.date)
        has_checked_new_member |= not point.restart_path


def accept_ocean_changes(run_directory: RunDirectory, settings: RunSettings) -> None:
    """Accept and print the present changes, for each member's next leg only. Requires the run's lock."""
    for guard, point in _iter_next_legs(run_directory, settings):
        member, date = point.spec.index, point.date
        if changes := guard.accept_changes(member, date):
            heading = f"Accepted for member {format_member_name(member)} from {format_date(date)}:"
            print(heading, format_changes(changes), sep="\n", file=sys.stderr)


def record_ocean_configuration(settings: RunSettings, previous: OceanRecord) -> OceanRecord:
    return open_ocean(settings.ocean).record_configuration(previous)
