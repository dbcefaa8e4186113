"""How the builds of NEMO and XIOS determine a leg's `iodef.xml`, and which combinations are refused."""

import shutil
import subprocess
from xml.etree import ElementTree

import pytest

from coupler.oceans.nemo.xios_setup import check_xios, write_iodef
from nemo_config.executable import Executable
from seamline.error_collector import ErrorCollector
from seamline.errors import SetupError
from tests.coupler.oceans.nemo.directories import COUPLED, DAY, make_nemo_directory, write_program
from tests.nemo_config.configurations import write_global_configuration
from tests.nemo_config.xios_files import write_xios_files

XIOS_TEXT = {2: "iodef.xml oasis_codes_id", 3: "iodef.xml clients_code_id"}
POOL = """<pool_definition><pool name="Opool" nprocs="12">
    <service name="twriter" nprocs="1" type="writer"/></pool></pool_definition>"""
# Like libxios.a, this defines xios_oasis_enddef whether or not NEMO calls it.
FORTRAN_SOURCE = """
module idata
contains
  subroutine xios_oasis_enddef
    print *, 1
  end subroutine
end module
module cpl_oasis3
  use idata
contains
  subroutine cpl_define
    {statement}
  end subroutine
end module
program nemo
  use cpl_oasis3
  call cpl_define
end program
"""


def configure(directory, client_version, server_version=None, definitions="", **settings):
    """Return the configuration of stubs that hold the text constants of these versions of XIOS."""
    iodef = write_xios_files(write_global_configuration(directory), "1d") / "iodef.xml"
    iodef.write_text(iodef.read_text().replace("</context>", definitions + "</context>"))
    write_program(directory / "xios_server.exe", f"\x7fELF {XIOS_TEXT[server_version or client_version]}")
    return make_nemo_directory(directory, f"{COUPLED} {XIOS_TEXT[client_version]}", **settings).configuration


def define_variable(name, value):
    return f'<variable_definition><variable id="{name}">{value}</variable></variable_definition>'


def write_variables(configuration, directory):
    write_iodef(configuration, directory, DAY)
    return {item.get("id"): item.text for item in ElementTree.parse(directory / "iodef.xml").iter("variable")}


def run_checks(configuration):
    check_xios(configuration, [DAY], errors := ErrorCollector())
    errors.raise_if_any()


@pytest.mark.parametrize(
    ("xios_version", "nemo_version", "definitions", "expected"),
    [
        (2, "5.0", define_variable("call_oasis_enddef", "false"), ("true", "oceanx", None)),
        (2, "4.2", "", ("false", "oceanx", None)),
        (2, "4.2", define_variable("call_oasis_enddef", " .TRUE. "), ("true", "oceanx", None)),
        (3, "5.0", define_variable("oasis_codes_id", "oceanx"), ("true", None, "oceanx")),
        (3, "5.0", define_variable("clients_code_id", "not used"), ("true", None, "not used")),
        (3, "4.2", define_variable("call_oasis_enddef", "true"), ("true", None, "not used")),
        (3, "4.2", define_variable("clients_code_id", "oifs, oceanx"), ("false", None, "oceanx")),
    ],
)
def test_variables_follow_the_builds(tmp_path, xios_version, nemo_version, definitions, expected):
    configuration = configure(tmp_path / "nemo", xios_version, definitions=definitions, version=nemo_version)
    variables = write_variables(configuration, tmp_path)
    assert tuple(map(variables.get, ("call_oasis_enddef", "oasis_codes_id", "clients_code_id"))) == expected


@pytest.mark.skipif(not shutil.which("gfortran"), reason="needs gfortran")
@pytest.mark.parametrize(
    ("statement", "expected"), [("call xios_oasis_enddef", "true"), ("continue", "false")]
)
def test_enddef_call_is_found_in_a_statically_linked_executable(tmp_path, statement, expected):
    (tmp_path / "nemo.f90").write_text(FORTRAN_SOURCE.format(statement=statement))
    subprocess.run(["gfortran", "nemo.f90", "-o", "nemo.exe"], cwd=tmp_path, check=True)
    assert Executable(tmp_path / "nemo.exe").contains_string("xios_oasis_enddef")
    configuration = configure(
        tmp_path / "nemo", 2, version="4.2", executable=tmp_path / "nemo.exe", xios_ranks=1
    )
    assert write_variables(configuration, tmp_path)["call_oasis_enddef"] == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"server_version": 2}, "linked to XIOS 3, but .* is XIOS 2"),
        ({"version": "4.2"}, "no call of xios_oasis_enddef"),
        ({"definitions": POOL}, "need 12 XIOS servers, but ocean.xios_ranks is 1"),
        ({"definitions": POOL.replace("12", "NPROCS")}, "Cannot read nprocs='NPROCS'"),
        ({"definitions": define_variable("using_server2", "true")}, "needs 2 XIOS servers"),
    ],
)
def test_setup_that_would_hang_or_abort_is_rejected(tmp_path, options, message):
    with pytest.raises(SetupError, match=message):
        run_checks(configure(tmp_path / "nemo", 3, **options))


@pytest.mark.parametrize("settings", [{"xios_ranks": 12}, {"xios_files": "report"}])
def test_pools_pass_with_enough_servers_and_iodef_path_is_rejected(tmp_path, monkeypatch, settings):
    configuration = configure(tmp_path / "nemo", 3, definitions=POOL, **settings)
    run_checks(configuration)
    monkeypatch.setenv("XIOS_IODEF_PATH", "elsewhere")
    with pytest.raises(SetupError, match="XIOS_IODEF_PATH=elsewhere"):
        run_checks(configuration)
