"""The shared ORCA2 as an uncoupled configuration for each NEMO version."""

import re
import shutil

import numpy as np
import xarray as xr

from coupler.oceans.nemo.configuration import Configuration
from coupler.oceans.nemo.settings import NemoSettings
from tests.nemo_config.configurations import (
    RUNOFF_ENTRY,
    add_assignments,
    make_runoff,
    write_orca2_configuration,
)

LIM3_CFG = f"""\
&namrun
   cn_exp = 'ORCA2', nn_write = 16
/
&namcfg
   cp_cfg = 'default', jp_cfg = 0, jperio = 4
   jpidta = 182, jpjdta = 149, jpkdta = 31, jpiglo = 182, jpjglo = 149
/
&namzgr
   ln_zco = .false., ln_zps = .true., ln_sco = .false.
/
&namdom
   rn_rdt = 5400., nn_msh = 1, nn_bathy = 1, nn_closea = 1, rn_hmin = -3., jphgr_msh = 0
   rn_e3zps_min = 20., rn_e3zps_rat = 0.1, ldbletanh = .false.
   ppsur = -4762.961435463, ppa0 = 255.5804907044, ppa1 = 245.5813223249, ppkth = 21.43336197938, ppacr = 3.
/
&namtsd
   ln_tsd_init = .true., ln_tsd_tradmp = .false.
   sn_tem = 'init_ts', -12, 'votemper', .false., .true., 'yearly', '', '', ''
   sn_sal = 'init_ts', -12, 'vosaline', .false., .true., 'yearly', '', '', ''
/
&namsbc
   nn_fsbc = 2, ln_blk_core = .true., ln_ssr = .true., nn_fwb = 2, ln_rnf = .true., ln_apr_dyn = .false.
/
&namsbc_rnf
   {RUNOFF_ENTRY.replace("-12.", "-12")}
   ln_rnf_mouth = .false.
/
&namtra_qsr
   ln_qsr_rgb = .false., ln_qsr_2bd = .true., nn_chldta = 0
/
&namlbc rn_shlat = 2. /
&nam_dia25h ln_dia25h = .false. /
&nammpp jpni = 0, jpnj = 0, jpnij = 0 /
&nambbc ln_trabbc = .false. /
&nameos nn_eos = 0, ln_useCT = .false. /
&namtra_dmp ln_tradmp = .false. /
&namtra_ldf rn_aeiv_0 = 0., rn_aht_0 = 2000. /
&namdyn_hpg ln_hpg_zps = .false., ln_hpg_sco = .true., ln_dynhpg_imp = .false. /
&namdyn_ldf rn_ahm_0_lap = 40000. /
"""
LIM3_ICE_CFG = """\
&namicerun ln_limdiaout = .false. /
&namiceini rn_thres_sst = 1.0, rn_tmi_ini_n = 263., rn_tmi_ini_s = 267. /
"""
DAILY_FILE = b"""\
<file_definition type="one_file" name="@expname@_@freq@_@startdate@_@enddate@" split_freq="1y">
  <file id="file1" name_suffix="_grid_T" output_freq="1d" description="ocean T grid variables">
    <field field_ref="sst" name="tos"/>
    <field field_ref="sss" name="sos"/>
  </file>
</file_definition>
"""


def add_halos(file):
    """Add the halos of NEMO before 4.2: a column on each side, and a row beyond the T-pivot fold."""
    padded = {}
    for name, variable in file.data_vars.items():
        values = variable.values
        if variable.dims[-2:] == ("y", "x"):
            point = (re.fullmatch(r"(?:glam|gphi|e[123])([uvf])w?(?:_0)?", name) or "  ")[1]
            row = values[..., -3 if point in "vf" else -2, ::-1]
            row = row if point in "uf" else np.roll(row, 1, axis=-1)
            values = np.concatenate([values, row[..., None, :]], axis=-2)
            values = np.concatenate([values[..., -1:], values, values[..., :1]], axis=-1)
        padded[name] = variable.dims, values
    return xr.Dataset(padded, file.coords)


