"""The namelist overrides that coupling requires. Each has a reason, which `seamline check` prints."""

from nemo_config.fields import VECTOR_ENTRIES, Version
from nemo_config.input_files import get_coupling_option, read_entry
from nemo_config.namelists import NamelistOverride, Namelists, Value
from nemo_config.restarts import RestartKind
from seamline.time import Date

_LEAP_YEARS = {"proleptic_gregorian": 1, "standard": 1, "noleap": 0, "360_day": 30}

# Each key is overridden only in the versions that have it.
_OTHER_FORCING = ("usr", "ana", "flx", "blk", "blk_core", "blk_clio", "blk_mfs", "abl", "mixcpl")
_OPTIONAL_OVERRIDES = (
    *(
        NamelistOverride(f"namsbc.ln_{name}", False, "all fluxes come from the coupler")
        for name in _OTHER_FORCING
    ),
    NamelistOverride("namsbc.nn_components", 0, "ocean and ice run as one program"),
    NamelistOverride("namsbc.ln_dm2dc", False, "the shortwave flux already has a diurnal cycle"),
    NamelistOverride("namsbc_cpl.nn_cplmodel", 1, "there is one atmosphere"),
    NamelistOverride("namsbc_cpl.ln_usecplmask", False, "the whole surface is coupled"),
    NamelistOverride("namsbc_cpl.nn_cats_cpl", 1, "ice is exchanged as one category"),
    NamelistOverride("namsbc_cpl.ln_scale_ice_flux", False, "ice fluxes are per area of ice"),
    NamelistOverride("namdom.nn_acc", 0, "tracers use the same time step as the dynamics"),
    NamelistOverride(
        "ice.namicethd.ln_it_qnsice", True, "the ice linearizes its flux with the received derivative"
    ),
    NamelistOverride("ice.namsbc.ln_cndflx", False, "the ice model computes its surface temperature"),
)
_RUNOFF_OPTION_FILES = {
    "ln_rnf_mouth": "sn_cnf",
    "ln_rnf_depth": "sn_dep_rnf",
    "ln_rnf_depth_ini": "sn_rnf",
    "ln_rnf_tem": "sn_t_rnf",
    "ln_rnf_sal": "sn_s_rnf",
}


def build_coupling_overrides(namelists: Namelists, version: Version) -> list[NamelistOverride]:
    """Take all surface fluxes from the coupler, and exchange only `version.fields`."""
    overrides = [
        NamelistOverride("namsbc.ln_cpl", True, "fluxes come through OASIS"),
        NamelistOverride(
            version.flux_distribution_key, 2, "distribute the single ice flux over the thickness categories"
        ),
        *(override for override in _OPTIONAL_OVERRIDES if override.key in namelists),
        *_build_field_overrides(namelists, version),
    ]
    if namelists.get("namsbc.nn_ice_embd") == 0:
        overrides.append(NamelistOverride("namsbc.nn_ice_embd", 1, "LIM3 exchanges mass with the ocean"))
    return overrides


def get_coupling_keys(version: Version) -> set[str]:
    """Return the keys that `build_coupling_overrides` sets regardless of the user's values."""
    return {
        "namsbc.ln_cpl",
        version.flux_distribution_key,
        *(override.key for override in _OPTIONAL_OVERRIDES),
    }


def build_correction_overrides(freshwater_budget: int, restoring: bool) -> list[NamelistOverride]:
    """Select the sources of water and heat that NEMO adds to the coupler's fluxes."""
    restoring_reason = (
        "ocean.restoring in run.yaml"
        if restoring
        else "surface restoring would counteract the coupled fluxes"
    )
    return [
        NamelistOverride("namsbc.nn_fwb", freshwater_budget, "ocean.freshwater_budget in run.yaml"),
        NamelistOverride("namsbc.ln_ssr", restoring, restoring_reason),
    ]


def build_runoff_overrides(
    namelists: Namelists, is_routed: bool, has_climatology: bool
) -> list[NamelistOverride]:
    """Select the source of runoff. With routed runoff, disable each option whose file is missing."""
    if not is_routed:
        reason = "runoff comes from sn_rnf's file" if has_climatology else "NO RUNOFF"
        return [NamelistOverride("namsbc.ln_rnf", has_climatology, reason)]
    overrides = [NamelistOverride("namsbc.ln_rnf", True, "the coupler sends runoff")]
    if namelists.get("namsbc_rnf.ln_rnf_icb"):
        overrides.append(NamelistOverride("namsbc_rnf.ln_rnf_icb", False, "the coupler sends calving"))
    for switch, entry in _RUNOFF_OPTION_FILES.items():
        key = f"namsbc_rnf.{switch}"
        if namelists.get(key) and not read_entry(namelists, f"namsbc_rnf.{entry}")[0].find_files():
            overrides.append(NamelistOverride(key, False, f"{entry}'s file is missing"))
    return overrides


