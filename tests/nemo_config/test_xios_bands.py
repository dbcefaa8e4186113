"""The recordings are four columns of the bands that two servers of XIOS 2 wrote for NEMO 3.6."""

import shutil
from pathlib import Path

import pytest
import xarray as xr

from nemo_config.xios_bands import join_bands
from seamline.errors import RunError

BANDS = sorted(Path(__file__).with_name("recorded").glob("xios2_band_*.nc"))


def test_joined_bands_equal_their_concatenation(tmp_path):
    for band in BANDS:
        shutil.copy(band, tmp_path)
    join_bands(path := tmp_path / "xios2_band.nc")
    parts = list(map(xr.load_dataset, BANDS))
    joined = xr.load_dataset(path)
    xr.testing.assert_equal(
        joined, xr.concat(parts, "y", data_vars="minimal", coords="minimal", compat="equals")
    )
    assert joined.sizes["y"] == 149 and "DOMAIN_size_local" not in joined.attrs
    assert list(tmp_path.iterdir()) == [path]


def test_missing_band_is_an_error_and_the_other_is_kept(tmp_path):
    shutil.copy(BANDS[1], tmp_path)
    with pytest.raises(RunError, match="do not cover the grid's 149 rows"):
        join_bands(tmp_path / "xios2_band.nc")
    assert [path.name for path in tmp_path.iterdir()] == [BANDS[1].name]
