"""Hindcast sets through the supervisor, persistent routers and a worker."""

import json
import shutil

import numpy as np
import pytest

import seamline
from seamline.errors import RunError, SetupError
from tests.helpers.cli import ROOT, find_run_processes, load_output, make_run

STARTS = ["2001-01-31", "2001-02-01", "2001-02-02"]
OUTPUT = {"frequencies": ["daily", "window"]}


@pytest.fixture(scope="module", autouse=True)
def set_python_path():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(ROOT))
        yield


@pytest.fixture(scope="module")
def control(tmp_path_factory, set_python_path):
    """It has a restart at each of `STARTS`. As a set of one forecast, it starts only one router."""
    path = tmp_path_factory.mktemp("runs") / "control"
    make_run(path, hindcast={"starts": "2001-01-30"}, length="3 days", leg_length="1 day", output=OUTPUT)
    seamline.execute_run(path)
    return path


def make_set(path, starts=STARTS, from_run="../control", **settings):
    defaults = {"length": "1 day", "members": 2, "max_parallel": 1, "output": OUTPUT}
    return make_run(path, **defaults | {"hindcast": {"starts": starts, "from_run": from_run}} | settings)


@pytest.fixture(scope="module")
def hindcast_set(control):
    path, running_counts = make_set(control.with_name("set"), max_parallel=2, leg_length="18 hours"), []
    seamline.execute_run(
        path,
        on_status=lambda status: running_counts.append(sum(m.state == "running" for m in status.members)),
    )
    assert max(running_counts) == 2 and not find_run_processes(path)
    return path


def read_state_checksums(path, member):
    files = json.loads(max(path.glob(f"restart/{member}/2*/manifest.json")).read_text())["files"]
    return {name: checksum for name, checksum in files.items() if not name.startswith("router/")}


def count_commits(path):
    return (path / "log/supervisor.jsonl").read_text().count("leg committed")


def test_output_has_init_lead_and_member(hindcast_set):
    air = seamline.open_output(hindcast_set, "atmosphere", "window")
    assert air.tas.dims == ("init", "lead", "member", "lat", "lon")
    assert [date.isoformat()[:10] for date in air.init.values] == STARTS
    assert (air.lead.values.tolist(), air.lead.units) == ([0, 6, 12, 18], "hours")
    np.testing.assert_array_equal(air.tas[1, :, 1], load_output(hindcast_set, "atmosphere_window", "m03").tas)
    # The toy's precipitation encodes the day and the hour of its window.
    expected = np.array([31, 1, 2])[:, None] + np.arange(4) / 4
    np.testing.assert_allclose(1e6 * air.pr[:, :, 0, 0, 0], expected, rtol=1e-6)
    assert seamline.open_output(hindcast_set, "ocean").lead.units == "days"
    assert seamline.open_output(hindcast_set, "budget").heat_sent.shape == (3, 4, 2)


def test_verify_scores_the_set_and_its_dataset_as_xarray_does(control, hindcast_set):
    forecasts = seamline.open_output(hindcast_set, "atmosphere")
    truth = seamline.open_output(control, "atmosphere").tas[0, 1:, 0].values  # the first two starts
    errors = (forecasts.tas[:2, 0].mean("member") - truth).weighted(forecasts.area).mean(("lat", "lon"))
    expected_rmse = abs(float(errors[0] - errors[1]))  # each start's drift is the other's error
    for source in (hindcast_set, forecasts):
        scores = seamline.verify_forecasts(source, control, variables=["tas"]).scores["tas_global"]
        assert (scores["lead"], scores["lead_units"], scores["start_count"]) == ([0], "days", [2])
        assert scores["rmse"][0] == pytest.approx(expected_rmse, abs=1e-5)
        assert scores["rmse"][0] < scores["persistence"]["rmse"][0]


def test_every_member_starts_near_the_control_and_none_repeats_it(control, hindcast_set):
    forecasts = seamline.open_output(hindcast_set, "atmosphere", "window").tas[0, 0].values
    truth = seamline.open_output(control, "atmosphere", "window").tas[0, 4, 0].values
    for one, other in ((forecasts[0], truth), (forecasts[1], truth), forecasts):
        assert 0.001 < np.std(one - other) < 0.01  # the toy takes 0.4 of the surface's noise of 0.01 K


def test_routers_and_transport_directories_do_not_accumulate(hindcast_set):
    assert sorted(path.name for path in hindcast_set.glob("log/ocean*")) == [
        "ocean-slot-0.out",
        "ocean-slot-1.out",
    ]
    assert not list(hindcast_set.glob("work/launch/*/m*")) + list(hindcast_set.glob("work/launch/*/link/m*"))


