"""Transforms: the guide's example in whole runs, and the chain and the preflight check in process."""

import json
import re
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from coupler.config.perturbation_settings import RESERVED_NAMES, PerturbationSettings
from coupler.config.settings import RunSettings
from coupler.router.diagnostics.budget import BUDGET_TERMS
from coupler.router.fluxes import BUDGET_TERM_DESCRIPTIONS
from coupler.router.transforms import TransformChain
from coupler.transforms import Exchange, Transform, TransformContext
from coupler.transforms.plugin import build_transform
from coupler.transforms.preflight import check_transforms
from seamline.description import Description
from seamline.errors import BlowUpError, SetupError
from seamline.fields import OCEAN_FLUX_FIELDS
from seamline.grid import LatLonGrid
from seamline.settings import RunPath, Section, validate_config
from tests.coupler.router.fluxes.flux_cases import ALL_FIELDS, STEP, make_flux_case
from tests.helpers.cli import ROOT, assert_same_results, load_output, make_run, run_cli

CASE = make_flux_case()
DESCRIPTION = Description(
    "stub", LatLonGrid(np.zeros(1), np.zeros(1), np.zeros((1, 1))), STEP, "noleap", ALL_FIELDS
)
GUIDE = (ROOT / "docs" / "writing-a-transform.md").read_text()


class Rescale(Transform):
    class Settings(Section):
        seed: int = 0
        style: str = "in_place"

    def transform_fluxes(self, fluxes, exchange):
        random = np.random.default_rng(self.settings.seed)
        factors = {name: random.uniform(0, 2, values.shape) for name, values in fluxes.items()}
        if self.settings.style == "return":
            return {name: factor * fluxes[name] for name, factor in factors.items()}
        for name, factor in factors.items():
            if self.settings.style == "assign":
                fluxes[name] = factor * fluxes[name]
            else:
                fluxes[name] *= factor
        return None


class Faulty(Transform):
    class Settings(Section):
        fault: str = ""
        file: RunPath | None = None

    def check_setup(self):
        if self.settings.fault == "rejects":
            raise SetupError("The region is empty.")
        return [self.settings.file.read_text()] if self.settings.file else []

    def transform_fluxes(self, fluxes, exchange):
        if self.settings.fault == "writes_surface":
            exchange.surface["ice_fraction"][:] = 0
        return {
            "unknown_field": {"rainn": fluxes["rain"]},
            "diagnostic_field": {"net_heat": fluxes["rain"]},
            "wrong_shape": {"rain": np.zeros((2, 2))},
        }.get(self.settings.fault)

    def transform_surface(self, surface, window):
        if self.settings.fault == "masks_sst":
            return {"sea_temperature": np.ma.masked_greater(surface["sea_temperature"], 300)}
        return None

    def get_state(self):
        return {"label": "text"} if self.settings.fault == "text_state" else {}


def make_section(transform_class, **keys):
    return {"action": f"{__name__}:{transform_class.__name__}", **keys}


def build_chain(tmp_path, **sections):
    context = TransformContext(CASE.grid, DESCRIPTION, CASE.window, STEP)
    transforms = [
        build_transform(name, PerturbationSettings(**keys), context, tmp_path / "run.yaml")
        for name, keys in sections.items()
    ]
    return TransformChain(transforms, CASE.grid, SimpleNamespace(previous=None))


def build_settings(tmp_path, perturbations):
    values = {
        "start": "2001-01-01",
        "length": "1 day",
        "atmosphere": {"model": "stub"},
        "ocean": {"model": "mixed_layer"},
    }
    return validate_config(RunSettings, values | {"perturbations": perturbations}, tmp_path / "run.yaml")


def run_preflight(tmp_path, **sections):
    return check_transforms(build_settings(tmp_path, sections), CASE.grid, DESCRIPTION, tmp_path / "run.yaml")


def compute_totals(fluxes):
    """Return the shortwave, heat and water per area of ocean, in float64."""
    ice, fluxes = CASE.surface["ice_fraction"].astype(float), {k: v.astype(float) for k, v in fluxes.items()}
    solar, nonsolar = (
        (1 - ice) * fluxes[f"{k}_water"] + ice * fluxes[f"{k}_ice"] for k in ("solar", "nonsolar")
    )
    return solar, solar + nonsolar, fluxes["rain"] + fluxes["snow"] - fluxes["evaporation"]


