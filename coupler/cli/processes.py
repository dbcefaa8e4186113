"""The entry points of the processes that a supervisor launches."""

from typing import Annotated

import typer

from coupler import api
from coupler.cli.app import RunArgument, app

LaunchOption = Annotated[str | None, typer.Option("--launch", hidden=True)]


@app.command("worker")
def start_worker(
    path: RunArgument,
    number: Annotated[int, typer.Option(help="The worker's index, from 0, if the run has several.")] = 0,
    gpu: Annotated[int | None, typer.Option(min=0, help="The index among the visible GPUs, from 0.")] = None,
    launch: LaunchOption = None,
) -> None:
    """Step the atmosphere for `seamline run --no-worker`, on any node that mounts the run directory."""
    from coupler.worker.serve import serve

    serve(api.locate_run(path), launch, number, gpu)


@app.command("router")
def start_router(
    path: RunArgument,
    member: Annotated[int, typer.Option(help="The member's index.")] = 0,
    launch: LaunchOption = None,
    persistent: Annotated[bool, typer.Option("--persistent", hidden=True)] = False,
) -> None:
    """Couple one leg. `seamline run` launches this with the ocean."""
    from coupler.router.main import run_persistent_router, run_router

    if persistent:
        run_persistent_router(api.locate_run(path), launch)
    else:
        run_router(api.locate_run(path), member, launch)
