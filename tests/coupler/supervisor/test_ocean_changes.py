"""A change to the ocean's configuration stops a run until it is accepted."""

import json

import pytest

from coupler.rundir.ocean_record import diff_records, diff_unchecked_values
from coupler.rundir.restarts import read_latest_manifest
from coupler.rundir.run_yaml import read_settings
from coupler.supervisor import ocean_changes
from coupler.supervisor.ocean_changes import (
    OceanChangeGuard,
    accept_ocean_changes,
    check_ocean_changes,
    record_ocean_configuration,
)
from seamline.errors import SetupError
from seamline.time import parse_date
from tests.coupler.rundir.stored_runs import commit_restart, create_branch, create_run

JANUARY, FEBRUARY, MARCH, APRIL = (f"2001-0{month}-01" for month in range(1, 5))


class StubOcean:
    """Its configuration is a JSON file, and `ocean.rename` stands for overrides."""

    def __init__(self, settings):
        self.settings = settings

    def record_configuration(self, previous):
        return json.loads((self.settings.folder / "record.json").read_text()) | self.settings.rename


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setattr(ocean_changes, "open_ocean", StubOcean)
    run = create_run(tmp_path / "parent", ocean={"model": "nemo", "folder": "."})
    configure(run, shlat=2, executable="a", _cache=1)
    return run


def configure(run, **record):
    (run.root / "record.json").write_text(json.dumps(record))


def create_guard(run):
    settings = read_settings(run)
    return OceanChangeGuard(run, settings, StubOcean(settings.ocean))


def run_leg(run, start, end, member=0, guard=None):
    entries = (guard or create_guard(run)).check_before_leg(member, parse_date(start, "proleptic_gregorian"))
    commit_restart(run, end, member=member, records=entries)


def test_changed_added_and_removed_keys_are_listed_and_caches_are_not(run):
    run_leg(run, JANUARY, FEBRUARY)
    configure(run, shlat=0, runoff="b", _cache=2)
    with pytest.raises(SetupError, match="--accept-ocean-changes") as caught:
        check_ocean_changes(run, read_settings(run))
    assert caught.value.cause.splitlines()[1:] == [
        "  executable: a -> (absent)",
        "  runoff: (absent) -> b",
        "  shlat: 2 -> 0",
    ]


def test_an_acceptance_covers_one_diff_and_one_leg_and_stays_on_record(run):
    run_leg(run, JANUARY, FEBRUARY)
    configure(run, shlat=0, executable="a")
    accept_ocean_changes(run, read_settings(run))
    for record in ({"shlat": 1, "executable": "a"}, {"shlat": 0, "executable": "b"}):  # while a job is queued
        configure(run, **record)
        with pytest.raises(SetupError):
            run_leg(run, FEBRUARY, MARCH)
    configure(run, shlat=0, executable="a")
    run_leg(run, FEBRUARY, MARCH)
    run_leg(run, MARCH, APRIL)
    (acceptance,) = read_latest_manifest(run)["accepted_ocean_changes"]
    assert (acceptance["date"], acceptance["changes"]) == (FEBRUARY, {"shlat": [2, 0]})
    configure(run, shlat=2, executable="a")
    with pytest.raises(SetupError, match="shlat: 0 -> 2"):
        run_leg(run, APRIL, "2001-05-01")


def test_an_edit_during_a_leg_or_between_the_first_legs_of_members_is_refused(run):
    guard, period = create_guard(run), read_settings(run).period
    entries = guard.check_before_leg(0, period.start)
    configure(run, shlat=2, executable="b")
    with pytest.raises(SetupError, match="not committed:\n  executable: a -> b"):
        guard.check_after_leg(entries, period)
    with pytest.raises(SetupError, match="member m01"):
        guard.check_before_leg(1, period.start)


def test_an_added_member_is_compared_with_the_others(run):
    run_leg(run, JANUARY, "2002-01-01")
    configure(run, shlat=0, executable="a")
    check_ocean_changes(run, read_settings(run))  # finished
    with pytest.raises(SetupError, match="member m01"):
        check_ocean_changes(run, read_settings(run, ["members=2"]))


def test_a_restart_without_a_record_resumes(run):
    commit_restart(run, FEBRUARY)
    check_ocean_changes(run, read_settings(run))
    run_leg(run, FEBRUARY, MARCH)
    assert read_latest_manifest(run)["ocean_configuration"]["shlat"] == 2


def test_a_branch_accepts_its_overrides_but_not_edits_of_the_shared_directory(run):
    run_leg(run, JANUARY, FEBRUARY)
    configure(run, shlat=0, executable="a")
    new, _ = create_branch(
        run, FEBRUARY, "ocean.rename.executable=b", record_ocean=record_ocean_configuration
    )
    with pytest.raises(SetupError) as caught:
        run_leg(new, FEBRUARY, MARCH)
    assert caught.value.cause.splitlines()[1:] == ["  shlat: 2 -> 0"]
    configure(run, shlat=2, executable="a")
    run_leg(new, FEBRUARY, MARCH)
    assert read_latest_manifest(new)["accepted_ocean_changes"][0]["changes"] == {"executable": ["a", "b"]}


def test_a_new_time_step_is_reported_but_is_no_change():
    old = {"executable": "a", "_namelist namdom.rn_dt": 5400, "_cache": 1}
    new = old | {"_namelist namdom.rn_dt": 2700, "_cache": 2}
    assert diff_records(old, new) == {}
    assert diff_unchecked_values(old, new) == {"namelist namdom.rn_dt": [5400, 2700]}
