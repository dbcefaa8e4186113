"""Fortran namelist input, parsed into assignments.

Input that is accepted has the values that gfortran gives it. Input that gfortran rejects raises
`NamelistError`, and so does input that it reads differently from the standard or with silent loss.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

type Scalar = bool | int | float | str

MAX_ARRAY_LENGTH = 1000
MAX_LINE_BYTES = 256  # `chline` in NEMO's load_nml

_TRUNCATED = "\0"  # replaces the part of a line that load_nml drops
# The search for a group ignores quotes. NEMO's groups start with "nam", which excludes "R&D" in free text.
_GROUP_START = re.compile(r"![^\n]*|(?:^[ \t]*[&$]|[&$](?=nam))(\w+)(?![^\s,;/!])", re.I | re.M | re.A)
_SUBSCRIPT = r"(?:\([^()\n]{0,80}\))"
_TOKEN = re.compile(
    rf"""(?P<gap>(?:[ \t\n]|![^\n]*)*+)(?:
        (?P<end>/|[&$]end)
      | (?P<comma>,)
      | (?P<target>[a-z]\w*+{_SUBSCRIPT}*+(?:%[a-z]\w*+{_SUBSCRIPT}*+)*+)(?:[ \t\n]|![^\n]*)*+=
      | (?P<value>(?:(?P<repeat>\d{{1,9}})\*)?(?P<literal>(?:'[^'\n]*+'|"[^"\n]*+"|[^ \t\n,/!])*+))
    )""",
    re.I | re.X | re.A,
)
_TEXT = re.compile(r"""'(?:[^'\0]|'')*+'|"(?:[^"\0]|"")*+\"""")
_LOGICAL = re.compile(r"\.([tf])[a-z]*\.*|(t)(?:rue)?\.?|(f)(?:alse)?\.?", re.I | re.A)
_LOGICAL_WORD = re.compile(r"[tf].", re.I)
_INTEGER = re.compile(r"[+-]?\d{1,30}", re.A)
_REAL = re.compile(r"([+-]?(?:\d++\.?\d*+|\.\d++))(?:(?:[edq]|(?=[+-]))([+-]?\d+))?", re.I | re.A)


class NamelistError(ValueError):
    """Input that cannot be read. `offset` is its index in the text, and `literal` a value of no type."""

    def __init__(self, cause: str, target: str = "", offset: int = 0, literal: str = "") -> None:
        super().__init__(cause)
        self.target, self.offset, self.literal = target, offset, literal


@dataclass
class Assignment:
    """`target = values`. A null value is None."""

    target: str  # lower case, with its subscripts and components
    offset: int = 0
    values: list[Scalar | None] = field(default_factory=list)
    has_repeat_count: bool = False


def preprocess(text: str) -> str:
    """Emulate load_nml of NEMO 4.2 and later, and keep every character's index.

    It cuts each line at its first `!`, in quotes too, and at `MAX_LINE_BYTES`. It joins lines with a blank.
    """
    lines = []
    for line in text.split("\n"):
        code = line.partition("!")[0].rstrip(" \t")
        if len(code.encode(errors="surrogateescape")) > MAX_LINE_BYTES:
            code = code[:-1] + _TRUNCATED
        lines.append(code.ljust(len(line)))
    return "\n".join(lines)


def iter_group_starts(text: str) -> Iterator[tuple[str, int]]:
    """Yield each group's name in lower case and the index after that name."""
    for match in _GROUP_START.finditer(text):
        if match[1] and match[1].lower() != "end":
            yield match[1].lower(), match.end()


