"""Errors, progress and summaries keep their types across processes."""

import pytest

from coupler.transport.file_queue import FileQueue
from coupler.transport.heartbeat import Heartbeat
from coupler.transport.launch import ProcessStatusDirectory
from coupler.transport.messages import (
    LegSummary,
    RouterProgress,
    StepReply,
    deserialize_error,
    serialize_error,
)
from seamline.error_collector import MultipleSetupError
from seamline.errors import BlowUpError, RunError, SeamlineError, SetupError
from seamline.storage import CorruptFileError, StorageFullError


@pytest.mark.parametrize(
    "error_class", [SeamlineError, SetupError, RunError, BlowUpError, CorruptFileError, StorageFullError]
)
def test_an_error_keeps_its_class_and_evidence_in_a_reply_and_in_a_failure_file(tmp_path, error_class):
    error = error_class("The cause.", "The cure.", ["a log line"])
    queue, status = FileQueue(tmp_path, StepReply), ProcessStatusDirectory(tmp_path)
    queue.send(StepReply(0, 0, "2001-01-01", {}, error))
    (reply,) = queue.receive_all()
    status.record_failure(error)
    for received in (reply.error, status.read_failure()):
        assert (type(received), vars(received), str(received)) == (error_class, vars(error), str(error))


def test_an_error_class_that_cannot_be_rebuilt_becomes_its_nearest_base_class():
    record = serialize_error(BlowUpError("The cause."))
    record["classes"].insert(0, "worker_only_package.DivergenceError")
    assert type(deserialize_error(record)) is BlowUpError
    error = MultipleSetupError([SetupError("First."), SetupError("Second.")])
    received = deserialize_error(serialize_error(error))
    assert (type(received), str(received)) == (SetupError, str(error))


def test_a_live_summary_is_not_read_as_the_final_one(tmp_path):
    status, summary = ProcessStatusDirectory(tmp_path), LegSummary({"heat_sent": 0.1}, climate={"tos": None})
    assert status.read_summary() is None
    status.write_summary(summary)
    assert (status.read_summary(), status.read_summary(final=True)) == (summary, None)
    status.write_summary(summary, final=True)
    assert status.read_summary() == status.read_summary(final=True) == summary


def test_progress_travels_in_the_heartbeat(tmp_path):
    status, progress = ProcessStatusDirectory(tmp_path), RouterProgress("2001-01-01", "ocean", {"wall": 2.0})
    assert status.read_progress() is None
    with Heartbeat(status.heartbeat, lambda: vars(progress)).run_in_background():
        assert status.read_progress()[1] == progress
