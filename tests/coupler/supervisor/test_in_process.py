"""The supervisor inside a user's Python process, with members of different specifications."""

import _thread
import json
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import psutil
import pytest

from coupler.config.members import MemberSpec
from coupler.config.settings import RunSettings
from coupler.rundir.directory import RunDirectory
from coupler.rundir.run_yaml import read_settings
from coupler.rundir.status import RunStatus, read_status
from coupler.supervisor.allocation import Allocation
from coupler.supervisor.launches import SupersededError
from coupler.supervisor.preflight import run_preflight_checks
from coupler.supervisor.supervise import Supervisor
from seamline.errors import SetupError
from seamline.storage import write_json
from seamline.time import Window, parse_date
from tests.helpers.cli import ROOT, find_run_processes, load_output, make_run

OUTPUT = {"frequencies": ["window", "monthly"]}


@pytest.fixture(autouse=True)
def set_python_path(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


def make_period(start, end):
    return Window(*(parse_date(date, "proleptic_gregorian") for date in (start, end)))


def execute_run(path, show=lambda status: None, specs=None):
    """Supervise the run in this thread. `specs` replaces the members, which no `run.yaml` key can do yet."""
    run = RunDirectory(path)
    settings = read_settings(run)
    if specs:
        object.__setattr__(
            settings, "__class__", type("Set", (RunSettings,), {"list_members": lambda _: specs})
        )
    return Supervisor(run, settings, Allocation(run, starts_workers=True)).run(show)


def assert_equal_states(path, member, expected_path):
    """The checksums of the last restart's ocean and atmosphere files are equal."""
    actual, expected = (
        json.loads(max(directory.glob("2*/manifest.json")).read_text())["files"]
        for directory in (path / "restart" / member, expected_path / "restart/m00")
    )
    names = [name for name in expected if not name.startswith("router/")]
    assert names and [actual[name] for name in names] == [expected[name] for name in names]


def test_members_with_different_specs_equal_separate_runs_in_concurrent_threads(tmp_path):
    single = make_run(
        tmp_path / "single", start="2001-02-01", length="1 day", leg_length="12 hours", output=OUTPUT
    )
    both = make_run(tmp_path / "both", members=2, length="3 days", leg_length="1 day", output=OUTPUT)
    specs = [
        MemberSpec(0, make_period("2001-01-31", "2001-01-31T1200"), seed=7),
        MemberSpec(1, make_period("2001-02-01", "2001-02-02"), seed=0),
    ]
    environments = []
    with ThreadPoolExecutor(2) as executor:
        single_future = executor.submit(execute_run, single, lambda _: environments.append(dict(os.environ)))
        status = executor.submit(execute_run, both, specs=specs).result()
        assert single_future.result().state == status.state == "finished"
    assert all(environment == os.environ for environment in environments)
    assert not [file for file in psutil.Process().open_files() if file.path.startswith(str(tmp_path))]

    assert (
        status
        == read_status(RunDirectory(both))
        == RunStatus.from_json(status.to_json(include_internal=True))
    )
    assert (status.start, status.end) == ("2001-01-31", "2001-02-02")
    assert [(m.start, m.committed, m.done) for m in status.members] == [
        ("2001-01-31", "2001-01-31T1200", 1),
        ("2001-02-01", "2001-02-02", 1),
    ]
    assert_equal_states(both, "m01", single)
    for kind in ("ocean_window", "ocean_monthly"):
        np.testing.assert_array_equal(load_output(both, kind, "m01").tos, load_output(single, kind).tos)

    # A resume repeats no member, and a new one starts from the restart of another run.
    restart = single / "restart/m00/2001-02-01T1200"
    specs.append(MemberSpec(2, make_period("2001-02-01T1200", "2001-02-02"), 9, restart, restart))
    assert execute_run(both, specs=specs).state == "finished"
    assert (both / "log/supervisor.jsonl").read_text().count("leg committed") == 3
    assert_equal_states(both, "m02", single)


def test_a_spec_survives_json_and_refuses_an_atmosphere_without_an_ocean(tmp_path):
    spec = MemberSpec(3, make_period("2001-01-31", "2001-02-01T0600"), 5, tmp_path)
    assert MemberSpec.from_json(json.loads(json.dumps(spec.to_json()))) == spec
    with pytest.raises(ValueError, match="requires initial_ocean"):
        replace(spec, initial_ocean=None, initial_atmosphere=tmp_path)


def run_until_router_starts(path, action):
    """Supervise a run that never finishes, and call `action` once from the status thread."""
    pending = [action]

    def show(status):
        if pending and find_run_processes(path, "router"):
            pending.pop()()

    execute_run(make_run(path, atmosphere={"hang_at": "2001-01-31"}), show)


def test_keyboard_interrupt_terminates_the_children_and_records_stopped(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        run_until_router_starts(tmp_path, _thread.interrupt_main)
    assert not find_run_processes(tmp_path)
    status = read_status(RunDirectory(tmp_path))
    assert (status.state, status.members[0].state, status.cause) == ("stopped", "stopped", None)


def test_a_superseded_supervisor_raises_and_writes_nothing_more(tmp_path):
    run, snapshots = RunDirectory(tmp_path), []

    def read_files():
        return [path.read_text() for path in (run.status, run.log / "supervisor.jsonl")]

    def supersede():
        write_json(run.resolved_settings, {"launch": "other-1"})
        snapshots.append(read_files())

    with pytest.raises(SupersededError, match="taken over"):
        run_until_router_starts(tmp_path, supersede)
    assert snapshots == [read_files()]
    assert json.loads(run.heartbeat.read_text())["state"] == "running"
    assert not find_run_processes(tmp_path)


def test_check_receives_the_atmospheres_error_with_its_cause_and_fix(tmp_path):
    with pytest.raises(SetupError) as raised:
        run_preflight_checks(RunDirectory(make_run(tmp_path)), ["atmosphere.refuse=true"])
    assert "forcing ends too soon" in raised.value.cause and raised.value.cure == "Add more."
