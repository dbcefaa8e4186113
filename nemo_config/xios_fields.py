"""XIOS's field and grid definitions: which of NEMO's fields a file holds, and how large they are."""

import re
from xml.etree.ElementTree import Element

from nemo_config.xios_xml import FIELD_TAGS, Attributes, is_enabled, iter_leaves, list_enabled_fields

DEFINITION_TAGS = (*FIELD_TAGS, "grid_definition", "grid_group")
_MAX_REFERENCE_DEPTH = 20
_ICE_CATEGORY_COUNT = 5  # NEMO's default; any axis other than depth counts as this long
_GRID_KEYS = ("grid_ref", "domain_ref", "axis_ref", "scalar_ref")
_GENERATED_GRID_SUFFIX = re.compile(r"_(inner|halo\d)$")  # NEMO 5.0 derives these grids at run time


class FieldDefinitions:
    def __init__(self, context: Element) -> None:
        """The includes of `DEFINITION_TAGS` in `context` must be expanded."""
        self._fields = {
            attributes["id"]: attributes
            for element, attributes in iter_leaves(context, FIELD_TAGS)
            if "id" in element.attrib
        }
        self._groups = {group.get("id"): group for group in context.iter("field_group")}
        self._grids = {grid.get("id"): grid for grid in context.iter("grid")}

    def __contains__(self, field_id: str) -> bool:
        return field_id in self._fields

    def list_source_ids(self, file: Element) -> set[str]:
        """Return the ids that the fields of `file` refer to, directly or indirectly."""
        return {field.get("id", "") for chain in self._list_chains(file) for field in chain}

    def estimate_record_bytes(self, file: Element, cell_count: int, level_count: int) -> int:
        """Return the uncompressed size of one record. A zoomed domain counts as global."""
        total_bytes = 0
        for chain in self._list_chains(file):
            precision = next((field["prec"].strip() for field in chain if "prec" in field), "4")
            parts = self._list_grid_parts(chain)
            value_count = cell_count if any("domain_ref" in part for part in parts) else 1
            for axis in (part["axis_ref"] for part in parts if "axis_ref" in part):
                value_count *= level_count if axis.startswith("depth") else _ICE_CATEGORY_COUNT
            total_bytes += (8 if precision == "8" else 4) * value_count
        return total_bytes

    def _list_chains(self, file: Element) -> list[list[Attributes]]:
        """Return each enabled field of `file`, followed by those that it inherits from through `field_ref`."""
        chains = []
        for field in list_enabled_fields(file):
            if "group_ref" not in field:
                chains.append([field])
            elif (group := self._groups.get(field["group_ref"])) is not None:
                chains += [
                    [self._fields.get(member.get("id", ""), member)] for member in list_enabled_fields(group)
                ]
        for chain in chains:
            while len(chain) < _MAX_REFERENCE_DEPTH and chain[-1].get("field_ref") in self._fields:
                chain.append(self._fields[chain[-1]["field_ref"]])
        return [
            chain for chain in chains if is_enabled(next((link for link in chain if "enabled" in link), {}))
        ]

    def _list_grid_parts(self, chain: list[Attributes]) -> list[Attributes]:
        """A field whose grid is not defined in XML counts as one horizontal plane."""
        field = next((link for link in chain if any(key in link for key in _GRID_KEYS)), {"grid_ref": ""})
        if "grid_ref" not in field:
            return [field]
        grid = self._grids.get(_GENERATED_GRID_SUFFIX.sub("", field["grid_ref"]))
        return [{"domain_ref": ""}] if grid is None else [grid.attrib, *(part.attrib for part in grid)]
