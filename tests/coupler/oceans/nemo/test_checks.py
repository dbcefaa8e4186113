"""NEMO's preflight checks, and the effect of the `ocean` settings on the namelists."""

import re
import shutil
import subprocess
from datetime import timedelta

import numpy as np
import pytest
import xarray as xr

from coupler.oceans.nemo.driver import NemoDriver
from coupler.oceans.nemo.settings import NemoSettings
from nemo_config.namelists import Namelists
from seamline.time import Duration, Window
from tests.coupler.oceans.nemo.directories import (
    COUPLED,
    DAY,
    KEYS,
    START,
    collect_setup_errors,
    make_nemo_directory,
    prepare_leg,
)
from tests.coupler.oceans.nemo.scripted_router import make_leg
from tests.nemo_config.configurations import (
    make_domain,
    write_global_configuration,
    write_namelists,
    write_orca2_configuration,
)

SALINITY = {"namsbc_ssr": "nn_sssr = 2"}


def assert_single_error(errors, pattern):
    assert len(errors) == 1 and re.search(pattern, errors[0]), errors


@pytest.mark.parametrize("write_configuration", [write_global_configuration, write_orca2_configuration])
def test_valid_configuration_passes(tmp_path, write_configuration):
    assert collect_setup_errors(make_nemo_directory(write_configuration(tmp_path / "nemo"))) == []


@pytest.mark.parametrize(
    ("groups", "settings", "message"),
    [
        ({}, {"executable": "absent"}, "absent is not a program.*ocean.executable"),
        ({}, {"python": "absent"}, "ocean.python"),
        ({}, {"python": shutil.which("false")}, "cannot run the router"),
        ({}, {"launcher": "absent -x"}, "ocean.launcher='absent -x': absent was not found"),
        ({}, {"built_with": "namcouple namelist_ice_ref"}, "without OASIS.*key_oasis3"),
        ({}, {"built_with": "$NFIELDS"}, "without sea ice"),
        ({}, {"built_with": f"{COUPLED} namelist_top_ref"}, "passive tracers"),
        ({}, {"built_with": f"{COUPLED} AGRIF_FixedGrids.in"}, "nested grids"),
        ({}, {"version": "4.0.4"}, "no rn_rdt in &namdom.*ocean.version"),
        ({}, {"rename": {"O_SST": "SST"}}, "O_SST, which Seamline does not exchange"),
        ({}, {"rename": {"O_SSTSST": "O_TepIce"}}, "a distinct name"),
        ({}, {"grid": "small.nc"}, "32 x 22 cells, and NEMO's has 180 x 148"),
        ({"namsbc": "nn_fsbx = 1"}, {}, "nn_fsbx in &namsbc, which .* does not declare"),
        ({"namsbc": "nn_fsbc = 3"}, {}, "16200 s does not divide the coupling period of 21600 s"),
        ({"namsbc": "nn_ice = 0"}, {}, "needs NEMO's sea-ice model"),
        ({"namdom": "rn_Dt = 337.5"}, {}, "positive integer"),
        ({"namdom": "ln_closea = T"}, {}, "fill closed seas.*mesh_mask"),
        ({"namcfg": "ln_read_cfg = F"}, {}, "holds NEMO's grid.*ocean.grid"),
        ({"namcfg": "cn_domcfg = 'absent'"}, {}, r"domain file .*absent\.nc is missing"),
        ({"namtsd": "sn_tem = 'woa', sn_sal = 'woa'"}, {}, r"woa\.nc: sn_(tem|sal)"),
        ({"nammpp": "jpni = 2, jpnj = 2"}, {"ranks": 5}, "at most 4 ranks"),
        ({"namberg": "ln_icebergs = T"}, {}, "cannot restart the icebergs"),
        ({"namtsd": "sn_sal = 'levitus'"}, {}, r"Missing NEMO input .*/levitus\.nc: sn_sal in &namtsd"),
        ({"namdyn_ldf": "nn_ahm_ijk_t = -30"}, {}, r"eddy_viscosity_3D\.nc"),
        ({"namsbc_rnf": "sn_rnf = 'dai'"}, {"rivers": "climatology"}, "no rivers.*dai.nc.*ocean.rivers"),
        ({"namsbc_rnf": "sn_rnf = 'dai'", "namsbc": "ln_cpl = F"}, {}, r"Missing NEMO input .*/dai\.nc"),
        (SALINITY, {"restoring": True}, r"salinity_y2000\.nc: sn_sss"),
    ],
)
def test_each_configuration_error_is_reported_once(tmp_path, groups, settings, message):
    if "grid" in settings:
        settings = {"grid": tmp_path / settings["grid"]}
        make_domain(32, 22).to_netcdf(settings["grid"])
    assert_single_error(
        collect_setup_errors(
            make_nemo_directory(write_global_configuration(tmp_path / "nemo", **groups), **settings)
        ),
        message,
    )


