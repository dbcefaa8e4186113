"""NEMO configuration directories for tests. The reference namelists hold only the keys that Seamline reads."""

import shutil
from functools import cache

import numpy as np
import xarray as xr

from tests.shared_data import get_shared_file
from tests.tripolar import Tripolar

OCEAN_REF = """\
&namrun
   cn_exp = "ORCA2", nn_it000 = 1, nn_itend = 5840, nn_date0 = 010101, nn_time0 = 0, nn_leapy = 0
   ln_rstart = .false., ln_1st_euler = .false., nn_rstctl = 0, nn_istate = 0
   cn_ocerst_in = "restart", cn_ocerst_indir = ".", cn_ocerst_out = "restart", cn_ocerst_outdir = "."
   ln_rst_list = .false., nn_stock = 0, nn_write = 0
/
&namdom rn_Dt = 5400., ln_meshmask = .true., ln_closea = .false. /
&namcfg ln_read_cfg = .false., cn_domcfg = "domain_cfg" /
&namsbc
   nn_fsbc = 2, ln_blk = .false., ln_cpl = .false., nn_ice = 0, ln_ssr = .false., nn_fwb = 0, ln_rnf = .false.
/
&namsbc_cpl
   nn_cplmodel = 1, nn_cats_cpl = 5
   sn_snd_temp   = 'weighted oce and ice', 'no', '', '', ''
   sn_snd_alb    = 'none', 'no', '', '', ''
   sn_snd_thick  = 'none', 'no', '', '', ''
   sn_snd_crt    = 'none', 'no', 'spherical', 'local grid', 'T'
   sn_snd_co2    = 'coupled', 'no', '', '', ''
   sn_rcv_taumod = 'none', 'no', '', '', ''
   sn_rcv_tau    = 'oce only', 'no', 'cartesian', 'eastward-northward', ''
   sn_rcv_dqnsdt = 'none', 'no', '', '', ''
   sn_rcv_qsr    = 'oce only', 'no', '', '', ''
   sn_rcv_qns    = 'oce only', 'no', '', '', ''
   sn_rcv_emp    = 'none', 'no', '', '', ''
   sn_rcv_rnf    = 'coupled', 'no', '', '', ''
   sn_rcv_cal    = 'coupled', 'no', '', '', ''
   sn_rcv_co2    = 'coupled', 'no', '', '', ''
/
&namsbc_rnf cn_dir = './', sn_rnf = 'rivers', -1., 'sorunoff', .true., .true., 'yearly', '', '', '' /
&namsbc_ssr
   cn_dir = './', nn_sstr = 0, nn_sssr = 0
   sn_sss = 'salinity', -1., 'sss', .true., .false., 'yearly', '', '', ''
/
&namclo ln_maskcs = .false., ln_mask_csundef = .true. /
"""
ICE_REF = """\
&nampar
   cn_icerst_in = "restart_ice", cn_icerst_out = "restart_ice", cn_icerst_indir = ".", cn_icerst_outdir = "."
/
&namsbc nn_flxdist = -1 /
&namini nn_iceini_file = 0 /
"""


# Replacements in the two texts above that give each version's keys.
_BEFORE_4_2 = {"rn_Dt": "rn_rdt", "ln_1st_euler = .false.": "nn_euler = 1", "&namclo": "!"}
_SPELLINGS = {
    "5.0": {},
    "4.2": {"ln_meshmask": "ln_linssh = .false., ln_meshmask"},
    "4.0": _BEFORE_4_2 | {'"domain_cfg"': '"domain_cfg", ln_closea = .false.'},
    "3.6": _BEFORE_4_2
    | {
        "nn_time0 = 0, ": "",
        "ln_meshmask = .true.": "nn_msh = 1",
        'ln_read_cfg = .false., cn_domcfg = "domain_cfg"': "jpiglo = 10, jpjglo = 12",
        "ln_blk = .false.": "ln_blk_core = .true., nn_limflx = -1, nn_ice_embd = 1",
        "&nampar": "&namicerun jpl = 5, ln_limdyn = .true.",
        "&namsbc nn_flxdist = -1 /": "",
    },
}
RUNOFF = 1e9  # kg/s


