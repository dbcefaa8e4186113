"""The user's directory is never written to, and every input reaches the leg."""

import os
import re
import shutil
from dataclasses import replace

import pytest
import xarray as xr

from coupler.oceans.nemo.driver import NemoDriver
from coupler.oceans.nemo.settings import NemoSettings
from nemo_config.namelists import Namelists
from tests.coupler.oceans.nemo.directories import (
    COUPLED,
    START,
    collect_setup_errors,
    finish_leg,
    make_nemo_directory,
    prepare_leg,
    read_tree,
    write_input,
    write_restarts,
)
from tests.coupler.oceans.nemo.scripted_router import make_leg, run_leg
from tests.nemo_config.configurations import make_domain, write_global_configuration, write_namelists
from tests.nemo_config.xios_files import write_xios_files
from tests.shared_data import get_shared_file

WITH_XIOS = f"{COUPLED} iodef.xml"
# From the iom_open, ctl_opn and NF90_CREATE calls of NEMO 3.6 to 5.0, and from XIOS and OASIS.
NETCDF_OUTPUTS = [
    *["mesh_mask.nc", "mesh_mask_0001.nc", "mesh_hgr.nc", "mesh_zgr.nc", "mask.nc", "bdy_mesh.nc"],
    *["domain_cfg_out.nc", "runoff_depth.nc", "output.init.nc", "output.abort.nc"],
    *["output.abort_ice.nc", "run.stat.nc", "ice_cvg.nc"],
    *["trajectory_icebergs_20000228-20000301.nc", "assim_background_state_DI.nc"],
    *["ORCA2_1d_20000228_20000301_grid_T.nc", "ORCA2_1d_20000228_20000301_icemod_0001.nc"],
    *["cpld_oce_1m_T_1990-1990.nc", "own_grid_T.nc", "own_grid_T_0.nc", "report_grid_T.nc"],
    *["patched_diagnostics.nc"],
]
OTHER_OUTPUTS = [
    *["ocean.output", "ocean.output_0001", "output.namelist.dyn", "output.namelist.ice", "time.step"],
    *["run.stat", "solver.stat", "layout.dat", "layout.nc", "timing.output", "timing_step.nc"],
    *["timing_gnuplot.sh", "communication_report.txt", "date.file", "EMPave.dat", "volume_transport"],
    *["cfl_diagnostics.ascii", "icebergs.stat_0001", "namcouple", "oasis.nc", "nout.000000"],
    *["debug.root.01", "xios_client_0.out", "xios_server_0.err", "xios_registry.bin", "patched.log"],
]
RESTARTS = ["ORCA2_00000016_restart.nc", "ORCA2_00000016_restart_ice.nc"]

# What EC-Earth 3.2's run script links for ORCA1, less the atmospheric forcing and the files of key_zdftmx.
EC_EARTH_INPUTS = [
    *["bathy_meter", "coordinates", "ahmcoef", "decay_scale_bot", "decay_scale_cri", "mixing_power_bot"],
    *["mixing_power_cri", "mixing_power_pyc", "runoff_depth", "Goutorbe_ghflux"],
    *["weights_Goutorbe1_2_orca1_bilinear", "absolute_salinity_WOA13_decav_Reg1L75_clim"],
    *["conservative_temperature_WOA13_decav_Reg1L75_clim"],
    *["weights_WOA13d1_2_orca1_bilinear", "runoff-icb_DaiTrenberth_Depoorter_ORCA1_JD"],
]
EC_EARTH_CONSTANTS = " ".join(name for name in EC_EARTH_INPUTS if re.match("ahm|decay|mixing", name))
GENERATED_EC_EARTH_GROUPS = """
&namdom jphgr_msh = 0, nn_bathy = 1 /
&namcfg cp_cfg = 'orca', jp_cfg = 1 /
&namsbc ln_rnf = .true. /
&namtsd ln_tsd_init = .true., cn_dir = './'
   sn_tem = 'conservative_temperature_WOA13_decav_Reg1L75_clim', -1, 't', T, T, 'yearly',
      'weights_WOA13d1_2_orca1_bilinear.nc'
   sn_sal = 'absolute_salinity_WOA13_decav_Reg1L75_clim', -1, 's', T, T, 'yearly', 'weights_WOA13d1_2_orca1_bilinear.nc'
/
&namsbc_rnf ln_rnf_depth = .true.
   sn_rnf = 'runoff-icb_DaiTrenberth_Depoorter_ORCA1_JD.nc'
   sn_dep_rnf = 'runoff_depth', 0, 'rodepth', F, T, 'yearly', '', '', ''
/
&nambbc ln_trabbc = .true., nn_geoflx = 2
   sn_qgh = 'Goutorbe_ghflux.nc', -12., 'gh_flux', F, T, 'yearly', 'weights_Goutorbe1_2_orca1_bilinear.nc', '', ''
/
"""


