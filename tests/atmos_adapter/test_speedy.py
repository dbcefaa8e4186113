"""jcm's SPEEDY, on the real library."""

import numpy as np
import pytest

pytest.importorskip("jcm")

from atmos_adapter.conformance import check_conformance
from tests.atmos_adapter.coupled import run_coupled
from tests.atmos_adapter.runs import build_uniform_surface, load, make_period, run
from tests.coupler.oceans.nemo.conftest import mpi, real  # noqa: F401 (fixtures)
from tests.coupler.oceans.nemo.coupled_runs import run_with
from tests.helpers.cli import load_output

pytestmark = [pytest.mark.heavy, pytest.mark.usefixtures("jax_compilation_cache")]
SECTION = {"model": "speedy", "spin_up_days": 10}
DISTANT_PERIOD = make_period("2400-02-30", 1, "360_day")


@pytest.fixture(scope="module")
def speedy():
    return load(SECTION, DISTANT_PERIOD)


def test_speedy_conforms_and_damps_an_sst_anomaly(speedy):
    report = check_conformance(speedy, DISTANT_PERIOD)
    assert not report.failed, str(report)
    assert "aligned with the wind" in report.passed["stress"]
    assert -80 < report.response["net_heat"] < -10


@pytest.mark.parametrize(("temperature", "ice"), [(250, 0.9), (275.7, 0.5)])
def test_the_surface_radiates_at_the_mean_temperature_of_ice_and_water(speedy, temperature, ice):
    fields = run(
        speedy, make_period("2400-02-30", 0.25, "360_day"), build_uniform_surface(speedy, temperature, ice)
    )[1][0]
    emitted = (fields["longwave_down"] - fields["longwave_net"])[speedy.description.grid.land_fraction == 0]
    np.testing.assert_allclose(emitted, 0.98 * 5.67e-8 * temperature**4, rtol=1e-3)


def test_speedy_runs_coupled_to_the_slab_ocean(tmp_path):
    fields = run_coupled(tmp_path, SECTION | {"spin_up_days": 4}, length="2 days", leg_length="1 day")
    assert fields.tas.shape == (8, 48, 96) and "SPEEDY" in fields.source


def test_speedy_drives_real_nemo_for_thirty_days(real, tmp_path):  # noqa: F811
    ocean = real(tmp_path / "nemo", namrun="nn_write = -1")
    run_with(tmp_path / "run", ocean, length="30 days", atmosphere={"model": "speedy"})
    ocean_output = load_output(tmp_path / "run", "ocean_window")
    assert ocean_output.time.size == 120 and -3 < ocean_output.tos.min() < ocean_output.tos.max() < 35
    assert (
        abs(
            ocean_output.tos[-1].weighted(ocean_output.areacello.fillna(0)).mean()
            - ocean_output.tos[0].weighted(ocean_output.areacello.fillna(0)).mean()
        )
        < 1
    )
    assert abs(load_output(tmp_path / "run", "budget").heat_unexplained).max() < 1e-3
