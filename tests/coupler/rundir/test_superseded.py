"""Output of a finished leg is never overwritten."""

from tests.coupler.rundir.stored_runs import commit_restart, create_run


def test_a_file_that_a_later_leg_replaces_is_kept_with_a_message(tmp_path, capsys):
    run, name = create_run(tmp_path), "ocean_monthly_2001-01-01.nc"
    commit_restart(run, "2001-01-10", output={name: "nine days"})
    commit_restart(run, "2001-02-01", output={name: "January"})
    (kept,) = run.superseded.glob(f"*/{name}")
    assert (kept.read_text(), (run.get_output_directory(0) / name).read_text()) == ("nine days", "January")
    assert f"Moving {name} to {kept.parent}" in capsys.readouterr().err
