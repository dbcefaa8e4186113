"""NEMO's namelists: merged as NEMO reads them, and written to a copy with overrides."""

import copy
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from nemo_config.namelist_file import NamelistFile, read_namelist_text
from nemo_config.namelist_syntax import Assignment, NamelistError, Scalar, format_assignment
from nemo_config.namelist_variables import Variables, apply_assignment, get_base_key
from seamline.error_collector import ErrorCollector
from seamline.errors import SetupError

type Value = Scalar | Sequence[Scalar | None] | Mapping[str, Scalar]

_STEMS = {"": "namelist", "ice.": "namelist_ice"}  # by the prefix of their keys
FILES = tuple(f"{stem}_{kind}" for stem in _STEMS.values() for kind in ("ref", "cfg"))

_SUBSCRIPTED_NAME = r"[a-z]\w*(\([\d:,+-]+\))?"
_TARGET = re.compile(rf"{_SUBSCRIPTED_NAME}(%{_SUBSCRIPTED_NAME})*", re.ASCII)
_LOAD_NML_MARKER = re.compile(r"^[^!\n]*\brn_Dt\s*=", re.I | re.M)  # rn_Dt and load_nml both came with 4.2


@dataclass(frozen=True)
class NamelistOverride:
    """An assignment that is appended to a copy of the namelists.

    Attributes:
        key: Such as `namsbc.nn_fsbc`, `ice.nampar.jpl`, `namtsd.sn_tem%clname` or `namrun.nn_stocklist(2)`.
        value: A scalar, a list in which None keeps an element, or a structure's components by name.
        reason: Written as a comment.
    """

    key: str
    value: Value
    reason: str

    @property
    def group(self) -> str:
        """The group in lower case, with the prefix `ice.` in the ice namelists."""
        return self.key.rpartition(".")[0].lower()

    @cached_property
    def assignments(self) -> list[Assignment]:
        name = self.key.rpartition(".")[2]
        targets: dict[str, Any] = {name: self.value}
        if isinstance(self.value, Mapping):
            targets = {f"{name}%{component}": value for component, value in self.value.items()}
        return [
            Assignment(target.lower(), values=list(value) if isinstance(value, list | tuple) else [value])
            for target, value in targets.items()
        ]

    def __str__(self) -> str:
        with _report_invalid_override(self):
            if not all(_TARGET.fullmatch(assignment.target) for assignment in self.assignments):
                raise NamelistError("it is not a Fortran name with optional subscripts and components")
            lines = [format_assignment(item.target, item.values) for item in self.assignments]
        return "\n   ".join(lines) + f"  ! Seamline: {' '.join(self.reason.split())}"


@contextmanager
def _report_invalid_override(override: NamelistOverride) -> Iterator[None]:
    try:
        yield
    except NamelistError as error:
        raise SetupError(
            f"Cannot set {override.key} to {override.value!r} ({override.reason}): {error}.",
            "Correct the key or the value.",
        ) from None


