import numpy as np
import pytest
import xarray as xr

from coupler.plugins.emulators import api
from coupler.plugins.emulators.duplicates import drop_duplicate_years
from coupler.plugins.emulators.warning import EmulatorWarning
from seamline.errors import SetupError
from tests.coupler.plugins.emulators.systems import (
    expand_to_monthly,
    make_annual_dataset,
    make_dataset,
    simulate_linear_system,
)

ORIGINAL = make_annual_dataset(60)


def replace_values(tas, values, units="K"):
    return tas.copy(data=np.asarray(values)).assign_attrs(units=units)


def shift_dates(tas, start):
    return tas.assign_coords(time=make_annual_dataset(len(tas), start=start).time)


COPIES = {
    "exact": lambda tas: tas.copy(),
    "cut": lambda tas: tas[15:45],
    "celsius": lambda tas: replace_values(tas, tas - 273.15, "degC"),
    "packed": lambda tas: replace_values(tas, (tas / 0.002).round() * 0.002),
    "rounded": lambda tas: tas.round(1),
    "bias corrected": lambda tas: replace_values(tas, tas + 0.03 * tas.lat),
    "other dates": lambda tas: shift_dates(tas, 1701),
    "monthly": expand_to_monthly,
    "north to south": lambda tas: tas[:, ::-1],
}


@pytest.mark.parametrize(
    "copy", [name for name in COPIES if name != "monthly"]
)  # the reader takes one frequency
def test_copy_in_training_data_does_not_change_the_forecast(copy):
    with pytest.warns(EmulatorWarning, match="duplicate other years"):
        emulator = api.fit([ORIGINAL, COPIES[copy](ORIGINAL)], "lim")
    actual, expected = (api.forecast(e, 1, 200).tas for e in (emulator, api.fit(ORIGINAL, "lim")))
    if copy == "other dates":  # either copy may be kept
        actual = actual.assign_coords(time=expected.time)
    xr.testing.assert_allclose(actual, expected)


@pytest.mark.parametrize("copy", COPIES)
def test_copy_of_training_data_is_rejected_as_test_data(copy):
    with pytest.raises(SetupError, match=r"[36]0 test years .* are also in"):
        api.experiment(ORIGINAL, COPIES[copy](ORIGINAL))


def test_one_shared_year_in_other_units_is_rejected():
    with pytest.raises(SetupError, match=r"^1 test years .* from 1940"):
        api.experiment(ORIGINAL[:40], COPIES["celsius"](ORIGINAL)[39:])


def test_pretraining_data_on_a_finer_grid_must_not_contain_the_test_years():
    fine = make_annual_dataset(30, seed=1, shape=(17, 24))
    with pytest.raises(SetupError, match="30 test years"):
        api.experiment(ORIGINAL, fine[:, ::2, ::2], pretrain=fine)


def test_repeated_record_is_not_held_out_as_its_own_test():
    repeated = xr.concat([ORIGINAL, shift_dates(ORIGINAL, 1961)], "time")
    with pytest.warns(EmulatorWarning) as warnings:
        experiment = api.experiment(repeated)
    assert "60 years" in str(warnings[0].message)
    assert experiment.test.years.tolist() == list(range(1949, 1961))


def test_duplicate_test_member_is_scored_once():
    test = make_annual_dataset(20, seed=1)
    with pytest.warns(EmulatorWarning, match="20 years"):
        assert len(api.experiment(ORIGINAL, [test, test.copy()]).test.years) == 20


@pytest.mark.parametrize("seed", range(10))
def test_random_cuts_leave_each_year_exactly_once(seed):
    rng = np.random.default_rng(seed)
    series = rng.normal(size=(80, 10))
    cuts = [slice(start, start + rng.integers(1, 40)) for start in rng.integers(0, 80, 3)]
    members = [series[rows] + 1e-4 * rng.normal(size=series[rows].shape) for rows in cuts]
    members.insert(rng.integers(4), series)
    with pytest.warns(EmulatorWarning):
        assert drop_duplicate_years(make_dataset(*members)).segment_lengths.tolist() == [80]


def simulate_chaotic_map(rng):
    series = np.full((1000, 1), 0.3)
    for year in range(1, len(series)):
        previous = series[year - 1]
        series[year] = (2.8 * previous * (1 - previous**2 / 1.2) + 0.01 * rng.normal()).clip(-1.15, 1.15)
    return series


YEARS = np.arange(100.0)[:, None]
INDEPENDENT_MEMBERS = {
    "linear": lambda rng: simulate_linear_system(100, rng),
    "one mode": lambda rng: rng.normal(size=(300, 1)),
    "one mode, quantised": lambda rng: rng.normal(size=(300, 1)).round(1),
    "chaotic": simulate_chaotic_map,
    "common trend": lambda rng: 0.1 * YEARS + 0.01 * rng.normal(size=(100, 3)),
    "common spin-up": lambda rng: 8 * np.exp(-YEARS / 10) + 0.03 * rng.normal(size=(100, 3)),
    "common oscillation": lambda rng: np.sin(YEARS * np.pi / 2) + 0.1 * rng.normal(size=(100, 3)),
    "common eruptions": lambda rng: -3.0 * (YEARS % 17 == 0) + 0.3 * rng.normal(size=(100, 3)),
}


@pytest.mark.parametrize("system", INDEPENDENT_MEMBERS)
def test_independent_members_are_not_duplicates(system):
    dataset = make_dataset(*(INDEPENDENT_MEMBERS[system](np.random.default_rng(seed)) for seed in range(4)))
    assert drop_duplicate_years(dataset) is dataset
