import numpy as np
import pytest

import fluxes
from tests.fluxes.samples import compute_humidity

CASES = {
    "eastward_wind": np.array([8, 3, -12]),
    "northward_wind": np.array([-6, 4, 5]),
    "air_temperature": np.array([250, 274, 240]),
    "specific_humidity": np.array([4e-4, 4.5e-3, 1e-4]),
    "ice_temperature": np.array([255, 272, 265]),
    "shortwave_down": np.array([0, 250, 50]),
    "longwave_down": np.array([180, 300, 150]),
    "albedo": np.array([0.8, 0.6, 0.7]),
}
EXPECTED = {
    "eastward_stress": [0.13664, 0.02562, -0.266448],
    "northward_stress": [-0.10248, 0.03416, 0.11102],
    "sensible": [-85.827, 17.1654, -557.875],
    "latent": [-22.3417, 0, -123.568],
    "longwave": [-56.7547, -9.8372, -123.138],
    "shortwave": [0, 100, 15],
    "nonsolar_slope": [-24.5237, -12.9185, -37.2319],
    "sublimation": [7.86957e-6, 0, 4.35253e-5],
}


@pytest.mark.parametrize("name", EXPECTED)
def test_ice_fluxes_match_hand_calculation(name):
    assert getattr(fluxes.sea_ice(**CASES), name) == pytest.approx(EXPECTED[name], rel=1e-5)


def test_the_slope_is_the_derivative():
    def compute_nonsolar(offset):
        ice = fluxes.sea_ice(**CASES | {"ice_temperature": CASES["ice_temperature"] + offset})
        return ice.longwave + ice.sensible + ice.latent

    assert fluxes.sea_ice(**CASES).nonsolar_slope == pytest.approx(
        (compute_nonsolar(1e-3) - compute_nonsolar(-1e-3)) / 2e-3
    )


def test_ice_keeps_float32_and_nan_and_refuses_celsius():
    ice = fluxes.sea_ice(
        **{name: values[0].item() for name, values in CASES.items()}
        | {"specific_humidity": np.float32([4e-4, np.nan])}
    )
    assert {values.dtype for values in vars(ice).values()} == {np.dtype("float32")}
    assert np.isnan([ice.latent, ice.nonsolar_slope, ice.sublimation]).tolist() == [[False, True]] * 3
    with pytest.raises(ValueError, match="ice_temperature"):
        fluxes.sea_ice(**CASES | {"ice_temperature": -10})


def test_precipitation_is_all_snow_at_or_below_273_k():
    rain, snow = fluxes.rain_and_snow(precipitation=1e-4, air_temperature=[260, 273, 273.1, np.nan])
    np.testing.assert_array_equal(rain, [0, 0, 1e-4, np.nan])
    np.testing.assert_array_equal(snow, [1e-4, 1e-4, 0, np.nan])


def test_the_coastal_rule_needs_both_a_coast_and_ice():
    heat = fluxes.coastal_rule(
        heat=-50,
        ice_fraction=np.float32([0.1, 0.11, 0.9, np.nan]),
        coastal=np.array([True, True, False, True]),
    )
    np.testing.assert_array_equal(heat, np.float32([-50, 0, -50, np.nan]), strict=True)


def test_saturation_agrees_with_tetens():
    temperature = np.linspace(260, 310, 11)
    actual = fluxes.saturation_humidity(temperature=temperature, pressure=1e5)
    # Tetens' formula has no enhancement factor.
    assert actual == pytest.approx(compute_humidity(temperature, 1e5), rel=0.006)
