"""Executors, each with its worker count: local processes or a dask cluster."""

import gc
import multiprocessing
import os
import sys
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager

from seamline.errors import SetupError
from seamline.extras import require_package

_MAX_PROCESSES = 4  # each uses a few hundred MB on a 1-degree grid


@contextmanager
def start_process_pool() -> Iterator[tuple[Executor, int]]:
    """Fork on Linux, which saves each process about 1 s of imports."""
    count = min(os.process_cpu_count() or 1, _MAX_PROCESSES)
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    # gc.freeze keeps the collector from scanning, and so copying, the inherited objects.
    with ProcessPoolExecutor(count, context, gc.freeze) as pool:
        yield pool, count


@contextmanager
def connect_cluster(address: str) -> Iterator[tuple[Executor, int]]:
    require_package("distributed", "report", "--scheduler")
    from distributed import Client

    try:
        client = Client(address, timeout=5, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SetupError(
            f"Cannot connect to the dask scheduler {address!r}: {error}.", "Start one, or omit --scheduler."
        ) from None
    with client:
        # The netCDF library serializes the threads of a worker, so count workers, not threads.
        if not (count := len(client.nthreads())):
            raise SetupError(f"The dask cluster at {address} has no workers.", "Start workers and retry.")
        yield client.get_executor(pure=False), count
