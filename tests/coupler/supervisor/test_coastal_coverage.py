"""The fraction of the ice zone that `check` attributes to the coastal rule."""

import re

import numpy as np
import pytest
import xarray as xr
from scipy import ndimage

from coupler.oceans import climatology
from coupler.supervisor.preflight.coastal_coverage import compute_coastal_coverage, describe_coastal_rule
from nemo_config import read_grid
from seamline.grid import CurvilinearGrid, LatLonGrid
from tests.shared_data import get_shared_file


@pytest.mark.parametrize("ice_limit", [0.1, 0.8])
def test_the_printed_coverage_equals_an_independent_computation(ice_limit):
    dataset = xr.load_dataset(climatology.PATH)
    coastal = ndimage.maximum_filter(dataset.wet == 0, size=3, mode=("constant", "wrap"))
    ice_area = dataset.ice_fraction * dataset.wet * np.cos(np.radians(dataset.lat))
    masked = ice_area * (dataset.ice_fraction > ice_limit) * coastal
    expected = [
        100 * (masked.where(mask).sum() / ice_area.where(mask).sum()).item()
        for mask in (dataset.lat > 0, dataset.lat < 0)
    ]
    line = describe_coastal_rule(climatology.Climatology.read().grid, ice_limit, 0)[0]
    assert [float(text) for text in re.findall(r"(\d+) %", line)] == pytest.approx(expected, abs=0.5)


def test_coastal_cells_hold_22_percent_of_the_northern_ice_in_a_real_orca2_run():
    grid = read_grid(get_shared_file("nemo5_orca2/domain_cfg.nc"))
    with xr.open_dataset(get_shared_file("nemo5_orca2/exchange.nc"), decode_times=False) as exchange:
        coverage = compute_coastal_coverage(grid, exchange.OIceFrc.values[-1:, grid.wet], ice_limit=0)
    assert coverage["northern"] == pytest.approx(0.22, abs=0.005)


def test_no_figure_is_given_without_ice_or_without_the_rule():
    cells = LatLonGrid(np.arange(5.0, 360, 10), np.arange(-85.0, 90, 10), np.zeros((18, 36)))
    tropical = CurvilinearGrid.from_lat_lon(cells, np.broadcast_to(abs(cells.lat[:, None]) < 20, cells.shape))
    assert "no sea ice" in describe_coastal_rule(tropical, 0.1, 0)[0]
    assert describe_coastal_rule(tropical, 1, 2.5) == ["It is off: fluxes.coastal_ice_limit is 1."]
