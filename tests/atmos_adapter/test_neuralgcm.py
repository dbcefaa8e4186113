"""NeuralGCM, on the real library and the test checkpoint in its package."""

import argparse
import pickle

import numpy as np
import pytest

pytest.importorskip("neuralgcm")

import jax

from atmos_adapter.conformance import check_conformance
from atmos_adapter.forecasts import require_forecast
from atmos_adapter.neuralgcm import interpolate_to_surface, read_checkpoint
from atmos_adapter.registry import require_start
from seamline.errors import SetupError
from tests.atmos_adapter.coupled import run_coupled
from tests.atmos_adapter.reanalysis import write_fill_in_file
from tests.atmos_adapter.runs import load, make_period

pytestmark = [
    pytest.mark.heavy,
    pytest.mark.usefixtures("jax_compilation_cache"),
    pytest.mark.filterwarnings("ignore:datetime.datetime.utcfromtimestamp:DeprecationWarning"),  # in dinosaur
]
REDATED = {"model": "neuralgcm", "initial_time": "1959-01-02"}


def test_neuralgcm_conforms_with_radiation_and_precipitation_filled_in(tmp_path):
    period = make_period("2300-01-02", 0.75, "noleap")
    report = check_conformance(
        load(REDATED | {"fill_in": write_fill_in_file(tmp_path)}, period), period, measure_response=False
    )
    print(report)
    assert not report.failed, str(report)
    assert "raises air_temperature" in report.passed["feedback"]
    assert "no feedback: shortwave_down, longwave_down, precipitation" in report.description.notes[-1]


def test_a_reseeded_state_can_be_restored_and_a_later_initial_state_is_refused(tmp_path):
    period = make_period("1959-01-01", 0.25)
    atmosphere = load(REDATED | {"fill_in": write_fill_in_file(tmp_path)}, period)
    state = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), atmosphere._state_template)
    atmosphere.save(atmosphere.reseed(state, 7), tmp_path)
    np.testing.assert_array_equal(atmosphere.restore(tmp_path).randomness.prng_key, jax.random.PRNGKey(7))
    with pytest.raises(SetupError, match="later than the forecast's start"):
        require_forecast(atmosphere, period.start, 1)


def test_neuralgcm_runs_coupled_to_the_slab_ocean(tmp_path):
    section = REDATED | {"fill_in": write_fill_in_file(tmp_path)}
    fields = run_coupled(tmp_path, section, start="2001-01-02", length="12 hours")
    assert (
        fields.tas.shape == (2, 64, 128)
        and 295 < fields.tas.sel(lat=0, lon=180, method="nearest").mean() < 303
    )


def test_neuralgcm_is_refused_without_fill_in_or_without_a_state_at_the_start(tmp_path):
    with pytest.raises(SetupError, match=r"shortwave_down, longwave_down, precipitation.*fill_in"):
        load(REDATED, make_period())
    atmosphere = load({"model": "neuralgcm", "fill_in": write_fill_in_file(tmp_path)}, make_period())
    with pytest.raises(SetupError, match=r"no states at 2001-01-01.*holds: 1959-01-02"):
        require_start(atmosphere, make_period().start)


def test_a_checkpoint_with_other_objects_than_arrays_is_refused(tmp_path):
    (tmp_path / "model.pkl").write_bytes(pickle.dumps({"params": argparse.Namespace()}))
    with pytest.raises(SetupError, match=r"argparse\.Namespace, which could run code"):
        read_checkpoint(tmp_path / "model.pkl")


def test_surface_interpolation_reproduces_the_standard_atmosphere():
    levels, orography = (
        np.array([500.0, 550, 600, 850, 875, 900, 975, 1000]),
        np.array([[0.0, 200, 1000, 4500]]),
    )
    heights = np.broadcast_to(44330.8 * (1 - (levels[:, None, None] / 1013.25) ** 0.190263), (8, 1, 4))
    columns = dict.fromkeys(
        ["u_component_of_wind", "v_component_of_wind", "specific_humidity"], 1e-6 * heights
    )
    fields = interpolate_to_surface(
        columns | {"geopotential": 9.81 * heights, "temperature": 288.15 - 0.0065 * heights},
        levels,
        orography,
    )
    np.testing.assert_allclose(fields["air_temperature"], 288.15 - 0.0065 * (orography + 100))
    np.testing.assert_allclose(fields["pressure"], [[101325, 98945, 89875, 57728]], rtol=3e-4)  # ICAO's table
