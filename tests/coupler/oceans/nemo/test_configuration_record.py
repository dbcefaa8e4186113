"""`ocean.namelist`, and the record of the configuration that each restart keeps."""

import hashlib
import json
import os
import shutil
from dataclasses import replace

import f90nml
import pytest
from pydantic import ValidationError

from coupler.oceans.nemo.settings import NemoSettings
from nemo_config import record as record_module
from nemo_config.namelists import Namelists
from seamline.errors import SetupError
from tests.coupler.oceans.nemo.coupled_runs import run_with
from tests.coupler.oceans.nemo.directories import (
    COUPLED,
    make_nemo_directory,
    prepare_leg,
    read_tree,
    write_input,
    write_restarts,
)
from tests.coupler.oceans.nemo.scripted_router import make_leg
from tests.helpers.cli import run_cli
from tests.nemo_config.configurations import write_global_configuration

GROUPS = {"namlbc": "rn_shlat = 2.", "namberg": "rn_test_box = 1., 2., 3., 4.", "namctl": "ln_timing = F"}
GROUPS |= {"namsbc_ssr": "nn_sssr = 2"}


@pytest.fixture
def directory(tmp_path):
    directory = write_global_configuration(tmp_path / "nemo", **GROUPS)
    for year in (2000, 2001):
        write_input(directory / f"salinity_y{year}.nc", str(year))
    write_input(directory / "hard_coded.nc", "first version")
    return directory


def build_record(directory, previous=None, constants="", **settings):
    ocean = make_nemo_directory(directory, f"{COUPLED} hard_coded{constants}", restoring=True, **settings)
    return json.loads(json.dumps(ocean.record_configuration(previous or {})))


def list_changed_keys(old, new):
    return sorted(key for key in old | new if not key.startswith("_") and old.get(key) != new.get(key))