@pytest.mark.parametrize("style", ["in_place", "assign", "return"])
@pytest.mark.parametrize("seed", range(3))
def test_terms_and_diagnostic_fluxes_account_for_any_change(tmp_path, style, seed):
    first, second = (make_section(Rescale, seed=seed + offset, style=style) for offset in (0, 10))
    totals, exchange = [compute_totals(CASE.compute_fluxes())], None
    for sections in ({"a": first}, {"a": first, "b": second}):
        original = Exchange(CASE.window, CASE.window, {}, CASE.surface, CASE.compute_fluxes(), {})
        exchange = build_chain(tmp_path, **sections).apply_to_fluxes(original)
        totals.append(compute_totals(exchange.fluxes))
    for name, before, after in zip("ab", totals, totals[1:], strict=False):
        for kind, index in {"heat": 1, "water": 2}.items():
            expected = (after[index] - before[index]) @ CASE.area
            assert exchange.budget_terms[f"{kind}_{name}"] == pytest.approx(expected, rel=1e-9)
            assert expected != 0
    np.testing.assert_allclose(exchange.fluxes["net_shortwave"], totals[-1][0], rtol=1e-6)
    np.testing.assert_allclose(exchange.fluxes["net_heat"], totals[-1][1], atol=1e-3)
    assert all(exchange.fluxes[name].dtype == np.float32 for name in OCEAN_FLUX_FIELDS)


def test_a_masked_surface_value_fails_the_range_check(tmp_path):
    chain = build_chain(tmp_path, pacemaker=make_section(Faulty, fault="masks_sst"))
    with pytest.raises(BlowUpError, match=r"pacemaker.*sea_temperature ?= ?nan"):
        chain.apply_to_surface(CASE.surface, CASE.window)


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ({"action": "hose"}, "action='hose' is not installed"),
        ({"action": "missing_module:Hose"}, "missing_module"),
        ({"action": "pathlib:Path"}, "is not a transform"),
        (make_section(Faulty, falt=1), "Did you mean 'fault'"),
        (make_section(Faulty, file="absent.txt"), "absent.txt"),
        (make_section(Faulty, fault="rejects"), "The region is empty"),
        (make_section(Faulty, fault="unknown_field"), "'rainn'. Did you mean 'rain'"),
        (make_section(Faulty, fault="diagnostic_field"), "unknown field 'net_heat'"),
        (make_section(Faulty, fault="wrong_shape"), r"shape \(2, 2\), expected \(1001,\)"),
        (make_section(Faulty, fault="writes_surface"), "read-only"),
        (make_section(Faulty, fault="text_state"), "'label' has dtype"),
    ],
)
def test_the_preflight_check_names_the_perturbation_and_its_fault(tmp_path, section, message):
    with pytest.raises(SetupError, match=message) as caught:
        run_preflight(tmp_path, hosing=section)
    assert "perturbations.hosing" in str(caught.value)


def test_the_preflight_check_returns_lines_and_resolves_paths_in_the_run_directory(tmp_path):
    (tmp_path / "region.txt").write_text("12 cells")
    assert run_preflight(tmp_path, Hosing=make_section(Faulty, FILE="region.txt"))[1] == "hosing: 12 cells"


@pytest.mark.parametrize(
    "names", [["coastal"], ["two words"], ["a" * 33], ["a", "A"], [f"p{i}" for i in range(65)]]
)
def test_invalid_names_are_rejected(tmp_path, names):
    with pytest.raises(SetupError, match="perturbations"):
        build_settings(tmp_path, {name: {"action": "any"} for name in names})


def test_every_built_in_budget_term_has_a_reserved_name():
    terms = [*BUDGET_TERM_DESCRIPTIONS, *BUDGET_TERMS["heat"], *BUDGET_TERMS["water"]]
    assert {term.partition("_")[2] for term in terms} <= RESERVED_NAMES


def test_perturbations_are_sorted_and_result_affecting(tmp_path):
    settings = build_settings(
        tmp_path, {"b": {"action": "Any", "flux": 1}, "a": {"action": "m:C"}, "c": None}
    )
    assert list(settings.perturbations) == ["a", "b"]
    recorded, baseline = (
        each.get_result_affecting_settings() for each in (settings, build_settings(tmp_path, None))
    )
    assert not any("perturbations" in key for key in baseline)
    assert recorded == baseline | {
        "perturbations.a.action": "m:C",
        "perturbations.b.action": "any",
        "perturbations.b.flux": 1,
    }


