"""The slab ocean's restart file. The supervisor reads it too, so this module does not import numba."""

from pathlib import Path

from seamline.fields import Fields
from seamline.tensors import read_tensors, write_tensors

FORMAT_VERSION = 1
_RESTART_PATH = Path("ocean", "mixed_layer.safetensors")


def write_restart(restart_directory: Path, state: Fields, q_flux_checksum: str | None) -> None:
    path = restart_directory / _RESTART_PATH
    path.parent.mkdir()
    write_tensors(path, FORMAT_VERSION, state, {"q_flux_checksum": q_flux_checksum})


def read_state(restart_directory: Path) -> Fields:
    return read_tensors(restart_directory / _RESTART_PATH, FORMAT_VERSION)[0]


def read_q_flux_checksum(restart_directory: Path) -> str | None:
    """Return None for a run without a q-flux, and for a restart of release 0.1.0, which had another q-flux."""
    return read_tensors(restart_directory / _RESTART_PATH, FORMAT_VERSION)[1].get("q_flux_checksum")
