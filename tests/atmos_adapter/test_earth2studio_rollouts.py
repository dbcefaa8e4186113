"""earth2studio models that keep state between steps, or take the SST as forcing."""

import importlib
from collections import namedtuple
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import xarray as xr

pytest.importorskip("earth2studio")

import torch
from earth2studio.utils.cupy import from_torch

from atmos_adapter.conformance import assert_conforms
from atmos_adapter.earth2studio.state_tree import decode_tree, encode_tree
from seamline.errors import SetupError
from seamline.tensors import read_tensors, write_tensors
from tests.atmos_adapter.reanalysis import write_fill_in_file
from tests.atmos_adapter.runs import build_uniform_surface, load, make_period, run

pytestmark = [
    pytest.mark.heavy,
    # These arise inside earth2studio and its imports.
    pytest.mark.filterwarnings("ignore:`torch.jit.script` is not supported:FutureWarning"),
    pytest.mark.filterwarnings("ignore:The 'generic' unit for NumPy timedelta:DeprecationWarning"),
    pytest.mark.filterwarnings("ignore:datetime.datetime.utcfromtimestamp:DeprecationWarning"),
    pytest.mark.filterwarnings("ignore:In CPU autocast:UserWarning"),
]
MODELS, WRAPPERS = "tests.atmos_adapter.earth2studio_models", "tests.atmos_adapter.earth2studio_wrappers"
CAMULATOR = {"network": f"{WRAPPERS}:make_camulator", "data_source": f"{WRAPPERS}:CamulatorData"}
FIRST_DAY, SECOND_DAY = make_period("2001-01-01"), make_period("2001-01-02")


def load_network(network, directory):
    section = {
        "network": network,
        "data_source": f"{MODELS}:SyntheticEra5",
        "fill_in": write_fill_in_file(directory),
    }
    return load({"model": "earth2studio"} | section, FIRST_DAY)


def load_camulator(**keys):
    return load({"model": "earth2studio"} | CAMULATOR | keys, FIRST_DAY)


def test_fcn3_equals_its_own_iterator_across_a_restart(tmp_path):
    atmosphere = load_network(f"{WRAPPERS}:make_fcn3", tmp_path)
    state, first_day = run(atmosphere, FIRST_DAY)
    atmosphere.save(state, tmp_path)
    (tmp_path / "second_job").mkdir()
    resumed = load_network(f"{WRAPPERS}:make_fcn3", tmp_path / "second_job")
    _, second_day = run(resumed, SECOND_DAY, state=resumed.restore(tmp_path))

    model = importlib.import_module(WRAPPERS).make_fcn3()
    signature = model.input_coords()
    coords = {"time": np.array(["2001-01-01"], "M8[ns]")} | {
        name: signature[name] for name in signature.dims[2:]
    }
    inputs = xr.DataArray(atmosphere.start(FIRST_DAY.start, 0).history.numpy(), coords, tuple(coords))
    for fields, expected in zip(first_day + second_day, model.create_iterator(inputs), strict=False):
        np.testing.assert_array_equal(fields["air_temperature"], expected.sel(variable="t2m")[0, 0])


def test_a_state_that_continues_in_another_year_is_given_that_date(tmp_path):
    atmosphere = load_network(f"{WRAPPERS}:make_fcn3", tmp_path)
    state, _ = run(atmosphere, FIRST_DAY)
    same_year, other_year = (
        run(atmosphere, day, state=state)[1] for day in (SECOND_DAY, make_period("1951-01-02"))
    )
    np.testing.assert_array_equal(other_year[-1]["air_temperature"], same_year[-1]["air_temperature"])
    np.testing.assert_allclose(other_year[-1]["northward_wind"], 1.951)


def test_a_restart_that_holds_only_the_inputs_starts_a_rollout(tmp_path):
    """Version 0.1.0 wrote this file after every leg."""
    atmosphere = load_network(f"{MODELS}:make_stochastic", tmp_path)
    state = atmosphere.start(FIRST_DAY.start, 0)
    header = {"seed": 0, "variables": ["u10m", "v10m", "t2m", "d2m", "sp", "sst"]}
    write_tensors(tmp_path / "earth2studio_state.safetensors", 1, {"history": state.history.numpy()}, header)
    resumed = run(atmosphere, FIRST_DAY, state=atmosphere.restore(tmp_path))[1]
    np.testing.assert_equal(resumed, run(atmosphere, FIRST_DAY)[1])


def test_sst_reaches_an_input_that_the_network_does_not_predict(tmp_path):
    atmosphere = load_network(f"{MODELS}:make_retained_sst", tmp_path)
    is_ocean, surface = atmosphere.description.grid.land_fraction < 0.5, build_uniform_surface(atmosphere)
    _, outputs = run(
        atmosphere,
        FIRST_DAY,
        lambda date: surface | {"sea_temperature": surface["sea_temperature"] + date.hour},
    )
    assert [set(fields["air_temperature"][is_ocean]) for fields in outputs] == [{280}, {286}, {292}, {298}]


def test_a_state_that_cannot_be_stored_is_refused_at_the_first_step(tmp_path):
    atmosphere = load_network(f"{MODELS}:make_unstorable_state", tmp_path)
    with pytest.raises(SetupError, match=r"holds a numpy\..*Generator, which cannot be stored"):
        run(atmosphere, make_period(days=0.25))


def test_an_interrupted_download_of_the_weights_raises_a_setup_error(tmp_path):
    with pytest.raises(SetupError, match=r"Cannot load the default weights .*peer closed connection"):
        load_network(f"{MODELS}:InterruptedDownload", tmp_path)


