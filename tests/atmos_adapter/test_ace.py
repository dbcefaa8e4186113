"""The ACE step: parity with fme, the lower boundary, sign conventions and restarts."""

import copy
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

pytest.importorskip("fme")

import torch
from fme.ace.data_loading.batch_data import BatchData
from fme.ace.stepper import load_stepper
from safetensors.torch import load_file, save_file

from atmos_adapter.ace.stepping import STATE_FILE
from seamline.errors import SetupError
from seamline.fields import REQUIRED_AIR
from seamline.time import Window
from tests.atmos_adapter import random_ace
from tests.atmos_adapter.random_ace import write_random_ace
from tests.atmos_adapter.runs import STEP, assert_valid, build_uniform_surface, load, make_period, run

pytestmark = [pytest.mark.heavy, pytest.mark.filterwarnings("ignore:The GlobalTimer is currently inactive")]
SHAPE = (12, 24)
NEW_YEAR = make_period("2000-12-31", days=2)  # a leap year's end, and a change of forcing file
OCEAN = {"surface_temperature_name": "surface_temperature", "ocean_fraction_name": "ocean_fraction"}
DERIVED_INSOLATION = {"insolation": {"insolation_name": "DSWRFtoa", "solar_constant": {"value": 1361.0}}}


def write_small_ace(directory, implementation="fme", **options):
    return write_random_ace(directory, SHAPE, start=NEW_YEAR.start, **options) | {
        "implementation": implementation
    }


def read_datasets(*paths):
    dates = xr.coders.CFDatetimeCoder(use_cftime=True)
    return xr.concat([xr.load_dataset(path, decode_times=dates) for path in paths], "time", data_vars="all")


def read_forcing(section):
    return read_datasets(*sorted(Path(section["forcing"]).iterdir()))


def as_batch(dataset):
    data = {
        name: torch.tensor(field.broadcast_like(dataset.surface_temperature).values.copy())[None]
        for name, field in dataset.items()
    }
    time = xr.DataArray(dataset.time.values[None], dims=("sample", "time"))
    return BatchData.new_on_cpu(data, time).to_device()


def predict_with_fme(section, forcing):
    """fme's own `predict`, as arrays of (step, lat, lon)."""
    stepper = load_stepper(section["checkpoint"])
    stepper.set_eval()
    first = as_batch(read_datasets(section["initial_condition"]).isel(time=[1]))
    with torch.no_grad():
        predicted, _ = stepper.predict(first.get_start(stepper.prognostic_names, 1), as_batch(forcing))
    return {name: values[0].cpu().numpy() for name, values in predicted.data.items()}


