"""Rounding errors of one step, against fme's own code evaluated in float64."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import torch

from atmos_adapter.ace.stepping import FmeAtmosphere
from tests.atmos_adapter.runs import load, run


def _step_in_float64(atmosphere, period):
    to_tensor = FmeAtmosphere._to_tensor
    atmosphere._stepper.modules.double()
    atmosphere._forcing_cache.cache_clear()
    with (
        patch.object(FmeAtmosphere, "_to_tensor", lambda self, values: to_tensor(self, values).double()),
        patch.object(torch.Tensor, "float", torch.Tensor.double),  # fme's transforms cast to float32
    ):
        return run(atmosphere, period)[0].fields


def measure_step_errors(section, period):
    """RMS errors of each prognostic variable in standard deviations, as arrays under "fme" and "optimized"."""
    atmosphere = load(section | {"implementation": "fme"}, period)
    state, stds = atmosphere.start(period.start, 0), atmosphere._stepper.normalizer.stds
    results = {
        name: run(atmosphere, period, state=replace(state, is_optimized=name == "optimized"))[0].fields
        for name in ("fme", "optimized")
    }
    expected = _step_in_float64(atmosphere, period)
    return {
        key: np.array([float((actual[n] - expected[n]).square().mean().sqrt() / stds[n]) for n in expected])
        for key, actual in results.items()
    }
