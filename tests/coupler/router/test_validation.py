"""An atmosphere's value is range-checked if, and only if, it can reach the ocean."""

from itertools import product

import numpy as np
import pytest

from coupler.remap import Remapper
from coupler.remap.weights import build_weights
from coupler.router.validation import FieldValidators, build_atmosphere_table
from seamline.description import Description
from seamline.errors import BlowUpError
from seamline.fields import ATMOSPHERE_FIELDS
from seamline.grid import CurvilinearGrid, LatLonGrid
from tests.coupler.router.fluxes.flux_cases import ALL_FIELDS, STEP, make_flux_case, make_window
from tests.helpers.cli import load_output, make_run, run_cli

TIME = make_window("2001-01-01").end
LON, LAT = np.arange(15.0, 360, 30), np.arange(-82.5, 90, 15)
ATMOSPHERE_GRID = LatLonGrid(LON, LAT, np.broadcast_to(LAT[:, None] < -30, (12, 12)).astype(float))
DESCRIPTION = Description("stub", ATMOSPHERE_GRID, STEP, "noleap", ALL_FIELDS)


@pytest.fixture
def coupling(tmp_path):
    """A remapper and its validators, for an ocean north of 40S."""
    lon, lat = np.meshgrid(np.arange(10.0, 360, 20), np.arange(-35.0, 80, 10))
    corner_lon, corner_lat = lon[..., None] + [-10, 10, 10, -10], lat[..., None] + [-5, -5, 5, 5]
    wet = np.ones(lon.shape, bool)
    ocean = CurvilinearGrid(lon, lat, corner_lon, corner_lat, 2e12 * np.cos(np.radians(lat)), wet, ~wet)
    remapper = Remapper(build_weights(ocean, ATMOSPHERE_GRID))
    return remapper, FieldValidators(DESCRIPTION, ocean, tmp_path, remapper.get_source_masks(), ())


def make_field(name, index=None, value=None):
    values = np.full(ATMOSPHERE_GRID.shape, np.mean(ATMOSPHERE_FIELDS[name].valid), np.float32)
    if index:
        values[index] = value
    return {name: values}


@pytest.mark.parametrize("name", ["shortwave_net", "air_temperature"], ids=["conservative", "bilinear"])
def test_an_out_of_range_value_is_refused_exactly_where_it_changes_the_remapped_field(coupling, name):
    remapper, validators = coupling
    expected, outcomes = remapper.to_ocean(make_field(name))[name], set()
    for index in np.ndindex(ATMOSPHERE_GRID.shape):
        fields = make_field(name, index, -1e20)
        reaches_ocean = not np.array_equal(remapper.to_ocean(fields)[name], expected)
        outcomes.add(reaches_ocean)
        if reaches_ocean:
            with pytest.raises(BlowUpError, match=rf"{name} = -1e\+20"):
                validators.atmosphere.check(fields, TIME)
        else:
            validators.atmosphere.check(fields, TIME)
    assert outcomes == {True, False}


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_non_finite_value_over_land_is_refused(coupling, value):
    with pytest.raises(BlowUpError, match=r"shortwave_net = -?(nan|inf) W m-2 at 82.50S"):
        coupling[1].atmosphere.check(make_field("shortwave_net", (0, 0), value), TIME)


def test_the_error_names_the_sea_cell_and_not_a_larger_excess_over_land(coupling):
    fields = make_field("shortwave_net", (0, 0), -500)
    fields["shortwave_net"][6, 0] = -60
    with pytest.raises(BlowUpError, match=r"= -60 W m-2 at 7.50N 15.00E .*\(1 of 144 cells"):
        coupling[1].atmosphere.check(fields, TIME)


@pytest.mark.parametrize(("water", "ice"), list(product(["bulk", "atmosphere"], repeat=2)))
def test_a_value_that_only_the_relaxed_range_admits_changes_no_flux(water, ice):
    groups = ("stress", "turbulent_heat", "radiation")
    settings = {"water": dict.fromkeys(groups, water), "ice": dict.fromkeys(groups, ice), "snow": "rule"}
    case = make_flux_case(64)
    unused_fields = case.build_calculator(ALL_FIELDS, **settings).unused_fields
    assert len(unused_fields) == (7 if water == ice == "bulk" else 1)
    table = build_atmosphere_table(DESCRIPTION, unused_fields)
    exchange = case.window.split(STEP / 3)[1]

    def compute_fluxes(case):
        return case.build_calculator(ALL_FIELDS, **settings).compute_fluxes(exchange, case.surface)

    for name, value in product(unused_fields, (-1e5, 1e5)):
        if table[name].valid[0] <= value <= table[name].valid[1]:
            np.testing.assert_equal(
                compute_fluxes(case.replace_fields(**{name: value})), compute_fluxes(case)
            )


def test_a_run_survives_an_out_of_range_value_from_which_no_flux_is_taken(tmp_path):
    atmosphere = {"bad_value": ["2001-02-01", "shortwave_net", "-60"]}
    fluxes = {"water": {"radiation": "bulk"}, "ice": {"radiation": "bulk"}}
    settings = {"start": "2001-02-01", "length": "6 hours", "output": {"frequencies": ["window"]}}
    run_cli("run", make_run(tmp_path, atmosphere=atmosphere, fluxes=fluxes, **settings))
    fields = load_output(tmp_path, "atmosphere_window")
    assert (fields.rsds - fields.rsus).min() == pytest.approx(-60)
    assert load_output(tmp_path, "ocean_window").qsr_oce.min() >= 0