def make_forcing_surface(forcing):
    def get_surface(date):
        record = forcing.isel(time=(date - NEW_YEAR.start) // STEP)
        non_land = (1 - record.land_fraction.values).clip(1e-30)
        return {
            "surface_temperature": record.surface_temperature.values,
            "ice_fraction": record.sea_ice_fraction.values / non_land,
            "coupled": np.ones(SHAPE),
        }

    return get_surface


def assert_equals_fme(state, outputs, expected):
    # ACE's turbulent fluxes are positive up, and its radiation positive in the named direction.
    as_coupled = {
        "eastward_wind": expected["UGRD10m"],
        "northward_wind": expected["VGRD10m"],
        "air_temperature": expected["TMP2m"],
        "specific_humidity": expected["Q2m"],
        "pressure": expected["PRESsfc"],
        "shortwave_down": expected["DSWRFsfc"],
        "longwave_down": expected["DLWRFsfc"],
        "precipitation": expected["PRATEsfc"],
        "shortwave_net": expected["DSWRFsfc"] - expected["USWRFsfc"],
        "longwave_net": expected["DLWRFsfc"] - expected["ULWRFsfc"],
        "sensible_heat": -expected["SHTFLsfc"],
        "latent_heat": -expected["LHTFLsfc"],
    }
    np.testing.assert_equal(
        {name: np.stack([fields[name] for fields in outputs]) for name in outputs[0]}, as_coupled
    )
    for name in state.fields.keys() - {"surface_temperature"}:
        np.testing.assert_array_equal(state.fields[name][0].cpu(), expected[name][-1])


@pytest.mark.parametrize(
    "options",
    [
        {"legacy": True},
        {"legacy": False},
        {"legacy": False, "ocean": OCEAN | {"interpolate": True}},
        {"legacy": False, "stepper_config": {"derived_forcings": DERIVED_INSOLATION}},
    ],
)
def test_uncoupled_cells_equal_fme_bit_for_bit(tmp_path, options):
    section = write_small_ace(tmp_path, **options)
    ace = load(section, NEW_YEAR)
    state, outputs = run(ace, NEW_YEAR, build_uniform_surface(ace, coupled=0.0))
    assert_equals_fme(state, outputs, predict_with_fme(section, read_forcing(section)))


@pytest.mark.parametrize("legacy", [True, False])
def test_forcing_sst_passed_as_the_coupled_surface_equals_fme_bit_for_bit(tmp_path, legacy):
    section = write_small_ace(tmp_path, legacy=legacy)
    for path in Path(section["forcing"]).iterdir():
        year = xr.load_dataset(path, decode_times=False)
        year["ocean_fraction"] += year.sea_ice_fraction
        year["sea_ice_fraction"] *= 0
        year.to_netcdf(path)
    forcing = read_forcing(section)
    state, outputs = run(load(section, NEW_YEAR), NEW_YEAR, make_forcing_surface(forcing))
    assert_equals_fme(state, outputs, predict_with_fme(section, forcing))


def test_ice_covered_cells_equal_fme_with_all_ocean_prescribed(tmp_path):
    section = write_small_ace(tmp_path / "adapter")
    forcing = read_forcing(section)
    state, outputs = run(load(section, NEW_YEAR), NEW_YEAR, make_forcing_surface(forcing))

    same_weights = write_small_ace(tmp_path / "fme", ocean=OCEAN | {"ocean_fraction_name": "sea"})
    whole_sea = forcing.assign({"sea": 1 - forcing.land_fraction})
    assert_equals_fme(state, outputs, predict_with_fme(same_weights, whole_sea))
    assert not np.array_equal(outputs[-1]["air_temperature"], predict_with_fme(section, forcing)["TMP2m"][-1])


def test_ice_at_fmes_predicted_temperature_equals_fme(tmp_path):
    section = write_small_ace(tmp_path)
    forcing = read_forcing(section)
    expected = predict_with_fme(section, forcing)
    forcing.surface_temperature[1:] = expected["surface_temperature"]
    assert_equals_fme(*run(load(section, NEW_YEAR), NEW_YEAR, make_forcing_surface(forcing)), expected)


@pytest.mark.parametrize("interpolate", [False, True])
def test_network_inputs_hold_the_coupled_fractions_and_surface_temperature(tmp_path, interpolate):
    rng = np.random.default_rng(1)
    land = np.float32(rng.uniform(-0.3, 1.3, SHAPE).clip(0, 1))
    section = write_small_ace(tmp_path, land_fraction=land, ocean=OCEAN | {"interpolate": interpolate})
    ace, file = load(section, NEW_YEAR), read_forcing(section).isel(time=0)
    network_inputs, step = [], ace._stepper.step
    ace._stepper.step = lambda args, wrapper: network_inputs.append(args.input) or step(args, wrapper)
    coupled, concentration = rng.random(SHAPE) < 0.8, rng.uniform(-0.3, 1.3, SHAPE).clip(0, 1)
    run(ace, make_period("2000-12-31", 0.25), build_uniform_surface(ace, 240.0, concentration, coupled))

    inputs = {name: values[0].cpu().numpy() for name, values in network_inputs[0].items()}
    np.testing.assert_allclose(land + inputs["ocean_fraction"] + inputs["sea_ice_fraction"], 1, atol=1e-6)
    ice = np.where(coupled, concentration * (1 - land), file.sea_ice_fraction)
    np.testing.assert_allclose(inputs["sea_ice_fraction"], ice, atol=1e-6)
    weight = coupled * (1 - land if interpolate else land < 0.5)
    temperature = weight * 240 + (1 - weight) * file.surface_temperature
    np.testing.assert_allclose(inputs["surface_temperature"], temperature, rtol=1e-6)


@pytest.mark.parametrize(("mean", "expected"), [(-10.0, 0.0), (-300.0, -300.0), (np.nan, np.nan)])
def test_only_a_small_undershoot_is_clipped(tmp_path, mean, expected):
    statistics = {"DSWRFsfc": (mean, 1e-9), "SHTFLsfc": (1.0, 1e-9)}
    ace = load(write_small_ace(tmp_path, statistics=statistics, corrector={}), NEW_YEAR)
    fields = run(ace, make_period("2000-12-31", 0.25))[1][0]
    np.testing.assert_array_equal(fields["shortwave_down"], expected)
    np.testing.assert_array_equal(fields["sensible_heat"], -1)


def test_net_fluxes_are_provided_only_where_the_checkpoint_has_their_parts(tmp_path):
    outputs = [*random_ace.PROGNOSTIC, "DSWRFsfc", "DLWRFsfc", "PRATEsfc"]
    ace = load(write_small_ace(tmp_path, out_names=outputs, corrector={}), NEW_YEAR)
    assert set(ace.description.provides) == set(REQUIRED_AIR) == set(run(ace, NEW_YEAR)[1][0])


def test_a_legacy_checkpoint_on_ace2s_grid_gives_valid_fields(tmp_path):
    ace = load(write_random_ace(tmp_path, days=0.5), make_period(days=0.5))
    grid, config = ace.description.grid, ace._stepper.config
    assert (len(config.input_names), len(config.output_names)) == (44, 50)
    assert (grid.lat[0], grid.lon[0], grid.lon[-1]) == pytest.approx((-89.2366, 0.5, 359.5), abs=1e-4)
    assert np.average(grid.land_fraction.mean(axis=1), weights=np.cos(np.radians(grid.lat))) == pytest.approx(
        0.29, abs=0.02
    )
    _, outputs = run(ace, make_period(days=0.5))
    assert_valid(outputs)
    assert {(values.dtype.name, values.shape) for values in outputs[0].values()} == {("float32", (180, 360))}


@pytest.mark.parametrize("stochastic", [False, True])
def test_members_differ_and_advance_does_not_mutate_its_state(tmp_path, stochastic):
    ace = load(write_small_ace(tmp_path, "auto", legacy=False, stochastic=stochastic), NEW_YEAR)
    one_step = make_period("2000-12-31", 0.25)
    state, (first,) = run(ace, one_step)
    before = copy.deepcopy(state)
    np.testing.assert_equal(*(run(ace, one_step.next, state=state)[1] for _ in range(2)))
    torch.testing.assert_close(vars(state), vars(before), rtol=0, atol=0)
    assert not np.array_equal(first["eastward_wind"], run(ace, one_step, member=1)[1][0]["eastward_wind"])


RESUME_SCRIPT = """
import json, sys
from pathlib import Path
from tests.atmos_adapter.runs import STEP, Window, load, make_period, run
period = make_period("2000-12-31", 2)
ace = load(json.loads(sys.argv[1]), period)
for directory in Path(sys.argv[2]).iterdir():
    remainder = Window(period.start + int(directory.name) * STEP, period.end)
    ace.save(run(ace, remainder, state=ace.restore(directory))[0], directory)
"""


def test_a_restart_at_every_step_is_bit_identical_in_a_process_with_another_thread_count(tmp_path):
    section = write_small_ace(tmp_path, legacy=False, stochastic=True)
    ace = load(section, NEW_YEAR)
    restart_directories = [tmp_path / "splits" / str(step_count) for step_count in range(9)]
    for step_count, directory in enumerate(restart_directories):
        directory.mkdir(parents=True)
        ace.save(run(ace, Window(NEW_YEAR.start, NEW_YEAR.start + step_count * STEP), member=3)[0], directory)
    expected = load_file(restart_directories[-1] / STATE_FILE)
    assert "carry/corrector_state.global_dry_air_mass" in expected
    subprocess.run(
        [sys.executable, "-c", RESUME_SCRIPT, json.dumps(section), tmp_path / "splits"],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"OMP_NUM_THREADS": "3"},
        check=True,
    )
    for directory in restart_directories:
        torch.testing.assert_close(load_file(directory / STATE_FILE), expected, rtol=0, atol=0)


def test_a_state_that_is_absent_or_of_another_format_or_grid_is_refused(tmp_path):
    ace = load(write_small_ace(tmp_path), NEW_YEAR)
    with pytest.raises(SetupError, match="Cannot read"):
        ace.restore(tmp_path)
    for version, message in [("2", "has format 2"), ("1", "another grid")]:
        save_file({"fields/TMP2m": torch.zeros(1, 2, 4)}, tmp_path / STATE_FILE, {"format": version})
        with pytest.raises(SetupError, match=message):
            ace.restore(tmp_path)
