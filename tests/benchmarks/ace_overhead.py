"""The ACE adapter beside fme's own inference, on ACE2's grid: python -m tests.benchmarks.ace_overhead

On a GPU, or with --full-size, the random network has ACE2's size too, and needs about 12 GB.
"""

import sys
import tempfile
import time
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch
from fme.ace.stepper import load_stepper

from tests.atmos_adapter.random_ace import ACE2_SIZE, write_random_ace
from tests.atmos_adapter.runs import STEP, build_uniform_surface, load, make_period
from tests.atmos_adapter.test_ace import as_batch, read_datasets, read_forcing

ON_GPU = torch.cuda.is_available()
ROUND_COUNT, STEPS_PER_ROUND = (7, 20) if ON_GPU else (4, 1)
DAYS = ROUND_COUNT * STEPS_PER_ROUND / 4


@contextmanager
def use_fme_torch_settings():
    torch.use_deterministic_algorithms(False)
    with torch.backends.cudnn.flags(enabled=True, benchmark=True), torch.no_grad():
        yield
    torch.use_deterministic_algorithms(ON_GPU)


def time_step(run_round):
    start_time = time.perf_counter()
    run_round()
    if ON_GPU:
        torch.cuda.synchronize()
    return (time.perf_counter() - start_time) / STEPS_PER_ROUND


def advance_through(atmosphere, state, surface, period):
    for window in period.split(STEP):
        state, _ = atmosphere.advance(state, surface, window)


def measure_steps(section):
    """Median wall seconds per step of fme's inference, and of the adapter under each `implementation`.

    The three are interleaved. fme has its forcing on the device, and leaves its output there. The adapter reads forcing
    that it has not seen, takes a surface from the host, and returns its fields to the host.
    """
    period, stepper = make_period(days=DAYS), load_stepper(section["checkpoint"])
    stepper.set_eval()
    first = as_batch(read_datasets(section["initial_condition"]).isel(time=[1])).get_start(
        stepper.prognostic_names, 1
    )
    batch = as_batch(read_forcing(section).isel(time=slice(STEPS_PER_ROUND + 1)))
    rounds = {}
    for name in ("fme", "optimized"):
        atmosphere = load(section | {"implementation": name}, period)
        state = atmosphere.start(period.start, 0)
        rounds[name] = partial(advance_through, atmosphere, state, build_uniform_surface(atmosphere))
    seconds = {name: [] for name in ("inference", *rounds)}
    for days in period.split(STEPS_PER_ROUND * STEP):
        with use_fme_torch_settings():
            seconds["inference"].append(time_step(partial(stepper.predict, first, batch)))
        for name, run_round in rounds.items():
            seconds[name].append(time_step(partial(run_round, days)))
    return {name: float(np.median(values[1:])) for name, values in seconds.items()}


if __name__ == "__main__":
    size = ACE2_SIZE if ON_GPU or "--full-size" in sys.argv else (48, 4)
    with tempfile.TemporaryDirectory() as directory:
        medians = measure_steps(write_random_ace(directory, days=DAYS + 0.25, size=size))
    print(f"{size[0]} channels, {size[1]} layers, on {torch.cuda.get_device_name() if ON_GPU else 'a CPU'}")
    print(f"fme's inference: {1e3 * (baseline := medians.pop('inference')):.1f} ms a step")
    for name, median in medians.items():
        print(f"the adapter with implementation: {name}: {1e3 * median:.1f} ms ({baseline / median:.2f}x)")
