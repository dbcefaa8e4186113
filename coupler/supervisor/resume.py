"""Verifying the restart from which each member continues."""

import uuid
from typing import Any

from coupler.config.members import MemberSpec
from coupler.config.settings import RunSettings
from coupler.rundir.directory import RunDirectory, format_member_name
from coupler.rundir.recorded_settings import find_changed_settings, format_changed_settings
from coupler.rundir.restarts import FORECAST, Manifest, Restarts
from coupler.rundir.status import State
from coupler.rundir.superseded import find_later_output, list_leg_output, supersede_output
from coupler.supervisor.member import Member
from coupler.supervisor.ocean_changes import check_ocean_changes
from coupler.supervisor.resource_usage import ResourceUsage
from coupler.transport.messages import LegSummary
from seamline.errors import SetupError
from seamline.storage import read_json_or_empty, write_json
from seamline.time import format_date, parse_date


def resume_members(
    run_directory: RunDirectory, settings: RunSettings, logger: Any
) -> tuple[str, list[Member]]:
    """Return the run's ID and each member at its latest restart, and move later output to `superseded/`."""
    identity = read_json_or_empty(run_directory.identity)
    usage_totals = {
        m["name"]: m["totals"] for m in read_json_or_empty(run_directory.status).get("members", [])
    }
    members = []
    for spec in settings.list_members():
        date, summary = spec.period.start, LegSummary()
        if manifest := verify_resume_point(run_directory, settings, spec, identity.get("run")):
            date, summary = parse_date(manifest["date"], settings.calendar), LegSummary(**manifest["summary"])
            identity["run"] = manifest["run"]
        restarts = Restarts(run_directory, spec.index, settings.calendar)
        usage = ResourceUsage(usage_totals.get(format_member_name(spec.index), {}))
        state: State = "finished" if date >= spec.period.end else "running"
        members.append(Member(spec, restarts, date, summary, usage, state))
        if spec.is_forecast:
            members[-1].discard_history()
    check_ocean_changes(run_directory, settings)
    for member in members:  # after all checks, so that a refusal changes nothing
        index, label = member.spec.index, format_date(member.committed)
        # Nothing follows a finished forecast, and opening the files of thousands would take minutes.
        is_closed = member.spec.is_forecast and member.state == "finished"
        later_output = [] if is_closed else find_later_output(run_directory, index, member.committed)
        reason = f"The run continues from the restart of {label}, and later legs had written output"
        if directory := supersede_output(run_directory, index, label, later_output, reason):
            logger.warning("later output superseded", directory=str(directory))
        member.restarts.release_output()
    identity.setdefault("run", uuid.uuid4().hex)
    write_json(run_directory.identity, identity)
    return identity["run"], members


def verify_resume_point(
    run_directory: RunDirectory, settings: RunSettings, spec: MemberSpec, run_id: str | None
) -> Manifest:
    """Verify that the member may continue with `settings`, without changing anything.

    Returns:
        The manifest of its latest restart. Empty for a member that has not run yet.
    """
    restarts = Restarts(run_directory, spec.index, settings.calendar)
    if dates := restarts.list_dates():
        # The state of a finished forecast is not read again, and a set may hold terabytes of them.
        is_needed = not spec.is_forecast or dates[-1] < spec.period.end
        manifest, date = restarts.verify(dates[-1], run_id, is_needed), format_date(dates[-1])
        if changes := find_changed_settings(manifest, settings):
            raise SetupError(
                f"{run_directory.run_yaml} no longer describes the run that reached {date}: "
                f"{format_changed_settings(changes)}.",
                f"Revert the change, or start a new run there: seamline branch {run_directory.root} NEW --date {date}",
            )
        if spec.is_forecast and manifest.get(FORECAST) != spec.format_forecast():
            raise SetupError(
                f"{restarts.directory} holds the forecast of {manifest.get(FORECAST)}, but hindcast.starts "
                f"now makes it that of {spec.format_forecast()}.",
                "Revert the change. Only later starts can be added to a set that has begun.",
            )
        return manifest
    if "branched_from" in read_json_or_empty(run_directory.identity):
        raise SetupError(
            f"{run_directory.root} is a branch, and has no restart for member {format_member_name(spec.index)}.",
            f"Reduce members={settings.members}, or create a new branch with that many members.",
        )
    if output_paths := list_leg_output(run_directory, spec.index):
        output_directory = run_directory.get_output_directory(spec.index)
        raise SetupError(
            f"{restarts.directory} holds no restart, but {output_directory} holds "
            f"{len(output_paths)} files of completed legs.",
            f"Restore the restarts to continue. To start again from {format_date(spec.period.start)}, "
            f"move {output_directory} away.",
        )
    return {}
