"""The default coastal rule, which masks only the cooling of thick ice."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from seamline.fields import OCEAN_FLUX_FIELDS
from tests.coupler.router.fluxes.flux_cases import STEP, make_flux_case


def compute_net_heat(fluxes, surface):
    return fluxes[f"solar_{surface}"].astype(float) + fluxes[f"nonsolar_{surface}"]


@pytest.mark.parametrize("seed", range(6))
def test_only_the_cooling_of_thick_coastal_cells_is_masked(seed):
    case, threshold = make_flux_case(seed=seed, coastal_fraction=0.5), (2.5, 1)[seed % 2]
    interval = case.window.split(STEP / (1 + seed % 3))[0]
    calculator = case.build_calculator(coastal_ice_thickness=threshold)
    sent = calculator.compute_fluxes(interval, case.surface)
    free = case.build_calculator(coastal_ice_limit=1).compute_fluxes(interval, case.surface)
    ice, is_coastal = case.surface["ice_fraction"], case.grid.coastal[case.grid.wet]
    volume, added_heat = ice * case.surface["ice_thickness"], 0
    is_unaffected, is_thick = ~is_coastal | (volume <= threshold), is_coastal & (volume >= 1.4 * threshold)
    for name, field in OCEAN_FLUX_FIELDS.items():
        cells = is_unaffected if field.units.startswith("W") else slice(None)
        assert_array_equal(sent[name][cells], free[name][cells], err_msg=name)
    for surface, fraction in {"water": 1 - ice, "ice": ice}.items():
        net_heat, free_heat = compute_net_heat(sent, surface), compute_net_heat(free, surface)
        assert free_heat[is_thick].min() < 0 < free_heat[is_thick].max()
        assert_array_equal(net_heat[is_thick], np.maximum(free_heat[is_thick], 0))
        assert np.all((free_heat - 1e-4 <= net_heat) & (net_heat <= np.maximum(free_heat, 0) + 1e-4))
        added_heat += (fraction * (net_heat - free_heat)) @ case.area
    assert calculator.budget_terms["heat_coastal"] == pytest.approx(added_heat, rel=1e-6)


def test_the_onset_is_monotonic_and_has_no_step_in_value_or_slope():
    thickness = np.linspace(2, 4, 1001)
    case = make_flux_case(coastal_fraction=1).replace_fields(
        ice_fraction=1,
        ice_thickness=thickness,
        air_temperature=235,
        ice_temperature=250,
        shortwave_down=0,
        longwave_down=150,
    )
    sent, free = case.compute_fluxes(), case.compute_fluxes(coastal_ice_limit=1)
    factor, slope_factor = (sent[name] / free[name] for name in ("nonsolar_ice", "nonsolar_ice_slope"))
    assert_allclose(factor[[250, 500, 750]], [1, 0.5, 0], atol=1e-6)
    assert np.diff(factor).max() < 1e-6 and abs(np.diff(factor, 2)).max() < 1e-4
    assert_allclose(slope_factor, factor, atol=1e-6)