def list_input_errors(ocean):
    return [error for error in collect_setup_errors(ocean) if "Missing NEMO input" in error]


def list_leg_directories(leg):
    return [leg.work, leg.work / "first_surface"]


@pytest.mark.parametrize("is_script", [False, True])
def test_output_under_any_name_leaves_the_user_directory_unchanged(tmp_path, is_script):
    directory = write_xios_files(write_global_configuration(tmp_path / "user/nemo"), "1d")
    for name in [*NETCDF_OUTPUTS, *OTHER_OUTPUTS, *RESTARTS, "diagnostics/old.nc"]:
        write_input(directory / name, "earlier run")
    # A real executable holds the names of the files that it writes, too.
    ocean = make_nemo_directory(
        directory, f"{WITH_XIOS} diagnostics/ {' '.join(NETCDF_OUTPUTS)}", xios_ranks=1
    )
    if is_script:
        (directory / "nemo").write_text("#!/bin/sh\nexec /opt/nemo.exe\n")
    expected = read_tree(tmp_path / "user")

    leg = prepare_leg(ocean, make_leg(tmp_path / "work", 0, 4))
    for work in list_leg_directories(leg):
        assert not any(path.is_symlink() and path.is_dir() for path in work.rglob("*"))
        assert not (work / "ocean.output").exists() and not (work / "xios_registry.bin").exists()
        for name in [*NETCDF_OUTPUTS, *OTHER_OUTPUTS, *RESTARTS, "diagnostics/old.nc"]:
            (work / name).parent.mkdir(exist_ok=True)
            (work / name).write_text("new run")
    for work in list_leg_directories(leg):
        for path in [*work.glob("output.abort*"), *work.glob("xios_*.err")]:  # these report a failure
            path.unlink()
    finish_leg(leg)
    ocean.collect(leg)

    assert read_tree(tmp_path / "user") == expected
    collected = {path.name.split("_", 2)[2]: path for path in leg.output.glob("*.nc")}
    assert set(collected) == {name for name in NETCDF_OUTPUTS if "abort" not in name}
    assert {path.read_text() for path in collected.values()} == {"new run"}


def test_input_that_nemo_also_writes_is_copied(tmp_path):
    directory = write_global_configuration(
        tmp_path / "nemo", namcfg="cn_domcfg = 'domain_cfg_out', cn_domcfg_out = 'domain_cfg_out'"
    )
    (directory / "domain_cfg.nc").rename(directory / "domain_cfg_out.nc")
    leg = prepare_leg(make_nemo_directory(directory), make_leg(tmp_path / "work", 0, 4))
    copy = leg.work / "domain_cfg_out.nc"
    assert not copy.is_symlink() and copy.read_bytes() == (directory / copy.name).read_bytes()


