"""Look up the class behind a plugin name in `run.yaml`: an entry point or `module:Class`."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import EntryPoint, distribution, entry_points
from typing import Any

from seamline.errors import SetupError
from seamline.extras import format_install_hint


@cache
def list_plugins(group: str) -> dict[str, EntryPoint]:
    """Return the installed entry points of `group`, such as `seamline.oceans`, by name."""
    return {entry_point.name: entry_point for entry_point in entry_points(group=group)}


def find_plugin(group: str, key: str, name: str) -> EntryPoint:
    """Return the entry point for `name`, the value of the `run.yaml` setting `key`."""
    if ":" in name:
        return EntryPoint(name, name, group)
    # Scanning all distributions takes 50 times as long as reading Seamline's own entry points.
    for entry_point in distribution("seamline").entry_points.select(group=group, name=name):
        return entry_point
    if name not in (plugins := list_plugins(group)):
        from seamline.settings import suggest_name  # It imports pydantic.

        raise SetupError(f"{key}={name!r} is not installed.", suggest_name(name, sorted(plugins)))
    return plugins[name]


@contextmanager
def translate_import_errors(entry_point: EntryPoint, key: str) -> Iterator[None]:
    """Turn a missing package into a `SetupError`. `module:Class [extra]` names the extra that has it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise SetupError(
            f"{key}={entry_point.name!r} needs the package {error.name!r}, which is not installed.",
            format_install_hint(entry_point.extras[0])
            if entry_point.extras
            else "Install it in every environment that loads this plugin.",
        ) from None


def load_plugin(group: str, key: str, name: str) -> Any:
    """Import the class for `name`, the value of the `run.yaml` setting `key`."""
    entry_point = find_plugin(group, key, name)
    with translate_import_errors(entry_point, key):
        try:
            return entry_point.load()
        except AttributeError as error:
            raise SetupError(
                f"{key}={name!r} cannot be loaded: {error}.", "Write it as module:Class."
            ) from None
