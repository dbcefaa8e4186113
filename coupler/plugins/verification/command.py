"""`seamline verify`."""

import json
from pathlib import Path
from typing import Annotated

import typer


def verify(
    forecasts: Annotated[
        Path, typer.Argument(help="A hindcast set, or a netCDF file over init, lead and member.")
    ],
    reference: Annotated[
        list[Path],
        typer.Option("--reference", "-r", help="Observations or a run. Repeat for several of its files."),
    ],
    out: Annotated[
        Path | None, typer.Option("--out", "-o", help="The output directory. By default, verification.")
    ] = None,
    variable: Annotated[
        list[str] | None, typer.Option(help="Score only this variable. Repeat for several.")
    ] = None,
    annual: Annotated[bool, typer.Option("--annual", help="Score the means of calendar years.")] = False,
    emulator: Annotated[
        Path | None, typer.Option(help="A fitted emulator as a further baseline. It implies --annual.")
    ] = None,
    as_json: Annotated[
        bool,
        typer.Option("--json", help="Print the scores as JSON. The page is then written only with --out."),
    ] = False,
) -> None:
    """Score forecasts by lead, beside persistence and climatology."""
    from coupler.plugins.verification.build import verify_forecasts

    out = out or (None if as_json else Path("verification"))
    result = verify_forecasts(forecasts, reference, out, variable or (), annual, emulator)
    if as_json:
        print(json.dumps(result.scores, allow_nan=False))
        typer.echo("".join(f"Note: {note}\n" for note in result.notes), err=True, nl=False)
    else:
        print(*result.findings, *(f"Note: {note}" for note in result.notes), sep="\n")
        print(f"Verification written to {result.page}")
