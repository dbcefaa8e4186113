"""Run the real CLI on small runs, and compare their results."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import xarray as xr

ROOT = Path(__file__).resolve().parents[2]
TOY = "tests.helpers.toy_atmosphere:Toy"


def make_run(run_directory, **settings):
    """Write a run directory. The defaults are two days of the toy atmosphere over the slab ocean."""
    defaults = {"start": "2001-01-31", "length": "2 days", "ocean": {"model": "mixed_layer"}}
    atmosphere = {"model": TOY} | settings.pop("atmosphere", {})
    run_directory.mkdir(parents=True, exist_ok=True)
    (run_directory / "run.yaml").write_text(
        json.dumps(defaults | settings | {"atmosphere": atmosphere}, default=str)
    )
    return run_directory


def start_cli(*arguments, environment=None):
    command = [sys.executable, "-m", "coupler", *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | (environment or {})
    return subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def wait_for_cli(process, expect=0, timeout=300):
    """Assert the exit code `expect`, and return stdout and stderr."""
    try:
        output = process.communicate(timeout=timeout)[0]
    except subprocess.TimeoutExpired:
        process.terminate()
        raise
    assert process.returncode == expect, output
    return output


def run_cli(*arguments, expect=0, environment=None, timeout=300):
    return wait_for_cli(start_cli(*arguments, environment=environment), expect, timeout)


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out after {timeout} s"
        time.sleep(0.02)
    return result


def find_run_processes(run_directory, role="", marker="--launch"):
    """Return the live processes of the run whose command line contains `marker` and `role`."""
    found = []
    for process in psutil.process_iter(["cmdline", "status"]):
        arguments = process.info["cmdline"] or []
        launched = str(run_directory) in arguments and marker in arguments and (not role or role in arguments)
        if launched and process.info["status"] != psutil.STATUS_ZOMBIE:
            found.append(process)
    return found


def load_output(run_directory, kind, member="m00"):
    """Load all files of one kind, such as `ocean_monthly`, with times in seconds."""
    parts = [
        xr.load_dataset(p, decode_times=False)
        for p in (run_directory / "output" / member).glob(f"{kind}_[0-9]*.nc")
    ]
    assert parts, f"no {kind} output"
    return xr.concat(parts, "time", data_vars="minimal", coords="minimal", compat="equals").sortby("time")


def assert_same_results(one, other, member="m00"):
    """Compare every output variable, and every file of the last restart, bit for bit."""
    kinds = [
        {path.name.rpartition("_")[0] for path in (run / "output" / member).glob("[!n]*.nc")}
        for run in (one, other)
    ]
    assert kinds[0] == kinds[1] != set()
    for kind in kinds[0]:
        first, second = load_output(one, kind, member), load_output(other, kind, member)
        assert list(first.variables) == list(second.variables)
        for name in first.variables:
            np.testing.assert_array_equal(first[name], second[name], err_msg=f"{kind} {name}")
    manifests = [max((run / "restart" / member).glob("[0-9]*/manifest.json")) for run in (one, other)]
    assert json.loads(manifests[0].read_text())["files"] == json.loads(manifests[1].read_text())["files"]
