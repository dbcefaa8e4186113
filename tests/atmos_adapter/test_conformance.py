"""The conformance suite passes a correct atmosphere, and detects each injected fault."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest

from atmos_adapter.conformance import assert_conforms, check_conformance
from atmos_adapter.conformance.idealized_run import select_cells
from atmos_adapter.plausible import sun_during
from seamline.description import Description
from seamline.errors import SetupError
from seamline.fields import ATMOSPHERE_FIELDS
from seamline.grid import LatLonGrid
from seamline.regions import REGIONS
from seamline.settings import Section
from seamline.time import Window
from tests.atmos_adapter.reanalysis import build_land_fraction
from tests.atmos_adapter.runs import STEP, make_period
from tests.helpers.cli import make_run, run_cli

LON, LAT = np.arange(2.5, 360, 5), np.arange(-87.5, 90, 5)
GRID = LatLonGrid(LON, LAT, build_land_fraction(LAT, LON))
LAT_RADIANS = np.radians(LAT)[:, None] + 0 * LON
IS_PLATEAU = (LAT[:, None] < -70) | ((abs(LAT[:, None] - 33) < 6) & (abs(LON - 90) < 12))


class Conforming:
    """Its sensible heat is 10 W m-2 per kelvin, and its wind responds to the SST 55 degrees to the east."""

    Settings = Section

    def __init__(self, settings=None, period=None):
        provides = tuple(name for name in ATMOSPHERE_FIELDS if name != "snowfall")
        self.description = Description("conforming", GRID, STEP, "proleptic_gregorian", provides)

    def start(self, date, member):
        return {"air": 260 + 38 * np.cos(LAT_RADIANS) ** 2, "seed": member}

    def advance(self, state, surface, window):
        rng, sst = np.random.default_rng(state["seed"]), surface["surface_temperature"]
        temperature = 0.5 * state["air"] + 0.5 * (sst - 1) + rng.normal(0, 0.1, LAT_RADIANS.shape)
        eastward_wind, shortwave = (
            -6 * np.cos(4 * LAT_RADIANS) + 0.1 * (np.roll(sst, -11, axis=1) - 280),
            800 * sun_during(window, GRID),
        )
        return {"air": temperature, "seed": rng.integers(2**31)}, {
            "eastward_wind": eastward_wind,
            "northward_wind": np.sin(6 * LAT_RADIANS),
            "air_temperature": temperature,
            "specific_humidity": 0.015 * np.cos(LAT_RADIANS) ** 2,
            "pressure": np.where(IS_PLATEAU, 65e3, 101e3),
            "shortwave_down": shortwave,
            "longwave_down": 400 * np.cos(LAT_RADIANS),
            "precipitation": 4e-5 * np.cos(LAT_RADIANS),
            "shortwave_net": 0.9 * shortwave,
            "longwave_net": -70 * np.cos(LAT_RADIANS),
            "sensible_heat": 10 * (258 + 42 * np.cos(LAT_RADIANS) ** 2 - sst),
            "latent_heat": -120 * np.cos(LAT_RADIANS),
            "eastward_stress": 0.01 * eastward_wind,
            "northward_stress": 0.01 * np.sin(6 * LAT_RADIANS),
        }

    def save(self, state, directory):
        np.savez(directory / "state", **state)

    def restore(self, directory):
        return {name: values[()] for name, values in np.load(directory / "state.npz").items()}


def make_faulty(fields=dict, surface=dict, window=lambda value: value, **description):
    """Return a conforming atmosphere with transformed output fields, surface, window or description."""

    class Faulty(Conforming):
        def advance(self, state, value, interval):
            state, output = super().advance(state, surface(value), window(interval))
            return state, fields(output)

    atmosphere = Faulty()
    atmosphere.description = replace(atmosphere.description, **description)
    return atmosphere


def make_scaled(name, factor):
    return make_faulty(fields=lambda fields: fields | {name: factor * fields[name]})


def map_fields(change):
    return lambda fields: {name: change(values) for name, values in fields.items()}


def shift_window(hours):
    return lambda window: Window(window.start + timedelta(hours=hours), window.end + timedelta(hours=hours))


class DelaysSst(Conforming):
    def advance(self, state, surface, window):
        previous_sst = state.get("sea", surface["surface_temperature"])
        state, fields = super().advance(state, {"surface_temperature": previous_sst}, window)
        return state | {"sea": surface["surface_temperature"]}, fields


class LosesRandomState(Conforming):
    def restore(self, directory):
        return super().restore(directory) | {"seed": 0}


class SavesSinglePrecision(Conforming):
    def save(self, state, directory):
        super().save(state | {"air": np.float32(state["air"])}, directory)


class SharesOneState(Conforming):
    def start(self, date, member):
        self.latest = super().start(date, member)
        return self.latest

    def restore(self, directory):
        self.latest = super().restore(directory)
        return self.latest

    def advance(self, state, surface, window):
        self.latest, fields = super().advance(self.latest, surface, window)
        return self.latest, fields


class IdenticalMembers(Conforming):
    def start(self, date, member):
        return super().start(date, 0)


FAULTS = {
    "transposed": ("shapes", make_faulty(fields=map_fields(np.transpose))),
    "a field omitted": ("shapes", make_faulty(fields=lambda fields: {"pressure": fields["pressure"]})),
    "an extra omitted": ("shapes", make_faulty(extra={"h500": {"units": "m", "long_name": "height"}})),
    "hPa": ("ranges and units", make_scaled("pressure", 0.01)),
    "g/kg": ("ranges and units", make_scaled("specific_humidity", 1000)),
    "precipitation in m/s": ("ranges and units", make_scaled("precipitation", 1e-3)),
    "precipitation per hour": ("ranges and units", make_scaled("precipitation", 3600)),
    "wind in km/h": ("ranges and units", make_scaled("eastward_wind", 5)),
    "longwave positive up": ("ranges and units", make_scaled("longwave_net", -1)),
    "a NaN": ("ranges and units", make_scaled("latent_heat", np.where(IS_PLATEAU, np.nan, 1))),
    "masked": (
        "ranges and units",
        make_faulty(fields=map_fields(lambda values: np.ma.masked_array(values, IS_PLATEAU))),
    ),
    "latent heat positive up": ("heat flux signs", make_scaled("latent_heat", -1)),
    "sensible heat positive up": ("heat flux signs", make_scaled("sensible_heat", -1)),
    "stress on the air": ("stress", make_scaled("northward_stress", -1)),
    "dyn/cm2": ("stress", make_scaled("eastward_stress", 10)),
    "shortwave a step late": ("sun", make_faulty(window=shift_window(-6))),
    "shortwave at the window's end": ("sun", make_faulty(window=shift_window(3))),
    "fields with reversed latitude": ("sun", make_faulty(fields=map_fields(np.flipud))),
    "fields shifted by 180 degrees": (
        "land",
        make_faulty(fields=map_fields(lambda values: np.roll(values, 36, axis=1))),
    ),
    "mask with reversed latitude": (
        "land",
        make_faulty(grid=replace(GRID, land_fraction=GRID.land_fraction[::-1])),
    ),
    "mask from the date line": ("land", make_faulty(grid=replace(GRID, lon=LON - 180))),
    "mask in per cent": ("land", make_faulty(grid=replace(GRID, land_fraction=100 * GRID.land_fraction))),
    "SST ignored": (
        "feedback",
        make_faulty(surface=lambda _: {"surface_temperature": 262 + 38 * np.cos(LAT_RADIANS) ** 2}),
    ),
    "SST a step late": ("feedback", DelaysSst()),
    "SST with reversed latitude": ("feedback", make_faulty(surface=map_fields(np.flipud))),
    "SST shifted by 180 degrees": (
        "feedback",
        make_faulty(surface=map_fields(lambda values: np.roll(values, 36, axis=1))),
    ),
    "loses its random state": ("restart", LosesRandomState()),
    "saves single precision": ("restart", SavesSinglePrecision()),
    "shares one state": ("members", SharesOneState()),
    "identical members": ("members", IdenticalMembers()),
}


def test_a_conforming_atmosphere_passes_with_its_analytic_response():
    report = check_conformance(Conforming(), make_period(days=2))
    assert not report.failed, str(report)
    assert report.response["net_heat"] == pytest.approx(-10) == report.response["sensible_heat"]
    assert report.response["eastward_wind"] == pytest.approx(0.1, rel=1e-4)


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_is_caught_by_its_own_check(fault):
    check, atmosphere = FAULTS[fault]
    report = check_conformance(atmosphere, make_period())
    assert check in report.failed, str(report)
    assert not report.response


@pytest.mark.parametrize(
    ("spacing", "expected_lat", "expected_lon"),
    [(5, [-2.5, 2.5], np.arange(212.5, 270, 5)), (30, [-15, 15], [225, 255])],
)
def test_a_box_selects_its_cells_or_the_nearest_on_a_coarse_grid(spacing, expected_lat, expected_lon):
    lon, lat = np.arange(spacing / 2, 360, spacing), np.arange(spacing / 2 - 90, 90, spacing)
    mask = select_cells(REGIONS["nino3"], LatLonGrid(lon, lat, np.zeros((lat.size, lon.size))))
    np.testing.assert_array_equal(mask, np.outer(np.isin(lat, expected_lat), np.isin(lon, expected_lon)))


def test_the_pytest_helper_and_the_command_fail_with_the_fault(tmp_path):
    model = "tests.atmos_adapter.test_conformance:DelaysSst"
    with pytest.raises(AssertionError, match=r"FAILED  feedback: .*a step late"):
        assert_conforms(model)
    assert "FAILED  feedback" in run_cli(
        "adapters", "test", make_run(tmp_path, atmosphere={"model": model}), expect=1
    )
    with pytest.raises(SetupError, match="has 2 steps"):
        assert_conforms(model, days=0.5)
