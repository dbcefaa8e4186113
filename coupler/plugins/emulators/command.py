"""`seamline emulate`. Every CLI call imports this module, so heavy libraries are imported late."""

import json
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from coupler.plugins.emulators.warning import EmulatorWarning
from seamline.errors import SetupError

app = typer.Typer(help="Fit and run statistical emulators of annual-mean temperature.", no_args_is_help=True)

_MULTI_PATH_OPTIONS = ("--train", "--test", "--pretrain", "--from")

Detrend = Annotated[
    int, typer.Option(metavar="DEGREE", help="Degree of the trend to remove; 0 removes the mean.")
]
Latent = Annotated[
    int | None, typer.Option(help="Number of latent variables. Default: 16, or fewer for a short record.")
]
Variable = Annotated[str | None, typer.Option(help="tas, tos or ts. Default: the first that is present.")]
Pretrain = Annotated[
    list[Path] | None, typer.Option(metavar="PATH...", help="Pretraining data for the *_mme models.")
]
Noise = Annotated[str | None, typer.Option(help="errors, output, input, latent, lim or none.")]
Seed = Annotated[int, typer.Option(min=0, max=2**31, help="Random seed.")]


class _MultiPathCommand(TyperCommand):
    """Expands `--train a.nc b.nc` to `--train a.nc --train b.nc`, so that shell globs work."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        expanded: list[str] = []
        option = ""
        for argument in args:
            if argument.startswith("-"):
                option = argument.partition("=")[0]
            elif option in _MULTI_PATH_OPTIONS and expanded[-1] != option:
                expanded.append(option)
            expanded.append(argument)
        return super().parse_args(ctx, expanded)


@app.command(cls=_MultiPathCommand)
def fit(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Run directories or CF files.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="Output file.")] = Path("emulator.nc"),
    model: Annotated[str, typer.Option(help="Model name, such as lim, ae or aercn.")] = "blend",
    detrend: Detrend = 0,
    latent: Latent = None,
    variable: Variable = None,
    pretrain: Pretrain = None,
    seed: Seed = 0,
) -> None:
    """Fit an emulator, and save it as netCDF."""
    from coupler.plugins.emulators import api, store

    _check_output_path(output, lambda: _has_attribute(output, store.FORMAT_ATTRIBUTE))
    with _print_warnings_as_notes():
        emulator = api.fit(
            paths,
            model,
            detrend=detrend,
            latent=latent,
            variable=variable,
            pretrain=pretrain or (),
            seed=seed,
        )
    api.save(emulator, output)
    years = f"{emulator.scaler.first_year} to {emulator.scaler.last_year}"
    print(f"Wrote {output}: {model}, fitted to annual {emulator.variable} of the years {years}.")


@app.command(cls=_MultiPathCommand)
def forecast(
    emulator: Annotated[Path, typer.Argument(help="A file written by `fit`.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="Output file.")] = Path("forecast.nc"),
    start: Annotated[
        list[Path] | None,
        typer.Option(
            "--from", metavar="PATH...", help="Initial data. Default: the end of the training data."
        ),
    ] = None,
    years: Annotated[int, typer.Option(help="Forecast length in years.")] = 10,
    members: Annotated[int, typer.Option(help="Ensemble size.")] = 100,
    noise: Noise = None,
    seed: Seed = 0,
) -> None:
    """Write an ensemble forecast or a long free run, as CF netCDF in kelvin."""
    from coupler.plugins.emulators import api
    from seamline.storage import write_atomically

    is_input = output.resolve() in [path.resolve() for path in start or ()]
    _check_output_path(output, lambda: not is_input and _has_attribute(output, api.FORECAST_FORMAT_ATTRIBUTE))
    with _print_warnings_as_notes():
        result = api.forecast(api.load(emulator), years, members, start=start or None, noise=noise, seed=seed)
    with write_atomically(output) as temporary_path:
        result.to_netcdf(temporary_path, engine="netcdf4")
    first, last = (date.year for date in result.time.values[[0, -1]])
    print(f"Wrote {output}: {members} members, for the years {first} to {last}.")


@app.command(cls=_MultiPathCommand)
def score(
    train: Annotated[list[Path], typer.Option(metavar="PATH...", help="Run directories or CF files.")],
    test: Annotated[
        list[Path] | None, typer.Option(metavar="PATH...", help="Default: the last fifth of --train.")
    ] = None,
    models: Annotated[
        str | None, typer.Option(metavar="A,B", help="Default: seven closed-form models.")
    ] = None,
    detrend: Detrend = 0,
    latent: Latent = None,
    variable: Variable = None,
    pretrain: Pretrain = None,
    noise: Noise = None,
    seed: Seed = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of the table.")] = False,
    page: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Write figures and analyses.")
    ] = None,
) -> None:
    """Rank models by their one-year forecast skill on held-out years."""
    from coupler.plugins.emulators import api, summary
    from coupler.plugins.emulators.models import get_model

    names = api.DEFAULT_MODELS if models is None else models.lower().replace(",", " ").split()
    for name in names:
        get_model(name, bool(pretrain))
    if page:
        from coupler.plugins.emulators.figures import TITLE, write_figures

        _check_output_path(page, lambda: f"<title>{TITLE}</title>".encode() in _read_head(page))
    with _print_warnings_as_notes():
        experiment = api.experiment(
            train,
            test or None,
            detrend=detrend,
            latent=latent,
            variable=variable,
            pretrain=pretrain or (),
            seed=seed,
        )
        scores = experiment.scores(names, noise)
        if as_json:
            print(json.dumps(summary.to_json(scores), indent=1))
        else:
            print(summary.format_table(summary.build_ranking_table(scores)))
        print(*summary.list_conclusions(scores), sep="\n", file=sys.stderr if as_json else sys.stdout)
        if page:
            write_figures(page, experiment, scores, train)
            print(f"Wrote {page}.", file=sys.stderr)


@contextmanager
def _print_warnings_as_notes() -> Iterator[None]:
    with warnings.catch_warnings():
        show_default = warnings.showwarning

        def show_warning(message: Any, category: type[Warning], *args: Any, **kwargs: Any) -> None:
            if category is EmulatorWarning:
                print(f"Note: {message}", file=sys.stderr)
            else:
                show_default(message, category, *args, **kwargs)

        warnings.simplefilter("default", EmulatorWarning)
        warnings.showwarning = show_warning
        yield


def _check_output_path(path: Path, is_previous_output: Callable[[], bool]) -> None:
    """Raise `SetupError` unless `path` is writable, and is new or an earlier output of this command."""
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise SetupError(f"Cannot write into {path.parent}.", "Create that directory, or choose another.")
    if path.exists() and not (path.is_file() and is_previous_output()):
        raise SetupError(
            f"{path} exists, and is an input or not this command's output.", "Choose another name."
        )


def _has_attribute(path: Path, name: str) -> bool:
    import netCDF4

    try:
        with netCDF4.Dataset(path) as file:
            return name in file.ncattrs()
    except OSError:
        return False


def _read_head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(1024)
