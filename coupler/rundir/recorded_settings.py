"""The settings that a restart records, and how a resumed run or a branch inherits them.

A manifest holds `science`, the resolved settings that cannot change within a run, and `settings`, which
`build_settings_record` makes. Restarts of release 0.1.0 have no `settings`.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from coupler.config.ocean_settings import OceanSettings
from coupler.config.settings import RunSettings

Manifest = Mapping[str, Any]


@dataclass(frozen=True)
class ImpliedSetting:
    """The behaviour of the releases before `key` was added, or before an adapter changed its default."""

    key: str
    value: Any
    model: str | None = None  # limits an `ocean.` or `atmosphere.` key to this model


IMPLIED_SETTINGS: tuple[ImpliedSetting, ...] = (
    ImpliedSetting("atmosphere.implementation", "fme", "ace"),
    ImpliedSetting("atmosphere.implementation", "fme", "demo"),
    ImpliedSetting("fluxes.conserve", False),
    ImpliedSetting("fluxes.coastal_ice_thickness", 0.0),
    ImpliedSetting("ocean.freshwater_budget", 1, "nemo"),
    ImpliedSetting("ocean.rivers", "climatology", "nemo"),
    ImpliedSetting("ocean.rivers", "none"),
    ImpliedSetting("ocean.ice_transport", False, "mixed_layer"),
)
"""Append only: a restart records the table's length, and is subject to all later entries.

Add an entry for each new result-affecting key, and for each changed default of an atmosphere adapter, whose
keys are recorded only where the user set them.
"""


class KeyPath(tuple[str, ...]):
    """Nested keys that keep their spelling and compare case-insensitively."""

    @classmethod
    def parse(cls, dotted_key: str) -> Self:
        return cls(dotted_key.strip().split("."))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, tuple) and len(self) == len(other) and self.starts_with(other)

    def __hash__(self) -> int:
        return hash(str(self).lower())

    def __str__(self) -> str:
        return ".".join(self)

    def starts_with(self, prefix: tuple[str, ...]) -> bool:
        return [key.lower() for key in self[: len(prefix)]] == [key.lower() for key in prefix]


FlatSettings = dict[KeyPath, Any]


def flatten_settings(values: Mapping[str, Any], prefix: tuple[str, ...] = ()) -> FlatSettings:
    """Map each leaf's path to its value. Lists and empty mappings are leaves."""
    flat: FlatSettings = {}
    for key, value in values.items():
        path = KeyPath((*prefix, key))
        flat |= flatten_settings(value, path) if value and isinstance(value, dict) else {path: value}
    return flat


def _flatten_result_settings(result_settings: Mapping[str, Any]) -> FlatSettings:
    """Flatten a manifest's `science`. Its keys are dotted, except for the mapping under `atmosphere`."""
    dotted = {KeyPath.parse(key): value for key, value in result_settings.items() if key != "atmosphere"}
    return dotted | flatten_settings(result_settings.get("atmosphere", {}), ("atmosphere",))


def _is_ocean_key(path: KeyPath, keys: Iterable[str]) -> bool:
    return any(path.starts_with(("ocean", key)) for key in keys)


def _is_recorded(path: KeyPath, ocean: OceanSettings, is_hindcast: bool) -> bool:
    sections = ["start", "calendar", "atmosphere", "ocean", "coupling", "fluxes", "perturbations"]
    sections += ["hindcast", "members"] if is_hindcast else []
    return path[0].lower() in sections and not _is_ocean_key(path, ocean.launch_only_keys)


def _dump_entries(values: FlatSettings) -> list[Any]:
    return [[list(path), value] for path, value in values.items()]


def _load_entries(manifest: Manifest, name: str) -> FlatSettings:
    return {KeyPath(path): value for path, value in manifest.get("settings", {}).get(name, [])}


