"""OpenPBS and PBS Professional."""

import re
import time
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

_QUEUED_STATES = ("Q", "H", "W", "T")
_RUNNING_STATES = ("R", "S", "U")
_ENDED_STATES = ("E", "F")
_MAX_POLLING_LAG_SECONDS = 300


def _parse_attributes(output: str) -> dict[str, str]:
    """Parse `qstat -f`, whose wrapped lines continue after a tab.

    `-F json` is not used, because it does not escape backslashes in Submit_arguments.
    """
    return dict(re.findall(r"^    (\S+) = (.*)", output.replace("\n\t", ""), re.MULTILINE))


def _compute_used_seconds(attributes: dict[str, str]) -> float:
    """resources_used.walltime lags by the node's polling interval, up to 120 s by default; stime does not."""
    reported = parse_duration(attributes.get("resources_used.walltime", "")) or 0
    try:
        elapsed = time.time() - time.mktime(time.strptime(attributes["stime"]))  # qstat prints local time
    except KeyError, ValueError:
        return reported
    # The bounds exclude time spent suspended, and a clock that differs from the server's.
    return min(max(reported, elapsed), reported + _MAX_POLLING_LAG_SECONDS)


class Pbs(Scheduler):
    def submit(
        self, script: Path, directory: Path, after: Dependencies, environment: Mapping[str, str]
    ) -> str:
        options = ["-W", f"depend={after}"] if str(after) else []
        result = run_client("qsub", *options, str(script), directory=directory, environment=environment)
        return read_job_id(script, result)

    def query(self, job_id: str) -> JobState:
        result = run_client("qstat", "-f", job_id)
        if "Unknown Job Id" in result.stderr:
            return JobState("ended")
        if "has finished" in result.stderr:  # only then, as -x fails on a server that keeps no history
            history = _parse_attributes(run_client("qstat", "-x", "-f", job_id).stdout)
            return JobState("ended", history.get("comment", ""))
        attributes = _parse_attributes(result.stdout)
        state, comment = attributes.get("job_state"), attributes.get("comment", "")
        if state in _QUEUED_STATES:
            waits_for_start = state == "H" and bool(re.search(r"(^|,)after:", attributes.get("depend", "")))
            return JobState("queued", comment, waits_for_start=waits_for_start)
        if state in _ENDED_STATES:
            return JobState("ended", comment)
        if state not in _RUNNING_STATES:
            return JobState("unknown", format_stderr(result) or f"job_state={state}")
        limit = parse_duration(attributes.get("Resource_List.walltime", ""))
        return JobState("running", "", limit and limit - _compute_used_seconds(attributes))

    def set_dependencies(self, job_id: str, after: Dependencies) -> None:
        run_client("qalter", "-W", f"depend={after}", job_id)

    def cancel(self, job_id: str) -> None:
        run_client("qdel", job_id)
