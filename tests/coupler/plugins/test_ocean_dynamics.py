"""Transports against CDFTOOLS and planted flows, the basin outline, the mixed layer and the equatorial section."""

import json
import shutil
import tracemalloc
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xarray as xr

from coupler.plugins.report import dynamics
from coupler.plugins.report.build import build_report
from coupler.plugins.report.errors import InsufficientDataError
from coupler.plugins.report.member_statistics import compute_statistics, make_resampler
from coupler.plugins.report.ocean.basins import compute_atlantic_mask
from coupler.plugins.sources import Member, Variable, open_sources
from nemo_config.face_geometry import write_face_geometry
from seamline.errors import SetupError
from tests.coupler.plugins.planted_ocean import (
    AMOC,
    COLD,
    DRAKE,
    HEAT_CAPACITY,
    PACIFIC_CELL,
    WARM,
    Orca2,
    add_time,
    make_regular_ocean,
)
from tests.coupler.plugins.synthetic_data import save_dataset
from tests.shared_data import get_shared_file

AMOC_HEAT = HEAT_CAPACITY * AMOC * (WARM - COLD) / 1e9  # PW
# zomsfglo in Sv of `cdfmoc -vvl` and of `cdfmoc` (CDFTOOLS ccdf6b53) on GYRE 4.2: levels 0 to 2, every third row.
CDFMOC = {
    "e3v": [
        [0, 0.007300, 0.020977, 0.034564, 0.041327, 0.036122, 0.017806, 0],
        [0, 0.028645, 0.016325, 0.010641, 0.005397, -0.011001, -0.014172, 0],
        [0, 0.031549, 0.011903, 0.002231, -0.007879, -0.026602, 0.007954, 0],
    ],
    "e3v_0": [
        [0, 0.009457, 0.036681, 0.064701, 0.075814, 0.065705, 0.039253, 0],
        [0, 0.029876, 0.026684, 0.030841, 0.028190, 0.007992, -0.000192, 0],
        [0, 0.032055, 0.017101, 0.012453, 0.003471, -0.017526, 0.015673, 0],
    ],
}


def open_member(*paths):
    (source,) = open_sources(paths)
    return source.members[0]


def compute_member_statistics(path, worker_count=1):
    with ThreadPoolExecutor(1) as executor:
        return compute_statistics([make_resampler(open_member(path))], executor, worker_count)[0]


def assert_planted_transports(member, rtol):
    scales = np.array([0.5, 1.5])
    np.testing.assert_allclose(dynamics.compute_amoc(member), AMOC * scales, rtol=rtol)
    np.testing.assert_allclose(dynamics.compute_drake_passage_transport(member), DRAKE * scales, rtol=rtol)
    overturning = dynamics.compute_overturning(member).mean("time").interp(lat=26.5)
    assert overturning.max() == pytest.approx(AMOC + PACIFIC_CELL, rel=3 * rtol)
    heat = dynamics.compute_heat_transport(member, "atlantic").interp(lat=26.5)
    np.testing.assert_allclose(heat, AMOC_HEAT * scales, rtol=rtol)


@pytest.fixture(scope="module")
def orca2():
    return Orca2(get_shared_file("nemo5_orca2/domain_cfg.nc"))


@pytest.mark.parametrize(("thickness", "excluded"), [("e3v", ()), ("e3v_0", ("e3v", "thkcello"))])
def test_overturning_agrees_with_cdfmoc(thickness, excluded):
    variables = open_member(get_shared_file("grids/gyre_4.2/mesh_mask.nc").parent).variables
    member = Member("gyre", {name: variable for name, variable in variables.items() if name not in excluded})
    np.testing.assert_allclose(dynamics.compute_overturning(member)[0, :3, ::3], CDFMOC[thickness], atol=2e-6)
    assert any(note.endswith(f"'s {thickness}.") for note in make_resampler(member).derived.notes)
    with pytest.raises(InsufficientDataError, match="across the Atlantic"):
        dynamics.compute_amoc(member)


