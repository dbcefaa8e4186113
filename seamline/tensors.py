"""Named arrays with a JSON header, a format version and a checksum, in one safetensors file."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from safetensors import SafetensorError
from safetensors.numpy import load, save_file

from seamline.errors import RunError, SetupError
from seamline.fields import Fields
from seamline.storage import CorruptFileError, write_atomically

Header = dict[str, Any]


def _compute_checksum(arrays: Fields, header: Header) -> str:
    digest = xxhash.xxh3_128(json.dumps(header, sort_keys=True).encode())
    for name in sorted(arrays):
        digest.update(f"{name}{arrays[name].dtype.str}{arrays[name].shape}".encode())
        digest.update(arrays[name].data)
    return digest.hexdigest()


def write_tensors(path: Path, version: int, arrays: Fields, header: Header | None = None) -> None:
    arrays = {name: np.ascontiguousarray(values) for name, values in arrays.items()}
    metadata = {
        "version": version,
        "header": header or {},
        "checksum": _compute_checksum(arrays, header or {}),
    }
    with write_atomically(path) as temporary_path:
        temporary_path.touch()
        mode = temporary_path.stat().st_mode
        try:
            # One key, as safetensors orders several at random and equal runs should give equal bytes.
            save_file(arrays, temporary_path, metadata={"seamline": json.dumps(metadata)})
        except SafetensorError as error:
            raise RunError(f"Cannot write {path}: {error}.", "Check the disk and the quota.") from None
        temporary_path.chmod(mode)  # safetensors creates files with mode 0600, ignoring the umask


def read_tensors(path: Path, version: int) -> tuple[Fields, Header]:
    try:
        # safetensors would map the file, and a truncated or stale mapping raises SIGBUS.
        content = path.read_bytes()
        arrays = dict(sorted(load(content).items()))
        index = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        metadata = json.loads(index["__metadata__"]["seamline"])
        stored_version, header, checksum = metadata["version"], metadata["header"], metadata["checksum"]
    except (OSError, SafetensorError, ValueError, KeyError, TypeError) as error:
        raise CorruptFileError(f"{path} cannot be read: {error}.") from None
    if stored_version != version:
        raise SetupError(
            f"{path} has format version {stored_version}, and this Seamline reads version {version}.",
            "Install the same, newest Seamline in every environment of the run.",
        )
    if checksum != _compute_checksum(arrays, header):
        raise CorruptFileError(f"{path} does not match its checksum.")
    return arrays, header
