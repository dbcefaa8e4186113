import importlib.util
import subprocess
import sys

import pytest

from tests.helpers.cli import ROOT


@pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="needs triton, a nanobind extension")
def test_an_error_is_not_followed_by_leak_reports(tmp_path):
    script = "import triton; from coupler.cli import main; main()"
    command = [sys.executable, "-c", script, "status", tmp_path]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert result.returncode == 2
    assert len(result.stderr.splitlines()) == 1, result.stderr
