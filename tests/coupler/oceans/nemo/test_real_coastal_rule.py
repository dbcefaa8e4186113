"""The coastal rule with real NEMO and SI3, from thick ice under very cold air. Needs SEAMLINE_NEMO."""

import numpy as np
import pytest

from coupler.oceans.nemo.configuration import Configuration
from coupler.oceans.nemo.settings import NemoSettings
from tests.coupler.oceans.nemo.coupled_runs import run_with
from tests.helpers.cli import load_output
from tests.helpers.toy_atmosphere import Toy

pytestmark = pytest.mark.heavy

RULES = {"none": {"coastal_ice_limit": 1}, "paper": {"coastal_ice_thickness": 0}, "default": {}}
# Thick ice in the north and thin ice in the south. Without dynamics, all change is thermodynamic.
ICE_NAMELIST = {
    "namini": {"rn_hti_ini_n": 4.5, "rn_hti_ini_s": 1.0, "rn_thres_sst": 0.3},
    "nampar": {"ln_icedyn": False},
}


class PolarNight(Toy):
    """Air at 235 K and no shortwave, poleward of 50 degrees."""

    def _compute_fields(self, temperature, skin, gust, date):
        is_polar = abs(self.lat) > np.radians(50)
        fields = super()._compute_fields(np.where(is_polar, 235.0, temperature), skin, gust, date)
        return fields | {"shortwave_down": np.where(is_polar, 0.0, fields["shortwave_down"])}


def run_polar_night(real, directory, fluxes):
    """Return the ocean's grid and its output for each window."""
    ocean = real(directory / "nemo", namrun="nn_write = -1") | {"namelist": ICE_NAMELIST}
    configuration = Configuration(NemoSettings(**ocean))
    if configuration.version.name == "3.6":
        pytest.skip("SEAMLINE_NEMO must have SI3")
    atmosphere = {"model": f"{__name__}:PolarNight", "own_fluxes": False}
    run_with(directory, ocean, length="54 hours", atmosphere=atmosphere, fluxes=fluxes)
    return configuration.grid, load_output(directory, "ocean_window")


def compute_regional_means(grid, windows):
    """Return the ice growth (mm per day) and the heat flux (W m-2) of the first two days, by region."""
    volume = (windows.siconc / 100 * windows.sithick.fillna(0)).values
    thick, thin = volume[0] > 3.5, (volume[0] > 0.5) & (volume[0] < 2)
    regions = {
        "thick coastal": thick & grid.coastal,
        "thin coastal": thin & grid.coastal,
        "thick offshore": thick & ~grid.coastal,
    }
    assert all(mask.sum() > 20 for mask in regions.values())
    fields = {"growth": 1000 * (volume[8] - volume[0]) / 2, "heat": windows.hfds.values[:8].mean(axis=0)}
    return {
        (name, region): float(np.average(values[mask], weights=grid.area[mask]))
        for name, values in fields.items()
        for region, mask in regions.items()
    }


def test_the_default_rule_acts_as_the_papers_on_thick_coastal_ice_and_leaves_other_ice(real, tmp_path):
    free, paper, default = (
        compute_regional_means(*run_polar_night(real, tmp_path / name, fluxes))
        for name, fluxes in RULES.items()
    )
    print(free, paper, default, sep="\n")
    heat, growth = ("heat", "thick coastal"), ("growth", "thick coastal")
    assert free[heat] < -50 and paper[heat] == default[heat] == 0
    # Without any surface flux, the initial ice at 263 K still freezes water as it warms.
    assert default[growth] == pytest.approx(paper[growth], rel=0.01)
    assert default[growth] < 0.6 * free[growth]
    assert paper["growth", "thin coastal"] < 0.7 * free["growth", "thin coastal"]
    for region in ("thin coastal", "thick offshore"):
        assert default["growth", region] == pytest.approx(free["growth", region], rel=0.01)
