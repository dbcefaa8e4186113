"""Mutual exclusion: at most one supervisor writes to a run directory."""

import errno
import fcntl
import json
import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

from coupler.rundir.directory import RunDirectory
from coupler.supervisor.processes import ProcessTag
from coupler.transport.heartbeat import HEARTBEAT_INTERVAL
from seamline.errors import SetupError
from seamline.storage import StorageFullError, diagnose_full_storage, read_json_or_empty

_HEARTBEAT_OBSERVATION_SECONDS = 20 * HEARTBEAT_INTERVAL
_FAILURE_RECORD_BYTES = 8192


@contextmanager
def acquire_run_lock(run_directory: RunDirectory) -> Iterator[None]:
    """Hold an exclusive lock on the run, and kill the orphaned processes of a dead supervisor.

    The operating system releases the lock of a dead process, so there are no stale locks. Some shared file
    systems do not propagate locks between nodes. If the last heartbeat came from another host, it is therefore
    observed too, and the supervisor checks before each commit that it has not been superseded.
    """
    try:
        run_directory.state.mkdir(exist_ok=True)
        lock_file = os.fdopen(os.open(run_directory.lock, os.O_RDWR | os.O_CREAT, 0o666), "r+b")
    except OSError as error:
        raise SetupError(
            f"Cannot write {error.filename}: {error.strerror}.",
            "Check the permissions, the disk and the quota.",
        ) from None
    with lock_file:
        heartbeat = read_json_or_empty(run_directory.heartbeat)
        busy_error = SetupError(
            f"{run_directory.root} is running already, on {heartbeat.get('host', 'this node')}.",
            "Wait for it, or end it with `seamline stop`.",
        )
        try:
            _lock_exclusively(lock_file)
            is_lock_conclusive = heartbeat.get("host") == socket.gethostname()
        except OSError as error:
            if error.errno in (errno.EAGAIN, errno.EACCES):
                raise busy_error from None
            is_lock_conclusive = False
        if heartbeat.get("state") == "running":
            if not is_lock_conclusive and _is_heartbeat_advancing(run_directory, heartbeat):
                raise busy_error
            ProcessTag.from_run_directory(run_directory).create_child(heartbeat["launch"]).kill_processes()
        try:
            with diagnose_full_storage(run_directory.root):
                _write_failure_record(lock_file, {})
                yield
        except StorageFullError as error:
            with suppress(OSError):
                _write_failure_record(lock_file, {"cause": error.cause, "cure": error.cure})
            raise


def _write_failure_record(lock_file: IO[bytes], record: dict[str, str]) -> None:
    """Overwrite the lock file in place. That needs no new blocks, unlike replacing status.json."""
    os.pwrite(lock_file.fileno(), json.dumps(record).encode().ljust(_FAILURE_RECORD_BYTES), 0)


def _lock_exclusively(lock_file: IO[bytes]) -> None:
    for _ in range(5):  # `read_status` briefly holds a shared lock
        with suppress(BlockingIOError):
            return fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.05)
    return fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _is_heartbeat_advancing(run_directory: RunDirectory, previous: dict[str, object]) -> bool:
    end_time = time.monotonic() + _HEARTBEAT_OBSERVATION_SECONDS
    while time.monotonic() < end_time:
        time.sleep(HEARTBEAT_INTERVAL)
        if (heartbeat := read_json_or_empty(run_directory.heartbeat)) and heartbeat != previous:
            return bool(heartbeat["state"] == "running")
    return False
