"""Atomic writes, tolerant reads, and the diagnosis of full storage."""

import errno
import json
import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from seamline.errors import BlowUpError, RunError, SetupError

_NO_SPACE_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_PROBE_BYTES = 1 << 20


class CorruptFileError(RunError):
    """A file that Seamline wrote is truncated or fails its checksum."""


class StorageFullError(RunError, OSError):
    """A write failed on a full file system, an exhausted quota or a file size limit."""


@contextmanager
def diagnose_full_storage(path: Path | None, probe_path: Path | None = None) -> Iterator[None]:
    """Convert a failure that is caused by a lack of space into a `StorageFullError`.

    HDF5 and child processes do not report errno, so other failures are followed by a trial write.
    Enter this context inside any that deletes partial output, which would free the space.

    Args:
        path: The file or directory being written. It is named unless the failure names its own file.
            With None there is no trial write.
        probe_path: The directory or disposable file that takes the trial write; by default `path`.
    """
    try:
        yield
    except StorageFullError, SetupError, BlowUpError:
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno in _NO_SPACE_ERRNOS:
            filename = None if probe_path else error.filename2 or error.filename
            raise _build_storage_error(filename or path or "the output", error) from error
        if path and (probe_error := _probe_storage(probe_path or path)):
            raise _build_storage_error(path, probe_error) from error
        raise


def _build_storage_error(path: Path | str, error: OSError) -> StorageFullError:
    return StorageFullError(
        f"Cannot write {path}: {error.strerror}.", "Check the disk and the quota, and run the command again."
    )


def _probe_storage(path: Path) -> OSError | None:
    try:
        with tempfile.TemporaryFile(dir=path) if path.is_dir() else path.open("ab") as file:
            file.write(os.urandom(_PROBE_BYTES))  # incompressible
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        return error if error.errno in _NO_SPACE_ERRNOS else None
    return None


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path in the same directory, and rename it to `path` if the block succeeds."""
    temporary_path = path.with_name(f".{path.name}.{os.getpid()}.{threading.get_native_id()}")
    try:
        with diagnose_full_storage(path, temporary_path):
            yield temporary_path
            temporary_path.replace(path)
    except BaseException:
        temporary_path.unlink(missing_ok=True)
        raise


def write_json(path: Path, content: Any) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps(content, indent=1))


def read_json_or_empty(path: Path) -> dict[str, Any]:
    """Read a JSON object that another process writes. Return {} while it is missing or incomplete."""
    try:
        return dict(json.loads(path.read_bytes()))
    except OSError, ValueError, TypeError:
        return {}


def flush_to_disk(path: Path) -> None:
    """Call fsync on a file or a directory."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def read_last_lines(log: Path, start: int = 0, count: int = 12) -> list[str]:
    """Return the last `count` non-blank lines after byte offset `start`, or none if `log` is unreadable."""
    try:
        with log.open("rb") as file:
            file.seek(max(start, log.stat().st_size - 4096))
            lines = file.read().decode(errors="replace").splitlines()
    except OSError:
        return []
    return [line for line in lines if line.strip()][-count:]
