from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
import xarray as xr

from coupler.remap import Remapper
from coupler.remap.weights import build_weights
from nemo_config import read_grid
from seamline.errors import SetupError
from seamline.fields import ATMOSPHERE_FIELDS, LOWER_BOUNDARY_FIELDS
from seamline.grid import CurvilinearGrid, LatLonGrid, to_unit_vectors
from tests.shared_data import get_shared_file
from tests.tripolar import Tripolar, is_sea, make_gaussian_grid

ORCA_FILES = {"ORCA1": "grids/orca1/ecearth3_grid.nc", "ORCA2": "nemo5_orca2/domain_cfg.nc"}
SCALARS = [name for name in [*ATMOSPHERE_FIELDS, "ice_fraction"] if "ward_" not in name]


def make_remapper(ocean, atmosphere):
    return Remapper(build_weights(ocean, atmosphere))


@cache
def load_orca_case(name):
    """Return an ORCA grid, ERA5's 1 degree grid and land mask, and their remapper."""
    with xr.open_dataset(get_shared_file("fluxes/era5_20190715_6hourly_1deg.nc"), decode_times=False) as era5:
        land = era5.lsm[0]
        atmosphere = LatLonGrid(*(land[axis].values for axis in land.dims[::-1]), land.values.clip(0, 1))
    ocean = read_grid(get_shared_file(name))
    return ocean, atmosphere, make_remapper(ocean, atmosphere)


@pytest.fixture(params=list(ORCA_FILES))
def orca(request):
    return load_orca_case(ORCA_FILES[request.param])


@cache
def build_synthetic_case():
    """Return a generated tripolar grid, a Gaussian grid with a shifted coastline, and their remapper."""
    with TemporaryDirectory() as directory:
        Tripolar("T").build_domain_dataset().to_netcdf(path := Path(directory, "domain_cfg.nc"))
        ocean = read_grid(path)
    atmosphere = make_gaussian_grid(48, lambda lon, lat: ~is_sea(lon + 2, lat))
    return ocean, atmosphere, make_remapper(ocean, atmosphere)


@pytest.fixture(params=["synthetic", *ORCA_FILES])
def grids(request):
    return (
        build_synthetic_case() if request.param == "synthetic" else load_orca_case(ORCA_FILES[request.param])
    )


def make_ocean_state(ocean, dtype=np.float64, **overrides):
    rng, cells = np.random.default_rng(1), ocean.wet.sum()
    surface = {
        "sea_temperature": rng.uniform(271, 305, cells),
        "ice_temperature": rng.uniform(230, 273, cells),
        "ice_fraction": rng.uniform(-1, 2, cells).clip(0, 1),
    } | overrides
    return {name: np.broadcast_to(values, cells).astype(dtype) for name, values in surface.items()}


def compute_solid_body_flow(lon, lat, axis):
    """Eastward and northward speed of a rotation about `axis`."""
    flow = np.cross(axis, to_unit_vectors(lon, lat))
    return np.vecdot(flow, to_unit_vectors(lon + 90.0, 0 * lat)), np.vecdot(
        flow, to_unit_vectors(lon, lat + 90.0)
    )


def test_constants_are_preserved(grids):
    ocean, atmosphere, remapper = grids
    levels = dict(zip(SCALARS, np.linspace(0.1, 0.9, len(SCALARS)), strict=True))
    fields = remapper.to_ocean({name: np.full(atmosphere.shape, level) for name, level in levels.items()})
    for name, level in levels.items():
        np.testing.assert_allclose(fields[name], np.full(ocean.wet.sum(), level), rtol=1e-12)
    boundary = remapper.to_atmosphere(
        make_ocean_state(ocean, sea_temperature=280, ice_temperature=260, ice_fraction=0.25)
    )
    for name, level in {"surface_temperature": 275, "sea_temperature": 280, "ice_fraction": 0.25}.items():
        np.testing.assert_allclose(boundary[name], np.full(atmosphere.shape, level), rtol=1e-12)


