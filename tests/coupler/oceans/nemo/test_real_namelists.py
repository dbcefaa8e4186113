"""Other groups' namelists, in several formattings, give each version's coupled configuration."""

import re

import f90nml
import pytest
import xarray as xr

from coupler.oceans.nemo.configuration import Configuration
from coupler.oceans.nemo.settings import NemoSettings
from tests.nemo_config.configurations import write_namelists
from tests.shared_data import get_shared_file

# What each version's sbccpl.F90 must be told for our fields, besides the entries that all share.
CASES = {
    "3.6": ("nemo3.6_foci_openifs", 1800, "conservative", "weighted oce and ice"),
    "4.2": ("nemo4.2_cpl_oasis", 5400, "oce and ice", "weighted oce and ice"),
    "5.0": ("nemo5.0_cpl_oasis", 5400, "oce and ice", "oce and ice"),
}
SHARED = {"sn_snd_temp": "oce and ice", "sn_snd_alb": "weighted ice", "sn_snd_thick": "ice and snow"}
SHARED |= {"sn_rcv_tau": "oce and ice", "sn_rcv_emp": "conservative"}
SHARED |= {"sn_rcv_taumod": "coupled", "sn_rcv_dqnsdt": "coupled"}
FORMS = {
    "as published": lambda text: text,
    "upper case": lambda text: re.sub(
        r"""'.*?'|".*?"|(\w+)""", lambda m: m[0].upper() if m[1] else m[0], text
    ),
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    # Not after a comma, where gfortran reads a comment as a null value.
    "comments": lambda text: re.sub(r"(?m)([^,\s]) *$", r"\1 ! it's 1/2 & more", text),
    "T and F": lambda text: re.sub(r"\.(t|f)(rue|alse)\.", lambda m: m[1].upper(), text, flags=re.IGNORECASE),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("version", CASES)
def test_real_namelists_get_the_coupling_options_of_their_version(tmp_path, version, form):
    name, step, heat, currents = CASES[version]
    text = get_shared_file(f"config/namelist/{name}.namelist_cfg").read_text()
    directory = write_namelists(tmp_path / "user", FORMS[form](text), version)
    xr.Dataset().to_netcdf(directory / "rivers.nc")
    nemo = Configuration(NemoSettings(folder=directory))
    assert (nemo.version.name, nemo.step.total_seconds()) == (version, step)

    nemo.namelists.write(tmp_path, nemo.run_overrides)
    merged = f90nml.read(tmp_path / "namelist_ref")
    for group in ("namsbc", "namsbc_cpl"):
        written = re.search(rf"(?ims)^&{group}\b.*?^\s*/", (tmp_path / "namelist_cfg").read_text())
        merged[group].update(f90nml.reads(written[0])[group])
    entries = {key: value for key, value in merged["namsbc_cpl"].items() if key.startswith("sn_")}
    options = {key: value[0] if isinstance(value, list) else value for key, value in entries.items()}
    expected = SHARED | {"sn_rcv_qsr": heat, "sn_rcv_qns": heat, "sn_snd_crt": currents}
    assert {key: option for key, option in options.items() if option != "none"} == expected
    assert (
        entries["sn_rcv_tau"][1:]
        == entries["sn_snd_crt"][1:]
        == ["no", "spherical", "eastward-northward", "T"]
    )
    switches = merged["namsbc"]
    assert [switches[key] for key in ("ln_cpl", "ln_ssr", "ln_rnf", "nn_fwb")] == [True, False, True, 1]
    if version == "3.6":
        assert [switches[key] for key in ("ln_blk_core", "nn_limflx", "nn_ice_embd")] == [False, 2, 1]
