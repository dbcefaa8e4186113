"""Wall-time accounting of the waits in the coupling loop."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

_MIN_BLOCKING_SECONDS = 0.02  # a longer receive means that the ocean was still stepping


class WaitTimer:
    """`seconds` holds the wall time since the leg's first send, the router's waits, and the ocean's wait."""

    def __init__(self) -> None:
        self.seconds = dict.fromkeys(
            ("wall", "waiting_for_atmosphere", "waiting_for_ocean", "ocean_waiting"), 0.0
        )
        self.waiting_for: str | None = None
        self._first_send_time: float | None = None
        self._last_send_time = self._receive_time = self._receive_seconds = self._ocean_step_seconds = 0.0

    @contextmanager
    def measure_atmosphere_wait(self) -> Iterator[None]:
        start_time, self.waiting_for = time.perf_counter(), "atmosphere"
        yield
        self.waiting_for = None
        if self._first_send_time:
            self.seconds["waiting_for_atmosphere"] += time.perf_counter() - start_time

    @contextmanager
    def measure_ocean_wait(self) -> Iterator[None]:
        start_time, self.waiting_for = time.perf_counter(), "ocean"
        yield
        self._receive_time, self.waiting_for = time.perf_counter(), None
        self._receive_seconds = self._receive_time - start_time

    def record_send(self) -> None:
        now = time.perf_counter()
        if self._first_send_time:
            # Only a blocking receive measures the ocean's step time. Otherwise the last measurement is used.
            elapsed = self._receive_time - self._last_send_time
            if self._receive_seconds > _MIN_BLOCKING_SECONDS:
                self._ocean_step_seconds = elapsed
            self.seconds["ocean_waiting"] += (
                now - self._last_send_time - min(self._ocean_step_seconds, elapsed)
            )
            self.seconds["waiting_for_ocean"] += self._receive_seconds
            self.seconds["wall"] = now - self._first_send_time
        else:
            self._first_send_time = now
        self._last_send_time = now