def test_integrals_are_conserved_in_both_directions(grids):
    ocean, atmosphere, remapper = grids
    area, precipitation = ocean.area[ocean.wet], np.random.default_rng(0).random(atmosphere.shape) ** 8
    remapped = remapper.to_ocean({"precipitation": precipitation})["precipitation"]
    assert remapped.min() >= 0
    assert area @ remapped == pytest.approx(np.sum(remapper.source_area * precipitation), rel=1e-12)

    surface = make_ocean_state(ocean)
    sea, ice, fraction = surface.values()
    boundary = remapper.to_atmosphere(surface)
    for name, values in {
        "ice_fraction": fraction,
        "surface_temperature": fraction * ice + (1 - fraction) * sea,
    }.items():
        assert np.sum(remapper.sea_area * boundary[name]) == pytest.approx(area @ values, rel=1e-12)


def test_nan_on_land_does_not_affect_the_ocean(grids):
    _, atmosphere, remapper = grids
    rng = np.random.default_rng(0)
    fields = {name: rng.random(atmosphere.shape, np.float32) for name in ATMOSPHERE_FIELDS}
    clean = remapper.to_ocean(fields)
    with_nan_land = remapper.to_ocean(
        {k: np.where(atmosphere.land_fraction > 0.5, np.nan, fields[k]) for k in fields}
    )
    for name in ATMOSPHERE_FIELDS:
        assert np.isfinite(clean[name]).all()
        np.testing.assert_array_equal(with_nan_land[name], clean[name], strict=True)


def test_smooth_field_matches_analytic_values(orca):
    ocean, atmosphere, remapper = orca
    direction, offshore = np.array([0.6, 0.48, 0.64]), ~ocean.coastal[ocean.wet]
    on_atmosphere = to_unit_vectors(*np.meshgrid(atmosphere.lon, atmosphere.lat)) @ direction
    on_ocean = to_unit_vectors(ocean.lon[ocean.wet], ocean.lat[ocean.wet]) @ direction
    fields = remapper.to_ocean({"pressure": on_atmosphere, "latent_heat": on_atmosphere})
    assert np.percentile(abs(fields["pressure"] - on_ocean)[offshore], 95) < 1e-4
    assert np.percentile(abs(fields["latent_heat"] - on_ocean)[offshore], 95) < 4e-3
    boundary = remapper.to_atmosphere(make_ocean_state(ocean, sea_temperature=on_ocean))
    assert abs(boundary["sea_temperature"] - on_atmosphere)[remapper.sea_area > 0].max() < 0.04


@pytest.mark.parametrize("axis", [(1, 0, 0), (0, 0.6, 0.8)])
def test_solid_body_flow_is_accurate_across_fold_and_pole(orca, axis):
    ocean, atmosphere, remapper = orca
    flow = compute_solid_body_flow(*np.meshgrid(atmosphere.lon, atmosphere.lat), axis)
    east, north = compute_solid_body_flow(ocean.lon[ocean.wet], ocean.lat[ocean.wet], axis)
    arctic = ocean.lat[ocean.wet] > 85
    for name, limit in (("wind", 5e-5), ("stress", 5e-3)):
        fields = remapper.to_ocean({f"eastward_{name}": flow[0], f"northward_{name}": flow[1]})
        error = np.hypot(fields[f"eastward_{name}"] - east, fields[f"northward_{name}"] - north)
        assert error[arctic].max() < limit
        assert np.percentile(error, 90) < limit


