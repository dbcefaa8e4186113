"""NEMO's horizontal grid, read from NEMO, OASIS or CMIP files."""

from nemo_config.grid.assembly import read_grid

__all__ = ["read_grid"]
