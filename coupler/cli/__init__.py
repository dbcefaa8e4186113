"""The `seamline` command: argument parsing and display around `coupler.api`."""

import atexit
import gc
import sys
from importlib import import_module

from coupler.cli.app import app
from seamline.errors import SeamlineError
from seamline.storage import diagnose_full_storage

_COMMAND_MODULES = ("preparation", "execution", "status", "processes", "adapters")  # in the order of `--help`
_NANOBIND_PACKAGES = {"triton", "jaxlib"}


def _add_plugins() -> None:
    """A plugin is a function or a Typer group, and becomes the subcommand of its name."""
    from seamline.plugins import list_plugins

    for name, entry_point in list_plugins("seamline.plugins").items():
        plugin = entry_point.load()
        if isinstance(plugin, type(app)):
            app.add_typer(plugin, name=name)
        else:
            app.command(name)(plugin)


def add_commands(requested_command: str = "") -> None:
    """Plugins are skipped if `requested_command` is built in, so that none can slow or break a run."""
    for name in _COMMAND_MODULES:
        import_module(f"coupler.cli.{name}")
    if requested_command not in {command.name for command in app.registered_commands}:
        _add_plugins()


def _skip_final_collection() -> None:
    """Save the garbage collection at exit, unless nanobind would then report the objects as leaks."""
    if not _NANOBIND_PACKAGES & sys.modules.keys():
        gc.freeze()


def main() -> None:
    # Imports create a million objects that live until exit, so frequent collections are wasted.
    gc.set_threshold(100_000)
    atexit.register(_skip_final_collection)
    if sys.argv[1:2] != ["--version"]:  # it needs no subcommand, and plugins are slow to import
        add_commands(*sys.argv[1:2])
    try:
        with diagnose_full_storage(None):
            app(prog_name="seamline")
    except SeamlineError as error:
        print(f"Error: {error}", *(f"  | {line}" for line in error.evidence), sep="\n", file=sys.stderr)
        sys.exit(error.exit_code)
