"""NemoExchange and the leg's files on real OASIS, against the stub that replays NEMO."""

import numpy as np
import pytest
import xarray as xr

from coupler.oceans.nemo.settings import NemoSettings
from seamline.errors import RunError
from seamline.fields import OCEAN_SURFACE_FIELDS
from tests.coupler.oceans.nemo.replay_nemo import WARMING
from tests.coupler.oceans.nemo.scripted_router import launch, load_surface, make_flux, make_leg, run_leg
from tests.shared_data import get_shared_file

pytestmark = pytest.mark.heavy

FIELD_NAMES = {  # from sbccpl.F90
    "O_OTaux1": "eastward_stress_water",
    "O_OTauy1": "northward_stress_water",
    "O_ITaux1": "eastward_stress_ice",
    "O_ITauy1": "northward_stress_ice",
    "O_TauMod": "stress_modulus_water",
    "O_QsrOce": "solar_water",
    "O_QsrIce": "solar_ice",
    "O_QnsOce": "nonsolar_water",
    "O_QnsIce": "nonsolar_ice",
    "O_dQnsdT": "nonsolar_ice_slope",
    "OTotRain": "rain",
    "OTotSnow": "snow",
    "OTotEvap": "evaporation",
    "OIceEvap": "sublimation",
}


@pytest.fixture(scope="module")
def recording():
    return xr.load_dataset(get_shared_file("nemo5_orca2/exchange.nc"), decode_times=False)


@pytest.fixture(scope="module")
def legs(replayed, tmp_path_factory):
    """One day as a single leg, and as two legs split at 06:00 after a February without a leap day."""
    root = tmp_path_factory.mktemp("legs with 'quotes' $and spaces")
    settings = NemoSettings(**replayed(root / "nemo", namsbc="nn_fsbc = 1"))
    single = run_leg(settings, make_leg(root / "single", 0, 4))
    first = run_leg(settings, make_leg(root / "first", 0, 3))
    return single, first, run_leg(settings, make_leg(root / "second", 3, 4, first))


def load_received_fluxes(*legs):
    return [xr.load_dataset(path) for leg in legs for path in sorted(leg.output.glob("*received*"))]


def test_each_flux_is_received_with_the_right_name_and_time(legs, recording):
    wet = recording.tmask_unique.values == 1
    exchanges = load_received_fluxes(*legs[1:])
    assert [(file.kt, file.date, file.calendar) for file in exchanges] == [
        (1, "2000-02-28 12:00:00", "noleap"),
        (5, "2000-02-28 18:00:00", "noleap"),
        (9, "2000-03-01 00:00:00", "noleap"),
        (13, "2000-03-01 06:00:00", "noleap"),
    ]
    for exchange, file in enumerate(exchanges):
        assert set(file) == {"kt", *FIELD_NAMES}
        for name, field_name in FIELD_NAMES.items():
            ice_steps = 4 if name == "O_dQnsdT" else 1
            expected = ice_steps * make_flux(field_name, exchange, wet.sum())
            if exchange == 0 and name in ("O_QnsIce", "O_dQnsdT"):
                expected[recording.OIceFrc.values[0][wet] <= 1e-4] = 0
            assert np.array_equal(file[name].values[wet], expected)
            assert not file[name].values[~wet].any()


def test_surface_state_matches_the_exchange_time(legs, recording):
    wet = recording.tmask_unique.values == 1
    for exchange, leg in enumerate([legs[1]] * 3 + [legs[2]]):
        surface = load_surface(leg, exchange)
        frame = {
            name: values.values[wet]
            for name, values in recording.isel(time=exchange).items()
            if "y" in values.dims
        }
        assert set(surface) == set(OCEAN_SURFACE_FIELDS)
        for name, values in surface.items():
            assert values.dtype == np.float32
            assert (
                OCEAN_SURFACE_FIELDS[name].valid[0]
                <= values.min()
                < values.max()
                <= OCEAN_SURFACE_FIELDS[name].valid[1]
            ), name
        warming = surface["sea_temperature"] - frame["O_SSTSST"]
        np.testing.assert_allclose(warming, 6 * exchange * WARMING, atol=WARMING / 10)
        ice = frame["OIceFrc"]
        weighted = {"O_TepIce": "ice_temperature", "O_AlbIce": "ice_albedo"}
        for name, field_name in (
            weighted | {"OIceTck": "ice_thickness", "OSnwTck": "snow_thickness"}
        ).items():
            np.testing.assert_allclose(
                (surface[field_name] * ice)[ice > 0.01], frame[name][ice > 0.01], rtol=1e-6
            )
        plain = {"OIceFrc": "ice_fraction", "O_OCurx1": "eastward_current", "O_OCury1": "northward_current"}
        plain |= {"O_IVelx1": "eastward_ice_velocity", "O_IVely1": "northward_ice_velocity"}
        for name, field_name in plain.items():
            assert np.array_equal(surface[field_name], frame[name])


def test_two_legs_and_one_leg_write_equal_restarts(legs):
    single, _, second = (leg.staging / "ocean" for leg in legs)
    assert sorted(path.name for path in second.iterdir()) == ["oasis.nc", "restart.nc", "restart_ice.nc"]
    for path in single.iterdir():
        assert xr.load_dataset(path).equals(xr.load_dataset(second / path.name))


def test_leg_does_not_modify_the_previous_restart(legs, recording):
    saved = xr.load_dataset(legs[1].staging / "ocean/oasis.nc").O_SSTSST.values
    at_second_start = load_surface(legs[2], 3)["sea_temperature"]
    assert np.array_equal(np.float32(saved[recording.tmask_unique.values == 1]), at_second_start)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("blowup 1", r"first_surface.*stp_ctl: \|ssh\| > 20 m"), ("clock 3", r"OASIS reports in .*debug.*time")],
)
def test_abort_is_detected_regardless_of_exit_code(replayed, tmp_path, fault, cause):
    leg = make_leg(tmp_path / "work", 0, 2)
    ocean = launch(NemoSettings(**replayed(tmp_path / "nemo", fault)), leg)
    with pytest.raises(RunError, match=cause):
        ocean.collect(leg)
    assert not (leg.staging / "ocean").exists()