@pytest.mark.parametrize("layout", ["mass transports", "velocities and mesh", "built-in writer"])
def test_planted_transports_on_orca2_are_recovered(orca2, tmp_path, layout):
    grid_paths = [tmp_path / f"grid_{point}.nc" for point in "TUV"]
    orca2.save(grid_paths[0], "t", votemper=(orca2.temperature, "C"))
    if layout == "mass transports":
        mass = 1026 * orca2.v * orca2.v_area
        heat = 3991.868 * (mass * orca2.temperature).sum(axis=0)
        orca2.save(grid_paths[1], "u", umo=(1026 * orca2.u * orca2.u_area, "kg/s"))
        orca2.save(grid_paths[2], "v", vmo=(mass, "kg/s"), v_heattr=(heat, "W"))
    else:
        orca2.save(grid_paths[1], "u", vozocrtx=(orca2.u, "m/s"))
        orca2.save(grid_paths[2], "v", vomecrty=(orca2.v, "m/s"))
    if layout == "velocities and mesh":
        shutil.copyfile(get_shared_file("nemo5_orca2/domain_cfg.nc"), tmp_path / "domain_cfg.nc")
    elif layout == "built-in writer":
        write_face_geometry(get_shared_file("nemo5_orca2/domain_cfg.nc"), tmp_path)
    assert open_sources([tmp_path])[0].notes == []
    assert_planted_transports(open_member(tmp_path), rtol=1e-5)


def test_without_a_mesh_widths_are_estimated_and_faces_take_the_thinner_cell(orca2, tmp_path):
    orca2.save(tmp_path / "T.nc", "t", thetao=(orca2.temperature, "C"), e3t=(orca2.mesh.e3t_0.values, "m"))
    orca2.save(tmp_path / "U.nc", "u", uo=(orca2.u, "m/s"))
    orca2.save(tmp_path / "V.nc", "v", vo=(orca2.v, "m/s"))
    assert_planted_transports(open_member(tmp_path), rtol=3e-3)


def test_the_barotropic_streamfunction_of_a_planted_gyre(orca2, tmp_path):
    """The flow derives from a streamfunction on F points, which is 0 on land."""
    surface, lon, lat = orca2.wet[0], orca2.mesh.glamf.values, orca2.mesh.gphif.values
    is_open = np.all(
        [np.roll(surface, shift, (0, 1)) for shift in ((0, 0), (-1, 0), (0, -1), (-1, -1))], axis=0
    )
    planted = is_open * 40 * np.exp(-(((lon + 45) / 15) ** 2) - ((lat - 30) / 6) ** 2)
    transport = (
        -1e6 * np.diff(planted, axis=0, prepend=0) * (orca2.u_area > 0) / (orca2.u_area > 0).sum(0).clip(1)
    )
    path = orca2.save(tmp_path / "U.nc", "u", scales=[1], umo=(1026 * transport, "kg/s"))
    result = dynamics.compute_barotropic_streamfunction(open_member(path))[0]
    expected = (planted + np.roll(planted, 1, axis=0)) / 2
    assert result.max() > 38 and np.nanmax(abs(result - expected)) < 1e-3


@pytest.mark.parametrize("variant", ["C grid", "B grid", "north first", "from 180°W", "cm/s", "floor first"])
def test_planted_transports_in_cmip_layouts_are_recovered(tmp_path, variant):
    data = make_regular_ocean(corner=variant == "B grid")
    if variant == "north first":
        data = data.isel(dict.fromkeys(("lat", "lat_u", "lat_v"), slice(None, None, -1)))
    elif variant == "from 180°W":
        for name in ("lon", "lon_u", "lon_v"):
            data = data.assign_coords({name: data[name].copy(data=(data[name] + 180) % 360 - 180)}).sortby(
                name
            )
    elif variant == "cm/s":
        data = data.assign({name: (100 * data[name]).assign_attrs(units="cm/s") for name in ("uo", "vo")})
    elif variant == "floor first":
        data = data.isel(lev=slice(None, None, -1))
    data = add_time(data, [0.5, 1.5])
    paths = [
        save_dataset(data[[name, "lev_bnds", "time_bnds"]], tmp_path / f"{name}_Omon.nc")
        for name in ("thetao", "uo", "vo")
    ]
    assert_planted_transports(open_member(*paths), rtol=5e-4)


@pytest.mark.parametrize(
    ("units", "scale", "attributes"), [("kg/s", 1035e6, {"reference_density": 1035.0}), ("Sv", 1, {})]
)
def test_a_transport_is_divided_by_the_density_that_made_it(units, scale, attributes):
    data = add_time(make_regular_ocean(), [1])
    transport = xr.zeros_like(data.uo).assign_attrs(units=units)
    transport.loc[{"lev": 50, "lat_u": -62}] = DRAKE * scale
    member = open_member(data.assign(umo=transport).assign_attrs(attributes))
    assert dynamics.compute_drake_passage_transport(member).item() == pytest.approx(DRAKE)