def replace_text(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_overrides_reach_the_leg_and_not_the_user_directory(directory, tmp_path):
    namelist = {
        "NAMLBC": {"RN_Shlat": 0},
        "namsbc": {"nn_fsbc": "4"},
        "namthd": {"rn_kappa_i": "1.5d0"},
        "namdom": {"ln_meshmask": ".TRUE.", "rn_Dt": 2700},
        "namrun": {"cn_exp": "it's"},
        "namberg": {"rn_test_box": [None, 20], "rn_test_box(4)": 40},
        "namtsd": {"sn_tem": {"CLVAR": "true"}, "sn_sal%clvar": "0012, x = 1 /"},
    }
    with (directory / "namelist_ice_ref").open("a") as file:
        file.write("&namthd rn_kappa_i = 1. /\n")
    ocean = make_nemo_directory(directory, namelist=namelist)
    expected_tree = read_tree(directory)
    work = prepare_leg(ocean, make_leg(tmp_path / "work", 0, 4)).work
    written = Namelists(work)
    assert [written[key] for key in ("namlbc.rn_shlat", "namdom.ln_meshmask", "namrun.cn_exp")] == [
        0,
        True,
        "it's",
    ]
    assert written["namberg.rn_test_box"] == [1, 20, 3, 40]
    assert written["namtsd.sn_tem"][:3:2] == ["init_ts", "true"]
    assert written["namtsd.sn_sal"][2] == "0012, x = 1 /"
    assert written["namrun.nn_itend"] == 32
    assert f90nml.read(work / "namelist_ice_cfg")["namthd"]["rn_kappa_i"] == 1.5
    assert read_tree(directory) == expected_tree


@pytest.mark.parametrize(
    ("namelist", "message"),
    [
        ({"namlbx": {"rn_other": 0}}, "no group &namlbx.*Did you mean 'namlbc'"),
        ({"namlbc": {"rn_slat": 0}}, "no rn_slat in &namlbc.*Did you mean 'rn_shlat'"),
        ({"namdom": {"rn_shlat": 0}}, "rn_shlat is in &namlbc"),
        ({"namrun": {"nn_itend": 5}}, "namrun.nn_itend is set by Seamline.*set length in run.yaml"),
        ({"namsbc": {"NN_FWB": 0}}, "set ocean.freshwater_budget"),
        ({"namsbc": {"nn_flxdist": 0}}, "nn_flxdist is set by Seamline"),
        ({"namsbc_cpl": {"sn_rcv_rnf%cldes": "coupled"}}, "sn_rcv_rnf is set by Seamline"),
        ({"namdom": {"rn_dt": "short"}}, "rn_dt.*takes a number"),
        ({"namrun": {"cn_exp": 12}}, "cn_exp.*text"),
    ],
)
def test_invalid_override_is_rejected_with_the_fix(directory, namelist, message):
    with pytest.raises(SetupError, match=message):
        build_record(directory, namelist=namelist)


def test_name_given_in_two_cases_is_rejected_and_null_removes_an_override():
    with pytest.raises(ValidationError, match="'rn_dt' is given twice"):
        NemoSettings(folder=".", namelist={"namdom": {"rn_Dt": 1, "rn_dt": 2}})
    assert NemoSettings(folder=".", namelist={"NAMDOM": {"rn_dt": None}}).namelist == {"namdom": {}}


def test_record_has_readable_keys_and_sha256_fingerprints(directory):
    record = build_record(directory)
    assert record["namelist namlbc.rn_shlat"] == 2
    for key, name in {"executable": "nemo", "input rivers.nc": "rivers.nc"}.items():
        assert record[key] == f"sha256:{hashlib.sha256((directory / name).read_bytes()).hexdigest()[:16]}"


def test_override_and_an_edit_give_the_same_record(directory):
    old = build_record(directory)
    overridden = build_record(directory, old, namelist={"namlbc": {"rn_shlat": 0}})
    assert list_changed_keys(old, overridden) == ["namelist namlbc.rn_shlat"]
    replace_text(directory / "namelist_cfg", "rn_shlat = 2.", "RN_SHLAT=0.e0 ! free slip")
    assert list_changed_keys(overridden, build_record(directory, old)) == []


@pytest.mark.parametrize(
    ("name", "expected_key"),
    [
        ("rivers.nc", "input rivers.nc"),
        ("salinity_y2001.nc", "input salinity_*.nc"),
        ("hard_coded.nc", "input (other files)"),
    ],
)
def test_new_content_is_a_change_even_with_the_same_size_and_mtime(directory, name, expected_key):
    old, status = build_record(directory), (directory / name).stat()
    (directory / name).write_bytes(b"x" * status.st_size)
    os.utime(directory / name, ns=(status.st_atime_ns, status.st_mtime_ns))
    new = build_record(directory, old)
    assert list_changed_keys(old, new) == [expected_key] and name in expected_key + new[expected_key]
    assert list_changed_keys(new, build_record(directory, new)) == []


def test_rebuilt_executable_is_a_change(directory):
    old = build_record(directory)
    assert list_changed_keys(old, build_record(directory, old, constants=" rebuilt")) == ["executable"]


def test_record_ignores_changes_that_cannot_affect_results(directory, tmp_path):
    old = build_record(directory)
    moved = shutil.copytree(directory, tmp_path / "moved", copy_function=shutil.copyfile)
    write_input(moved / "salinity_y2002.nc", "2002")
    (moved / "salinity_y2000.nc").unlink()
    (moved / "init_ts.nc").unlink()
    write_input(moved / "ocean.output", "another run")
    (moved / "forcing").mkdir()
    (moved / "rivers.nc").rename(moved / "forcing/rivers.nc")
    namelist = {"namrun": {"nn_write": 4, "cn_exp": "B", "ln_rstart": True}, "namctl": {"ln_timing": True}}
    namelist |= {"namsbc_rnf": {"cn_dir": "forcing/"}, "namtsd": {"sn_tem%clname": "other"}}
    new = build_record(moved, old, namelist=namelist, ranks=4)
    assert list_changed_keys(old, new) == []
    write_input(moved / "salinity_y2002.nc", "revised")
    assert list_changed_keys(new, build_record(moved, new, namelist=namelist)) == ["input salinity_*.nc"]


def test_unchanged_files_are_not_read_again(directory, monkeypatch):
    ocean = make_nemo_directory(directory, restoring=True)
    old = json.loads(json.dumps(ocean.record_configuration({})))
    monkeypatch.setattr(record_module, "_hash_file", lambda path, _: pytest.fail(f"read {path}"))
    assert ocean.record_configuration(old) == old


@pytest.mark.parametrize(
    ("previous_step", "seconds", "nn_fsbc", "expected_steps"),
    [(16, 2700, 2, (17, 48)), (48, 5400, 2, (49, 64)), (18, 1800, 4, (21, 68))],
)
def test_time_step_may_change_for_a_leg(directory, tmp_path, previous_step, seconds, nn_fsbc, expected_steps):
    namelist = {"namdom": {"rn_Dt": seconds}, "namsbc": {"nn_fsbc": nn_fsbc}}
    old = build_record(directory)
    new = build_record(directory, old, namelist=namelist)
    assert list_changed_keys(old, new) == [] and new["_namelist namdom.rn_dt"] == seconds
    leg = replace(
        make_leg(tmp_path / "work", 0, 4), previous=write_restarts(tmp_path / "restart", previous_step)
    )
    written = Namelists(prepare_leg(make_nemo_directory(directory, namelist=namelist), leg).work)
    first, last, restart = (written[f"namrun.{name}"] for name in ("nn_it000", "nn_itend", "nn_stock"))
    assert (first, last) == expected_steps and restart == last
    assert f"LAG=+{seconds}" in (leg.work / "namcouple").read_text()


@pytest.mark.heavy
def test_run_stops_at_a_changed_namelist_and_continues_with_another_time_step(replayed, tmp_path):
    run, ocean = tmp_path / "run", replayed(tmp_path / "nemo", namlbc="rn_shlat = 2.")
    run_with(run, ocean, length="6 hours")
    longer = ["--set", "length=12 hours", "--set", "ocean.namelist.namdom.rn_Dt=2700"]
    changed = [*longer, "--set", "ocean.namelist.namlbc.rn_shlat=0"]
    printed = run_cli("run", run, *changed, expect=2, timeout=600)
    assert "namlbc.rn_shlat" in printed and "--accept-ocean-changes" in printed
    run_cli("run", run, *changed, "--accept-ocean-changes", timeout=600)
    written = f90nml.read(run / "output/m00/nemo_2001-03-21T0600_namelist_cfg")
    assert written["namlbc"]["rn_shlat"] == 0
    assert (written["namrun"]["nn_it000"], written["namrun"]["nn_itend"]) == (5, 12)
