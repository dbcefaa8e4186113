"""The Python API, called in this process as a notebook would."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path
from threading import Event

import numpy as np
import pytest
from ruamel.yaml import YAML

import seamline
from seamline.errors import BlowUpError, RunError, SetupError
from tests.helpers.cli import ROOT, TOY, assert_same_results, find_run_processes, make_run, run_cli


@pytest.fixture(autouse=True)
def importable_toy(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


def test_importing_seamline_imports_no_other_package_until_the_api_is_used():
    script = (
        "import sys, seamline; assert 'coupler' not in sys.modules; seamline.get_status;"
        "assert not {'numpy', 'pydantic', 'typer'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)
    assert all(callable(getattr(seamline, name)) for name in seamline.__all__)
    with pytest.raises(AttributeError, match="no attribute 'run'"):
        _ = seamline.run


@pytest.mark.parametrize(
    "overrides",
    [
        {"members": np.int64(2), "start": date(1990, 5, 1), "atmosphere.label": "a: 'b' # é"},
        {"members": 2, "start": "1990-05-01", "atmosphere": {"label": "a: 'b' # é"}},
        ["members=2", "start=1990-05-01", """atmosphere.label="a: 'b' # é" """],
    ],
)
def test_dotted_nested_and_textual_overrides_are_equivalent(tmp_path, overrides):
    path = seamline.init_run(str(tmp_path / "run"), overrides=overrides)
    document = YAML().load(path / "run.yaml")
    assert (document["members"], str(document["start"])) == (2, "1990-05-01")
    assert document["atmosphere"] == {"model": "demo", "label": "a: 'b' # é"}


def test_run_through_the_api_equals_the_cli_and_its_branch_continues_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    overrides = {"atmosphere.model": TOY, "start": "2001-01-31", "length": "2 days", "leg_length": "1 day"}
    control = seamline.init_run("control", overrides=overrides)
    assert seamline.get_status("control").state == "new"
    assert "Atmosphere: toy" in seamline.check_run("control")

    environment, statuses = dict(os.environ), []
    status = seamline.execute_run("control", on_status=statuses.append)
    assert dict(os.environ) == environment
    assert (statuses[0].state, status.state, status.members[0].date) == ("running", "finished", "2001-02-02")
    assert seamline.get_status(control).to_json() == json.loads(run_cli("status", control, "--json"))
    assert seamline.stop_run("control") == "inactive"

    run_cli("run", reference := seamline.init_run("reference", overrides=overrides))
    assert_same_results(control, reference)

    branch = seamline.branch_run("control", "branch", date(2001, 2, 1), overrides={"length": "1 day"})
    seamline.execute_run(branch)
    parent_sst, branch_sst = (seamline.open_output(run, "ocean").tos for run in (control, branch))
    assert (parent_sst.sizes["member"], parent_sst.sizes["time"]) == (1, 2)
    np.testing.assert_array_equal(branch_sst.isel(time=-1), parent_sst.isel(time=-1))

    page = seamline.write_report("control", "report")
    assert page == Path("report/index.html")
    assert "toy" in page.read_text()


def test_failures_in_concurrent_runs_are_raised_with_their_types(tmp_path):
    unstable = make_run(
        tmp_path / "unstable", atmosphere={"bad_value": ["2001-01-31T0600", "pressure", "nan"]}
    )
    slow = make_run(tmp_path / "slow", length="100 days", atmosphere={"seconds_per_step": 1})
    interrupt = Event()
    with ThreadPoolExecutor() as pool:
        slow_result = pool.submit(seamline.execute_run, slow, interrupt=interrupt)
        try:
            with pytest.raises(BlowUpError, match="pressure = nan"):
                seamline.execute_run(unstable)
            assert seamline.get_status(slow).state == "running"
        finally:
            interrupt.set()
        with pytest.raises(RunError, match="Interrupted"):
            slow_result.result()
    assert [seamline.get_status(run).state for run in (unstable, slow)] == ["failed", "stopped"]
    assert not find_run_processes(slow)


def test_invalid_input_raises_setup_error(tmp_path):
    with pytest.raises(SetupError, match=r"run\.yaml"):
        seamline.execute_run(tmp_path)
    with pytest.raises(SetupError, match="Did you mean 'length'"):
        seamline.init_run(tmp_path, overrides={"lenght": "1 day"})
    with pytest.raises(SetupError, match="member='first'"):
        seamline.branch_run(make_run(tmp_path), tmp_path / "new", "2001-01-31", member="first")
    with pytest.raises(SetupError, match="forcing ends too soon"):
        seamline.check_run(tmp_path, overrides={"atmosphere.refuse": True})