def test_output_paths_in_the_namelists_lose_their_directory(tmp_path):
    directory = tmp_path / "nemo"
    write_global_configuration(
        directory,
        namrun="cn_exp = '../results/EXP', cn_ocerst_outdir = '/scratch/restarts'",
        namcfg="cn_domcfg_out = '/scratch/domain'",
        namsto="cn_storst_out = 'restarts/sto'",
        namtrd="cn_trdrst_outdir = 'trends'",
        namsbc_rnf="ln_rnf_depth_ini = T, nn_rnf_depth_file = 1, sn_dep_rnf = '../depth', 0, 'rodepth'",
    )
    ocean = make_nemo_directory(directory)
    written = Namelists(prepare_leg(ocean, make_leg(tmp_path / "work", 0, 4)).work)
    expected = {"namrun.cn_exp": "EXP", "namrun.cn_ocerst_outdir": ".", "namcfg.cn_domcfg_out": "domain"}
    expected |= {"namsto.cn_storst_out": "sto", "namtrd.cn_trdrst_outdir": "."}
    expected |= {"namsbc_rnf.sn_dep_rnf": ["depth", 0, "rodepth"]}
    assert {key: written[key] for key in expected} == expected
    assert ocean.configuration.experiment == "EXP"


def test_xios_finds_includes_elsewhere_and_writes_in_the_leg(tmp_path):
    directory = write_xios_files(write_global_configuration(tmp_path / "user/nemo"), "1d")
    write_input(tmp_path / "user/SHARED/field_def.xml", "<field_definition/>")
    write_input(directory / "xml/grid_def.xml", "<grid_definition/>")
    includes = '<field_definition src="../SHARED/field_def.xml"/><grid_definition src="xml/grid_def.xml"/>'
    for name, old, new in [
        ("context_nemo.xml", '<field_definition src="./field_def.xml"/>', includes),
        ("file_def.xml", "own_grid_T", f"{directory}/own_grid_T"),
    ]:
        (directory / name).write_text((directory / name).read_text().replace(old, new))
    leg = prepare_leg(make_nemo_directory(directory, WITH_XIOS), make_leg(tmp_path / "work", 0, 4))
    iodef = (leg.work / "iodef.xml").read_text()
    sources = re.findall(r'src="(.*?)"', iodef)
    assert len(sources) == 2 and all((leg.work / source).is_file() for source in sources)
    assert not re.search(r'<file [^>]*name="[^"]*/', iodef)


@pytest.mark.parametrize(
    ("cn_dir", "name"),
    [
        ("forcing/", "rivers"),
        ("../../forcing/", "rivers"),
        ("./", "../rivers_y1950"),
        ("forcing/orca2_", "rivers"),
    ],
)
def test_nemo_finds_an_input_by_the_path_that_it_composes(tmp_path, cn_dir, name):
    directory = write_global_configuration(
        tmp_path / "user/a/nemo", namsbc_rnf=f"cn_dir = '{cn_dir}', sn_rnf = '{name}'"
    )
    source = directory / f"{cn_dir}{name}.nc"
    source.parent.mkdir(exist_ok=True)
    (directory / "rivers.nc").rename(source)
    ocean = make_nemo_directory(directory)
    assert collect_setup_errors(ocean) == []
    for work in list_leg_directories(prepare_leg(ocean, make_leg(tmp_path / "work", 0, 4))):
        written = Namelists(work)
        path = work / f"{written['namsbc_rnf.cn_dir']}{written['namsbc_rnf.sn_rnf'][0]}.nc"
        assert path.samefile(source) and path.parent.resolve().is_relative_to(work)


