"""`seamline report`."""

import json
from pathlib import Path
from typing import Annotated

import typer

_MAX_NOTES = 5


def report(
    paths: Annotated[
        list[Path], typer.Argument(help="Run directories, CF or NEMO files, or directories of them.")
    ],
    out: Annotated[Path, typer.Option("--out", "-o", help="The output directory.")] = Path("report"),
    reference: Annotated[
        list[Path] | None,
        typer.Option(
            "--reference", "-r", help="The source to compare with. Repeat for several of its files."
        ),
    ] = None,
    control: Annotated[
        list[Path] | None,
        typer.Option(help="The control run of these experiments. Repeat for several of its files."),
    ] = None,
    start: Annotated[str, typer.Option(help="The first year, month or date to analyse.")] = "",
    end: Annotated[str, typer.Option(help="The last year, month or date to analyse.")] = "",
    scheduler: Annotated[str, typer.Option(help="A dask scheduler whose workers can read the files.")] = "",
) -> None:
    """Write a page of findings, maps and time series, with the data of each figure."""
    from coupler.plugins.report.build import build_report
    from coupler.plugins.report.directory import SUMMARY

    page = build_report(paths, out, reference or (), scheduler, control or (), start, end)
    summary = json.loads((out / SUMMARY).read_bytes())
    sources = (summary, *summary["others"])
    notes = [f"Note on {source['name']}: {note}" for source in sources for note in source["notes"]]
    print(*summary["findings"], *notes[:_MAX_NOTES], f"Report written to {page}", sep="\n")
