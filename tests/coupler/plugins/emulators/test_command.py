import json
import subprocess
import sys

import pytest
import xarray as xr
from typer.testing import CliRunner

from coupler.plugins.emulators.command import app
from seamline.errors import SetupError
from tests.coupler.plugins.emulators.systems import expand_to_monthly, make_annual_dataset
from tests.helpers.cli import ROOT, run_cli


def run_emulate(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed in range(3):
        make_annual_dataset(40, seed).to_netcdf(f"r{seed}.nc")


def test_run_directory_is_fitted_and_forecast(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for member in range(2):
        (directory := tmp_path / f"output/m0{member}").mkdir(parents=True)
        months = expand_to_monthly(make_annual_dataset(21, member))[:-6]
        for leg in (months[:120], months[120:]):
            leg.to_netcdf(directory / f"atmosphere_monthly_{leg.time.dt.year[0].item()}-01-01.nc")
    output = run_cli("emulate", "fit", tmp_path, "-o", tmp_path / "emulator.nc")
    assert "Note: Partial years of m01 are excluded: 1921." in output
    assert "blend, fitted to annual tas of the years 1901 to 1920" in output
    run_emulate("fit", ".", "-o", "emulator.nc")  # as after an extension of the run
    assert "1921 to 1923" in run_emulate("forecast", "emulator.nc", "--years", 3, "--members", 5).output
    assert xr.load_dataset("forecast.nc").tas.shape == (5, 3, 9, 12)


def test_score_ranks_models_as_a_table_and_as_json(files):
    arguments = ["score", "--train", "r0.nc", "r1.nc", "--test", "r2.nc", "--models", "persistence, LIM"]
    scores = json.loads(run_emulate(*arguments, "--json").stdout)
    assert list(scores) == ["lim", "persistence"]
    low, high = scores["lim"]["regions"]["globe"]["r_interval"]
    assert 0.4 < low < scores["lim"]["mean_local_r"] < high
    rows = [line.split()[:2] for line in run_emulate(*arguments).stdout.splitlines()[2:-1]]
    assert rows == [[name, f"{score['mean_local_r']:.3f}"] for name, score in scores.items()]
    repeated = run_emulate("score", "--train=r0.nc", "--train", *arguments[3:], "--json")
    assert json.loads(repeated.stdout) == scores


def test_trend_is_reported_and_detrending_removes_it(files):
    for seed in range(2):
        tas = make_annual_dataset(80, seed)
        (tas + 0.15 * (tas.time.dt.year - 1940)).rename("tas").assign_attrs(units="K").to_netcdf(
            f"r{seed}.nc"
        )
    arguments = ["score", "--train", "r0.nc", "--test", "r1.nc", "--models", "persistence"]
    output = run_emulate(*arguments).stdout
    assert "Without trend" in output and "A trend in the test years" in output
    assert json.loads(run_emulate(*arguments, "--json").stdout)["persistence"]["trend_matters"]
    assert "trend" not in run_emulate(*arguments, "--detrend", 1).stdout


def test_page_shows_available_analyses_and_escapes_names(files, tmp_path):
    expand_to_monthly(make_annual_dataset(32)).to_netcdf("<script>.nc")
    run_emulate("score", "--train", "<script>.nc", "--models", "lim", "--page", "page.html")
    page = (tmp_path / "page.html").read_text()
    assert page.count("data:image/png") == 13
    assert "Alpha is" in page and "running error needs 33 consecutive test years" in page
    assert "<script>" not in page and "&lt;script&gt;" in page


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit r0.nc -o r1.nc", "r1.nc exists"),
        ("forecast emulator.nc -o r1.nc", "r1.nc exists"),
        ("score --train r0.nc --page r1.nc", "r1.nc exists"),
        ("fit r0.nc -o absent/emulator.nc", "Cannot write into absent"),
        ("fit absent.nc", "Cannot open"),
        ("forecast r0.nc", "not an emulator"),
        ("score --train r0.nc --models lin", "no model 'lin'"),
        ("score --train r0.nc --test r1.nc --models ,", "no model to score"),
        ("fit r0.nc --model ae_mme", "--pretrain"),
    ],
)
def test_invalid_commands_fail_without_modifying_files(files, tmp_path, arguments, message):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(SetupError, match=message):
        run_emulate(*arguments.split())
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_heavy_packages_load_only_when_needed(files):
    script = """
import sys
from coupler.plugins.emulators.command import app
assert "numpy" not in sys.modules
app(["score", "--train", "r0.nc"], standalone_mode=False)
assert not {"torch", "sklearn", "numba", "matplotlib"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True, env={"PYTHONPATH": str(ROOT)})