@pytest.mark.parametrize(
    ("leg", "message"),
    [
        (Window(START, Duration(months=12 * 68).add_to(START)), "32-bit"),
        (Window(START + timedelta(hours=1), DAY.end), "not aligned with midnight"),
    ],
)
def test_leg_outside_nemo_clock_limits_is_rejected(tmp_path, leg, message):
    assert_single_error(
        collect_setup_errors(make_nemo_directory(write_global_configuration(tmp_path / "nemo")), leg), message
    )


def test_input_file_series_must_cover_every_year(tmp_path):
    ocean = make_nemo_directory(
        directory := write_global_configuration(tmp_path / "nemo", **SALINITY), restoring=True
    )
    for year in (2000, 2001, 2003):
        xr.Dataset().to_netcdf(directory / f"salinity_y{year}.nc")
    new_year = START.replace(year=2002, month=1, day=1)
    assert collect_setup_errors(ocean, Window(START, new_year)) == []
    assert_single_error(
        collect_setup_errors(ocean, Window(START, new_year.replace(year=2004))), r"salinity_y2002\.nc:"
    )


@pytest.mark.parametrize(
    ("day", "shape", "namrun", "message"),
    [
        (18500227, (148, 180), "", None),
        (18501231, (148, 180), "", "dated 31 December, but the run starts on 2000-02-28"),
        (18501231, (148, 180), "nn_date0 = 20000228", None),
        (18500227, (149, 182), "", "182 x 149 cells, and the grid .* 180 x 148"),
    ],
)
@pytest.mark.parametrize("suffix", [".nc", "_0000.nc"])
def test_restart_must_match_grid_and_season(tmp_path, day, shape, namrun, message, suffix):
    directory = write_global_configuration(tmp_path / "nemo", namrun=f"ln_rstart = T {namrun}")
    cells = (("y", "x"), np.zeros(shape if suffix == ".nc" else (5, 5)))
    restart = xr.Dataset({"ndastp": float(day), "sshn": cells}, attrs={"DOMAIN_size_global": shape[::-1]})
    restart.to_netcdf(directory / f"restart{suffix}")
    xr.Dataset().to_netcdf(directory / "restart_ice.nc")
    errors = collect_setup_errors(make_nemo_directory(directory))
    assert len(errors) == bool(message) and all(re.search(message, problem) for problem in errors)


@pytest.mark.parametrize(
    ("settings", "key", "default", "changed"),
    [
        ({"rivers": "none"}, "ln_rnf", True, False),
        ({"restoring": True}, "ln_ssr", False, True),
        ({"freshwater_budget": 0}, "nn_fwb", 1, 0),
    ],
)
def test_settings_override_namelist_switches(tmp_path, settings, key, default, changed):
    directory = write_global_configuration(tmp_path / "nemo", namsbc="ln_rnf = F, ln_ssr = T")
    for name, keys, value in (("default", {}, default), ("changed", settings, changed)):
        leg = prepare_leg(make_nemo_directory(directory, **keys), make_leg(tmp_path / name, 0, 4))
        assert Namelists(leg.work)[f"namsbc.{key}"] == value


