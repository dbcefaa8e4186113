"""Preflight checks that NEMO, XIOS and the router's interpreter can run, and use the same MPI library."""

import json
import os
import subprocess
from pathlib import Path

from coupler.oceans.nemo import probe
from coupler.oceans.nemo.configuration import Configuration
from coupler.oceans.nemo.launcher_check import check_launcher
from nemo_config.executable import Executable
from seamline.error_collector import ErrorCollector
from seamline.errors import SetupError

_PROBE_TIMEOUT_SECONDS = 300  # a first import from shared storage is slow
_ALWAYS_READ_GROUPS = ("namrun", "namcfg", "namdom", "namsbc", "namsbc_cpl")


def check_programs(nemo: Configuration, errors: ErrorCollector) -> None:
    mpi: dict[str, set[Path]] = {}
    with errors.collect_errors():
        mpi["NEMO"] = _find_mpi_libraries(nemo.executable, "executable")
    if nemo.executable.is_compiled:
        with errors.collect_errors():
            _check_build(nemo, errors)
    with errors.collect_errors():
        mpi["mpi4py"] = _find_router_mpi_libraries(nemo.python)
    with errors.collect_errors():
        check_launcher(nemo.settings.launcher, nemo.python if "mpi4py" in mpi else None)
    if nemo.xios_ranks:
        with errors.collect_errors():
            mpi["XIOS"] = _find_mpi_libraries(server := Executable(nemo.xios_server), "xios_server")
            if server.is_compiled and not server.has_oasis:
                errors.add(
                    f"{server.path} was built without OASIS.", "Build XIOS with --use_oasis oasis3_mct."
                )
    for name, libraries in mpi.items():
        if libraries and mpi.get("NEMO") and not libraries & mpi["NEMO"]:
            errors.add(
                f"{name} uses the MPI {min(libraries)}, and NEMO uses {min(mpi['NEMO'])}.",
                "Load NEMO's MPI, and build "
                + (
                    "XIOS on it."
                    if name == "XIOS"
                    else "mpi4py on it: pip install --force-reinstall --no-binary mpi4py mpi4py"
                ),
            )


def _require_runnable(path: Path, key: str) -> None:
    if not path.is_file() or not os.access(path, os.X_OK):
        raise SetupError(
            f"{path} is not a program: the file is missing or not executable.", f"Correct ocean.{key}."
        )


def _find_mpi_libraries(executable: Executable, key: str) -> set[Path]:
    _require_runnable(executable.path, key)
    libraries = executable.find_libraries()
    if missing := [name for name, path in libraries.items() if not path]:
        raise SetupError(
            f"{executable.path} cannot load {', '.join(missing)}.", "Load the modules that it was built with."
        )
    return {path for path in libraries.values() if path and probe.is_mpi(path)}


def _find_router_mpi_libraries(python: Path) -> set[Path]:
    _require_runnable(python, "python")
    fix = "Set ocean.python to an interpreter that has Seamline, mpi4py and pyoasis."
    try:
        result = subprocess.run(
            [python, "-P", "-m", probe.__name__],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_PROBE_TIMEOUT_SECONDS,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise SetupError(f"{python} cannot run the router: {error}.", fix) from None
    try:
        reply = json.loads(result.stdout.splitlines()[-1])
    except IndexError, ValueError:
        raise SetupError(f"{python} cannot run the router.", fix, result.stderr.splitlines()[-3:]) from None
    if "cause" in reply:
        raise SetupError(reply["cause"], reply["cure"])
    return set(map(Path, reply["mpi"]))


def _check_build(nemo: Configuration, errors: ErrorCollector) -> None:
    executable, path = nemo.executable, nemo.executable.path
    if not executable.has_oasis:
        errors.add(f"{path} was built without OASIS.", "Build NEMO with key_oasis3.")
    if not executable.has_sea_ice:
        errors.add(f"{path} was built without sea ice.", "Build NEMO with key_si3 (3.6: key_lim3).")
    if executable.has_agrif:
        errors.add(
            f"{path} has AGRIF's nested grids, and Seamline couples one grid.", "Build it without key_agrif."
        )
    if nemo.xios_ranks and not executable.has_xios:
        errors.add(f"ocean.xios_ranks is set, and {path} was built without XIOS.", "Remove that key.")
    if executable.has_tracers and nemo.namelists.get("namrun.ln_top", True):
        errors.add(
            f"{path} has passive tracers, which Seamline does not restart.",
            "Build NEMO without key_top, or in 5.0 set ln_top = .false. in &namrun.",
        )
    for key in nemo.namelists.list_cfg_only_keys():
        group, name = key.split(".")[-2:]
        if group in _ALWAYS_READ_GROUPS and not executable.contains_string(name, name.upper()):
            errors.add(
                f"The namelists in {nemo.settings.folder} set {name} in &{group}, which {path} does not declare.",
                "Correct its spelling, or remove it if it belongs to another version.",
            )