def test_camulator_conforms_and_is_coupled_two_way():
    report = assert_conforms("earth2studio", CAMULATOR)
    assert report.passed["feedback"] == "an SST anomaly of 2 K raises air_temperature by 1 K in one step"
    assert report.passed["heat flux signs"].startswith("a warm ocean loses heat")
    assert report.passed["stress"].startswith("aligned with the wind")
    assert report.passed["restart"] == "bit for bit"


def test_camulator_receives_sst_and_ice_in_coupled_cells_and_provides_its_wind_speed():
    atmosphere = load_camulator()
    state, outputs = run(atmosphere, make_period(days=0.5))
    core, land_fraction = atmosphere._model.model, atmosphere.description.grid.land_fraction
    np.testing.assert_array_equal(core.sst, np.where(land_fraction < 0.5, 280, 283))
    np.testing.assert_allclose(core.ice_fraction, (land_fraction < 0.5) * 0.25 * (1 - land_fraction), 1e-6)
    for field, variable in (("eastward_wind", "u31k"), ("northward_wind", "v31k")):
        np.testing.assert_allclose(outputs[-1][field], 0.8 * state.output.sel(variable=variable)[0, 0], 1e-5)


def test_a_camulator_forecast_keeps_the_initial_sst_outside_the_ocean_model():
    atmosphere = load_camulator(forcing_source=f"{WRAPPERS}:WarmingForcing")
    is_uncoupled = atmosphere.description.grid.land_fraction >= 0.5
    for forecast_start, expected in ((None, 283 + 18 / 6), (FIRST_DAY.start, 283)):
        atmosphere.set_forecast_start(forecast_start)
        run(atmosphere, FIRST_DAY)
        np.testing.assert_array_equal(np.asarray(atmosphere._model.model.sst)[is_uncoupled], expected)


def test_ocean_heat_loss_equals_the_heating_by_camulators_energy_fixer():
    atmosphere = load_camulator()
    surface, area = build_uniform_surface(atmosphere), atmosphere.description.grid.area

    def compute_global_means(sea_temperature):
        """The net surface heat flux, and the temperature of the air. The stub's levels have equal mass."""
        boundary = surface | {"sea_temperature": np.full(area.shape, sea_temperature)}
        state, (fields,) = run(atmosphere, make_period(days=0.25), boundary)
        heat = sum(fields[name] for name in ("shortwave_net", "longwave_net", "sensible_heat", "latent_heat"))
        temperature = state.output.sel(variable=[f"t{level}k" for level in range(32)]).values[0, 0].mean(0)
        return np.array([np.average(values, weights=area) for values in (heat, temperature)])

    heat_change, warming = compute_global_means(300) - compute_global_means(280)
    column_heat_capacity = 1004.6 * 1e5 / 9.81
    assert heat_change < -100
    assert warming * column_heat_capacity / 21600 == pytest.approx(-heat_change, rel=0.02)


def test_a_forcing_source_in_celsius_is_refused():
    with pytest.raises(SetupError, match=r"forcing_source gives sst with a median of 9.85 "):
        load_camulator(forcing_source=f"{WRAPPERS}:CelsiusForcing")


@dataclass(frozen=True)
class Latents:
    values: object


Pair = namedtuple("Pair", "first second")


def store_and_load(tree, directory):
    buffers = {}
    header = {"tree": encode_tree(tree, buffers)}
    write_tensors(directory / "tree", 1, buffers, header)
    buffers, header = read_tensors(directory / "tree", 1)
    return decode_tree(header["tree"], buffers, torch.device("cpu"))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.complex64, torch.uint8, torch.bool])
def test_a_stored_tensor_keeps_its_values_dtype_and_memory_layout(tmp_path, dtype):
    rng = np.random.default_rng(0)
    for axis_count in range(5):
        values = torch.tensor(rng.uniform(0, 9, rng.integers(2, 5, axis_count))).to(dtype)
        tensor = values.permute(rng.permutation(axis_count).tolist())
        torch.testing.assert_close(
            store_and_load(tensor, tmp_path), tensor, rtol=0, atol=0, check_stride=True
        )


def test_a_stored_tree_keeps_its_types(tmp_path):
    coords = {"variable": np.array(["sst", "t2m"], object), "time": np.array(["2001-01-01"], "M8[s]")}
    array = xr.DataArray(
        [[1.0], [np.nan]], coords, name="x", attrs={"window": (np.timedelta64(6, "h"), None)}
    )
    tree = {
        0: Latents([Pair(2**70, np.float32(0.1)), None, np.empty((0, 2)), np.arange(6).reshape(2, 3).T]),
        "arrays": (array, pd.DataFrame({"lat": [1.5]}, [3]), torch.empty(0)),
    }
    loaded = store_and_load(tree, tmp_path)
    assert repr(loaded) == repr(tree)
    xr.testing.assert_identical(loaded["arrays"][0], array)
    on_torch = from_torch(torch.ones(2, 1), array, backend="torch")
    loaded = store_and_load(on_torch, tmp_path)
    assert type(loaded.data) is type(on_torch.data) and loaded.e2s.to_torch()[0].tolist() == [[1], [1]]


def test_a_restart_that_names_another_kind_of_class_is_refused():
    with pytest.raises(SetupError, match=r"pathlib\.Path .* no loaded module defines that dataclass"):
        decode_tree(["record", "pathlib", "Path", ["dict"]], {}, torch.device("cpu"))
