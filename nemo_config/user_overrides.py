"""`ocean.namelist` in `run.yaml`: namelist values that hold for one run."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from nemo_config.namelist_variables import get_base_key
from nemo_config.namelists import NamelistOverride, Namelists
from seamline.error_collector import ErrorCollector
from seamline.errors import SetupError
from seamline.settings import suggest_name

_RUN_YAML_KEYS = {
    "namrun.nn_it000": "start",
    "namrun.nn_date0": "start",
    "namrun.nn_time0": "start",
    "namrun.nn_rstctl": "start",
    "namrun.nn_itend": "length",
    "namrun.nn_leapy": "calendar",
    "namrun.nn_stock": "leg_length",
    "namrun.nn_stocklist": "leg_length",
    "namrun.ln_rst_list": "leg_length",
    "namsbc.nn_fwb": "ocean.freshwater_budget",
    "namsbc.ln_ssr": "ocean.restoring",
    "namsbc.ln_rnf": "ocean.rivers",
}
_RESTART_KEYS = re.compile(r".*\.(cn_(oce|ice|icb)rst_out(dir)?|ln_xios_read|nn_wxios)")
_LOGICALS = {"t": True, "true": True, "f": False, "false": False}
_REAL = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([ed][+-]?\d+)?", re.IGNORECASE)


def build_user_overrides(
    namelists: Namelists, groups: Mapping[str, Mapping[str, Any]], coupling_keys: Collection[str]
) -> list[NamelistOverride]:
    """Validate `ocean.namelist` against `namelists`, and report all of its errors at once.

    Args:
        groups: Values by lower-case group and name. A name may have a subscript or a component.
        coupling_keys: The keys whose values the coupling dictates.
    """
    overrides, errors = [], ErrorCollector()
    for group, assignments in groups.items():
        for target, value in assignments.items():
            with errors.collect_errors():
                name = get_base_key(target)
                key = _find_key(namelists, group, name)
                _require_uncontrolled(key, f"ocean.namelist.{group}.{name}", coupling_keys)
                key += target.removeprefix(name)
                override = NamelistOverride(
                    key, _convert_value(namelists, key, value), "ocean.namelist in run.yaml"
                )
                namelists.apply_overrides([override])  # raises for a value of the wrong type or length
                overrides.append(override)
    errors.raise_if_any()
    return overrides


def _find_key(namelists: Namelists, group: str, name: str) -> str:
    """Search the ocean's and the ice's namelists. Both have a `namsbc`, with no name in common."""
    keys_by_group: dict[str, dict[str, str]] = {}
    for key, _ in namelists.items():
        *_, each_group, each_name = (base_key := get_base_key(key)).split(".")
        keys_by_group.setdefault(each_group, {})[each_name] = base_key
    if name in keys_by_group.get(group, {}):
        return keys_by_group[group][name]
    if other_groups := [each for each, keys in keys_by_group.items() if name in keys]:
        suggestion = f"{name} is in &{', &'.join(other_groups)}."
    elif group in keys_by_group:
        suggestion = suggest_name(name, list(keys_by_group[group]))
    else:
        suggestion = suggest_name(group, list(keys_by_group))
    missing = f"{name} in &{group}" if group in keys_by_group else f"group &{group}"
    raise SetupError(
        f"ocean.namelist.{group}.{name}: the namelists in {namelists.directory} have no {missing}.",
        suggestion,
    )


def _require_uncontrolled(key: str, setting: str, coupling_keys: Collection[str]) -> None:
    if key in _RUN_YAML_KEYS:
        raise SetupError(
            f"{setting} is set by Seamline.", f"Remove it, and set {_RUN_YAML_KEYS[key]} in run.yaml."
        )
    if key in coupling_keys or key.startswith("namsbc_cpl.sn_") or _RESTART_KEYS.fullmatch(key):
        raise SetupError(
            f"{setting} is set by Seamline: the coupling and its restarts work with one value only.",
            "Remove it.",
        )


def _convert_value(namelists: Namelists, key: str, value: Any) -> Any:
    """Read Fortran's spellings that YAML takes for strings (`.true.`, `1.d-3`), unless `key` holds a string."""
    current = namelists.get(key)
    if isinstance(value, list) and isinstance(current, list):
        return [
            _convert_scalar(item, current[min(index, len(current) - 1)]) for index, item in enumerate(value)
        ]
    return _convert_scalar(value, current)


def _convert_scalar(value: Any, current: Any) -> Any:
    if not isinstance(value, str):
        return value
    if isinstance(current, bool):
        return _LOGICALS.get(value.lower().strip("."), value)
    if isinstance(current, int | float) and _REAL.fullmatch(value):
        return int(value) if value.lstrip("+-").isdecimal() else float(value.lower().replace("d", "e"))
    return value