def _build_field_overrides(namelists: Namelists, version: Version) -> list[NamelistOverride]:
    overrides = {}
    for field in version.fields:
        vector = ["spherical", "eastward-northward", "T"] if field.entry in VECTOR_ENTRIES else ["", "", ""]
        key = f"namsbc_cpl.{field.entry}"
        overrides[key] = NamelistOverride(key, [field.option, "no", *vector], "as the coupler exchanges it")
    for key in namelists.list_group_keys("namsbc_cpl"):
        if ".sn_" in key and key not in overrides and get_coupling_option(namelists, key) != "none":
            overrides[key] = NamelistOverride(
                key, "none", "not exchanged; NEMO does not detect a missing field"
            )
    return list(overrides.values())


def build_time_overrides(namelists: Namelists, start: Date, steps: range) -> list[NamelistOverride]:
    """Run `steps` from the date `start`, and write restarts at the last step."""
    overrides = [
        NamelistOverride("namrun.nn_it000", steps[0], "the leg's first step"),
        NamelistOverride("namrun.nn_itend", steps[-1], "the leg's last step"),
        NamelistOverride(
            "namrun.nn_date0", start.year * 10000 + start.month * 100 + start.day, "the leg's start"
        ),
        NamelistOverride("namrun.nn_leapy", _LEAP_YEARS[start.calendar], "the run's calendar"),
        NamelistOverride("namrun.nn_stock", steps[-1], "one restart, at the leg's end"),
    ]
    if "namrun.ln_rst_list" in namelists:
        overrides.append(NamelistOverride("namrun.ln_rst_list", False, "one restart, at the leg's end"))
    if "namrun.nn_time0" in namelists:
        overrides.append(
            NamelistOverride("namrun.nn_time0", start.hour * 100 + start.minute, "the leg's start")
        )
    steps_per_mean = namelists["namrun.nn_write"]
    if steps_per_mean == 0 or len(steps) % steps_per_mean:
        overrides.append(NamelistOverride("namrun.nn_write", len(steps), "a mean cannot span two legs"))
    return overrides


def build_restart_overrides(
    namelists: Namelists, restarts: list[RestartKind], continued: bool
) -> list[NamelistOverride]:
    """Read and write restarts under fixed names. `continued` is False in a run's first leg."""
    overrides = []
    for restart in restarts:
        for direction in ("in", "out"):
            overrides.append(
                NamelistOverride(
                    f"{restart.key}_{direction}", restart.name, "the name in a restart directory"
                )
            )
            if f"{restart.key}_{direction}dir" in namelists:
                overrides.append(
                    NamelistOverride(f"{restart.key}_{direction}dir", ".", "the leg's work directory")
                )
    if "namrun.ln_xios_read" in namelists:
        overrides.append(NamelistOverride("namrun.ln_xios_read", False, "NEMO itself reads its restarts"))
        overrides.append(NamelistOverride("namrun.nn_wxios", 0, "NEMO itself writes its restarts"))
    overrides.append(NamelistOverride("namrun.nn_rstctl", 0, "the date and the step are the leg's"))
    if not continued:
        return overrides
    exact_restart: dict[str, Value] = {"namrun.ln_1st_euler": False, "namrun.nn_euler": 1}
    first_leg_output: dict[str, Value] = {
        "namrun.nn_istate": 0,
        "namdom.ln_meshmask": False,
        "namdom.nn_msh": 0,
    }
    return [
        *overrides,
        NamelistOverride("namrun.ln_rstart", True, "continue the previous leg"),
        *(
            NamelistOverride(key, value, "continue exactly")
            for key, value in exact_restart.items()
            if key in namelists
        ),
        *(
            NamelistOverride(key, value, "the first leg wrote it")
            for key, value in first_leg_output.items()
            if key in namelists
        ),
    ]


def build_initialization_overrides(
    version: Version, seconds: int, first_step: int = 1
) -> list[NamelistOverride]:
    """Run one step of `seconds` that leaves the surface unchanged. Apply these after the first leg's overrides."""
    reason = "one short step to obtain the initial surface state"
    values: dict[str, Value] = {
        version.time_step_key: float(seconds),
        version.flux_distribution_key: 0,
        "namsbc.nn_fsbc": 1,
        "namrun.nn_itend": first_step,
        "namrun.nn_stock": -1,
        "namrun.nn_write": -1,
    }
    return [NamelistOverride(key, value, reason) for key, value in values.items()]
