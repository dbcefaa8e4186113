import f90nml
import pytest

from nemo_config import namelist_overrides
from nemo_config.fields import VERSIONS
from nemo_config.input_files import get_coupling_option
from nemo_config.namelists import NamelistOverride, Namelists
from seamline.errors import SetupError
from seamline.time import parse_date
from tests.nemo_config.configurations import write_namelists
from tests.shared_data import get_shared_file

CLEAN = "&namsbc\n nn_ice = 2\n ln_blk = .true.\n/\n&namrun\n cn_exp = 'a/b'\n/\n"
AS_SAVED = {
    "upper case": CLEAN.upper().replace("A/B", "a/b"),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "one line": '&namsbc nn_ice=2, ln_blk=T /\n&namrun cn_exp="a/b"/',
    "comments": "it's free text\n! &namsbc nn_ice = 0 /\n" + CLEAN.replace("2\n", "2 ! it's m/s & ${more}\n"),
    "old end mark": CLEAN.replace("\n/", "\n&end"),
    "a group twice": CLEAN + "&namsbc nn_ice = 0 /\n",
}


def write_coupled_namelists(directory, cfg):
    """Return the namelists with the coupling overrides, as written to a leg."""
    namelists = Namelists(write_namelists(directory / "user", cfg))
    namelists.write(
        directory,
        [
            *namelist_overrides.build_coupling_overrides(namelists, VERSIONS["5.0"]),
            *namelist_overrides.build_correction_overrides(1, False),
            *namelist_overrides.build_runoff_overrides(namelists, False, False),
        ],
    )
    return Namelists(directory)


@pytest.mark.parametrize("form", AS_SAVED)
def test_namelist_values_do_not_depend_on_formatting(tmp_path, form):
    namelists = write_coupled_namelists(tmp_path, AS_SAVED[form])
    assert namelists["namrun.cn_exp"] == "a/b"
    assert namelists["namrun.nn_itend"] == 5840
    assert [namelists[f"namsbc.{key}"] for key in ("nn_ice", "ln_blk", "ln_cpl", "nn_fwb")] == [
        2,
        False,
        True,
        1,
    ]
    assert namelists["ice.namsbc.nn_flxdist"] == 2
    assert (tmp_path / "user/namelist_cfg").read_bytes() == AS_SAVED[form].encode()


@pytest.mark.parametrize("name", ["nemo3.6_foci_openifs", "nemo4.2_cpl_oasis", "nemo5.0_cpl_oasis"])
def test_overrides_leave_other_values_of_real_namelists_unchanged(tmp_path, name):
    source = get_shared_file(f"config/namelist/{name}.namelist_cfg")
    namelists = Namelists(write_namelists(tmp_path / "user", source.read_text()))
    namelists.write(
        tmp_path,
        [
            NamelistOverride("namrun.nn_itend", 77, "why"),
            NamelistOverride("namrun.cn_exp", "it's", "because"),
        ],
    )
    expected = f90nml.read(source)
    expected["namrun"].update(nn_itend=77, cn_exp="it's")
    assert f90nml.read(tmp_path / "namelist_cfg").todict() == expected.todict()
    added = [line for line in (tmp_path / "namelist_cfg").read_text().splitlines() if "Seamline" in line]
    assert added == ["   nn_itend = 77  ! Seamline: why", "   cn_exp = 'it''s'  ! Seamline: because"]


@pytest.mark.parametrize("name", ["nemo3.6", "nemo4.2", "nemo5.0", "ecearth3.2"])
def test_complete_real_namelists_have_the_scalars_that_f90nml_reads(name):
    if not (directory := get_shared_file(f"config/namelist_sets/{name}")).is_dir():
        pytest.skip(f"needs ../shared/data/config/namelist_sets/{name}")
    expected = {
        f"{prefix}{group}.{key}": value.rstrip() if isinstance(value, str) else value
        for prefix, stem in (("", "namelist"), ("ice.", "namelist_ice"))
        for kind in ("ref", "cfg")
        for group, values in f90nml.read(directory / f"{stem}_{kind}").items()
        for key, value in values.items()
        if isinstance(value, int | float | str) and value != ".false"  # which f90nml reads as text
    }
    namelists = Namelists(directory)
    assert len(expected) > 500
    assert {key: namelists[key] for key in expected} == expected


