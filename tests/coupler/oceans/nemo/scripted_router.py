"""Run a leg without the supervisor. As a program, this is a router whose fluxes encode field and time."""

import subprocess
import sys
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import numpy as np

from coupler.config.members import MemberSpec
from coupler.oceans.nemo.driver import NemoDriver
from coupler.oceans.nemo.exchange import NemoExchange
from coupler.oceans.nemo.settings import NemoSettings
from coupler.rundir.legs import Leg
from seamline.fields import OCEAN_FLUX_FIELDS
from seamline.time import Window, parse_date

EXCHANGE = timedelta(hours=6)
START = parse_date("2000-02-28 12:00", "noleap")


def make_leg(work, first, last, previous=None):
    """Return the leg from exchange index `first` up to `last`."""
    period = Window(START + first * EXCHANGE, START + last * EXCHANGE)
    return Leg(
        MemberSpec(0, Window(START, period.end), seed=0),
        period,
        EXCHANGE,
        work,
        previous and previous.staging,
    )


def make_flux(name, exchange, cell_count):
    """Return a flux that is small enough for real NEMO, and distinct for each field, exchange and cell."""
    low, high = OCEAN_FLUX_FIELDS[name].valid
    size = (high or low) / 200 * (1 + list(OCEAN_FLUX_FIELDS).index(name) / 16)
    return np.float32(size * (1 + exchange / 8) * np.linspace(0.5, 1, cell_count))


def launch(settings, leg):
    """Prepare and run the leg, without `collect`."""
    leg.output.mkdir(parents=True)
    ocean = NemoDriver(settings)
    ocean.prepare(leg)
    np.save(leg.work / "wet.npy", ocean.grid.wet)
    numbers = [str((time - START) // EXCHANGE) for time in (leg.period.start, leg.period.end)]
    command = ocean.build_command(leg, [__file__, *numbers, "restart" if leg.previous else "cold"])
    subprocess.run(["timeout", "300", *command.arguments], cwd=leg.work, check=False)
    return ocean


def run_leg(settings, leg):
    launch(settings, leg).collect(leg)
    return leg


def load_surface(leg, exchange):
    return dict(np.load(leg.work / f"surface_{exchange}.npz"))


def main(first, last, is_cold_start):
    wet = np.load("wet.npy")
    leg = replace(make_leg(Path.cwd(), first, last), previous=None if is_cold_start else Path())
    ocean = NemoExchange(NemoSettings(folder=Path()), leg, wet)
    for exchange in range(first, last):
        time = START + exchange * EXCHANGE
        np.savez(f"surface_{exchange}.npz", **ocean.receive(time))
        ocean.send({name: make_flux(name, exchange, wet.sum()) for name in OCEAN_FLUX_FIELDS}, time)
    ocean.close()


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3] == "cold")
