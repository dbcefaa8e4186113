"""Runs each `seamline` command and each Python example of the docs, among small files of the names that they use."""

import json
import re
import shlex
import textwrap
from pathlib import Path

import numpy as np
import pytest

from nemo_config import read_grid
from tests.coupler.plugins.emulators.systems import make_annual_dataset
from tests.coupler.plugins.index_forecasts import make_index_pair, spread_over_grid
from tests.coupler.plugins.planted_ocean import AMOC, add_time, make_regular_ocean
from tests.coupler.plugins.synthetic_data import make_synthetic_dataset, save_dataset
from tests.helpers.cli import ROOT, TOY, make_run, run_cli
from tests.tripolar import Tripolar, make_gaussian_grid

# Each guide has a test of its own, which installs the plugin first.
GUIDES = ("writing-an-adapter.md", "writing-an-ocean.md", "writing-a-transform.md")
# tests/coupler/oceans/veros runs the commands of "veros.md".
PAGES = {page.name: page for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md"))}


def find_code_blocks(page, language):
    found = re.findall(r"^ *```(\w*)\n(.*?)^ *```", PAGES[page].read_text(), re.DOTALL | re.MULTILINE)
    return [textwrap.dedent(code) for kind, code in found if kind == language]


def find_commands(page):
    lines = [line for code in find_code_blocks(page, "sh") for line in code.splitlines()]
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("seamline ")]


def run_page(page, **given):
    """Return the output of the page's commands, and the namespace that its Python examples leave."""
    printed = [run_cli(*arguments) for arguments in find_commands(page)]
    for code in find_code_blocks(page, "python"):
        exec(code, given)
    return printed, given


@pytest.fixture(autouse=True)
def empty_home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))


def test_every_page_with_examples_is_run_here():
    source = Path(__file__).read_text()
    for page in PAGES:
        assert f'"{page}"' in source or not (find_commands(page) or find_code_blocks(page, "python")), page


def test_fluxes(capsys):
    run_page("fluxes.md")
    shown = re.search(r"print\(.*# (.*)", find_code_blocks("fluxes.md", "python")[0])[1]
    expected = [float(part.split()[0]) for part in shown.split(",")]
    assert [float(word) for word in capsys.readouterr().out.split()] == pytest.approx(expected, rel=5e-3)


def test_emulators():
    for seed, name in enumerate(("r1.nc", "r2.nc", "r3.nc", "my_run/tas.nc")):
        save_dataset(make_annual_dataset(seed=seed), Path(name))
    printed, names = run_page(
        "emulators.md", tas=make_annual_dataset(), other_member=make_annual_dataset(seed=1)
    )
    assert "blend" in printed[0] and "100 members" in printed[2]
    assert names["ensemble"].sizes["time"] == 500


def test_report():
    for seed, name in enumerate(("control/all.nc", "historical/all.nc", "nemo_output/all.nc", "oisst.nc")):
        variables = ["tos", "pr", "time_bnds"]
        save_dataset(make_synthetic_dataset(11, step=20, seed=seed)[variables], Path(name))
    printed, names = run_page("report.md")
    assert all("report/index.html" in text for text in printed)
    assert len(names["index"]) == 11 * 12


def test_ocean_diagnostics():
    save_dataset(add_time(make_regular_ocean(), [1, 1], calendar="noleap"), Path("control/interior.nc"))
    save_dataset(make_synthetic_dataset(3, step=20)[["tos", "time_bnds"]], Path("control/surface.nc"))
    names = run_page("ocean-diagnostics.md")[1]
    assert names["amoc"].value == pytest.approx(AMOC, rel=1e-3)
    assert names["amplitude"].value > 0 and names["bias"].units == "K"


def test_report_experiments():
    for seed, name in enumerate(("control/all.nc", "hosing/all.nc", "abrupt-4xCO2/all.nc", "oisst.nc")):
        data = make_synthetic_dataset(1, step=30, seed=seed, start=1960)
        save_dataset(data[["zos", "time_bnds"]], Path(name))
    run_page("report-experiments.md")
    assert Path("report/control_maps.pdf").exists()


