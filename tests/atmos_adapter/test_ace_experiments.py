"""Settings for the paper's experiments: the hub, a repeated year, CO2, other initial times and lagged members."""

import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

pytest.importorskip("fme")

import huggingface_hub.constants

from atmos_adapter.ace.model_file import ModelFile
from atmos_adapter.registry import require_start
from seamline.errors import SetupError
from tests.atmos_adapter.random_ace import write_random_ace
from tests.atmos_adapter.runs import STEP, build_uniform_surface, load, make_period, run

pytestmark = pytest.mark.heavy
SHAPE = (6, 12)
INITIAL_TIME = "1950-12-30"  # the file also holds the day before and the day after


@pytest.fixture(scope="module")
def section(tmp_path_factory):
    return write_random_ace(tmp_path_factory.mktemp("ace"), SHAPE, start=INITIAL_TIME, days=370)


def load_forcing_1951(section):
    return xr.load_dataset(Path(section["forcing"], "forcing_1951.nc"))


def capture_network_inputs(section, period, **keys):
    ace = load(
        section | {"initial_time": INITIAL_TIME, "to_start": "redate", "implementation": "fme"} | keys, period
    )
    network_inputs, step = [], ace._stepper.step
    ace._stepper.step = lambda args, wrapper: network_inputs.append(args.input) or step(args, wrapper)
    run(ace, period, build_uniform_surface(ace, coupled=0.0))
    return {
        name: np.stack([inputs[name][0].cpu() for inputs in network_inputs]) for name in network_inputs[0]
    }, ace.description


def assert_same_fields(actual, expected):
    np.testing.assert_equal(
        *({k: v.cpu().numpy() for k, v in state.fields.items()} for state in (actual, expected))
    )


@pytest.mark.parametrize(
    ("start", "calendar", "days"),
    [
        ("1952-02-28", "proleptic_gregorian", ["02-28", "02-28", "03-01"]),
        ("2100-02-28", "proleptic_gregorian", ["02-28", "03-01", "03-02"]),
        ("2404-02-28", "noleap", ["02-28", "03-01", "03-02"]),
        ("2262-12-30", "proleptic_gregorian", ["12-30", "12-31", "01-01"]),
    ],
)
def test_a_repeated_year_has_its_mean_co2_and_doubles_28_february(section, start, calendar, days):
    network_inputs, description = capture_network_inputs(
        section, make_period(start, 3, calendar), repeat_year=1951
    )
    year = load_forcing_1951(section)
    expected = np.concatenate([year.sea_ice_fraction.sel(time=f"1951-{day}") for day in days])
    np.testing.assert_array_equal(network_inputs["sea_ice_fraction"], expected)
    np.testing.assert_allclose(
        network_inputs["global_mean_co2"], year.global_mean_co2.astype(float).mean(), rtol=1e-7
    )
    assert description.provenance["forcing_year_repeated"] == "1951"


def test_co2_is_scaled_or_fixed(section):
    day = make_period("1951-03-01")
    forcing_co2 = load_forcing_1951(section).global_mean_co2.sel(time="1951-03-01")
    np.testing.assert_array_equal(
        capture_network_inputs(section, day, co2_scale=2)[0]["global_mean_co2"][:, 0, 0], 2 * forcing_co2
    )
    network_inputs, description = capture_network_inputs(section, day, co2_ppm=280, co2_scale=4)
    np.testing.assert_allclose(network_inputs["global_mean_co2"], 1120e-6)
    assert description.provenance["co2"] == "1120 ppm, fixed"


def test_a_state_is_redated_or_spun_up_and_recorded_in_the_provenance(section):
    day, reference = make_period("1951-01-01"), load(section, make_period(INITIAL_TIME, 3))
    redated, spun_up = (
        load(section | {"initial_time": INITIAL_TIME, "to_start": method}, day)
        for method in ("redate", "spin_up")
    )
    assert_same_fields(redated.start(day.start, 0), reference.start(make_period(INITIAL_TIME).start, 0))
    uncoupled, _ = run(reference, make_period(INITIAL_TIME, 2), build_uniform_surface(reference, coupled=0.0))
    assert_same_fields(spun_up.start(day.start, 0), uncoupled)
    assert redated.description.provenance["initial_state"] == "1950-12-30, re-dated to the start"
    assert "1950-12-30, run forward alone" in spun_up.description.notes[0]


@pytest.mark.parametrize(
    ("start", "max_years", "expected_origin"),
    [
        ("2001-01-01", 1, "2000-12-30"),
        ("2001-12-30", 1, "2000-12-30"),
        ("2001-12-30 06:00", 1, "2001-12-30"),
        ("2001-01-01", 3, "1998-12-30"),
        ("1951-01-01", 3, INITIAL_TIME),
        ("2001-01-01", None, INITIAL_TIME),
    ],
)
def test_max_spin_up_years_redates_the_state_by_whole_years(section, start, max_years, expected_origin):
    keys = {
        "initial_time": INITIAL_TIME,
        "to_start": "spin_up",
        "repeat_year": 1951,
        "max_spin_up_years": max_years,
    }
    ace, windows = load(section | keys, make_period(start)), []
    ace.advance = lambda state, surface, window: (windows.append(window) or state, {})
    ace.start(make_period(start).start, 0)
    assert (windows[0].start, windows[-1].end) == (
        make_period(expected_origin).start,
        make_period(start).start,
    )


