"""Each kind of file that users supply, damaged in each common way, is refused by name or gives the same result."""

import gzip
import json
import shutil

import netCDF4
import numpy as np
import pytest
import xarray as xr

from coupler.batch.jobs import Jobs
from coupler.batch.scripts import TEMPLATES, render_scripts
from coupler.plugins.emulators import api
from coupler.plugins.report.build import build_report
from coupler.rundir.directory import RunDirectory
from coupler.rundir.run_yaml import read_settings
from nemo_config import read_grid
from nemo_config.restarts import read_header
from nemo_config.xios import Iodef
from seamline.errors import SeamlineError, SetupError
from tests.atmos_adapter.reanalysis import make_era5_dataset
from tests.atmos_adapter.runs import load, make_period, run
from tests.coupler.oceans.nemo.directories import collect_setup_errors, make_nemo_directory
from tests.coupler.plugins.emulators.systems import make_annual_dataset
from tests.coupler.plugins.synthetic_data import make_synthetic_dataset
from tests.helpers.cli import make_run
from tests.nemo_config.configurations import write_orca2_configuration
from tests.nemo_config.xios_files import write_xios_files
from tests.tripolar import Tripolar


def truncate_file(path, fraction=0.6):
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])


def truncate_classic_file(path):
    """netCDF itself reads zeros beyond the end of such a file."""
    if path.suffix == ".nc" and (data := xr.load_dataset(path, decode_cf=False)):
        axes_first = xr.Dataset({name: data.variables[name] for name in [*data.coords, *data]})
        axes_first.to_netcdf(path, format="NETCDF3_64BIT")
        truncate_file(path, 0.9)


def corrupt_chunks(path):
    """The file opens, but its fields fail their checksums."""
    if path.suffix == ".nc" and (data := xr.load_dataset(path, decode_cf=False)):
        maps = {name: field for name, field in data.items() if field.size > 1000}
        checked = {name: {"fletcher32": True, "chunksizes": field.shape} for name, field in maps.items()}
        content = bytes(data.to_netcdf(engine="netcdf4", encoding=checked))
        for field in maps.values():
            content = content.replace(field.values.tobytes(), b"\x55" * field.nbytes)
        path.write_bytes(content)


def make_huge(path):
    """The file is sparse, so it uses no disk space."""
    with path.open("wb") as file:
        file.truncate(50 * 2**30)


def make_huge_grid(path):
    """The fields are declared but never written."""
    if path.suffix != ".nc":
        return
    with (
        netCDF4.Dataset(path) as old,
        netCDF4.Dataset(temporary_path := path.with_name("temporary"), "w") as new,
    ):
        for name, dimension in old.dimensions.items():
            new.createDimension(name, 300_000 if name[:3] in ("x", "y", "lat", "lon") else len(dimension))
        for name, variable in old.variables.items():
            attributes = {key: value for key, value in variable.__dict__.items() if key != "_FillValue"}
            copy = new.createVariable(name, variable.dtype, variable.dimensions, zlib=variable.ndim > 1)
            copy.setncatts(attributes)
            if copy.shape == variable.shape:
                copy[...] = variable[...]
            elif variable.ndim == 1:
                copy[:] = np.linspace(variable[0], variable[-1], len(copy))
    temporary_path.replace(path)


DAMAGE = {
    "empty": lambda path: path.write_bytes(b""),
    "truncated": truncate_file,
    "truncated classic": truncate_classic_file,
    "bad chunks": corrupt_chunks,
    "web page": lambda path: path.write_text(
        "<!DOCTYPE html>\n<html><body>403 Forbidden<br></body></html>\n"
    ),
    "gzip": lambda path: path.write_bytes(gzip.compress(path.read_bytes())),
    "directory": lambda path: (path.unlink(), path.mkdir()),
    "other netCDF": lambda path: xr.Dataset({"count": ("station", [1.0, 2.0])}).to_netcdf(path),
    "huge": make_huge,
    "huge grid": make_huge_grid,
}


