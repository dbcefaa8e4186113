"""Two starts on real NEMO, if SEAMLINE_NEMO names it: see docs/nemo.md."""

import numpy as np
import pytest

import seamline
from tests.coupler.oceans.nemo.coupled_runs import run_with

pytestmark = pytest.mark.heavy
STARTS = ["2001-03-21T0600", "2001-03-21T1200"]


@pytest.fixture(scope="module")
def ocean(real, tmp_path_factory):
    return real(tmp_path_factory.mktemp("nemo"), namrun="nn_write = -1")


@pytest.fixture(scope="module")
def control(ocean, tmp_path_factory):
    path = tmp_path_factory.mktemp("control")
    run_with(path, ocean, length="18 hours", leg_length="6 hours")
    return path


def test_forecasts_continue_the_restarts_of_a_control(ocean, control, tmp_path):
    hindcast = {"starts": STARTS, "from_run": control}
    run_with(tmp_path, ocean, length="12 hours", hindcast=hindcast, max_parallel=1)
    sst = seamline.open_output(tmp_path, "ocean").tos[:, :, 0].values
    truth = seamline.open_output(control, "ocean").tos[0].values
    np.testing.assert_array_equal(sst[:, 0], truth[1:])
    assert 0 < np.nanstd(sst[0, 1] - truth[2]) < 0.05 * np.nanstd(truth[1] - truth[2])


def test_forecasts_start_from_nemos_own_files_named_by_date(ocean, control, tmp_path):
    for start, label in zip(STARTS, ("2001032106", "2001032112"), strict=True):
        for path in (control / "restart/m00" / start / "ocean").glob("restart*.nc"):
            (tmp_path / f"ORCA2_{label}_{path.name}").symlink_to(path)
    hindcast = {"starts": STARTS, "ocean_restarts": "../ORCA2_%Y%m%d%H_*"}
    run_with(tmp_path / "set", ocean, length="6 hours", hindcast=hindcast, max_parallel=1)
    sst = seamline.open_output(tmp_path / "set", "ocean").tos[:, 0, 0].values
    truth = seamline.open_output(control, "ocean").tos[0].values
    errors = np.nanstd(sst[:, None] - truth, axis=(2, 3))
    assert errors.argmin(axis=1).tolist() == [1, 2]