@pytest.mark.parametrize("is_file", [True, False])
def test_cmip_sums_by_basin_are_read_in_any_order(tmp_path, is_file):
    lat, sectors = (
        np.arange(80, -80, -2.0),
        [b"indian_pacific_ocean ", b"atlantic_arctic_ocean", b"global_ocean "],
    )
    profile = np.array([PACIFIC_CELL, AMOC, AMOC + PACIFIC_CELL])[:, None] * lat / 26.5
    streamfunction = 1026e6 * profile[:, None] * np.array([0, 1, 0.5, np.nan])[:, None]
    data = xr.Dataset(
        {
            "msftyz": (("basin", "lev", "rlat"), streamfunction, {"units": "kg/s"}),
            "hfbasin": (("basin", "rlat"), 1e14 * profile, {"units": "W"}),
        },
        {"rlat": lat, "lev": ("lev", [0, 1000, 2000, 3000], {"units": "m"}), "sector": ("basin", sectors)},
    )
    data = add_time(data, [0.5, 1.5])
    member = open_member(save_dataset(data, tmp_path / "Omon.nc") if is_file else data)
    np.testing.assert_allclose(dynamics.compute_amoc(member), [0.5 * AMOC, 1.5 * AMOC], rtol=1e-6)
    heat = dynamics.compute_heat_transport(member).mean("time").interp(lat=26.5)
    assert heat == pytest.approx(0.1 * (AMOC + PACIFIC_CELL))
    with pytest.raises(SetupError, match="no variable `sector` names its basins"):
        open_member(data.drop_vars("sector"))


def test_a_thickness_without_a_time_axis_is_used(tmp_path):
    data = make_regular_ocean()
    half = (0 * data.thetao + data.lev_bnds.diff("bnds").squeeze() / 2).assign_attrs(units="m")
    save_dataset(data[["lev_bnds"]].assign(thkcello=half), tmp_path / "thkcello_Ofx.nc")
    save_dataset(add_time(data, [1]), tmp_path / "Omon.nc")
    assert open_sources([tmp_path])[0].notes == []
    assert dynamics.compute_amoc(open_member(tmp_path)).item() == pytest.approx(AMOC / 2, rel=5e-4)


def test_a_value_that_goes_missing_at_sea_is_not_counted_as_zero():
    data = add_time(make_regular_ocean(), [1, 1])
    data.vo.loc[{"time": 45, "lev": 50, "lat_v": 28, "lon_v": 322}] = np.nan
    data.uo.loc[{"time": 45, "lev": 50, "lat_u": -62, "lon_u": 292}] = np.nan
    for compute in (dynamics.compute_amoc, dynamics.compute_drake_passage_transport):
        assert compute(open_member(data)).isnull().values.tolist() == [False, True]


def test_unsupported_requests_name_their_cause():
    data = add_time(make_regular_ocean(), [1])
    with pytest.raises(SetupError, match="basin='pacific'"):
        dynamics.compute_overturning(open_member(data), "pacific")
    with pytest.raises(InsufficientDataError, match="hfy, or thetao"):
        dynamics.compute_heat_transport(open_member(data.drop_vars("thetao")))
    with pytest.raises(InsufficientDataError, match="from Antarctica to South America"):
        dynamics.compute_drake_passage_transport(open_member(data.assign(uo=data.uo.fillna(0) + 0.01)))


@pytest.mark.parametrize(
    "grid", ["grids/orca2/sst_daily_1870.nc", "grids/eorca1/nemo_1m_20150101-20150201_grid-T.nc"]
)
def test_the_atlantic_outline_crosses_water_only_in_the_south_and_at_bering_strait(grid):
    sst = open_member(get_shared_file(grid))["tos"].array()[0]
    lon, lat, is_sea = sst.lon.values % 360, sst.lat.values, sst.notnull().values
    atlantic = compute_atlantic_mask(lon, lat)
    assert (
        atlantic[(abs(lon - 320) < 15) & (abs(lat - 26.5) < 25)].all()
        and not atlantic[abs(lon - 180) + abs(lat) < 55].any()
    )
    is_open = (abs(lat + 32) < 2.5) | ((abs(lat - 66) < 2) & (abs(lon - 190) < 4))
    for axis in (0, 1):
        is_crossing = is_sea & np.roll(is_sea, 1, axis) & (atlantic != np.roll(atlantic, 1, axis))
        assert [*zip(lon[is_crossing & ~is_open], lat[is_crossing & ~is_open], strict=True)] == []


