"""Namelists have the values that gfortran reads, by the method of each version of NEMO."""

import random
import shutil
import subprocess
from pathlib import Path

import pytest

from nemo_config.namelists import FILES, NamelistOverride, Namelists
from seamline.errors import SetupError
from tests.nemo_config.namelist_cases import COMPONENTS, ELEMENT_TYPES, REFERENCE, generate_namelist

pytestmark = [
    pytest.mark.skipif(not shutil.which("gfortran"), reason="needs gfortran"),
    pytest.mark.xdist_group("namelist_reader"),
    pytest.mark.parametrize("version", [3, 4, 5]),
]
CASE_COUNT = 300
OVERRIDE_VALUES = {
    int: [0, -5, 2**31 - 1],
    float: [2700, 1e-30, -0.1, 1e22],
    bool: [True, False],
    str: ["", "it's", '"/", x = 1 /', "&end", " é $HOME"],
}


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    executable = tmp_path_factory.mktemp("reader") / "reader"
    source = Path(__file__).with_name("namelist_reader.f90")
    subprocess.run(["gfortran", source, "-o", executable], check=True)
    return executable


def write_case(directory, text, version):
    """Before version 4, `rn_Dt` is given in a way that does not mark the file as one for load_nml."""
    directory.mkdir()
    reference = REFERENCE.replace("rn_Dt =", "rn_Dt ! of NEMO 3\n =") if version == 3 else REFERENCE
    for name, content in zip(FILES, (reference, text, "&nampar /", ""), strict=True):
        (directory / name).write_text(content, newline="")
    return directory


def read_with_gfortran(reader, directories, version):
    """Return the values in each directory, or None where the read fails."""
    listing = "".join(f"{version} {directory}\n" for directory in directories)
    output = subprocess.run([reader], input=listing, capture_output=True, check=True, errors="replace").stdout
    converters = {int: int, float: float, bool: "T".__eq__, str: str.rstrip}
    results = []
    for line in output.split("\n")[:-1]:
        fields = iter(line.split("|"))
        iostat = int(next(fields))
        values = {
            key: [converters[kind](next(fields)) for kind in kinds] for key, kinds in ELEMENT_TYPES.items()
        }
        results.append(None if iostat else values)
    return results


def get_values(namelists):
    return {
        key: namelists[key] if len(kinds) > 1 else [namelists[key]] for key, kinds in ELEMENT_TYPES.items()
    }


def generate_change(rng):
    key, types = rng.choice(list(ELEMENT_TYPES.items()))
    values = [rng.choice(OVERRIDE_VALUES[kind]) for kind in types]
    if len(types) == 1:
        return NamelistOverride(key.upper(), values[0], "it's\n/ &namrun")
    if key.endswith("sn_tem") and rng.random() < 0.5:
        return NamelistOverride(
            key, dict(rng.sample(list(zip(COMPONENTS, values, strict=True)), 2)), "components"
        )
    if key.endswith("sn_tem") and rng.random() < 0.5:
        values[0] = "x" * 230  # the values no longer fit one line
    values = [rng.choice([value, value, None]) for value in values]
    return NamelistOverride(key, values[: rng.randint(1, len(values))], "elements")


def test_valid_input_has_the_values_that_gfortran_reads(reader, tmp_path, version):
    rng = random.Random(version)
    texts = [generate_namelist(rng, fault_rate=0) for _ in range(CASE_COUNT)]
    directories = [write_case(tmp_path / str(index), text, version) for index, text in enumerate(texts)]
    results = read_with_gfortran(reader, directories, version)
    for text, directory, expected in zip(texts, directories, results, strict=True):
        assert get_values(Namelists(directory)) == expected, text


def test_faulty_input_is_rejected_or_has_the_values_that_gfortran_reads(reader, tmp_path, version):
    rng = random.Random(version)
    texts = [generate_namelist(rng, fault_rate=0.08) for _ in range(2 * CASE_COUNT)]
    directories = [write_case(tmp_path / str(index), text, version) for index, text in enumerate(texts)]
    results = read_with_gfortran(reader, directories, version)
    messages = []
    for text, directory, expected in zip(texts, directories, results, strict=True):
        try:
            namelists = Namelists(directory)
        except SetupError as error:
            messages.append(str(error))
            continue
        # Array bounds are in NEMO's source alone, so an overflow shows only as a longer list.
        if all(len(values) <= len(ELEMENT_TYPES[key]) for key, values in get_values(namelists).items()):
            assert namelists.list_cfg_only_keys() or get_values(namelists) == expected, text
    assert len(texts) / 5 < len(messages) < len(texts) * 4 / 5
    assert all("namelist_cfg" in message and "line " in message for message in messages)


def test_gfortran_reads_the_changes_from_the_written_copy(reader, tmp_path, version):
    rng = random.Random(version)
    expected = {}
    for index in range(CASE_COUNT // 2):
        text = generate_namelist(rng, fault_rate=0) if index % 10 else "&namother /"
        text = rng.choice([text, "\ufeff" + text.replace("\n", "\r\n")])
        namelists = Namelists(directory := write_case(tmp_path / str(index), text, version))
        overrides = [generate_change(rng) for _ in range(6)]
        namelists.write(directory, overrides)
        expected[directory] = get_values(namelists.apply_overrides(overrides))
    for directory, actual in zip(expected, read_with_gfortran(reader, expected, version), strict=True):
        text = (directory / "namelist_cfg").read_text()
        assert actual == expected[directory] == get_values(Namelists(directory)), text
