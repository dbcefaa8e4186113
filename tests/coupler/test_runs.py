"""Complete runs through the real command: supervisor, router, transport and worker."""

import json

import numpy as np
import pytest

from seamline.time import parse_date
from tests.helpers.cli import (
    ROOT,
    assert_same_results,
    find_run_processes,
    load_output,
    make_run,
    run_cli,
    start_cli,
    wait_for_cli,
)
from tests.helpers.toy_atmosphere import rain_at

ALL_FREQUENCIES = {"frequencies": ["monthly", "daily", "window"]}


@pytest.fixture(scope="module", params=["overlap", "sequential"])
def order(request):
    return request.param


def make_logged_run(run_path, order, **settings):
    atmosphere = {"call_log": "call_log.jsonl"}
    ocean = {"model": "mixed_layer", "heat_transport": False}  # so that the ocean warms from window to window
    return make_run(
        run_path,
        coupling={"order": order},
        output=ALL_FREQUENCIES,
        atmosphere=atmosphere,
        ocean=ocean,
        **settings,
    )


@pytest.fixture(scope="module")
def continuous_run(tmp_path_factory, order):
    run_path = make_logged_run(tmp_path_factory.mktemp("a run's $folder"), order)
    printed = run_cli("run", run_path)
    assert "2001-02-02" in printed
    assert "simulated years per day" in printed
    return run_path


def test_legs_and_extensions_equal_the_continuous_run(tmp_path, order, continuous_run):
    """The restarts fall within days and months, and one leg is a single window."""
    run_cli("run", make_logged_run(tmp_path, order, length="6 hours", leg_length="30 hours"))
    run_cli("run", tmp_path, "--set", "length=2 days")
    assert len(list((tmp_path / "restart" / "m00").iterdir())) == 3
    assert_same_results(tmp_path, continuous_run)


def test_each_flux_acts_on_its_own_window(continuous_run):
    ocean = load_output(continuous_run, "ocean_window")
    origin = parse_date("2001-01-31", "standard")
    for index, (start_seconds, end_seconds) in enumerate(ocean.time_bnds.values):
        assert (start_seconds, end_seconds) == (21600 * index, 21600 * (index + 1))
        sent = (ocean.prra + ocean.prsno)[index].values[np.isfinite(ocean.areacello.values)]
        np.testing.assert_allclose(sent, rain_at(origin + index * np.timedelta64(6, "h").item()), rtol=1e-5)


def test_the_atmosphere_receives_the_documented_ocean_state(continuous_run, order):
    received = [
        json.loads(line)["sea"] for line in (continuous_run / "call_log.jsonl").read_text().splitlines()
    ]
    ocean = load_output(continuous_run, "ocean_window")
    # The toy's cell is 0-15 N, 210-225 E; the ocean's two-degree cells overlap it by these fractions.
    overlap = (
        np.clip((15 - ocean.lat + 1) / 2, 0, 1) * (ocean.lat > 0) * np.clip((225 - ocean.lon + 1) / 2, 0, 1)
    )
    surfaces = (
        ocean.tos.astype(float)
        .weighted(overlap * (ocean.lon > 210) * ocean.areacello.fillna(0))
        .mean(("y", "x"))
    )
    expected = surfaces.values + 273.15
    rounding = 4e-4  # K: a float32 sum over 64 cells
    assert abs(np.diff(expected)).min() > 2 * rounding
    np.testing.assert_allclose(
        received, expected if order == "sequential" else [expected[0], *expected[:-1]], atol=rounding
    )


def test_means_are_those_of_the_windows_and_files_are_cf(continuous_run):
    for stream in ("atmosphere", "ocean"):
        windows, months = (
            load_output(continuous_run, f"{stream}_window"),
            load_output(continuous_run, f"{stream}_monthly"),
        )
        np.testing.assert_array_equal(months.time_bnds / 86400, [[0, 1], [1, 2]])
        assert "toy" in months.source
        for name, variable in months.data_vars.items():
            if "cell_methods" in variable.attrs:
                weights = (
                    windows.siconc.fillna(0)
                    if variable.cell_methods.endswith("sea_ice")
                    else windows.time * 0 + 1
                )
                expected = windows[name][4:].astype(float).weighted(weights[4:]).mean("time")
                np.testing.assert_allclose(
                    variable[1], expected, rtol=1e-5, atol=1e-6 * abs(expected).max().item()
                )
                assert variable.units