@pytest.mark.parametrize(
    ("has_file", "settings", "option", "freshwater_budget"),
    [
        (True, {}, "none", 1),
        (False, {}, "coupled", 0),
        (True, {"rivers": "Routed"}, "coupled", 0),
        (False, {"freshwater_budget": 1}, "coupled", 1),
        (False, {"rivers": "none"}, "none", 1),
    ],
)
def test_runoff_is_routed_without_a_climatology(tmp_path, has_file, settings, option, freshwater_budget):
    directory = write_global_configuration(tmp_path / "nemo")
    if not has_file:
        (directory / "rivers.nc").unlink()
    ocean = make_nemo_directory(directory, **settings)
    assert collect_setup_errors(ocean) == []
    leg = prepare_leg(ocean, make_leg(tmp_path / "leg", 0, 4))
    namelists, is_routed = Namelists(leg.work), option == "coupled"
    assert [namelists[f"namsbc_cpl.sn_rcv_{name}"][0] for name in ("rnf", "cal")] == [option] * 2
    assert namelists["namsbc.nn_fwb"] == freshwater_budget
    assert namelists["namsbc.ln_rnf"] == (has_file or is_routed)
    assert bool(ocean.settings.describe_freshwater_correction()) == bool(freshwater_budget)
    for path in (leg.work / "namcouple", leg.work / "first_surface/namcouple"):
        assert [name in path.read_text() for name in ("O_Runoff", "OCalving")] == [is_routed] * 2


def test_routed_runoff_keeps_only_the_options_whose_files_exist(tmp_path):
    options = "sn_rnf = 'dai', ln_rnf_mouth = T, sn_cnf = 'dai', ln_rnf_depth = T, sn_dep_rnf = 'depth', 0., 'v', F, T"
    directory = write_global_configuration(tmp_path / "nemo", namsbc_rnf=options)
    shutil.copyfile(directory / "rivers.nc", directory / "depth.nc")
    ocean = make_nemo_directory(directory)
    assert collect_setup_errors(ocean) == []
    namelists = Namelists(prepare_leg(ocean, make_leg(tmp_path / "leg", 0, 4)).work)
    assert [namelists[f"namsbc_rnf.ln_rnf_{name}"] for name in ("mouth", "depth")] == [False, True]


def test_regional_ocean_needs_no_runoff(tmp_path):
    directory = write_namelists(tmp_path / "nemo")
    make_domain().isel(x=slice(20, 52), y=slice(60, 82)).to_netcdf(tmp_path / "regional.nc")
    assert collect_setup_errors(make_nemo_directory(directory, grid=tmp_path / "regional.nc")) == []


def test_version_4_0_with_filled_closed_seas_needs_a_mesh_mask(tmp_path):
    directory = write_global_configuration(tmp_path / "nemo")
    cfg = (directory / "namelist_cfg").read_text().replace("rn_Dt", "rn_rdt")
    write_namelists(directory, cfg, "4.0")
    assert collect_setup_errors(make_nemo_directory(directory)) == []
    domain = xr.load_dataset(directory / "domain_cfg.nc")
    domain.assign(closea_mask=domain.top_level).to_netcdf(directory / "domain_cfg.nc")
    assert_single_error(collect_setup_errors(make_nemo_directory(directory)), "fill closed seas")


@pytest.mark.heavy
def test_mpi4py_must_share_nemos_mpi(mpi, tmp_path):
    def collect_errors_of_build(compiler, *options):
        command = [compiler, "nemo.c", "-o", "nemo", *options]
        subprocess.run(command, cwd=directory, check=True)
        return collect_setup_errors(NemoDriver(NemoSettings(**mpi, folder=directory)))

    directory = write_global_configuration(tmp_path / "nemo")
    (directory / "nemo.c").write_text(
        f'int MPI_Finalize(); char *text = "{COUPLED} {KEYS}"; int main() {{ MPI_Finalize(); }}'
    )
    (directory / "mpi.c").write_text("int MPI_Finalize() { return 0; }")
    subprocess.run(["cc", "-shared", "mpi.c", "-o", "libmpi_other.so"], cwd=directory, check=True)
    assert collect_errors_of_build("mpicc") == []
    assert_single_error(
        collect_errors_of_build("cc", "-L.", "-lmpi_other", f"-Wl,-rpath,{directory}"),
        "mpi4py uses the MPI .* NEMO uses .*other",
    )
    assert_single_error(collect_errors_of_build("cc", "-L.", "-lmpi_other"), r"cannot load libmpi_other\.so")


@pytest.mark.parametrize(("value", "version"), [(4, "4.0"), (3.6, "3.6"), ("4.2.2", "4.2"), ("v5.0", "5.0")])
def test_version_and_quoted_integers_are_normalized(value, version):
    settings = NemoSettings(folder=".", version=value, ranks="32", freshwater_budget="0", xios_ranks="2")
    assert (settings.version, settings.ranks, settings.freshwater_budget, settings.xios_ranks) == (
        version,
        32,
        0,
        2,
    )
