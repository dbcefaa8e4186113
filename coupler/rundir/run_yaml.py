"""Reading and writing `run.yaml`, with overrides from the command line."""

import errno
import io
import os
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from ruamel.yaml import YAML, ScalarNode, YAMLError
from ruamel.yaml.constructor import RoundTripConstructor, SafeConstructor
from ruamel.yaml.representer import RoundTripRepresenter

from coupler.config.batch_settings import SiteProfile
from coupler.config.ocean_settings import load_settings_class
from coupler.config.settings import RunSettings
from coupler.rundir.directory import RunDirectory
from coupler.rundir.recorded_settings import (
    FlatSettings,
    KeyPath,
    Manifest,
    build_settings_record,
    find_inherited_settings,
    flatten_settings,
)
from coupler.rundir.restarts import read_latest_manifest
from coupler.rundir.setting_types import build_run_schema, is_text_setting
from seamline.errors import SetupError
from seamline.settings import suggest_name, validate_config
from seamline.storage import StorageFullError, write_atomically

MAX_BYTES = 100_000
MAX_DEPTH = 20
MAX_VALUES = 10_000

_EXAMPLES = resources.files("coupler.rundir") / "examples"


@dataclass(frozen=True)
class _Scalar:
    """A YAML number or boolean with its spelling. The setting's type selects one: `0022` may be text."""

    tag: str
    text: str
    value: bool | int | float

    def __str__(self) -> str:
        return self.text


class _Constructor(RoundTripConstructor):
    def construct_spelled_scalar(self, node: ScalarNode) -> _Scalar:
        return _Scalar(
            str(node.tag), node.value, SafeConstructor.yaml_constructors[str(node.tag)](self, node)
        )


class _Representer(RoundTripRepresenter):
    def represent_spelled_scalar(self, scalar: _Scalar) -> ScalarNode:
        return self.represent_scalar(scalar.tag, scalar.text)


# Keep dates as strings: YAML timestamps are Gregorian, and reject 30 February of a 360-day calendar.
_Constructor.add_constructor("tag:yaml.org,2002:timestamp", RoundTripConstructor.construct_scalar)
for _name in ("bool", "int", "float"):
    _Constructor.add_constructor(f"tag:yaml.org,2002:{_name}", _Constructor.construct_spelled_scalar)
_Representer.add_representer(_Scalar, _Representer.represent_spelled_scalar)


def _create_yaml() -> YAML:
    yaml = YAML()
    yaml.Constructor, yaml.Representer = _Constructor, _Representer
    yaml.max_depth = MAX_DEPTH
    return yaml