def test_the_worker_can_be_started_separately_and_first(tmp_path, order, continuous_run):
    worker = start_cli("worker", make_logged_run(tmp_path, order))
    run_cli("run", tmp_path, "--no-worker")
    wait_for_cli(worker)
    assert_same_results(tmp_path, continuous_run)


def test_a_finished_run_is_not_modified(continuous_run):
    before = {path: path.stat().st_mtime_ns for path in continuous_run.glob("[or]*/*/*")}
    assert "finished" in run_cli("run", continuous_run)
    assert {path: path.stat().st_mtime_ns for path in continuous_run.glob("[or]*/*/*")} == before


def test_several_exchanges_in_a_window_split_exactly_too(tmp_path):
    coupling = {"exchange_every": "2 hours"}
    for name, leg in {"one": "1 day", "two": "12 hours"}.items():
        run_cli("run", make_run(tmp_path / name, length="1 day", leg_length=leg, coupling=coupling))
    assert_same_results(tmp_path / "one", tmp_path / "two")


def test_members_differ_and_one_that_blows_up_stops_no_other(tmp_path):
    atmosphere = {"bad_value": ["2001-02-01", "pressure", "nan"], "bad_member": 1, "step_hours": 12}
    run_cli("run", make_run(tmp_path / "two", members=2, leg_length="1 day", atmosphere=atmosphere), expect=1)
    run_cli("run", make_run(tmp_path / "one", atmosphere=atmosphere))
    assert_same_results(tmp_path / "one", tmp_path / "two")
    first, second = (load_output(tmp_path / "two", "atmosphere_monthly", member) for member in ("m00", "m01"))
    assert len(second.time) == 1
    assert not np.array_equal(first.tas[0], second.tas[0])


@pytest.mark.parametrize(("field", "value"), [("latent_heat", "nan"), ("air_temperature", "15")])
def test_a_bad_value_stops_the_run_and_commits_nothing(tmp_path, field, value):
    printed = run_cli(
        "run", make_run(tmp_path, atmosphere={"bad_value": ["2001-02-01", field, value]}), expect=1
    )
    assert f"The atmosphere gave {field} = {value}" in printed
    assert "7.50N 142.50W on 2001-02-01 06:00" in printed
    assert "Traceback" not in printed
    assert (
        not list(tmp_path.glob("output/*/*"))
        + list(tmp_path.glob("restart/*/*"))
        + find_run_processes(tmp_path)
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"atmosphere": {"refuse": True}}, "forcing ends too soon"),
        (
            {"atmosphere": {"step_huors": 6}},
            "atmosphere: unknown key 'step_huors'. Did you mean 'step_hours'",
        ),
        ({"atmosphere": {"model": "acee"}}, "Did you mean 'ace'"),
        ({"length": "7 hours"}, "not a multiple"),
        ({"coupling": {"exchange_every": "4 hours"}}, "does not divide"),
    ],
)
def test_invalid_settings_are_refused_before_any_ocean_starts(tmp_path, settings, message):
    assert message in run_cli("run", make_run(tmp_path, **settings), expect=2)
    assert not list(tmp_path.glob("log/ocean*")) + find_run_processes(tmp_path)


def test_unreliable_storage_does_not_change_the_result(tmp_path, order, continuous_run):
    """No file events, late and partially written files, and stale messages of an earlier attempt."""
    environment = {"PYTHONPATH": f"{ROOT / 'tests/coupler/transport/bad_storage'}:{ROOT}"}
    run_cli(
        "run",
        make_logged_run(tmp_path, order, leg_length="1 day", health={"retries": 0}),
        environment=environment,
    )
    assert list(tmp_path.glob("work/**/*-in-transit/*"))
    assert_same_results(tmp_path, continuous_run)
