"""On PYTHONPATH, this injects delays, partial writes and stale messages into the file queues."""

import random
import sys
import threading
import time
from dataclasses import replace

if {"router", "worker"} & set(sys.orig_argv):
    from coupler.transport.file_queue import FileQueue

    send = FileQueue.send

    def send_unreliably(self, message):
        staging_queue = FileQueue(
            self.directory.with_name(f"{self.directory.name}-in-transit"), type(message)
        )
        staging_queue.directory.mkdir(exist_ok=True)
        send(staging_queue, message)
        content = (staging_queue.directory / message.file_name).read_bytes()
        if message.attempt:  # a stale message of the previous attempt, for the same window, with other values
            wrong = {name: values + 1 for name, values in message.fields.items()}
            send(self, replace(message, attempt=message.attempt - 1, fields=wrong))

        def write_delayed_fragments():
            for size in (0, random.randrange(len(content)), len(content)):
                time.sleep(random.uniform(0, 0.06))
                (self.directory / message.file_name).write_bytes(content[:size])

        threading.Thread(target=write_delayed_fragments).start()

    FileQueue.send, FileQueue.on_moved = send_unreliably, lambda self, event: None
