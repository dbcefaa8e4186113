"""A changed NEMO configuration through the command line, on real OASIS with the program that replays NEMO."""

import pytest

from coupler.rundir.directory import RunDirectory
from coupler.rundir.restarts import read_latest_manifest
from tests.coupler.oceans.nemo.coupled_runs import run_with
from tests.helpers.cli import run_cli

pytestmark = pytest.mark.heavy

KEY = "namelist namlbc.rn_shlat"


def test_namelist_change_needs_acceptance_except_in_a_branch_that_sets_it(replayed, tmp_path):
    run, branch = tmp_path / "run", tmp_path / "branch"
    run_with(run, replayed(tmp_path / "nemo"), length="6 hours")
    override = ["--set", "ocean.namelist.namlbc.rn_shlat=0.5"]
    extension = ["--set", "length=12 hours"]
    for command in ("check", "run"):
        assert KEY in run_cli(command, run, *extension, *override, expect=2)

    run_cli("branch", run, branch, "--date", "2001-03-21 06:00", *override)
    run_cli("run", branch)
    assert KEY in run_cli("run", run, *extension, *override, "--accept-ocean-changes")
    for directory in (run, branch):
        (acceptance,) = read_latest_manifest(RunDirectory(directory))["accepted_ocean_changes"]
        assert list(acceptance["changes"]) == [KEY] and acceptance["changes"][KEY][1] == 0.5

    with (tmp_path / "nemo" / "nemo").open("a") as executable:
        executable.write("# rebuilt\n")
    printed = run_cli("run", run, "--set", "length=1 day", expect=2)
    assert "executable" in printed and KEY not in printed  # The override was inherited.
