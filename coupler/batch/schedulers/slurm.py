"""Slurm. The id of a job that was sent to a named cluster is `number;cluster`, as sbatch prints it."""

import re
from collections.abc import Mapping
from pathlib import Path

from coupler.batch.schedulers.base import (
    Dependencies,
    JobState,
    Scheduler,
    format_stderr,
    parse_duration,
    read_job_id,
    run_client,
)
from seamline.errors import SetupError

_QUEUED_STATES = ("PENDING", "CONFIGURING", "EXPEDITING", "REQUEUE", "RESV_DEL_HOLD", "SPECIAL_EXIT")
_RUNNING_STATES = ("RUNNING", "SUSPENDED", "STOPPED", "SIGNALING", "RESIZING")
_ENDED_STATES = (
    *("COMPLETING", "STAGE_OUT", "COMPLETED", "CANCELLED", "FAILED", "TIMEOUT"),
    *("NODE_FAIL", "PREEMPTED", "BOOT_FAIL", "DEADLINE", "OUT_OF_MEMORY"),
)
# Sites ask users to export these. Each applies only to a script that does not set the option itself.
_DEFAULT_VARIABLES = {
    "SBATCH_ACCOUNT": "account",
    "SBATCH_PARTITION": "partition",
    "SBATCH_QOS": "qos",
    "SBATCH_RESERVATION": "reservation",
    "SBATCH_CONSTRAINT": "constraint",
    "SBATCH_WCKEY": "wckey",
    "SBATCH_CLUSTERS": "clusters",
    "SLURM_CLUSTERS": "clusters",
}
_OTHER_SPELLINGS = {
    "account": "-A",
    "partition": "-p",
    "qos": "-q",
    "constraint": "-C",
    "clusters": "-M|--cluster[= ]",
}


def find_option(directives: list[str], name: str) -> str | None:
    """Return the last value that `directives` give to the sbatch option `--name`."""
    spellings = "|".join(filter(None, (f"--{name}[= ]", _OTHER_SPELLINGS.get(name))))
    values = re.findall(rf"(?:^|\s)(?:{spellings})\s*(\S+)", " ".join(directives))
    return values[-1].strip("'\"") if values else None


def _split_job_id(job_id: str) -> tuple[str, list[str]]:
    """Return the job's number, and the options that direct a client to its cluster."""
    number, _, cluster = job_id.partition(";")
    return number, [f"--clusters={cluster}"] if cluster else []


def _format_dependencies(after: Dependencies, cluster: str) -> str:
    """Omit jobs on other clusters, whose numbers mean nothing here. The ocean's job then waits for its workers."""

    def select_numbers(job_ids: tuple[str, ...]) -> tuple[str, ...]:
        parts = (job_id.partition(";") for job_id in job_ids)
        return tuple(number for number, _, other_cluster in parts if other_cluster in ("", cluster))

    return str(Dependencies(select_numbers(after.started), select_numbers(after.ended)))


class Slurm(Scheduler):
    def submit(
        self, script: Path, directory: Path, after: Dependencies, environment: Mapping[str, str]
    ) -> str:
        directives = re.findall(r"^#SBATCH(.*)", script.read_text(), re.MULTILINE)
        defaults = {
            name: environment[variable]
            for variable, name in _DEFAULT_VARIABLES.items()
            if environment.get(variable) and not find_option(directives, name)
        }
        cluster = find_option(directives, "clusters") or defaults.get("clusters", "")
        if "," in cluster or cluster == "all":
            raise SetupError(
                f"{script} would be sent to --clusters={cluster}, but a job cannot depend on one in another cluster.",
                "Name one cluster in batch.ocean.options and batch.worker.options.",
            )
        options = [f"--{name}={value}" for name, value in defaults.items()]
        if dependencies := _format_dependencies(after, cluster):
            options.append(f"--dependency={dependencies}")
        result = run_client(
            "sbatch", "--parsable", *options, str(script), directory=directory, environment=environment
        )
        return read_job_id(script, result)

    def query(self, job_id: str) -> JobState:
        number, cluster_options = _split_job_id(job_id)
        selection = [*cluster_options, "--noheader", f"--jobs={number}"]
        result = run_client("squeue", *selection, "--states=all", "--format=%T|%L|%r")
        if result.returncode and "Invalid job id" not in result.stderr:
            return JobState("unknown", format_stderr(result))
        lines = [
            line.strip()
            for line in result.stdout.splitlines()
            if line.strip() and not line.startswith("CLUSTER:")
        ]
        if not lines:  # the controller has purged the job, so only the accounting database has its state
            record = run_client("sacct", *selection, "--allocations", "--parsable2", "--format=state")
            return JobState("ended", record.stdout.partition("\n")[0].strip())
        rows = [line.split("|", 2) for line in lines if line.count("|") >= 2]
        state, time_left, reason = rows[0] if rows else (lines[0], "", "")
        if state.startswith(_QUEUED_STATES):
            return JobState("queued", "" if reason == "None" else reason)
        if state in _RUNNING_STATES:
            return JobState("running", "", parse_duration(time_left))
        return JobState("ended" if state in _ENDED_STATES else "unknown", state)

    def set_dependencies(self, job_id: str, after: Dependencies) -> None:
        number, cluster_options = _split_job_id(job_id)
        if dependencies := _format_dependencies(after, job_id.partition(";")[2]):
            run_client(
                "scontrol", *cluster_options, "update", f"JobId={number}", f"Dependency={dependencies}"
            )

    def cancel(self, job_id: str) -> None:
        number, cluster_options = _split_job_id(job_id)
        run_client("scancel", *cluster_options, number)
