"""The status of a run, reconciled with the scheduler's state of its jobs."""

from dataclasses import replace

from coupler.batch.jobs import OCEAN, Jobs
from coupler.batch.schedulers import JobState
from coupler.rundir import status as recorded
from coupler.rundir.directory import RunDirectory
from coupler.rundir.status import JobStatus, RunStatus, State
from seamline.errors import SeamlineError, SetupError
from seamline.storage import read_json_or_empty, read_last_lines


def read_status(run_directory: RunDirectory) -> RunStatus:
    """Read the recorded status and, for a submitted run, correct it by querying the scheduler."""
    jobs = Jobs.read_current(run_directory)
    if not jobs:
        return recorded.read_status(run_directory)
    ids = jobs.read_ids()
    states = {role: jobs.scheduler.query(job_id) for role, job_id in ids.items()}
    if Jobs.read_current(run_directory) != jobs:  # the next jobs were submitted during the queries
        return read_status(run_directory)
    job_statuses = tuple(JobStatus(role, ids[role], job.state, job.reason) for role, job in states.items())
    status = replace(recorded.read_status(run_directory), jobs=job_statuses)
    ocean, status_file = states.get(OCEAN, JobState("unknown")), read_json_or_empty(run_directory.status)
    is_from_current_job = status_file.get("job") == jobs.name

    # The second query excludes a worker that started and ended after the first.
    deleted_roles = [role for role, job in states.items() if job.state == "ended"]
    if deleted_roles and ocean.waits_for_start and jobs.query(OCEAN).waits_for_start:
        error = SeamlineError(
            f"Job {ids[deleted_roles[0]]} ({deleted_roles[0]}) ended before it started, "
            f"so job {ids[OCEAN]}, which depends on it, stays held.",
            f"Delete it with `qdel {ids[OCEAN]}`, and submit again.",
        )
        return _override_state(status, "failed", error)
    if ocean.state == "queued":  # also after pre-emption
        return _override_state(status, "queued")
    if is_from_current_job and (ocean.state != "ended" or status_file["state"] != "running"):
        return status
    if ocean.state != "ended":
        return _override_state(status, "running" if ocean.state == "running" else "queued")
    if run_directory.stop_request.exists():
        return _override_state(status, "stopped")
    phase = "while the run was in progress" if is_from_current_job else "before the run began"
    log_path = jobs.get_log_path(OCEAN)
    error = SeamlineError(
        f"Job {ids[OCEAN]} ended{f' ({ocean.reason})' if ocean.reason else ''} {phase}.",
        f"See {log_path}, and submit again.",
        read_last_lines(log_path),
    )
    return _override_state(status, "failed", error)


def _override_state(status: RunStatus, state: State, error: SeamlineError | None = None) -> RunStatus:
    """Set the state of the run and of its unfinished members."""
    kept_states = ("finished", "failed") if status.hindcast and state != "failed" else ("finished",)
    members = tuple(m if m.state in kept_states else m.replace_state(state, error) for m in status.members)
    return replace(status, members=members).replace_state(state, error)


def require_no_jobs(run_directory: RunDirectory) -> None:
    """Raise if the run has a queued or running job. If the query fails, the lock still prevents a second run."""
    jobs = Jobs.read_current(run_directory)
    if jobs and (state := jobs.query(OCEAN).state) in ("queued", "running"):
        raise SetupError(
            f"{run_directory.root} is {state} already, as job {jobs.read_ids()[OCEAN]}.",
            "Wait for it, or end it with `seamline stop`.",
        )


def cancel_queued_jobs(run_directory: RunDirectory) -> bool:
    """Cancel the run's jobs if its ocean job is still queued, and return whether it was."""
    jobs = Jobs.read_current(run_directory)
    if not jobs or jobs.query(OCEAN).state != "queued":
        return False
    jobs.cancel(*jobs.read_ids())
    return True