def prepare_job_scripts(directory):
    (directory / "site.yaml").write_text('{"batch": {"account": "climate", "time": "12 hours"}}')
    make_run(directory, batch={"profile": "site.yaml", "templates": ".", "layout": "single"})
    shutil.copy(TEMPLATES / "slurm-single.sh", directory)

    def use(directory):
        jobs = Jobs.create_next(RunDirectory(directory), "slurm", failures=0)
        scripts = render_scripts(jobs, read_settings(RunDirectory(directory)), ())
        return str(scripts).replace(str(directory), "")

    return use


def prepare_nemo_directory(directory):
    def use(directory):
        if problems := collect_setup_errors(ocean := make_nemo_directory(directory)):
            raise SetupError(" ".join(problems))
        return ocean.configuration.grid.area

    write_orca2_configuration(directory)
    return use


def prepare_nemo_restart(directory):
    fields = {"kt": 16.0, "ndastp": 20000101.0, "tn": (("y", "x"), np.ones((50, 60)))}
    xr.Dataset(fields).to_netcdf(directory / "restart.nc")
    return lambda directory: bool(read_header(directory / "restart.nc"))


def prepare_xios(directory):
    write_xios_files(directory, "1d")
    return lambda directory: bool(Iodef(directory, True))


def prepare_ocean_grid(directory):
    Tripolar().build_domain_dataset().to_netcdf(directory / "domain.nc")
    return lambda directory: read_grid(directory / "domain.nc").area


def run_atmosphere(section):
    return run(load(section, make_period()), make_period())[1][-1]


def prepare_reanalysis(directory):
    make_era5_dataset().to_netcdf(directory / "era5.nc")
    return lambda directory: run_atmosphere(
        {"model": "files", "paths": directory / "era5.nc", "accumulation": "1 hour"}
    )


def prepare_ace(directory):
    from tests.atmos_adapter.random_ace import write_random_ace

    section = write_random_ace(directory, shape=(16, 32), days=1)
    return lambda copy: run_atmosphere(
        {key: text.replace(str(directory), str(copy)) for key, text in section.items()}
    )


def prepare_report(directory):
    make_synthetic_dataset(1, step=20)[["tos", "time_bnds"]].to_netcdf(directory / "sst.nc")

    def use(directory):
        build_report([directory / "sst.nc"], directory / "report")
        return json.loads((directory / "report/summary.json").read_text())["tos"]

    return use


def prepare_emulators(directory):
    make_annual_dataset().to_netcdf(directory / "tas.nc")
    api.save(api.fit(make_annual_dataset(), "lim"), directory / "lim.nc")
    return lambda directory: [
        api.forecast(emulator, 1, 2).tas.values
        for emulator in (api.fit(directory / "tas.nc", "lim"), api.load(directory / "lim.nc"))
    ]


INPUT_FILES = {
    prepare_job_scripts: ("run.yaml", "site.yaml", "slurm-single.sh"),
    prepare_nemo_directory: (
        "namelist_cfg",
        "namelist_ref",
        "namelist_ice_ref",
        "domain_cfg.nc",
        "init_ts.nc",
    ),
    prepare_nemo_restart: ("restart.nc",),
    prepare_xios: ("iodef.xml", "file_def.xml"),
    prepare_ocean_grid: ("domain.nc",),
    prepare_reanalysis: ("era5.nc",),
    prepare_ace: ("ckpt.tar", "ic.nc", "forcing_data/forcing_2001.nc"),
    prepare_report: ("sst.nc",),
    prepare_emulators: ("tas.nc", "lim.nc"),
}
CASES = [
    pytest.param(prepare, name, id=name, marks=[pytest.mark.heavy] * (prepare is prepare_ace))
    for prepare, names in INPUT_FILES.items()
    for name in names
]


@pytest.mark.parametrize(("prepare", "name"), CASES)
def test_a_damaged_file_is_named(prepare, name, tmp_path):
    (clean := tmp_path / "clean" / "run").mkdir(parents=True)
    use = prepare(clean)
    expected, faults = use(clean), {}
    for number, (kind, damage) in enumerate(DAMAGE.items()):
        directory = shutil.copytree(clean, tmp_path / str(number) / "run")
        damage(directory / name)
        try:
            np.testing.assert_equal(use(directory), expected)
        except SeamlineError as error:
            if name not in str(error):
                faults[kind] = str(error)
        shutil.rmtree(directory)
    assert not faults
