"""The `perturbations` section of `run.yaml`."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, Field, field_validator

from seamline.settings import Section

MAX_PERTURBATION_COUNT = 64
_NAME_PATTERN = re.compile(r"[a-z][a-z0-9_]{0,31}")
RESERVED_NAMES = frozenset(
    "from_atmosphere land_cells derived offered sunlight_timing ice leads bulk_water latent_heat "  # noqa: SIM905
    "switched_off coastal runoff conservation unexplained sent".split()
)
"""The coupler's own budget terms are `heat_<name>` and `water_<name>` with these names."""


class PerturbationSettings(Section):
    """Named transforms of the exchanged fields. All further keys are defined by the transform."""

    # The transform validates its keys in `build_transform`: a worker's environment need not have its module.
    model_config = ConfigDict(extra="allow")

    action: str
    """An installed transform, or `module:Class`."""

    @field_validator("action")
    @classmethod
    def _normalize_case(cls, action: str) -> str:
        return action if ":" in action else action.lower()


def _normalize_names(section: Any) -> Any:
    """Lower-case and sort the names, so that the key order in `run.yaml` cannot change the result."""
    if not isinstance(section, dict):
        return {} if section is None else section
    entries = {}
    for key, entry in section.items():
        name = str(key).lower()
        if not _NAME_PATTERN.fullmatch(name):
            raise ValueError(
                f"invalid name {key!r}: use up to 32 letters, digits and underscores, starting with a letter"
            )
        if name in RESERVED_NAMES:
            raise ValueError(f"the name {key!r} is reserved for a built-in budget term. Choose another")
        if name in entries:
            raise ValueError(f"the name {name!r} is given twice")
        entries[name] = entry
    # A null entry removes a perturbation that a branch would inherit.
    return {name: entries[name] for name in sorted(entries) if entries[name] is not None}


Perturbations = Annotated[
    dict[str, PerturbationSettings],
    Field(max_length=MAX_PERTURBATION_COUNT),
    BeforeValidator(_normalize_names),
]
