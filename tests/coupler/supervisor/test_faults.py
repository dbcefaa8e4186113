"""After any process failure, all processes exit and the first cause is reported."""

import json
import os
import resource
import signal
import sys
from contextlib import suppress

import numpy as np
import psutil
import pytest
import xarray as xr
from prometheus_client.parser import text_string_to_metric_families

from coupler.rundir.directory import RunDirectory
from coupler.rundir.status import read_status
from tests.helpers.cli import find_run_processes, make_run, run_cli, start_cli, wait_for_cli, wait_until

SHORT_TIMEOUT = {"heartbeat_deadline": "4 s", "retries": 0}
SLOW = {"seconds_per_step": 0.2}


def read_status_json(run_path):
    return read_status(RunDirectory(run_path)).to_json()


def start_long_run(run_path, *options, health=SHORT_TIMEOUT, **settings):
    """Start a run, and return its process after the first exchange."""
    make_run(run_path, **{"length": "100 days", "atmosphere": SLOW} | settings, health=health)
    run = start_cli("run", run_path, *options)
    wait_until(lambda: any(member["done"] for member in read_status_json(run_path)["members"]))
    return run


@pytest.mark.parametrize(
    ("role", "signal_number", "cause"),
    [
        ("worker", signal.SIGKILL, "The worker was killed"),
        ("router", signal.SIGKILL, "the router was killed"),
        ("worker", signal.SIGSTOP, "Worker heartbeat timed out for worker 0"),
        ("router", signal.SIGSTOP, "Router heartbeat timed out for member m00"),
    ],
)
def test_a_killed_or_suspended_child_is_named_and_all_processes_exit(tmp_path, role, signal_number, cause):
    run = start_long_run(tmp_path)
    find_run_processes(tmp_path, role)[0].send_signal(signal_number)
    assert cause in wait_for_cli(run, expect=1, timeout=60)
    assert not find_run_processes(tmp_path)
    status = json.loads(run_cli("status", tmp_path, "--json"))
    assert status["state"] == "failed"
    assert cause in status["cause"]


@pytest.mark.parametrize(
    ("signal_number", "cause"),
    [(signal.SIGKILL, "was killed"), (signal.SIGSTOP, "Supervisor heartbeat timed out")],
)
def test_no_process_outlives_the_supervisor_and_status_reports_it(tmp_path, signal_number, cause):
    run = start_long_run(tmp_path)
    assert read_status_json(tmp_path)["state"] == "running"
    run.send_signal(signal_number)
    try:
        wait_until(lambda: not find_run_processes(tmp_path), 30)
        assert cause in wait_until(lambda: read_status_json(tmp_path).get("cause"), 5)
    finally:
        run.kill()
        run.communicate()
    run_cli("run", tmp_path, "--set", "length=6 hours")  # the lock needs no clean-up


def test_a_live_worker_that_hangs_is_terminated_but_a_slow_one_is_not(tmp_path):
    health = SHORT_TIMEOUT | {"progress_deadline": "3 s"}
    hung = start_cli("run", make_run(tmp_path / "hung", atmosphere={"hang_at": "2001-02-01"}, health=health))
    slow = make_run(
        tmp_path / "slow", length="6 hours", atmosphere={"seconds_per_step": 6}, health=SHORT_TIMEOUT
    )
    run_cli("run", slow)
    assert "The atmosphere has made no progress for 3 seconds, at 2001-02-01" in wait_for_cli(hung, expect=1)
    assert not find_run_processes(tmp_path / "hung")


def test_startup_has_a_separate_timeout(tmp_path):
    make_run(tmp_path, health={"startup_deadline": "2 s"})
    assert "No supervisor started" in run_cli("worker", tmp_path, expect=1)
    assert "The worker has not started within 2 seconds" in run_cli("run", tmp_path, "--no-worker", expect=1)


def test_an_external_worker_fails_with_the_run(tmp_path):
    make_run(tmp_path, atmosphere={"bad_value": ["2001-02-01", "pressure", "inf"]})
    worker = start_cli("worker", tmp_path)
    run_cli("run", tmp_path, "--no-worker", expect=1)
    assert "pressure = inf" in wait_for_cli(worker, expect=1)


def make_notify_settings():
    script = (
        "import os; print(os.environ['SEAMLINE_EVENT'], os.environ['SEAMLINE_MESSAGE'], "
        "file=open('notifications', 'a'))"
    )
    return {"notify": [sys.executable, "-c", script]}


def count_worker_starts(run_path):
    return (run_path / "log" / "worker-0.jsonl").read_text().count("atmosphere loaded")


def test_retries_are_bounded(tmp_path):
    make_run(tmp_path, atmosphere={"crash_at": "2001-02-01"}, health={"retries": 1} | make_notify_settings())
    assert "The worker failed with ZeroDivisionError: planted" in run_cli("run", tmp_path, expect=1)
    assert count_worker_starts(tmp_path) == 2
    assert "Traceback" in (tmp_path / "log" / "worker-0.out").read_text()
    assert (tmp_path / "notifications").read_text().startswith("failed The worker failed")


