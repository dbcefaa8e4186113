"""NEMO, OASIS and XIOS files: namelists, coupling fields, inputs, restarts, logs and grids."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nemo_config.grid import read_grid

__all__ = ["read_grid"]


def __getattr__(name: str) -> Any:
    """Import the grid reader on first use, because it imports xarray."""
    if name == "read_grid":
        from nemo_config.grid import read_grid

        return read_grid
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
