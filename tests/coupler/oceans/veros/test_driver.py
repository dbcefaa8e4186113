"""The grid, the built-in set-up's data, and the preflight checks."""

import json
from datetime import timedelta

import numpy as np
import pytest
import xarray as xr
from scipy import ndimage

from fluxes.constants import EARTH_RADIUS
from seamline.errors import SetupError
from tests.coupler.oceans.veros.legs import SETUP_PATH, START, make_driver, run_legs
from tests.helpers.cli import ROOT


def write_setup(directory, old, new):
    path = directory / "setup.py"
    assert old in SETUP_PATH.read_text()
    path.write_text(SETUP_PATH.read_text().replace(old, new))
    return path


def test_the_initial_state_matches_published_ocean_means():
    data = xr.load_dataset(ROOT / "coupler/oceans/veros/global_4deg.nc")
    area = (EARTH_RADIUS * np.radians(4)) ** 2 * np.cos(np.radians(data.lat))
    volume = data.thetao.notnull() * data.thickness * area
    assert volume.sum() == pytest.approx(1.335e18, rel=0.03)  # Eakins and Sharman (2010)
    assert data.thetao.weighted(volume).mean() == pytest.approx(3.52, abs=0.15)  # Montgomery (1958)
    assert data.so.weighted(volume).mean() == pytest.approx(34.72, abs=0.02)

    def is_connected(lon, lat, first, second):
        region = data.level_count.sel(lon=slice(*lon), lat=slice(*lat))
        labels = region.copy(data=ndimage.label(region > 0)[0])
        first, second = (labels.sel(lon=x, lat=y).item() for x, y in (first, second))
        assert first and second
        return first == second

    assert not is_connected((250, 310), (-10, 30), (262, 4), (286, 16))  # Panama
    assert not is_connected((170, 210), (55, 80), (182, 60), (190, 76))  # Bering Strait
    assert is_connected((280, 310), (-70, -50), (282, -60), (306, -56))  # Drake Passage
    assert is_connected((100, 150), (-20, 10), (134, 8), (110, -16))  # Indonesia


def test_a_global_set_up_gets_a_polar_cap():
    grid = make_driver().grid
    assert grid.wet.shape == (9, 18) and grid.wet[-1].all() and not grid.wet[-2].all()
    assert grid.corner_lat[-1].min() == 80 and grid.corner_lat.max() == 90
    assert grid.area[-1].sum() == pytest.approx(2 * np.pi * EARTH_RADIUS**2 * (1 - np.sin(np.radians(80))))
    assert (grid.corner_lon.min(), grid.corner_lon.max()) == pytest.approx((0, 360))


def test_a_regional_set_up_has_no_cap_and_runs(tmp_path):
    driver = make_driver(enable_cyclic_x=False)
    assert driver.grid.wet.shape == (8, 18)
    surface = run_legs(driver, tmp_path, [54])[1][-1][0]
    assert len(surface["eastward_current"]) == driver.grid.wet.sum() and surface["eastward_current"].any()


@pytest.mark.parametrize(
    "parameters, message",
    [
        ({"K_gm0": 1.0}, "K_gm0 is not a numeric or logical Veros setting. Did you mean 'k_gm_0'"),
        ({"identifier": 1}, "identifier is not a numeric or logical Veros setting"),
        ({"K_gm_0": 1.0, "k_gm_0": 2.0}, "has the key K_gm_0 twice"),
        ({"nz": 4.5}, "nz=4.5 is not of type int"),
        ({"enable_tke": 1}, "enable_tke=1 is not of type bool"),
        ({"enable_tke": True}, "cannot be initialized. RuntimeError .* only with implicit vertical friction"),
        ({"coord_degree": False}, "has coord_degree=False"),
        ({"dt_tracer": 14400}, "dt_tracer=14400 s and the coupling period of 21600 s"),
    ],
)
def test_invalid_parameters_are_refused(parameters, message):
    with pytest.raises(SetupError, match=message):
        make_driver(**parameters).check([], timedelta(hours=6))


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("CoarseSetup(VerosSetup)", "CoarseSetup", "defines 0 subclasses of VerosSetup"),
        ("class CoarseSetup", "class Other(VerosSetup): ...\nclass CoarseSetup", "defines 2 subclasses"),
        ("bottom_level[5:7, 4:] = 0", "1 / 0", r"ZeroDivisionError at .*setup.py:\d+"),
        ("import numpy", "import absent", "No module named 'absent'"),
    ],
)
def test_a_faulty_set_up_is_refused_with_the_cause(tmp_path, old, new, message):
    with pytest.raises(SetupError, match=message):
        make_driver(write_setup(tmp_path, old, new)).check([], None)


def test_a_missing_set_up_is_refused(tmp_path):
    with pytest.raises(SetupError, match=r"absent\.py is not a Python file"):
        make_driver(tmp_path / "absent.py").check([], None)


def test_restarts_of_other_oceans_are_refused(tmp_path):
    restart_directory = run_legs(make_driver(), tmp_path, [6])[0][0].staging
    make_driver(K_gm_0=500).check_restart(START, restart_directory)
    with pytest.raises(SetupError, match="is not a Veros restart"):
        make_driver().check_restart(START, tmp_path)
    with pytest.raises(SetupError, match=r"has no Veros variable tke\.taum1"):
        make_driver(enable_tke=True, enable_implicit_vert_friction=True).check_restart(
            START, restart_directory
        )
    with pytest.raises(SetupError, match="has another bathymetry"):
        make_driver(write_setup(tmp_path, "5:8] = 2", "5:8] = 3")).check_restart(START, restart_directory)


def test_the_record_follows_the_set_ups_content_and_not_its_path(tmp_path):
    record = json.loads(json.dumps(make_driver().record_configuration({})))
    assert make_driver(write_setup(tmp_path, "", "")).record_configuration(record) == record
    changed = make_driver(write_setup(tmp_path, "K_gm_0=1000", "K_gm_0=900")).record_configuration(record)
    assert {key for key in record if record[key] != changed[key]} == {
        "input ocean.setup",
        "Veros setting K_gm_0",
    }
