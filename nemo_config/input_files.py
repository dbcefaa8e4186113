"""The input files that NEMO opens with a given configuration, according to its sources (3.6 to 5.0)."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from enum import Enum, auto
from pathlib import Path

from nemo_config.executable import Executable
from nemo_config.namelists import Namelists
from nemo_config.xios import IODEF
from seamline.error_collector import ErrorCollector
from seamline.io.files import open_netcdf
from seamline.time import Window

RUNOFF = "namsbc_rnf.sn_rnf"
REFERENCE_SALINITY = "sali_ref_clim_monthly"  # diaar5.F90 reads it for the thermosteric sea level
NOT_USED = "NOT USED"
UNCOUPLED_GROUPS = (
    *(f"namsbc_{name}" for name in ("ana", "flx", "blk", "clio", "core", "mfs", "abl", "sas", "iif", "cice")),
    "namdta_dyn",
)
"""Groups for forcing that a coupled run never reads."""

FILE_SUFFIX = re.compile(r"(_(y(?P<year>\d{4,})|(?=m\d\d))(m\d\d(d\d\d)?)?)?(_\d{4,9})?\.nc$")
"""What NEMO appends to a name: the date (fldread.F90), the MPI rank and the extension (iom.F90)."""

_COMPONENTS = ("clname", "freqh", "clvar", "ln_tint", "ln_clim", "clftyp", "wname", "vcomp", "lname")  # FLD_N
_DIRECTORY_KEYS = ("cn_dir", "cn_isfdir", "cn_dir_cdg", "cn_dirisf")
# NEMO opens these entries with iom_open, by the bare `clname`, with neither the directory nor a date.
_BARE_ENTRIES = re.compile(r".*\.sn_(isfpar_(zmax|zmin|leff)|(depmax|depmin|leff)_isf)")


class Usage(Enum):
    """When NEMO reads an input, and whether that affects results."""

    EVERY_LEG = auto()
    COLD_START = auto()
    DIAGNOSTIC = auto()
    UNUSED = auto()


@dataclass(frozen=True)
class InputFileSeries:
    """One input: a single file, or a file per period or per MPI rank.

    Attributes:
        base_directory: NEMO's working directory, from which relative names start.
        name: As NEMO composes it, directory included, without date, rank and `.nc`.
        key: The namelist key that makes NEMO read it, or `IODEF` if a requested output field does.
        path_key: The key whose value is the start of `name`. None if the name is hard-coded.
        required: False if the namelists do not show whether NEMO needs it.
        climatology: FLD_N's `ln_clim`: the file names hold no year.
        file_period: FLD_N's `clftyp`: yearly, monthly, daily or weekXXX.
        extension: Empty for a file that is not netCDF.
    """

    base_directory: Path
    name: str
    key: str
    path_key: str | None = None
    usage: Usage = Usage.EVERY_LEG
    required: bool = True
    climatology: bool = True
    file_period: str = "yearly"
    extension: str = ".nc"

    @property
    def directory(self) -> Path:
        return (self.base_directory / self.name).parent

    @property
    def stem(self) -> str:
        return Path(self.name).name

    @property
    def is_dated(self) -> bool:
        return not self.climatology or self.file_period != "yearly"

    def find_files(self) -> list[Path]:
        """Return the existing files, of all dates."""
        path = self.directory / (self.stem + self.extension)
        if not self.is_dated and (path.is_file() or not self.extension):
            return [path] if path.is_file() else []
        date = "" if self.climatology else r"y\d{4,}"
        date += {"yearly": "", "monthly": r"m\d\d"}.get(self.file_period, r"m\d\dd\d\d")
        pattern = re.compile(re.escape(self.stem) + (date and f"_{date}") + r"(_\d{4,9})?\.nc")
        paths = self.directory.iterdir() if self.directory.is_dir() else ()
        return sorted(path for path in paths if pattern.fullmatch(path.name) and path.is_file())

    def find_missing_files(self, period: Window) -> list[Path]:
        """Apply the naming rule of fldread.F90. For daily and weekly files, one per month suffices."""
        last = max(period.start, period.end - timedelta(seconds=1))
        months = range(period.start.year * 12 + period.start.month - 1, last.year * 12 + last.month)
        names = dict.fromkeys(self._format_name(*divmod(month, 12)) for month in months)
        return [self.directory / (name + self.extension) for name in names if not self._has_file(name)]

    def _format_name(self, year: int, month_index: int) -> str:
        date = "" if self.climatology else f"y{year:04d}"
        date += "" if self.file_period == "yearly" else f"m{month_index + 1:02d}"
        return f"{self.stem}_{date}" if date else self.stem

    def _has_file(self, name: str) -> bool:
        if not self.extension:
            return (self.directory / name).is_file()
        if self.file_period in ("yearly", "monthly"):
            return _has_netcdf(self.directory / name)
        return any(_has_netcdf(self.directory / f"{name}d{day:02d}") for day in range(1, 32))


def _has_netcdf(stem: Path) -> bool:
    """Accept a file for the whole domain or one per rank. Raise `SetupError` for a damaged file."""
    for path in (Path(f"{stem}{suffix}") for suffix in (".nc", "_0000.nc")):
        if path.is_file():
            open_netcdf(path, "input of NEMO").close()
            return True
    return False


def read_entry(
    namelists: Namelists, key: str, usage: Usage = Usage.EVERY_LEG, required: bool = True
) -> list[InputFileSeries]:
    """Return the inputs of the FLD_N structure `key`: its data, then any weights and land-sea mask."""
    parts = namelists.get_structure(key, _COMPONENTS)
    name = str(parts.get("clname", "")).removesuffix(".nc")
    if _BARE_ENTRIES.fullmatch(key):
        return [InputFileSeries(namelists.directory, name, key, None, usage, required)]
    group = key.rpartition(".")[0]
    path_key = next((f"{group}.{each}" for each in _DIRECTORY_KEYS if f"{group}.{each}" in namelists), None)
    prefix = str(namelists[path_key]).strip() if path_key else ""  # NEMO inserts no slash after it
    climatology = bool(parts.get("ln_clim", True))
    file_period = str(parts.get("clftyp", parts.get("cltype", "yearly")))
    auxiliary = [str(parts[each]).removesuffix(".nc") for each in ("wname", "lname") if parts.get(each)]
    has_weights = bool(parts.get("wname"))  # the mask is read only for interpolation
    return [
        InputFileSeries(
            namelists.directory, prefix + name, key, path_key, usage, required, climatology, file_period
        ),
        *(
            InputFileSeries(namelists.directory, prefix + each, key, path_key, usage, required and not index)
            for index, each in enumerate(auxiliary if has_weights else [])
        ),
    ]


def _get_entry_switches(namelists: Namelists) -> dict[str, object]:
    """Return, for each FLD_N entry of the standard sources, a value that is true if NEMO reads it."""

    def get_text(key: str) -> str:
        return str(namelists.get(key)).strip()

    value = namelists.get
    runoff, restoring, waves = value("namsbc.ln_rnf"), value("namsbc.ln_ssr"), value("namsbc.ln_wave")
    shortwave = value("namsbc.ln_traqsr", value("namtra_qsr.ln_traqsr"))
    bands = value("namtra_qsr.ln_qsr_rgb") or value("namtra_qsr.ln_qsr_5bd")
    shelf_scheme = value("namsbc_isf.nn_isf", value("namsbc.nn_isf"))  # 3.6 and 4.0
    shelf_scheme = shelf_scheme if value("namsbc.ln_isf", True) else 0
    cavities = value("namisf.ln_isf") and value("namisf.ln_isfcav_mlt")
    shelves = value("namisf.ln_isf") and value("namisf.ln_isfpar_mlt")
    stokes_drift = waves and value("namsbc_wave.ln_sdw", value("namsbc.ln_sdw"))
    temperature_data = value("namtra_dmp.ln_tradmp") or value("namtsd.ln_tsd_init")
    ice_file = value("ice.namini.nn_iceini_file", value("ice.namini.ln_iceini_file")) == 1
    return {
        "namtsd.sn_tem": temperature_data,
        "namtsd.sn_sal": temperature_data,
        RUNOFF: runoff and (not is_runoff_coupled(namelists) or is_runoff_depth_computed(namelists)),
        "namsbc_rnf.sn_cnf": runoff and value("namsbc_rnf.ln_rnf_mouth"),
        "namsbc_rnf.sn_dep_rnf": runoff and value("namsbc_rnf.ln_rnf_depth"),
        "namsbc_rnf.sn_t_rnf": runoff and value("namsbc_rnf.ln_rnf_tem"),
        "namsbc_rnf.sn_s_rnf": runoff and value("namsbc_rnf.ln_rnf_sal"),
        "namsbc_rnf.sn_i_rnf": runoff and value("namsbc_rnf.ln_rnf_icb"),
        "namsbc_ssr.sn_sst": restoring and value("namsbc_ssr.nn_sstr"),
        "namsbc_ssr.sn_sss": restoring and value("namsbc_ssr.nn_sssr"),
        "namsbc_apr.sn_apr": value("namsbc.ln_apr_dyn"),
        "namsbc_apr.sn_apref": value("namsbc.ln_apr_dyn"),
        "namtra_qsr.sn_chl": shortwave and bands and value("namtra_qsr.nn_chldta"),
        "nambbc.sn_qgh": value("nambbc.ln_trabbc") and value("nambbc.nn_geoflx") == 2,
        "namberg.sn_icb": value("namberg.ln_icebergs")
        and (value("namberg.ln_use_calving") or value("namberg.nn_test_icebergs", 0) < 0),
        "namsbc_isf.sn_qisf": False,
        "namsbc_isf.sn_fwfisf": shelf_scheme == 4,
        "namsbc_isf.sn_rnfisf": shelf_scheme == 3,
        "namsbc_isf.sn_leff_isf": shelf_scheme == 2,
        "namsbc_isf.sn_depmax_isf": shelf_scheme in (2, 3),
        "namsbc_isf.sn_depmin_isf": shelf_scheme in (2, 3),
        "namisf.sn_isfcav_fwf": cavities and get_text("namisf.cn_isfcav_mlt") == "spe",
        "namisf.sn_isfpar_fwf": shelves and get_text("namisf.cn_isfpar_mlt") in ("spe", "oasis"),
        "namisf.sn_isfpar_leff": shelves and get_text("namisf.cn_isfpar_mlt") == "bg03",
        "namisf.sn_isfpar_zmax": shelves,
        "namisf.sn_isfpar_zmin": shelves,
        **{f"namsbc_wave.sn_{name}": stokes_drift for name in ("usd", "vsd", "hsw", "wmp", "wnum", "wn")},
        "namsbc_wave.sn_cdg": waves and value("namsbc_wave.ln_cdgw", value("namsbc.ln_cdgw")),
        "namsbc_wave.sn_tauoc": waves and value("namsbc_wave.ln_tauoc"),
        "ice.namdyn.sn_icbmsk": value("ice.nampar.ln_icedyn"),
        "ice.namdyn.sn_fastmsk": value("ice.nampar.ln_icedyn"),
        **dict.fromkeys(namelists.list_group_keys("namzdf_iwm"), value("namzdf.ln_zdfiwm")),
        **dict.fromkeys(namelists.list_group_keys("ice.namini"), value("ice.namini.ln_iceini") and ice_file),
        **_get_boundary_switches(namelists),
    }


def _get_boundary_switches(namelists: Namelists) -> dict[str, object]:
    """Return the switches of the first open boundary. Entries that depend on several switches are omitted."""
    if not _has_open_boundaries(namelists):
        return dict.fromkeys(namelists.list_group_keys("nambdy_dta"), False)

    def get_first(name: str) -> object:
        value = namelists.get(f"nambdy.{name}", "none")
        return value[0] if isinstance(value, list) else value

    has_tracer_files = get_first("nn_tra_dta") == 1 and get_first("cn_tra") != "none"
    return dict.fromkeys(["nambdy_dta.bn_tem", "nambdy_dta.bn_sal"], has_tracer_files)


def _has_open_boundaries(namelists: Namelists) -> bool:
    return bool(namelists.get("nambdy.ln_bdy", namelists.get("nambdy.nb_bdy")))


def get_coupling_option(namelists: Namelists, entry: str) -> str:
    """Return `cldes`, the coupling option of an entry of `namsbc_cpl`."""
    return str(namelists.get_structure(entry, ("cldes",)).get("cldes"))


def is_runoff_coupled(namelists: Namelists) -> bool:
    """Return whether NEMO receives runoff through OASIS, instead of reading it."""
    return (
        bool(namelists.get("namsbc.ln_cpl"))
        and get_coupling_option(namelists, "namsbc_cpl.sn_rcv_rnf") != "none"
    )


def is_runoff_depth_computed(namelists: Namelists) -> bool:
    """Return whether NEMO computes the runoff depth from the runoff file at initialization."""
    value = namelists.get
    is_computed = value("namsbc_rnf.ln_rnf_depth_ini") and not value("namsbc_rnf.ln_rnf_depth")
    return bool(value("namsbc.ln_rnf") and is_computed)


def is_file_entry(key: str, value: object) -> bool:
    """Recognise an FLD_N structure by its prefix and by its first components, a name and a frequency."""
    return (
        key.rpartition(".")[2].startswith(("sn_", "bn_"))
        and isinstance(value, list)
        and isinstance(value[0], str)
        and isinstance(value[1], int | float)
    )


def _list_entries(namelists: Namelists) -> Iterator[InputFileSeries]:
    """Yield the FLD_N inputs. A nonstandard entry belongs to a patched NEMO, and is read if its files exist."""
    switches = _get_entry_switches(namelists)
    if is_runoff_depth_computed(namelists):  # sbcrnf.F90 then opens the runoff file once more, without cn_dir
        yield InputFileSeries(namelists.directory, namelists[RUNOFF][0].strip().removesuffix(".nc"), RUNOFF)
    for key in (key for key, value in namelists.items() if is_file_entry(key, value)):
        group = key.rpartition(".")[0]
        usage = Usage.EVERY_LEG
        if group in UNCOUPLED_GROUPS or not switches.get(key, True):
            usage = Usage.UNUSED
        elif group == "ice.namini" or (group == "namtsd" and not namelists.get("namtra_dmp.ln_tradmp")):
            usage = Usage.UNUSED if namelists.get("namrun.ln_rstart") else Usage.COLD_START
        inputs = read_entry(namelists, key, usage, required=key in switches)
        if namelists[key][0].strip() not in (NOT_USED, ""):
            yield from inputs


def _list_files_named_by_keys(namelists: Namelists) -> Iterator[InputFileSeries]:
    value, boundaries = namelists.get, _has_open_boundaries(namelists)
    switches = {
        "namcfg.cn_domcfg": value("namcfg.ln_read_cfg"),
        "namdom.cn_coordfile": value("namdom.jphgr_msh") == 0,
        "namzgr.cn_batmeter": value("namdom.nn_bathy") == 1 and not value("namzgr.ln_zco"),
        "namtra_dmp.cn_resto": value("namtra_dmp.ln_tradmp"),
        "nam_tide.cn_tide_load": value("nam_tide.ln_tide") and value("nam_tide.ln_read_load"),
        "nambdy.cn_coords_file": boundaries and value("nambdy.ln_coords_file"),
        "nambdy.cn_mask_file": boundaries and value("nambdy.ln_mask_file"),
    }
    for key, is_read in switches.items():
        names = value(key, [])
        for name in names if isinstance(names, list) else [names]:  # an array has an item per boundary
            if stem := str(name or "").strip().removesuffix(".nc"):
                path_key = None if isinstance(names, list) else key
                usage = Usage.EVERY_LEG if is_read else Usage.UNUSED
                yield InputFileSeries(namelists.directory, stem, key, path_key, usage)


def _list_hard_coded_files(namelists: Namelists, executable: Executable) -> Iterator[InputFileSeries]:
    value, directory = namelists.get, namelists.directory
    reads_bathymetry, cavities = value("namdom.nn_bathy") == 1, value("namzgr.ln_isfcav")
    files = [
        (
            "coordinates",
            "namdom.jphgr_msh",
            value("namdom.jphgr_msh") == 0 and not value("namdom.cn_coordfile"),
        ),
        (
            "bathy_meter",
            "namdom.nn_bathy",
            reads_bathymetry and not value("namzgr.ln_zco") and not value("namzgr.cn_batmeter"),
        ),
        ("bathy_level", "namzgr.ln_zco", reads_bathymetry and value("namzgr.ln_zco")),
        ("isf_draft_meter", "namzgr.ln_isfcav", reads_bathymetry and cavities),
        ("bfr_coef", "nambfr.ln_bfr2d", value("nambfr.ln_bfr2d") and value("nambfr.nn_bfr")),
        ("tfr_coef", "nambfr.ln_tfr2d", value("nambfr.ln_tfr2d") and value("nambfr.nn_bfr") and cavities),
        ("bfr_coef", "namdrg_bot.ln_boost", value("namdrg_bot.ln_boost")),
        (
            "geom_diss_2D",
            "namldf_eke.nn_eke_dis",
            value("namldf_eke.nn_eke_dis") == -20 and _has_eke(namelists),
        ),
    ]
    for key, name, is_off in (
        ("namdyn_ldf.nn_ahm_ijk_t", "viscosity", value("namdyn_ldf.ln_dynldf_off")),
        ("namtra_ldf.nn_aht_ijk_t", "diffusivity", value("namtra_ldf.ln_traldf_off")),
        ("namtra_eiv.nn_aei_ijk_t", "induced_velocity", not value("namtra_eiv.ln_ldfeiv")),
    ):
        files += [(f"eddy_{name}_{rank}D", key, value(key) == -10 * rank and not is_off) for rank in (2, 3)]
    wave_mixing = ["mixing_power_bot", "mixing_power_pyc", "mixing_power_cri"]
    wave_mixing += ["decay_scale_bot", "decay_scale_cri"]
    has_entries = any(".sn_" in key for key in namelists.list_group_keys("namzdf_iwm"))  # from 4.2 on
    files += [
        (name, "namzdf.ln_zdfiwm", value("namzdf.ln_zdfiwm") and not has_entries) for name in wave_mixing
    ]
    for name, key, is_read in files:
        yield InputFileSeries(directory, name, key, usage=Usage.EVERY_LEG if is_read else Usage.UNUSED)

    # Whether NEMO 4 and 5 have cavities is in the domain file.
    if value("namdrg_top.ln_boost"):
        yield InputFileSeries(
            directory, "tfr_coef", "namdrg_top.ln_boost", required=bool(value("namisf.ln_isfcav_mlt"))
        )
    if "namdom.jphgr_msh" in namelists:
        yield from _list_files_of_cpp_keys(namelists, executable, wave_mixing)
    # The output fields requested from XIOS determine whether these are read.
    for name in ("subbasins", REFERENCE_SALINITY):
        yield InputFileSeries(directory, name, IODEF, usage=Usage.DIAGNOSTIC, required=False)
    if value("nam_diadct.ln_diadct"):
        name = "section_ijglobal.diadct"
        yield InputFileSeries(directory, name, "nam_diadct.ln_diadct", usage=Usage.DIAGNOSTIC, extension="")


def _has_eke(namelists: Namelists) -> bool:
    value = namelists.get
    geometric = value("namtra_eiv.ln_eke_equ") or value("namtra_eiv.nn_aei_ijk_t") == 32
    return bool(value("namtra_eiv.ln_ldfeiv") and geometric)


def _list_files_of_cpp_keys(
    namelists: Namelists, executable: Executable, wave_mixing: list[str]
) -> Iterator[InputFileSeries]:
    """NEMO 3.6 selects these by CPP keys. A file's name is in the executable only if its key was set."""
    value = namelists.get
    is_orca = str(value("namcfg.cp_cfg")).strip() == "orca" and value("namcfg.jp_cfg") in (1, 2, 4)
    files = {
        **dict.fromkeys(wave_mixing, ("namzdf_tmx_new.nn_zpyc", True)),
        **dict.fromkeys(["M2rowdrg", "K1rowdrg"], ("namzdf_tmx.rn_htmx", True)),
        "mask_itf": ("namzdf_tmx.ln_tmx_itf", bool(value("namzdf_tmx.ln_tmx_itf"))),
        "ahmcoef": ("namcfg.jp_cfg", is_orca),
    }
    for name, (key, is_read) in files.items():
        # mask_itf is also the name of an array, so the key_zdftmx scheme is recognised by another file.
        is_compiled_in = executable.contains_string("M2rowdrg" if name == "mask_itf" else name)
        is_possible = is_read and (is_compiled_in or not executable.is_compiled)
        usage = Usage.EVERY_LEG if is_possible else Usage.UNUSED
        yield InputFileSeries(namelists.directory, name, key, usage=usage, required=is_compiled_in)


def list_inputs(namelists: Namelists, executable: Executable) -> list[InputFileSeries]:
    """Return every input of the standard sources and every FLD_N entry, unused ones included."""
    return [
        *_list_files_named_by_keys(namelists),
        *_list_hard_coded_files(namelists, executable),
        *_list_entries(namelists),
    ]


def require_files(inputs: list[InputFileSeries], period: Window) -> None:
    """Raise `SetupError` for each required input that lacks a file for `period`."""
    errors, reported = ErrorCollector(), set()  # several entries can share a file
    for series in inputs:
        paths = series.find_missing_files(period) if series.required else []
        if paths and paths[0] not in reported:
            reported.add(paths[0])
            *_, group, name = series.key.split(".")
            cause = f"an output field in {IODEF}" if series.key == IODEF else f"{name} in &{group}"
            more = f", and {len(paths) - 1} more of its files" if len(paths) > 1 else ""
            errors.add(
                f"Missing NEMO input {paths[0]}{more}: {cause} requires it.",
                "Add the file, or disable the option that reads it.",
            )
    errors.raise_if_any()
