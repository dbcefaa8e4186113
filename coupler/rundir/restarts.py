"""Restart directories. Each holds the complete state of one member at one date, and appears atomically."""

import filecmp
import hashlib
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import xxhash

from coupler.rundir.directory import RunDirectory, format_member_name
from coupler.rundir.superseded import supersede_output
from seamline.errors import SetupError
from seamline.storage import flush_to_disk, read_json_or_empty, write_atomically, write_json
from seamline.time import Date, format_date, parse_date

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
Manifest = dict[str, Any]
FORECAST = "forecast"  # manifest key in a hindcast set: from `MemberSpec.format_forecast`
PERTURBATION_SEED = "perturbation_seed"  # manifest key in a branch: the next leg perturbs the atmosphere
COMPONENTS = ("atmosphere", "ocean", "router")
_ROUTER_ATMOSPHERE_STATE = ("router/surface_in_flight.safetensors", "router/last_air.safetensors")
_RIVER_STATE = "router/transform_runoff.safetensors"
_RESTART_NAME = re.compile(r"\d{4,}-\d\d-\d\d(T\d+)?")


def _compute_checksums(root: Path) -> dict[str, str]:
    checksums = {}
    for path in sorted(path for name in COMPONENTS for path in (root / name).rglob("*") if path.is_file()):
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, xxhash.xxh3_128)
        checksums[path.relative_to(root).as_posix()] = digest.hexdigest()
    return checksums


def copy_initial_state(ocean_source: Path, atmosphere_source: Path | None, target: Path) -> None:
    """Copy the state that starts a new member from restart directories, without means, budget or alarms.

    With `atmosphere_source` None, the atmosphere and the transforms cold-start, except for the rivers.
    """
    shutil.copytree(ocean_source / "ocean", target / "ocean")
    (target / "router").mkdir()
    if (ocean_source / _RIVER_STATE).exists():
        shutil.copyfile(ocean_source / _RIVER_STATE, target / _RIVER_STATE)
    if atmosphere_source:
        shutil.copytree(atmosphere_source / "atmosphere", target / "atmosphere")
        for name in _ROUTER_ATMOSPHERE_STATE:
            shutil.copyfile(atmosphere_source / name, target / name)
        for path in atmosphere_source.glob("router/transform_*.safetensors"):
            shutil.copyfile(path, target / "router" / path.name)


def read_latest_manifest(run_directory: RunDirectory) -> Manifest:
    """Read the manifest that any member committed last, without verifying it. Empty if there is none.

    Unlike `Restarts`, this needs no calendar, which is itself a recorded setting.
    """
    readable = (each for each in _iter_last_manifests(run_directory) if each.get("version") == FORMAT_VERSION)
    return max(readable, key=lambda manifest: manifest.get("committed_at", ""), default={})


def _iter_last_manifests(run_directory: RunDirectory) -> Iterator[Manifest]:
    for directory in sorted(run_directory.get_restart_directory(0).parent.glob("m[0-9]*")):
        names = [path.name for path in directory.glob("[0-9]*") if _RESTART_NAME.fullmatch(path.name)]
        if names:
            newest = max(names, key=lambda name: (name.index("-"), name))
            yield read_json_or_empty(directory / newest / MANIFEST)


