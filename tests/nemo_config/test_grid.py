"""Analytic grids, saved as NEMO and its tools save them."""

import subprocess
import sys

import numpy as np
import pytest
import xarray as xr

from nemo_config import read_grid
from seamline.errors import SetupError
from seamline.grid import to_unit_vectors
from tests.tripolar import Tripolar

LAYOUTS = [Tripolar(pivot, halo) for pivot in "TF" for halo in (0, 1)]
CORNERS = [(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)]


@pytest.fixture
def read(tmp_path):
    def save_and_read(dataset):
        dataset.to_netcdf(tmp_path / "grid.nc")
        return read_grid(tmp_path / "grid.nc")

    return save_and_read


def compute_unique_mask(layout):
    """The cells that are not duplicates, by the indices of NEMO's lbcnfd."""
    ny, nx = layout.compute_sea_mask().shape
    j, i = np.mgrid[1 : ny + 1, 1 : nx + 1]
    copies = (layout.pivot == "T") & (j == ny - layout.halo) & (i > nx // 2 + 1)
    if layout.halo:
        copies |= (i == 1) | (i == nx) | (j == ny)
    return ~copies


def compute_corner_error(grid, layout):
    """Return the largest corner error of any wet cell, in degrees."""
    exact = np.stack([to_unit_vectors(*layout.compute_position(*corner)) for corner in CORNERS], axis=2)
    return np.degrees(
        np.linalg.norm(to_unit_vectors(grid.corner_lon, grid.corner_lat) - exact, axis=-1)[grid.wet].max()
    )


def make_output_dataset(layout, corners):
    lon, lat = layout.compute_position()
    output = xr.Dataset(
        {"tos": (("time", "y", "x"), np.where(layout.compute_sea_mask(), 10.0, np.nan)[None])},
        {"nav_lon": (("y", "x"), lon), "nav_lat": (("y", "x"), lat)},
    )
    for k, axis in enumerate(["lon", "lat"] if corners else []):
        output[f"bounds_{axis}"] = (
            ("y", "x", "n"),
            np.stack([layout.compute_position(*c)[k] for c in CORNERS], -1),
        )
        output[f"nav_{axis}"].attrs["bounds"] = f"bounds_{axis}"
    return output


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
@pytest.mark.parametrize(
    ("save", "degrees"),
    [
        (Tripolar.build_domain_dataset, 1e-10),
        (lambda layout: layout.build_domain_dataset().astype(np.float32), 1e-4),
        (lambda layout: make_output_dataset(layout, corners=True), 1e-10),
        (lambda layout: make_output_dataset(layout, corners=False), 0.1),
    ],
    ids=["domain_cfg", "float32", "output", "centres only"],
)
def test_each_layout_gives_each_cell_once_with_its_corners_and_coast(read, layout, save, degrees):
    grid = read(save(layout))
    np.testing.assert_array_equal(grid.wet, layout.compute_sea_mask() & compute_unique_mask(layout))
    open_sea = np.all([layout.compute_sea_mask(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1)], axis=0)
    np.testing.assert_array_equal(grid.coastal, grid.wet & ~open_sea)
    assert compute_corner_error(grid, layout) < degrees


@pytest.mark.parametrize("blank", [0, -1, np.nan, 1e20])
@pytest.mark.parametrize("layout", LAYOUTS[1:3], ids=str)
def test_an_eliminated_subdomain_may_touch_the_sea(read, layout, blank):
    complete = layout.build_domain_dataset()
    complete["top_level"][..., :12, 20:40] = 0
    blanked = complete.astype(float).copy(deep=True)
    for variable in blanked.values():
        variable[..., :12, 20:40] = blank
    expected, grid = read(complete), read(blanked)
    assert grid.wet[12, 20:40].any()
    np.testing.assert_array_equal(grid.wet, expected.wet)
    np.testing.assert_array_equal(grid.coastal, expected.coastal)
    assert compute_corner_error(grid, layout) < 5 / 20  # cells are 5 degrees wide
    assert np.isnan(grid.lat[:12, 20:40]).all()
    assert not grid.area[:12, 20:40].any()


def test_ice_shelf_cavities_are_land(read):
    domain = Tripolar().build_domain_dataset()
    domain["top_level"][0, 8:11] *= 5
    levels = np.arange(1, 7)[:, None, None]
    tmask = (domain.top_level.values[0] > 0) & (levels >= domain.top_level.values[0])
    mesh = domain.drop_vars("top_level").assign(tmask=(("t", "z", "y", "x"), tmask[None].astype(np.int8)))
    for grid in read(domain), read(mesh):
        assert not grid.wet[8:11].any()
        np.testing.assert_array_equal(grid.coastal[11], Tripolar().compute_sea_mask()[11])


def test_a_closed_sea_of_one_cell_stays_wet(read):
    domain = Tripolar().build_domain_dataset()
    domain["top_level"][0, 2, 30] = 1
    assert read(domain).coastal[2, 30]


def test_nemo_closes_a_regional_box_unless_it_is_cyclic(read):
    box = Tripolar().build_domain_dataset().isel(y=slice(15, 25), x=slice(10, 22))
    box["top_level"][:] = 1
    assert read(box).wet.sum() == 8 * 10
    assert read(box.assign_attrs(Iperio=1)).wet.sum() == 8 * 12
    assert read(box.assign(jperio=7)).wet.all()
    cut_out = read(box.rename(top_level="tmask"))
    assert cut_out.wet.all()
    assert not cut_out.coastal.any()


def test_a_halo_that_disagrees_with_its_original_is_ignored(read):
    domain = Tripolar("F", 1).build_domain_dataset()
    expected = read(domain).wet
    domain["top_level"][..., [0, -1]] = 1
    np.testing.assert_array_equal(read(domain).wet, expected)


def test_a_global_grid_of_parallels_has_no_fold(read):
    lon, lat = np.meshgrid(np.arange(2.5, 360, 5), np.arange(-87.5, 90, 5))
    sea = np.ones(lon.shape)
    sea[-1, 10] = 0
    grid = read(xr.Dataset({"sftof": (("y", "x"), sea), "lon": (("y", "x"), lon), "lat": (("y", "x"), lat)}))
    assert grid.coastal.sum() == 5


def test_cf_files_in_other_forms(read):
    clean = make_output_dataset(Tripolar(), corners=True)
    expected = read(clean)
    clockwise = clean.isel(n=slice(None, None, -1)).rename(nav_lon="LONGITUDE", nav_lat="Lat")
    clockwise["bounds_lon"] %= 360
    clockwise["sithic"] = clockwise.tos.where(clockwise.Lat > 70)
    clockwise["areacello"] = ("y", "x"), expected.area / 1e6, {"units": "km^2"}
    suffixed = clean.rename(nav_lon="nav_lon_grid_T_inner", nav_lat="nav_lat_grid_T_inner")
    for grid in read(clockwise), read(suffixed):
        np.testing.assert_array_equal(grid.wet, expected.wet)
        np.testing.assert_allclose(grid.corner_lat, expected.corner_lat, atol=1e-10)
        np.testing.assert_allclose(grid.area[grid.wet], expected.area[grid.wet], rtol=1e-10)
    clockwise["areacello"].attrs["units"] = "acre"
    with pytest.raises(SetupError, match="'acre'"):
        read(clockwise)


def make_corruption(name, value):
    def corrupt(domain):
        domain[name][0, 20, 7:9] = value
        domain["top_level"][0, 20, 7:9] = 1
        return domain

    return corrupt


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda domain: domain.drop_vars(["glamf", "e2t"]), "lacks glamf, e2t"),
        (lambda domain: domain.drop_vars("top_level"), "lacks a land mask"),
        (lambda domain: domain.assign(top_level=domain.top_level * 0), "leaves no sea"),
        (lambda domain: domain.isel(y=[20]), "at least 3 x 3"),
        (lambda domain: domain.isel(y=[*range(22), *range(20, 48)]), "centre of another"),
        (make_corruption("gphit", np.nan), "i = 8, j = 21 has no valid longitude"),
        (make_corruption("e1t", 0), "i = 8, j = 21 has an area"),
        (
            lambda domain: domain.assign_attrs(
                DOMAIN_number_total=2, DOMAIN_size_global=[144, 48], DOMAIN_size_local=[72, 48]
            ),
            "rebuild_nemo",
        ),
    ],
)
def test_an_invalid_file_is_refused_with_the_cause(read, corrupt, message):
    with pytest.raises(SetupError, match=message) as refusal:
        read(corrupt(Tripolar().build_domain_dataset()))
    assert "grid.nc" in refusal.value.cause


def test_importing_the_package_leaves_the_reader_unloaded():
    subprocess.run(
        [sys.executable, "-c", "import nemo_config, sys; assert 'xarray' not in sys.modules"], check=True
    )
