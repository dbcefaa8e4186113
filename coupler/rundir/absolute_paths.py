"""Making a run's relative paths absolute, so that a branch in another directory reads the same files."""

import glob
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from coupler.config.settings import RunSettings
from coupler.rundir.recorded_settings import FlatSettings, KeyPath
from coupler.rundir.setting_types import build_run_schema, is_path_setting, iter_value_types

_ABSOLUTE = re.compile(r"/|~|\w+://")


def make_paths_absolute(
    values: FlatSettings, settings: RunSettings, run_directory: Path
) -> tuple[FlatSettings, list[str]]:
    """Return the absolute form of each value that is declared as a path, and messages for the user."""
    replacements: FlatSettings = {}
    messages = []
    for path, value in values.items():
        absolute = _map_relative(value, lambda text: str(run_directory / text))
        if absolute == value:
            continue
        try:
            is_path = _is_path(path, settings, value, run_directory)
        except (
            ImportError,
            AttributeError,
        ) as error:  # The adapter may be installed only where the worker runs.
            texts = value if isinstance(value, list) else [value]
            if is_path := any(glob.glob(str(text), root_dir=run_directory) for text in texts):  # noqa: PTH207
                messages.append(
                    f"{path} was made absolute because it names a file. Check it: the adapter, "
                    f"which declares its type, cannot be imported here ({error})."
                )
        if is_path:
            replacements[path] = absolute
    return replacements, messages


def _map_relative(value: Any, convert: Callable[[str], str]) -> Any:
    if isinstance(value, list):
        return [_map_relative(item, convert) for item in value]
    return convert(value) if isinstance(value, str) and not _ABSOLUTE.match(value) else value


def _is_path(path: KeyPath, settings: RunSettings, value: Any, run_directory: Path) -> bool:
    if path.starts_with(("perturbations",)):
        from coupler.transforms.plugin import load_transform_class

        if len(path) < 3 or not (section := settings.perturbations.get(path[1].lower())):
            return False
        types = set(iter_value_types(load_transform_class(path[1], section.action).Settings, path[2:]))
        # A key such as `region` takes a name or a path.
        return Path in types and (str not in types or (run_directory / str(value)).is_file())
    if not path.starts_with(("atmosphere",)) or path == ("atmosphere", "model"):
        return is_path_setting(build_run_schema(type(settings.ocean)), path)
    # Imported late: an adapter loads its ML framework.
    from atmos_adapter.files.settings import PrescribedForcingConfig
    from atmos_adapter.registry import FILL_IN, load_settings_model

    if path.starts_with(("atmosphere", FILL_IN)):
        return is_path_setting(PrescribedForcingConfig, path[2:])
    return is_path_setting(load_settings_model(settings.atmosphere.model), path[1:])
