"""The record of NEMO's result-affecting configuration that each restart stores."""

import hashlib
import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from nemo_config.input_catalog import InputCatalog
from nemo_config.input_files import UNCOUPLED_GROUPS, Usage, is_file_entry
from nemo_config.namelists import Namelists
from seamline.errors import SetupError

_FINGERPRINTS = "_fingerprints"  # by record key and file name: [SHA-256, size, mtime in ns, ctime in ns]
_OTHER_INPUTS = "input (other files)"
_DIGEST_LENGTH = 16  # hexadecimal digits shown

# Stored but not compared: a shorter step for one leg is the standard response to a numerical instability.
_TIME_STEP_KEYS = ("namdom.rn_dt", "namdom.rn_rdt", "namsbc.nn_fsbc")
_IGNORED_GROUPS = {
    *UNCOUPLED_GROUPS,
    # Set for each leg, or output and restart control
    *("namrun", "namctl", "namnc4"),
    # Diagnostics
    *(
        "namtrd",
        "namptr",
        "namhsb",
        "namdct",
        "namflo",
        "namobs",
        "namobs_dta",
        "ice.namdia",
        "ice.namicedia",
    ),
    *("nam_diadct", "nam_diaharm", "nam_dia25h", "nam_diatmb"),
    # Read at a cold start only
    *("ice.namini", "ice.namiceini"),
}
_IGNORED_KEYS = re.compile(
    r".*\.cn_(\w*dir\w*|\w*rst_(in|out)|domcfg_out)"  # paths: the contents are fingerprinted
    r"|nammpp\.(jpni|jpnj|jpnij|cn_mpi_send|nn_buffer|ln_nnogather|nn_comm|ln_listonly)"
    r"|namdom\.(ln_meshmask|nn_msh|rn_rdtmin|rn_rdtmax)|namcfg\.ln_write_cfg|namsbc_rnf\.nn_rnf_depth_file|namtsd\.ln_tsd_init"
    r"|namberg\.(ln_bergdia|nn_verbose_level|nn_verbose_write|nn_sample_rate)"
    r"|.*\.(ln_isfdebug|ln_vvl_dbg|nn_rhg_chkcvg|ln_zdf_chkcvg|ln_sal_chk|ln_dia_osm|ln_(tide|ldfeiv)_dia)"
    r"|ice\.namicerun\.(ln_limdiahsb|ln_limdiaout|ln_icectl|iiceprt|jiceprt)"
)


def build_record(
    namelists: Namelists, catalog: InputCatalog, executable: Path, previous: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the namelist values, and the fingerprints of the executable and the inputs.

    Args:
        namelists: With the user's overrides and the switches of the coupled run.
        previous: The last restart's record. A file whose size and times it holds is not read again.
    """
    record = _record_namelists(namelists, catalog)
    single_files, file_sets = _group_input_files(catalog)
    single_files["executable"] = executable
    cached, fingerprints = previous.get(_FINGERPRINTS, {}), {}
    for key, path in single_files.items():
        fingerprints[key] = {path.name: _get_fingerprint(path, cached.get(key, {}).get(path.name))}
        record[key] = _format_digest(fingerprints[key][path.name][0])
    for key, paths in file_sets.items():
        old = cached.get(key, {})
        fingerprints[key] = new = {
            name: _get_fingerprint(path, old.get(name)) for name, path in paths.items()
        }
        record[key] = _describe_file_set(old, new, previous.get(key))
    return record | {_FINGERPRINTS: fingerprints}


def _record_namelists(namelists: Namelists, catalog: InputCatalog) -> dict[str, Any]:
    ignored_groups = _IGNORED_GROUPS | {
        group
        for group, switch in (("namsbc_ssr", "namsbc.ln_ssr"), ("namtsd", "namtra_dmp.ln_tradmp"))
        if not namelists.get(switch)
    }
    used = catalog.get_series(Usage.EVERY_LEG)
    used_keys = {series.key for series in used}
    file_name_keys = {series.key for series in catalog.get_series(*Usage) if ".cn_" in series.key}
    record = {}
    for key, value in namelists.items():
        if key.rpartition(".")[0] in ignored_groups or _IGNORED_KEYS.fullmatch(key) or key in file_name_keys:
            continue
        if key in _TIME_STEP_KEYS:
            record[f"_namelist {key}"] = value
        elif not is_file_entry(key, value):
            record[f"namelist {key}"] = value
        elif key in used_keys:
            record[f"namelist {key}"] = [
                Path(item).name.removesuffix(".nc") if isinstance(item, str) else item for item in value
            ]
    return record


def _group_input_files(catalog: InputCatalog) -> tuple[dict[str, Path], dict[str, dict[str, Path]]]:
    """Return, by record key, the single input files and the sets of files that can grow."""
    single_files, file_sets = {}, {_OTHER_INPUTS: catalog.find_other_inputs()}
    directories: dict[str, Path] = {}
    for series in catalog.get_series(Usage.EVERY_LEG):
        paths = series.find_files()
        is_single = not series.is_dated and len(paths) == 1
        key = f"input {series.stem}{'_*' if series.is_dated else ''}{series.extension}"
        if directories.setdefault(key, directory := series.directory.resolve()) != directory:
            key += f" of {series.key}"
        if is_single:
            single_files[key] = paths[0]
        elif paths:
            file_sets[key] = {path.name: path for path in paths}
    return single_files, file_sets


def _describe_file_set(
    old: Mapping[str, list[Any]], new: Mapping[str, list[Any]], old_value: str | None
) -> str:
    """Keep `old_value` unless a file that both sets hold has other content. Files may be added and removed."""
    modified = sorted(name for name in old.keys() & new.keys() if old[name][0] != new[name][0])
    if old_value and not modified:
        return old_value
    digests = " ".join(new[name][0] for name in sorted(new))
    value = _format_digest(hashlib.sha256(digests.encode()).hexdigest())
    if not modified:
        return value
    more = f" and {len(modified) - 1} more" if len(modified) > 1 else ""
    return f"{value} after a change to {modified[0]}{more}"


def _format_digest(digest: str) -> str:
    return f"sha256:{digest[:_DIGEST_LENGTH]}"


def _get_fingerprint(path: Path, cached: list[Any] | None) -> list[Any]:
    """Return [SHA-256, size, mtime, ctime]. The ctime detects a replacement that keeps the size and mtime."""
    try:
        status = path.stat()
        metadata = (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        if cached and tuple(cached[1:]) == metadata:
            return cached
        return [_hash_file(path, metadata), *metadata]
    except OSError as error:
        raise SetupError(
            f"Cannot read {path}: {error.strerror}.", "Restore the file: NEMO requires it."
        ) from None


@lru_cache(maxsize=100_000)
def _hash_file(path: Path, _metadata: tuple[int, int, int]) -> str:
    """Cached by path and metadata, so that the members of an ensemble share one read."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