@pytest.mark.parametrize(
    ("keys", "start", "message"),
    [
        ({"initial_time": INITIAL_TIME}, "1951-01-01", "must be set together"),
        (
            {"initial_time": INITIAL_TIME, "to_start": "redate"},
            "1951-01-01 06:00",
            "solar time would be discontinuous",
        ),
        ({"initial_time": "1950-12-31", "to_start": "spin_up"}, INITIAL_TIME, "Choose an earlier state"),
        ({"initial_time": "1950-12-29", "to_start": "spin_up"}, INITIAL_TIME, "lacks 1950-12-29"),
        ({"initial_time": "30/12/1950", "to_start": "redate"}, INITIAL_TIME, "year first"),
        ({"repeat_year": 1952}, INITIAL_TIME, "lacks 1952-01-04 06:00"),
        ({"co2_ppm": 3e-4}, INITIAL_TIME, "co2_ppm"),
        ({"forcing": "https://example.org/forcing"}, INITIAL_TIME, "hf://owner/repository/file"),
    ],
)
def test_invalid_start_settings_are_refused(section, keys, start, message):
    with pytest.raises(SetupError, match=message):
        require_start(load(section | keys, make_period(start)), make_period(start).start)


def test_lagged_members_take_a_later_day_from_the_file_or_else_run_to_it_in_any_order(section):
    day, reference = make_period(INITIAL_TIME), load(section, make_period(INITIAL_TIME, 3))
    lagged = load(section | {"member_lag_days": 1}, day)
    assert_same_fields(lagged.start(day.start, 1), reference.start(day.end, 0))
    for member in (3, 2, 3):
        uncoupled, _ = run(
            reference, make_period(INITIAL_TIME, member), build_uniform_surface(reference, coupled=0.0)
        )
        assert_same_fields(lagged.start(day.start, member), uncoupled)


def test_a_seed_shifts_the_members(section):
    day = make_period(INITIAL_TIME)
    assert_same_fields(
        load(section | {"seed": 5}, day).start(day.start, 1), load(section, day).start(day.start, 6)
    )


def test_a_state_saved_in_one_year_continues_in_another(section, tmp_path):
    control = section | {"repeat_year": 1951}
    first, branch = load(control, make_period(INITIAL_TIME, 2)), load(control, make_period("2450-12-31"))
    first.save(run(first, make_period(INITIAL_TIME))[0], tmp_path)
    _, outputs = run(branch, make_period("2450-12-31"), state=branch.restore(tmp_path))
    np.testing.assert_equal(outputs, run(first, make_period(INITIAL_TIME, 2))[1][4:])


def test_members_at_different_dates_read_each_forcing_time_once(section, monkeypatch):
    period = make_period(INITIAL_TIME, 20)
    ace = load(section, period)
    states, surface = [ace.start(period.start, member) for member in range(2)], build_uniform_surface(ace)
    reads, read = Counter(), ModelFile.read
    monkeypatch.setattr(ModelFile, "read", lambda file, i: reads.update([(file.path, i)]) or read(file, i))
    windows, lag = period.split(STEP), 40
    for step in range(len(windows)):
        for member, index in enumerate((step, step - lag)):
            if index >= 0:
                states[member], _ = ace.advance(states[member], surface, windows[index])
    assert len(reads) > len(windows) and set(reads.values()) == {1}


def test_only_the_needed_years_come_from_the_hub_and_then_from_its_cache(section, tmp_path, monkeypatch):
    repository, requested_paths = tmp_path / "models--owner--ACE", []

    def download(name, path, revision):
        requested_paths.append(path)
        target = repository / "snapshots" / ("0" * 40) / path
        target.parent.mkdir(parents=True, exist_ok=True)
        (repository / "refs").mkdir(exist_ok=True)
        (repository / "refs/main").write_text("0" * 40)
        return shutil.copy(Path(section["checkpoint"]).parent / path, target)

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    files = {"checkpoint": "ckpt.tar", "initial_condition": "ic.nc", "forcing": "forcing_data/"}
    on_hub, day = (
        section | {key: f"hf://owner/ACE/{path}" for key, path in files.items()},
        make_period(INITIAL_TIME),
    )
    with monkeypatch.context() as online:
        online.setattr(huggingface_hub, "hf_hub_download", download)
        load(on_hub, day)
    assert requested_paths == ["ckpt.tar", "ic.nc", "forcing_data/forcing_1950.nc"]

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    np.testing.assert_equal(run(load(on_hub, day), day)[1], run(load(section, day), day)[1])
    with pytest.raises(
        SetupError, match=r"Cannot download hf://owner/ACE/forcing_data/forcing_1951.nc.*offline"
    ):
        load(on_hub, make_period(INITIAL_TIME, 5))
