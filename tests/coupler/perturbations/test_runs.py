"""Perturbations in whole runs, and the examples that `init` writes."""

import re

import numpy as np
import pytest

from coupler.rundir.directory import RunDirectory
from coupler.rundir.run_yaml import read_example, read_settings, write_run_yaml
from coupler.transforms.plugin import load_transform_class
from coupler.transforms.preflight import check_transforms
from seamline.errors import SetupError
from seamline.settings import validate_config
from tests.coupler.perturbations.harness import DESCRIPTION, GRID, HOSING, make_dataset
from tests.helpers.cli import ROOT, assert_same_results, load_output, make_run, run_cli
from tests.test_doc_examples import find_code_blocks

OUTPUT = {"frequencies": "window"}
PERTURBATIONS = {
    "hosing": HOSING,
    "pacemaker": {"action": "restore", "file": "../sst.nc", "baseline": "../sst.nc", "region": "nino34"},
    "warm": {
        "action": "add",
        "field": "sea_temperature",
        "value": "2 K",
        "period": ["2001-01-31 06:00", "2001-01-31 18:00"],
    },
}


def write_sst(path, **options):
    make_dataset(
        lambda lon, lat, month: 27 - lat**2 / 300 + month % 5 / 5,
        "sst",
        "degC",
        step=15,
        **{"month_count": 24} | options,
    ).to_netcdf(path)


@pytest.mark.parametrize("order", ["overlap", "sequential"])
def test_legs_and_the_order_of_requests_change_no_bit(tmp_path, order):
    write_sst(tmp_path / "sst.nc")
    keys = {
        "length": "1 day",
        "output": OUTPUT,
        "perturbations": PERTURBATIONS,
        "coupling": {"order": order, "exchange_every": "3 hours"},
    }
    whole = make_run(tmp_path / "whole", **keys)
    blocking = {"model": "tests.coupler.perturbations.harness:BlockingSlab"}
    split = make_run(tmp_path / "split", leg_length="12 hours", ocean=blocking, **keys)
    for run in (whole, split):
        run_cli("run", run)
    assert_same_results(whole, split)

    budget, ocean = load_output(split, "budget"), load_output(split, "ocean_window")
    np.testing.assert_allclose(budget.water_hosing * budget.sea_area, 3e8, rtol=1e-6)
    restoring = (ocean.transform_pacemaker_restoring * ocean.areacello).sum(("y", "x")) / budget.sea_area
    np.testing.assert_allclose(budget.heat_pacemaker, restoring, rtol=1e-4)
    assert abs(budget.heat_unexplained).max() < 1e-4 and budget.heat_pacemaker.all()
    np.testing.assert_allclose(ocean.transform_warm_sea_temperature.mean(("y", "x")), [0, 2, 2, 0], atol=1e-3)
    # The toy's air temperature takes 0.4 of a change in the surface temperature at once.
    tas = load_output(split, "atmosphere_window").tas[:, 5:7, 10:18].mean(("lat", "lon"))
    assert tas[1] - tas[0] == pytest.approx(0.8, abs=0.3) and tas[3] < tas[2]


def test_a_branch_keeps_its_parents_weather_and_files(tmp_path):
    zero = {"action": "add", "field": "heat", "value": 0, "region": "mask.nc", "compensate": "southern"}
    parent = make_run(
        tmp_path / "parent",
        length="1 day",
        leg_length="12 hours",
        output=OUTPUT,
        perturbations={"zero": zero},
    )
    make_dataset(lambda lon, lat, _: lat > 0, "mask", "1").to_netcdf(parent / "mask.nc")
    run_cli("run", parent)
    added = (
        "perturbations.warm={action: add, field: sea_temperature, value: 2 K, period: {start: 2001-02-01}}"
    )
    run_cli(
        "branch",
        parent,
        tmp_path / "branch",
        "--date=2001-01-31 12:00",
        "--set=length=18 hours",
        "--set",
        added,
    )
    run_cli("run", tmp_path / "branch")
    for kind in ("atmosphere_window", "ocean_window"):
        expected, actual = load_output(parent, kind), load_output(tmp_path / "branch", kind)
        for name in (
            name for name in expected.data_vars if "time" in expected[name].dims and name != "time_bnds"
        ):
            assert actual[name][:2].values.tobytes() == expected[name][2:].values.tobytes(), name
    assert actual.transform_warm_sea_temperature[2].mean() == pytest.approx(2, abs=1e-3)


def check_example(path, name):
    if not path.exists():
        write_run_yaml(RunDirectory(path), read_example(name))
    settings = read_settings(RunDirectory(path))
    return "\n".join(check_transforms(settings, GRID, DESCRIPTION, path / "run.yaml"))


def test_the_hosing_example_prints_what_the_manual_shows(tmp_path):
    printed = check_example(tmp_path / "hosing", "hosing")
    assert "0.3 Sv" in printed and printed in (ROOT / "docs" / "perturbations.md").read_text()


def test_the_pacemaker_example_names_both_inputs_and_then_passes(tmp_path):
    with pytest.raises(SetupError) as caught:
        check_example(tmp_path / "run", "pacemaker")
    assert re.search(
        r"(?s)sst.nc does not exist.*sea surface temperature in K or degC.*control does not",
        str(caught.value),
    )
    write_sst(tmp_path / "run" / "sst.nc", month_count=29 * 12, start="1982-01-01")
    write_sst(tmp_path / "control")
    assert "toward an SST anomaly" in check_example(tmp_path / "run", "pacemaker")


def test_the_flux_adjustment_example_names_its_input_and_then_passes(tmp_path):
    with pytest.raises(SetupError, match=r"sst\.nc does not exist"):
        check_example(tmp_path / "run", "flux_adjustment")
    write_sst(tmp_path / "run" / "sst.nc")
    assert "monthly climatology" in check_example(tmp_path / "run", "flux_adjustment")


def test_the_manuals_sections_are_valid(tmp_path):
    blocks = find_code_blocks("perturbations.md", "yaml")
    assert len(blocks) > 3
    for number, block in enumerate(blocks):
        (run := tmp_path / str(number)).mkdir()
        (run / "run.yaml").write_text(
            "start: 2001-01-01\nlength: 1 year\natmosphere: {model: demo}\nocean: {model: mixed_layer}\n"
            + block
        )
        for name, section in read_settings(RunDirectory(run)).perturbations.items():
            settings_class = load_transform_class(name, section.action).Settings
            assert validate_config(settings_class, section.model_extra, run / "run.yaml").field
