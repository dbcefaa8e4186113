"""The status of a run, and reading it from `state/status.json`.

This module imports neither pydantic nor numpy, so that `seamline status` starts quickly.
"""

import fcntl
import os
import socket
import tempfile
import time
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Literal, NamedTuple, Self

from coupler.rundir.directory import RunDirectory
from seamline.errors import SeamlineError, SetupError
from seamline.storage import read_json_or_empty

FORMAT_VERSION = 1

State = Literal["new", "queued", "running", "stopped", "failed", "finished"]


class ClimateVariable(NamedTuple):
    label: str
    units: str
    metric_suffix: str  # the units in a Prometheus metric name
    decimal_count: int  # in the terminal

    def format_value(self, value: float) -> str:
        return f"{value:,.{self.decimal_count}f}"


CLIMATE_VARIABLES = {
    "tos": ClimateVariable("global SST", "°C", "celsius", 2),
    "tas": ClimateVariable("global air temperature", "K", "kelvin", 2),
    "ice_volume_north": ClimateVariable("ice volume, north", "km³", "km3", 0),
    "ice_volume_south": ClimateVariable("ice volume, south", "km³", "km3", 0),
}
"""The keys of `members[].climate`. The temperatures have the names and units of the output files."""


@dataclass(frozen=True, kw_only=True)
class _BaseStatus:
    state: State
    cause: str | None = None  # the first cause of a failure
    cure: str | None = None
    evidence: list[str] = field(default_factory=list)  # log lines
    start: str | None = None  # model dates, such as 2001-03-21 or 2001-03-21T0600
    end: str | None = None

    def replace_state(self, state: State, error: SeamlineError | None = None) -> Self:
        """Return a copy in `state`, with the cause, cure and evidence of `error` or with none."""
        if error is None:
            return replace(self, state=state, cause=None, cure=None, evidence=[])
        return replace(self, state=state, cause=error.cause, cure=error.cure, evidence=error.evidence)

    @classmethod
    def _from_known_keys(cls, content: dict[str, Any]) -> Self:
        return cls(**{f.name: content[f.name] for f in fields(cls) if f.name in content})

    def _to_dict(self, *omitted_keys: str) -> dict[str, Any]:
        omitted_keys += ("cause", "cure", "evidence") if self.cause is None else ()
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name not in omitted_keys}


@dataclass(frozen=True, kw_only=True)
class MemberStatus(_BaseStatus):
    """One member. docs/monitoring.md defines each attribute. None means unknown or not applicable."""

    name: str
    date: str
    committed: str
    done: float = 0.0
    failures: int = 0
    waiting_for: str | None = None
    simulated_years_per_day: float | None = None
    seconds_left: float | None = None
    core_hours_per_simulated_year: float | None = None
    gpu_hours_per_simulated_year: float | None = None
    ocean_waiting_share: float | None = None
    waiting_for_atmosphere_share: float | None = None
    climate: dict[str, float | None] = field(default_factory=lambda: dict.fromkeys(CLIMATE_VARIABLES))
    climate_history: list[dict[str, Any]] = field(default_factory=list, repr=False)
    budget: dict[str, float] = field(default_factory=dict, repr=False)
    alarms: list[dict[str, str]] = field(default_factory=list)
    totals: dict[str, float] = field(default_factory=dict, repr=False)  # internal: see `ResourceUsage`


@dataclass(frozen=True)
class JobStatus:
    """A batch job, as its scheduler reports it."""

    role: str
    id: str
    state: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class RunStatus(_BaseStatus):
    """A run. `start` and `end` span all members, and are None until the run has been started."""

    members: tuple[MemberStatus, ...] = ()
    jobs: tuple[JobStatus, ...] = ()
    hindcast: bool = False  # the members are the forecasts of a hindcast set
    job: str | None = field(default=None, repr=False)  # internal: the batch job that wrote the status

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Self:
        """Parse a result of `to_json` or of `read_status_file`."""
        members = tuple(MemberStatus._from_known_keys(member) for member in content["members"])
        jobs = tuple(JobStatus(**job) for job in content.get("jobs", ()))
        return cls._from_known_keys(content | {"members": members, "jobs": jobs})

    def to_json(self, include_internal: bool = False) -> dict[str, Any]:
        """Return the object that `seamline status --json` prints.

        Args:
            include_internal: Add the undocumented keys of `state/status.json`.
        """
        internal_keys = () if include_internal else ("job", "totals")
        unset_keys = [key for key in ("start", "end", "jobs", "hindcast") if not getattr(self, key)]
        content = {"version": FORMAT_VERSION} | self._to_dict(*internal_keys, *unset_keys)
        if self.jobs:
            content["jobs"] = [asdict(job) for job in self.jobs]
        return content | {"members": [member._to_dict(*internal_keys) for member in self.members]}


