"""Resuming from the latest or an earlier restart, and branching."""

import json
import shutil

import numpy as np
import pytest

from tests.helpers.cli import assert_same_results, load_output, make_run, run_cli


@pytest.fixture(scope="module")
def parent(tmp_path_factory):
    run_path = tmp_path_factory.mktemp("parent")
    (run_path / "call_log.jsonl").touch()
    settings = {
        "output": {"frequencies": ["monthly", "window"]},
        "atmosphere": {"call_log": "call_log.jsonl"},
    }
    make_run(run_path, start="2001-01-15", leg_length="1 day", coupling={"order": "sequential"}, **settings)
    # The resumed copies and the branches below equal this run only if they inherit its overrides.
    run_cli("run", run_path, "--set", "coupling.order=overlap", "--set", "fluxes.coastal_ice_limit=1")
    return run_path


def test_a_result_affecting_change_is_refused_and_points_to_branch(parent):
    printed = run_cli("run", parent, "--set", "length=3 days", "--set", "fluxes.skin=false", expect=2)
    assert "fluxes.skin was True and is now False" in printed
    assert f"seamline branch {parent} NEW --date 2001-01-17" in printed


def test_a_refused_override_leaves_a_finished_run_finished(parent):
    before = run_cli("status", parent, "--json")
    assert "not a multiple" in run_cli("run", parent, "--set", "length=49 hours", expect=2)
    assert run_cli("status", parent, "--json") == before
    assert json.loads(before)["state"] == "finished"


def test_a_run_whose_restarts_were_purged_does_not_start_again(parent, tmp_path):
    copy = shutil.copytree(parent, tmp_path / "purged", ignore=shutil.ignore_patterns("restart"))
    assert "holds no restart," in run_cli("run", copy, expect=2)
    assert len(list(copy.glob("output/*/*"))) == len(list(parent.glob("output/*/*")))


def test_going_back_supersedes_a_mean_that_a_later_leg_wrote(parent, tmp_path):
    copy = shutil.copytree(parent, tmp_path / "copy", ignore=shutil.ignore_patterns("2001-01-17"))
    name = "ocean_monthly_2001-01-15.nc"
    printed = run_cli("run", copy, "--set", "length=1 day")  # No leg runs, so only the file's times tell.
    (moved,) = copy.glob(f"superseded/*/{name}")
    assert moved.read_bytes() == (parent / "output/m00" / name).read_bytes()
    assert str(moved.parent) in printed
    assert sorted(path.name for path in copy.glob("output/m00/*")) == [
        f"{kind}_2001-01-15.nc" for kind in ("atmosphere_window", "budget", "ocean_window")
    ]


def test_a_corrupt_restart_is_refused_and_the_previous_one_gives_the_same_output(parent, tmp_path):
    copy = shutil.copytree(parent, tmp_path / "moved")
    shutil.rmtree(copy / "work")
    (copy / "restart/m00/2001-01-17/atmosphere/air.npy").write_text("")
    assert "atmosphere/air.npy does not match its checksum" in run_cli("run", copy, expect=2)
    shutil.move(copy / "restart/m00/2001-01-17", tmp_path)
    run_cli("run", copy, "--set", "leg_length=12 hours")
    assert_same_results(copy, parent)
    assert list(copy.glob("superseded/*/ocean_window_2001-01-16.nc"))


def test_an_unchanged_branch_is_bit_identical(parent, tmp_path):
    run_cli("branch", parent, tmp_path / "new", "--date", "2001/1/16", "--set", "length=1 day")
    assert str(parent / "call_log.jsonl") in (tmp_path / "new" / "run.yaml").read_text()
    run_cli("run", tmp_path / "new")
    for kind in ("ocean_window", "atmosphere_window"):
        old, new = (
            load_output(run, kind).drop_vars(["time", "time_bnds"]) for run in (parent, tmp_path / "new")
        )
        assert new.equals(old.isel(time=slice(4, None)))


def test_an_ocean_only_branch_continues_in_another_year_under_another_atmosphere(parent, tmp_path):
    changes = ["--set", "length=6 hours", "--set", "members=2", "--set", "atmosphere.own_fluxes=false"]
    run_cli(
        "branch", parent, tmp_path, "--date", "2001-01-16", "--start", "1951-01-16", "--ocean-only", *changes
    )
    run_cli("run", tmp_path)
    ocean = load_output(tmp_path, "ocean_window", "m01")
    assert "1951-01-16" in ocean.time.units
    np.testing.assert_array_equal(ocean.tos[0], load_output(parent, "ocean_window").tos[4])
    assert "hfls" not in load_output(tmp_path, "atmosphere_window")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--date", "2001-01-20"], "The nearest: 2001-01-16, 2001-01-17"),
        (["--date", "2001-01-16", "--start", "1951-07-01"], "Change only the year"),
        (["--date", "2001-01-16", "--set", "atmosphere.model=files"], "--ocean-only"),
    ],
)
def test_an_invalid_branch_is_refused_and_leaves_nothing(parent, tmp_path, options, message):
    assert message in run_cli("branch", parent, tmp_path / "new", *options, expect=2)
    assert not list(tmp_path.iterdir())
