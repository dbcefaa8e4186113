"""Match a leg's `iodef.xml` to the builds of NEMO and XIOS, and reject combinations that would hang."""

import os
from functools import cache
from pathlib import Path

from coupler.oceans.nemo.configuration import Configuration
from nemo_config.executable import Executable
from nemo_config.oasis import NEMO, UNNAMED_XIOS_CLIENT
from nemo_config.xios_xml import is_true
from seamline.error_collector import ErrorCollector
from seamline.time import Window


@cache
def _detect_major_version(path: Path) -> int | None:
    """Return the version of the XIOS in the executable `path`, or None for a script or a stub."""
    executable = Executable(path)
    libraries = [
        library for name, library in executable.find_libraries().items() if library and "xios" in name
    ]
    for binary in (executable, *map(Executable, libraries)):
        if binary.contains_string("clients_code_id"):
            return 3
        if binary.contains_string("oasis_codes_id"):
            return 2
    return None


@cache
def _has_enddef_call(path: Path) -> bool:
    return Executable(path).has_call("cpl_define", "xios_oasis_enddef")


def _is_xios3(nemo: Configuration) -> bool:
    version = _detect_major_version(nemo.xios_server) or _detect_major_version(nemo.executable.path)
    return version == 3 if version else bool(nemo.iodef.get_variable("clients_code_id"))


def _is_enddef_called(nemo: Configuration) -> bool:
    """NEMO has called `xios_oasis_enddef` since September 2022, so releases of 4.2 differ."""
    return (
        nemo.version.calls_xios_enddef
        or _has_enddef_call(nemo.executable.path)
        or is_true(nemo.iodef.get_variable("call_oasis_enddef"))
    )


def _get_xios3_client_id(nemo: Configuration) -> str:
    """NEMO has registered under its OASIS name since July 2024, shortly before 5.0."""
    listed = {name.strip() for name in nemo.iodef.get_variable("clients_code_id").split(",")}
    if UNNAMED_XIOS_CLIENT in listed or not (NEMO in listed or nemo.version.name == "5.0"):
        return UNNAMED_XIOS_CLIENT
    return NEMO


def write_iodef(nemo: Configuration, directory: Path, period: Window | None) -> None:
    """Write `iodef.xml` into a leg's `directory`. Without a `period`, XIOS writes no file."""
    client_id = _get_xios3_client_id(nemo) if _is_xios3(nemo) else None
    nemo.iodef.write(directory, _is_enddef_called(nemo), period, client_id)


def check_xios(nemo: Configuration, legs: list[Window], errors: ErrorCollector) -> None:
    """Add to `errors` whatever would make XIOS abort, hang or drop output in `legs`."""
    if not nemo.xios_ranks:
        return
    if directory := os.environ.get("XIOS_IODEF_PATH"):
        errors.add(
            f"XIOS_IODEF_PATH={directory} makes XIOS ignore the iodef.xml that Seamline writes for each leg.",
            "Unset it, and put the XML files in ocean.folder.",
        )
    client, server = map(_detect_major_version, (nemo.executable.path, nemo.xios_server))
    if client and server and client != server:
        errors.add(
            f"{nemo.executable.path} is linked to XIOS {client}, but {nemo.xios_server} is XIOS {server}.",
            "Name the server of NEMO's XIOS build in ocean.xios_server.",
        )
    with errors.collect_errors():
        if _is_xios3(nemo):
            _check_xios3(nemo, errors)
        nemo.iodef.check_averaging_periods(legs, nemo.step)


def _check_xios3(nemo: Configuration, errors: ErrorCollector) -> None:
    if not _is_enddef_called(nemo):
        errors.add(
            f"Found no call of xios_oasis_enddef in {nemo.executable.path}, and XIOS 3 would wait for it.",
            "Use XIOS 2. If NEMO's cpl_oasis3.F90 has the call, set call_oasis_enddef to true in iodef.xml.",
        )
    pool_ranks = nemo.iodef.count_pool_ranks()
    if nemo.xios_ranks < pool_ranks:
        errors.add(
            f"The pools in {nemo.iodef.path} need {pool_ranks} XIOS servers, but ocean.xios_ranks is "
            f"{nemo.xios_ranks}.",
            f"Set ocean.xios_ranks to {pool_ranks}, or ocean.xios_files to report.",
        )
    elif nemo.xios_ranks == pool_ranks + 1 and is_true(nemo.iodef.get_variable("using_server2")):
        errors.add(
            f"using_server2 in {nemo.iodef.path} needs 2 XIOS servers outside any pool, but "
            f"ocean.xios_ranks is {nemo.xios_ranks}.",
            "Raise ocean.xios_ranks, or set using_server2 to false.",
        )
