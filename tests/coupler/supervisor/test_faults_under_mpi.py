"""Process failures with real OASIS, where the router waits inside a blocking receive."""

import signal

import psutil
import pytest

from coupler.rundir.directory import RunDirectory
from coupler.rundir.status import read_status
from tests.coupler.oceans.nemo.conftest import mpi, replayed  # noqa: F401
from tests.coupler.oceans.nemo.coupled_runs import START
from tests.helpers.cli import make_run, start_cli, wait_for_cli, wait_until

pytestmark = pytest.mark.heavy


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize(
    ("target", "signal_number", "cause"),
    [
        ("ocean", signal.SIGSTOP, "The ocean has made no progress"),
        ("ocean", signal.SIGKILL, "before the leg's end"),
        ("supervisor", signal.SIGKILL, None),
    ],
)
def test_the_whole_mpi_job_ends(replayed, tmp_path, target, signal_number, cause):  # noqa: F811
    health = {"heartbeat_deadline": "6 s", "progress_deadline": "6 s", "retries": 0}
    keys = {"length": "2 days", "atmosphere": {"seconds_per_step": 1}, "health": health}
    run_path = make_run(tmp_path / "run", start=START, ocean=replayed(tmp_path / "nemo"), **keys)
    run = start_cli("run", run_path)
    wait_until(
        lambda: run.poll() is not None or any(m.done for m in read_status(RunDirectory(run_path)).members)
    )
    descendants = psutil.Process(run.pid).children(recursive=True)
    ocean = next(
        process for process in descendants if any("replay_nemo" in argument for argument in process.cmdline())
    )
    (ocean if target == "ocean" else run).send_signal(signal_number)
    if cause:
        assert cause in wait_for_cli(run, expect=1, timeout=90)
    wait_until(lambda: not any(map(is_alive, descendants)), 60)
    run.communicate()
