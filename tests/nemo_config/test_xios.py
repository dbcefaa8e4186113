import shutil
from contextlib import nullcontext
from datetime import timedelta
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import xarray as xr

from coupler.plugins.report import dynamics
from coupler.plugins.sources import open_sources
from nemo_config import logs
from nemo_config.xios import Iodef
from seamline.errors import SetupError
from seamline.time import Duration, Window, parse_date
from tests.nemo_config.xios_files import write_xios_files

STEP = timedelta(seconds=2700)
RECORDED = Path(__file__).with_name("recorded")


def make_period(start, length):
    start = parse_date(start, "proleptic_gregorian")
    return Window(start, Duration.parse(length).add_to(start))


@pytest.mark.parametrize(
    ("frequency", "start", "length", "is_valid"),
    [
        ("1mo", "2000-01-01", "1 year", True),
        ("1mo", "2000-02-01", "29 days", True),
        ("1mo", "2000-01-01", "30 days", False),
        ("1y", "2000-01-01", "6 months", False),
        ("5d", "2001-01-01", "1 year", True),
        ("5d", "2000-01-01", "1 year", False),
        ("1d 12h", "2000-01-01", "3 days", True),
        ("32ts", "2000-01-01", "2 days", True),
        ("5ts", "2000-01-01", "2 days", False),
    ],
)
def test_leg_must_be_a_multiple_of_each_averaging_period(tmp_path, frequency, start, length, is_valid):
    write_xios_files(tmp_path, frequency)
    with (
        nullcontext()
        if is_valid
        else pytest.raises(SetupError, match=f"^The leg .* split a mean of {frequency}")
    ):
        Iodef(tmp_path, include_user_files=True).check_averaging_periods([make_period(start, length)], STEP)
    Iodef(tmp_path, include_user_files=False).check_averaging_periods([make_period(start, length)], STEP)


@pytest.mark.parametrize(("length", "frequency"), [("1 year", "1mo"), ("2 days", "172800s")])
def test_copy_is_set_for_oasis_and_keeps_the_users_files(tmp_path, length, frequency):
    (tmp_path / "leg").mkdir()
    iodef = Iodef(write_xios_files(tmp_path, "1d"), include_user_files=True)
    iodef.write(tmp_path / "leg", False, make_period("2000-01-01", length))
    root = ElementTree.parse(tmp_path / "leg/iodef.xml")
    assert sorted((variable.get("id"), variable.text) for variable in root.iter("variable")) == [
        ("call_oasis_enddef", "false"),
        ("oasis_codes_id", "oceanx"),
        ("print_file", "true"),
        ("using_oasis", "true"),
        ("using_server", "true"),
    ]
    assert root.find(".//file[@id='file1']/field").text == " @sst * 2 "
    assert root.find(".//file[@name='report_grid_T']").get("output_freq") == frequency
    assert root.find("context/field_definition").get("src") == "./field_def.xml"
    iodef.write(tmp_path / "leg", True, None)
    assert {file.get("enabled") for file in ElementTree.parse(tmp_path / "leg/iodef.xml").iter("file")} == {
        "false"
    }


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("field_def.xml", None, "includes ./field_def.xml, which is missing"),
        ("file_def.xml", None, "Cannot read .*file_def.xml"),
        ("file_def.xml", "<!-- a\nb -->\n<file_definition>\n</file>", "not well-formed XML.*line 4"),
        (
            "file_def.xml",
            '<file_definition><file_group src="file_def.xml"/></file_definition>',
            "includes itself",
        ),
        (
            "file_def.xml",
            '<file_definition><file output_freq="1m"><field/></file></file_definition>',
            "5d or 1mo",
        ),
    ],
)
def test_invalid_xml_files_are_rejected(tmp_path, name, text, message):
    (write_xios_files(tmp_path, "1d") / name).unlink()
    if text:
        (tmp_path / name).write_text(text)
    with pytest.raises(SetupError, match=message):
        Iodef(tmp_path, include_user_files=True).check_averaging_periods(
            [make_period("2000-01-01", "1 day")], STEP
        )


