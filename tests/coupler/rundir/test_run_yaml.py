"""Parsing and writing `run.yaml`."""

import pytest

from coupler.rundir.directory import RunDirectory
from coupler.rundir.run_yaml import read_example, read_settings, write_run_yaml
from seamline.errors import SetupError
from seamline.time import format_date

CLEAN = """\
start: 2001-01-31
length: 3 months
leg_length: 1 month
atmosphere:
  model: demo
ocean:
  model: mixed_layer
coupling:
  order: sequential
output:
  frequencies: [daily]
"""


def parse_settings(tmp_path, content, *overrides):
    (tmp_path / "run.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_settings(RunDirectory(tmp_path), overrides)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.upper(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("2001-01-31", "20010131"),
        CLEAN.replace("2001-01-31", "2001-01-31T00:00:00"),
        CLEAN.replace("[daily]", "daily"),
        "---\n" + CLEAN + "fluxes:\ncalendar: Standard\n",
    ],
)
def test_encodings_and_spellings_give_the_same_settings(tmp_path, content):
    clean, variant = parse_settings(tmp_path, CLEAN), parse_settings(tmp_path, content)
    assert (variant.get_result_affecting_settings(), variant.period, variant.output) == (
        clean.get_result_affecting_settings(),
        clean.period,
        clean.output,
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "leg_lenght: 1 day", "unknown key 'leg_lenght'. Did you mean 'leg_length'"),
        (CLEAN.replace("order", "ordre"), "coupling: unknown key 'ordre'. Did you mean 'order'"),
        (
            CLEAN.replace("mixed_layer", "mixed_layer\n  heat_transprt: 1"),
            "ocean: unknown key .* 'heat_transport'",
        ),
        (CLEAN + "length: 1 day", 'line 12: found duplicate key "length"'),
        (CLEAN + "Length: 1 day", "'length' is given twice"),
        (CLEAN.replace("mixed_layer", "mom6"), "ocean.model='mom6' is not installed"),
        (CLEAN.replace("2001-01-31", "2001-02-30"), "start: .* has no 2001-02-30"),
        (CLEAN.replace("2001-01-31", "01/02/2001"), "year first"),
        (CLEAN.replace("3 months", "90"), "length: .* a number and a unit"),
        (CLEAN.replace("3 months", "99999999 years"), "limit"),
        (CLEAN.replace("1 month", "1 s"), "limit"),
        (CLEAN.replace("  model", "\tmodel"), "line 5"),
        ("", "no settings"),
        (b"\x89HDF\r\n\x1a\n\xff\xfe", "must be YAML"),
        ("#" * 200_000, "larger than"),
        ("a: " + "[" * 5000, "depth"),
        ("a0: &a0 [1]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(12)), "aliases"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 60 else "",
)
def test_bad_files_are_refused_by_name(tmp_path, content, message):
    with pytest.raises(SetupError, match=message) as caught:
        parse_settings(tmp_path, content)
    assert "run.yaml" in caught.value.cause


def test_a_date_is_read_in_the_runs_own_calendar(tmp_path):
    assert parse_settings(tmp_path, CLEAN, "start=2001-02-30", "calendar=360_day").period.start.day == 30


def test_legs_keep_to_the_start_day_and_resume_between_their_ends(tmp_path):
    settings = parse_settings(tmp_path, CLEAN)
    start = settings.period.start
    assert [
        format_date(leg.end) for leg in settings.list_members()[0].list_legs(settings.leg_length, start)
    ] == [
        "2001-02-28",
        "2001-03-31",
        "2001-04-30",
    ]
    assert [
        format_date(leg.end)
        for leg in settings.list_members()[0].list_legs(settings.leg_length, start.replace(month=3, day=5))
    ] == [
        "2001-03-31",
        "2001-04-30",
    ]


def test_init_writes_overrides_in_keeps_comments_and_never_overwrites(tmp_path):
    run_directory = RunDirectory(tmp_path / "a b")
    write_run_yaml(run_directory, read_example("demo"), ["length=10 days", "health.retries=0"])
    written = run_directory.run_yaml.read_text()
    assert "# a small network" in written
    assert (str(read_settings(run_directory).length), read_settings(run_directory).health.retries) == (
        "10 days",
        0,
    )
    with pytest.raises(SetupError, match="exists"):
        write_run_yaml(run_directory, read_example("demo"))
    assert run_directory.run_yaml.read_text() == written


@pytest.mark.parametrize(
    "text", ["01234", "4.10", "0022", "true", "TRUE", "1e3", "0x1F", "1_000", "+5", ".inf"]
)
def test_text_settings_keep_their_spelling(tmp_path, text):
    batch = f"batch:\n  account: {text}\n  worker:\n    modules: [{text}]\n    environment: {{A: {text}}}\n"
    overrides = [
        f"batch.ocean.environment.B={text}",
        f"health.notify=[echo, {text}]",
        f"batch.templates={text}",
    ]
    copy = RunDirectory(tmp_path / "copy")
    write_run_yaml(copy, (CLEAN + batch).encode(), overrides)
    for settings in (parse_settings(tmp_path, CLEAN + batch, *overrides), read_settings(copy)):
        batch = settings.batch
        assert [
            batch.account,
            *batch.worker.modules,
            batch.worker.environment["A"],
            batch.ocean.environment["B"],
            settings.health.notify[1],
            batch.templates.name,
        ] == [text] * 6


def test_a_site_profile_keeps_the_spelling_of_text(tmp_path):
    (tmp_path / "site.yaml").write_text("batch: {account: 01234, legs_per_job: 010}")
    batch = parse_settings(tmp_path, CLEAN, "batch.profile=site.yaml").batch
    assert (batch.account, batch.legs_per_job) == ("01234", 10)


def test_other_settings_keep_their_yaml_type(tmp_path):
    settings = parse_settings(
        tmp_path, CLEAN, "atmosphere.scale=4.10", "atmosphere.flags=[true, 02]", "members=02"
    )
    assert (settings.atmosphere.model_extra, settings.members) == ({"scale": 4.1, "flags": [True, 2]}, 2)