def _adapt_for_si3(directory, version):
    cfg = (directory / "namelist_cfg").read_text()
    cfg = re.sub(r"&namsbc_cpl\n.*?\n/\n", "", cfg, flags=re.DOTALL)
    cfg = cfg.replace("ln_cpl = .true.", "ln_blk = .true., ln_ssr = .true.")
    cfg = cfg.replace("ln_meshmask = .false.", "ln_meshmask = .true.")
    if version == "5.0":
        return cfg
    domain = xr.load_dataset(directory / "domain_cfg.nc")
    for name in ("e3w_0", "e3uw_0", "e3vw_0"):
        domain[name] = domain.e3w_1d.broadcast_like(domain.e3t_0)
    domain.attrs |= {"CfgName": "UNKNOWN", "CfgIndex": -999}
    if version == "4.0":
        sizes = {"jpiglo": 182, "jpjglo": 149, "jpkglo": 31, "jperio": 4}
        domain = add_halos(domain).assign(sizes | {"ln_zco": 0, "ln_zps": 1, "ln_sco": 0, "ln_isfcav": 0})
        cfg = cfg.replace("rn_Dt", "rn_rdt").replace("sn_cfctl%l_runstat = .true.", "")
    domain.to_netcdf(directory / "domain_cfg.nc")
    return re.sub(r".*(nn_bt_flt|rn_bt_alpha).*\n", "", cfg)


def _adapt_for_lim3(directory):
    domain = xr.load_dataset(directory / "domain_cfg.nc")
    (directory / "domain_cfg.nc").unlink()
    domain = add_halos(domain)
    sea = domain.top_level.values == 1
    has_wet_neighbour = np.roll(sea, 1, 0) | np.roll(sea, -1, 0) | np.roll(sea, 1, 1) | np.roll(sea, -1, 1)
    sea &= has_wet_neighbour  # NEMO fills isolated cells
    domain[[name for name in domain if re.fullmatch(r"(glam|gphi|e1|e2)[tuvf]", name)]].to_netcdf(
        directory / "coordinates.nc"
    )
    xr.Dataset({"Bathymetry": domain.bathy_metry * sea}).to_netcdf(directory / "bathy_meter.nc")
    mesh = domain[["glamt", "gphit", "glamf", "gphif", "e1t", "e2t"]]
    mesh.assign(tmask=(("y", "x"), np.int8(sea))).to_netcdf(directory / "mesh_mask.nc")
    (directory / "namelist_ice_cfg").write_text(LIM3_ICE_CFG)
    return LIM3_CFG


def _copy_xios_files(directory, references):
    """Copy XIOS's server and XML files from `references`. One daily file replaces their output files."""
    (directory / "xios_server.exe").symlink_to(references / "xios_server.exe")
    for path in references.glob("*.xml"):
        content = path.read_bytes()
        if path.name == "context_nemo.xml":
            content = re.sub(rb"<file_definition src=[^>]*/>", b"", content)
            content = content.replace(b"</context>", DAILY_FILE + b"</context>")
        (directory / path.name).write_bytes(content)


def write_forced_orca2(directory, references, groups):
    """Write the configuration. The `_ref` files in `references` determine the version."""
    write_orca2_configuration(directory)
    for name in ("namelist_ref", "namelist_ice_ref"):
        shutil.copyfile(references / name, directory / name)
    if (references / "iodef.xml").exists():
        _copy_xios_files(directory, references)
    version = Configuration(NemoSettings(folder=directory)).version.name
    if version in ("3.6", "4.0"):
        add_halos(xr.load_dataset(directory / "init_ts.nc")).to_netcdf(
            directory / "init_ts.nc", unlimited_dims="time_counter"
        )
        add_halos(make_runoff()).to_netcdf(directory / "rivers.nc", unlimited_dims="time_counter")
    cfg = _adapt_for_lim3(directory) if version == "3.6" else _adapt_for_si3(directory, version)
    (directory / "namelist_cfg").write_text(add_assignments(cfg, groups))
