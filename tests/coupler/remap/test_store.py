import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from coupler.remap import Remapper, store
from seamline.errors import SetupError
from seamline.grid import CurvilinearGrid
from tests.tripolar import is_sea, make_gaussian_grid

ATMOSPHERE = make_gaussian_grid(12, lambda lon, lat: ~is_sea(lon, lat))
OCEAN = CurvilinearGrid.from_lat_lon(
    make_gaussian_grid(16), is_sea(*np.meshgrid(make_gaussian_grid(16).lon, make_gaussian_grid(16).lat))
)


def remap_with_cache(cache_directory, ocean=OCEAN, atmosphere=ATMOSPHERE):
    values = np.random.default_rng(0).random(atmosphere.shape)
    fields = dict.fromkeys(["eastward_wind", "northward_wind", "precipitation"], values)
    remapper = Remapper.cached(ocean, atmosphere, cache_directory)
    return np.concatenate([*remapper.to_ocean(fields).values(), remapper.source_area.ravel()])


def test_cached_weights_equal_built_weights_and_are_not_rewritten(tmp_path):
    built = remap_with_cache(tmp_path / "new")
    (path,) = (tmp_path / "new").iterdir()
    inode = path.stat().st_ino
    np.testing.assert_array_equal(remap_with_cache(tmp_path / "new"), built)
    assert path.stat().st_ino == inode


def test_cache_path_depends_on_grids_masks_and_version(tmp_path, monkeypatch):
    def perturb(grid, name):
        values = getattr(grid, name).copy()
        values.flat[5] = not values.flat[5] if values.dtype == bool else np.nextafter(values.flat[5], 0.5)
        return replace(grid, **{name: values})

    pairs = [(OCEAN, ATMOSPHERE), (replace(OCEAN, great_circle_edges=True), ATMOSPHERE)]
    pairs += [
        (perturb(OCEAN, n), ATMOSPHERE) for n in ("lon", "lat", "corner_lon", "corner_lat", "area", "wet")
    ]
    pairs += [(OCEAN, perturb(ATMOSPHERE, name)) for name in ("lon", "lat", "land_fraction")]
    paths = {store.get_weights_path(*pair, tmp_path) for pair in pairs}
    monkeypatch.setattr(store, "VERSION", store.VERSION + 1)
    assert len(paths | {store.get_weights_path(OCEAN, ATMOSPHERE, tmp_path)}) == len(pairs) + 1


def test_renamed_file_of_other_grids_is_rebuilt(tmp_path):
    aquaplanet = make_gaussian_grid(12)
    remap_with_cache(tmp_path, atmosphere=aquaplanet)
    store.get_weights_path(OCEAN, aquaplanet, tmp_path).rename(
        store.get_weights_path(OCEAN, ATMOSPHERE, tmp_path)
    )
    np.testing.assert_array_equal(remap_with_cache(tmp_path), remap_with_cache(tmp_path / "clean"))


@pytest.mark.parametrize(
    "damage",
    [
        lambda b: b"",
        lambda b: b[:-9],
        lambda b: b[:3000] + bytes([b[3000] ^ 1]) + b[3001:],
        lambda b: b[::-1],
    ],
    ids=["empty", "cut", "one bit", "garbage"],
)
def test_a_damaged_file_is_rebuilt(tmp_path, damage):
    remap_with_cache(tmp_path)
    (path,) = tmp_path.iterdir()
    intact = path.read_bytes()
    path.write_bytes(damage(intact))
    remap_with_cache(tmp_path)
    assert path.read_bytes() == intact


def test_unwritable_cache_directory_raises(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(SetupError, match="cannot be written"):
        remap_with_cache(tmp_path / "file")


def test_loading_needs_no_geometry_library(tmp_path):
    remap_with_cache(tmp_path)
    script = (
        "import pickle, sys; from coupler.remap import Remapper;"
        "Remapper.cached(*pickle.load(sys.stdin.buffer)); assert 'shapely' not in sys.modules"
    )
    subprocess.run(
        [sys.executable, "-c", script], input=pickle.dumps((OCEAN, ATMOSPHERE, tmp_path)), check=True
    )
