"""The worker's overlap of input and output with computation, and the order of a member's steps."""

import threading
from datetime import timedelta

import numpy as np
import pytest

from coupler.rundir.directory import RunDirectory
from coupler.transport.launch import Launch
from coupler.transport.messages import StepRequest
from coupler.worker.pipeline import MAX_PENDING_RESULTS, run_pipeline
from coupler.worker.serve import Worker
from seamline.time import Window, format_date, parse_date
from tests.helpers.toy_atmosphere import Toy

TIMEOUT = 60  # s
WINDOWS = Window(*(parse_date(text, "noleap") for text in ("2001-01-01", "2001-01-02"))).split(
    timedelta(hours=6)
)


def test_the_next_request_is_read_and_the_last_result_written_during_a_computation():
    all_stages, written = threading.Barrier(3, timeout=TIMEOUT), []

    def read_requests():
        yield from (0, 1)
        all_stages.wait()
        raise EOFError

    def compute(request):
        if request == 1:
            all_stages.wait()
        yield request

    def write(result):
        written.append(result)
        if result == 0:
            all_stages.wait()

    with pytest.raises(EOFError):
        run_pipeline(read_requests(), compute, write)
    assert written[0] == 0


def test_a_write_error_is_raised_in_the_calling_thread_even_with_a_backlog():
    def write(result):
        raise OSError("No space left on device")

    with pytest.raises(OSError, match="No space"):
        run_pipeline(range(3 * MAX_PENDING_RESULTS), lambda request: [request], write)


def compute_replies(tmp_path, order, first_options):
    """Return the replies to one member's requests for `WINDOWS`, which arrive in `order`."""
    toy = Toy(Toy.Settings(), WINDOWS[0])
    worker, replies = Worker(Launch(RunDirectory(tmp_path), "test"), toy), []
    for index in order:
        surface = {"surface_temperature": np.full(toy.description.grid.shape, 280.0 + index)}
        request = StepRequest(
            0, 0, format_date(WINDOWS[index].start), surface, **(first_options if index == 0 else {})
        )
        replies += worker.compute_replies(request)
    return [vars(reply) for reply in replies]


@pytest.mark.parametrize("order", [(1, 0, 2, 3), (0, 2, 1, 3), (3, 2, 1, 0)])
def test_requests_that_overtake_each_other_give_the_same_replies(tmp_path, order):
    expected = compute_replies(tmp_path, range(4), {"cold_start": True})
    assert [reply["window"] for reply in expected] == [format_date(window.start) for window in WINDOWS]
    np.testing.assert_equal(compute_replies(tmp_path, order, {"cold_start": True}), expected)


def test_no_window_is_stepped_after_one_that_failed(tmp_path):
    (reply,) = compute_replies(tmp_path, range(4), {"restore_directory": "missing"})
    assert "missing" in reply["error"].cause