def write_namelists(directory, cfg="&namsbc nn_ice = 2 /\n", version="5.0"):
    directory.mkdir(parents=True, exist_ok=True)
    for name, text in {"ref": OCEAN_REF, "cfg": cfg, "ice_ref": ICE_REF, "ice_cfg": ""}.items():
        for old, new in _SPELLINGS[version].items() if name.endswith("ref") else ():
            text = text.replace(old, new)
        (directory / f"namelist_{name}").write_text(text, newline="")
    return directory


def add_assignments(cfg, groups):
    """Append each assignment to its group in the namelist text `cfg`."""
    for group, assignments in groups.items():
        cfg += "" if f"&{group}\n" in cfg else f"&{group}\n/\n"
        end = cfg.index("\n/", cfg.index(f"&{group}\n"))
        cfg = f"{cfg[:end]}\n   {assignments}{cfg[end:]}"
    return cfg


def make_runoff():
    """Return synthetic runoff: a uniform flux into all shallow cells between 60 S and 60 N."""
    domain = xr.load_dataset(get_shared_file("nemo5_orca2/domain_cfg.nc"))
    mouths = (domain.top_level == 1) & (domain.bathy_metry < 200) & (abs(domain.gphit) < 60)
    flux = mouths * RUNOFF / (domain.e1t * domain.e2t).where(mouths).sum()
    return xr.Dataset({"sorunoff": flux.astype(np.float64).expand_dims(time_counter=[0.0])})


RUNOFF_ENTRY = "sn_rnf = 'rivers', -12., 'sorunoff', .false., .true., 'yearly', '', '', ''"


GLOBAL_CFG = f"""\
&namrun
   nn_write = 16
/
&namcfg
   ln_read_cfg = .true.
/
&namtsd
   ln_tsd_init = .true.
   sn_tem = 'init_ts', -12., 'votemper', .false., .true., 'yearly', '', '', ''
   sn_sal = 'init_ts', -12., 'vosaline', .false., .true., 'yearly', '', '', ''
/
&namsbc
   ln_cpl = .true., nn_ice = 2, ln_rnf = .true.
/
&namsbc_rnf
   {RUNOFF_ENTRY}
/
"""


@cache
def make_domain(column_count=180, row_count=148):
    """Return an analytic tripolar domain_cfg, by default of ORCA2's size. Do not modify it."""
    return (
        Tripolar(columns=column_count, rows=row_count)
        .build_domain_dataset()
        .assign(e3t_1d=("z", np.full(31, 100.0)))
    )


def write_global_configuration(directory, **groups):
    """Write a generated configuration of ORCA2's size. Each keyword adds assignments to that ocean group."""
    write_namelists(directory, add_assignments(GLOBAL_CFG, groups))
    make_domain().to_netcdf(directory / "domain_cfg.nc")
    for name in ("init_ts.nc", "rivers.nc"):
        xr.Dataset().to_netcdf(directory / name)
    return directory


def write_orca2_configuration(directory, **groups):
    """Copy the shared ORCA2 configuration, with runoff. Each keyword adds assignments to that ocean group."""
    source = get_shared_file("nemo5_orca2")
    cfg = add_assignments((source / "namelist_cfg").read_text(), {"namsbc_rnf": RUNOFF_ENTRY})
    write_namelists(directory, add_assignments(cfg, groups))
    for name in ("namelist_ice_cfg", "domain_cfg.nc", "init_ts.nc"):
        shutil.copyfile(source / name, directory / name)
    make_runoff().to_netcdf(directory / "rivers.nc", unlimited_dims="time_counter")
    return directory
