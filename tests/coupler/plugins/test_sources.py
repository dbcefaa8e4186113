"""Files as users save them give the same values as a clean file, or an error."""

import shutil
from datetime import timedelta

import netCDF4
import numpy as np
import pytest
import xarray as xr

from coupler.plugins.report.analyses import area_mean, time_mean
from coupler.plugins.sources import open_sources
from fluxes.constants import EARTH_RADIUS
from nemo_config import read_grid
from seamline.errors import SetupError
from tests.coupler.plugins.synthetic_data import make_synthetic_dataset, save_dataset
from tests.shared_data import get_shared_file


@pytest.fixture(scope="module")
def clean():
    return make_synthetic_dataset(years=2, step=20)[
        ["tos", "pr", "hflso", "siconc", "thetao", "time_bnds", "depth_bnds"]
    ]


def open_member(*paths):
    (source,) = open_sources(list(paths))
    (member,) = source.members
    return member


def convert_variable(data, name, scale=1, offset=0, **attributes):
    return data.assign({name: (data[name].astype("f8") * scale + offset).assign_attrs(attributes)})


def drop_time_bounds(data):
    data = data.drop_vars("time_bnds").copy()
    data.time.attrs = {}
    return data


def convert_time_to_months(data):
    months = (
        "time",
        np.arange(data.sizes["time"]) + 0.5,
        {"units": "months since 1951-01-01", "calendar": "365_day"},
    )
    return drop_time_bounds(data).assign_coords(time=months)


def pack_sst(data):
    data = data.copy()
    data.tos.encoding = {"dtype": "i4", "scale_factor": 1e-6, "add_offset": 10.0, "_FillValue": -99999999}
    return data


