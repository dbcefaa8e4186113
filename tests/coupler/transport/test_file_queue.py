import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from safetensors.numpy import load_file

from coupler.transport.file_queue import FileQueue
from coupler.transport.messages import StepRequest
from seamline.errors import SetupError
from seamline.tensors import write_tensors

FIELDS = {"pressure": np.random.default_rng(0).random((4, 6), np.float32).T}
MESSAGE = StepRequest(3, 1, "2001-01-01T0600", FIELDS, save_directory="here")


def test_a_message_is_one_plain_safetensors_file_and_is_received_once(tmp_path):
    queue = FileQueue(tmp_path, StepRequest)
    queue.send(MESSAGE)
    (path,) = tmp_path.iterdir()
    np.testing.assert_array_equal(load_file(path)["pressure"], FIELDS["pressure"])
    (received,) = queue.receive_all()
    assert (received.attempt, received.member, received.window, received.save_directory) == (
        3,
        1,
        "2001-01-01T0600",
        "here",
    )
    assert queue.receive_all() == []


def test_a_truncated_or_altered_file_is_not_received_until_it_is_intact(tmp_path):
    queue = FileQueue(tmp_path, StepRequest)
    queue.send(MESSAGE)
    (path,) = tmp_path.iterdir()
    intact = path.read_bytes()
    damaged = [intact[:size] for size in range(len(intact))]
    damaged += [intact[:-16] + bytes(16), intact.replace(b'attempt\\": 3', b'attempt\\": 4')]
    for content in damaged:
        path.write_bytes(content)
        assert queue.receive_all() == []
    path.write_bytes(intact)
    assert len(queue.receive_all()) == 1


def test_polling_needs_no_file_events(tmp_path):
    threading.Timer(0.1, FileQueue(tmp_path, StepRequest).send, [MESSAGE]).start()
    assert next(FileQueue(tmp_path, StepRequest).iter_messages()).window == MESSAGE.window


def test_another_version_is_refused_at_once(tmp_path):
    write_tensors(tmp_path / MESSAGE.file_name, 99, FIELDS)
    with pytest.raises(SetupError, match="format version 99"):
        FileQueue(tmp_path, StepRequest).receive_all()


READ_WHILE_REWRITTEN = """
import sys
from contextlib import suppress
from pathlib import Path
from seamline.storage import CorruptFileError
from seamline.tensors import read_tensors
for _ in range(20_000):
    with suppress(CorruptFileError):
        assert read_tensors(Path(sys.argv[1]), 1)[0]["ones"].all()
"""


def test_a_file_that_shrinks_while_it_is_read_does_not_kill_the_reader(tmp_path):
    path = tmp_path / "message"
    write_tensors(path, 1, {"ones": np.ones(20_000)})
    intact = path.read_bytes()
    reader = subprocess.Popen([sys.executable, "-c", READ_WHILE_REWRITTEN, path])
    while reader.poll() is None:
        path.write_bytes(intact)
        time.sleep(1e-4)
    assert reader.returncode == 0
