"""A resumed run and a branch keep the settings that the restart recorded."""

import random
import shutil

import pytest

from coupler.rundir import recorded_settings
from coupler.rundir.directory import RunDirectory
from coupler.rundir.recorded_settings import ImpliedSetting, find_changed_settings
from coupler.rundir.restarts import read_latest_manifest
from coupler.rundir.run_yaml import read_settings
from seamline.errors import SetupError
from tests.coupler.rundir.stored_runs import (
    commit_restart,
    create_branch,
    create_run,
    downgrade_manifests,
    edit_run_yaml,
)
from tests.helpers.cli import TOY

DATE = "2001-02-01"
NEMO = {"model": "nemo", "folder": "orca"}


@pytest.fixture
def run(tmp_path):
    return create_run(tmp_path / "parent", coupling={"Order": "overlap"})


def find_changes(run, *overrides):
    changes = find_changed_settings(read_latest_manifest(run), read_settings(run, overrides))
    return {str(path): values for path, values in changes.items()}


def test_random_overrides_survive_a_resume_and_a_branch(tmp_path):
    choices = {
        "coupling.order": ["overlap", "sequential"],
        "coupling.exchange_every": ["null", "3 hours"],
        "calendar": ["noleap", "360_day"],
        "start": ["1999-01-01", "0500-01-01"],
        "fluxes.coastal_ice_limit": ["1", "0.5"],
        "Fluxes.Water.Stress": ["bulk", "auto"],
        "fluxes.switched_off": ["precipitation", "[]"],
        "fluxes.ice": ["{}", "{stress: auto}"],
        "ocean.heat_transport": ["false", "true"],
        "atmosphere.step_hours": ["12", "3"],
        "atmosphere.names": ["{}", "{a: b}", "{c: null}"],
    }
    rng = random.Random(0)
    for index in range(20):
        stated = {"coupling": {"order": "overlap"}, "atmosphere": {"names": {"d": "e"}}, "fluxes": None}
        run = create_run(tmp_path / str(index) / "parent", **dict(rng.sample(sorted(stated.items()), 2)))
        overrides = [f"{key}={rng.choice(choices[key])}" for key in rng.sample(sorted(choices), 5)]
        expected = commit_restart(run, DATE, *overrides).get_result_affecting_settings()
        assert commit_restart(run, "2001-03-01").get_result_affecting_settings() == expected, overrides
        assert read_settings(run).get_result_affecting_settings() == expected, overrides
        new, messages = create_branch(run, DATE)
        assert (read_settings(new).get_result_affecting_settings(), messages) == (
            expected | {"start": DATE},
            [],
        ), overrides


def test_settings_that_do_not_affect_results_are_not_inherited(run):
    commit_restart(run, DATE, "health.retries=7", "length=2 years")
    assert (read_settings(run).health.retries, str(read_settings(run).length)) == (2, "1 year")


def test_an_edit_or_a_new_override_is_a_change(run):
    commit_restart(run, DATE, "coupling.order=sequential", "fluxes.coastal_ice_limit=1")
    assert find_changes(run) == {}
    assert find_changes(run, "coupling.order=overlap") == {"coupling.order": ("sequential", "overlap")}
    edit_run_yaml(run, fluxes={"coastal_ice_limit": 0.5}, atmosphere={"model": TOY, "step_hours": 3})
    assert find_changes(run) == {"fluxes.coastal_ice_limit": (1, 0.5), "atmosphere.step_hours": (None, 3)}


def test_a_branch_takes_an_edit_with_a_message_and_an_override_wins(run):
    commit_restart(run, DATE, "coupling.order=sequential", "fluxes.skin=false")
    edit_run_yaml(run, fluxes={"coastal_ice_limit": 0.5})
    new, messages = create_branch(run, DATE, "fluxes.skin=true")
    settings = read_settings(new)
    assert (settings.coupling.order, settings.fluxes.coastal_ice_limit) == ("sequential", 0.5)
    assert settings.fluxes.skin
    assert "fluxes.coastal_ice_limit was 0.1 and is now 0.5" in messages[0]


def test_a_branch_to_another_atmosphere_drops_the_recorded_adapter_keys(run):
    commit_restart(run, DATE, "atmosphere.step_hours=3")
    new, _ = create_branch(run, DATE, "atmosphere.model=demo", ocean_only=True)
    assert read_settings(new).atmosphere.model_dump() == {"model": "demo"}


