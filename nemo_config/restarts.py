"""NEMO's restart files: their kinds, names and headers."""

import re
from dataclasses import dataclass
from pathlib import Path

from nemo_config.fields import Version
from nemo_config.namelists import Namelists
from seamline.error_collector import ErrorCollector
from seamline.errors import SetupError
from seamline.io.files import open_netcdf, translate_netcdf_errors


@dataclass(frozen=True)
class RestartKind:
    """One kind of restart: a single global file, or one file per rank."""

    name: str  # the file stem in a restart directory
    key: str  # the prefix of the namelist keys that end in _in, _out, _indir and _outdir


def list_restart_kinds(namelists: Namelists, version: Version) -> list[RestartKind]:
    kinds = [
        RestartKind("restart", "namrun.cn_ocerst"),
        RestartKind("restart_ice", f"{version.ice_group}.cn_icerst"),
    ]
    if namelists.get("namberg.ln_icebergs"):
        if "namberg.cn_icbrst_in" not in namelists:
            raise SetupError(
                f"The namelists in {namelists.directory} set ln_icebergs, and Seamline cannot restart "
                f"the icebergs of NEMO {version.name}.",
                "Set ln_icebergs = .false. in &namberg.",
            )
        kinds.append(RestartKind("restart_icb", "namberg.cn_icbrst"))
    return kinds


def find_files_by_suffix(stem: Path) -> dict[str, Path]:
    """Return the files of one kind by suffix: `.nc`, or `_0000.nc` and so on."""
    pattern = re.compile(re.escape(stem.name.removesuffix(".nc")) + r"((?:_\d{4,6})?\.nc)")
    paths = sorted(stem.parent.iterdir()) if stem.parent.is_dir() else []
    files = {match[1]: path for path in paths if (match := pattern.fullmatch(path.name)) and path.is_file()}
    return {".nc": files[".nc"]} if ".nc" in files else files  # NEMO also prefers a global file


@dataclass(frozen=True)
class RestartHeader:
    """Metadata of a restart file. Files that NEMO wrote have all of it."""

    step: int | None
    day: int | None  # yyyymmdd
    shape: tuple[int, int] | None  # global (y, x)


def read_header(path: Path) -> RestartHeader:
    with open_netcdf(path, "restart") as file, translate_netcdf_errors(path, "restart"):
        step, day = (
            round(file[name][:].item()) if name in file.variables else None for name in ("kt", "ndastp")
        )
        is_global = not re.search(r"_\d{4,6}\.nc$", path.name) and {"x", "y"} <= file.dimensions.keys()
        size = (
            [len(file.dimensions[axis]) for axis in "xy"]
            if is_global
            else getattr(file, "DOMAIN_size_global", None)
        )
    return RestartHeader(step, day, None if size is None else (int(size[1]), int(size[0])))


def _find_required_files(restart: RestartKind, stem: Path, ranks: int) -> dict[str, Path]:
    files = find_files_by_suffix(stem)
    if not files:
        raise SetupError(
            f"NEMO would read the restart {stem}.nc, which is missing.",
            "Add it, or one file for each rank; or correct the namelist.",
        )
    if ".nc" not in files and len(files) != ranks:
        raise SetupError(
            f"The restart {stem}_*.nc is in {len(files)} files, one for each rank, but ocean.ranks={ranks}.",
            f"Set ocean.ranks to {len(files)}, or join the files with rebuild_nemo.",
        )
    return {restart.name + suffix: path for suffix, path in files.items()}


def find_initial_restarts(namelists: Namelists, kinds: list[RestartKind], ranks: int) -> dict[str, Path]:
    """Return the user's restart files that the namelists name, by file name in the leg. Empty on a cold start."""
    if not namelists["namrun.ln_rstart"]:
        restarts_ice_only = namelists.get("ice.namini.nn_iceini_file") == 2
        kinds = [kind for kind in kinds if restarts_ice_only and kind.name == "restart_ice"]
    stems = {
        kind: namelists.directory
        / namelists.get(f"{kind.key}_indir", ".").strip()
        / namelists[f"{kind.key}_in"].strip()
        for kind in kinds
    }
    return _collect_required_files(stems, ranks)


def find_saved_restarts(directory: Path, kinds: list[RestartKind], ranks: int) -> dict[str, Path]:
    """Return the restart files that an earlier leg wrote to `directory`, by file name in the leg."""
    return _collect_required_files({kind: directory / kind.name for kind in kinds}, ranks)


def _collect_required_files(stems: dict[RestartKind, Path], ranks: int) -> dict[str, Path]:
    files: dict[str, Path] = {}
    errors = ErrorCollector()
    for kind, stem in stems.items():
        with errors.collect_errors():
            files |= _find_required_files(kind, stem, ranks)
    errors.raise_if_any()
    return files
