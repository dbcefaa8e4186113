"""The subcommands that create and check a run directory."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from coupler import api
from coupler.cli.app import RunArgument, SetOption, app


@app.command("init")
def init_run(
    path: RunArgument,
    example: Annotated[str, typer.Option(help="The example to start from.")] = "demo",
    overrides: SetOption = None,
) -> None:
    """Create a run directory with a commented run.yaml."""
    print(f"Wrote {api.init_run(path, example, overrides=overrides) / 'run.yaml'}")


@app.command("branch")
def branch_run(
    path: RunArgument,
    new_path: Annotated[Path, typer.Argument(metavar="NEW", help="The new run directory.")],
    date: Annotated[str, typer.Option(help="The date of the restart.")],
    member: Annotated[str, typer.Option(help="The parent member, as 0 or m00.")] = "0",
    start: Annotated[str | None, typer.Option(help="Re-date the state to this day of another year.")] = None,
    ocean_only: Annotated[bool, typer.Option("--ocean-only", help="Cold-start the atmosphere.")] = False,
    overrides: SetOption = None,
) -> None:
    """Create a run that starts from a restart of this one."""
    branch = api.branch_run(
        path, new_path, date, member=member, start=start, ocean_only=ocean_only, overrides=overrides
    )
    print(f"Wrote {branch / 'run.yaml'}")


@app.command("check")
def check_run(path: RunArgument, overrides: SetOption = None) -> None:
    """Run the preflight checks, download missing inputs, and print the plan."""
    print("Checking. This loads the atmosphere, and may download it.", file=sys.stderr)
    print(*api.check_run(path, overrides=overrides), "No problem found.", sep="\n")
