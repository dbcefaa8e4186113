"""The optimized step on a CPU: accuracy against fme in float64, the choice of it, and the check at load."""

import copy
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest

pytest.importorskip("fme")

import torch
from fme.ace.registry.sfno import SphericalFourierNeuralOperatorBuilder
from fme.core.device import force_cpu

from atmos_adapter.ace import sfno
from atmos_adapter.registry import require_start
from seamline.errors import SetupError
from tests.atmos_adapter.random_ace import scale_to_unit_gain, write_random_ace
from tests.atmos_adapter.runs import STEP, load, make_period, run
from tests.atmos_adapter.step_errors import measure_step_errors

pytestmark = pytest.mark.heavy
SHAPE, DAY = (12, 24), make_period()


@pytest.fixture(autouse=True)
def use_cpu():
    with force_cpu(), torch.no_grad():
        yield


@pytest.fixture(scope="module")
def section(tmp_path_factory):
    return write_random_ace(tmp_path_factory.mktemp("ace"), SHAPE, size=(16, 2), unit_gain=True)


def build_network(shape, **options):
    """A seeded network of fme's, and an input."""
    torch.manual_seed(0)
    builder = SphericalFourierNeuralOperatorBuilder(
        operator_type="dhconv", embed_dim=24, num_layers=3, **options
    )
    network = builder.build(5, 7, SimpleNamespace(all_labels=[], img_shape=shape)).eval()
    for name, weights in network.named_parameters():
        scale_to_unit_gain(name, weights.normal_())
    return network, torch.randn(1, 5, *shape)


def compute_errors(network, inputs, *outputs):
    with patch.object(torch.Tensor, "float", torch.Tensor.double):
        expected = copy.deepcopy(network).double()(inputs.double())
    return [float((output - expected).norm() / expected.norm()) for output in outputs]


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((16, 32), {}),
        ((13, 27), {}),
        ((16, 20), {}),  # includes the Nyquist frequency
        ((12, 40), {"hard_thresholding_fraction": 0.6}),
        ((12, 24), {"data_grid": "equiangular"}),
    ],
)
def test_the_float32_network_has_at_most_twice_the_error_of_fme(shape, options):
    network, inputs = build_network(shape, **options)
    actual = sfno.MatrixSfno(network, torch.float32)(inputs)
    error, fme_error = compute_errors(network, inputs, actual, network(inputs))
    assert error <= 2 * fme_error < 1e-5


def test_the_float16_network_has_at_most_twice_the_error_of_fme_with_tf32_convolutions():
    def round_to_tf32(values):
        return ((values.view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32)

    network, inputs = build_network((16, 32))
    convolve = torch.nn.functional.conv2d
    with patch(
        "torch.nn.functional.conv2d",
        lambda field, weights, *rest: convolve(round_to_tf32(field), round_to_tf32(weights), *rest),
    ):
        with_tf32 = network(inputs)
    error, fme_error = compute_errors(
        network, inputs, sfno.MatrixSfno(network, torch.float16)(inputs), with_tf32
    )
    assert error <= 2 * fme_error < 1e-2


@pytest.mark.parametrize("is_trained", [False, True])
def test_a_whole_step_has_at_most_twice_the_error_of_fme_in_every_variable(section, is_trained):
    errors = measure_step_errors({"model": "demo"} if is_trained else section, make_period(days=0.25))
    assert (errors["optimized"] <= 2 * errors["fme"]).all()
    assert (errors["optimized"] != errors["fme"]).any()


@pytest.mark.parametrize("written_with", ["fme", "optimized"])
def test_auto_continues_a_restart_bit_for_bit_with_the_implementation_that_wrote_it(
    section, tmp_path, written_with
):
    writer, (first, second) = load(section | {"implementation": written_with}, DAY), DAY.split(2 * STEP)
    state, _ = run(writer, first)
    writer.save(state, tmp_path)
    reader = load(section, DAY)
    restored = reader.restore(tmp_path)
    assert restored.is_optimized == (written_with == "optimized")
    np.testing.assert_equal(run(reader, second, state=restored)[1], run(writer, second, state=state)[1])


@pytest.mark.parametrize("implementation", ["fme", "optimized"])
def test_an_explicit_implementation_overrides_the_restart(section, tmp_path, implementation):
    atmosphere, is_optimized = (
        load(section | {"implementation": implementation}, DAY),
        implementation != "fme",
    )
    atmosphere.save(replace(atmosphere.start(DAY.start, 0), is_optimized=not is_optimized), tmp_path)
    assert atmosphere.restore(tmp_path).is_optimized == is_optimized


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"stochastic": True, "legacy": False}, "network class"),
        (
            {
                "builder": {
                    "type": "SphericalFourierNeuralOperatorNet",
                    "config": {"embed_dim": 8, "num_layers": 1},
                }
            },
            "operator_type='diagonal'",
        ),
    ],
)
def test_another_architecture_runs_with_fme_and_refuses_the_optimized_step(tmp_path, options, cause):
    section = write_random_ace(tmp_path, SHAPE, **options)
    assert not run(load(section, DAY), make_period(days=0.25))[0].is_optimized
    with pytest.raises(SetupError, match=f"(?s){cause}.*atmosphere.implementation: fme"):
        load(section | {"implementation": "optimized"}, DAY)


def test_a_mismatch_is_an_error_at_load_and_at_the_first_step(section, monkeypatch):
    monkeypatch.setattr(sfno, "MIN_LEGENDRE_VALUE", 0.05)
    atmosphere = load(section, DAY)
    for attempt in (lambda: require_start(atmosphere, DAY.start), lambda: run(atmosphere, DAY)):
        with pytest.raises(SetupError, match=r"(?s)differs from fme's.*atmosphere.implementation: fme"):
            attempt()


def test_float16_overflow_is_an_error_at_load(section):
    atmosphere = load(section, DAY)
    atmosphere._networks._dtype = torch.float16
    atmosphere._stepper.modules[0].module.blocks[0].mlp.fwd[0].weight.mul_(1e5)
    with pytest.raises(SetupError, match=r"(?s)overflows torch.float16.*atmosphere.implementation: fme"):
        require_start(atmosphere, DAY.start)