def parse_group(text: str, start: int, preprocessed: bool) -> tuple[list[Assignment], int]:
    """Return the assignments from index `start` on, and the index of the group's terminator."""
    assignments: list[Assignment] = []
    current = Assignment("")
    previous, previous_literal, offset, line_break_hazard = "", "", start, False
    while token := _TOKEN.match(text, offset):
        kind, gap, offset = token.lastgroup or "", token["gap"], token.end()
        location = (current.target, token.start(kind))
        if kind == "end":
            if previous == "value" and not gap and re.match(r"/[\w.(]", text[token.start(kind) : offset + 1]):
                raise NamelistError("a / outside quotes ends the group, and does not divide", *location)
            return assignments, token.start(kind)
        if kind == "target":
            assignments.append(current := Assignment(token[kind].lower(), token.start(kind)))
            line_break_hazard = False
        elif kind == "comma":
            if previous in ("target", "comma"):
                current.values.append(None)
            line_break_hazard |= not preprocessed and "\n" in gap
        else:
            # gfortran looks for an = after `true` or `false`, and then reads a comment as it does after a comma.
            is_terminated = previous == "value" and not _LOGICAL_WORD.match(previous_literal)
            line_break_hazard |= not preprocessed and not is_terminated and gap.lstrip(" \t")[:1] == "!"
            _append_value(current, token)
            if line_break_hazard:
                raise NamelistError(
                    "a value follows a comma that starts a line, or a comment between values, "
                    "where gfortran inserts a null value; put the values on one line",
                    *location,
                )
        if len(current.values) > (MAX_ARRAY_LENGTH if assignments else 0):
            cause = f"it has over {MAX_ARRAY_LENGTH} values" if assignments else "a value has no key"
            raise NamelistError(cause, *location)
        previous, previous_literal = kind, token["literal"]
    raise AssertionError("_TOKEN matches at every index")


def _append_value(assignment: Assignment, token: re.Match[str]) -> None:
    literal, repeat_count = token["literal"], int(token["repeat"] or 1)
    location = (assignment.target, token.start("value"))
    if not token["value"] or re.fullmatch(r"[&$]\w+", token["value"]):
        raise NamelistError("the group's closing / is missing", *location)
    if not 1 <= repeat_count <= MAX_ARRAY_LENGTH:
        raise NamelistError(f"the repeat count {repeat_count} is not in 1..{MAX_ARRAY_LENGTH}", *location)
    try:
        assignment.values += [_parse_literal(literal) if literal else None] * repeat_count
    except ValueError as error:
        raise NamelistError(str(error), *location, literal) from None
    assignment.has_repeat_count |= repeat_count > 1


def _parse_literal(literal: str) -> Scalar:
    if _TEXT.fullmatch(literal):
        return literal[1:-1].replace(literal[0] * 2, literal[0]).rstrip(" ")
    if match := _LOGICAL.fullmatch(literal):
        return (match[1] or match[2] or match[3]).lower() == "t"
    if _INTEGER.fullmatch(literal):
        return int(literal)
    if (match := _REAL.fullmatch(literal)) and math.isfinite(real := float(f"{match[1]}e{match[2] or 0}")):
        return real
    if _TRUNCATED in literal:
        raise ValueError(f"NEMO 4.2 and later read only the first {MAX_LINE_BYTES} bytes of a line")
    if literal[0] in "'\"":
        raise ValueError(
            f"the text {literal[:80]} has no closing quote before a separator on its line "
            "(NEMO 4.2 and later cut a line at any !)"
        )
    raise ValueError(f"{literal[:80]!r} is not a finite number, a logical, quoted text or `key =`")


def format_literal(value: Scalar | None) -> str:
    """Format one value, such that every version of NEMO reads it back unchanged."""
    if value is None:
        return "1*"  # the only null value that is the same after a line break
    if isinstance(value, bool):
        return ".true." if value else ".false."
    if isinstance(value, str):
        if "!" in value or not value.isprintable() or re.search(r"[&$]nam", value, re.I):
            raise NamelistError(f"the text {value!r} has a !, a control character or the start of a group")
        return "'" + value.replace("'", "''") + "'"
    if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return str(value)
    raise NamelistError(f"{value!r} is not a finite number, a logical or text")


def format_assignment(target: str, values: list[Scalar | None]) -> str:
    """Format `target = values` on one line, or with one value per line if load_nml would truncate it."""
    literals = [format_literal(value) for value in values]
    for separator in (", ", ",\n      "):
        text = f"{target} = {separator.join(literals)}"
        if all(len(line.encode()) <= MAX_LINE_BYTES - 3 for line in text.split("\n")):  # 3 of indentation
            return text
    raise NamelistError(f"its line would be over {MAX_LINE_BYTES} bytes")
