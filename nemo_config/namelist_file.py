"""One namelist file of NEMO: its groups, and errors that name the file, the line, the group and the key."""

import re
from collections.abc import Sequence
from pathlib import Path

from nemo_config.namelist_syntax import NamelistError, iter_group_starts, parse_group, preprocess
from nemo_config.namelist_variables import Variables, apply_assignment
from seamline.error_collector import ErrorCollector
from seamline.errors import SetupError

_MAX_FILE_BYTES = 2_000_000  # the largest in NEMO's sources has 130,000
_MAX_REPORTED_GROUPS = 20
# As EC-Earth 3 and 4, libIGCM and ESM-Tools mark a value that is yet to be filled in.
_PLACEHOLDER = re.compile(r"\$[{(][^\s,]*|\{[{%][^\n]{0,40}|_AUTO\w*_|\[\[\[[^\s,]*|@[A-Z_]+@")
_BARE_PLACEHOLDER = re.compile(r"(?!NAN$|INF$)[<%_]*[A-Z][A-Z\d_]{2,}[>%]*")  # for sed, such as NPROC_X
_TEMPLATE_FIX = (
    "Let your run scripts prepare a run directory with the values filled in, and set ocean.folder to it."
)


def read_namelist_text(path: Path, required_names: Sequence[str]) -> str:
    """Read `path` with line endings normalized and without a byte order mark, as it is copied for NEMO."""
    try:
        with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
            text = file.read(_MAX_FILE_BYTES + 1)
    except OSError as error:
        templates = sorted(path.parent.glob("namelist*.j2")) + sorted(path.parent.glob("namelist*.sh"))
        if templates:
            cause = f"{path.parent} holds templates, such as {templates[0].name}."
            raise SetupError(cause, _TEMPLATE_FIX) from None
        raise SetupError(
            f"Cannot read {path}: {error.strerror}.",
            f"ocean.folder must hold {', '.join(required_names)}. The _ref files are in NEMO's SHARED directory.",
        ) from None
    if len(text) > _MAX_FILE_BYTES or "\0" in text:
        raise SetupError(
            f"{path} is not plain text of under {_MAX_FILE_BYTES} bytes.", "Save it as ASCII or UTF-8."
        )
    return text


class NamelistFile:
    """The text of `path`. `preprocessed` is true if NEMO reads it through load_nml."""

    def __init__(self, path: Path, text: str, preprocessed: bool) -> None:
        self._path, self._preprocessed = path, preprocessed
        self.text = text if text.endswith("\n") else f"{text}\n"  # gfortran reports end of file without it
        self._input = preprocess(self.text) if preprocessed else self.text
        self._group_starts: dict[str, list[int]] = {}
        for group, start in iter_group_starts(self._input):
            self._group_starts.setdefault(group, []).append(start)
        if not self._group_starts and path.name != "namelist_ice_cfg":  # the ice can run on its defaults
            raise SetupError(
                f"{path} holds no namelist group.", "Check that it is the right file, and complete."
            )

    def read_variables(self, prefix: str, defaults: Variables, reference: Variables) -> Variables:
        """Return `defaults` updated by the first group of each name. Keys start with `prefix`."""
        variables, errors = dict(defaults), []
        for group, starts in self._group_starts.items():
            try:
                self._check_first_occurrence(group, starts)
                for assignment in parse_group(self._input, starts[0], self._preprocessed)[0]:
                    try:
                        apply_assignment(variables, prefix + group, assignment, reference)
                    except NamelistError as error:
                        raise NamelistError(str(error), assignment.target, assignment.offset) from None
            except NamelistError as error:
                errors.append(self._describe_error(group, error))
                if len(errors) == _MAX_REPORTED_GROUPS or errors[-1].cure == _TEMPLATE_FIX:
                    break
        collector = ErrorCollector()
        for setup_error in errors:
            collector.add(setup_error.cause, setup_error.cure)
        collector.raise_if_any()
        if placeholder := _PLACEHOLDER.search(preprocess(self.text)):  # in quotes, or between groups
            raise self._describe_template(placeholder.start(), placeholder[0].strip())
        return variables

    def append_to_groups(self, additions: dict[str, str]) -> NamelistFile:
        """Return a copy with lines added at the end of groups. A missing group is created."""
        text = self.text
        terminators = {
            parse_group(self._input, self._group_starts[group][0], self._preprocessed)[1]: lines
            for group, lines in additions.items()
            if group in self._group_starts
        }
        for index, lines in sorted(terminators.items(), reverse=True):
            text = f"{text[:index].rstrip()}\n{lines}{text[index:]}"
        text += "".join(
            f"&{group}\n{lines}/\n" for group, lines in additions.items() if group not in self._group_starts
        )
        return NamelistFile(self._path, text, self._preprocessed)

    def _check_first_occurrence(self, group: str, starts: list[int]) -> None:
        """NEMO 5 prefers the spelling `&group ` (read_nml_substitute.h90); 4.2 takes the first of any."""
        spellings = [self._input[start - len(group) - 1 : start + 1] for start in starts]
        is_preferred = [spelling in (f"&{group} ", f"&{group}\n") for spelling in spellings]
        if self._preprocessed and any(is_preferred) and not is_preferred[0]:
            cause = "the group is repeated in another spelling, and NEMO 4.2 and 5 read different ones"
            raise NamelistError(cause, offset=starts[0])

    def _describe_error(self, group: str, error: NamelistError) -> SetupError:
        location = f"{error.target} in &{group}" if error.target else f"&{group}"
        if _PLACEHOLDER.search(error.literal) or _BARE_PLACEHOLDER.fullmatch(error.literal):
            return self._describe_template(error.offset, f"{error.literal[:80]} for {location}")
        return SetupError(
            f"Cannot read {location} in {self._path}, line {self._get_line_number(error.offset)}: {error}.",
            "Correct that line.",
        )

    def _describe_template(self, offset: int, placeholder: str) -> SetupError:
        cause = f"{self._path} is a template: line {self._get_line_number(offset)} has {placeholder}."
        return SetupError(cause, _TEMPLATE_FIX)

    def _get_line_number(self, offset: int) -> int:
        return self.text.count("\n", 0, offset) + 1