def test_a_blow_up_is_not_retried_and_leaves_its_last_fields(tmp_path):
    make_run(tmp_path, atmosphere={"bad_value": ["2001-02-01", "air_temperature", "nan"]})
    assert "blow-up-m00" in run_cli("run", tmp_path, expect=1)
    assert (tmp_path / "log" / "supervisor.jsonl").read_text().count("leg failed") == 1
    atmosphere, fluxes = (
        xr.load_dataset(tmp_path / "log" / "blow-up-m00" / f"{name}.nc") for name in ("air", "fluxes")
    )
    assert list(atmosphere.air_temperature.isnull().sum(("y", "x"))) == [0, 0, 1]
    assert atmosphere.time[-1] == np.datetime64("2001-02-01T06")
    assert fluxes.time[-1] == np.datetime64("2001-01-31T18")  # no flux was computed from the NaN


def test_a_disk_that_fills_ends_the_run_and_loses_one_leg(tmp_path):
    run = start_long_run(tmp_path, length="2 days", leg_length="1 day", atmosphere={"seconds_per_step": 0.4})
    wait_until(lambda: list(tmp_path.glob("restart/m00/2*")))
    limit = resource.RLIMIT_FSIZE, (50_000, 50_000)
    resource.prlimit(run.pid, *limit)  # first, for the next leg's router may start at any moment
    for process in psutil.Process(run.pid).children(recursive=True):
        with suppress(ProcessLookupError):
            resource.prlimit(process.pid, *limit)
    assert "Check the disk and the quota" in wait_for_cli(run, expect=1)
    assert read_status_json(tmp_path)["members"][0]["committed"] == "2001-02-01"
    run_cli("run", tmp_path)


def test_a_second_launch_is_refused_stop_finishes_the_leg_and_sigterm_discards_it(tmp_path):
    assert read_status_json(make_run(tmp_path))["state"] == "new"
    run = start_long_run(tmp_path, leg_length="2 days", health={})
    assert "running already" in run_cli("run", tmp_path, expect=2)
    (tmp_path / "state" / "lock").unlink()  # simulates a file system without cross-node locks
    script = "import socket; socket.gethostname = lambda: 'remote_run'; from coupler.cli import main; main()"
    remote_run = psutil.Popen([sys.executable, "-c", script, "run", tmp_path], stderr=-1, text=True)
    assert "running already" in remote_run.communicate()[1]

    (tmp_path / "state" / "stop").touch()
    assert "stopped" in wait_for_cli(run)
    member = read_status_json(tmp_path)["members"][0]
    assert (member["state"], member["date"]) == ("stopped", member["committed"])
    assert member["done"] > 0

    run = start_cli("run", tmp_path, "--set", "leg_length=50 days")
    wait_until(lambda: read_status_json(tmp_path)["members"][0]["date"] > member["date"])
    assert "will stop" in run_cli("stop", tmp_path)
    os.kill(run.pid, signal.SIGTERM)
    assert "Interrupted: the leg in progress" in wait_for_cli(run, expect=1)
    assert read_status_json(tmp_path)["members"][0]["date"] == member["date"]
    assert not find_run_processes(tmp_path)


def test_alarms_reach_the_status_the_metrics_and_the_users_command(tmp_path):
    run_path = tmp_path / 'a "run" [red]'
    health = {"alarms": {"ice_thickness": 1}} | make_notify_settings()
    make_run(
        run_path,
        leg_length="1 day",
        health=health,
        output={"keep_restarts": 1, "when_finished": ["status ."]},
    )
    output = run_cli("run", run_path)
    assert "The run is finished" in output
    assert "Cell-mean ice thickness is" in output
    assert "unexplained" in output
    assert [line.split()[0] for line in (run_path / "notifications").read_text().splitlines()] == [
        "alarm",
        "finished",
    ]
    assert [path.name for path in run_path.glob("restart/m00/*")] == ["2001-02-02"]

    member = read_status_json(run_path)["members"][0]
    families = text_string_to_metric_families((run_path / "state" / "metrics.prom").read_text())
    samples = {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}
    assert samples["seamline_alarm", "ice_pile_up", "m00", str(run_path)] == 1
    assert samples["seamline_budget", "heat_sent", "m00", str(run_path)] == member["budget"]["heat_sent"] != 0
    assert samples["seamline_core_hours_per_simulated_year", "m00", str(run_path)] > 0


def test_lost_storage_ends_every_process(tmp_path):
    run = start_long_run(tmp_path / "run")
    (tmp_path / "run").rename(tmp_path / "gone")
    assert "Traceback" not in wait_for_cli(run, expect=1, timeout=60)
    assert not find_run_processes(tmp_path / "run")


def test_a_supervisor_that_resumes_after_a_takeover_writes_nothing(tmp_path):
    old = start_long_run(tmp_path, health={})
    old.send_signal(signal.SIGSTOP)
    try:
        (tmp_path / "state" / "lock").unlink()  # as if its node had lost the storage
        run_cli("run", tmp_path, "--set", "length=6 hours")
    finally:
        old.send_signal(signal.SIGCONT)
    assert "taken over" in wait_for_cli(old, expect=1)
    assert read_status_json(tmp_path)["state"] == "finished"
    assert not find_run_processes(tmp_path)