def test_nemo_expects_no_field_that_is_not_exchanged(tmp_path):
    namelists = write_coupled_namelists(tmp_path, CLEAN)
    entries = [key for key in namelists.list_group_keys("namsbc_cpl") if ".sn_" in key]
    active = {key.split(".")[1] for key in entries if get_coupling_option(namelists, key) != "none"}
    assert active == {field.entry for field in VERSIONS["5.0"].fields}


@pytest.mark.parametrize(
    ("cfg", "message"),
    [
        ("&namsbc nn_ice = 2\n&namrun /", "&namsbc in .*namelist_cfg.*closing / is missing"),
        ("&namrun cn_exp = 'open\n/", "Cannot read cn_exp in &namrun"),
        ("&nammpp jpni = NPROC_X /", "namelist_cfg is a template: line 1 has NPROC_X for jpni in &nammpp"),
        ("&namrun nn_it000 = FIRST_STEP /", "template: line 1 has FIRST_STEP for nn_it000 in &namrun"),
        ("&namrun ln_rstart = FROM_RESTART /", "template: line 1 has FROM_RESTART"),
        ("&namrun\n nn_it000 = 1. /", "nn_it000 in &namrun in .*namelist_cfg, line 2: .*integer, not 1.0"),
        ("&namrun ln_rstart = 0 /", "ln_rstart in &namrun.*takes a logical"),
        ("&namrun cn_exp = 12 /", "cn_exp in &namrun.*takes quoted text"),
        ("&namrun cn_exp = 'a!b' /", "cn_exp in &namrun.*cut a line at any !"),
        (f"&namrun {' ' * 250} nn_it000 = 12 /", "&namrun.*first 256 bytes"),
        ("&namdom rn_Dt = 2700,5 /", "rn_dt in &namdom.*takes 1 value"),
        ("&namdom rn_Dt = 86400/16 /", "rn_dt in &namdom.*does not divide"),
        ("&namdom rn_Dt = NaN /", "rn_dt in &namdom.*not a finite number"),
        ("&namsbc_rnf sn_rnf%name = 'a' /", "sn_rnf%name in &namsbc_rnf.*components are clname"),
        ("&namsbc_rnf sn_rnf = 'a', 'b' /", "sn_rnf in &namsbc_rnf.*takes a number"),
        ("&namrun nn_stocklist = 999999999*1 /", "nn_stocklist in &namrun.*repeat count"),
        ("&namdom\n rn_rdt = ${nem_time_step_sec}\n/", r"template: line 2 has \$\{nem_time_step_sec\}"),
        ("&namrun cn_exp = '{{ experiment.id }}' /", "is a template"),
        ("&namrun nn_it000 = _AUTOBLOCKER_ /", "is a template"),
        ("&namrun /".encode("utf-16-le").decode(), "not plain text"),
    ],
)
def test_bad_namelist_is_rejected(tmp_path, cfg, message):
    with pytest.raises(SetupError, match=message):
        write_coupled_namelists(tmp_path, cfg)


