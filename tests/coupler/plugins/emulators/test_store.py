import tarfile

import xarray as xr

from coupler.plugins.emulators import api
from tests.helpers.cli import ROOT


def test_saving_a_released_emulator_reproduces_its_groups_and_names(tmp_path):
    with tarfile.open(ROOT / "tests/stored/0.1.0.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    paths = [path.with_name(path.name.replace("_forecast", "")) for path in tmp_path.glob("*_forecast.nc")]
    assert paths
    for path in paths:
        api.save(api.load(path), tmp_path / "saved.nc")
        xr.testing.assert_identical(xr.load_datatree(tmp_path / "saved.nc"), xr.load_datatree(path))
