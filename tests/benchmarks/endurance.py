"""Resource growth over 102,000 windows: `python -m tests.benchmarks.endurance [YEARS [LEG_YEARS]]`"""

import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from coupler.rundir.directory import RunDirectory
from coupler.rundir.status import read_status
from tests.helpers.cli import find_run_processes, make_run, start_cli, wait_for_cli


def sample_resources(directory, run_process):
    """Every 3 s, yield the completed fraction, and the memory, file descriptors and work files in use."""
    while run_process.poll() is None:
        time.sleep(3)
        with suppress(psutil.Error, IndexError, OSError):
            member = read_status(RunDirectory(directory)).members[0]
            processes = {role: find_run_processes(directory, role)[0] for role in ("worker", "router")}
            sample = {"done": member.done, "files in work/": sum(1 for _ in (directory / "work").rglob("*"))}
            for role, process in {"supervisor": psutil.Process(run_process.pid), **processes}.items():
                sample |= {
                    f"{role} MB": process.memory_info().rss / 1e6,
                    f"{role} open files": process.num_fds(),
                }
            yield sample


def main(years="70", leg_years="10"):
    with TemporaryDirectory() as name:
        # The stub atmosphere is stable only with bulk fluxes, and without the demo atmosphere's q-flux.
        models = {
            "atmosphere": {"own_fluxes": False},
            "ocean": {"model": "mixed_layer", "heat_transport": False},
        }
        directory = make_run(
            Path(name), start="1951-01-01", length=f"{years} years", leg_length=f"{leg_years} years", **models
        )
        run_process = start_cli("run", directory)
        samples = list(sample_resources(directory, run_process))
        print(wait_for_cli(run_process))
        print("The largest value in each fifth of the run:")
        quintiles = [
            [sample for sample in samples if min(int(5 * sample["done"]), 4) == quintile]
            for quintile in range(5)
        ]
        for key in list(samples[0])[1:]:
            print(
                f"{key:22}",
                *(f"{max(sample[key] for sample in quintile):7.0f}" for quintile in quintiles if quintile),
            )
        print(f"logs: {sum(path.stat().st_size for path in (directory / 'log').iterdir()) / 1e3:.0f} kB")


if __name__ == "__main__":
    main(*sys.argv[1:])