def test_inputs_of_a_patched_nemo_reach_the_leg_and_unused_files_do_not(tmp_path):
    entry = "sn_fcorr = 'correction', -1., 'q', T, F, 'yearly', '', '', '', cn_table = 'tables/albedo'"
    entry += ", cn_mask = 'mesh_mask'"
    directory = write_global_configuration(
        tmp_path / "nemo", namsbc_patch=entry, namsbc_blk="sn_wndi = 'u10', 6., 'u'"
    )
    expected = [
        "correction_y1999.nc",
        "correction_y2000.nc",
        "tables/albedo.nc",
        "hard_coded.nc",
        "notes.txt",
    ]
    expected.append("mesh_mask.nc")
    unexpected = ["correction_y1990.nc", "u10.nc", "my_analysis.nc"]
    for name in [*expected, *unexpected]:
        write_input(directory / name, name)
    ocean = make_nemo_directory(directory, f"{COUPLED} hard_coded")
    leg = prepare_leg(ocean, make_leg(tmp_path / "work", 0, 4))
    assert [(leg.work / name).read_text() for name in expected] == expected
    assert not any(os.path.lexists(leg.work / name) for name in unexpected)
    finish_leg(leg, *RESTARTS)
    ocean.collect(leg)
    assert not list(leg.output.glob("*.nc"))


SHELF_ENTRIES = ", ".join(f"sn_isfpar_{name} = '{name}', 0., 'v'" for name in ("zmax", "zmin", "fwf", "leff"))


@pytest.mark.parametrize(
    ("groups", "expected"),
    [
        ({"namdrg_bot": "ln_boost = T"}, "bfr_coef"),
        ({"nambfr": "ln_bfr2d = T, nn_bfr = 2"}, "bfr_coef"),
        (
            {"namisf": f"ln_isf = T, ln_isfpar_mlt = T, cn_isfpar_mlt = 'spe', {SHELF_ENTRIES}"},
            "zmax zmin fwf",
        ),
        (
            {"namisf": f"ln_isf = T, ln_isfpar_mlt = T, cn_isfpar_mlt = 'bg03', {SHELF_ENTRIES}"},
            "zmax zmin leff",
        ),
        ({"namisf": f"ln_isf = F, ln_isfpar_mlt = T, cn_isfpar_mlt = 'spe', {SHELF_ENTRIES}"}, ""),
        ({"namsbc": "nn_isf = 4", "namsbc_isf": "sn_fwfisf = 'melt', -12., 'v'"}, "melt"),
        ({"namtra_eiv": "ln_ldfeiv = T, nn_aei_ijk_t = -20"}, "eddy_induced_velocity_2D"),
        ({"nam_tide": "ln_tide = T, ln_read_load = T, cn_tide_load = 'load.nc'"}, "load"),
        (
            {"nambdy": "ln_bdy = T, ln_coords_file = T, cn_coords_file = 'north.nc', 'south.nc'"},
            "north south",
        ),
        ({"namsbc": "ln_wave = T", "namsbc_wave": "ln_cdgw = T, sn_cdg = 'drag', 6., 'v'"}, "drag"),
        ({"namsbc_rnf": "ln_rnf_depth = T, sn_dep_rnf = 'runoff_depth', 0., 'v'"}, "runoff_depth"),
    ],
)
def test_check_names_each_missing_input_and_the_leg_gets_it(tmp_path, groups, expected):
    directory = write_global_configuration(tmp_path / "nemo", **groups)
    missing = [
        re.search(r"(\w+)\.nc", error)[1] for error in list_input_errors(make_nemo_directory(directory))
    ]
    assert sorted(missing) == sorted(expected.split())
    for name in missing:
        xr.Dataset().to_netcdf(directory / f"{name}.nc")
    ocean = make_nemo_directory(directory)
    assert list_input_errors(ocean) == []
    leg = prepare_leg(ocean, make_leg(tmp_path / "work", 0, 4))
    assert all((leg.work / f"{name}.nc").samefile(directory / f"{name}.nc") for name in missing)


def test_thermosteric_sea_level_needs_the_reference_salinity(tmp_path):
    directory = write_xios_files(write_global_configuration(tmp_path / "nemo"), "1d")
    assert list_input_errors(make_nemo_directory(directory, WITH_XIOS)) == []
    (directory / "field_def.xml").write_text('<field_definition><field id="sshthster"/></field_definition>')
    definition = directory / "file_def.xml"
    definition.write_text(definition.read_text().replace('"sst"', '"sshthster"'))
    (error,) = list_input_errors(make_nemo_directory(directory, WITH_XIOS))
    assert "sali_ref_clim_monthly.nc: an output field in iodef.xml" in error


