"""`seamline run` end to end on real OASIS, with the stub that replays NEMO."""

import importlib.util
import re

import numpy as np
import pytest
import xarray as xr

from tests.coupler.oceans.nemo.coupled_runs import run_with
from tests.helpers.cli import load_output

pytestmark = pytest.mark.heavy

IN_OUTPUT = {"O_OTaux1": "tauuo", "O_OTauy1": "tauvo", "O_ITaux1": "tauui", "O_ITauy1": "tauvi"}
IN_OUTPUT |= {"O_QsrOce": "qsr_oce", "O_QsrIce": "qsr_ice", "O_QnsOce": "qns_oce", "O_QnsIce": "qns_ice"}
IN_OUTPUT |= {
    "OTotRain": "prra",
    "OTotSnow": "prsno",
    "OTotEvap": "evs",
    "OIceEvap": "sbl",
    "O_TauMod": "taum",
    "O_Runoff": "friver",
    "OCalving": "ficeberg",
}


def test_nemo_gets_each_windows_fluxes_at_its_start_across_legs(replayed, tmp_path):
    run = tmp_path / "run"
    run_with(run, replayed(tmp_path / "nemo") | {"rivers": "routed"}, length="1 day", leg_length="12 hours")
    windows = xr.decode_cf(load_output(run, "ocean_window"))
    exchanges = sorted(map(xr.load_dataset, run.glob("output/*/nemo_*received*")), key=lambda file: file.date)
    starts = windows.time_bnds.values[:, 0]
    assert [np.datetime64(file.date) for file in exchanges] == list(starts) and len(starts) == 4
    for window, received in enumerate(exchanges):
        sent = windows.drop_vars("time_bnds").isel(time=window).fillna(0)
        if window == 0:
            sent.update(sent[["qns_ice", "dqns_ice"]].where(sent.siconc > 0.01, 0))
        for name, variable in IN_OUTPUT.items():
            assert np.array_equal(received[name], sent[variable]), name
        assert np.array_equal(received.O_dQnsdT, 2 * sent.dqns_ice)

    tropics = exchanges[-1].where((abs(windows.lat) < 20) & windows.areacello.notnull()).mean()
    assert tropics.O_QsrOce > 0 > tropics.O_QnsOce
    assert 1e-5 < tropics.OTotEvap < 2e-4  # about 4 mm a day, upward
    assert exchanges[-1].O_Runoff.max() > 0 < exchanges[-1].OCalving.max()
    assert tropics.O_OTaux1 < 0  # trade winds


@pytest.mark.parametrize(
    ("fault", "cause", "exchanges"),
    [("nan 4", r"sea_temperature.*nan.*2001-03-21 06:00", 1), ("blowup 6", r"stp_ctl: \|ssh\| > 20 m", 2)],
)
def test_nemo_fault_stops_the_run_and_reports_the_cause(replayed, tmp_path, fault, cause, exchanges):
    printed = run_with(tmp_path / "run", replayed(tmp_path / "nemo", fault), expect=1, length="1 day")
    assert re.search(cause, " ".join(printed.split()), re.IGNORECASE), printed
    assert len(list(tmp_path.glob("run/work/**/received_*.nc"))) == exchanges
    assert not list(tmp_path.glob("run/restart/*/*"))


def test_missing_pyoasis_is_reported_with_the_fix(replayed, tmp_path):
    if importlib.util.find_spec("pyoasis"):
        pytest.skip("this interpreter has pyoasis")
    printed = run_with(tmp_path / "run", replayed(tmp_path / "nemo") | {"python": None}, expect=2)
    assert "cannot import pyoasis" in printed and "ocean.python" in printed
