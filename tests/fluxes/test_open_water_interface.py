import logging
import warnings
from typing import get_args

import numpy as np
import pytest
import xarray as xr

import fluxes
from fluxes.schemes import Scheme
from tests.fluxes.samples import sample_weather

TRADE_WIND_INPUTS = {
    "wind_speed": 8,
    "air_temperature": 298,
    "specific_humidity": 0.016,
    "sea_temperature": 300,
    "pressure": 101300,
    "shortwave_down": 200,
    "longwave_down": 400,
    "latitude": 10,
}


def stack_results(result):
    return np.array([result.stress, result.sensible, result.latent, result.skin_temperature])


def test_a_cool_dry_wind_takes_heat_and_water_from_the_sea():
    result = fluxes.open_water(**TRADE_WIND_INPUTS)
    assert isinstance(result.latent, float)
    assert (result.stress, result.sensible, result.latent) == pytest.approx((0.108, -22.8, -170.6), rel=0.03)
    water = fluxes.evaporation(latent=result.latent, sea_temperature=300)
    assert water == pytest.approx(-result.latent / 2.4374e6, rel=1e-4)


def test_arguments_broadcast_and_float32_stays():
    wind, sea = np.float32([[2], [8], [20]]), np.float32([295, 300])
    result = fluxes.open_water(
        **TRADE_WIND_INPUTS | {"wind_speed": wind, "sea_temperature": sea, "latitude": np.full(2, 10.0)}
    )
    assert (result.latent.shape, result.latent.dtype) == ((3, 2), np.float32)
    assert result.latent[1, 1] == pytest.approx(fluxes.open_water(**TRADE_WIND_INPUTS).latent, rel=1e-4)
    assert fluxes.open_water(**TRADE_WIND_INPUTS | {"wind_speed": [1, 2]}).stress.dtype == np.float64
    assert fluxes.open_water(**TRADE_WIND_INPUTS | {"wind_speed": np.empty((0, 3))}).stress.shape == (0, 3)


def test_memory_layout_does_not_matter():
    inputs = {name: values.reshape(10, 20) for name, values in sample_weather(200).items()}
    strided = {name: values.astype(">f8").T[::-1] for name, values in inputs.items()}
    np.testing.assert_array_equal(
        fluxes.open_water(**strided).latent, fluxes.open_water(**inputs).latent.T[::-1]
    )


def test_xarray_broadcasts_by_name_and_keeps_coordinates():
    latitude = xr.DataArray([0.0, 30, 60], dims="lat", attrs={"units": "degrees_north"})
    wind = xr.DataArray(
        np.float32([[2, 8, 9], [3, 4, 5]]), {"lat": latitude}, ("time", "lat"), attrs={"a": "b"}
    )
    result = fluxes.open_water(**TRADE_WIND_INPUTS | {"wind_speed": wind, "latitude": wind.lat}).latent
    assert (result.name, result.dims, result.dtype) == ("latent", ("time", "lat"), np.float32)
    assert (result.attrs, result.lat.attrs, wind.attrs) == ({"units": "W m-2"}, latitude.attrs, {"a": "b"})
    plain = fluxes.open_water(**TRADE_WIND_INPUTS | {"wind_speed": wind.values, "latitude": latitude.values})
    np.testing.assert_array_equal(result, plain.latent)
    with pytest.raises(ValueError, match="lat"):
        fluxes.open_water(**TRADE_WIND_INPUTS | {"wind_speed": wind, "latitude": wind.lat[::-1]})


@pytest.mark.parametrize(
    ("name", "invalid_value"),
    [
        ("air_temperature", 25.0),
        ("sea_temperature", [300, 27]),
        ("pressure", 1013),
        ("specific_humidity", [np.nan, 16]),
        ("longwave_down", 400 * 3600),
        ("wind_speed", -3),
        ("wind_speed", np.inf),
        ("wind_speed", None),
        ("latitude", 200),
        ("wind_height", 0),
        ("air_height", np.nan),
        ("scheme", "coare"),
    ],
)
def test_invalid_value_error_names_the_argument(name, invalid_value):
    with pytest.raises(ValueError, match=f"^{name} must be"):
        fluxes.open_water(**TRADE_WIND_INPUTS | {name: invalid_value})


