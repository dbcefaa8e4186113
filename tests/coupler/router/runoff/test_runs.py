"""`ocean.rivers` in whole runs of the toy atmosphere over the slab ocean."""

from types import SimpleNamespace

import numpy as np
import pytest

from coupler.oceans.runoff_source import is_runoff_routed
from seamline.errors import SetupError
from seamline.grid import LatLonGrid
from seamline.tensors import read_tensors
from tests.helpers.cli import assert_same_results, load_output, make_run, run_cli

WINDOW_SECONDS = 6 * 3600


def make_routed_run(directory, **settings):
    output, coupling = {"frequencies": ["window"]}, {"exchange_every": "3 hours"}
    return make_run(directory, start="2001-01-30", output=output, coupling=coupling, **settings)


@pytest.fixture(scope="module")
def split_run(tmp_path_factory):
    run = make_routed_run(tmp_path_factory.mktemp("split"), leg_length="1 day")
    run_cli("run", run)
    return run


def test_water_sent_is_global_precipitation_minus_evaporation_minus_storage(split_run):
    air, sea, budget = (
        load_output(split_run, kind) for kind in ("atmosphere_window", "ocean_window", "budget")
    )
    area = LatLonGrid(air.lon.values, air.lat.values, None).area
    precipitation, evaporation = np.float64(air.pr), np.float64(air.hfls) / 2.5e6
    discharge = sea.friver.astype(float) + sea.ficeberg
    sent = ((discharge + sea.wfo) * sea.areacello).sum(sea.areacello.dims).values
    restart = max(split_run.glob("restart/m00/*/router/transform_runoff.safetensors"))
    storage = read_tensors(restart, 1)[0]["storage"].sum()

    gross = (area * (precipitation + evaporation)).sum()
    assert sea.friver.min() == sea.ficeberg.min() == 0 < (discharge * sea.areacello).sum() - 1e-4 * gross
    assert sent.sum() + storage / WINDOW_SECONDS == pytest.approx(
        (area * (precipitation - evaporation)).sum(), abs=1e-6 * gross
    )
    np.testing.assert_allclose(budget.water_sent * budget.sea_area, sent, atol=1e-7 * gross)
    assert (budget.land_water_storage * budget.sea_area).sum() == pytest.approx(storage / WINDOW_SECONDS)
    np.testing.assert_allclose(budget.heat_sent, budget.heat_from_atmosphere, atol=1e-3)


def test_reservoirs_continue_across_legs(split_run, tmp_path):
    run_cli("run", make_routed_run(tmp_path))
    assert_same_results(split_run, tmp_path)


@pytest.mark.parametrize(
    ("rivers", "has_climatology", "requires_runoff", "provides", "expected"),
    [
        ("auto", False, True, ("latent_heat",), True),
        ("auto", True, True, ("latent_heat",), False),
        ("auto", True, True, (), False),
        ("auto", False, False, (), False),
        ("auto", False, True, (), "would have no rivers.*toy provides no latent_heat"),
        ("routed", True, True, ("latent_heat",), True),
        ("routed", False, False, (), "ocean.rivers=routed, but toy provides no latent_heat"),
        ("none", False, True, ("latent_heat",), False),
    ],
)
def test_default_rule(rivers, has_climatology, requires_runoff, provides, expected):
    ocean = SimpleNamespace(
        settings=SimpleNamespace(rivers=rivers),
        has_runoff_climatology=has_climatology,
        requires_runoff=requires_runoff,
    )
    atmosphere = SimpleNamespace(name="toy", provides=provides)
    if isinstance(expected, str):
        with pytest.raises(SetupError, match=expected):
            is_runoff_routed(ocean, atmosphere)
    else:
        assert is_runoff_routed(ocean, atmosphere) == expected
