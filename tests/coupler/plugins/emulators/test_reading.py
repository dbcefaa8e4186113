import numpy as np
import pytest
import xarray as xr

from coupler.plugins.emulators import api
from coupler.plugins.emulators.reading import read_annual_dataset
from coupler.plugins.emulators.warning import EmulatorWarning
from seamline.errors import SetupError
from tests.coupler.plugins.emulators.systems import expand_to_monthly, make_annual_dataset

CLEAN = make_annual_dataset(40)
VARIANTS = {
    "north to south": lambda t: t[:, ::-1],
    "from the date line": lambda t: t.assign_coords(lon=(t.lon + 180) % 360 - 180).sortby("lon"),
    "transposed": lambda t: t.transpose("lon", "time", "lat"),
    "celsius": lambda t: (t - 273.15).rename("T2M").assign_attrs(units="deg_C"),
    "nameless": lambda t: t.rename(None),
    "by year": lambda t: t.groupby("time.year").mean(keep_attrs=True),
    "monthly": expand_to_monthly,
    "monthly with leap years": lambda _: expand_to_monthly(make_annual_dataset(40, calendar="standard")),
    "monthly in 360 days": lambda _: expand_to_monthly(make_annual_dataset(40, calendar="360_day")),
    "in two parts": lambda t: [t[25:], t[:25]],
    "with a scalar height in one part": lambda t: [
        t[:25],
        t[25:].assign_coords(air_height=((), 2.0, {"standard_name": "height", "units": "m", "axis": "Z"})),
    ],
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_input_variants_give_the_same_dataset(variant):
    dataset = read_annual_dataset(VARIANTS[variant](CLEAN))
    assert dataset.values == pytest.approx(CLEAN.values.reshape(40, -1), abs=1e-4)
    assert (dataset.years.tolist(), dataset.segment_lengths.tolist()) == (list(range(1901, 1941)), [40])


def test_members_and_gaps_end_a_segment():
    members = xr.concat([make_annual_dataset(10, seed) for seed in (1, 2)], "member").drop_isel(time=3)
    members[1, 6] = np.nan
    with pytest.warns(EmulatorWarning, match="1908 .* has no data"):
        dataset = read_annual_dataset(members)
    assert dataset.segment_lengths.tolist() == [3, 6, 3, 3, 2]
    assert (dataset.years[dataset.pair_indices + 1] == dataset.years[dataset.pair_indices] + 1).all()


def test_partial_years_are_excluded_with_warning():
    with pytest.warns(EmulatorWarning, match="excluded: 1901, 1905, 1910"):
        dataset = read_annual_dataset(expand_to_monthly(make_annual_dataset(10)).drop_isel(time=50)[3:-1])
    assert dataset.years.tolist() == [1902, 1903, 1904, 1906, 1907, 1908, 1909]


def test_cell_with_missing_data_is_excluded_with_warning():
    with_gap = CLEAN.where(CLEAN.lat > -70)
    with_gap[7, 4, 2] = np.nan
    with pytest.warns(EmulatorWarning, match="1 cells"):
        assert read_annual_dataset(with_gap).values.shape == (40, 8 * 12 - 1)


def test_test_data_may_have_more_cells_than_training_data():
    train, test = CLEAN.where(CLEAN.lat > -70), make_annual_dataset(20, seed=1)
    scores = [api.score(train, t, ["lim"]).mean_local_r.item() for t in (test, test.where(test.lat > -70))]
    assert scores[0] == scores[1]


def test_documented_minimum_length_suffices_with_fewer_latent_variables():
    with pytest.raises(SetupError, match="at least 21 years"):
        api.fit(CLEAN[:20])
    with pytest.raises(SetupError, match="at least 29 consecutive years"):
        api.score(CLEAN[:28])
    with pytest.warns(EmulatorWarning) as warned:
        api.score(CLEAN[:29], models=["blend"])
    notes = [str(each.message) for each in warned if each.category is EmulatorWarning]
    assert "1922 to 1929 are held out" in notes[0]
    assert "10 latent variables" in notes[1]


@pytest.mark.parametrize(
    ("train", "options", "message"),
    [
        (CLEAN.drop_attrs(), {}, "xarray object 1 is left out: it has no units"),
        (CLEAN.where(CLEAN.lat > 0, 5000), {}, "_FillValue"),
        (CLEAN.copy(data=np.full(CLEAN.shape, 288.0)), {"test": CLEAN}, "same in every year"),
        (CLEAN[::10], {}, "annual or monthly"),
        ([CLEAN, make_annual_dataset(shape=(5, 6))], {}, "different grids"),
        (CLEAN, {"test": CLEAN[30:]}, "10 test years .* are also in"),
        (CLEAN, {"test": make_annual_dataset(20, 1), "pretrain": make_annual_dataset(30, 1)}, "are also in"),
        (CLEAN, {"test": make_annual_dataset(5, 1)}, "at least 8 years"),
        (
            CLEAN,
            {"test": make_annual_dataset(20, 1), "pretrain": make_annual_dataset(30, 2)[:, :3]},
            "covers only",
        ),
        (CLEAN, {"test": make_annual_dataset(20, 1), "latent": 30}, "at least 61 years .* --latent 19"),
        (CLEAN, {"latent": 0}, "Use 1 to 100"),
        (CLEAN, {"test": make_annual_dataset(20, 1), "detrend": 9}, "Use 0 to 5"),
        (CLEAN, {"variable": "pr"}, "Choose from tas"),
        (CLEAN, {"variable": "tos"}, "has no tos"),
    ],
)
def test_bad_input_is_refused(train, options, message):
    with pytest.raises(SetupError, match=message):
        api.score(train, models=["lim"], **options)
