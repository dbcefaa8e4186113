"""The packaged basin map against published areas and known geography."""

import numpy as np
import pytest

from coupler.router.runoff.basins import BasinKind, BasinMap
from seamline.grid import to_unit_vectors

# Areas in 1e12 m2 on TRIP's 1-degree map (Oki and Sud 1998), a point in the basin, and the river's mouth.
TRIP_BASINS = {
    "Amazon": (6.21, (-60, -3), (-50, 0)),
    "Congo": (3.74, (20, 0), (12.4, -6)),
    "Mississippi": (3.23, (-91, 38), (-89.3, 29.2)),
    "Ob": (2.98, (70, 59), (69, 66.8)),
    "Parana": (2.97, (-57, -24), (-58.4, -34)),
    "Nile": (2.96, (32, 13), (31, 31.5)),
    "Yenisei": (2.60, (95, 60), (82.7, 71.8)),
    "Lena": (2.34, (125, 62), (126.7, 72.4)),
    "Niger": (2.11, (3, 13), (6, 4.3)),
    "Amur": (1.86, (128, 49), (141, 53)),
}


@pytest.fixture(scope="module")
def basins():
    return BasinMap.read()


def find_basin(basins, lon, lat):
    return basins.basin_index[abs(basins.grid.lat - lat).argmin(), abs(basins.grid.lon - lon % 360).argmin()]


@pytest.mark.parametrize("name", TRIP_BASINS)
def test_large_basin_has_trips_area_and_the_rivers_mouth(basins, name):
    area, point, mouth = TRIP_BASINS[name]
    index = find_basin(basins, *point)
    assert basins.area[index] == pytest.approx(area * 1e12, rel=0.15)
    offset = to_unit_vectors(basins.mouth_lon[index], basins.mouth_lat[index]) - to_unit_vectors(*mouth)
    assert np.linalg.norm(offset) * 6371 < 300  # km


def test_no_other_river_exceeds_trips_tenth_by_more_than_the_tolerance(basins):
    listed = [find_basin(basins, *point) for _, point, _ in TRIP_BASINS.values()]
    others = np.delete(basins.area * (basins.kind == BasinKind.RIVER), listed)
    assert others.max() < 1.15e12 * TRIP_BASINS["Amur"][0]


@pytest.mark.parametrize(
    ("lon", "lat", "kind"),
    [
        pytest.param(49, 56, BasinKind.CLOSED, id="Volga"),
        pytest.param(83, 39, BasinKind.CLOSED, id="Tarim"),
        pytest.param(17, 11, BasinKind.CLOSED, id="Chari"),
        pytest.param(141, -25, BasinKind.CLOSED, id="Cooper Creek"),
        pytest.param(19, 47, BasinKind.RIVER, id="Danube"),
        pytest.param(-45, 65, BasinKind.ICE_SHEET, id="Greenland"),
        pytest.param(-100, -80, BasinKind.ICE_SHEET, id="Antarctica"),
    ],
)
def test_closed_basins_and_ice_sheets_are_marked(basins, lon, lat, kind):
    assert basins.kind[find_basin(basins, lon, lat)] == kind


def test_basins_cover_the_earths_land(basins):
    assert basins.area.sum() == pytest.approx(149e12, rel=0.02)
    assert basins.area[basins.kind == BasinKind.ICE_SHEET].sum() == pytest.approx(14e12 + 2.2e12, rel=0.1)
