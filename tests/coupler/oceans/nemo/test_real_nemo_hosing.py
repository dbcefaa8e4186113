"""Hosing in the mass of a real NEMO, if SEAMLINE_NEMO names one: see docs/nemo.md."""

import numpy as np
import pytest

from nemo_config import read_grid
from tests.coupler.oceans.nemo.coupled_runs import read_last_restarts, run_with
from tests.coupler.oceans.nemo.ocean_content import compute_content
from tests.coupler.perturbations.harness import HOSING
from tests.helpers.cli import load_output

pytestmark = pytest.mark.heavy


def test_hosing_adds_its_total_to_nemos_mass(real, tmp_path):
    """The hosing ends a window before the run, because NEMO averages the fluxes of consecutive steps."""
    masses, other_water = [], []
    for name, total in {"control": "0 Sv", "hosed": "0.3 Sv"}.items():
        run = tmp_path / name
        ocean = real(run / "nemo", namrun="nn_write = -1") | {"freshwater_budget": 0}
        hosing = HOSING | {"total": total, "period": ["2001-03-21 06:00", "2001-03-21 18:00"]}
        run_with(run, ocean, length="1 day", perturbations={"hosing": hosing})
        mesh_mask = next(run.glob("output/m00/*mesh_mask.nc"))
        grid, budget = read_grid(mesh_mask), load_output(run, "budget")
        masses.append(np.sum((compute_content(read_last_restarts(run), mesh_mask)[1] * grid.area)[grid.wet]))
        other_water.append(float((budget.water_sent - budget.water_hosing).sum() * budget.sea_area) * 21600)
    np.testing.assert_allclose(budget.water_hosing * budget.sea_area, [0, 3e8, 3e8, 0], rtol=1e-6)
    gain, response = ((hosed - control) / 43200 / 1e9 for control, hosed in (masses, other_water))
    print(f"NEMO gained {gain:.6f} Sv more than the control, {response:.1e} Sv of it from the other fluxes")
    assert gain == pytest.approx(0.3, rel=1e-3)