def make_stratified_ocean(temperature):
    """`temperature` maps depth and longitude to degC. The salinity is 35."""
    edges, lon, lat = np.arange(0, 501.0, 20), np.arange(1.0, 360, 2), np.arange(-5.0, 6, 2)
    depth = xr.DataArray(edges[1:] - 10, dims="lev", attrs={"units": "m"})
    data = xr.Dataset(coords={"lev": depth, "lat": lat, "lon": lon})
    thetao = (temperature(data.lev, data.lon) + 0 * data.lat).transpose("lev", "lat", "lon")
    fields = {"thetao": thetao.assign_attrs(units="degC"), "so": (0 * thetao + 35).assign_attrs(units="psu")}
    return open_member(add_time(data.assign(fields), [1]))


def test_the_mixed_layer_ends_where_the_density_has_risen_by_the_threshold():
    """At 20 degC and a salinity of 35, the expansion coefficient is 2.57e-4 K-1, so 0.03 kg m-3 is 0.114 K."""
    member = make_stratified_ocean(
        lambda depth, lon: (20 - 0.002 * (depth - 110).clip(0) * (lon < 180)).where(
            (lon < 270) | (depth < 200)
        )
    )
    depth = dynamics.compute_mixed_layer_depth(member)[0, 0]
    np.testing.assert_allclose(depth[[10, 100, 170]], [110 + 0.114 / 0.002, 500, 200], atol=1)


def test_a_sloping_thermocline_is_recovered():
    def compute_depth(lon):
        return 180 - 0.8 * (lon - 130)

    member = make_stratified_ocean(lambda depth, lon: (20 + 0.02 * (compute_depth(lon) - depth)).clip(5, 30))
    section = dynamics.compute_equatorial_section(member)
    assert (section.lon[0], section.lon[-1]) == (131, 279)
    np.testing.assert_allclose(
        dynamics.compute_isotherm_depth(section)[0], compute_depth(section.lon), atol=0.01
    )
    assert dynamics.compute_isotherm_depth(section, 35).isnull().all()


def test_the_report_gives_the_planted_transports_beside_the_observed_ones(tmp_path):
    path = save_dataset(add_time(make_regular_ocean(), [0.5, 1.5]), tmp_path / "ocean.nc")
    page = build_report([path], tmp_path / "out").read_text()
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert summary["amoc"]["mean"] == pytest.approx(AMOC, rel=5e-4)
    assert summary["drake_passage"]["mean"] == pytest.approx(DRAKE, rel=5e-4)
    assert summary["overturning"]["max"] == pytest.approx(AMOC + PACIFIC_CELL, rel=5e-4)
    assert (summary["atlantic_overturning"]["max_depth"], summary["overturning"]["units"]) == (1000, "Sv")
    score = summary["scorecard"]["amoc_heat_transport"]
    assert (score["value"], score["observed"]) == (pytest.approx(AMOC_HEAT, rel=5e-4), 1.2)
    assert score["source"] in page
    for name in (
        "overturning",
        "transports",
        "heat_transport",
        "barotropic_streamfunction",
        "equatorial_pacific",
    ):
        assert all(
            variable.attrs["units"]
            for variable in xr.load_dataset(tmp_path / f"out/{name}.nc").variables.values()
        )


def test_the_pass_reads_each_record_once_after_the_mask_and_agrees_with_the_functions(tmp_path, monkeypatch):
    scales = np.random.default_rng(0).uniform(0.5, 1.5, 36)
    path = save_dataset(add_time(make_regular_ocean(), scales), tmp_path / "ocean.nc")
    reads, read = Counter(), Variable.read

    def count_reads(self, record, files):
        reads[self.quantity.name, record] += 1
        return read(self, record, files)

    monkeypatch.setattr(Variable, "read", count_reads)
    statistics = compute_member_statistics(path, worker_count=3)
    assert len(reads) == 3 * 36 and {key for key, count in reads.items() if count > 1} == {
        ("uo", 0),
        ("vo", 0),
    }
    member = open_member(path)
    np.testing.assert_array_equal(statistics.get_series("amoc"), dynamics.compute_amoc(member))
    expected = dynamics.compute_overturning(member, "atlantic").mean("time")
    np.testing.assert_allclose(statistics.get_map("atlantic_overturning"), expected, atol=1e-5)


def test_memory_grows_only_by_the_series(tmp_path):
    def measure_peak_bytes(year_count):
        data = add_time(make_regular_ocean(), np.ones(year_count), days=360)
        path = save_dataset(data, tmp_path / f"{year_count}.nc")
        tracemalloc.start()
        try:
            compute_member_statistics(path)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    measure_peak_bytes(3)  # for the imports and caches
    streamfunction_bytes = 4 * 90 * 40
    assert measure_peak_bytes(70) - measure_peak_bytes(7) < 63 * streamfunction_bytes / 2
