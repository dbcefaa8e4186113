"""Liveness detection by an advancing counter, so that the clocks of two nodes are never compared."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from seamline.storage import write_json

HEARTBEAT_INTERVAL = 0.5  # s


@contextmanager
def run_periodically(action: Callable[[], object]) -> Iterator[None]:
    """Call `action` every `HEARTBEAT_INTERVAL` from a thread, which runs even while MPI blocks."""
    stop_event = threading.Event()

    def repeat() -> None:
        while not stop_event.wait(HEARTBEAT_INTERVAL):
            action()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()


class Heartbeat:
    """A JSON file with a counter and the result of `get_content`."""

    def __init__(self, path: Path, get_content: Callable[[], dict[str, Any]] = dict) -> None:
        self.get_content = get_content
        self._path, self._count = path, 0

    @contextmanager
    def run_in_background(self) -> Iterator[None]:
        self._write()
        with run_periodically(self._write):
            yield
        self._write()

    def _write(self) -> None:
        self._count += 1
        with suppress(OSError):  # a persistent storage failure appears as a heartbeat timeout
            write_json(self._path, self.get_content() | {"count": self._count})


class InactivityTimer:
    """Measures how long a value has been unchanged, on this process's monotonic clock."""

    def __init__(self) -> None:
        self._last_value: Any = None
        self._change_time = time.monotonic()

    def measure_seconds(self, value: Any) -> float:
        """Return the seconds since `value` last changed. None denotes a failed read, and is not a change."""
        if value is not None and value != self._last_value:
            self._last_value, self._change_time = value, time.monotonic()
        return time.monotonic() - self._change_time
