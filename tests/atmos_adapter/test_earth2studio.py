"""earth2studio, on the real library. Its trained networks need downloads and a GPU, so these have no weights."""

import numpy as np
import pytest

pytest.importorskip("earth2studio")

from atmos_adapter.conformance import assert_conforms
from seamline.errors import SetupError
from tests.atmos_adapter.coupled import run_coupled
from tests.atmos_adapter.reanalysis import make_era5_dataset, write_fill_in_file
from tests.atmos_adapter.runs import load, make_period, run

pytestmark = [
    pytest.mark.heavy,
    # These arise inside earth2studio and its imports.
    pytest.mark.filterwarnings("ignore:`torch.jit.script` is not supported:FutureWarning"),
    pytest.mark.filterwarnings("ignore:The 'generic' unit for NumPy timedelta:DeprecationWarning"),
]
MODELS = "tests.atmos_adapter.earth2studio_models"


def build_settings(network, **others):
    return {"network": f"{MODELS}:{network}", "data_source": f"{MODELS}:SyntheticEra5"} | others


def test_data_replay_conforms_and_equals_the_files_adapter_on_the_same_data(tmp_path):
    assert "has no SST input, so coupling is one-way" in str(
        assert_conforms("earth2studio", build_settings("make_replay"))
    )
    make_era5_dataset("2000-12-31", 73).to_netcdf(tmp_path / "era5.nc")
    files = load({"model": "files", "paths": tmp_path, "accumulation": "1 hour"}, make_period())
    studio = load({"model": "earth2studio"} | build_settings("make_replay"), make_period())
    for actual, expected in zip(run(studio, make_period())[1], run(files, make_period())[1], strict=True):
        assert actual.keys() == expected.keys()
        for name in actual:
            np.testing.assert_allclose(actual[name][::-1], expected[name], rtol=1e-5, err_msg=name)


def test_a_stochastic_network_with_history_and_an_sst_input_conforms(tmp_path):
    report = assert_conforms(
        "earth2studio", build_settings("make_stochastic", fill_in=write_fill_in_file(tmp_path))
    )
    assert report.passed["feedback"] == "an SST anomaly of 2 K raises air_temperature by 0.6 K in one step"


def test_persistence_runs_coupled_to_the_slab_ocean_in_three_hour_steps(tmp_path):
    section = {"model": "earth2studio"} | build_settings(
        "make_persistence", fill_in=write_fill_in_file(tmp_path)
    )
    fields = run_coupled(tmp_path, section, start="2001-01-01", length="1 day", leg_length="12 hours")
    assert fields.time.size == 8 and "Persistence" in fields.source


@pytest.mark.parametrize(
    ("section", "start", "message"),
    [
        (
            build_settings("make_persistence"),
            "2001-01-01",
            "does not provide shortwave_down, longwave_down, precipitation",
        ),
        (build_settings("make_regional"), "2001-01-01", "latitude-longitude grid"),
        (build_settings("make_persistence"), "1990-01-01", "cannot provide lsm at 1990"),
        (build_settings("make_replay"), "2001-01-02 12:00", "cannot provide u10m, .* at 2001-01-0[34]"),
        (
            build_settings("make_replay") | {"network": "NoSuchNet"},
            "2001-01-01",
            "Name a class of earth2studio.models.px",
        ),
    ],
)
def test_an_unusable_network_or_data_source_is_refused(section, start, message):
    with pytest.raises(SetupError, match=message):
        load({"model": "earth2studio"} | section, make_period(start))