def build_settings_record(
    stated: Mapping[str, Any], effective: Mapping[str, Any], ocean: OceanSettings
) -> dict[str, Any]:
    """Build a manifest's `settings`.

    Args:
        stated: The contents of `run.yaml`. A later edit is detected by comparison with them.
        effective: The same after inheritance and `--set`. Relative paths stay relative, so a run can be moved.
        ocean: Declares which keys of the `ocean` section are recorded.
    """
    starts = {p: v for p, v in flatten_settings(effective).items() if p.starts_with(("hindcast", "starts"))}
    return {
        **({"starts": _dump_entries(starts)} if starts else {}),
        "revision": len(IMPLIED_SETTINGS),
        "run_yaml": _dump_entries(
            {p: v for p, v in flatten_settings(stated).items() if _is_recorded(p, ocean, bool(starts))}
        ),
        "ocean": _dump_entries(
            {
                p: v
                for p, v in flatten_settings(effective).items()
                if _is_ocean_key(p, ocean.configuration_keys)
            }
        ),
    }


def _get_fixed_settings(manifest: Manifest) -> FlatSettings:
    """Return the manifest's `science`, completed from `IMPLIED_SETTINGS`. A new run's manifest is empty."""
    if not manifest:
        return {}
    fixed = _flatten_result_settings(manifest.get("science", {}))
    for implied in IMPLIED_SETTINGS[manifest.get("settings", {}).get("revision", 0) :]:
        path = KeyPath.parse(implied.key)
        if implied.model in (None, fixed.get(KeyPath((path[0], "model")))):
            fixed.setdefault(path, implied.value)
    return fixed


def find_inherited_settings(
    stated: Mapping[str, Any], manifest: Manifest, overrides: FlatSettings
) -> tuple[list[KeyPath], FlatSettings]:
    """Decide what the restart's record changes in the contents of `run.yaml`, `stated`.

    The record supplies each key that `run.yaml` omits. It also replaces each value that has not been edited
    since the restart was written, because a difference can then only come from `--set`. An edited value stays.

    Returns:
        The keys to delete, and the values to assign after that.
    """
    current, original = flatten_settings(stated), _load_entries(manifest, "run_yaml")
    recorded = (
        _get_fixed_settings(manifest) | _load_entries(manifest, "ocean") | _load_entries(manifest, "starts")
    )
    edited = {path: value for path, value in current.items() if (path, value) not in original.items()}
    for section in ("atmosphere", "ocean"):
        model = KeyPath((section, "model"))
        requested = (edited | overrides).get(model)
        if requested and str(requested).lower() != str(recorded.get(model)).lower():
            # The recorded keys belong to another model.
            recorded = {p: v for p, v in recorded.items() if not p.starts_with((section,))}
            edited |= {p: v for p, v in current.items() if p.starts_with((section,))}
    # Deleting an override of the ocean's configuration from run.yaml withdraws it.
    withdrawn = (original.keys() - current.keys()) & _load_entries(manifest, "ocean").keys()
    protected = [path for path, value in edited.items() if value not in (None, {}) or path in recorded]
    deleted = [p for p in current if p not in edited and p not in recorded and current[p] not in (None, {})]
    assigned = {
        path: value
        for path, value in recorded.items()
        if path not in withdrawn
        and (path, value) not in current.items()
        and not overlaps_any(path, protected)
    }
    return deleted, assigned


def overlaps_any(path: KeyPath, others: Iterable[KeyPath]) -> bool:
    """Return whether one of `others` is `path`, contains it or lies inside it."""
    return any(path.starts_with(other) or other.starts_with(path) for other in others)


def find_changed_settings(manifest: Manifest, settings: RunSettings) -> dict[KeyPath, tuple[Any, Any]]:
    """Return the recorded and the current value of each fixed setting that differs from the restart's."""
    result_settings, current = (
        manifest["science"],
        _flatten_result_settings(settings.get_result_affecting_settings()),
    )
    if "atmosphere" in result_settings:
        recorded = _get_fixed_settings(manifest)
        recorded = {path: None for path in current if path[0] in ("atmosphere", "perturbations")} | recorded
    else:  # The first restart of a branch fixes only the keys that it lists.
        recorded = _flatten_result_settings(result_settings)
    return {
        path: (value, current.get(path)) for path, value in recorded.items() if current.get(path) != value
    }


def format_changed_settings(changes: Mapping[KeyPath, tuple[Any, Any]]) -> str:
    return "; ".join(f"{path} was {old!r} and is now {new!r}" for path, (old, new) in changes.items())