def test_broadcast_error_names_the_shapes():
    with pytest.raises(ValueError, match=r"wind_speed \(3,\), latitude \(2,\)"):
        fluxes.open_water(**TRADE_WIND_INPUTS | {"wind_speed": np.ones(3), "latitude": np.ones(2)})


@pytest.mark.parametrize("skin", [True, False])
@pytest.mark.parametrize("name", TRADE_WIND_INPUTS)
def test_a_nan_stays_at_its_point(name, skin):
    inputs = sample_weather(100, dtype=np.float32)
    expected = stack_results(fluxes.open_water(**inputs, skin=skin))
    inputs[name][7] = expected[:, 7] = np.nan
    np.testing.assert_array_equal(stack_results(fluxes.open_water(**inputs, skin=skin)), expected)


def test_a_masked_point_is_missing():
    sea = np.ma.masked_values([300, 1e20], 1e20)
    assert np.isnan(fluxes.open_water(**TRADE_WIND_INPUTS | {"sea_temperature": sea}).latent).tolist() == [
        False,
        True,
    ]


@pytest.mark.parametrize("hidden_value", [290, 1e20])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda row: [row, row],
        lambda row: (row, np.float32([300, np.nan])),
        lambda row: [[row], [row]],
        list,
    ],
    ids=["list", "mixed tuple", "nested list", "masked scalars"],
)
def test_masks_inside_sequences_are_kept(wrap, hidden_value):
    row = np.ma.masked_array([300, hidden_value], [False, True], np.float32)
    latent = fluxes.open_water(**TRADE_WIND_INPUTS | {"sea_temperature": wrap(row)}).latent
    assert np.isnan(latent[..., 1]).all()
    assert latent[..., 0] == pytest.approx(fluxes.open_water(**TRADE_WIND_INPUTS).latent, rel=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_result_depends_on_neither_position_nor_neighbours(dtype):
    inputs = sample_weather(3001, dtype=dtype)
    expected = stack_results(fluxes.open_water(**inputs))
    order = np.random.default_rng(0).permutation(3001)
    for size in (1, 63, 64, 65, 3001):
        subset = fluxes.open_water(**{name: values[order[:size]] for name, values in inputs.items()})
        np.testing.assert_array_equal(stack_results(subset), expected[:, order[:size]])


def test_airseafluxcode_gives_the_values_of_the_papers_call():
    result = fluxes.open_water(**TRADE_WIND_INPUTS, scheme="ecmwf")
    assert stack_results(result)[:3] == pytest.approx([0.107920, -22.799, -170.594], rel=1e-4)
    assert result.unsolved == 0


@pytest.mark.parametrize("scheme", get_args(Scheme)[1:])
def test_each_method_runs_without_logging_side_effects(scheme, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging.root, "handlers", [])
    level, showwarning = logging.root.level, warnings.showwarning
    for skin in (True, False):
        reference = fluxes.open_water(**TRADE_WIND_INPUTS, scheme=scheme, skin=skin)
        actual = fluxes.open_water(**TRADE_WIND_INPUTS, skin=skin)
        assert actual.latent != reference.latent == pytest.approx(actual.latent, rel=0.25)
    assert (logging.root.handlers, logging.root.level, warnings.showwarning) == ([], level, showwarning)
    assert not list(tmp_path.iterdir())


def test_unsolved_points_take_the_kernels_value_and_are_counted():
    """Zero wind, very cold air and NaN do not affect other points."""
    inputs = sample_weather(300)
    clean = stack_results(fluxes.open_water(**inputs, scheme="ecmwf"))
    inputs["wind_speed"][0], inputs["air_temperature"][1], inputs["pressure"][2] = 0, 180, np.nan
    result = fluxes.open_water(**inputs, scheme="ecmwf")
    from_kernel = (stack_results(result) == stack_results(fluxes.open_water(**inputs))).all(axis=0)
    assert from_kernel[:2].all()
    assert 2 < result.unsolved == from_kernel.sum() < 100
    assert np.flatnonzero(np.isnan(result.latent)).tolist() == [2]
    np.testing.assert_allclose(stack_results(result)[:, 3:], clean[:, 3:], rtol=1e-9)
