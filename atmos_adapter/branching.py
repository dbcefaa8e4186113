"""What the adapters need when a run is branched. It imports no adapter, whose framework may be absent."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from atmos_adapter.hub import PIN_DIRECTORY


def copy_adapter_state(parent_directory: Path, branch_directory: Path) -> None:
    """Copy what the adapters keep in a run directory: the pinned revisions of `hf://` inputs."""
    if (parent_directory / PIN_DIRECTORY).is_dir():
        shutil.copytree(parent_directory / PIN_DIRECTORY, branch_directory / PIN_DIRECTORY)


def get_cold_start_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keys to add to the parent's `atmosphere` section, `options`, if the branch cold-starts."""
    options = {key.lower(): value for key, value in options.items()}
    # The inherited initial_time may lie decades before the branch's start.
    has_unlimited_spin_up = str(options.get("to_start")).lower() == "spin_up" and not options.get(
        "max_spin_up_years"
    )
    return {"max_spin_up_years": 1} if has_unlimited_spin_up else {}
