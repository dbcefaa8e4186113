"""NemoDriver's preparation and collection of a leg, without launching NEMO."""

import subprocess
import sys
from dataclasses import replace

import pytest

from nemo_config.namelists import Namelists
from seamline.errors import RunError, SetupError
from tests.coupler.oceans.nemo.directories import finish_leg, make_nemo_directory, prepare_leg, write_restarts
from tests.coupler.oceans.nemo.scripted_router import make_leg
from tests.nemo_config.configurations import write_global_configuration


def test_run_starts_from_the_restarts_that_the_namelist_names(tmp_path):
    directory = write_global_configuration(
        tmp_path / "nemo", namrun="ln_rstart = T, cn_ocerst_in = 'spun', cn_ocerst_indir = '../old'"
    )
    (tmp_path / "old").mkdir()
    for name in ("old/spun_0000.nc", "old/spun_0001.nc", "nemo/restart_ice.nc"):
        (tmp_path / name).write_text(name)
    with pytest.raises(SetupError, match=r"Set ocean\.ranks to 2"):
        make_nemo_directory(directory, ranks=3).configuration.find_restart_files(None)
    leg = prepare_leg(make_nemo_directory(directory, ranks=2), make_leg(tmp_path / "work", 0, 4))
    for work in (leg.work, leg.work / "first_surface"):
        assert (work / "restart_0001.nc").read_text() == "old/spun_0001.nc"
        assert (work / "restart_ice.nc").read_text() == "nemo/restart_ice.nc"
        keys = ("ln_rstart", "cn_ocerst_in", "cn_ocerst_indir", "nn_rstctl")
        assert [Namelists(work)[f"namrun.{key}"] for key in keys] == [True, "restart", ".", 0]


@pytest.mark.parametrize(
    ("restarts", "message"),
    [
        (["restart"], "left 0 files ORCA2_00000016_restart_ice"),
        (["restart", "restart_ice", "restart_trc"], "restart_trc.nc, which the next leg would not read"),
    ],
)
def test_collect_rejects_missing_or_unsupported_restarts(tmp_path, restarts, message):
    ocean = make_nemo_directory(write_global_configuration(tmp_path / "nemo"))
    leg = prepare_leg(ocean, make_leg(tmp_path / "work", 0, 4))
    with pytest.raises(RunError, match="did not end cleanly"):
        ocean.collect(leg)
    finish_leg(leg, *(f"ORCA2_00000016_{name}.nc" for name in restarts))
    with pytest.raises(RunError, match=message):
        ocean.collect(leg)


def test_importing_driver_and_exchange_does_not_import_mpi():
    modules = "import sys, coupler.oceans.nemo.driver, coupler.oceans.nemo.exchange; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", modules], text=True).split()
    assert not {"mpi4py", "pyoasis"} & set(loaded)


def test_branch_at_another_date_continues_the_restart_step_count(tmp_path):
    leg = replace(make_leg(tmp_path / "work", 0, 4), previous=write_restarts(tmp_path / "set", 5839))
    ocean = make_nemo_directory(write_global_configuration(tmp_path / "nemo"))
    keys = ("nn_it000", "nn_itend", "nn_date0", "ln_rstart")
    written = Namelists(prepare_leg(ocean, leg).work)
    assert [written[f"namrun.{key}"] for key in keys] == [5841, 5856, 20000228, True]  # from an ice step
    assert ocean.read_progress(leg) is None and not (leg.work / "first_surface").exists()
    (leg.work / "time.step").write_text("    5843\n")
    assert ocean.read_progress(leg) == 5843
