"""A network of ACE2's size on a GPU, under `seamline run`."""

import pytest

torch = pytest.importorskip("torch")

from atmos_adapter.ace.cuda_graph import GraphedFunction  # noqa: E402
from tests.atmos_adapter.random_ace import ACE2_SIZE, write_random_ace  # noqa: E402
from tests.atmos_adapter.runs import load, make_period, run  # noqa: E402
from tests.atmos_adapter.step_errors import measure_step_errors  # noqa: E402
from tests.helpers.cli import assert_same_results, load_output, make_run, run_cli  # noqa: E402

pytestmark = [pytest.mark.heavy, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")]
ONE_STEP = make_period(days=0.25)


@pytest.mark.parametrize("stochastic", [False, True], ids=["optimized", "stochastic"])
def test_a_member_resumed_in_another_process_equals_the_continuous_member_of_an_ensemble(
    tmp_path, stochastic
):
    ace = write_random_ace(tmp_path, days=4, legacy=not stochastic, stochastic=stochastic, size=ACE2_SIZE)
    ace["implementation"] = "fme" if stochastic else "optimized"
    keys = {"atmosphere": ace, "start": "2001-01-01", "calendar": "proleptic_gregorian"}
    keys["output"] = {"frequencies": ["window"]}
    continuous, restarted = tmp_path / "whole", tmp_path / "parts"
    run_cli("run", make_run(continuous, length="4 days", leg_length="2 days", members=3, **keys))
    for length in ("2 days", "4 days"):
        run_cli("run", make_run(restarted, length=length, leg_length="2 days", **keys))
    assert load_output(restarted, "atmosphere_window").atmosphere_device == "cuda"
    assert_same_results(continuous, restarted)


@pytest.mark.parametrize("weights", ["trained", "random", "unit gain"])
def test_the_optimized_step_has_at_most_twice_the_error_of_fme_in_every_variable(tmp_path, weights):
    section = {"model": "demo"}
    if weights != "trained":
        section = write_random_ace(tmp_path, days=1, size=ACE2_SIZE, unit_gain=weights == "unit gain")
    errors = measure_step_errors(section, ONE_STEP)
    ratios = errors["optimized"] / errors["fme"]
    print(
        f"{weights}: fme's mean error {errors['fme'].mean():.1e}, ratio {ratios.mean():.2f}, at most {ratios.max():.2f}"
    )
    assert ratios.max() <= 2


def test_the_captured_graph_equals_the_same_step_without_capture(tmp_path, monkeypatch):
    section, period = write_random_ace(tmp_path, days=1, size=(32, 2), unit_gain=True), make_period(days=1)
    section["implementation"] = "optimized"
    replays, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: replays.append(replay(graph)))
    _, captured = run(load(section, period), period)
    assert len(replays) == 5  # the comparison with fme, and four windows
    monkeypatch.setattr("atmos_adapter.ace.stepping.GraphedFunction", lambda function: function)
    torch.testing.assert_close(captured, run(load(section, period), period)[1], rtol=0, atol=0)


def test_a_function_that_waits_for_the_device_runs_without_a_graph():
    scale = GraphedFunction(lambda group: ({"y": group["x"] * group["x"].max().item()},))
    for value in (2.0, 3.0):
        assert scale({"x": torch.full((4,), value, device="cuda")})[0]["y"].tolist() == 4 * [value**2]
