"""How a router or a worker connects to a launch, and exits when its supervisor does."""

import os
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

from coupler.config.settings import RunSettings
from coupler.rundir.directory import RunDirectory
from coupler.transport.heartbeat import HEARTBEAT_INTERVAL, Heartbeat, InactivityTimer, run_periodically
from coupler.transport.launch import Launch, ProcessStatusDirectory
from seamline.errors import RunError, SeamlineError, SetupError
from seamline.settings import validate_config
from seamline.storage import read_json_or_empty


def poll_active_launch(run_directory: RunDirectory, job: str | None = None) -> Iterator[str | None]:
    """Yield the launch name once the supervisor's heartbeat has advanced, and None until then, at 4 Hz.

    With `job`, only that batch job's supervisor counts. Exits the process if the supervisor has ended.
    """
    initial_heartbeat = read_json_or_empty(run_directory.heartbeat)
    while True:
        time.sleep(HEARTBEAT_INTERVAL / 2)
        content = read_json_or_empty(run_directory.heartbeat)
        is_updated = content and content != initial_heartbeat and job in (None, content["job"])
        if (
            is_updated and content["state"] != "running"
        ):  # the run was already complete, or failed at start-up
            sys.exit(f"Error: The run failed: {content['cause']}" if content["state"] == "failed" else 0)
        yield str(content["launch"]) if is_updated else None


def wait_for_launch(run_directory: RunDirectory, timeout: float) -> str:
    deadline = time.monotonic() + timeout
    for name in poll_active_launch(run_directory):
        if name:
            return name
        if time.monotonic() > deadline:
            break
    raise RunError(
        f"No supervisor started in {run_directory.root} within {timeout:g} s.",
        "Start `seamline run --no-worker` on that directory, or raise health.startup_deadline.",
    )


def join_launch(run_directory: RunDirectory, name: str | None) -> tuple[Launch, RunSettings]:
    """Return the launch `name`, by default the latest, and the settings that its supervisor resolved."""
    resolved = read_json_or_empty(run_directory.resolved_settings)
    if not resolved or name not in (None, resolved["launch"]):
        raise SetupError(
            f"No supervisor is waiting in {run_directory.root}.", "Start `seamline run` on that directory."
        )
    settings = validate_config(RunSettings, resolved["settings"], run_directory.run_yaml)
    return Launch(run_directory, resolved["launch"], settings.workers), settings


def as_seamline_error(error: BaseException, process_name: str) -> SeamlineError:
    if isinstance(error, SeamlineError):
        return error
    if isinstance(error, OSError):
        return RunError(
            f"{process_name} could not use the storage: {error}.", "Check the disk and the quota."
        )
    return RunError(
        f"{process_name} failed with {type(error).__name__}: {error}.", "Its log holds the traceback."
    )


@contextmanager
def run_under_supervisor(
    launch: Launch,
    status_directory: ProcessStatusDirectory,
    process_name: str,
    logger: Any,
    heartbeat_timeout: float,
    abort: Callable[[int], object] = os._exit,
) -> Iterator[Heartbeat]:
    """Write heartbeats while the context is active, and exit the process on failure.

    The process also exits when the supervisor stops or its heartbeat times out.

    Args:
        launch: The launch whose supervisor is monitored.
        status_directory: Receives heartbeat.json and failure.json.
        process_name: Prefix of error messages, such as "The router".
        logger: Receives failure events.
        heartbeat_timeout: Seconds without a supervisor heartbeat before exiting.
        abort: Called with the exit code. The router passes MPI_Abort.
    """
    inactivity_timer = InactivityTimer()

    def exit_with_error(error: SeamlineError) -> NoReturn:
        with suppress(OSError):
            print(f"Error: {error}", file=sys.stderr, flush=True)
        abort(error.exit_code)
        os._exit(error.exit_code)

    def check_supervisor() -> None:
        content = read_json_or_empty(launch.run_directory.heartbeat)
        if content and content["launch"] != launch.name:
            exit_with_error(RunError("Another supervisor has taken over the run."))
        if content and content["state"] == "failed":
            exit_with_error(RunError(f"The run failed: {content['cause']}"))
        if content and content["state"] != "running":
            logger.info("run ended", state=content["state"])
            os._exit(0)
        if inactivity_timer.measure_seconds(content.get("count")) > heartbeat_timeout:
            logger.error("supervisor heartbeat timed out")
            exit_with_error(
                RunError(
                    f"The supervisor's heartbeat timed out after health.heartbeat_deadline = {heartbeat_timeout:g} s."
                )
            )

    heartbeat = Heartbeat(status_directory.heartbeat)
    try:
        with heartbeat.run_in_background(), run_periodically(check_supervisor):
            yield heartbeat
    except BaseException as caught:
        error = as_seamline_error(caught, process_name)
        logger.error("failed", cause=error.cause, exc_info=error is not caught)
        with suppress(OSError):
            if error is not caught:
                traceback.print_exc()
            status_directory.record_failure(error)
        exit_with_error(error)
