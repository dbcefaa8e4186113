"""The estimate of the files that NEMO writes itself."""

import re
import shutil
from datetime import timedelta
from types import SimpleNamespace

import pytest

from coupler.oceans.nemo.output_size import estimate_output_bytes
from coupler.rundir.directory import RunDirectory
from coupler.rundir.run_yaml import read_settings
from coupler.rundir.status import read_status
from coupler.supervisor.preflight.disk import check_disk_space, estimate_disk_usage
from seamline.errors import SetupError
from seamline.time import Window
from tests.coupler.oceans.nemo.coupled_runs import run_with
from tests.coupler.oceans.nemo.directories import START, make_nemo_directory
from tests.helpers.cli import make_run, run_cli
from tests.helpers.toy_atmosphere import Toy
from tests.nemo_config.configurations import write_global_configuration

FIVE_DAYS = Window(START, START + timedelta(days=5))  # 80 steps
# The variables that NEMO 5.0's diawri.F90 defines for the shared ORCA2 namelists, with runoff.
VOLUME_VARIABLES = "votemper vosaline vovvle3t vovvldep vovvldef vozocrtx vomecrty vovecrtz votkeavt votkeavm"
SURFACE_VARIABLES = (
    "sosstsst sosaline sossheig sowaflup sorunoff sosfldow sohefldo soshfldo somixhgt somxl010 soicecov "
    "sowindsp sozotaux sometauy"
)
RECORD_BYTES = 4 * 180 * 148 * (31 * len(VOLUME_VARIABLES.split()) + len(SURFACE_VARIABLES.split()))


@pytest.mark.parametrize(
    ("nn_write", "record_count"), [(16, 5), (1, 80), (0, 1), (32, 1), (5840, 1), (-1, 0)]
)
def test_built_in_writer_has_a_record_every_nn_write_steps(tmp_path, nn_write, record_count):
    ocean = make_nemo_directory(
        write_global_configuration(tmp_path / "nemo", namrun=f"nn_write = {nn_write}")
    )
    size = estimate_output_bytes(ocean.configuration, FIVE_DAYS)
    assert size == pytest.approx(record_count * RECORD_BYTES, rel=0.03)


def test_run_is_rejected_if_only_the_output_of_nemo_does_not_fit(tmp_path, monkeypatch):
    ocean = make_nemo_directory(write_global_configuration(tmp_path / "nemo"))
    keys = {"length": "100 days", "leg_length": "40 days", "members": 2}
    run = RunDirectory(
        make_run(tmp_path / "run", ocean={"model": "nemo", "folder": tmp_path / "nemo"}, **keys)
    )
    settings = read_settings(run)
    space = estimate_disk_usage(run, settings, ocean, Toy(Toy.Settings(), settings.period).description)
    assert space.native_output == pytest.approx(2 * 100 * RECORD_BYTES, rel=0.01)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=3e9))
    assert space.output - space.native_output + space.restarts < 3e9
    with pytest.raises(SetupError, match=r"6\.9 GB of output.*ocean model writes 6\.\d GB"):
        check_disk_space(run, space)


@pytest.mark.heavy
def test_estimate_is_close_to_what_real_nemo_writes(real, tmp_path):
    run, ocean = tmp_path / "run", real(tmp_path / "nemo")
    make_run(run, start="2001-03-21", length="1 day", ocean=ocean)
    estimate = 1e6 * float(re.search(r"writes ([\d.]+) MB of that", run_cli("check", run))[1])
    run_with(run, ocean, length="1 day")
    paths = [path for path in run.glob("output/m00/nemo_*.nc") if "mesh_mask" not in path.name]
    assert sum(path.stat().st_size for path in paths) == pytest.approx(estimate, rel=0.15)
    assert 0 <= read_status(RunDirectory(run)).members[0].ocean_waiting_share < 1
