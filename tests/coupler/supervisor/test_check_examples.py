"""The examples that `init` writes for NEMO."""

import pytest

from coupler.rundir.directory import RunDirectory
from coupler.rundir.run_yaml import read_example, read_settings, write_run_yaml


def init_example(path, name):
    write_run_yaml(RunDirectory(path), read_example(name))
    return read_settings(RunDirectory(path))


def test_the_papers_two_experiments_differ_only_in_their_forcing(tmp_path):
    control, historical = (init_example(tmp_path / name, name) for name in ("control", "historical"))
    assert (control.period.start.year, control.period.end.year, control.members) == (1951, 2021, 3)
    one, other = control.get_result_affecting_settings(), historical.get_result_affecting_settings()
    assert one["atmosphere"].pop("repeat_year") == 1951
    assert one == other and one["atmosphere"]["member_lag_days"] == 1


@pytest.mark.heavy
@pytest.mark.parametrize("name", ["control", "historical"])
def test_the_adapter_takes_their_keys(tmp_path, name):
    from atmos_adapter.ace.settings import AceSettings

    keys = init_example(tmp_path, name).atmosphere.model_dump(exclude={"model"})
    assert AceSettings(**keys).to_start == "spin_up"


def test_the_first_months_example_takes_the_adjacent_directory(tmp_path):
    assert init_example(tmp_path, "nemo").ocean.folder == tmp_path / "nemo"
