"""No forecast sees the future: inputs that are later than its start do not change it."""

import shutil
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

pytest.importorskip("fme")

from atmos_adapter.forecasts import perturb_restored_state, require_forecast, set_forecast_start
from seamline.errors import SetupError
from tests.atmos_adapter.random_ace import write_random_ace
from tests.atmos_adapter.runs import STEP, build_uniform_surface, load, make_period, run

pytestmark = pytest.mark.heavy
INITIAL_TIME = "1950-12-30"  # the file also holds the day before and the day after
REDATED = {"initial_time": INITIAL_TIME, "to_start": "redate"}


@pytest.fixture(scope="module")
def section(tmp_path_factory):
    directory = tmp_path_factory.mktemp("ace")
    keys = write_random_ace(directory, (6, 12), start=INITIAL_TIME, days=370, stochastic=True)
    return keys | {"implementation": "fme"}


def change_the_future(section, start, directory):
    """Copy the inputs, with other temperatures and sea ice at every time after `start`."""
    forcing = shutil.copytree(section["forcing"], directory / "forcing")
    initial_condition = shutil.copy(section["initial_condition"], directory)
    for path in (*forcing.iterdir(), Path(initial_condition)):
        data = xr.load_dataset(path)
        is_later = data.time > np.datetime64(start)
        data["surface_temperature"] += 2 * is_later
        if "sea_ice_fraction" in data:
            melted = data.sea_ice_fraction * is_later / 2
            data["sea_ice_fraction"] -= melted
            data["ocean_fraction"] += melted
        data.to_netcdf(path)
    return section | {"forcing": str(forcing), "initial_condition": initial_condition}


def run_uncoupled(atmosphere, period, forecast_start, member=0):
    set_forecast_start(atmosphere, forecast_start)
    outputs = run(atmosphere, period, build_uniform_surface(atmosphere, coupled=0.0), member)[1]
    return np.stack([fields["air_temperature"] for fields in outputs])


@pytest.mark.parametrize(
    ("start", "keys", "member"),
    [
        (INITIAL_TIME, {"member_lag_days": 1}, 1),  # no previous year
        ("1951-12-31", REDATED, 0),
        ("1951-01-02", {"initial_time": INITIAL_TIME, "to_start": "spin_up", "member_lag_days": 1}, 2),
    ],
)
def test_later_inputs_change_an_ordinary_run_but_no_forecast(section, tmp_path, start, keys, member):
    period = make_period(start)
    models = [load(each | keys, period) for each in (section, change_the_future(section, start, tmp_path))]
    assert not np.array_equal(*(run_uncoupled(ace, period, None, member) for ace in models))
    np.testing.assert_array_equal(*(run_uncoupled(ace, period, period.start, member) for ace in models))


def test_the_surface_follows_the_previous_year_with_a_decaying_anomaly(section):
    period = make_period("1951-12-31", 3)
    ace = load(section | REDATED, period)
    require_forecast(ace, period.start, 1)
    assert "follow the previous year" in ace.description.notes[-1]
    files = xr.concat(
        map(xr.load_dataset, sorted(Path(section["forcing"]).iterdir())), "time", data_vars="all"
    )
    observed = files.surface_temperature.sel(time=["1951-01-03", "1951-12-31", "1950-12-31"]).values
    forcing = ace._forcing.read_forcing(period.end)
    expected = observed[0] + np.exp(-3 / 30) * (observed[1] - observed[2])
    np.testing.assert_allclose(forcing["surface_temperature"], expected, rtol=1e-6)
    np.testing.assert_array_equal(forcing["DSWRFtoa"], files.DSWRFtoa.sel(time="1952-01-03T00"))
    np.testing.assert_allclose(
        sum(forcing[f"{name}_fraction"] for name in ("land", "ocean", "sea_ice")), 1, rtol=1e-6
    )


def test_a_forecast_does_not_get_the_cached_forcing_of_a_later_start(section):
    period, ace = make_period("1951-01-02"), load(section | REDATED, make_period("1951-01-01", 2))
    run_uncoupled(ace, period, period.start)
    expected = run_uncoupled(
        load(section | REDATED, make_period("1951-01-01", 2)), period, period.start - STEP
    )
    np.testing.assert_array_equal(run_uncoupled(ace, period, period.start - STEP), expected)


def test_a_missing_earlier_state_and_a_later_state_are_refused(section):
    period = make_period(INITIAL_TIME)
    with pytest.raises(SetupError, match=r"member 2 .* 2 days earlier"):
        require_forecast(load(section | {"member_lag_days": 1}, period), period.start, 3)
    later = load(section | REDATED | {"initial_time": "1950-12-31"}, period)
    with pytest.raises(SetupError, match="is later than the forecast's start"):
        require_forecast(later, period.start, 1)


def test_a_perturbed_member_does_not_draw_the_random_numbers_of_its_source(section):
    period = make_period(INITIAL_TIME, STEP / timedelta(days=1))
    ace = load(section, period)
    state, surface = ace.start(period.start, 0), build_uniform_surface(ace)
    states = [state, *(perturb_restored_state(ace, state, surface, seed)[0] for seed in (1, 2, 1))]
    source, first, second, repeated = (ace.advance(each, surface, period)[1]["pressure"] for each in states)
    assert np.array_equal(first, repeated)
    assert not np.array_equal(first, source) and not np.array_equal(first, second)
