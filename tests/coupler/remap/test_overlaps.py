"""Overlap areas before normalisation, which would hide geometric errors."""

import numpy as np
import pytest
import xarray as xr
from scipy.sparse import csr_array

from coupler.remap.overlaps import compute_overlaps
from fluxes.constants import EARTH_RADIUS
from nemo_config import read_grid
from seamline.grid import CurvilinearGrid, LatLonGrid, to_unit_vectors
from tests.shared_data import get_shared_file
from tests.tripolar import Tripolar, make_gaussian_grid


def compute_girard_area(grid):
    """Great-circle areas of the wet cells, from the sum of their angles."""
    corners = to_unit_vectors(grid.corner_lon[grid.wet], grid.corner_lat[grid.wet])
    ahead, behind = (np.cross(corners, np.roll(corners, shift, axis=1)) for shift in (-1, 1))
    angles = np.arctan2(np.vecdot(corners, np.cross(ahead, behind)), np.vecdot(ahead, behind)) % (2 * np.pi)
    return EARTH_RADIUS**2 * (angles.sum(axis=1) - 2 * np.pi)


def assert_tiles(ocean, atmosphere):
    overlap_area = compute_overlaps(ocean, atmosphere)
    np.testing.assert_allclose(overlap_area.sum(axis=1), compute_girard_area(ocean), rtol=1e-3)
    coverage = overlap_area.sum(axis=0).reshape(atmosphere.shape) / atmosphere.area
    assert coverage.max() < 1 + 1e-9
    return coverage


@pytest.mark.parametrize("name", ["grids/orca1/ecearth3_grid.nc", "nemo5_orca2/domain_cfg.nc"])
def test_orca_cells_keep_their_areas_and_cover_the_pole_once(name):
    coverage = assert_tiles(read_grid(get_shared_file(name)), make_gaussian_grid(180))
    np.testing.assert_allclose(coverage[-3:], 1, rtol=1e-9)


@pytest.mark.parametrize("pivot", "TF")
@pytest.mark.parametrize("columns", [72, 70])
def test_a_pole_in_a_cell_on_an_edge_or_at_a_corner(tmp_path, pivot, columns):
    domain = Tripolar(pivot, columns=columns).build_domain_dataset()
    domain["top_level"] = domain.top_level | (domain.gphit > 78)
    domain.to_netcdf(tmp_path / "domain_cfg.nc")
    coverage = assert_tiles(read_grid(tmp_path / "domain_cfg.nc"), make_gaussian_grid(48))
    np.testing.assert_allclose(coverage[-2:], 1, rtol=1e-9)


def test_an_ocean_on_other_parallels_covers_the_globe_once():
    lat, lon = np.linspace(90, -90, 19), np.arange(-180, 180, 7.5)
    ocean = CurvilinearGrid.from_lat_lon(LatLonGrid(lon, lat, np.zeros((19, 48))), np.ones((19, 48)))
    overlap_area = compute_overlaps(ocean, make_gaussian_grid(32))
    np.testing.assert_allclose(overlap_area.sum(axis=1), ocean.area.ravel(), rtol=1e-12)
    np.testing.assert_allclose(overlap_area.sum(axis=0), make_gaussian_grid(32).area.ravel(), rtol=1e-12)


def test_against_scrip():
    """SCRIP's edges are straight in longitude and latitude, so the two differ near the pole."""
    ocean = read_grid(get_shared_file("grids/orca2/grids.nc"))
    with xr.open_dataset(get_shared_file("grids/orca2/grids.nc")) as grids:
        lmdz = LatLonGrid(grids["lmdz.lon"].values[0], grids["lmdz.lat"].values[:, 0], np.zeros((72, 96)))
    with xr.open_dataset(get_shared_file("grids/orca2/rmp_torc_to_lmdz_CONSERV_FRACNNEI.nc")) as file:
        box, (j, i) = file.dst_address.values - 1, np.divmod(file.src_address.values - 1, 182)
        i = np.where(i == 0, 180, i)  # OASIS's mask keeps the halo's copy of this column
        reference = csr_array((file.remap_matrix.values[:, 0], (box, j * 182 + i)), (72 * 96, ocean.wet.size))
    reference = reference[:, np.flatnonzero(ocean.wet)]
    actual = compute_overlaps(ocean, lmdz).T.tocsr()
    sea = actual.sum(axis=1)
    compared = np.flatnonzero((sea > 0.5 * lmdz.area.ravel()) & (reference.sum(axis=1) > 0))
    misplaced = abs(actual[compared] / sea[compared, None] - reference[compared]).sum(axis=1) / 2
    assert len(compared) > 4500
    assert np.median(misplaced) < 0.002
    assert misplaced[lmdz.lat[compared // 96] < 70].max() < 0.005