class Namelists:
    """The ocean's and the ice's namelists in a directory, each `_cfg` file merged over its `_ref`.

    Keys are in lower case. The value of an array or a structure is a list, with None where nothing is set.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._files: dict[str, NamelistFile] = {}
        self._reference: Variables = {}
        self._variables: Variables = {}
        errors = ErrorCollector()
        preprocessed = False
        for prefix, stem in _STEMS.items():
            for kind in ("ref", "cfg"):
                path = directory / f"{stem}_{kind}"
                with errors.collect_errors():
                    text = read_namelist_text(path, FILES)
                    if path.name == "namelist_ref":
                        preprocessed = bool(_LOAD_NML_MARKER.search(text))
                    self._files[path.name] = file = NamelistFile(path, text, preprocessed)
                    if kind == "ref":
                        self._reference |= (defaults := file.read_variables(prefix, {}, {}))
                        self._variables |= defaults
                    else:
                        self._variables = file.read_variables(prefix, self._variables, self._reference)
        errors.raise_if_any()

    def __contains__(self, key: str) -> bool:
        return key in self._variables

    def __getitem__(self, key: str) -> Any:
        if key not in self._variables:
            raise self._build_missing_key_error(key)
        elements = self._variables[key]
        return elements[0] if len(elements) == 1 else list(elements)

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self._variables else default

    def items(self) -> list[tuple[str, Any]]:
        """All merged values, sorted by key."""
        return [(key, self[key]) for key in sorted(self._variables)]

    def get_positive_integer(self, key: str) -> int:
        value = self[key]
        if type(value) not in (int, float) or not value >= 1 or value % 1:
            raise SetupError(
                f"The namelists in {self.directory} set {key} to {value!r}.", "Set it to a positive integer."
            )
        return int(value)

    def is_in_reference(self, key: str) -> bool:
        return key in self._reference

    def list_cfg_only_keys(self) -> list[str]:
        """Return the variables that only a `_cfg` file sets."""
        return sorted(set(map(get_base_key, self._variables)) - set(map(get_base_key, self._reference)))

    def get_structure(self, key: str, components: tuple[str, ...]) -> dict[str, Any]:
        """Return the structure's leading components under the names `components`, if they are set."""
        if key not in self._variables:
            raise self._build_missing_key_error(key)
        return {
            name: value.strip() if isinstance(value, str) else value
            for name, value in zip(components, self._variables[key], strict=False)
            if value is not None
        }

    def list_group_keys(self, group: str) -> list[str]:
        return [key for key in self._variables if key.rpartition(".")[0] == group]

    def select_effective(self, overrides: Iterable[NamelistOverride]) -> list[NamelistOverride]:
        """Validate `overrides`, and drop those that do not alter the merged values."""
        by_variable: dict[str, list[NamelistOverride]] = {}
        for override in overrides:
            by_variable.setdefault(get_base_key(override.key.lower()), []).append(override)
        effective = []
        for key, candidates in by_variable.items():
            if key not in self._variables and key not in map(get_base_key, self._variables):
                raise self._build_missing_key_error(key)
            expected = self._compute_variables(candidates)
            for override in list(candidates):
                others = [other for other in candidates if other is not override]
                if self._compute_variables(others) == expected:
                    candidates = others
            effective += candidates
        return effective

    def apply_overrides(self, overrides: Iterable[NamelistOverride]) -> Namelists:
        """Return a copy with `overrides` applied to the merged values, but not to the text."""
        changed = copy.copy(self)
        changed._variables = self._compute_variables(overrides)
        return changed

    def with_overrides(self, overrides: Iterable[NamelistOverride]) -> Namelists:
        """Append each effective override to its group in the `_cfg` text, where the last assignment wins."""
        effective = self.select_effective(overrides)
        additions: dict[str, dict[str, str]] = {}
        for override in effective:
            prefix, separator, group = override.group.rpartition(".")
            groups = additions.setdefault(f"{_STEMS[prefix + separator]}_cfg", {})
            groups[group] = f"{groups.get(group, '')}   {override}\n"
        changed = self.apply_overrides(effective)
        changed._files = self._files | {
            name: self._files[name].append_to_groups(groups) for name, groups in additions.items()
        }
        return changed

    def write(self, directory: Path, overrides: Iterable[NamelistOverride]) -> None:
        """Write a copy of the four files, with `overrides`, to `directory`."""
        for name, file in self.with_overrides(overrides)._files.items():
            (directory / name).write_text(file.text, encoding="utf-8", errors="surrogateescape")

    def _compute_variables(self, overrides: Iterable[NamelistOverride]) -> Variables:
        variables = dict(self._variables)
        for override in overrides:
            str(override)  # raises if it cannot be written
            with _report_invalid_override(override):
                for assignment in override.assignments:
                    apply_assignment(variables, override.group, assignment, self._reference)
        return variables

    def _build_missing_key_error(self, key: str) -> SetupError:
        group, _, name = key.removeprefix("ice.").rpartition(".")
        return SetupError(
            f"The namelists in {self.directory} have no {name} in &{group}.",
            "Check its spelling, that the _ref files are from NEMO's sources, and that ocean.version is their version.",
        )
