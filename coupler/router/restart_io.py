"""The router's state between legs, in the `router` subdirectory of a restart."""

from coupler.rundir.legs import Leg
from seamline.fields import Fields
from seamline.tensors import Header, read_tensors, write_tensors

FORMAT_VERSION = 1


def read_restart(leg: Leg, name: str) -> tuple[Fields, Header]:
    """Read `router/<name>.safetensors` from the restart directory at the start of `leg`.

    Returns:
        The arrays and the header. Both are empty on a cold start or if the file was never written.
        The supervisor has already verified the directory against its manifest.
    """
    path = leg.previous and leg.previous / "router" / f"{name}.safetensors"
    return read_tensors(path, FORMAT_VERSION) if path and path.exists() else ({}, {})


def write_restart(leg: Leg, name: str, arrays: Fields, header: Header | None = None) -> None:
    (leg.staging / "router").mkdir(exist_ok=True)
    write_tensors(leg.staging / "router" / f"{name}.safetensors", FORMAT_VERSION, arrays, header)
