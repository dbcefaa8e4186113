"""`seamline adapters`."""

from typing import Annotated

import typer

from coupler import api
from coupler.cli.app import RunArgument, SetOption, app

adapters = typer.Typer()
app.add_typer(adapters, name="adapters")


@adapters.callback(invoke_without_command=True)
def list_adapters(context: typer.Context) -> None:
    """List the installed atmospheres, or test a run's atmosphere."""
    if context.invoked_subcommand:
        return
    from atmos_adapter.installed import find_missing_packages
    from seamline.plugins import list_plugins

    for name, entry_point in sorted(list_plugins("seamline.atmospheres").items()):
        missing = ", ".join(find_missing_packages(entry_point))
        status = f"needs {missing}: install the extra '{entry_point.extras[0]}'" if missing else "ready"
        print(f"{name:14} {entry_point.module + ':' + entry_point.attr:42} {status}")


@adapters.command("test")
def check_atmosphere(
    path: RunArgument,
    days: Annotated[float, typer.Option(min=0, max=366, help="The maximum simulated time.")] = 10,
    overrides: SetOption = None,
) -> None:
    """Run the conformance suite on the run's atmosphere, and print its response to a warm SST anomaly."""
    report = api.check_atmosphere(path, days, overrides=overrides)
    print(report)
    raise typer.Exit(1 if report.failed else 0)
