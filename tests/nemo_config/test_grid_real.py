"""The grids of real configurations."""

import shutil

import numpy as np
import pytest
import xarray as xr

from nemo_config import read_grid
from seamline.errors import SetupError
from seamline.grid import to_unit_vectors
from tests.shared_data import get_shared_file

WET_CELLS = {
    "orca1/ecearth3_grid.nc": 65082,
    "orca1/ecearth4_oce_T_1990.nc": 65082,
    "orca1/ecearth4_ice_1990.nc": 65082,
    "eorca1/nemo_1m_20150101-20150201_grid-T.nc": 65183,
    "orca2/grids.nc": 16501,
    "orca2/sst_daily_1870.nc": 16501,
    "gyre_3.6/mesh_mask.nc": 100,
    **{f"gyre_{v}/{name}.nc": 600 for v in ("4.2", "5.0") for name in ("mesh_mask", "domain_cfg_out")},
}


def get_wet_corners(grid):
    return to_unit_vectors(grid.corner_lon, grid.corner_lat)[grid.wet]


def test_every_file_is_read_or_refused_with_what_it_lacks():
    directory = get_shared_file("grids")
    counts = {}
    for path in directory.rglob("*.nc"):
        try:
            counts[str(path.relative_to(directory))] = read_grid(path).wet.sum()
        except SetupError as refusal:
            assert f"{path} lacks" in refusal.cause
    assert counts == WET_CELLS


def test_the_domain_that_nemo_5_ran_has_its_mask_and_areas():
    grid = read_grid(get_shared_file("nemo5_orca2/domain_cfg.nc"))
    with xr.open_dataset(get_shared_file("nemo5_orca2/exchange.nc"), decode_times=False) as exchange:
        np.testing.assert_array_equal(grid.wet, exchange.tmask_unique == 1)
        np.testing.assert_allclose(grid.area, exchange.area, rtol=1e-14)


def test_orca2_is_the_same_from_oasis_with_halos_and_from_nemo_without():
    """OASIS's mask keeps the first column, which NEMO would overwrite."""
    oasis, nemo = (
        read_grid(get_shared_file("grids/orca2/grids.nc")),
        read_grid(get_shared_file("nemo5_orca2/domain_cfg.nc")),
    )
    np.testing.assert_array_equal(oasis.wet[:-1, 1:-1], nemo.wet)
    np.testing.assert_array_equal(oasis.coastal[:-1, 1:-1], nemo.coastal)
    np.testing.assert_allclose(
        get_wet_corners(oasis).sum(axis=1), get_wet_corners(nemo).sum(axis=1), atol=1e-5
    )


def test_corners_estimated_from_blanked_centres_are_near_the_true_ones():
    true = read_grid(get_shared_file("grids/orca1/ecearth3_grid.nc"))
    estimated = read_grid(get_shared_file("grids/orca1/ecearth4_oce_T_1990.nc"))
    np.testing.assert_array_equal(estimated.coastal, true.coastal)
    assert (
        np.degrees(np.linalg.norm(get_wet_corners(estimated) - get_wet_corners(true), axis=-1).max()) < 0.05
    )
    assert true.area[true.wet].sum() == pytest.approx(3.62695e14, rel=2e-6)


@pytest.mark.parametrize(
    ("name", "mask", "blanked"),
    [
        ("nemo5_orca2/domain_cfg.nc", "top_level", ["glamt", "gphit", "glamf", "gphif", "e1t", "e2t"]),
        ("grids/orca1/ecearth3_grid.nc", "sftof", ["longitude", "latitude", "vertices_latitude"]),
        ("grids/orca1/ecearth4_oce_T_1990.nc", "sos", ["nav_lon", "nav_lat"]),
    ],
)
def test_coordinates_may_be_blank_over_all_land(tmp_path, name, mask, blanked):
    with xr.open_dataset(get_shared_file(name), decode_times=False) as file:
        sea = file[mask].squeeze(drop=True).variable > 0
        small = file.drop_dims("z", errors="ignore")
        small.assign({key: file[key].variable.where(sea) for key in blanked}).to_netcdf(tmp_path / "grid.nc")
    complete, grid = read_grid(get_shared_file(name)), read_grid(tmp_path / "grid.nc")
    np.testing.assert_array_equal(grid.coastal, complete.coastal)
    error = np.degrees(np.linalg.norm(get_wet_corners(grid) - get_wet_corners(complete), axis=-1))
    assert np.percentile(error, 99) < 0.1


def test_an_oasis_grid_needs_its_masks_and_is_distinguished_from_its_u_grid(tmp_path):
    with xr.open_dataset(get_shared_file("grids/orca2/grids.nc")) as grids:
        u_grid = {f"uorc.{part}": grids[f"torc.{part}"] for part in ("lon", "lat")}
        grids.assign(u_grid).to_netcdf(tmp_path / "grids.nc")
    with pytest.raises(SetupError, match=r"masks\.nc"):
        read_grid(tmp_path / "grids.nc")
    for name in ("masks.nc", "areas.nc"):
        shutil.copy(get_shared_file(f"grids/orca2/{name}"), tmp_path)
    assert read_grid(tmp_path / "grids.nc").wet.sum() == 16501
