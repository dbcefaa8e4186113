"""Commands on a real file system without free space: a small tmpfs in a private mount namespace."""

import errno
import json
import os
import resource
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from seamline.storage import StorageFullError, diagnose_full_storage, write_atomically
from tests.coupler.plugins.synthetic_data import make_synthetic_dataset, save_dataset
from tests.helpers.cli import ROOT, make_run, wait_for_cli, wait_until

NO_SPACE = os.strerror(errno.ENOSPC)


class SmallDisk:
    """`path` is the mount point as commands see it, and `outside_path` as this process does."""

    def __init__(self, path, namespace_pid):
        self.path, self._namespace_pid = path, namespace_pid
        self.outside_path = Path(f"/proc/{namespace_pid}/root{path}")

    def start(self, *arguments):
        enter = ["nsenter", f"--target={self._namespace_pid}", "--user", "--mount", "--preserve-credentials"]
        return subprocess.Popen(
            [*enter, sys.executable, "-m", "coupler", *map(str, arguments)],
            env=os.environ | {"PYTHONPATH": str(ROOT)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def fill(self, free_bytes=0):
        with (self.outside_path / "filler").open("ab", buffering=0) as filler:
            while shortfall := os.statvfs(self.outside_path).f_bavail:
                try:
                    filler.write(bytes(4096 * shortfall))
                except OSError:
                    break
            filler.truncate(filler.tell() - free_bytes)

    def read_files(self):
        paths = (path for path in self.outside_path.rglob("*") if path.is_file() and path.name != "filler")
        return {str(path.relative_to(self.outside_path)): path.read_bytes() for path in paths}


@pytest.fixture
def disk(tmp_path):
    (mount_point := tmp_path / "disk").mkdir()
    script = 'mount -t tmpfs -o size=64m none "$0" && echo mounted && exec cat'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, mount_point]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as namespace:
        if not namespace.stdout.readline():
            pytest.skip("needs user namespaces")
        yield SmallDisk(mount_point, namespace.pid)


def assert_storage_error(process, path):
    output = wait_for_cli(process, expect=1)
    assert f"Error: Cannot write {path}" in output, output
    assert NO_SPACE in output, output
    assert "Traceback" not in output, output


def test_init_leaves_no_run_yaml(disk):
    disk.fill()
    assert_storage_error(disk.start("init", disk.path / "run"), disk.path / "run/run.yaml")
    assert not disk.read_files()


def test_report_leaves_no_file(disk, tmp_path):
    source = save_dataset(make_synthetic_dataset(years=2, step=30), tmp_path / "source.nc")
    disk.fill(free_bytes=32768)
    assert_storage_error(disk.start("report", source, "--out", disk.path / "report"), disk.path / "report")
    assert not disk.read_files()


def test_emulate_fit_leaves_no_file(disk, tmp_path):
    source = save_dataset(make_synthetic_dataset(step=30)[["tas"]], tmp_path / "source.nc")
    disk.fill(free_bytes=4096)
    output_path = disk.path / "emulator.nc"
    assert_storage_error(disk.start("emulate", "fit", source, "--model=lim", "-o", output_path), output_path)
    assert not disk.read_files()


def test_run_and_status_name_the_full_disk(disk):
    run_directory = disk.path / "run"
    outside_directory = make_run(disk.outside_path / "run", length="30 days", leg_length="1 day")
    process = disk.start("run", run_directory)
    wait_until(lambda: list(outside_directory.glob("restart/m00/2*")) or process.poll() is not None, 300)
    while process.poll() is None:  # also takes the space that the failing leg releases
        disk.fill()
        with suppress(subprocess.TimeoutExpired):
            process.wait(0.01)
    assert_storage_error(process, run_directory)

    (disk.outside_path / "filler").unlink()
    status = json.loads(wait_for_cli(disk.start("status", run_directory, "--json")))
    assert status["state"] == "failed"
    assert NO_SPACE in status["cause"]
    assert not [name for name in disk.read_files() if Path(name).name.startswith(".") and "work/" not in name]


def test_a_file_size_limit_is_named_although_hdf5_hides_it(tmp_path):
    path, dataset = tmp_path / "data.nc", xr.Dataset({"values": ("x", np.arange(1e6))})
    path.write_text("earlier")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4_000_000, limits[1]))
    try:
        with (
            pytest.raises(StorageFullError, match=f"{path}: File too large"),
            write_atomically(path) as temporary_path,
        ):
            dataset.to_netcdf(temporary_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(path, "earlier")]


def test_other_failures_pass_through_where_there_is_space(tmp_path):
    with pytest.raises(KeyError), diagnose_full_storage(tmp_path):
        raise KeyError
    assert not list(tmp_path.iterdir())
