"""The rest of the ACE family, with random weights, and the ACE adapter on the demo atmosphere's trained weights."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from ruamel.yaml import YAML

pytest.importorskip("fme")

import torch

from atmos_adapter.conformance import assert_conforms
from atmos_adapter.demo import CHECKPOINT, CLIMATOLOGY
from atmos_adapter.demo.climatology import Climatology
from coupler.rundir.run_yaml import read_example
from seamline.errors import BlowUpError, SetupError
from seamline.io.units import find_conversion
from tests.atmos_adapter.coupled import run_coupled
from tests.atmos_adapter.random_ace import write_fields, write_random_ace
from tests.atmos_adapter.runs import STEP, build_uniform_surface, load, make_period, run

pytestmark = pytest.mark.heavy
SHAPE, DAY = (12, 24), make_period()
EAST, NORTH, SNOW = "eastward_surface_stress", "northward_surface_stress", "total_frozen_precipitation_rate"
CM4 = {EAST: "eastward_surface_wind_stress", NORTH: "northward_surface_wind_stress"}
E3SM = {
    "land_fraction": "LANDFRAC",
    "ocean_fraction": "OCNFRAC",
    "sea_ice_fraction": "ICEFRAC",
    "surface_temperature": "TS",
    "DSWRFtoa": "SOLIN",
    "PRESsfc": "PS",
    "TMP2m": "Tat2m",
    "Q2m": "Qat2m",
    "UGRD10m": "Uat10m",
    "VGRD10m": "Vat10m",
    "LHTFLsfc": "LHFLX",
    "SHTFLsfc": "SHFLX",
    "DSWRFsfc": "FSDS",
    "USWRFsfc": "FSUS",
    "DLWRFsfc": "FLDS",
    "ULWRFsfc": "FLUS",
    "PRATEsfc": "surface_precipitation_rate",
    EAST: "TAUX",
    NORTH: "TAUY",
    SNOW: "frozen_precipitation_rate",
    **{f"air_temperature_{k}": f"T_{k}" for k in range(8)},
}


def write_ace_with_stress(directory, sign=1, **options):
    """The random network's mean wind is (4, -1) m/s."""
    statistics = {EAST: (sign * 0.04, sign * 0.01), NORTH: (sign * -0.01, sign * 0.002), SNOW: (1e-5, 1e-6)}
    options = {"statistics": statistics, "legacy": False, "corrector": {}, "days": 1} | options
    return write_random_ace(directory, SHAPE, **options)


def compute_outputs(section):
    return run(load(section, DAY), DAY, member=1)[1]


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    return compute_outputs(write_ace_with_stress(tmp_path_factory.mktemp("era5")))


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("renamed", [CM4, E3SM], ids=["CM4", "E3SM"])
def test_a_coupled_checkpoint_with_other_names_and_stress_sign_gives_the_same_fields(
    expected, tmp_path, renamed, sign
):
    section = write_ace_with_stress(tmp_path, sign, renamed=renamed)
    torch.save(
        {"stepper": {"atmosphere_state": torch.load(section["checkpoint"])["stepper"]}}, section["checkpoint"]
    )
    np.testing.assert_equal(compute_outputs(section), expected)
    assert expected[0]["eastward_stress"].min() > 0 and expected[0]["snowfall"].min() > 0


def test_the_names_setting_maps_unknown_variable_names(expected, tmp_path):
    custom_names = {"TMP2m": "screen", "sea_ice_fraction": "pack"}
    section = write_ace_with_stress(tmp_path, renamed=custom_names)
    with pytest.raises(SetupError, match=r"lacks sea_ice_fraction, TMP2m.*atmosphere\.names"):
        load(section, DAY)
    with pytest.raises(SetupError, match="Did you mean 'screen'"):
        load(section | {"names": {"TMP2m": "scren"}}, DAY)
    np.testing.assert_equal(compute_outputs(section | {"names": custom_names}), expected)


def test_stress_that_is_not_aligned_with_the_wind_is_refused_unless_disabled(tmp_path):
    across = {EAST: (0.04, 0.01), NORTH: (0.01, 0.001), "VGRD10m": (0.0, 3.0)}
    section = write_ace_with_stress(tmp_path, statistics=across)
    ace = load(section, DAY)
    step, stripes = ace._stepper.step, torch.tensor([1.0, -1.0] * 12)

    def step_with_striped_stress(*arguments):
        result = step(*arguments)
        result.output[EAST] *= stripes
        return result

    ace._stepper.step = step_with_striped_stress
    with pytest.raises(BlowUpError, match=r"eastward stress .* is not aligned with its wind"):
        run(ace, DAY)
    assert "northward_stress" not in compute_outputs(section | {"names": {EAST: None}})[0]