def get_climate(summary: dict[str, Any]) -> dict[str, Any]:
    """Extract the climate keys from a restart summary or a stored member status.

    The values are null before the first exchange, and where the source predates these keys.
    """
    return {
        "climate": dict.fromkeys(CLIMATE_VARIABLES) | summary.get("climate", {}),
        "climate_history": summary.get("climate_history", []),
    }


def mask_inapplicable_figures(member: dict[str, Any]) -> dict[str, Any]:
    """Return `member` with null for each figure that concerns a resource that it does not use."""
    totals, masked = member.get("totals", {}), dict(member)
    # The router occupies one core. An ocean with no core of its own steps in the router and never idles.
    if totals and totals.get("core", 0) <= totals.get("wall", 0):
        masked["ocean_waiting_share"] = None
        masked["totals"] = {key: value for key, value in totals.items() if key != "router_ocean_waiting"}
    if member.get("gpu_hours_per_simulated_year") == 0:
        masked["gpu_hours_per_simulated_year"] = None
    return masked


def read_status_file(run_directory: RunDirectory) -> dict[str, Any]:
    """Read `state/status.json` of any release with the current keys. Empty if it is missing."""
    content = read_json_or_empty(run_directory.status)
    if "members" in content:
        period = {key: content.get(key) for key in ("start", "end")}
        content["members"] = [
            period | mask_inapplicable_figures(member) | get_climate(member) for member in content["members"]
        ]
    return content


def read_status(run_directory: RunDirectory) -> RunStatus:
    """Read the status. A run that is recorded as running, but whose supervisor is dead, has failed."""
    if not run_directory.run_yaml.is_file():
        raise SetupError(
            f"{run_directory.root} holds no run.yaml.",
            "Pass a run directory, or create one with `seamline init`.",
        )
    content = read_status_file(run_directory)
    if not content:  # a copy of a run may omit state/
        return RunStatus(state="stopped" if any(run_directory.root.glob("restart/*/[0-9]*")) else "new")
    if content["state"] != "running" or not (cause := _diagnose_dead_supervisor(run_directory)):
        return RunStatus.from_json(content)
    status = RunStatus.from_json(read_status_file(run_directory) or content)
    if status.state != "running":  # the supervisor exited normally after the first read
        return status
    # On a full disk, the supervisor can record its failure only in the lock file.
    failure = {"cause": cause, "cure": "Run it again to continue from its last restart."}
    error = SeamlineError(**failure | read_json_or_empty(run_directory.lock))
    members = tuple(
        _reset_to_restart(run_directory, index, member).replace_state("failed", error)
        if member.state == "running"
        else member.replace_state("stopped")
        if member.state == "queued"  # it was waiting for a slot
        else member
        for index, member in enumerate(status.members)
    )
    return replace(status, members=members).replace_state("failed", error)


def _reset_to_restart(run_directory: RunDirectory, index: int, member: MemberStatus) -> MemberStatus:
    """Replace the date and climate of the lost leg with those of the last restart."""
    manifest_path = run_directory.get_restart_directory(index) / member.committed / "manifest.json"
    climate = get_climate(read_json_or_empty(manifest_path).get("summary", {}))
    return replace(member, date=member.committed, waiting_for=None, **climate)


def _diagnose_dead_supervisor(run_directory: RunDirectory) -> str | None:
    """Return the evidence that the supervisor is dead, or None if it is alive."""
    heartbeat = read_json_or_empty(run_directory.heartbeat)
    if not heartbeat:
        return f"The supervisor wrote no heartbeat to {run_directory.heartbeat}."
    host, timeout = heartbeat["host"], heartbeat["deadline"]
    if host == socket.gethostname() and _is_lock_free(run_directory):
        return f"The supervisor on {host} was killed, or its node went down."
    age = _read_storage_time(run_directory) - run_directory.heartbeat.stat().st_mtime
    if age > timeout:
        return (
            f"Supervisor heartbeat timed out on {host}: the last one is {age:.0f} s old, "
            f"and health.heartbeat_deadline = {timeout:g} s."
        )
    return None


def _is_lock_free(run_directory: RunDirectory) -> bool:
    try:
        with run_directory.lock.open() as lock_file:
            fcntl.flock(lock_file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError:
        return False
    return True


def _read_storage_time(run_directory: RunDirectory) -> float:
    """Read the file server's clock, which set the heartbeat's mtime. Without write access, the local clock."""
    try:
        with tempfile.TemporaryFile(dir=run_directory.state) as probe_file:
            return os.fstat(probe_file.fileno()).st_mtime
    except OSError:
        return time.time()
