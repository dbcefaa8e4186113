"""A run directory ends its own orphaned processes, and never those of the directory it was copied from."""

import socket
import subprocess
from contextlib import ExitStack

import pytest

from coupler.batch.jobs import Jobs
from coupler.oceans.interface import Command
from coupler.rundir.directory import RunDirectory
from coupler.supervisor.lock import acquire_run_lock
from coupler.supervisor.processes import Process, ProcessTag
from seamline.errors import SetupError
from seamline.storage import write_json


@pytest.fixture
def original(tmp_path):
    (tmp_path / "original").mkdir()
    return RunDirectory(tmp_path / "original")


@pytest.fixture
def supervisor():
    """Closing it releases the lock, as killing the supervisor does."""
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def router(original, supervisor):
    supervisor.enter_context(acquire_run_lock(original))
    write_json(original.heartbeat, {"state": "running", "host": socket.gethostname(), "launch": "launch-1"})
    tag = ProcessTag.from_run_directory(original).create_child("launch-1").create_child("m00")
    process = Process(Command(["sleep", "600"]), original.root, original.root / "log.out", tag)
    yield process
    process.terminate()


def copy_run(run_directory):
    destination = run_directory.root.with_name("copy")
    subprocess.run(["cp", "-a", run_directory.root, destination], check=True)
    return RunDirectory(destination)


def move_run(run_directory):
    return RunDirectory(run_directory.root.rename(run_directory.root.with_name("moved")))


@pytest.mark.parametrize("is_orphaned", [False, True])
def test_a_copy_leaves_the_processes_of_the_original(original, supervisor, router, is_orphaned):
    if is_orphaned:
        supervisor.close()
    with acquire_run_lock(copy_run(original)):
        assert router.wait(0.3) is None


@pytest.mark.parametrize("is_moved", [False, True])
def test_a_run_ends_its_own_orphans(original, supervisor, router, is_moved):
    supervisor.close()
    with acquire_run_lock(move_run(original) if is_moved else original):
        assert router.wait(10) == -9


def test_a_moved_live_run_is_still_locked(original, router):
    with pytest.raises(SetupError, match="running already"), acquire_run_lock(move_run(original)):
        pass
    assert router.wait(0.1) is None


def test_a_copy_does_not_own_the_batch_jobs_but_a_moved_run_does(original):
    original.state.mkdir()
    Jobs.create_next(original, "slurm", 0).make_current()
    assert Jobs.read_current(copy_run(original)) is None
    assert Jobs.read_current(original).name == Jobs.read_current(move_run(original)).name == "1"
