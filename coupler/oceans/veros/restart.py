"""The restart file: Veros's prognostic variables, the surface layer and the sums of the current month."""

from pathlib import Path

import numpy as np

from coupler.oceans.veros.model import VerosModel
from seamline.errors import SetupError
from seamline.fields import Fields
from seamline.tensors import Header, read_tensors, write_tensors

FORMAT_VERSION = 1
_RESTART_PATH = Path("ocean", "veros.safetensors")


def write_restart(
    restart_directory: Path, model: VerosModel, groups: dict[str, Fields], header: Header
) -> None:
    groups = groups | {"grid": {"kbot": model.get_constant("kbot")}}
    arrays = {f"{group}/{name}": groups[group][name] for group in groups for name in groups[group]}
    (restart_directory / _RESTART_PATH).parent.mkdir()
    write_tensors(restart_directory / _RESTART_PATH, FORMAT_VERSION, arrays, header)


def read_restart(restart_directory: Path, model: VerosModel) -> tuple[dict[str, Fields], Header]:
    """Return the arrays by group (`veros`, `surface`, `sums`) and the header, after checking that they fit `model`."""
    path = restart_directory / _RESTART_PATH
    cure = "Use the ocean settings of the run that wrote it, or start a new run."
    if not path.exists():
        raise SetupError(f"{restart_directory} is not a Veros restart: it has no {_RESTART_PATH}.", cure)
    arrays, header = read_tensors(path, FORMAT_VERSION)
    groups: dict[str, Fields] = {}
    for key, values in arrays.items():
        group, name = key.split("/")
        groups.setdefault(group, {})[name] = values
    state = {}
    for name, expected in model.initial_state.items():
        stored = groups["veros"].get(name)
        # The file stores a scalar with the shape (1,).
        if stored is None or stored.shape != (expected.shape or (1,)):
            raise SetupError(f"{path} has no Veros variable {name} of shape {expected.shape}.", cure)
        state[name] = stored.reshape(expected.shape)
    if not np.array_equal(groups["grid"]["kbot"], model.get_constant("kbot")):
        raise SetupError(f"{path} has another bathymetry than the Veros set-up.", cure)
    return groups | {"veros": state}, header
