"""Creating a branch: a new run that starts from a restart of another run."""

import shutil
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from atmos_adapter.branching import copy_adapter_state, get_cold_start_options
from coupler.config.members import compute_perturbation_seed
from coupler.config.settings import RunSettings
from coupler.rundir.absolute_paths import make_paths_absolute
from coupler.rundir.directory import RunDirectory, format_member_name
from coupler.rundir.ocean_record import CONFIGURATION, OceanRecord, diff_records, store_acceptance
from coupler.rundir.recorded_settings import (
    IMPLIED_SETTINGS,
    KeyPath,
    Manifest,
    find_changed_settings,
    format_changed_settings,
    overlaps_any,
)
from coupler.rundir.restarts import PERTURBATION_SEED, Restarts, copy_initial_state
from coupler.rundir.run_yaml import (
    format_run_yaml,
    list_override_keys,
    read_settings,
    resolve_run_yaml,
    write_run_yaml,
)
from seamline.errors import SetupError
from seamline.storage import diagnose_full_storage, read_json_or_empty, write_json
from seamline.time import Date, format_date, parse_date

OceanRecorder = Callable[[RunSettings, OceanRecord], OceanRecord]


@dataclass(frozen=True)
class BranchOrigin:
    run_directory: RunDirectory
    member: int
    date: str
    ocean_only: bool = False


def write_branch(
    origin: BranchOrigin, new_directory: RunDirectory, overrides: Sequence[str], record_ocean: OceanRecorder
) -> list[str]:
    """Write the new run's `run.yaml` and its initial restart, which an override of `start` re-dates.

    Args:
        origin: The restart to copy.
        new_directory: The new run directory, absent or empty.
        overrides: `--set` assignments. They apply after the settings that the restart recorded.
        record_ocean: Returns the configuration record of the settings' ocean, given the previous record.

    Returns:
        Messages for the user.
    """
    restarts = Restarts(origin.run_directory, origin.member, read_settings(origin.run_directory).calendar)
    date = _parse_restart_date(restarts, origin.date)
    manifest = restarts.verify(date, read_json_or_empty(origin.run_directory.identity).get("run"))
    restart_path = restarts.get_path(date)
    target = new_directory.root.resolve()  # A directory cannot be renamed onto a symlink.
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise SetupError(
            f"{new_directory.root} exists and is not empty.", "Pass a new directory. Nothing was changed."
        )
    parent = resolve_run_yaml(origin.run_directory, (), manifest).settings
    messages = _check_parent_edits(origin, manifest, parent, overrides)
    # Build it in a hidden directory, so that an incomplete branch cannot be mistaken for a cold start.
    temporary_run = RunDirectory(target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}"))
    try:
        messages += _write_branch_run_yaml(origin, manifest, temporary_run, overrides)
        settings = read_settings(temporary_run)
        fixed_settings = _check_fixed_settings(origin, date, manifest["science"], settings)
        source = {
            "folder": str(origin.run_directory.root),
            "member": format_member_name(origin.member),
            "date": format_date(date),
        }
        identity = {"run": uuid.uuid4().hex, "branched_from": source | {"ocean_only": origin.ocean_only}}
        ocean_record = manifest.get(CONFIGURATION, {})
        records: dict[str, Any] = {
            "settings": {"revision": len(IMPLIED_SETTINGS)},
            CONFIGURATION: ocean_record,
        }
        for member in range(settings.members):
            staging = temporary_run.work / "staging"
            with diagnose_full_storage(new_directory.root, temporary_run.root):  # shutil.copytree hides errno
                copy_initial_state(restart_path, None if origin.ocean_only else restart_path, staging)
            if member and not origin.ocean_only:  # member 0 continues the parent exactly
                records[PERTURBATION_SEED] = compute_perturbation_seed(settings.period.start, member)
            Restarts(temporary_run, member, settings.calendar).commit(
                staging, settings.period.start, str(identity["run"]), fixed_settings, {}, records
            )
        temporary_run.state.mkdir()
        write_json(temporary_run.identity, identity)
        copy_adapter_state(origin.run_directory.root, temporary_run.root)
        if changes := _find_requested_ocean_changes(ocean_record, parent, settings, record_ocean):
            for member in range(settings.members):
                store_acceptance(temporary_run, member, settings.period.start, changes)
        temporary_run.root.rename(target)
    finally:
        shutil.rmtree(temporary_run.root, ignore_errors=True)
    return messages