@dataclass(frozen=True)
class Restarts:
    """The restart directories of one member."""

    run_directory: RunDirectory
    member: int
    calendar: str

    @property
    def directory(self) -> Path:
        return self.run_directory.get_restart_directory(self.member)

    def get_path(self, date: Date) -> Path:
        return self.directory / format_date(date)

    def list_dates(self) -> list[Date]:
        """List the dates, oldest first. Directories whose names are not dates are ignored."""
        dates = []
        for path in self.directory.glob("[0-9]*"):
            try:
                date = parse_date(path.name, self.calendar)
            except ValueError:
                continue
            if format_date(date) == path.name:
                dates.append(date)
        return sorted(dates)

    def commit(
        self,
        staging: Path,
        date: Date,
        run_id: str,
        result_settings: dict[str, Any],
        summary: dict[str, Any],
        records: dict[str, Any] | None = None,
    ) -> None:
        """Atomically turn `staging` into the restart directory at `date`, and release its output.

        Args:
            staging: Holds the `COMPONENTS` and optionally `output/`.
            date: The date of the state.
            run_id: The run's ID from `state/identity.json`.
            result_settings: From `RunSettings.get_result_affecting_settings`; stored under the key `science`.
            summary: The attributes of the leg's `LegSummary`.
            records: Further manifest entries: the settings record and the ocean's configuration.
        """
        header = {"version": FORMAT_VERSION, "run": run_id, "member": self.member, "date": format_date(date)}
        contents = {"science": result_settings, "summary": summary, "files": _compute_checksums(staging)}
        header["committed_at"] = datetime.now(UTC).isoformat(timespec="microseconds")
        write_json(staging / MANIFEST, header | contents | (records or {}))
        default_mode = (staging / MANIFEST).stat().st_mode
        # Some libraries create files with mode 0600, from which another user could not branch.
        for name in contents["files"]:
            (staging / name).chmod(default_mode)
        # Move to a sibling of the target first, since work/ may be on another file system.
        incoming = self.directory / ".incoming"
        shutil.rmtree(incoming, ignore_errors=True)
        incoming.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(staging, incoming)
        for path in (*incoming.rglob("*"), incoming):
            flush_to_disk(path)
        incoming.rename(self.get_path(date))  # the commit
        flush_to_disk(incoming.parent)
        self.release_output()

    def prune(self, keep_count: int | None) -> None:
        """Delete all but the `keep_count` latest restarts. Each is renamed first, so none is left incomplete."""
        trash_directory = self.directory / ".pruned"
        for date in self.list_dates()[:-keep_count] if keep_count else ():
            shutil.rmtree(trash_directory, ignore_errors=True)
            self.get_path(date).rename(trash_directory)
            shutil.rmtree(trash_directory)

    def release_output(self) -> None:
        """Move the output of committed legs to `output/`. Idempotent, so it can be repeated after a crash."""
        for pending_directory in sorted(self.directory.glob("[0-9]*/output")):
            self._move_output(pending_directory, self.run_directory.get_output_directory(self.member))

    def _move_output(self, pending_directory: Path, output_directory: Path) -> None:
        output_directory.mkdir(parents=True, exist_ok=True)
        paths = sorted(pending_directory.iterdir())
        # An identical file is a copy that an interrupted release left on another file system.
        replaced = [
            target
            for path in paths
            if (target := output_directory / path.name).exists()
            and not filecmp.cmp(path, target, shallow=False)
        ]
        reason = f"The leg that ends on {pending_directory.parent.name} wrote newer files of the same names"
        supersede_output(self.run_directory, self.member, pending_directory.parent.name, replaced, reason)
        for path in paths:
            try:
                path.replace(output_directory / path.name)
            except OSError:  # output/ is on another file system
                with write_atomically(output_directory / path.name) as temporary_path:
                    shutil.copyfile(path, temporary_path)
                    flush_to_disk(temporary_path)
        flush_to_disk(output_directory)
        shutil.rmtree(pending_directory)

    def read_manifest(self, date: Date) -> Manifest:
        return read_json_or_empty(self.get_path(date) / MANIFEST)

    def verify(self, date: Date, run_id: str | None, reads_files: bool = True) -> Manifest:
        """Return the manifest, or raise `SetupError` unless the restart is intact and belongs here.

        Without `reads_files`, only the manifest is checked.
        """
        path, manifest = self.get_path(date), self.read_manifest(date)
        if manifest.get("version", FORMAT_VERSION) != FORMAT_VERSION:
            raise SetupError(
                f"The restart {path} has format version {manifest['version']}, "
                f"and this Seamline reads version {FORMAT_VERSION}.",
                "Upgrade Seamline.",
            )
        if defect := self._find_manifest_defect(date, manifest, run_id) or (
            reads_files and self._find_file_defect(date, manifest)
        ):
            previous_date = max((other for other in self.list_dates() if other < date), default=None)
            raise SetupError(
                f"The restart {path} {defect}.",
                f"Restore it from a backup, or move it out of {path.parent} and run again, to continue from "
                + (
                    f"the restart of {format_date(previous_date)}."
                    if previous_date
                    else f"the start. Move {self.run_directory.get_output_directory(self.member)} away too."
                ),
            )
        return manifest

    def _find_manifest_defect(self, date: Date, manifest: Manifest, run_id: str | None) -> str | None:
        if not {"run", "member", "date", "science", "summary", "files"} <= manifest.keys():
            return f"has no readable {MANIFEST}"
        if run_id and manifest["run"] != run_id:
            return "comes from another run"
        if (manifest["member"], manifest["date"]) != (self.member, format_date(date)):
            return f"is that of member {format_member_name(manifest['member'])} on {manifest['date']}"
        return None

    def _find_file_defect(self, date: Date, manifest: Manifest) -> str | None:
        expected, actual = manifest["files"], _compute_checksums(self.get_path(date))
        for name, checksum in expected.items():
            if actual.get(name) != checksum:
                return (
                    f"is corrupt: {name} {'does not match its checksum' if name in actual else 'is missing'}"
                )
        unlisted = sorted(actual.keys() - expected.keys())
        return f"holds {unlisted[0]}, which is not in its manifest" if unlisted else None
