"""The subcommands that monitor and stop a run."""

import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from coupler import api
from coupler.cli.app import RunArgument, app
from coupler.rundir.status import RunStatus


def _poll_status(path: Path, watch: bool) -> Iterator[RunStatus]:
    """Yield the status once or, with `watch`, every second until the run has ended."""
    yield (status := api.get_status(path))
    while watch and status.state in ("new", "queued", "running"):
        time.sleep(1)
        yield (status := api.get_status(path))


@app.command("status")
def show_status(
    path: RunArgument,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, whose keys are stable.")] = False,
    watch: Annotated[
        bool, typer.Option("--watch", help="Refresh until the run ends, with a climate history.")
    ] = False,
) -> None:
    """Show a run's progress, climate, cost and cause of failure."""
    if as_json:
        for status in _poll_status(path, watch):
            print(json.dumps(status.to_json()), flush=True)
        return

    from rich.console import Console
    from rich.live import Live

    from coupler.cli.status_view import build_status_view

    with Live(auto_refresh=False, transient=True) as live:
        for status in _poll_status(path, watch):
            live.update(view := build_status_view(status, with_history=watch), refresh=watch)
        live.update("")
    Console().print(view)


@app.command("stop")
def stop_run(path: RunArgument) -> None:
    """Stop the run when each member has finished its current leg."""
    match api.stop_run(path):
        case "inactive":
            print(f"Nothing to stop: the run is {api.get_status(path).state}.")
        case "cancelled":
            print("The run's queued jobs are cancelled.")
        case "stopping":
            print("The run will stop when the legs in progress are committed.")
