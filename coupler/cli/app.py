"""The Typer application, and the parameters that its subcommands share."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(
    help="Couple a machine-learned atmosphere to the NEMO ocean.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)

RunArgument = Annotated[Path, typer.Argument(metavar="DIR", help="The run directory.")]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a setting, such as length='10 days'."),
]
AcceptOption = Annotated[
    bool,
    typer.Option(
        "--accept-ocean-changes",
        help="Continue with the ocean's changed namelists, inputs or executable, and record the change.",
    ),
]


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"seamline {version('seamline')}")
        raise typer.Exit


@app.callback()
def parse_global_options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit."),
    ] = False,
) -> None:
    pass
