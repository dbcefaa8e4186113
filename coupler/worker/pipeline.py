"""A three-stage pipeline that overlaps file input and output with computation."""

import threading
from collections.abc import Callable, Iterable
from queue import Queue, SimpleQueue
from typing import NoReturn

MAX_PENDING_RESULTS = 8  # bounds memory use when storage is slow


def run_pipeline[Request, Result](
    requests: Iterable[Request],
    compute: Callable[[Request], Iterable[Result]],
    write: Callable[[Result], None],
) -> NoReturn:
    """Pass each of `requests`, an infinite iterable, to `compute`, and its results to `write`, until a stage raises.

    `compute` runs in the calling thread. Reading and writing each have a daemon thread, whose exceptions are
    raised here. Every stage keeps the order.
    """
    inputs = SimpleQueue[Request | Exception]()
    results = Queue[Result](MAX_PENDING_RESULTS)

    def read_requests() -> None:
        try:
            for request in requests:
                inputs.put(request)
        except Exception as error:
            inputs.put(error)

    def write_results() -> None:
        while True:  # also after an error, or the calling thread could block on a full queue
            try:
                write(results.get())
            except Exception as error:
                inputs.put(error)

    for target in (read_requests, write_results):
        threading.Thread(target=target, name=target.__name__, daemon=True).start()
    while True:
        request = inputs.get()
        if isinstance(request, Exception):
            raise request
        for result in compute(request):
            results.put(result)
