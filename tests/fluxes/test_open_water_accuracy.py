"""The kernel against AirSeaFluxCode, NOAA's COARE tables and the published skin equations."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import fluxes
from fluxes import ecmwf
from fluxes.arguments import VALID
from tests.fluxes.samples import (
    AUTHORS_OPTIONS,
    CONVERGED_WITHOUT_SKIN,
    compute_humidity,
    load_era5_inputs,
    run_airseafluxcode,
    sample_weather,
)
from tests.shared_data import get_shared_file


def compute_agreement_fraction(actual, reference):
    solved = reference.tau.notna().to_numpy()
    assert solved.mean() > 0.75
    close = (
        np.isclose(actual.stress, reference.tau, rtol=1e-3, atol=1e-5)
        & np.isclose(actual.sensible, reference.sensible, rtol=1e-3, atol=0.05)
        & np.isclose(actual.latent, reference.latent, rtol=1e-3, atol=0.05)
    )
    return close[solved].mean()


@pytest.mark.parametrize(
    ("sample", "heights"),
    [(load_era5_inputs, (10, 2)), (sample_weather, (10, 2)), (sample_weather, (18, 16))],
)
def test_kernel_matches_airseafluxcode_without_skin(sample, heights):
    inputs = sample(6000, dtype=np.float64)
    reference = run_airseafluxcode(inputs, CONVERGED_WITHOUT_SKIN, heights)
    for dtype in (np.float32, np.float64):
        cast_inputs = {name: values.astype(dtype) for name, values in inputs.items()}
        actual = fluxes.open_water(**cast_inputs, skin=False, wind_height=heights[0], air_height=heights[1])
        assert compute_agreement_fraction(actual, reference) >= 0.999


def test_kernel_is_close_to_airseafluxcode_with_skin():
    inputs = load_era5_inputs(4000)
    actual, reference = fluxes.open_water(**inputs), run_airseafluxcode(inputs, AUTHORS_OPTIONS)
    assert (
        np.sqrt(np.mean((reference.latent + reference.sensible - actual.latent - actual.sensible) ** 2)) < 4
    )
    assert np.sqrt(np.mean((reference.tau - actual.stress) ** 2)) < 1e-3


@pytest.mark.parametrize(
    ("input_file", "expected", "air", "sea", "shortwave", "longwave"),
    [
        ("coare35_input.txt", "coare35_expected.txt", "t", "ts", "Rs", "Rl"),
        ("coare36_input.txt", "coare36_expected_nowaves_warmlayer.txt", "ta", "tsnk", "sw_dn", "lw_dn"),
    ],
)
def test_kernel_is_close_to_coare_tables(input_file, expected, air, sea, shortwave, longwave):
    """Another scheme, so they differ by about a tenth. COARE's heat is positive up."""
    ship, coare = (
        np.genfromtxt(get_shared_file(f"fluxes/{name}"), names=True) for name in (input_file, expected)
    )
    actual = fluxes.open_water(
        wind_speed=ship["u"],
        air_temperature=ship[air] + 273.15,
        specific_humidity=ship["rh"] / 100 * compute_humidity(ship[air] + 273.15, ship["P"] * 100),
        sea_temperature=ship[sea] + 273.15,
        pressure=ship["P"] * 100,
        shortwave_down=ship[shortwave],
        longwave_down=ship[longwave],
        latitude=ship["lat"],
        wind_height=ship["zu"][0],
        air_height=ship["zt"][0],
    )
    for flux, reference in (
        (actual.stress, coare["tau"]),
        (-actual.sensible, coare["hsb"]),
        (-actual.latent, coare["hlb"]),
    ):
        assert flux.mean() == pytest.approx(reference.mean(), rel=0.15)
        assert np.corrcoef(flux, reference)[0, 1] > 0.98


