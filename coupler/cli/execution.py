"""The subcommands that advance a run, on this machine or under a scheduler."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Annotated

import typer

from coupler import api
from coupler.cli.app import AcceptOption, RunArgument, SetOption, app

if TYPE_CHECKING:
    from coupler.rundir.status import RunStatus


@contextmanager
def _set_event_on(*signals: signal.Signals) -> Iterator[Event]:
    event = Event()
    previous_handlers = {number: signal.signal(number, lambda *_: event.set()) for number in signals}
    try:
        yield event
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)


def _execute_in_terminal(execute: Callable[..., RunStatus], path: Path, overrides: api.Overrides) -> None:
    """Call `execute` with signal handlers and a progress display, and print the budget and the alarms."""
    from rich.console import Console

    from coupler.cli.progress import open_progress_display
    from coupler.cli.status_view import build_summary_view

    hang_up = [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]  # nohup ignores it
    with _set_event_on(signal.SIGINT, signal.SIGTERM, *hang_up) as interrupt, open_progress_display() as show:
        status = execute(path, overrides=overrides, on_status=show, interrupt=interrupt)
    Console().print(build_summary_view(status))
    outcome = "continues in the next job" if status.state == "queued" else f"has {status.state}"
    print(f"The run {outcome}. Its output is in {api.locate_run(path).root / 'output'}", flush=True)
    if status.state == "finished":
        api.run_finish_commands(path, overrides=overrides)


@app.command("demo")
def run_demo(path: RunArgument = Path("demo"), overrides: SetOption = None) -> None:
    """Run a year of the demo atmosphere over the slab ocean, and write its report."""
    from seamline.plugins import list_plugins

    run_directory = api.locate_run(path)
    if not run_directory.run_yaml.exists():
        api.init_run(path, overrides=overrides)
    execute_run(path, overrides=overrides)
    list_plugins("seamline.plugins")["report"].load()([run_directory.root], run_directory.root / "report")


@app.command("run")
def execute_run(
    path: RunArgument,
    no_worker: Annotated[
        bool, typer.Option("--no-worker", help="You start `seamline worker` on another node.")
    ] = False,
    accept_ocean_changes: AcceptOption = False,
    overrides: SetOption = None,
) -> None:
    """Run to the end, from the newest restart if there is one."""
    execute = partial(
        api.execute_run,
        accept_ocean_changes=accept_ocean_changes,
        start_workers=not no_worker,
        when_finished=False,
    )
    _execute_in_terminal(execute, path, overrides)


@app.command("submit")
def submit_run(
    path: RunArgument,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the job scripts, and queue nothing.")
    ] = False,
    no_check: Annotated[
        bool, typer.Option("--no-check", help="Skip the checks, on a node that cannot load the models.")
    ] = False,
    accept_ocean_changes: AcceptOption = False,
    overrides: SetOption = None,
) -> None:
    """Run to the end as a chain of Slurm or PBS jobs."""
    if dry_run:
        for script_path, text in api.render_job_scripts(path, overrides=overrides).items():
            print(f"# ---- {script_path}\n{text}")
        return
    submission = api.submit_run(
        path, overrides=overrides, accept_ocean_changes=accept_ocean_changes, check=not no_check
    )
    jobs = ", ".join(f"{role} as job {job_id}" for role, job_id in submission.job_ids.items())
    print(*submission.plan, f"Queued: {jobs}", sep="\n")


@app.command("job", hidden=True)
def execute_job(
    path: RunArgument,
    name: str,
    worker: Annotated[int | None, typer.Option()] = None,
    overrides: SetOption = None,
) -> None:
    """Run the ocean's or a worker's part of a batch job. The job scripts call this."""
    if worker is not None:
        api.execute_worker_job(path, name, overrides, worker)
        return
    expiring = Event()
    signal.signal(signal.SIGUSR1, lambda *_: expiring.set())
    _execute_in_terminal(partial(api.execute_job, name=name, expiring=expiring), path, overrides)
