"""Fitted emulators as netCDF: a group per object, a variable per array and an attribute per scalar."""

from pathlib import Path
from typing import Any

import netCDF4
import numpy as np

from coupler.plugins.emulators.anomalies import AnomalyScaler
from coupler.plugins.emulators.dataset import GridCells
from coupler.plugins.emulators.dynamics import Gru, LagFeatures, Reservoir
from coupler.plugins.emulators.emulator import Emulator, InitialState
from coupler.plugins.emulators.forecaster import Forecaster, LatentModel
from seamline.errors import SetupError
from seamline.io.files import open_netcdf
from seamline.io.netcdf import get_attribute
from seamline.storage import write_atomically

FORMAT_ATTRIBUTE, _FORMAT_VERSION = "seamline_emulator_format", "1"

# Format 1: the `part` attribute of each group, its class, and the names stored in it. The strings are fixed.
_SCHEMA: dict[str, tuple[type, str]] = {
    "Emulator": (Emulator, "model variable calendar cells scaling forecaster errors spread start"),
    "Start": (InitialState, "state year"),
    "Cells": (GridCells, "grid_lon grid_lat used area"),
    "Scaling": (AnomalyScaler, "first_year last_year trend deviation weight"),
    "Forecaster": (Forecaster, "chains own offset noise"),
    "Chain": (LatentModel, "encoder readout dynamics shift reads writes"),
    "Reservoir": (Reservoir, "inputs recurrence linear"),
    "History": (LagFeatures, ""),
    "Gru": (Gru, "weight_ih_l0 weight_hh_l0 bias_ih_l0 bias_hh_l0"),
}
# The dataclass field behind each stored name, where the two differ.
_FIELD_NAMES = {
    "scaling": "scaler",
    "spread": "default_noise",
    "start": "initial_state",
    "used": "flat_indices",
    "deviation": "residual_std",
    "weight": "area_weight",
    "chains": "components",
    "own": "local_coefficient",
    "shift": "encoder_bias",
    "reads": "input_cells",
    "writes": "output_cells",
    "inputs": "input_weights",
    "recurrence": "recurrent_weights",
}
_STORED_TYPE_NAMES = {cls: name for name, (cls, _) in _SCHEMA.items()} | {tuple: "tuple"}


def save(emulator: Emulator, path: str | Path) -> None:
    """Write `emulator` to `path` atomically."""
    with write_atomically(Path(path)) as temporary_path, netCDF4.Dataset(temporary_path, "w") as file:
        file.setncattr(FORMAT_ATTRIBUTE, _FORMAT_VERSION)
        _write_group(file, emulator)


def load(path: str | Path) -> Emulator:
    """Read a file written by `save`. Raise `SetupError` if it is damaged or has another format."""
    with open_netcdf(Path(path)) as file:
        if not (version := get_attribute(file, FORMAT_ATTRIBUTE)):
            raise SetupError(f"{path} is not an emulator.", "Pass a file written by `seamline emulate fit`.")
        if version != _FORMAT_VERSION:
            raise SetupError(
                f"{path} has emulator format {version}, but this Seamline reads format {_FORMAT_VERSION}.",
                "Upgrade Seamline, or fit the emulator again.",
            )
        file.set_auto_mask(False)
        try:
            return _read_group(file)
        except (AttributeError, KeyError, RuntimeError, TypeError) as error:
            raise SetupError(f"The emulator {path} is damaged: {error}.", "Fit it again.") from None


def _get_field_names(stored_type: str) -> dict[str, str]:
    """Map the stored names of `stored_type` to its dataclass field names."""
    return {stored: _FIELD_NAMES.get(stored, stored) for stored in _SCHEMA[stored_type][1].split()}


def _write_group(group: Any, instance: Any) -> None:
    group.part = _STORED_TYPE_NAMES[type(instance)]
    if isinstance(instance, tuple):
        content = {f"item{index}": item for index, item in enumerate(instance)}
    else:
        content = {stored: getattr(instance, name) for stored, name in _get_field_names(group.part).items()}
    for name, value in content.items():
        if isinstance(value, np.ndarray):
            dimensions = [group.createDimension(f"{name}_{axis}", n) for axis, n in enumerate(value.shape)]
            group.createVariable(name, value.dtype, dimensions, fletcher32=True)[:] = value
        elif isinstance(value, str | int):
            group.setncattr(name, value if isinstance(value, str) else int(value))
        elif value is not None:
            _write_group(group.createGroup(name), value)


def _read_group(group: Any) -> Any:
    content = {name: _read_group(child) for name, child in group.groups.items()}
    if group.part == "tuple":
        return tuple(content[f"item{index}"] for index in range(len(content)))
    content |= {name: variable[:] for name, variable in group.variables.items()}
    content |= {name: np.asarray(group.getncattr(name)).item() for name in group.ncattrs()}
    field_names = _get_field_names(group.part)
    return _SCHEMA[group.part][0](**{field_names[key]: content[key] for key in field_names.keys() & content})
