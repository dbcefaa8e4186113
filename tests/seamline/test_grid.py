import numpy as np
import pytest
from scipy.special import roots_legendre

from fluxes.constants import EARTH_RADIUS
from seamline.errors import SetupError
from seamline.grid import CurvilinearGrid, LatLonGrid, to_lon_lat, to_unit_vectors

SPHERE = 4 * np.pi * EARTH_RADIUS**2
LON = np.arange(0, 360, 10.0)


def make_grid(lat, lon=LON):
    return LatLonGrid(lon, lat, np.zeros((len(lat), len(lon))))


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("stored", [np.float64, np.float32, lambda lat: lat.round(2)])
def test_gaussian_rows_have_the_areas_of_their_gauss_weights(order, stored):
    nodes, weights = roots_legendre(180)
    grid = make_grid(stored(np.degrees(np.arcsin(nodes)))[::order])
    np.testing.assert_allclose(grid.area.sum(axis=1), SPHERE * weights / 2, rtol=1e-9)
    assert grid.lat_bounds[0] == -90 * order


@pytest.mark.parametrize(
    ("lat", "bounds"),
    [
        ([-60, 0, 60], [-90, -30, 30, 90]),
        ([90, 45, 0, -45, -90], [90, 67.5, 22.5, -22.5, -67.5, -90]),
        (np.arange(-89.5, 90), np.arange(-90, 91)),
    ],
)
def test_regular_rows_meet_at_midpoints(lat, bounds):
    grid = make_grid(np.array(lat))
    np.testing.assert_array_equal(grid.lat_bounds, bounds)
    assert grid.area.sum() == pytest.approx(SPHERE, rel=1e-14)


@pytest.mark.parametrize("lon", [LON, LON - 180, LON + 5, np.roll(LON, 7)])
def test_longitudes_start_anywhere(lon):
    bounds = make_grid(np.arange(-80, 90, 20), lon).lon_bounds
    np.testing.assert_allclose((bounds[:-1] + 5) % 360, lon % 360)


@pytest.mark.parametrize(
    ("lat", "lon"),
    [
        (np.arange(-80, 90, 20), LON[:20]),
        (np.arange(-80, 90, 20), LON[::-1]),
        (np.arange(-80, 90, 20), np.append(LON, 360)),
        (np.arange(-30, 31, 5), LON),
        (np.radians(np.arange(-80, 90, 20)), LON),
        (np.array([-60, np.nan, 60]), LON),
    ],
)
def test_a_grid_that_is_not_global_is_refused(lat, lon):
    with pytest.raises(SetupError, match="global regular or Gaussian"):
        _ = make_grid(lat, lon).area


def test_an_ocean_on_the_atmospheres_cells_has_coasts_across_the_seam_but_not_at_the_poles():
    atmosphere = make_grid(np.arange(80, -90, -20))
    wet = np.ones(atmosphere.shape, bool)
    wet[4, 0] = False
    ocean = CurvilinearGrid.from_lat_lon(atmosphere, wet)
    assert {*map(tuple, np.argwhere(ocean.coastal))} == {(j, i) for j in (3, 4, 5) for i in (35, 0, 1)} - {
        (4, 0)
    }
    np.testing.assert_array_equal(ocean.corner_lon[0, 0], [-5, 5, 5, -5])
    np.testing.assert_array_equal(ocean.corner_lat[0, 0], [70, 70, 90, 90])


def test_unit_vector_round_trip():
    positions = np.random.default_rng(0).uniform(-1, 1, (2, 100)) * [[180], [90]]
    np.testing.assert_allclose(to_lon_lat(3 * to_unit_vectors(*positions)), positions, atol=1e-11)
    np.testing.assert_allclose(to_unit_vectors(90, 0), [0, 1, 0], atol=1e-15)
