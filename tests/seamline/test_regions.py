"""Cell selection by box, against xarray's label slicing."""

import numpy as np
import pytest
import xarray as xr

from seamline.regions import REGIONS, Box

LON, LAT = np.arange(0, 360, 2.5), np.arange(-90, 91, 2.5)


@pytest.mark.parametrize("name", REGIONS)
def test_a_box_selects_the_same_cells_at_any_rounding_offset_and_longitude_origin(name):
    box = REGIONS[name]
    cells = xr.DataArray(np.arange(LAT.size * LON.size).reshape(LAT.size, -1), {"lat": LAT, "lon": LON})
    two_turns = xr.concat([cells, cells.assign_coords(lon=LON + 360)], "lon")
    expected = np.unique(two_turns.sel(lat=slice(box.south, box.north), lon=slice(box.west, box.east)))
    for lon in (LON, (LON + 180) % 360 - 180):
        for offset in (0, 1e-5, -1e-5):
            for dtype in ("f4", "f8"):
                mask = box.contains((lon + offset).astype(dtype), (LAT + offset).astype(dtype)[:, None])
                np.testing.assert_array_equal(np.flatnonzero(mask), expected)


def test_a_box_may_cross_the_prime_meridian():
    assert Box(-10, 10).contains(np.array([345, 355, 5, 15, np.nan]), 0).tolist() == [0, 1, 1, 0, 0]
    with pytest.raises(ValueError, match="west <= east"):
        Box(350, 10)


def test_a_regional_domain_covers_only_the_boxes_inside_it():
    domain = Box(-210, -80, -20, 20)
    assert REGIONS["nino34"].is_covered_by(domain)
    assert not REGIONS["west_pacific"].is_covered_by(domain)
    assert not REGIONS["tropics"].is_covered_by(domain)