def test_an_older_restart_supplies_omitted_keys_and_an_ambiguous_branch_is_refused(run):
    commit_restart(run, DATE, "coupling.order=sequential", "fluxes.skin=false")
    downgrade_manifests(run)
    assert find_changes(run) == {"coupling.order": ("sequential", "overlap")}
    with pytest.raises(SetupError, match=r"--set coupling\.order=VALUE"):
        create_branch(run, DATE)
    new, _ = create_branch(run, DATE, "coupling.order=sequential")
    assert not read_settings(new).fluxes.skin


def test_a_restart_from_before_a_key_implies_the_behaviour_of_that_time(run, tmp_path, monkeypatch):
    commit_restart(run, DATE)
    downgrade_manifests(run, "fluxes.skin")
    table = (
        ImpliedSetting("fluxes.skin", False),
        ImpliedSetting("fluxes.relative_wind", False),  # The restart's own value wins.
        ImpliedSetting("atmosphere.step_hours", 12, model=TOY),
        ImpliedSetting("atmosphere.seed", 1, model="ace"),
    )
    monkeypatch.setattr(recorded_settings, "IMPLIED_SETTINGS", table)
    for settings in (read_settings(run), read_settings(create_branch(run, DATE)[0])):
        assert (settings.fluxes.skin, settings.fluxes.relative_wind) == (False, True)
        assert settings.atmosphere.model_extra == {"step_hours": 12}
    assert find_changes(run, "fluxes.skin=true") == {"fluxes.skin": (False, True)}

    newer_run = create_run(tmp_path / "newer")
    commit_restart(newer_run, DATE)
    assert read_settings(newer_run).atmosphere.model_extra == {}


@pytest.mark.parametrize(
    ("ocean", "expected"),
    [
        (NEMO, {"rivers": "climatology", "freshwater_budget": 1}),
        ({"model": "mixed_layer"}, {"rivers": "none"}),
    ],
)
def test_a_restart_from_before_routed_runoff_keeps_its_rivers(tmp_path, ocean, expected):
    old, new = (create_run(tmp_path / name, ocean=ocean) for name in ("old", "new"))
    for each in (old, new):
        commit_restart(each, DATE)
    downgrade_manifests(old, *(f"ocean.{key}" for key in expected))
    for each in (old, create_branch(old, DATE)[0]):
        assert read_settings(each).ocean.model_dump(include=set(expected)) == expected
    assert (read_settings(new).ocean.rivers, find_changes(old), find_changes(new)) == ("auto", {}, {})


def test_the_ocean_directory_is_inherited_and_follows_a_moved_run(tmp_path):
    run = create_run(tmp_path / "parent", ocean=NEMO)
    commit_restart(run, DATE, "ocean.folder=other", "ocean.ranks=4")
    moved = RunDirectory(shutil.move(run.root, tmp_path / "moved"))
    assert (read_settings(moved).ocean.folder, read_settings(moved).ocean.ranks) == (moved.root / "other", 1)
    edit_run_yaml(moved, ocean=NEMO | {"folder": "third"})
    assert (read_settings(moved).ocean.folder, find_changes(moved)) == (moved.root / "third", {})


def test_the_member_that_committed_last_supplies_the_record(tmp_path):
    run = create_run(tmp_path, ocean=NEMO, members=2)
    commit_restart(run, "2001-06-01")
    commit_restart(run, DATE, "ocean.folder=other", member=1)
    assert read_settings(run).ocean.folder.name == "other"


def test_namelist_overrides_are_merged_by_key_and_can_be_withdrawn(tmp_path):
    run = create_run(tmp_path / "parent", ocean=NEMO | {"namelist": {"namsbc_rnf": {"cn_dir": "orca"}}})
    (run.root / "orca").mkdir()
    commit_restart(run, DATE, "ocean.namelist.namlbc.rn_shlat=0")
    commit_restart(run, "2001-03-01", "ocean.namelist.namdom.rn_Dt=2700.")
    expected = {"namsbc_rnf": {"cn_dir": "orca"}, "namlbc": {"rn_shlat": 0}}
    assert read_settings(create_branch(run, DATE)[0]).ocean.namelist == expected
    assert read_settings(run).ocean.namelist == expected | {"namdom": {"rn_dt": 2700}}

    edit_run_yaml(run, ocean=NEMO)
    commit_restart(run, "2001-04-01", "ocean.namelist.namdom.rn_dt=null")
    namelist = read_settings(run).ocean.namelist
    assert {group: values for group, values in namelist.items() if values} == {"namlbc": {"rn_shlat": 0}}
    assert find_changes(run) == {}


def test_a_perturbation_added_to_a_started_run_is_a_change(run):
    commit_restart(run, "2001-02-01")
    assert [str(path) for path in find_changes(run, "perturbations.extra.action=module:Class")] == [
        "perturbations.extra.action"
    ]