def test_a_checkpoints_slab_ocean_applies_only_to_uncoupled_cells(tmp_path):
    ocean = {"surface_temperature_name": "surface_temperature", "ocean_fraction_name": "ocean_fraction"}
    slab = ocean | {"slab": {"mixed_layer_depth_name": "depth", "q_flux_name": "q_flux"}}
    som, fixed = (
        write_ace_with_stress(tmp_path / name, ocean=o) for name, o in (("som", slab), ("fixed", ocean))
    )
    path = Path(som["forcing"], "forcing_2001.nc")
    year = xr.load_dataset(path, decode_times=False).drop_vars("surface_temperature")
    year.assign(depth=0 * year.HGTsfc + 50, q_flux=0 * year.HGTsfc).to_netcdf(path)
    np.testing.assert_equal(compute_outputs(som), compute_outputs(fixed))

    ace, step = load(som, DAY), make_period(days=0.25)
    state, (fields,) = run(ace, step, build_uniform_surface(ace, coupled=0.0))
    warming = (state.fields["surface_temperature"] - ace.start(DAY.start, 0).fields["surface_temperature"])[0]
    heat = sum(fields[name] for name in ("shortwave_net", "longwave_net", "sensible_heat", "latent_heat"))
    is_open_water = year.ocean_fraction.values[:2].min(axis=0) > 0.5
    np.testing.assert_allclose(
        warming.cpu()[is_open_water], heat[is_open_water] * 21600 / (1000 * 4000 * 50), atol=1e-4
    )


def test_any_output_can_be_saved(tmp_path):
    section = write_random_ace(tmp_path, SHAPE, days=1)
    ace = load(section | {"save": ["h500", "air_temperature_7"]}, DAY)
    state, outputs = run(ace, DAY)
    assert ace.description.extra["h500"]["units"] == "m" and 5300 < outputs[-1]["h500"].mean() < 5700
    np.testing.assert_array_equal(
        outputs[-1]["air_temperature_7"], state.fields["air_temperature_7"][0].cpu()
    )
    with pytest.raises(SetupError, match="Did you mean 'h500'"):
        load(section | {"save": ["H500"]}, DAY)


def test_the_total_water_path_can_be_saved(tmp_path):
    ace = load(write_random_ace(tmp_path, SHAPE, days=1) | {"save": ["total_water_path"]}, DAY)
    state, outputs = run(ace, DAY)
    # The checkpoint's eight layers have equal mass.
    mean_water = sum(state.fields[f"specific_total_water_{level}"][0].cpu() for level in range(8)) / 8
    expected = mean_water * state.fields["PRESsfc"][0].cpu() / 9.80665
    np.testing.assert_allclose(outputs[-1]["total_water_path"], expected, rtol=1e-5)
    assert ace.description.extra["total_water_path"]["units"] == "kg m-2"


def test_the_4xco2_example_saves_the_top_of_atmosphere_fluxes(tmp_path):
    example = YAML(typ="safe").load(read_example("abrupt_4xco2"))["atmosphere"]
    section = write_random_ace(tmp_path, SHAPE, days=1)
    ace = load(section | {key: example[key] for key in ("save", "co2_scale")}, DAY)
    assert len(ace.description.extra) == 3
    assert all(find_conversion(each["units"], "W m-2").scale == 1 for each in ace.description.extra.values())
    # The insolation is an input, and its record at the end of a step is the mean over that step.
    forcing = xr.load_dataset(next(Path(section["forcing"]).glob("*.nc")))
    expected = forcing.DSWRFtoa.sel(time=slice("2001-01-01 06:00", "2001-01-02 00:00"))
    np.testing.assert_array_equal([fields["DSWRFtoa"] for fields in run(ace, DAY)[1]], expected)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The demo atmosphere, as an ACE checkpoint with input files."""
    directory, climatology = tmp_path_factory.mktemp("trained"), Climatology(CLIMATOLOGY)
    dates, grid = [DAY.start + i * STEP for i in range(5)], climatology.grid
    forcing = [climatology.read_forcing(date) for date in dates]
    stacked = {name: np.stack([record[name] for record in forcing]) for name in forcing[0]}
    write_fields(directory / "forcing.nc", stacked, dates, grid.lat, grid.lon, {})
    write_fields(
        directory / "ic.nc", climatology.build_initial_state(DAY.start, 0), dates[:1], grid.lat, grid.lon, {}
    )
    return {
        "checkpoint": CHECKPOINT,
        "initial_condition": directory / "ic.nc",
        "forcing": directory / "forcing.nc",
    }


def test_trained_weights_conform(trained):
    assert "noon is within" in assert_conforms("ace", trained).passed["sun"]


def test_trained_weights_run_coupled_to_the_slab_ocean(trained, tmp_path):
    fields = run_coupled(tmp_path, {"model": "ace"} | trained, start="2001-01-01", length="1 day")
    assert fields.tas.shape == (4, 48, 96) and "ACE (stand_in.pt)" in fields.source