def test_a_forecast_equals_itself_alone_from_a_control_without_later_states(control, hindcast_set, tmp_path):
    shutil.copytree(control / "restart/m00" / STARTS[1], tmp_path / "control/restart/m00" / STARTS[1])
    seamline.execute_run(alone := make_set(tmp_path / "alone", [STARTS[1]]))
    for member, name in enumerate(("m02", "m03")):
        assert read_state_checksums(alone, f"m0{member}") == read_state_checksums(hindcast_set, name)
    for component in ("ocean", "atmosphere", "budget"):
        expected = seamline.open_output(hindcast_set, component).isel(init=[1])
        assert seamline.open_output(alone, component).equals(expected)


def test_a_branch_continues_its_parent_and_perturbs_the_other_members(control, hindcast_set, tmp_path):
    overrides = {"members": 2, "length": "1 day", "max_parallel": 1}
    seamline.execute_run(seamline.branch_run(control, tmp_path, STARTS[1], overrides=overrides))
    assert read_state_checksums(tmp_path, "m00") == read_state_checksums(control, "m00")
    assert read_state_checksums(tmp_path, "m01") == read_state_checksums(hindcast_set, "m03")
    assert seamline.open_output(tmp_path, "ocean").tos.dims[:2] == ("member", "time")


def test_failed_forecasts_stop_no_other_and_a_resume_repeats_none(control, hindcast_set, tmp_path):
    source = shutil.copytree(control / "restart", tmp_path / "control/restart")
    state_path = next((source / "m00" / STARTS[0] / "ocean").iterdir())
    state = state_path.read_bytes()
    state_path.write_bytes(state[:-1] + b"x")
    path = make_set(
        tmp_path / "set", members=1, atmosphere={"crash_at": f"{STARTS[1]}T0600"}, health={"retries": 0}
    )
    with pytest.raises(SetupError, match="does not match its checksum"):
        seamline.check_run(path)
    with pytest.raises(RunError, match=r"2 of 3 forecasts failed.*m00, member 0 from 2001-01-31.*checksum"):
        seamline.execute_run(path)
    members = seamline.get_status(path).members
    assert [member.state for member in members] == ["failed", "failed", "finished"]
    assert "ZeroDivisionError" in members[1].cause
    assert read_state_checksums(path, "m02") == read_state_checksums(hindcast_set, "m04")

    state_path.write_bytes(state)
    with pytest.raises(RunError, match="1 of 3 forecasts failed"):
        seamline.execute_run(path)
    assert count_commits(path) == 2
    assert read_state_checksums(path, "m00") == read_state_checksums(hindcast_set, "m00")


def test_a_killed_router_and_a_killed_worker_change_no_forecast(control, hindcast_set):
    path = make_set(control.with_name("killed"), members=1, atmosphere={"seconds_per_step": 0.5})
    fault_targets = {0: "router", 1: "worker"}  # by the index of the running forecast

    def kill_process(status):
        for index, member in enumerate(status.members):
            if member.state == "running" and index in fault_targets and find_run_processes(path, "router"):
                find_run_processes(path, fault_targets.pop(index))[0].kill()

    assert seamline.execute_run(path, on_status=kill_process).state == "finished" and not fault_targets
    assert count_commits(path) == 3 and not find_run_processes(path)
    for index in range(3):
        assert read_state_checksums(path, f"m0{index}") == read_state_checksums(
            hindcast_set, f"m0{2 * index}"
        )


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"hindcast.starts": ["2001-01-30", *STARTS]}, "holds the forecast of member 0 from 2001-01-31"),
        ({"hindcast.starts": [*STARTS, "2001-02-03"]}, "no readable restart of 2001-02-03"),
        ({"members": 3}, "members was 2 and is now 3"),
        ({"hindcast.atmosphere": "initial_condition"}, "hindcast.atmosphere was None"),
    ],
)
def test_changes_that_would_mix_forecasts_are_refused(hindcast_set, overrides, message):
    with pytest.raises(SetupError, match=message):
        seamline.check_run(hindcast_set, overrides=overrides)


def test_oceans_start_from_files_named_by_date(control, tmp_path):
    for start in STARTS[:2]:
        for path in (control / "restart/m00" / start / "ocean").iterdir():
            shutil.copy(path, tmp_path / f"{path.stem}_{start.replace('-', '')}{path.suffix}")
    hindcast = {"starts": STARTS[:1], "ocean_restarts": "../*_%Y%m%d.safetensors"}
    path = make_set(tmp_path / "set", hindcast=hindcast, members=1, length="6 hours")
    seamline.execute_run(path, overrides={"hindcast.starts": STARTS[:2]})
    assert seamline.execute_run(path).members[1].state == "finished" and count_commits(path) == 2
    initial = seamline.open_output(path, "ocean", "window").tos[:, 0, 0]
    np.testing.assert_array_equal(initial, seamline.open_output(control, "ocean", "window").tos[0, [4, 8], 0])
