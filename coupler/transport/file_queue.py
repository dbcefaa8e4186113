"""A message queue on shared storage: one directory, one reader, and one file per message."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from watchdog.events import FileMovedEvent, FileSystemEvent, FileSystemEventHandler
from watchdog.observers import Observer

from coupler.transport.messages import Message
from seamline.storage import CorruptFileError
from seamline.tensors import read_tensors, write_tensors

FORMAT_VERSION = 2
_MIN_POLL_INTERVAL, _MAX_POLL_INTERVAL = 0.002, 0.05  # s


class FileQueue[MessageType: Message](FileSystemEventHandler):
    def __init__(self, directory: Path, message_type: type[MessageType]) -> None:
        self.directory = directory
        self._message_type = message_type
        self._file_event = threading.Event()

    def send(self, message: MessageType) -> None:
        write_tensors(self.directory / message.file_name, FORMAT_VERSION, message.fields, message.to_header())

    def receive_all(self) -> list[MessageType]:
        """Remove and return all complete messages. A file that fails its checksum stays in the queue."""
        messages = []
        # A directory listing makes NFS query the server, whereas `stat` may be answered from its cache.
        for name in os.listdir(self.directory):  # noqa: PTH208
            if not name.startswith("."):
                with suppress(CorruptFileError):
                    fields, header = read_tensors(self.directory / name, FORMAT_VERSION)
                    (self.directory / name).unlink(missing_ok=True)
                    messages.append(self._message_type.from_header(fields, header))
        return messages

    def wait_for_messages(self) -> list[MessageType]:
        """Block until `receive_all` returns a message. There is no timeout here: the supervisor enforces it."""
        poll_interval = _MIN_POLL_INTERVAL
        while True:
            self._file_event.clear()
            if messages := self.receive_all():
                return messages
            self._file_event.wait(poll_interval)
            poll_interval = min(1.5 * poll_interval, _MAX_POLL_INTERVAL)

    def iter_messages(self) -> Iterator[MessageType]:
        """Yield messages indefinitely, not necessarily in the order in which they were sent."""
        while True:
            yield from self.wait_for_messages()

    def on_moved(self, event: FileSystemEvent) -> None:
        self._file_event.set()

    @contextmanager
    def watch_directory(self) -> Iterator[None]:
        """Wake `wait_for_messages` on file system events. They do not cross nodes, so polling continues."""
        observer = Observer()
        observer.schedule(self, str(self.directory), event_filter=[FileMovedEvent])
        with suppress(OSError):  # the inotify watch limit is reached
            observer.start()
        try:
            yield
        finally:
            observer.stop()
