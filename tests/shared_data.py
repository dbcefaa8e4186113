"""Real files that are too large, or too restrictively licensed, for the repository."""

from pathlib import Path

import pytest

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def get_shared_file(name):
    """Return the path of a shared data file. The calling test skips if the directory is absent."""
    if not SHARED_DATA.is_dir():
        pytest.skip("needs the data directory ../shared")
    return SHARED_DATA / name
