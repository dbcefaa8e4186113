"""How `run.yaml` treats the settings of an ocean that Seamline does not know."""

import subprocess
import sys
from pathlib import Path

import pytest

from coupler.oceans import OceanDriver, OceanSettings
from coupler.oceans.registry import open_ocean
from coupler.rundir.absolute_paths import make_paths_absolute
from coupler.rundir.directory import RunDirectory
from coupler.rundir.run_yaml import read_settings, resolve_run_yaml
from seamline.errors import SetupError
from seamline.settings import CommandLine, RunPath
from tests.helpers.cli import ROOT, make_run

STUB = f"{__name__}:StubDriver"


class StubDriver(OceanDriver):
    class Settings(OceanSettings):
        launch_only_keys = frozenset({"launcher"})
        configuration_keys = frozenset({"bathymetry"})

        depth: float = 50
        bathymetry: RunPath | None = None
        launcher: CommandLine | None = None

    grid = None

    def open_exchange(self, leg, wet):
        raise NotImplementedError


def test_key_classes_determine_what_a_restart_records(tmp_path):
    directory = RunDirectory(make_run(tmp_path, ocean={"Model": STUB, "DEPTH": 30, "launcher": "srun"}))
    resolved = resolve_run_yaml(directory, ["ocean.bathymetry=0022"], {})
    settings = resolved.settings
    assert open_ocean(settings.ocean).settings.bathymetry == tmp_path / "0022"
    fixed = settings.get_result_affecting_settings()
    assert {key: fixed[key] for key in fixed if key.startswith("ocean.")} == {
        "ocean.model": STUB,
        "ocean.depth": 30,
        "ocean.rivers": "auto",
    }
    assert settings.get_record()["ocean"] == [[["ocean", "bathymetry"], "0022"]]
    assert "srun" not in str(settings.get_record())
    paths, _ = make_paths_absolute(resolved.values, settings, tmp_path)
    assert list(paths.values()) == [str(tmp_path / "0022")]


@pytest.mark.parametrize(
    ("ocean", "expected"),
    [
        ({"model": "mixed_layer"}, (None, None)),
        ({"model": STUB}, (["srun"], None)),
        ({"model": "NEMO", "folder": "nemo"}, (["srun"], Path("/opt/python"))),
    ],
)
def test_site_profile_supplies_only_declared_keys(tmp_path, ocean, expected):
    (tmp_path / "site.yaml").write_text("ocean: {launcher: srun, python: /opt/python}")
    settings = read_settings(RunDirectory(make_run(tmp_path, ocean=ocean, batch={"profile": "site.yaml"})))
    assert tuple(getattr(settings.ocean, key, None) for key in ("launcher", "python")) == expected


@pytest.mark.parametrize(
    ("ocean", "message"),
    [
        (None, "ocean.model is not set.*mixed_layer, nemo"),
        ({"model": "nemmo"}, "ocean.model='nemmo' is not installed. Did you mean 'nemo'"),
        ({"model": "absent_package:Ocean"}, "needs the package 'absent_package'"),
        ({"model": "pathlib:Path"}, "is not an ocean driver"),
        ({"model": STUB, "depth": "deep"}, "ocean.depth: Input should be a valid number"),
        ({"model": STUB, "dept": 5}, "unknown key 'dept'. Did you mean 'depth'"),
    ],
)
def test_invalid_ocean_section_is_reported_with_the_file(tmp_path, ocean, message):
    with pytest.raises(SetupError, match=rf"run\.yaml: .*{message}"):
        read_settings(RunDirectory(make_run(tmp_path, ocean=ocean)))


def test_validating_settings_imports_no_model_code():
    script = (
        "import sys; from coupler.config.ocean_settings import load_driver_class; "
        "load_driver_class('nemo'), load_driver_class('mixed_layer'); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", script], text=True, cwd=ROOT).split()
    assert not {"nemo_config", "netCDF4", "numba", "xarray", "mpi4py"} & set(modules)