def _parse_yaml(content: bytes, source: Path | str) -> Any:
    if len(content) > MAX_BYTES:
        raise SetupError(f"{source} is larger than {MAX_BYTES} bytes.", "Check that it is the intended file.")
    try:
        document = _create_yaml().load(content)
    except (YAMLError, ValueError, TypeError, KeyError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or str(error).splitlines()[0]
        location = f"{source}, line {mark.line + 1}" if mark else source
        raise SetupError(
            f"{location}: {problem}.", "Correct it: it must be YAML, in UTF-8, indented with spaces."
        ) from None
    pending, count = [(document, 0)], 0
    while pending:  # a few aliases can expand to billions of values
        value, depth = pending.pop()
        count += 1
        if count > MAX_VALUES or depth > MAX_DEPTH:
            raise SetupError(
                f"{source} has over {MAX_VALUES} values or {MAX_DEPTH} levels.", "Check its aliases."
            )
        if isinstance(value, dict | list):
            pending.extend(
                (item, depth + 1) for item in (value.values() if isinstance(value, dict) else value)
            )
    return document


def _parse_mapping(content: bytes, source: Path, cure: str) -> dict[str, Any]:
    if not isinstance(document := _parse_yaml(content, source), dict):
        raise SetupError(f"{source} holds no settings.", cure)
    return document


def _parse_override(assignment: str) -> tuple[KeyPath, Any]:
    key, equals, text = assignment.partition("=")
    if not equals or not key.strip():
        raise SetupError(f"Cannot read --set {assignment}.", "Write it as --set section.key=value.")
    return KeyPath.parse(key), _parse_yaml(text.encode(), f"--set {assignment}")


def list_override_keys(overrides: Sequence[str]) -> list[KeyPath]:
    return [_parse_override(assignment)[0] for assignment in overrides]


def _locate_key(document: dict[Any, Any], path: KeyPath) -> tuple[dict[Any, Any], Any]:
    """Return the mapping that holds `path`, creating it if needed, and the last key as it is spelled there."""
    key = path[0]
    if key not in document:
        key = next((existing for existing in document if str(existing).lower() == key.lower()), key)
    if len(path) == 1:
        return document, key
    if not isinstance(document.get(key), dict):
        document[key] = {}
    return _locate_key(document[key], KeyPath(path[1:]))


def _assign_value(document: dict[str, Any], path: KeyPath, value: Any) -> None:
    section, key = _locate_key(document, path)
    section[key] = value


def _to_plain(
    value: Any, source: Path, model: type[BaseModel] = RunSettings, keys: tuple[str, ...] = ()
) -> Any:
    """Convert YAML nodes to JSON types. A scalar keeps its spelling where `model` declares text."""
    match value:
        case dict():
            return {
                str(key): _to_plain(item, source, model, (*keys, str(key))) for key, item in value.items()
            }
        case list():
            return [_to_plain(item, source, model, keys) for item in value]
        case _Scalar():
            return value.text if is_text_setting(model, keys) else value.value
        case str():
            return str(value)
        case None | int() | float():
            return value
    raise SetupError(f"{source}: {'.'.join(keys)} has a YAML tag.", "Use plain YAML, without tags.")


def _select_schema(document: dict[str, Any]) -> type[RunSettings]:
    """Return the declared types of a `run.yaml`, including those of the ocean that it names."""
    section, key = _locate_key(document, KeyPath(["ocean"]))
    try:
        return build_run_schema(load_settings_class(section.get(key)))
    except (
        SetupError
    ):  # Validation reports it, unless an override or the restart's record replaces the model.
        return RunSettings


@dataclass(frozen=True)
class ResolvedRunYaml:
    document: dict[str, Any]  # with the file's comments, the inherited values and the overrides
    values: FlatSettings  # the document's leaves
    settings: RunSettings


def _resolve_settings(
    content: bytes, source: Path, overrides: Sequence[str], manifest: Manifest
) -> ResolvedRunYaml:
    """Resolve settings, in rising precedence: defaults, site profile, run.yaml and `manifest`, `overrides`."""
    document = _parse_mapping(content, source, "`seamline init` writes an example into a new directory.")
    stated = _to_plain(document, source, _select_schema(document))
    assignments = [_parse_override(text) for text in overrides]
    overridden: dict[str, Any] = {}
    for path, value in assignments:
        _assign_value(overridden, path, _to_plain(value, source, keys=path))
    deleted, inherited = find_inherited_settings(stated, manifest, flatten_settings(overridden))
    for path in deleted:
        section, key = _locate_key(document, path)
        del section[key]
    for path, value in (*inherited.items(), *assignments):
        _assign_value(document, path, value)
    effective = _to_plain(document, source, _select_schema(document))
    settings = validate_config(RunSettings, effective, source)
    if settings.batch.profile:
        profile = _read_site_profile(settings.batch.profile, settings)
        settings = validate_config(RunSettings, _merge_settings(profile, effective), source)
    settings.attach_record(build_settings_record(stated, effective, settings.ocean))
    return ResolvedRunYaml(document, flatten_settings(effective), settings)


def _read_site_profile(path: Path, settings: RunSettings) -> dict[str, Any]:
    """Read the keys that a site profile sets. Its relative paths are resolved against its directory."""
    cure = "Correct batch.profile."
    site = validate_config(
        SiteProfile, _to_plain(_parse_mapping(_read_bounded(path, cure), path, cure), path, SiteProfile), path
    )
    undeclared = site.ocean.model_fields_set - type(settings.ocean).model_fields.keys()
    return site.model_dump(mode="json", exclude_unset=True, exclude={"ocean": undeclared})


def _merge_settings(defaults: Any, overrides: Any) -> Any:
    if not (isinstance(defaults, dict) and isinstance(overrides, dict)):
        return defaults if overrides is None else overrides
    merged = dict(defaults)
    for key, value in overrides.items():
        key = key if key in defaults or key.lower() not in defaults else key.lower()
        merged[key] = _merge_settings(defaults.get(key), value)
    return merged


def _read_bounded(
    path: Path, cure: str = "Pass a run directory, or create one with `seamline init`."
) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.", cure) from None


def resolve_run_yaml(
    run_directory: RunDirectory, overrides: Sequence[str], manifest: Manifest
) -> ResolvedRunYaml:
    """Resolve the settings of a run that continues from the restart with this `manifest`."""
    return _resolve_settings(
        _read_bounded(run_directory.run_yaml), run_directory.run_yaml, overrides, manifest
    )


def read_settings(run_directory: RunDirectory, overrides: Sequence[str] = ()) -> RunSettings:
    """Resolve the settings with which the run would continue from its latest restart."""
    return resolve_run_yaml(run_directory, overrides, read_latest_manifest(run_directory)).settings


def format_run_yaml(document: dict[str, Any], replacements: FlatSettings | None = None) -> bytes:
    """Assign `replacements` in a resolved document, and serialize it with its comments."""
    for path, value in (replacements or {}).items():
        _assign_value(document, path, value)
    text = io.BytesIO()
    _create_yaml().dump(document, text)
    return text.getvalue()


def read_example(name: str) -> bytes:
    known = sorted(file.name.removesuffix(".yaml") for file in _EXAMPLES.iterdir())
    if name.lower() not in known:
        raise SetupError(f"There is no example '{name}'.", suggest_name(name, known))
    return (_EXAMPLES / f"{name.lower()}.yaml").read_bytes()


def write_run_yaml(run_directory: RunDirectory, template: bytes, overrides: Sequence[str] = ()) -> None:
    """Create a run directory from `template`, keeping its comments."""
    content = format_run_yaml(_resolve_settings(template, run_directory.run_yaml, overrides, {}).document)
    try:
        run_directory.root.mkdir(parents=True, exist_ok=True)
        if run_directory.run_yaml.exists() or run_directory.run_yaml.is_symlink():
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), run_directory.run_yaml)
        with write_atomically(run_directory.run_yaml) as temporary_path:
            temporary_path.write_bytes(content)
    except StorageFullError:
        raise
    except OSError as error:
        raise SetupError(
            f"Cannot write {error.filename}: {error.strerror}.", "Pass a new directory. Nothing was changed."
        ) from None
