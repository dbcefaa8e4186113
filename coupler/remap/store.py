"""The weight cache. Each file is named by a hash of all inputs of the weights."""

from collections.abc import Callable
from pathlib import Path
from uuid import uuid4

import numpy as np
import xxhash
from safetensors import SafetensorError
from safetensors.numpy import load, save

from seamline.errors import SetupError
from seamline.fields import Fields
from seamline.grid import CurvilinearGrid, LatLonGrid

VERSION = 1  # of the method and the file's layout


def get_weights_path(ocean: CurvilinearGrid, atmosphere: LatLonGrid, cache_directory: Path) -> Path:
    """Return the cache path for this pair of grids."""
    inputs = {
        name: getattr(ocean, name)
        for name in ("lon", "lat", "corner_lon", "corner_lat", "area", "wet", "great_circle_edges")
    } | {f"atmosphere.{name}": getattr(atmosphere, name) for name in ("lon", "lat", "land_fraction")}
    key = _hash_arrays({name: np.asarray(values, np.float64) for name, values in inputs.items()})
    return cache_directory / f"weights-v{VERSION}-{key.hex()}.safetensors"


def load_or_build_weights(path: Path, build: Callable[[], Fields]) -> Fields:
    """Load the weights in `path`, or else call `build` and save its result there."""
    weights = load_weights(path)
    if weights is None:
        weights = build()
        save_weights(weights, path)
    return weights


def load_weights(path: Path) -> Fields | None:
    """Return the weights, or None if the file is missing, corrupt, or was written under another name."""
    try:
        weights = load(path.read_bytes())
    except OSError, SafetensorError:
        return None
    checksum = weights.pop("checksum", np.empty(0)).tobytes()
    return weights if checksum == _hash_arrays(weights, path.name) else None


def save_weights(weights: Fields, path: Path) -> None:
    """Write atomically, also when several processes write concurrently."""
    checksum = np.frombuffer(_hash_arrays(weights, path.name), np.uint8)
    temporary_path = path.with_suffix(f".{uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            temporary_path.write_bytes(save(weights | {"checksum": checksum}))
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)
    except OSError as error:
        raise SetupError(
            f"The remapping weights cannot be written to {path.parent}: {error.strerror}.",
            "Check that the directory is writable and has free space.",
        ) from error


def _hash_arrays(arrays: Fields, label: str = "") -> bytes:
    digest = xxhash.xxh3_128(label.encode())
    for name, values in sorted(arrays.items()):
        digest.update(f"{name} {values.dtype} {values.shape}".encode())
        digest.update(values.ravel().view(np.uint8).data)
    return digest.digest()
