"""Slots, each of which runs one member at a time, and the router process that a slot keeps between legs."""

import select
import socket
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from coupler.oceans.interface import Command
from coupler.supervisor.processes import Process, ProcessTag
from coupler.supervisor.resource_usage import ResourceUsage

MAX_MEMORY_GROWTH = 1.5  # since a router's first leg; it bounds a memory leak in an ocean or a transform


class PersistentRouter(Process):
    """A router that couples one leg after another, so that only the first pays for imports and compilation.

    Its standard input is a socket pair. It receives a member's index on a line, and replies with one byte.
    """

    def __init__(self, command: Command, working_directory: Path, log_path: Path, tag: ProcessTag) -> None:
        self.command, self._initial_memory = command, 0
        self._channel, child_channel = socket.socketpair()
        with child_channel:
            super().__init__(command, working_directory, log_path, tag, child_channel.fileno())
        self._is_idle = True

    def start_leg(self, member: int) -> None:
        self._is_idle, self._log_offset = False, self.log_path.stat().st_size
        with suppress(OSError):  # it has exited, which `wait` reports
            self._channel.sendall(b"%d\n" % member)

    def check_reusable(self) -> bool:
        """Return whether it is alive, has completed its leg, and is within `MAX_MEMORY_GROWTH`."""
        if not self._is_idle or self._child.poll() is not None:
            return False
        try:
            memory = psutil.Process(self._child.pid).memory_info().rss
        except psutil.Error:
            return False
        self._initial_memory = self._initial_memory or memory
        return memory <= MAX_MEMORY_GROWTH * self._initial_memory

    def wait(self, timeout: float) -> int | None:
        """Return 0 once the leg is complete, or else the exit code as `Process.wait` does."""
        poller = select.poll()
        poller.register(self._channel, select.POLLIN)
        if self._is_idle or not poller.poll(1000 * timeout):
            return 0 if self._is_idle else self._child.poll()
        with suppress(OSError):
            self._is_idle = bool(self._channel.recv(1))
        return 0 if self._is_idle else super().wait(timeout)

    def terminate(self) -> None:
        self._channel.close()
        super().terminate()


@dataclass
class Slot:
    """One of the `max_parallel` positions of a launch."""

    index: int
    committed_leg_count: int = 0
    last_usage: ResourceUsage = field(default_factory=lambda: ResourceUsage({}))  # of the last committed leg
    _router: PersistentRouter | None = None

    def start_leg(self, command: Command, member: int, log_directory: Path, tag: ProcessTag) -> Process:
        """Assign a leg of `member` to the slot's router, which `command` starts unless it is running."""
        if not (self._router and self._router.check_reusable() and self._router.command == command):
            self.close()
            name = f"slot-{self.index}"
            log_path = log_directory / f"ocean-{name}.out"
            self._router = PersistentRouter(command, log_directory, log_path, tag.create_child(name))
        self._router.start_leg(member)
        return self._router

    def end_leg(self, process: Process) -> None:
        """Terminate the leg's `process`, unless it can couple another leg."""
        if process is not self._router:
            process.terminate()
        elif not self._router.check_reusable():
            self.close()

    def close(self) -> None:
        if router := self._router:
            self._router = None
            router.terminate()
