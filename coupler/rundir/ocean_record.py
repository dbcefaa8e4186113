"""The record of an ocean's configuration in a restart, and the changes to it that the user accepted."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from coupler.rundir.directory import RunDirectory, format_member_name
from seamline.storage import read_json_or_empty, write_json
from seamline.time import Date, format_date

# Manifest keys.
CONFIGURATION = "ocean_configuration"
ACCEPTED_CHANGES = "accepted_ocean_changes"

MAX_LISTED_CHANGES = 40

OceanRecord = Mapping[str, Any]
"""What `OceanDriver.record_configuration` returns. Keys that start with `_` are stored, but not compared."""
OceanChanges = Mapping[str, list[Any]]
"""The old and the new value by key. None stands for an absent key."""


def diff_records(old: OceanRecord, new: OceanRecord) -> OceanChanges:
    """Return the changes from `old` to `new`. An empty `old`, from an older restart, matches any record."""
    keys = sorted(key for key in old.keys() | new.keys() if not key.startswith("_")) if old else []
    return {key: [old.get(key), new.get(key)] for key in keys if old.get(key) != new.get(key)}


def diff_unchecked_values(old: OceanRecord, new: OceanRecord) -> OceanChanges:
    """Return the changes to namelist values that need no acceptance, such as the time step."""
    keys = sorted(key for key in old.keys() & new.keys() if key.startswith("_namelist "))
    return {key.removeprefix("_"): [old[key], new[key]] for key in keys if old[key] != new[key]}


def format_changes(changes: OceanChanges) -> str:
    """Format one indented line for each change."""
    lines = [
        f"  {key}: {' -> '.join('(absent)' if value is None else str(value) for value in values)}"
        for key, values in changes.items()
    ]
    if omitted := lines[MAX_LISTED_CHANGES:]:
        lines[MAX_LISTED_CHANGES:] = [f"  and {len(omitted)} more"]
    return "\n".join(lines)


def _read_acceptances(run_directory: RunDirectory) -> list[dict[str, Any]]:
    return list(read_json_or_empty(run_directory.accepted_ocean_changes).get("accepted", []))


def store_acceptance(run_directory: RunDirectory, member: int, date: Date, changes: OceanChanges) -> None:
    """Record that the user accepts `changes` for the leg of `member` that starts at `date`."""
    acceptance = {
        "accepted_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "member": format_member_name(member),
        "date": format_date(date),
        "changes": changes,
    }
    write_json(
        run_directory.accepted_ocean_changes, {"accepted": [*_read_acceptances(run_directory), acceptance]}
    )


def find_acceptances(
    run_directory: RunDirectory, member: int, date: Date, changes: OceanChanges
) -> list[dict[str, Any]]:
    """Return the acceptances for this member and date, each reduced to its part of `changes`."""
    remaining, acceptances = dict(changes), []
    for acceptance in _read_acceptances(run_directory):
        if (acceptance["member"], acceptance["date"]) == (format_member_name(member), format_date(date)):
            keys = [key for key, values in acceptance["changes"].items() if remaining.get(key) == values]
            if keys:
                acceptances.append(acceptance | {"changes": {key: remaining.pop(key) for key in keys}})
    return acceptances