def test_continued_run_needs_no_initial_state(tmp_path):
    directory = write_global_configuration(tmp_path / "nemo")
    (directory / "init_ts.nc").unlink()
    ocean = make_nemo_directory(directory)
    assert len(list_input_errors(ocean)) == 1
    previous = write_restarts(tmp_path / "restart", step=16)
    ocean.check([make_leg(tmp_path, 0, 4).period], None)
    ocean.check_restart(START, previous)
    leg = prepare_leg(ocean, replace(make_leg(tmp_path / "work", 0, 4), previous=previous))
    assert (leg.work / "rivers.nc").is_file()


def copy_ec_earth_files(directory):
    source = get_shared_file("config/ec_earth3.2_orca1")
    if not source.is_dir():
        pytest.skip("needs ../shared/data/config/ec_earth3.2_orca1")
    shutil.copytree(source, directory, copy_function=shutil.copyfile)


def generate_ec_earth_files(directory):
    write_xios_files(write_namelists(directory, GENERATED_EC_EARTH_GROUPS, "3.6"), "1d")


@pytest.mark.parametrize("write_configuration", [copy_ec_earth_files, generate_ec_earth_files])
def test_ec_earth_configuration_gives_a_complete_leg_directory(tmp_path, write_configuration):
    write_configuration(directory := tmp_path / "nemo")
    settings = {"grid": tmp_path / "grid.nc"}
    make_domain().to_netcdf(settings["grid"])
    constants = f"{WITH_XIOS} {EC_EARTH_CONSTANTS}"
    errors = list_input_errors(make_nemo_directory(directory, constants, **settings))
    assert sorted(re.search(r"([\w-]+)\.nc", error)[1] for error in errors) == sorted(EC_EARTH_INPUTS)
    for name in EC_EARTH_INPUTS:
        xr.Dataset().to_netcdf(directory / f"{name}.nc")
    ocean = make_nemo_directory(directory, constants, **settings)
    assert list_input_errors(ocean) == []

    for work in list_leg_directories(prepare_leg(ocean, make_leg(tmp_path / "work", 2, 6))):
        assert all((work / f"{name}.nc").samefile(directory / f"{name}.nc") for name in EC_EARTH_INPUTS)
        includes = re.findall(r'src="(.*?)"', (work / "iodef.xml").read_text())
        assert includes and all(
            (work / name).read_bytes() == (directory / name).read_bytes() for name in includes
        )


@pytest.mark.heavy
def test_real_nemo_leaves_the_directory_of_an_earlier_run_unchanged(real, tmp_path):
    """The second leg also halves the time step."""
    directory = tmp_path / "nemo"
    section = real(directory, namrun="nn_istate = 1")
    for name in [*NETCDF_OUTPUTS, *OTHER_OUTPUTS, *RESTARTS]:
        if not (directory / name).exists():
            write_input(directory / name, "earlier run")
    expected = read_tree(directory)
    configuration = NemoDriver(NemoSettings(**section)).configuration
    group, name = configuration.version.time_step_key.split(".")
    halved = {group: {name: configuration.step.total_seconds() / 2}}
    first = run_leg(NemoSettings(**section), make_leg(tmp_path / "first", 2, 6))
    second = run_leg(NemoSettings(**section, namelist=halved), make_leg(tmp_path / "second", 6, 7, first))
    assert read_tree(directory) == expected
    with xr.open_dataset(second.staging / "ocean/restart.nc", decode_times=False) as restart:
        assert (restart.kt.item(), restart.rdt.item(), restart.ndastp.item()) == (24, 2700, 20000302)
    assert all(b"earlier run" not in path.read_bytes() for path in first.output.iterdir())