@pytest.mark.parametrize(
    ("recording", "message"),
    [
        ("xios2_undefined_field.err", ": [ id = dvpn_mlt, U = field ] object was not found."),
        ("xios3_no_context.err", ": [ id = , U = context, context = ] object was not found."),
    ],
)
def test_error_of_xios_is_quoted(tmp_path, recording, message):
    (tmp_path / "xios_client_0.err").touch()  # as a successful run leaves it
    assert logs.find_fatal_error(tmp_path) is None
    shutil.copyfile(RECORDED / recording, tmp_path / "xios_server_0.err")
    assert logs.find_fatal_error(tmp_path).endswith(message)


def test_report_reads_the_file_that_xios_wrote():
    """A cut of one day's mean from NEMO 5.0 with XIOS 3."""
    (source,) = open_sources([RECORDED / "xios3_report_grid_T.nc"])
    variables = source.members[0].variables
    assert variables.keys() >= {"thetao", "so", "zos"}
    assert np.ptp(variables["thetao"].bounds, axis=1).tolist() == [86400]
    assert variables["thetao"].levels.depth.round().tolist() == [5, 15, 25]


def test_report_reads_the_transports_that_xios_wrote():
    """A cut from NEMO 5.0 with XIOS 2, which names the dimensions of each field after its grid."""
    path = RECORDED / "xios2_report_grid_V.nc"
    member, stored = open_sources([path])[0].members[0], xr.load_dataset(path, decode_times=False)
    surface = dynamics.compute_overturning(member)[0, 0]
    np.testing.assert_allclose(surface, -stored.vmo.values.sum(axis=(0, 1, 3)) / 1026e6, rtol=1e-4)
    heat = dynamics.compute_heat_transport(member)
    np.testing.assert_allclose(heat, stored.v_heattr.values.sum(axis=2) / 1e15, rtol=1e-4)


def write_copy(directory, include_user_files=True, **options):
    """Return the root of the `iodef.xml` that a two-day leg gets from the files in `directory`."""
    (directory / "leg").mkdir(exist_ok=True)
    Iodef(directory, include_user_files).write(
        directory / "leg", True, make_period("2000-01-01", "2 days"), **options
    )
    return ElementTree.parse(directory / "leg/iodef.xml").getroot()


