"""The layout of a run directory."""

from dataclasses import dataclass
from pathlib import Path


def format_member_name(member: int) -> str:
    return f"m{member:02d}"


@dataclass(frozen=True)
class RunDirectory:
    root: Path

    @property
    def run_yaml(self) -> Path:
        return self.root / "run.yaml"

    def get_output_directory(self, member: int) -> Path:
        return self.root / "output" / format_member_name(member)

    def get_restart_directory(self, member: int) -> Path:
        return self.root / "restart" / format_member_name(member)

    @property
    def state(self) -> Path:
        return self.root / "state"

    @property
    def lock(self) -> Path:
        return self.state / "lock"

    @property
    def identity(self) -> Path:
        """Holds the run ID, which every restart manifest repeats, and the origin of a branch."""
        return self.state / "identity.json"

    @property
    def jobs(self) -> Path:
        """Identifies the run's current batch jobs, if any."""
        return self.state / "jobs.json"

    @property
    def accepted_ocean_changes(self) -> Path:
        return self.state / "accepted_ocean_changes.json"

    @property
    def superseded(self) -> Path:
        return self.root / "superseded"

    @property
    def resolved_settings(self) -> Path:
        return self.state / "settings.json"

    @property
    def heartbeat(self) -> Path:
        """The supervisor's heartbeat. It names the current launch and, finally, the outcome."""
        return self.state / "heartbeat.json"

    @property
    def status(self) -> Path:
        return self.state / "status.json"

    @property
    def stop_request(self) -> Path:
        return self.state / "stop"

    @property
    def log(self) -> Path:
        return self.root / "log"

    @property
    def work(self) -> Path:
        return self.root / "work"

    @property
    def weights(self) -> Path:
        return self.work / "weights"

    @property
    def launches(self) -> Path:
        """Parent of the per-launch directories.

        Their names are unique, so files of an earlier launch or stale NFS cache entries are never read as new.
        """
        return self.work / "launch"