def test_output():
    run_cli("run", make_run(Path("demo").absolute()))
    assert run_page("output.md")[1]["sea"].sizes["time"] == 2


@pytest.mark.heavy
def test_python_api():
    pytest.importorskip("fme")
    names = run_page("python.md")[1]
    assert names["status"].state == "finished"
    assert 15 < names["sst"].item() < 21
    assert Path("report/index.html").is_file()


def test_hindcasts():
    """The toy atmosphere, and two short forecasts."""
    settings = {
        "control": ["start=2001-01-31", "length=1 day"],
        "forecasts": ["hindcast.starts.last=2001-02-01", "length=1 day", "members=2", "max_parallel=1"],
    }
    for arguments in find_commands("hindcasts.md"):
        overrides = [f"atmosphere.model={TOY}", *settings[arguments[1]]] if arguments[0] == "init" else []
        printed = run_cli(*arguments, *(f"--set={override}" for override in overrides))
    assert "2 of 2 forecasts finished" in printed
    exec(*find_code_blocks("hindcasts.md", "python"), names := {})
    assert names["spread"].dims == ("init",) and names["spread"] > 0


def test_verification():
    forecasts, reference = make_index_pair(start_months=[2])
    forecasts = forecasts.isel(init=slice(5), lead=[0], member=slice(2))
    spread_over_grid(forecasts["index"], 10).to_netcdf("forecasts.nc")
    spread_over_grid(reference["index"], 10).to_netcdf("observations.nc")
    printed, names = run_page("verification.md")
    assert "Verification written to verification/index.html" in printed[0]
    assert json.dumps(names["result"].scores) in printed[1]


def test_remapping():
    Tripolar("T", halo=False).build_domain_dataset().to_netcdf("domain_cfg.nc")
    atmosphere, sea = make_gaussian_grid(24), np.ones(read_grid("domain_cfg.nc").wet.sum())
    surface = {"sea_temperature": 280 * sea, "ice_temperature": 260 * sea, "ice_fraction": sea / 2}
    given = {"atmosphere": atmosphere, "rain": np.full(atmosphere.shape, 1e-5), "surface": surface}
    names = run_page("remapping.md", cache_directory=Path(), **given)[1]
    np.testing.assert_allclose(names["air"]["precipitation"], 1e-5, rtol=1e-5)


@pytest.mark.parametrize("page", ["long-runs.md", "monitoring.md"])
def test_commands_on_a_finished_run(tmp_path, page):
    """DIR stands for a run that has a restart of the given date."""
    for number, arguments in enumerate(find_commands(page)):
        date = arguments[arguments.index("--date") + 1] if "--date" in arguments else "2001-01-01"
        directories = {"DIR": tmp_path / date, "NEW": tmp_path / f"branch{number}"}
        if not directories["DIR"].exists():
            eve = f"{int(date[:4]) - 1:04d}-12-31"
            run_cli("run", make_run(directories["DIR"], start=eve, length="1 day", calendar="noleap"))
        run_cli(*(directories.get(word, word) for word in arguments))
        assert (directories["NEW"] / "run.yaml").exists() == ("NEW" in arguments)


@pytest.mark.heavy
@pytest.mark.parametrize("page", ["README.md", "your-own-nemo.md", "clusters.md"])
def test_without_a_nemo_its_commands_say_what_is_missing(page, monkeypatch):
    """tests/coupler/oceans/nemo and tests/coupler/batch run the same commands with OASIS and Slurm."""
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    Path("site.yaml").write_text("".join(find_code_blocks("clusters.md", "yaml")))
    for arguments in find_commands(page):
        works = arguments[0] in ("init", "status") or "--dry-run" in arguments
        printed = run_cli(*(word for word in arguments if word != "--watch"), expect=0 if works else 2)
        assert works or re.search(r"^Error: .*(NEMO|output)", printed, re.DOTALL | re.MULTILINE), printed