LAYOUTS = {
    "kelvin": lambda d: convert_variable(d, "tos", offset=273.15, units="Kelvin"),
    "fahrenheit": lambda d: convert_variable(d, "tos", 1.8, 32, units="degF"),
    "mm/day": lambda d: convert_variable(d, "pr", 86400, units="mm/day"),
    "fraction": lambda d: convert_variable(d, "siconc", 0.01, units="(0 - 1)"),
    "upward": lambda d: convert_variable(d, "hflso", -1, units="W/m^2", positive="up"),
    "other names": lambda d: d.rename(tos="SST", pr="PRATE", lat="Latitude", lon="LON", thetao="votemper"),
    "standard name": lambda d: convert_variable(
        d, "tos", units="C", standard_name="sea_surface_temperature"
    ).rename(tos="t"),
    "north first": lambda d: d.isel(lat=slice(None, None, -1)),
    "deepest first": lambda d: d.isel(depth=slice(None, None, -1)),
    "last month first": lambda d: d.isel(time=slice(None, None, -1)),
    "from the date line": lambda d: d.assign_coords(lon=(d.lon + 180) % 360 - 180).sortby("lon"),
    "repeated column": lambda d: xr.concat([d, d.isel(lon=[0]).assign_coords(lon=[370.0])], "lon", "minimal"),
    "transposed": lambda d: d.transpose("lon", "lat", "depth", "time", "bnds"),
    "no bounds": drop_time_bounds,
    "stamped on the first": lambda d: drop_time_bounds(d).assign_coords(time=d.time_bnds.values[:, 0]),
    "months since": convert_time_to_months,
    "packed": pack_sst,
    "a level of one": lambda d: d.assign(tos=d.tos.expand_dims(zlev=[0.0], axis=1)),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_equivalent_layout_gives_the_same_values(clean, layout, tmp_path):
    expected = open_member(save_dataset(clean, tmp_path / "clean.nc"))
    actual = open_member(save_dataset(LAYOUTS[layout](clean), tmp_path / "other.nc"))
    assert actual.variables.keys() == expected.variables.keys()
    for name in expected.variables:
        a, b = expected[name].array(), actual[name].array()
        np.testing.assert_allclose(b, a, atol=2e-6 * float(abs(a).max()))
        xr.testing.assert_allclose(a.coords.to_dataset(), b.coords.to_dataset())


@pytest.mark.parametrize("layout", ["packed", "transposed", "months since", "no bounds", "other names"])
@pytest.mark.parametrize("chunks", [None, {"time": 5}])
def test_an_xarray_dataset_gives_the_values_of_its_file(clean, layout, chunks, tmp_path, monkeypatch):
    path = save_dataset(LAYOUTS[layout](clean), tmp_path / "saved.nc")
    monkeypatch.setattr(xr.Dataset, "to_netcdf", None)
    with xr.open_dataset(path, chunks=chunks, decode_times=layout != "months since") as dataset:
        expected, actual = open_member(path), open_member(dataset)
        assert actual.variables.keys() == expected.variables.keys()
        for name in expected.variables:
            xr.testing.assert_allclose(actual[name].array(), expected[name].array(), rtol=1e-6)


def test_a_lazy_array_can_be_opened_again_with_its_time_bounds(clean):
    daily_bounds = clean.time_bnds.copy(data=clean.time.values[:, None] + [timedelta(-1), timedelta(1)])
    sst = open_member(clean.assign(time_bnds=daily_bounds))["tos"].array()
    reopened = open_member(sst.chunk(time=5))["tos"].array()
    np.testing.assert_array_equal(reopened.days, 2)
    xr.testing.assert_allclose(area_mean(reopened), area_mean(sst))


@pytest.mark.parametrize(("calendar", "days"), [("standard", 366), ("noleap", 365), ("360_day", 360)])
def test_months_have_their_calendars_length(calendar, days, tmp_path):
    data = drop_time_bounds(
        make_synthetic_dataset(1, 30, calendar=calendar, start=2000)[["tos", "time_bnds"]]
    )
    sst = open_member(save_dataset(data, tmp_path / "sst.nc"))["tos"].array()
    assert sst.days.sum() == days
    np.testing.assert_array_equal(sst.days, data.time.dt.days_in_month)
    assert sst.area.sum() == pytest.approx(4 * np.pi * EARTH_RADIUS**2)


def test_the_lazy_array_indexes_like_numpy_and_chunks_for_dask(clean, tmp_path):
    lazy = open_member(save_dataset(clean, tmp_path / "a.nc"))["thetao"].array()
    values = clean.thetao.to_numpy()
    np.testing.assert_array_equal(lazy[3, 1], values[3, 1])
    np.testing.assert_array_equal(lazy[::-5, 2, [7, 1], 4:], values[::-5, 2][:, [7, 1], 4:])
    pytest.importorskip("dask")
    np.testing.assert_allclose(time_mean(lazy.chunk(time=5)), time_mean(lazy))


def test_files_join_by_variable_and_time_and_overlap_makes_members(clean, tmp_path):
    sst, precipitation = clean[["tos", "time_bnds"]], clean[["pr", "time_bnds"]]
    parts = [
        sst.isel(time=slice(11, None)),
        precipitation,
        sst.isel(time=slice(12)),
    ]  # a restart wrote December twice
    paths = [save_dataset(part, tmp_path / f"part{number}.nc") for number, part in enumerate(parts)]
    joined = open_member(*paths)
    np.testing.assert_array_equal(joined["tos"].array(), clean.tos)
    assert "pr" in joined

    same, coarse = (
        save_dataset(sst, tmp_path / "same.nc"),
        save_dataset(sst.thin(lat=2, lon=2), tmp_path / "coarse.nc"),
    )
    observed = save_dataset(sst.assign_attrs(source="a satellite"), tmp_path / "observed.nc")
    assert [len(source.members) for source in open_sources([*paths, same, coarse, observed])] == [2, 1, 1]


def test_an_ensemble_dimension_gives_members(clean, tmp_path):
    data = clean[["time_bnds"]].assign(tos=xr.concat([clean.tos, clean.tos + 1], "realization"))
    (source,) = open_sources([save_dataset(data, tmp_path / "both.nc")])
    first, second = (area_mean(member["tos"].array()) for member in source.members)
    np.testing.assert_allclose(second - first, 1, atol=1e-5)


@pytest.mark.parametrize(
    ("corrupt", "cause"),
    [
        (lambda d: convert_variable(d, "tos", units="furlongs"), "'tos' of .*bad.nc.*'furlongs'"),
        (lambda d: d.assign(tos=d.tos.drop_attrs(deep=False)), "it has no units"),
        (lambda d: d.rename(tos="mystery"), "named as one of tas"),
        (lambda d: d.assign(tos=d.tos.expand_dims(band=2)), "extra dimension 'band'"),
        (lambda d: d.isel(time=[0, 1, 1, 2]), "twice at 1951-02-01"),
        (lambda d: d.assign_coords(lat=d.lat + 90), "not within -90 to 90"),
        (lambda d: d.drop_vars("lon"), "no longitude and latitude"),
        (lambda d: convert_time_to_months(d).assign_coords(time=np.arange(24)), "no time with units"),
        (
            lambda d: convert_time_to_months(d).assign_coords(
                time=convert_time_to_months(d).time.assign_attrs(calendar="mars")
            ),
            "mars",
        ),
        (lambda d: d.assign_attrs(seamline_format=2), "output format 2"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_cause(clean, corrupt, cause, tmp_path):
    with pytest.raises(SetupError, match=cause):
        open_sources([save_dataset(corrupt(clean[["tos", "time_bnds"]]), tmp_path / "bad.nc")])


def test_paths_without_data_are_refused(tmp_path):
    (tmp_path / "text.nc").write_text("not netCDF")
    (tmp_path / "run").mkdir()
    (tmp_path / "run/run.yaml").touch()
    for name, cause in {"absent.nc": "Cannot open", "text.nc": "as netCDF", "run": "no output yet"}.items():
        with pytest.raises(SetupError, match=cause):
            open_sources([tmp_path / name])


def test_orca1_counts_no_halo_twice_and_has_nemos_own_areas():
    directory = get_shared_file("grids/orca1")
    grid, member = read_grid(directory / "ecearth3_grid.nc"), open_member(directory)
    sst = member["tos"].array()[0]
    np.testing.assert_array_equal(sst.notnull(), grid.wet)
    with xr.open_dataset(directory / "ecearth4_oce_T_1990.nc") as file:
        expected = np.average(file.tos.to_numpy()[0][grid.wet], weights=grid.area[grid.wet])
        upward = file.wfo.to_numpy()[0][grid.wet]
    assert area_mean(member["tos"].array()).item() == pytest.approx(expected, abs=1e-4)
    np.testing.assert_array_equal(member["wfo"].array().to_numpy()[0][grid.wet], -upward)
    assert 95 < member["siconc"].array().max() <= 100


def test_orca1_areas_estimated_from_centres_give_nearly_the_same_mean(tmp_path):
    alone = open_member(
        shutil.copy(get_shared_file("grids/orca1/ecearth4_oce_T_1990.nc"), tmp_path / "T.nc")
    )["tos"]
    exact = open_member(get_shared_file("grids/orca1"))["tos"]
    assert "estimate" in alone.cells.area_from
    assert area_mean(alone.array()).item() == pytest.approx(area_mean(exact.array()).item(), abs=0.01)


@pytest.mark.parametrize("name", ["eorca1/nemo_1m_20150101-20150201_grid-T.nc", "orca2/sst_daily_1870.nc"])
def test_other_tripolar_grids_have_the_global_ocean_area(name):
    sst = open_member(get_shared_file(f"grids/{name}"))["tos"].array()
    assert sst.area.where(sst[0].notnull()).sum() == pytest.approx(3.61e14, rel=0.015)
    assert 16 < area_mean(sst)[0] < 19.5


@pytest.mark.parametrize("version", ["3.6", "4.2", "5.0"])
def test_gyre_has_the_volume_of_its_mesh(version):
    directory = get_shared_file(f"grids/gyre_{version}")
    member = open_member(directory)
    temperature = member["thetao"].array()
    with netCDF4.Dataset(directory / "mesh_mask.nc") as mesh:
        volume = (mesh["tmask"][0] * mesh["e1t"][0] * mesh["e2t"][0] * mesh["e3t_1d"][0][:, None, None]).sum()
    assert (temperature.notnull() * temperature.area * temperature.thickness).sum() == pytest.approx(
        volume, rel=3e-3
    )
    assert temperature.days.item() == 360
    assert {"so", "tos", "thkcello"} < member.variables.keys()


def test_nemo_without_xios_writes_contents_and_zeros(clean, tmp_path):
    data = clean.thetao.isel(lat=slice(4, 12), lon=slice(0, 8))
    data = data.where((data.depth < 1000) | (data.lon > 100))
    thickness = (xr.ones_like(data) * (10 + data.depth)).assign_attrs(units="m")
    ioipsl = {"units": "C", "online_operation": "ave(x)"}
    content = (data * thickness).fillna(0).assign_attrs(ioipsl)
    file = xr.Dataset(
        {"votemper": content, "sosstsst": content.isel(depth=0, drop=True), "vovvle3t": thickness}
    )
    lat, lon = xr.broadcast(file.lat, file.lon)
    file = (
        file.assign_coords(nav_lon=lon, nav_lat=lat).drop_vars(["lon", "lat"]).rename_dims(lat="y", lon="x")
    )
    member = open_member(save_dataset(file, tmp_path / "grid_T.nc"))
    np.testing.assert_allclose(member["thetao"].array(), data, rtol=1e-6)
    np.testing.assert_allclose(member["tos"].array(), data[:, 0], rtol=1e-6)


def test_real_annual_files_are_members_with_whole_years():
    pcm, ipsl = open_sources(sorted(get_shared_file("climate").glob("*_tas_annual.nc"), reverse=True))
    assert (len(pcm.members), [member.name for member in ipsl.members]) == (5, ["r2i1p1f1", "r1i1p1f1"])
    for source, years in ((pcm, range(1890, 2000)), (ipsl, range(1850, 2015))):
        for member in source.members:
            tas = member["tas"].array()
            assert list(tas.time.dt.year) == list(years)
            assert tas.days.min() == 365
