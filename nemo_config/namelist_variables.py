"""The variables that namelist assignments set.

NEMO's declarations are not available. A variable's type and rank are inferred from its value in the `_ref`
file and from NEMO's naming convention. Array bounds and the lengths of text variables remain unknown.
"""

import re

from nemo_config.namelist_syntax import MAX_ARRAY_LENGTH, Assignment, NamelistError, Scalar

type Variables = dict[str, list[Scalar | None]]
"""Elements or components by key, such as `namsbc.nn_fsbc`. A scalar has one. Those never set are None."""

# The components of FLD_N (fldread.F90) and FLD_C (sbccpl.F90), with the names of older versions.
_INPUT_FIELD = {"clname": 0, "freqh": 1, "nfreqh": 1, "clvar": 2, "ln_tint": 3, "ln_clim": 4}
_INPUT_FIELD |= {"clftyp": 5, "cltype": 5, "wname": 6, "vcomp": 7, "lname": 8}
_COUPLING_FIELD = {"cldes": 0, "clcat": 1, "clvref": 2, "clvor": 3, "clvgrd": 4}
# Groups with arrays of which the `_ref` file sets only the first element.
_ARRAY_GROUP = re.compile(r"(ice\.)?nam_?(bdy|obs|sao|ooo|tide|diaharm)")
_LOWER_BOUNDS = {"rn_catbnd": 0}
_TYPE_NAMES = {bool: "a logical", int: "a 32-bit integer", float: "a number", str: "quoted text"}

_TARGET = re.compile(r"(?P<name>\w+)(?:\((?P<subscript>[^()]*)\))?(?P<suffix>.*)")
_INDEX = r"([+-]?\d{1,9})"
_SECTION = re.compile(rf" *{_INDEX} *| *{_INDEX}?:{_INDEX}?(?::{_INDEX})?")


def get_base_key(key: str) -> str:
    """Remove the subscripts and components from `key`."""
    return re.split(r"[(%]", key, maxsplit=1)[0]


def apply_assignment(variables: Variables, group: str, assignment: Assignment, reference: Variables) -> None:
    """Update `variables`, replacing lists instead of mutating them.

    Components of types other than FLD_N and FLD_C, elements of structure arrays and elements of
    multidimensional arrays are stored under their full designator, such as `namctl.sn_cfctl%l_runstat`.

    Raises:
        NamelistError: The values do not fit the variable, as `reference` shows it.
    """
    key, indices = _resolve_target(group, assignment, reference)
    values = assignment.values
    has_extra_comma = len(values) > 1 and values[-1] is None and values[-2] is not None
    if len(values) - (has_extra_comma and not assignment.has_repeat_count) > len(indices):
        raise NamelistError(f"it takes {len(indices)} value(s), and has {len(values)}")
    elements = list(variables.get(key, []))
    for index, value in zip(indices, values, strict=False):
        if value is not None:
            _check_type(key, index, value, reference.get(key, []))
            elements += [None] * (index + 1 - len(elements))
            elements[index] = value
    if elements:
        variables[key] = elements


def _get_components(name: str) -> dict[str, int]:
    """Return the component indices of the structure `name`; none if it is not one."""
    if name.startswith(("sn_snd_", "sn_rcv_")):
        return _COUPLING_FIELD
    return _INPUT_FIELD if name.startswith(("sn_", "bn_")) and name != "sn_tide_cnames" else {}


def _resolve_target(group: str, assignment: Assignment, reference: Variables) -> tuple[str, range]:
    """Return the key of the variable, and the indices that the values are assigned to."""
    parts = _TARGET.fullmatch(assignment.target)
    assert parts
    name, subscript, suffix = parts.groups()
    key, components = f"{group}.{name}", _get_components(name)
    reference_length = len(reference.get(key, []))
    designator = f"{group}.{assignment.target.replace(' ', '')}"
    if components:
        return _resolve_structure(designator, components, assignment, reference)
    if reference_length == 1 and not _ARRAY_GROUP.match(group):
        if subscript is not None or suffix:
            raise NamelistError("it is a scalar in the _ref file, and takes no subscript or component")
        return key, range(1)
    if suffix and reference_length:
        raise NamelistError("it is an array in the _ref file, and takes no component or substring")
    if suffix or "," in (subscript or ""):
        return designator, range(MAX_ARRAY_LENGTH)
    return key, _parse_section(":" if subscript is None else subscript, _LOWER_BOUNDS.get(name, 1))


def _resolve_structure(
    designator: str, components: dict[str, int], assignment: Assignment, reference: Variables
) -> tuple[str, range]:
    key, _, component = designator.partition("%")
    if "(" in key and get_base_key(key) in reference and not _ARRAY_GROUP.match(key):
        raise NamelistError("it is one structure in the _ref file, and takes no subscript")
    if component in components:
        return key, range(components[component], components[component] + 1)
    if component and key in reference:
        raise NamelistError(f"its components are {', '.join(components)}")
    if (parent := f"{key}%{get_base_key(component)}") != designator and len(reference.get(parent, [])) == 1:
        raise NamelistError("that component is a scalar in the _ref file")
    if component:
        return designator, range(MAX_ARRAY_LENGTH if "(" in designator else 1)
    if assignment.has_repeat_count:
        raise NamelistError("gfortran does not apply a repeat count across a structure's components")
    component_count = max(*components.values(), len(reference.get(key, [])) - 1) + 1
    return key, range(component_count if key in reference else MAX_ARRAY_LENGTH)


def _parse_section(subscript: str, lower_bound: int) -> range:
    """Convert a subscript to zero-based indices. Values after a single element continue with the next."""
    if not (match := _SECTION.fullmatch(subscript)):
        raise NamelistError("its subscript is not i, i:j or i:j:k")
    first = int(match[1] or match[2] or lower_bound) - lower_bound
    last = int(match[3]) - lower_bound if match[3] else MAX_ARRAY_LENGTH - 1
    stride = int(match[4] or 1)
    is_valid = stride and min(first, last) >= 0 and max(first, last) < MAX_ARRAY_LENGTH
    if not is_valid or (match[4] and not match[3]) or (last - first) * stride < 0:
        raise NamelistError(f"its subscript is empty, or not in {lower_bound}..{MAX_ARRAY_LENGTH}")
    return range(first, last + (1 if stride > 0 else -1), stride)


def _check_type(key: str, index: int, value: Scalar, reference: list[Scalar | None]) -> None:
    name = re.split(r"[.%]", key)[-1]
    candidates = reference[index : index + 1] if _get_components(name) else reference
    expected = type(next((element for element in candidates if element is not None), value))
    if name.startswith("ln_"):
        expected = bool
    elif expected is int and not (reference and (name.startswith(("n", "j")) or "sn_cfctl%" in key)):
        expected = float  # the `_ref` files also give integer literals to real variables
    is_valid = type(value) is expected or (expected, type(value)) == (float, int)
    if not is_valid or (expected is int and not -(2**31) <= int(value) < 2**31):
        raise NamelistError(f"it takes {_TYPE_NAMES[expected]}, not {value!r}")
