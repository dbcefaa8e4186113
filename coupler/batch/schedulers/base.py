"""The scheduler interface, and running a scheduler's client commands."""

import os
import re
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from seamline.errors import SetupError

_COMMAND_TIMEOUT_SECONDS = 60
# These would override a script's directives, filter a query or a cancellation, or pass the resources of the
# submitting job on to the next.
_REMOVED_PREFIXES = (
    *("SLURM_", "SBATCH_", "SRUN_", "SQUEUE_", "SCANCEL_", "SCONTROL_", "SACCT_"),
    *("PBS_O_", "PBS_JOB", "PBS_NODE", "PBS_DPREFIX", "CUDA_VISIBLE_DEVICES"),
)
_KEPT_PREFIXES = ("SLURM_CONF", "SLURM_JWT", "SLURM_MPI_TYPE")

type CommandResult = subprocess.CompletedProcess[str]


@dataclass(frozen=True)
class JobState:
    """`unknown` means that the scheduler did not reply, or replied with a state that is not recognised."""

    state: Literal["queued", "running", "ended", "unknown"]
    reason: str = ""
    seconds_left: float | None = None
    waits_for_start: bool = False
    """Whether the job stays held until another has started, even if that one is deleted first."""


@dataclass(frozen=True)
class Dependencies:
    """The ids of the jobs that must have started, and of those that must have ended."""

    started: tuple[str, ...] = ()
    ended: tuple[str, ...] = ()

    def __str__(self) -> str:
        kinds = {"after": self.started, "afterany": self.ended}
        return ",".join(":".join((kind, *jobs)) for kind, jobs in kinds.items() if jobs)


class Scheduler(ABC):
    @abstractmethod
    def submit(
        self, script: Path, directory: Path, after: Dependencies, environment: Mapping[str, str]
    ) -> str:
        """Queue `script` from `directory` with the variables of `environment`, and return the job id."""

    @abstractmethod
    def query(self, job_id: str) -> JobState: ...

    @abstractmethod
    def set_dependencies(self, job_id: str, after: Dependencies) -> None:
        """Make a queued job wait for others, without losing its priority."""

    @abstractmethod
    def cancel(self, job_id: str) -> None: ...


def parse_duration(text: str) -> float | None:
    """Convert [[days-]hours:]minutes:seconds to seconds. Return None for a word such as UNLIMITED."""
    match = re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)", text.strip())
    if not match:
        return None
    days, hours, minutes, seconds = (int(part or 0) for part in match.groups())
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds


def run_client(
    *command: str, directory: Path | None = None, environment: Mapping[str, str] = os.environ
) -> CommandResult:
    """Run a scheduler's client. If it cannot start or times out, the result has exit code 1."""
    filtered_environment = {
        name: value
        for name, value in environment.items()
        if not name.startswith(_REMOVED_PREFIXES) or name.startswith(_KEPT_PREFIXES)
    }
    try:
        return subprocess.run(
            command,
            cwd=directory,
            env=filtered_environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_COMMAND_TIMEOUT_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return subprocess.CompletedProcess(command, 1, "", str(error))


def format_stderr(result: CommandResult) -> str:
    return " ".join(result.stderr.split())


def read_job_id(script: Path, result: CommandResult) -> str:
    """Return the id that sbatch or qsub printed last, or raise if it rejected `script`."""
    if result.returncode or not result.stdout.strip():
        raise SetupError(
            f"{result.args[0]} rejected {script}: {format_stderr(result)}",
            "Check the batch section of run.yaml; `seamline submit --dry-run` shows the scripts.",
        )
    return result.stdout.split()[-1]
