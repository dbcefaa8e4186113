"""The paths in a branch's `run.yaml`, and its directory."""

from coupler.rundir.run_yaml import read_settings
from tests.coupler.rundir.stored_runs import commit_restart, create_branch, create_run

DATE = "2001-02-01"


def test_only_values_declared_as_paths_become_absolute(tmp_path):
    run = create_run(
        tmp_path / "parent",
        atmosphere={
            "call_log": "not_written_yet",
            "crash_at": "log",
            "fill_in": {"paths": "era5/*.nc", "also": ["log"]},
        },
        ocean={"model": "nemo", "folder": "orca", "xios_files": "report", "grid": "~/grid.nc"},
        batch={"worker": {"environment": {"LEVEL": "log"}, "source": ["env.sh", "/etc/profile"]}},
    )
    for name in ("log", "report"):
        (run.root / name).mkdir()
    parent = commit_restart(run, DATE, "ocean.executable=bin/nemo")
    settings = read_settings(create_branch(run, DATE)[0])
    assert (settings.ocean, settings.batch) == (parent.ocean, parent.batch)
    assert settings.atmosphere.model_extra == {
        "call_log": str(run.root / "not_written_yet"),
        "crash_at": "log",
        "fill_in": {"paths": str(run.root / "era5/*.nc"), "also": ["log"]},
    }


def test_without_the_adapter_existing_files_become_absolute_with_a_message(tmp_path):
    atmosphere = {"model": "absent_module:Model", "weights": "w.pt", "mode": "fast", "data": "hf://a/b/c"}
    run = create_run(tmp_path / "parent", atmosphere=atmosphere)
    (run.root / "w.pt").touch()
    commit_restart(run, DATE)
    new, messages = create_branch(run, DATE)
    assert read_settings(new).atmosphere.model_dump() == atmosphere | {"weights": str(run.root / "w.pt")}
    assert [message.split()[0] for message in messages] == ["atmosphere.weights"]


def test_a_branch_fills_the_empty_directory_behind_a_symlink(tmp_path):
    run, target = create_run(tmp_path / "parent"), tmp_path / "scratch" / "empty"
    target.mkdir(parents=True)
    (tmp_path / "link").symlink_to(target)
    commit_restart(run, DATE)
    new, _ = create_branch(run, DATE, name="link")
    assert new.root.is_symlink() and (target / "restart/m00" / DATE).is_dir()


def test_an_ocean_only_branch_limits_the_spin_up_and_keeps_pinned_revisions(tmp_path):
    run = create_run(tmp_path / "parent", atmosphere={"to_start": "spin_up"})
    (run.state / "hub_revisions").mkdir()
    (run.state / "hub_revisions" / "owner--name@main").write_text("abc")
    commit_restart(run, DATE)
    new, _ = create_branch(run, DATE, ocean_only=True)
    assert read_settings(new).atmosphere.model_extra["max_spin_up_years"] == 1
    assert (new.state / "hub_revisions" / "owner--name@main").read_text() == "abc"