def compute_published_skin_offset(nonsolar, net_shortwave, air_friction, sea):
    """Return the cool skin of Fairall et al. plus the integrated warm layer of Zeng and Beljaars, in K."""
    friction, volume_heat = air_friction * (1.2 / 1025) ** 0.5, 1025 * 4190
    expansion = 2.1e-5 * (sea - 273.15 + 3.2) ** 0.79
    thickness = 1e-3
    for _ in range(30):
        fraction = max(0.065 + 11 * thickness - 6.6e-5 / thickness * (1 - np.exp(-thickness / 8e-4)), 0.01)
        heat = nonsolar + fraction * net_shortwave
        convection = max(-16 * 9.81 * expansion * volume_heat * 1e-18 * heat / (friction**4 * 0.36), 0)
        thickness = 6e-6 / friction / (1 + convection**0.75) ** (1 / 3)
        thickness = thickness if heat < 0 else min(thickness, 0.007)
    gain = max(nonsolar + net_shortwave * (1 - 0.27 * np.exp(-8.4) - 0.45 * np.exp(-0.21)), 0)
    zeta = 3 * 0.4 * 9.81 * expansion * gain / (volume_heat * friction**3)
    phi = 1 + (5 * zeta + 4 * zeta**2) / (1 + 3 * zeta + 0.25 * zeta**2)

    def compute_tendency(_, warming):
        return 1.5 / 3 * (gain / (0.5 * volume_heat) - 0.4 * friction * 0.3 ** (-2 / 3) * warming / phi)

    return heat * thickness / 0.6 + solve_ivp(compute_tendency, (0, 4 * 3600), [0.0], rtol=1e-5).y[0, -1]


def test_the_skin_obeys_the_published_equations():
    """Given the skin's temperature, AirSeaFluxCode supplies the fluxes that must produce it."""
    inputs = sample_weather(300, seed=1)
    inputs["wind_speed"] = np.linspace(1.5, 14, 300)
    actual = fluxes.open_water(**inputs)
    at_skin = run_airseafluxcode(
        inputs | {"sea_temperature": actual.skin_temperature}, CONVERGED_WITHOUT_SKIN
    )
    longwave = 0.97 * (inputs["longwave_down"] - 5.67e-8 * actual.skin_temperature**4)
    nonsolar = at_skin.sensible + at_skin.latent + longwave
    points = np.transpose(
        [nonsolar, 0.934 * inputs["shortwave_down"], at_skin.usr_gust, inputs["sea_temperature"]]
    )
    solved = np.isfinite(points).all(axis=1)
    difference = (actual.skin_temperature - inputs["sea_temperature"])[solved]
    assert difference.max() > 1 and difference.min() < -0.5
    np.testing.assert_allclose(
        difference, [compute_published_skin_offset(*point) for point in points[solved]], atol=0.02
    )


def test_iteration_has_converged(monkeypatch):
    inputs = sample_weather(5000, seed=2)
    actual = fluxes.open_water(**inputs)
    monkeypatch.setattr(ecmwf, "_MIN_ITERATIONS", 40)
    monkeypatch.setattr(ecmwf, "_MAX_ITERATIONS", 40)
    with np.errstate(all="ignore"):
        converged = ecmwf.solve(ecmwf.Inputs(**inputs), 10.0, 2.0, True)
    assert (
        np.quantile(abs(actual.latent + actual.sensible - converged.latent - converged.sensible), 0.999) < 1
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("skin", [True, False])
@pytest.mark.parametrize("heights", [(10, 2), (1, 100), (100, 1)])
def test_every_valid_input_gives_finite_fluxes(dtype, skin, heights):
    rng, size = np.random.default_rng(0), 30_000
    inputs = {}
    for name in ecmwf.Inputs._fields:
        bounds = VALID[name][:2]
        values = np.where(rng.random(size) < 0.3, rng.choice(bounds, size), rng.uniform(*bounds, size))
        inputs[name] = values.astype(dtype)
    actual = fluxes.open_water(**inputs, skin=skin, wind_height=heights[0], air_height=heights[1])
    assert np.isfinite([actual.stress, actual.sensible, actual.latent, actual.skin_temperature]).all()
    assert actual.stress.min() == 0


def test_stress_grows_with_the_wind_from_calm_to_hurricane():
    point = {name: values[0] for name, values in sample_weather(1).items()}
    for offset in (-10, 0, 10):
        air = {"air_temperature": point["sea_temperature"] + offset, "wind_speed": np.linspace(0, 100, 401)}
        assert (np.diff(fluxes.open_water(**point | air).stress) > 0).all()