def _check_parent_edits(
    origin: BranchOrigin, manifest: Manifest, parent: RunSettings, overrides: Sequence[str]
) -> list[str]:
    """Report the values in the parent's `run.yaml` that differ from the restart's, and enter the branch."""
    overridden = list_override_keys(overrides)
    changes = {
        path: values
        for path, values in find_changed_settings(manifest, parent).items()
        if not overlaps_any(path, [*overridden, KeyPath(["start"])])
    }
    if not changes:
        return []
    difference = (
        f"{origin.run_directory.run_yaml} differs from the restart of {manifest['date']}: "
        f"{format_changed_settings(changes)}."
    )
    if "settings" not in manifest:
        raise SetupError(
            f"{difference} This older restart does not record whether --set or a later edit is the cause.",
            f"Choose each value with --set, such as --set {next(iter(changes))}=VALUE.",
        )
    return [f"{difference} The branch takes the edited values."]


def _write_branch_run_yaml(
    origin: BranchOrigin, manifest: Manifest, temporary_run: RunDirectory, overrides: Sequence[str]
) -> list[str]:
    """Write out all inherited settings, so that the branch's `run.yaml` alone describes it."""
    # Where an override selects another model, the recorded keys of the previous one must not be inherited.
    models = [text for text in overrides if list_override_keys([text]) == [("atmosphere", "model")]]
    inherited = resolve_run_yaml(origin.run_directory, models, manifest)
    paths, messages = make_paths_absolute(inherited.values, inherited.settings, origin.run_directory.root)
    fixed = [f"start='{manifest['date']}'", "members=1", "workers=1"]
    if origin.ocean_only:
        options = get_cold_start_options(inherited.settings.atmosphere.model_extra or {})
        fixed += [f"atmosphere.{key}={value}" for key, value in options.items()]
    if inherited.settings.hindcast:  # a branch of one forecast is an ordinary run
        fixed.append("hindcast=null")
    write_run_yaml(temporary_run, format_run_yaml(inherited.document, paths), [*fixed, *overrides])
    return messages


def _find_requested_ocean_changes(
    inherited: OceanRecord, parent: RunSettings, settings: RunSettings, record_ocean: OceanRecorder
) -> Mapping[str, Any]:
    """Return the differences from `inherited` that `--set` causes, as opposed to edits of the ocean's files."""
    if not inherited or settings.ocean == parent.ocean:
        return {}
    try:
        with_overrides = record_ocean(settings, inherited)
    except SetupError:  # The branch's ocean directory may not be ready yet; `check` reports that.
        return {}
    try:
        without_overrides = record_ocean(parent, inherited)
    except SetupError:  # The parent's ocean directory is gone, and `--set` names another.
        without_overrides = inherited
    requested = diff_records(without_overrides, with_overrides)
    return {
        key: values for key, values in diff_records(inherited, with_overrides).items() if key in requested
    }


def _parse_restart_date(restarts: Restarts, text: str) -> Date:
    try:
        date = parse_date(text, restarts.calendar)
    except ValueError as error:
        raise SetupError(f"--date: {error}.") from None
    if date not in (dates := restarts.list_dates()):
        nearest = sorted(sorted(dates, key=lambda other: abs(other - date))[:4])
        raise SetupError(
            f"{restarts.get_path(date).parent} has no restart of {format_date(date)}.",
            f"The nearest: {', '.join(map(format_date, nearest))}." if nearest else "It has no restarts yet.",
        )
    return date


def _check_fixed_settings(
    origin: BranchOrigin, date: Date, recorded: dict[str, Any], settings: RunSettings
) -> dict[str, Any]:
    """Validate and return the settings on which the copied state depends. The first leg fixes the others."""
    if settings.hindcast:
        raise SetupError("A branch cannot be a hindcast set.", "Create a new run, and set hindcast.from_run.")
    current, start = settings.get_result_affecting_settings(), settings.period.start
    if (start.month, start.day, start.hour, start.minute) != (date.month, date.day, date.hour, date.minute):
        raise SetupError(
            f"The state of {format_date(date)} differs in day of year or time of day from start={format_date(start)}.",
            "Change only the year.",
        )
    if current["ocean.model"] != recorded["ocean.model"]:
        raise SetupError(
            f"The restart of {format_date(date)} is of ocean.model={recorded['ocean.model']!r}, "
            f"but the branch has ocean.model={current['ocean.model']!r}.",
            "Keep ocean.model.",
        )
    if not origin.ocean_only and current["atmosphere.model"] != recorded.get("atmosphere.model"):
        raise SetupError(
            f"Cannot reuse the atmosphere restart of {format_date(date)}: it is of "
            f"atmosphere.model={recorded.get('atmosphere.model')!r}, but the branch has "
            f"atmosphere.model={current['atmosphere.model']!r}.",
            "Pass --ocean-only to cold-start the atmosphere.",
        )
    keys = ["start", "calendar", "ocean.model", *([] if origin.ocean_only else ["atmosphere.model"])]
    return {key: current[key] for key in keys}
