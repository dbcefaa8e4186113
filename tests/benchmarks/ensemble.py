"""Sixteen members on one worker, with oceans that take twenty times the atmosphere's step, as in the paper."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.helpers.cli import ROOT, make_run, start_cli, wait_for_cli

MEMBERS, WINDOWS = 16, 20
ATMOSPHERE_STEP = 0.25  # s: the paper's A100 takes under 1 s a simulated day
OCEAN_STEP = 20 * ATMOSPHERE_STEP


def run_paced(directory, ocean_step, **settings):
    """Run with slab oceans that take at least `ocean_step` seconds a window.

    Returns:
        For each member, the Unix times at which its ocean received fluxes in the last leg.
    """
    paced = f"{Path(__file__).with_name('paced_ocean')}:{ROOT}"
    environment = {"PYTHONPATH": paced, "OCEAN_STEP_SECONDS": str(ocean_step), "OCEAN_WAITS": str(directory)}
    wait_for_cli(start_cli("run", make_run(directory, **settings), environment=environment), timeout=900)
    return [json.loads(path.read_text()) for path in sorted(directory.glob("[0-9]*.json"))]


def measure_waits(**settings):
    """The fraction of its time that each NEMO-paced ocean waited, from its first exchange on."""
    with TemporaryDirectory() as directory:
        send_times = run_paced(Path(directory), OCEAN_STEP, length=f"{6 * WINDOWS} hours", **settings)
    assert len(send_times) == settings["members"]
    return [1 - OCEAN_STEP * (len(times) - 1) / (times[-1] - times[0]) for times in send_times]


def measure():
    return measure_waits(members=MEMBERS, atmosphere={"seconds_per_step": ATMOSPHERE_STEP})


if __name__ == "__main__":
    print("each ocean waited:", *(f"{fraction:.2%}" for fraction in measure()))