@pytest.mark.parametrize(
    ("cfg", "key", "expected"),
    [
        ("$namdom rn_Dt = 3600. $end", "namdom.rn_dt", 3600),
        ("&namdom ln_meshmask = .false /", "namdom.ln_meshmask", False),
        (
            "&namsbc_rnf sn_rnf = 'old', 24\n sn_rnf%clname = 'new' /",
            "namsbc_rnf.sn_rnf",
            ["new", 24, "sorunoff", True, True, "yearly", "", "", ""],
        ),
        ("&namrun nn_stocklist(2:) = 2*8 /", "namrun.nn_stocklist", [None, 8, 8]),
    ],
)
def test_fortran_spellings_give_their_value(tmp_path, cfg, key, expected):
    assert Namelists(write_namelists(tmp_path, cfg))[key] == expected


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("namrun.nn_typo", 1, "no nn_typo in &namrun"),
        ("namrun.nn_it000", 1.5, "32-bit integer"),
        ("namrun.nn_it000", [1, 2], "takes 1 value"),
        ("namrun.ln_rstart", "true", "a logical"),
        ("namdom.rn_Dt", float("nan"), "not a finite number"),
        ("namrun.cn_exp", "a'\n/", "control character"),
        ("namrun.cn_exp", "a!b", "has a !"),
        ("namrun.cn_exp", "&namdom rn_Dt = 1 /", "start of a group"),
        ("namrun.cn_exp", "x" * 256, "over 256 bytes"),
        ("namsbc_rnf.sn_rnf", {"clname = 'a', cn_dir": "b"}, "not a Fortran name"),
        ("namsbc_rnf.sn_rnf", [["nested"]], "not a finite number, a logical or text"),
    ],
)
def test_invalid_change_is_rejected_before_anything_is_written(tmp_path, key, value, message):
    namelists = Namelists(write_namelists(tmp_path / "user"))
    with pytest.raises(SetupError, match=message):
        namelists.write(tmp_path, [NamelistOverride(key, value, "ocean.namelist")])
    assert not list(tmp_path.glob("namelist*"))


def test_only_changes_that_alter_a_value_are_effective(tmp_path):
    namelists = Namelists(write_namelists(tmp_path))
    overridden, last = (
        NamelistOverride("namrun.nn_itend", 5, "first"),
        NamelistOverride("namrun.nn_itend", 6, "last"),
    )
    unchanged = [
        NamelistOverride("namsbc_rnf.sn_rnf", "rivers", "same"),
        NamelistOverride("namdom.rn_Dt", 5400, "same"),
    ]
    reverted = [
        NamelistOverride("namrun.nn_it000", 2, "first"),
        NamelistOverride("namrun.nn_it000", 1, "last"),
    ]
    assert namelists.select_effective([overridden, *unchanged, *reverted, last]) == [last]


def test_errors_in_all_four_files_are_reported_together(tmp_path):
    write_namelists(tmp_path, "&namrun cn_exp = 'open")
    (tmp_path / "namelist_ice_ref").unlink()
    with pytest.raises(SetupError, match=r"(?s)2 problems.*&namrun in .*namelist_cfg.*namelist_ice_ref"):
        Namelists(tmp_path)


def test_directory_of_templates_is_rejected(tmp_path):
    (tmp_path / "namelist.nemo.ref.sh").touch()
    with pytest.raises(SetupError, match=r"^\S+ holds templates.*prepare a run directory"):
        Namelists(tmp_path)


@pytest.mark.parametrize(
    "given", ["sn_rnf = 'dai'", "sn_rnf%clname = 'dai  '", "sn_rnf = 'dai', , 'sorunoff'"]
)
def test_omitted_structure_components_keep_reference_values(tmp_path, given):
    namelists = Namelists(write_namelists(tmp_path, f"&namsbc_rnf {given} /"))
    assert namelists.get_structure("namsbc_rnf.sn_rnf", ("clname", "freqh")) == {"clname": "dai", "freqh": -1}


@pytest.mark.parametrize(("calendar", "leap"), [("proleptic_gregorian", 1), ("noleap", 0), ("360_day", 30)])
def test_time_overrides_set_date_steps_and_calendar(tmp_path, calendar, leap):
    namelists = Namelists(write_namelists(tmp_path / "user"))
    namelists.write(
        tmp_path,
        namelist_overrides.build_time_overrides(
            namelists, parse_date("0850-02-03 18:30", calendar), range(9, 25)
        ),
    )
    keys = ("nn_date0", "nn_time0", "nn_leapy", "nn_it000", "nn_itend", "nn_stock", "nn_write")
    assert [Namelists(tmp_path)[f"namrun.{key}"] for key in keys] == [8500203, 1830, leap, 9, 24, 24, 16]