def test_float32_results_are_bounded_reproducible_new_arrays(grids):
    ocean, atmosphere, remapper = grids
    ones, surface = np.ones(atmosphere.shape, np.float32), make_ocean_state(ocean, np.float32, ice_fraction=1)
    for remap, fields in ((remapper.to_ocean, {"ice_fraction": ones}), (remapper.to_atmosphere, surface)):
        first, second = remap(fields), remap(fields)
        assert 1 - 1e-5 < first["ice_fraction"].min() <= first["ice_fraction"].max() <= 1
        for name, values in first.items():
            assert values.dtype == np.float32
            assert values.flags.c_contiguous
            assert not np.shares_memory(values, second[name])
            np.testing.assert_array_equal(values, second[name])
    assert list(first) == list(LOWER_BOUNDARY_FIELDS)
    for name, field in LOWER_BOUNDARY_FIELDS.items():
        assert field.valid[0] <= first[name].min() <= first[name].max() <= field.valid[1]
    assert ones.flags.writeable


@pytest.mark.parametrize(
    "lat", [make_gaussian_grid(24).lat, np.linspace(90, -90, 24)], ids=["Gaussian", "poles"]
)
def test_remapping_between_identical_grids_is_the_identity(lat):
    lon = make_gaussian_grid(24).lon
    wet = is_sea(*np.meshgrid(lon, lat))
    atmosphere = LatLonGrid(lon, lat, 1.0 - wet)
    remapper = make_remapper(CurvilinearGrid.from_lat_lon(atmosphere, wet), atmosphere)
    rng = np.random.default_rng(0)
    fields = {name: rng.random(wet.shape) for name in ATMOSPHERE_FIELDS}
    for name, values in remapper.to_ocean(fields).items():
        np.testing.assert_allclose(values, fields[name][wet], atol=1e-12)
    np.testing.assert_allclose(remapper.sea_area, atmosphere.area * wet, rtol=1e-13)
    np.testing.assert_allclose(remapper.source_area, remapper.sea_area, rtol=1e-13)


def test_latitude_order_and_longitude_origin_change_nothing():
    atmosphere = make_gaussian_grid(32, lambda lon, lat: ~is_sea(lon + 3, lat))
    ocean = CurvilinearGrid.from_lat_lon(
        make_gaussian_grid(64), is_sea(*np.meshgrid(make_gaussian_grid(64).lon, make_gaussian_grid(64).lat))
    )

    def flip_and_roll(values):
        return np.roll(values[::-1], 32, axis=1)

    other = LatLonGrid(atmosphere.lon - 180, atmosphere.lat[::-1], flip_and_roll(atmosphere.land_fraction))
    original, reordered = make_remapper(ocean, atmosphere), make_remapper(ocean, other)
    rng = np.random.default_rng(0)
    fields = {name: rng.random(atmosphere.shape) for name in ATMOSPHERE_FIELDS}
    for name, values in reordered.to_ocean(
        {name: flip_and_roll(values) for name, values in fields.items()}
    ).items():
        np.testing.assert_allclose(values, original.to_ocean(fields)[name], atol=1e-11)
    for name, values in reordered.to_atmosphere(make_ocean_state(ocean)).items():
        np.testing.assert_allclose(
            values, flip_and_roll(original.to_atmosphere(make_ocean_state(ocean))[name]), rtol=1e-11
        )


def test_sea_temperature_is_that_of_the_open_water():
    fine = make_gaussian_grid(24)
    ocean = CurvilinearGrid.from_lat_lon(fine, np.ones(fine.shape))
    halved = LatLonGrid(fine.lon.reshape(-1, 2).mean(axis=1), fine.lat, np.zeros((24, 24)))
    frozen = np.arange(ocean.wet.size) % 2
    surface = make_ocean_state(
        ocean, ice_fraction=frozen, ice_temperature=250, sea_temperature=275 - 4 * frozen
    )
    boundary = make_remapper(ocean, halved).to_atmosphere(surface)
    np.testing.assert_allclose(boundary["sea_temperature"], 275, atol=1e-4)
    np.testing.assert_allclose(boundary["surface_temperature"], 262.5, rtol=1e-12)


