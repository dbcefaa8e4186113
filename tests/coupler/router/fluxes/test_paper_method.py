"""The paper's method gives the fluxes that the coupler gave before it had conservation.

`paper_method.npz` holds 96 random cells, and the fluxes and budget terms that commit 8ba7a16 computed for them
with its defaults. Never regenerate it with later code.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from llvmlite import binding

from coupler.rundir.directory import RunDirectory
from coupler.rundir.run_yaml import read_settings
from seamline import init_run
from tests.coupler.router.fluxes.flux_cases import STEP, make_flux_case

RECORD = dict(np.load(Path(__file__).with_name("paper_method.npz")))


def select_arrays(prefix):
    return {name.removeprefix(prefix): values for name, values in RECORD.items() if name.startswith(prefix)}


@pytest.mark.parametrize("example", ["control", "historical"])
def test_the_papers_examples_send_the_recorded_fluxes(example, tmp_path):
    init_run(tmp_path / "run", example=example)
    settings = read_settings(RunDirectory(tmp_path / "run")).fluxes
    assert not settings.conserve
    inputs = {name: select_arrays(f"{name}.") for name in ("start_state", "atmosphere", "surface")}
    case = replace(make_flux_case(96, coastal_fraction=0.5), **inputs, boundary_ice=RECORD["boundary_ice"])
    calculator = case.build_calculator(**settings.model_dump())
    # Another CPU or LLVM version may fuse other multiplications and additions.
    is_exact = RECORD["platform"] == f"{binding.get_host_cpu_name()} {binding.llvm_version_info}"
    for count in (1, 3):
        sent = calculator.compute_fluxes(case.window.split(STEP / count)[0], case.surface)
        actual, expected = sent | calculator.budget_terms, select_arrays(f"sent{count}.")
        assert actual.keys() == expected.keys()
        for name, values in expected.items():
            tolerance = 0 if is_exact else 1e-4 * abs(values).max()
            np.testing.assert_allclose(actual[name], values, rtol=0, atol=tolerance, err_msg=name)
