"""A hindcast set as a chain of jobs under a real Slurm."""

import pytest

from tests.coupler.batch.chains import has_state, wait_for_status
from tests.helpers.cli import make_run, run_cli

pytestmark = [
    pytest.mark.heavy,
    pytest.mark.xdist_group("slurm"),
    pytest.mark.usefixtures("slurm_environment"),
]


def test_a_chain_runs_each_forecast_once_and_passes_a_failed_one(tmp_path):
    make_run(
        tmp_path,
        length="6 hours",
        hindcast={"starts": {"first": "2001-01-01", "last": "2001-01-04", "every": "1 day"}},
        max_parallel=1,
        atmosphere={"bad_value": ["2001-01-01", "pressure", "nan"]},
        batch={"time": "20 minutes", "legs_per_job": 2, "worker": {"partition": "gpu", "cpus": 1}},
    )
    run_cli("submit", tmp_path, "--no-check")
    status = wait_for_status(tmp_path, has_state("failed"), timeout=480)
    assert [member["state"] for member in status["members"]] == ["failed", "finished", "finished", "finished"]
    assert "1 of 4 forecasts failed" in status["cause"]
    assert sorted(path.name for path in tmp_path.glob("log/jobs/*")) == ["1", "2"]
    assert (tmp_path / "log/supervisor.jsonl").read_text().count("leg committed") == 3