WARM_SURFACE = """

class WarmSurface(Transform):
    def transform_surface(self, surface, window):
        surface["sea_temperature"] += 2
"""
ARCTIC = {"arctic": {"action": "heating:Heating", "flux": 10}}


@pytest.fixture(scope="module")
def run_command(tmp_path_factory):
    """`run_cli` with the guide's module on the path."""
    directory = tmp_path_factory.mktemp("modules")
    (directory / "heating.py").write_text(
        re.search(r"```python\n(.*?)```", GUIDE, re.DOTALL)[1] + WARM_SURFACE
    )
    return partial(run_cli, environment={"PYTHONPATH": f"{ROOT}:{directory}"})


@pytest.fixture(scope="module")
def execute_run(tmp_path_factory, run_command):
    def execute(perturbations, **settings):
        defaults = {
            "length": "1 day",
            "output": {"frequencies": "window"},
            "coupling": {"exchange_every": "3 hours"},
        }
        directory = make_run(
            tmp_path_factory.mktemp("run"), perturbations=perturbations, **defaults | settings
        )
        run_command("run", directory)
        return directory

    return execute


@pytest.fixture(scope="module")
def control(execute_run):
    return execute_run({})


def test_the_guides_transform_has_the_known_budget_term_in_one_leg_and_in_two(execute_run, control):
    perturbations = ARCTIC | {"warm": {"action": "heating:WarmSurface"}}
    run = execute_run(perturbations)
    budget, ocean = load_output(run, "budget"), load_output(run, "ocean_window")
    area = ocean.areacello.fillna(0)
    expected = 10 * (np.arange(4) * 2 + 1.5) / 8 * float(area.where(ocean.lat > 60).sum() / area.sum())
    means = ocean[["hfds", "transform_arctic_flux"]].astype(float).weighted(area).mean(("y", "x"))
    np.testing.assert_allclose(budget.heat_arctic, expected, rtol=1e-5)
    np.testing.assert_allclose(means.transform_arctic_flux, expected, rtol=1e-5)
    np.testing.assert_allclose(means.hfds, budget.heat_sent, atol=1e-4)
    assert abs(budget.heat_unexplained).max() < 1e-4
    assert not budget.water_arctic.any() and not budget.heat_warm.any()

    # The toy's air temperature follows the surface that it receives. The ocean's own SST is not shifted.
    warming = load_output(run, "atmosphere_window").tas - load_output(control, "atmosphere_window").tas
    np.testing.assert_allclose(warming[0, 6], 0.9 * 2, atol=1e-3)
    assert abs(ocean.tos - load_output(control, "ocean_window").tos)[0].max() < 0.05

    assert_same_results(run, execute_run(perturbations, leg_length="12 hours"))


def test_a_zero_perturbation_changes_no_bit(execute_run, control):
    run = execute_run({"arctic": ARCTIC["arctic"] | {"flux": 0}})
    for kind in ("budget", "ocean_window", "atmosphere_window"):
        expected, actual = load_output(control, kind), load_output(run, kind)
        for name in expected.variables:
            assert actual[name].values.tobytes() == expected[name].values.tobytes(), name
    expected, actual = (
        json.loads((each / "restart/m00/2001-02-01/manifest.json").read_text())["files"]
        for each in (control, run)
    )
    changed = {name for name in actual if actual[name] != expected.get(name)}
    assert changed == {f"router/{name}.safetensors" for name in ("budget", "transform_arctic")}


def test_a_branch_can_add_a_perturbation_but_a_resumed_run_cannot(run_command, control, tmp_path):
    options = ["--set=perturbations.arctic.action=heating:Heating", "--set=perturbations.arctic.flux=10"]
    assert "perturbations.arctic" in run_command("run", control, "--set=length=2 days", *options, expect=2)
    run_command("branch", control, tmp_path / "branch", "--date=2001-02-01", "--set=length=6 hours", *options)
    assert "'flux'" in run_command("check", tmp_path / "branch", "--set=perturbations.arctic.flx=1", expect=2)
    run_command("run", tmp_path / "branch")
    assert load_output(tmp_path / "branch", "budget").heat_arctic.item() > 0


def test_the_range_check_follows_the_transforms(run_command, tmp_path):
    run = make_run(tmp_path, length="6 hours", perturbations={"arctic": ARCTIC["arctic"] | {"flux": 1e5}})
    assert re.search(r"perturbations arctic, .*nonsolar_water", run_command("run", run, expect=1))
