"""NEMO's and OASIS's output files, and the namelist overrides that keep them in the working directory."""

import re
from pathlib import PurePosixPath

from nemo_config.input_files import is_runoff_depth_computed
from nemo_config.namelists import NamelistOverride, Namelists

_FIXED_NAMES = (
    r"ocean\.output.*|output\..*|time\.step|date\.file|.*\.stat(\.nc|_\d+)?|layout\.(dat|nc)|timing.*"
    r"|communication_report\.txt|(mesh_mask|mesh_hgr|mesh_zgr|mask|bdy_mesh)(_\d+)?\.nc|trajectory_icebergs.*"
    r"|restart(_oce|_ice|_icb|_trc)?(_\d+)?\.nc|debug\..*|nout\.\d+|namcouple|ice_cvg\.nc|fort\.\d+"
    r"|(volume|heat|salt)_transport|cfl_diagnostics\.ascii|icedrift_diagnostics\.ascii|mpp\.output.*"
    r"|xios_(client|server)_.*|__xios_.*|xios_registry\.bin|EMPave\.dat|ice_?diag.*\.txt"
    r"|.*_\d+[a-z]+_\d{8}_\d{8}.*|.*_\d{8}_restart.*"
)
_DIRECTORY_KEY = re.compile(r".*\.cn_\w*(outdir|dirout)")
OUTPUT_NAME_KEY = re.compile(r".*\.cn_(\w+_out|exp|gridsearchfile)")
_RUNOFF_DEPTH = "namsbc_rnf.sn_dep_rnf"


def _get_output_names(namelists: Namelists) -> dict[str, str]:
    """Return the name of each output file, or its prefix, by the key that sets it."""
    names = {key: str(value).strip() for key, value in namelists.items() if OUTPUT_NAME_KEY.fullmatch(key)}
    if is_runoff_depth_computed(namelists) and namelists.get("namsbc_rnf.nn_rnf_depth_file") == 1:
        names[f"{_RUNOFF_DEPTH}%clname"] = namelists[_RUNOFF_DEPTH][0].strip()
    return names


def build_output_overrides(namelists: Namelists) -> list[NamelistOverride]:
    """Remove the directory from every output path."""
    reason = "output stays in the leg's directory"
    directories = [
        NamelistOverride(key, ".", reason)
        for key, value in namelists.items()
        if _DIRECTORY_KEY.fullmatch(key) and str(value).strip() not in (".", "./")
    ]
    return directories + [
        NamelistOverride(key, PurePosixPath(name).name, reason)
        for key, name in _get_output_names(namelists).items()
        if "/" in name
    ]


def build_output_pattern(namelists: Namelists) -> re.Pattern[str]:
    """Match the names of NEMO's and OASIS's output files, of this run or of an earlier one."""
    names = {
        key: re.escape(PurePosixPath(name).name.removesuffix(".nc"))
        for key, name in _get_output_names(namelists).items()
    }
    patterns = [_FIXED_NAMES, names.pop("namrun.cn_exp", "") + r"(_\d+[a-z]+)?_\d{8}_.*"]
    return re.compile("|".join([*patterns, *(name + r"(_\d+)?\.nc" for name in names.values())]))