def replace_text(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_xios3_gets_its_client_id_and_no_variable_that_it_rejects(tmp_path):
    variables = (
        '<variable id="oasis_codes_id">oceanx,oifs</variable><variable id="print_file">false</variable>'
    )
    replace_text(
        write_xios_files(tmp_path, "1d") / "iodef.xml", "</variable_group>", variables + "</variable_group>"
    )
    root = write_copy(tmp_path, xios3_client_id="not used")
    assert sorted((variable.get("id"), variable.text) for variable in root.iter("variable")) == [
        ("call_oasis_enddef", "true"),
        ("clients_code_id", "not used"),
        ("print_file", "true"),
        ("using_oasis", "true"),
        ("using_server", "true"),
    ]


def test_report_file_inherits_only_the_services_of_the_users_files(tmp_path):
    attributes = 'type="multiple_file" split_freq="1y" name_suffix="_x" writer="w" using_server2="true"'
    replace_text(write_xios_files(tmp_path, "1d") / "file_def.xml", 'type="one_file"', attributes)
    root = write_copy(tmp_path)
    assert not any(definition.attrib for definition in root.iter("file_definition"))
    assert root.find(".//file_definition/file_group").get("split_freq") == "1y"
    report = root.find(".//file_definition/file[@name='report_grid_T']")
    assert (report.get("type"), report.get("writer"), report.get("using_server2")) == (
        "one_file",
        "w",
        "true",
    )
    assert "writer" not in ElementTree.tostring(write_copy(tmp_path, include_user_files=False), "unicode")


def test_transports_are_requested_only_if_the_field_definitions_have_them(tmp_path):
    def list_report_fields():
        files = write_copy(tmp_path).findall(".//file_definition/file")
        return {file.get("name"): [field.get("field_ref") for field in file] for file in files}

    write_xios_files(tmp_path, "1d")
    assert list_report_fields() == {"report_grid_T": ["toce", "soce", "e3t", "ssh"]}
    fields = "".join(f'<field id="{name}"/>' for name in ("mldr10_1", "u_masstr", "v_masstr", "v_heattr"))
    (tmp_path / "field_def.xml").write_text(f"<field_definition>{fields}</field_definition>")
    assert list_report_fields() == {
        "report_grid_T": ["toce", "soce", "e3t", "ssh", "mldr10_1"],
        "report_grid_U": ["u_masstr"],
        "report_grid_V": ["v_masstr", "v_heattr"],
    }


def test_frequency_on_one_file_definition_applies_to_the_others(tmp_path):
    other = '<file_definition><file name="b"><field field_ref="sst"/></file></file_definition>'
    replace_text(write_xios_files(tmp_path, "1d") / "file_def.xml", 'type="one_file"', 'output_freq="3d"')
    replace_text(tmp_path / "context_nemo.xml", "</context>", other + "</context>")
    with pytest.raises(SetupError, match="split a mean of 3d"):
        Iodef(tmp_path, include_user_files=True).check_averaging_periods(
            [make_period("2000-01-01", "2 days")], STEP
        )


def test_inputs_stay_reachable_and_output_stays_in_the_leg(tmp_path):
    (directory := tmp_path / "run").mkdir()
    write_xios_files(directory, "1d")
    (directory / "xml").mkdir()
    for name in ("mask.nc", "weights.nc", "../outside.nc"):
        (directory / name).touch()
    (tmp_path / "axes.xml").write_text("<axis_definition/>")
    (directory / "xml/grids.xml").write_text(
        '<grid_definition><grid_group src="more.xml"/></grid_definition>'
    )
    (directory / "xml/more.xml").write_text(
        '<grid_group><interpolate_domain mode="read" weight_filename="weights.nc"/></grid_group>'
    )
    definitions = """<axis_definition src="../axes.xml"/><grid_definition src="xml/grids.xml"/>
        <file_definition>
          <file id="mask" mode="read"/><file name="../outside" mode="read"/><file name="../out/daily"/>
        </file_definition>"""
    replace_text(directory / "context_nemo.xml", "</context>", definitions + "</context>")

    outside = [str(directory / "../axes.xml"), str(directory / "../outside.nc")]
    expected = {"field_def.xml", "xml/grids.xml", "xml/more.xml", "weights.nc", "mask.nc", *outside}
    for include_user_files in (True, False):
        assert set(Iodef(directory, include_user_files).list_input_files()) == expected
    root = write_copy(directory)
    assert root.find(".//axis_definition").get("src") == outside[0]
    assert [file.get("name") for file in root.iter("file")][-3:-1] == [outside[1][:-3], "out_daily"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("ORCA2_1d_20010321_20010322_grid_T_2001-2001.nc", True),
        ("cpld_oce_1m_19900101_19901231_grid_T_0003.nc", True),
        ("off.nc", True),
        ("report_grid_T_1.nc", True),
        ("xios_registry.bin", True),
        ("xios_server_2.err", True),
        ("__xios_publisher::oceanx__to_remove__", True),
        ("xios_server.exe", False),
        ("data_1m_potential_temperature_grid_T.nc", False),
        ("offshore.nc", False),
    ],
)
def test_output_is_recognized_by_name(tmp_path, name, expected):
    names = 'name="@expname@_@freq@_@startdate@_@enddate@" name_suffix="_grid_T"'
    replace_text(write_xios_files(tmp_path, "1d") / "file_def.xml", 'name="own_grid_T"', names)
    assert Iodef(tmp_path, include_user_files=True).is_output(name) == expected


def test_field_references_are_resolved_in_lenient_xml(tmp_path):
    (write_xios_files(tmp_path, "1d") / "field_def.xml").write_text(
        """<field_definition><field_group grid_ref="cube_inner">
             <field id="toce" long_name="thin ice (<20cm) & open water"/><field id="soce"/>
             <field id="sst" field_ref="toce" prec="8"/>
           </field_group></field_definition>"""
    )
    grid = '<grid_definition><grid id="cube"><domain domain_ref="T"/><axis axis_ref="deptht"/></grid></grid_definition>'
    replace_text(tmp_path / "context_nemo.xml", "</context>", grid + "</context>")
    everything, report = (Iodef(tmp_path, include_user_files) for include_user_files in (True, False))
    assert [everything.is_field_written(name) for name in ("toce", "sst", "soce")] == [True, True, False]
    assert not report.is_field_written("toce")
    sizes = [
        iodef.estimate_output_bytes(make_period("2000-01-01", "2 days"), STEP, 100, 10)
        for iodef in (everything, report)
    ]
    assert sizes[0] - sizes[1] == 2 * 8 * 100 * 10