class TestMismatchedLandMasks:
    """A continent over columns 20 to 59 of a 2 degree grid. The ocean's sea ends at column 15."""

    @pytest.fixture(scope="class")
    @staticmethod
    def case():
        land = np.zeros((90, 180))
        land[:, 20:60] = 1
        land[:, 16:20] = 0.2
        land[59:62, 16:19], land[60, 17] = 1, 0  # a lake behind a spit
        land[45, 30] = 0  # a lake that only the atmosphere has
        wet = np.zeros(land.shape, bool)
        wet[25:65, :16] = True  # a regional box, open to the west, south and north
        wet[45, 21] = wet[45, 45] = True  # lakes that only the ocean has
        atmosphere = LatLonGrid(np.arange(1.0, 360, 2), np.arange(-89.0, 90, 2), land)
        globe, box = CurvilinearGrid.from_lat_lon(atmosphere, wet), np.s_[25:65, :50]
        ocean = replace(globe, **{k: v[box] for k, v in vars(globe).items() if isinstance(v, np.ndarray)})
        return ocean, make_remapper(ocean, atmosphere)

    def test_the_coast_is_coupled_but_not_lakes_land_or_the_sea_beyond(self, case):
        ocean, remapper = case
        coupled = remapper.to_atmosphere(make_ocean_state(ocean))["coupled"]
        assert coupled[25:65, :16].all()
        assert coupled[38, 16:20].tolist() == [1, 1, 0, 0]
        assert not coupled[60, 16:18].any()
        assert coupled[45, [21, 30, 45]].tolist() == [1, 0, 1]
        assert not coupled[:, 60:].any()
        assert not coupled[:25, :14].any()

    def test_uncovered_cells_hold_the_nearest_sea(self, case):
        ocean, remapper = case
        sea = remapper.to_atmosphere(make_ocean_state(ocean))["sea_temperature"]
        assert sea[45, [30, 50, 170]].tolist() == sea[45, [21, 45, 0]].tolist()

    def test_lake_uses_nearest_sea_cell_only_within_max_distance(self, case):
        ocean, remapper = case
        column = np.tile(np.arange(180.0), (90, 1))
        for values in remapper.to_ocean({"pressure": column, "latent_heat": column}).values():
            source = np.zeros(ocean.wet.shape)
            source[ocean.wet] = values
            np.testing.assert_allclose(source[20, [21, 45]], [19, 45])
        assert remapper.source_area[45, 21] == 0 < remapper.sea_area[45, 21]


def test_bad_input_is_refused():
    atmosphere = make_gaussian_grid(8)
    ocean = CurvilinearGrid.from_lat_lon(atmosphere, np.ones(atmosphere.shape))
    remapper = make_remapper(ocean, atmosphere)
    with pytest.raises(ValueError, match="pressure has the shape"):
        remapper.to_ocean({"pressure": np.ones((16, 8))})
    with pytest.raises(KeyError, match="northward_wind"):
        remapper.to_ocean({"eastward_wind": np.ones((8, 16))})
    for land in (np.nan, 100):
        with pytest.raises(SetupError, match="land fraction"):
            make_remapper(ocean, replace(atmosphere, land_fraction=np.full((8, 16), land)))
    with pytest.raises(SetupError, match="no wet cell"):
        make_remapper(replace(ocean, wet=~ocean.wet), atmosphere)


def test_nan_over_sea_propagates():
    atmosphere = make_gaussian_grid(8)
    ocean = CurvilinearGrid.from_lat_lon(atmosphere, np.ones(atmosphere.shape))
    remapper = make_remapper(ocean, atmosphere)
    assert np.isnan(remapper.to_ocean({"ice_fraction": np.full((8, 16), np.nan)})["ice_fraction"]).all()
    assert np.isnan(
        remapper.to_atmosphere(make_ocean_state(ocean, ice_fraction=np.nan))["ice_fraction"]
    ).all()


def test_with_no_land_in_the_atmosphere_each_cell_drives_its_own_sea():
    remapper = make_remapper(read_grid(get_shared_file("nemo5_orca2/domain_cfg.nc")), make_gaussian_grid(48))
    np.testing.assert_allclose(remapper.source_area, remapper.sea_area, rtol=1e-12)
