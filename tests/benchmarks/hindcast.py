"""A hindcast set against its atmosphere steps alone, and the memory of its processes. Start-up counts.

    python -m tests.benchmarks.hindcast [SET]

SET is a set on the demo that has not run yet. By default, `init --example hindcast` after its control.
"""

import sys
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

import seamline
from tests.helpers.cli import ROOT

ATMOSPHERE_ONLY_SCRIPT = """
import sys
from pathlib import Path
import numpy as np
from atmos_adapter.registry import load_atmosphere
from coupler.rundir.directory import RunDirectory
from coupler.rundir.run_yaml import read_settings

settings = read_settings(RunDirectory(Path(sys.argv[1])))
atmosphere = load_atmosphere("demo", {}, settings.period, Path())
zeros = np.zeros(atmosphere.description.grid.shape, np.float32)
surface = {"surface_temperature": zeros + 280, "sea_temperature": zeros + 280}
surface |= {"ice_fraction": zeros, "coupled": zeros}
for spec in settings.list_members():
    state = atmosphere.restore(spec.initial_atmosphere / "atmosphere")
    for window in spec.period.split(atmosphere.description.step):
        state, _ = atmosphere.advance(state, surface, window)
"""


def measure_python(label, *arguments):
    """Print the CPU time and the resident memory of each kind of process, and return wall and CPU seconds."""
    start_time, cpu_seconds, megabytes = time.perf_counter(), {}, defaultdict(list)
    main = psutil.Popen([sys.executable, *map(str, arguments)], cwd=ROOT)
    while main.poll() is None:
        totals = defaultdict(float)
        with suppress(psutil.Error):
            for process in (main, *main.children(recursive=True)):
                if not (command := process.cmdline()):  # it is exiting, and would be counted under "main" too
                    continue
                role = next((name for name in ("router", "worker") if name in command), "main")
                cpu_seconds[role, process.pid] = sum(process.cpu_times()[:2])
                totals[role] += process.memory_info().rss / 1e6
            for role, total in totals.items():
                megabytes[role].append(total)
        time.sleep(0.25)
    assert main.returncode == 0
    wall_seconds = time.perf_counter() - start_time
    print(f"{label}: {wall_seconds:.1f} s")
    for role, samples in megabytes.items():
        seconds = sum(value for (name, _), value in cpu_seconds.items() if name == role)
        memory = ", ".join(f"{samples[len(samples) * percent // 100]:.0f}" for percent in (30, 60, 90))
        print(f"  {role}: {seconds:.1f} CPU-s; {memory} MB at 30, 60 and 90 % of its time", flush=True)
    return wall_seconds, sum(cpu_seconds.values())


def measure(path):
    coupled = measure_python("set", "-m", "coupler", "run", path)
    alone = measure_python("atmosphere alone", "-c", ATMOSPHERE_ONLY_SCRIPT, path)
    print(f"ratio: {coupled[0] / alone[0]:.2f} in wall time, {coupled[1] / alone[1]:.2f} in CPU time")


if __name__ == "__main__":
    with TemporaryDirectory() as directory:
        if not sys.argv[1:]:
            overrides = {"length": "1 year", "leg_length": "1 month"}
            seamline.execute_run(seamline.init_run(Path(directory, "control"), overrides=overrides))
        measure(
            Path(sys.argv[1]).absolute()
            if sys.argv[1:]
            else seamline.init_run(f"{directory}/set", "hindcast")
        )
