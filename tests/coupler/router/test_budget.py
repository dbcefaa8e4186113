import numpy as np
import pytest

from coupler.oceans.climatology import Climatology
from coupler.oceans.slab.exchange import initialize_columns, read_columns
from seamline.time import parse_date
from tests.helpers.cli import load_output, make_run, run_cli

CASES = {
    "defaults": {},
    "no native fluxes": {"atmosphere": {"own_fluxes": False}, "fluxes": {"coastal_ice_thickness": 0}},
    "bulk, hourly, some off": {
        "coupling": {"exchange_every": "1 hour"},
        "fluxes": {"water": {"turbulent_heat": "bulk"}, "switched_off": ["sublimation", "heat_ice"]},
    },
}


@pytest.fixture(scope="module", params=CASES)
def run(request, tmp_path_factory):
    run_directory = make_run(
        tmp_path_factory.mktemp("run"), output={"frequencies": "window"}, **CASES[request.param]
    )
    run_cli("run", run_directory)
    return run_directory, request.param


def test_the_terms_sum_to_the_sent_flux_in_every_window(run):
    budget = load_output(run[0], "budget")
    assert len(budget.time) == 8
    for kind, tolerance in {"heat": 1e-4, "water": 1e-4 / 2.5e6}.items():
        unexplained, sent = f"{kind}_unexplained", f"{kind}_sent"
        terms = {name for name in budget if name.startswith(kind)} - {unexplained, sent}
        assert budget[sent].dtype == np.float64
        assert abs(budget[unexplained]).max() < tolerance
        assert abs(sum(budget[term] for term in terms) - budget[sent]).max() < tolerance
    large = {
        "defaults": ["heat_land_cells", "heat_ice", "heat_leads", "heat_conservation"],
        "no native fluxes": ["heat_derived", "heat_coastal"],
        "bulk, hourly, some off": ["heat_bulk_water", "heat_switched_off"],
    }
    assert all(abs(budget[term].mean()) > 0.01 for term in large[run[1]])


def test_the_ocean_gets_the_atmospheres_flux_and_the_selected_terms_in_every_window(run):
    budget = load_output(run[0], "budget")
    for kind, tolerance in {"heat": 1e-4, "water": 1e-11}.items():
        terms = ("from_atmosphere", "derived", "bulk_water", "switched_off", "runoff")
        expected = sum(budget.get(f"{kind}_{term}", 0) for term in terms)
        assert abs(budget[f"{kind}_sent"] - expected).max() < tolerance
        assert abs(budget[f"{kind}_conservation"]).min() > 10 * tolerance or run[1] == "no native fluxes"


def test_the_sent_flux_equals_the_change_in_ocean_content(run):
    budget, climatology = load_output(run[0], "budget"), Climatology.read()
    first = initialize_columns(climatology, parse_date("2001-01-31", "standard"))
    last = read_columns(run[0] / "restart" / "m00" / "2001-02-02")

    def compute_mean_rate(change):
        return np.average(change, weights=climatology.grid.area[climatology.grid.wet]) / (2 * 86400)

    heat = last.compute_heat_content() - first.compute_heat_content() - last.heat_added
    assert compute_mean_rate(heat) == pytest.approx(budget.heat_sent.mean().item(), abs=1e-9)
    assert compute_mean_rate(last.water_gained) == pytest.approx(budget.water_sent.mean().item(), rel=1e-12)


def test_the_budget_agrees_with_the_maps(run):
    budget, ocean = load_output(run[0], "budget"), load_output(run[0], "ocean_window")
    ocean["wfo"] = sum(ocean[name].astype(float) for name in ("wfo", "friver", "ficeberg") if name in ocean)
    means = ocean[["hfds", "wfo"]].astype(float).weighted(ocean.areacello.fillna(0)).mean(("y", "x"))
    np.testing.assert_allclose(means.hfds, budget.heat_sent, atol=1e-4)
    np.testing.assert_allclose(means.wfo, budget.water_sent, atol=1e-11)
