"""The example of docs/writing-an-adapter.md, installed as a package of its own."""

import re
import shlex
import subprocess
import sys

import pytest

from tests.helpers.cli import ROOT, load_output, run_cli

BLOCKS = re.findall(r"```\w+\n(.*?)```", (ROOT / "docs/writing-an-adapter.md").read_text(), re.DOTALL)


@pytest.mark.heavy  # pip builds it with the setuptools that torch brings
def test_the_guides_adapter_is_short_installs_conforms_and_runs(tmp_path):
    adapter, project, commands, example_test = BLOCKS
    assert len(adapter.splitlines()) <= 50
    source, site, run = tmp_path / "source", tmp_path / "site", tmp_path / "windy"
    source.mkdir()
    (source / "breeze.py").write_text(adapter)
    (source / "pyproject.toml").write_text(project)
    pip = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-index",
        "--no-build-isolation",
        "--target",
        site,
        source,
    ]
    subprocess.run(pip, check=True)

    environment = {"PYTHONPATH": f"{site}:{ROOT}"}
    assert re.search(r"breeze +breeze:Breeze +ready", run_cli("adapters", environment=environment))
    command_outputs = [
        run_cli(
            *shlex.split(line.replace("windy", str(run)))[1:],
            "--set",
            "length=3 days",
            environment=environment,
        )
        for line in commands.splitlines()
    ]
    assert "FAILED" not in command_outputs[1] and re.search(
        r"net heat flux in Nino 3 +-\d", command_outputs[1]
    )
    assert load_output(run, "atmosphere_monthly").uas.min() == pytest.approx(-7, abs=0.15)
    subprocess.run([sys.executable, "-c", f"{example_test}\ntest_breeze()"], env=environment, check=True)
