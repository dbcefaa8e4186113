"""A network of ACE2's size on one GPU, against the targets: python -m tests.benchmarks.gpu

It takes about five minutes, and needs 16 cores and 50 GB of memory for the 100 routers.
"""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from tests.atmos_adapter.random_ace import ACE2_SIZE, write_random_ace
from tests.benchmarks.ace_overhead import measure_steps
from tests.benchmarks.ensemble import measure_waits, run_paced

START, SLAB_DAYS, MEMBER_COUNT = "2001-01-01", 120, 100


def measure_slab_run(section, days=SLAB_DAYS):
    """Seconds per window from the first exchange to the end of the command, and seconds before that exchange."""
    with TemporaryDirectory() as directory:
        start_time = time.time()
        (send_times,) = run_paced(Path(directory), 0, atmosphere=section, start=START, length=f"{days} days")
        return (time.time() - send_times[0]) / (len(send_times) - 1), send_times[0] - start_time


def generate_rows(section):
    measure_slab_run({}, days=1)  # fills numba's cache
    steps = measure_steps(section)
    baseline = steps["inference"]

    def compare_with_fme(label, seconds, target):
        times = f"{1e3 * seconds:.1f} ms against {1e3 * baseline:.1f} ms"
        return f"{label} against fme's inference", f"{baseline / seconds:.2f}x", target, times

    yield compare_with_fme("the step with `implementation: fme`", steps["fme"], "")
    yield compare_with_fme("the optimized step", steps["optimized"], "at least 3x")
    section = section | {"implementation": "optimized"}
    window_seconds, startup_seconds = measure_slab_run(section)
    yield compare_with_fme("a window of a coupled slab run", window_seconds, "at least 2x")
    yield "the start-up of that run", "", "", f"{startup_seconds:.0f} s"
    waits = measure_waits(atmosphere=section, start=START, members=MEMBER_COUNT)
    yield f"the longest wait of {MEMBER_COUNT} NEMO-paced members", f"{max(waits):.2%}", "at most 1 %", ""


if __name__ == "__main__":
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}\n")
    print("| What | Measured | Target | Times |\n|---|---|---|---|")
    with TemporaryDirectory() as input_directory:
        for cells in generate_rows(write_random_ace(input_directory, days=SLAB_DAYS, size=ACE2_SIZE)):
            print("|", " | ".join(cells), "|", flush=True)
