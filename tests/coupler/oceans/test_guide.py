"""The example in docs/writing-an-ocean.md, installed as a separate package."""

import re
import shlex
import subprocess
import sys

import numpy as np
import pytest

from tests.helpers.cli import ROOT, TOY, assert_same_results, load_output, run_cli

CODE_BLOCKS = re.findall(r"```\w+\n(.*?)```", (ROOT / "docs/writing-an-ocean.md").read_text(), re.DOTALL)


@pytest.mark.heavy  # pip builds it with the setuptools that torch installs
@pytest.mark.filterwarnings("ignore:numpy.ndarray size changed")  # from the import of netCDF4
def test_example_ocean_installs_restarts_exactly_and_conserves_heat(tmp_path):
    module, project, commands = CODE_BLOCKS
    assert len(module.splitlines()) <= 60
    source, site = tmp_path / "source", tmp_path / "site"
    source.mkdir()
    (source / "basin.py").write_text(module)
    (source / "pyproject.toml").write_text(project)
    pip = [sys.executable, "-m", "pip", "install", "--no-index", "--no-build-isolation"]
    subprocess.run([*pip, "--target", site, source], check=True)

    def run_command(line, run_directory, *overrides):
        arguments = [run_directory if item == "pacific" else item for item in shlex.split(line)[1:]]
        options = [f"--set={override}" for override in overrides]
        return run_cli(*arguments, *options, environment={"PYTHONPATH": f"{site}:{ROOT}"})

    init, check, run = commands.splitlines()
    single, split = tmp_path / "single", tmp_path / "split"
    for run_directory, leg_length in ((single, "2 days"), (split, "1 day")):
        overrides = (f"atmosphere.model={TOY}", "length=2 days", f"leg_length={leg_length}")
        run_command(init, run_directory, *overrides)
    assert "Ocean: Pacific basin" in run_command(check, split)
    for run_directory in (single, split):
        run_command(run, run_directory)
    assert_same_results(single, split)

    before, after = map(np.load, sorted(split.glob("restart/m00/*/ocean/sst.npy")))
    area = load_output(split, "ocean_monthly").areacello.values
    heat_gain = 4.1e6 * 30 * np.average(after - before, weights=area[np.isfinite(area)]) / 86400
    compute_second_day_budget = load_output(split, "budget").heat_sent.values.reshape(2, -1)[1]
    assert abs(heat_gain) > 1
    assert heat_gain == pytest.approx(compute_second_day_budget.mean(), abs=1e-3)
