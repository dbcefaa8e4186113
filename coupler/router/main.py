"""The entry point of the router process, which couples one leg at a time."""

import ctypes
import gc
import os
import socket
import sys
from contextlib import suppress
from functools import partial
from typing import Any

from coupler.config.settings import RunSettings
from coupler.oceans.registry import open_exchange
from coupler.router.driver import LegDriver
from coupler.rundir.directory import RunDirectory, format_member_name
from coupler.rundir.logs import open_log
from coupler.transport.client import join_launch, run_under_supervisor
from coupler.transport.heartbeat import run_periodically
from coupler.transport.launch import Launch
from seamline.time import format_date


def run_router(run_directory: RunDirectory, member: int, launch_name: str | None) -> None:
    """Run the leg that the supervisor has assigned to `member`, by default in the latest launch."""
    _couple_leg(*join_launch(run_directory, launch_name), member)


def run_persistent_router(run_directory: RunDirectory, launch_name: str | None) -> None:
    """Couple a leg for each member index on standard input, until the supervisor closes that socket."""
    launch, settings = join_launch(run_directory, launch_name)
    gc.freeze()  # so that the collection after each leg skips the imported modules
    with socket.socket(fileno=sys.stdin.fileno()) as channel, channel.makefile() as lines:
        for line in lines:
            # As the supervisor sets them for a router that couples one leg.
            os.environ["SEAMLINE_MEMBER"] = line.strip()
            os.chdir(launch.read_assignment(int(line))[0].work)
            _couple_leg(launch, settings, int(line))
            os.chdir(run_directory.root)
            gc.collect()  # closes the leg's memory-mapped files, which the supervisor deletes next
            channel.sendall(b"\n")


def _couple_leg(launch: Launch, settings: RunSettings, member: int) -> None:
    leg, attempt = launch.read_assignment(member)
    logger = open_log(launch.run_directory, f"router-{format_member_name(member)}")
    status = launch.get_router_status(member, attempt)
    timeout = settings.health.heartbeat_deadline.seconds
    with run_under_supervisor(launch, status, "The router", logger, timeout, _abort_mpi) as heartbeat:
        driver = LegDriver(launch, settings, leg, attempt, partial(open_exchange, settings.ocean, leg))
        heartbeat.get_content = lambda: vars(driver.get_progress())
        published_date = None

        def publish_live_summary() -> None:
            nonlocal published_date
            if (date := driver.get_progress().date) != published_date:
                with suppress(OSError):  # only the final summary is required
                    status.write_summary(driver.get_summary())
                    published_date = date

        with run_periodically(publish_live_summary):
            driver.run()
        # MPI_Finalize blocks until the ocean has written its restart files. Call it inside the heartbeat
        # context, or the supervisor reports a heartbeat timeout.
        if mpi := _get_active_mpi():
            ctypes.CDLL(mpi.__file__).MPI_Finalize()  # unlike mpi4py, ctypes releases the GIL
        summary = driver.get_summary()
        status.write_summary(summary, final=True)
        logger.info(
            "leg coupled",
            start=format_date(leg.period.start),
            end=format_date(leg.period.end),
            **vars(driver.get_progress()),
            budget=summary.budget,
            alarms=summary.alarms,
            climate=summary.climate,
        )


def _get_active_mpi() -> Any:
    """Return `mpi4py.MPI` if the ocean exchange has initialised MPI, and None otherwise."""
    mpi = sys.modules.get("mpi4py.MPI")
    return mpi if mpi and mpi.Is_initialized() and not mpi.Is_finalized() else None


def _abort_mpi(exit_code: int) -> None:
    """Abort all ranks, which would otherwise block indefinitely when this one exits."""
    if mpi := _get_active_mpi():
        mpi.COMM_WORLD.Abort(exit_code)
