"""The record of one submission in a chain: an ocean job and its worker jobs."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from coupler.batch.environment import load_environment
from coupler.batch.schedulers import SCHEDULERS, Dependencies, JobState, Scheduler
from coupler.rundir.directory import RunDirectory
from seamline.errors import SetupError
from seamline.storage import read_json_or_empty, write_atomically, write_json

OCEAN = "ocean"


def format_worker_role(worker_index: int) -> str:
    return f"worker-{worker_index}"


@dataclass(frozen=True)
class Jobs:
    """Each role, `ocean` or `worker-<index>`, has its own files, so that no two nodes write the same file."""

    run_directory: RunDirectory
    name: str  # the submission's number in the chain, from 1
    scheduler_name: str
    failures: int = 0  # the count of failed submissions since the last committed leg

    @classmethod
    def read_current(cls, run_directory: RunDirectory) -> Self | None:
        """Return the latest submission, unless `run_directory` is a copy of the one that made it."""
        record = read_json_or_empty(run_directory.jobs)
        submitted_path = Path(record.pop("run_directory", run_directory.root))
        # Unlike a copy, a moved run keeps its jobs.
        is_copy = os.path.exists(submitted_path) and not submitted_path.samefile(run_directory.root)  # noqa: PTH110
        return cls(run_directory, **record) if record and not is_copy else None

    @classmethod
    def require_current(cls, run_directory: RunDirectory, name: str) -> Self:
        """Return the submission `name`, or raise if a later one has replaced it."""
        jobs = cls.read_current(run_directory)
        if not jobs or jobs.name != name:
            raise SetupError(
                f"The script of job {name} is no longer the current one of {run_directory.root}.",
                "Use `seamline submit`.",
            )
        return jobs

    @classmethod
    def create_next(cls, run_directory: RunDirectory, scheduler_name: str, failures: int = 0) -> Self:
        names = (path.name for path in (run_directory.log / "jobs").glob("*"))
        last_number = max((int(name) for name in names if name.isdecimal()), default=0)
        return cls(run_directory, str(last_number + 1), scheduler_name, failures)

    def make_current(self) -> None:
        write_json(self.run_directory.jobs, vars(self) | {"run_directory": str(self.run_directory.root)})

    @property
    def scheduler(self) -> Scheduler:
        return SCHEDULERS[self.scheduler_name]

    @property
    def root(self) -> Path:
        """The directory of the job scripts and their logs."""
        return self.run_directory.log / "jobs" / self.name

    def get_script_path(self, role: str) -> Path:
        return self.root / f"{role}.sh"

    def get_log_path(self, role: str) -> Path:
        return self.root / f"{role}.out"

    def get_exit_marker_path(self, role: str) -> Path:
        """A worker's script creates this file on exit, even if Python never started."""
        return self.root / f"{role}.ended"

    def submit(self, role: str, after: Dependencies) -> str:
        """Queue the script of `role`, and record and return its job id."""
        job_id = self.scheduler.submit(
            self.get_script_path(role), self.run_directory.root, after, load_environment(self.run_directory)
        )
        self.record_id(role, job_id)
        return job_id

    def record_id(self, role: str, job_id: str) -> None:
        with write_atomically(self.root / f"{role}.id") as temporary_path:
            temporary_path.write_text(job_id)

    def read_ids(self) -> dict[str, str]:
        """Return the job ids by role. A worker that shares the ocean's job has none."""
        return {path.stem: path.read_text() for path in sorted(self.root.glob("[!.]*.id"))}

    def query(self, role: str) -> JobState:
        job_id = self.read_ids().get(role)
        return self.scheduler.query(job_id) if job_id else JobState("unknown", "it has no id yet")

    def cancel(self, *roles: str) -> None:
        for role, job_id in self.read_ids().items():
            if role in roles:
                self.scheduler.cancel(job_id)
