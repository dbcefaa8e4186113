import numpy as np
import pytest

import fluxes


def test_zenith_angle_matches_nrel_algorithm():
    """The example of Reda and Andreas: Golden, Colorado, at 19:30:30 UTC on 17 October 2003."""
    cosine = fluxes.cos_zenith(latitude=39.7425, longitude=-105.1786, year_fraction=289.81 / 365, hour=19.508)
    assert np.degrees(np.arccos(cosine)) == pytest.approx(50.11, abs=0.3)


def test_at_the_june_solstice_one_pole_has_day_and_the_other_night():
    mean = fluxes.mean_cos_zenith(latitude=[90, -90], longitude=0, year_fraction=0.47, hour=3, hours=6)
    assert mean == pytest.approx([np.sin(np.radians(23.44)), 0], abs=1e-3)


def test_global_daily_mean_is_one_quarter():
    latitude = np.degrees(np.arcsin(np.linspace(-0.999, 0.999, 1000)))
    mean = fluxes.mean_cos_zenith(latitude=latitude, longitude=77, year_fraction=0.1, hour=5, hours=24)
    assert mean.mean() == pytest.approx(0.25, rel=1e-4)


@pytest.mark.parametrize("hours", [0.5, 6, 36])
def test_the_mean_is_the_integral(hours):
    rng = np.random.default_rng(0)
    position = {
        "latitude": rng.uniform(-90, 90, 200),
        "longitude": rng.uniform(-180, 360, 200),
        "year_fraction": rng.random(200),
    }
    start = rng.uniform(0, 24, 200)
    times = (start + hours * (np.arange(1000)[:, None] + 0.5) / 1000) % 24
    sampled = fluxes.cos_zenith(**position, hour=times).clip(min=0).mean(axis=0)
    assert fluxes.mean_cos_zenith(**position, hour=start, hours=hours) == pytest.approx(sampled, abs=1e-5)
