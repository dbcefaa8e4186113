"""XIOS's `iodef.xml`: configure it for OASIS, add the report's output files, and check its averaging periods."""

import copy
import re
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from nemo_config import xios_paths, xios_xml
from nemo_config.oasis import NEMO
from nemo_config.xios_fields import DEFINITION_TAGS, FieldDefinitions
from nemo_config.xios_xml import FILE_TAGS, Attributes
from seamline.error_collector import ErrorCollector
from seamline.errors import SetupError
from seamline.time import Duration, Window

IODEF, REPORT_FILE = "iodef.xml", "report_grid_T.nc"
# NEMO's field ids, by file and by the name in it. CMIP's mlotst and hfy have other definitions than NEMO's fields.
REPORT_FILES = {
    REPORT_FILE: {"thetao": "toce", "so": "soce", "thkcello": "e3t", "zos": "ssh", "mldr10_1": "mldr10_1"},
    "report_grid_U.nc": {"umo": "u_masstr"},
    "report_grid_V.nc": {"vmo": "v_masstr", "v_heattr": "v_heattr"},
}
_OPTIONAL_FIELD_IDS = ("mldr10_1", "u_masstr", "v_masstr", "v_heattr")  # XIOS aborts on an undefined one
_SURFACE_FIELD_IDS = ("ssh", "mldr10_1", "v_heattr")
_REPORT_PATTERN = re.compile(r"report_grid_[TUV](_\d+)?\.nc")
_SECONDS = {"d": 86400, "h": 3600, "mi": 60, "s": 1}
_MONTHS = {"y": 12, "mo": 1}
_DURATION = re.compile(r"(\d{1,9})\s*(y|mo|d|h|mi|s|ts)\s*")
# The attributes that assign a file, or by default a context, to XIOS 3's services.
_SERVICE_ATTRIBUTE = re.compile(r"(default_)?(pool|(pool_)?(writer|reader|gatherer)|using_server2)")


class Iodef:
    """The user's `iodef.xml`, with the includes of its contexts and file definitions expanded.

    With `include_user_files` False, the user's output files are disabled.
    """

    def __init__(self, directory: Path, include_user_files: bool) -> None:
        self.path = directory / IODEF
        self._root = xios_xml.parse_file(self.path)
        xios_xml.expand_includes(self._root, self.path, ("context", "pool_definition", *FILE_TAGS))
        xios_xml.group_file_definitions(self._get_context(self._root, "nemo"))
        xios_paths.relocate_paths(self._root, directory)
        self._output_pattern = xios_paths.build_output_pattern(self._root)
        if not include_user_files:
            _disable_output(self._root)

    def _get_context(self, root: Element, name: str) -> Element:
        context = root.find(f"context[@id='{name}']")
        if context is None:
            raise SetupError(
                f"{self.path} has no context '{name}'.", "Start from the iodef.xml of NEMO's sources."
            )
        return context

    def get_variable(self, name: str) -> str:
        """Return the value of a variable in the context `xios`, or an empty string."""
        return self._get_context(self._root, "xios").findtext(f".//variable[@id='{name}']", "").strip()

    def list_input_files(self) -> list[str]:
        """Return the files that XIOS reads besides `iodef.xml`: relative to its directory, or absolute."""
        return xios_paths.list_input_files(self._root, self.path.parent)

    def is_output(self, file_name: str) -> bool:
        """Return whether XIOS may write a file of this name."""
        return bool(self._output_pattern.fullmatch(file_name) or _REPORT_PATTERN.fullmatch(file_name))

    def is_field_written(self, field_id: str) -> bool:
        """Return whether an enabled file holds NEMO's field `field_id`, directly or through references."""
        fields = self._read_field_definitions()
        return any(
            field_id in fields.list_source_ids(file) for file, _ in self._iter_output_files(self._root)
        )

    def _read_field_definitions(self) -> FieldDefinitions:
        context = copy.deepcopy(self._get_context(self._root, "nemo"))
        xios_xml.expand_includes(context, self.path, DEFINITION_TAGS)
        return FieldDefinitions(context)

    def _select_report_fields(self) -> dict[str, dict[str, str]]:
        """Return `REPORT_FILES` without the optional fields that the user's XML does not define."""
        defined = self._read_field_definitions()
        files = {
            file_name: {
                name: field_id
                for name, field_id in fields.items()
                if field_id in defined or field_id not in _OPTIONAL_FIELD_IDS
            }
            for file_name, fields in REPORT_FILES.items()
        }
        return {file_name: fields for file_name, fields in files.items() if fields}

    def count_pool_ranks(self) -> int:
        """Return the minimum number of servers for XIOS 3's pools, or 0 if there are none."""

        def count_ranks(element: Element) -> int:
            text = element.get("nprocs", "1").strip()
            if not re.fullmatch(r"\d{1,9}", text):
                raise SetupError(f"Cannot read nprocs='{text}' in {self.path}.", "Write an integer.")
            return int(text)

        return sum(
            max(count_ranks(pool), sum(map(count_ranks, pool.findall("service"))))
            for pool in self._root.iter("pool")
        )

    def _iter_output_files(self, root: Element) -> Iterator[tuple[Element, Attributes]]:
        for file, attributes in xios_xml.iter_leaves(self._get_context(root, "nemo"), FILE_TAGS):
            if (
                xios_xml.is_enabled(attributes)
                and not xios_xml.is_read(attributes)
                and xios_xml.list_enabled_fields(file)
            ):
                yield file, attributes

    def check_averaging_periods(self, legs: list[Window], step: timedelta) -> None:
        """Reject a leg that ends within an averaging period, because XIOS discards the incomplete mean."""
        errors = ErrorCollector()
        files = self._iter_output_files(self._root)
        for frequency in dict.fromkeys(attributes.get("output_freq", "") for _, attributes in files):
            with errors.collect_errors():
                interval = self._parse_frequency(frequency, step)
                if split := next((leg for leg in legs if not _is_multiple_of(leg, interval)), None):
                    errors.add(
                        f"The leg from {split.start} to {split.end} would split a mean of {frequency} "
                        f"that {self.path} requests.",
                        "Change length, leg_length or output_freq, or set ocean.xios_files to report.",
                    )
        errors.raise_if_any()

    def _parse_frequency(self, frequency: str, step: timedelta) -> Duration:
        parts = _DURATION.findall(frequency)
        seconds = _SECONDS | {"ts": round(step.total_seconds())}
        interval = Duration(
            *(sum(int(count) * sizes.get(unit, 0) for count, unit in parts) for sizes in (_MONTHS, seconds))
        )
        if interval == Duration() or _DURATION.sub("", frequency).strip():
            raise SetupError(
                f"Cannot read output_freq='{frequency}' in {self.path}.", "Write it as 5d or 1mo."
            )
        return interval

    def estimate_output_bytes(self, leg: Window, step: timedelta, cell_count: int, level_count: int) -> int:
        """Return the uncompressed size of the fields that XIOS writes in `leg`, the report's included."""
        fields = self._read_field_definitions()
        plane_count = sum(
            1 if field_id in _SURFACE_FIELD_IDS else level_count
            for file in self._select_report_fields().values()
            for field_id in file.values()
        )
        report_bytes = 4 * cell_count * plane_count * _count_report_records(leg)
        return report_bytes + sum(
            fields.estimate_record_bytes(file, cell_count, level_count)
            * _count_records(leg, self._parse_frequency(attributes.get("output_freq", ""), step))
            for file, attributes in self._iter_output_files(self._root)
        )

    def write(
        self, directory: Path, calls_enddef: bool, leg: Window | None, xios3_client_id: str | None = None
    ) -> None:
        """Write the copy of `iodef.xml` that a leg runs with.

        Args:
            directory: The working directory of NEMO and XIOS.
            calls_enddef: Whether NEMO calls `xios_oasis_enddef`.
            leg: The period of the report's files. With None, XIOS writes no file.
            xios3_client_id: The name under which NEMO registers with XIOS 3. None for XIOS 2.
        """
        root = copy.deepcopy(self._root)
        variables: dict[str, str | bool | None] = {
            "using_server": True,
            "using_oasis": True,
            "call_oasis_enddef": calls_enddef,
            "print_file": True,  # otherwise errors go to the launcher's output only
            "oasis_codes_id": None if xios3_client_id else NEMO,  # XIOS 3 aborts on an unknown variable
            "clients_code_id": xios3_client_id,
        }
        _set_variables(self._get_context(root, "xios"), variables)
        if leg:
            _, first_file = next(self._iter_output_files(root), (None, {}))
            services = {key: value for key, value in first_file.items() if _SERVICE_ATTRIBUTE.fullmatch(key)}
            definition = _build_report_definition(leg, services, self._select_report_fields())
            self._get_context(root, "nemo").append(definition)
        else:
            _disable_output(root)
        ElementTree.indent(root)
        content = b'<?xml version="1.0"?>\n' + ElementTree.tostring(root, "utf-8") + b"\n"
        (directory / IODEF).write_bytes(content)


def _set_variables(context: Element, variables: dict[str, str | bool | None]) -> None:
    """Replace every definition of these variables. None removes one."""
    for parent in list(context.iter()):
        parent[:] = [child for child in parent if child.tag != "variable" or child.get("id") not in variables]
    definition = SubElement(context, "variable_definition")
    for name, value in variables.items():
        if isinstance(value, bool):
            SubElement(definition, "variable", id=name, type="bool").text = str(value).lower()
        elif value:
            SubElement(definition, "variable", id=name, type="string").text = value


def _disable_output(root: Element) -> None:
    """Disable the output files, and remove the pools of servers that would write them.

    The files stay defined, because other fields may refer to theirs.
    """
    for context in root:
        context[:] = [child for child in context if child.tag != "pool_definition"]
        for file, attributes in xios_xml.iter_leaves(context, FILE_TAGS):
            if not xios_xml.is_read(attributes):
                file.set("enabled", "false")
    for element in root.iter():
        for key in list(filter(_SERVICE_ATTRIBUTE.fullmatch, element.attrib)):
            del element.attrib[key]


def _count_records(leg: Window, interval: Duration) -> int:
    if interval.months:
        return int(12 * (leg.end.year - leg.start.year) + leg.end.month - leg.start.month) // interval.months
    return int(leg.length.total_seconds()) // interval.seconds


def _is_multiple_of(leg: Window, interval: Duration) -> bool:
    return bool(interval.add_to(leg.start, _count_records(leg, interval)) == leg.end)


def _count_report_records(leg: Window) -> int:
    """Count the monthly means, or return 1 if the leg is not an integer number of months."""
    return _count_records(leg, Duration(months=1)) if _is_multiple_of(leg, Duration(months=1)) else 1


def _build_report_definition(leg: Window, services: Attributes, files: dict[str, dict[str, str]]) -> Element:
    frequency = "1mo" if _is_multiple_of(leg, Duration(months=1)) else f"{leg.length.total_seconds():.0f}s"
    definition = Element("file_definition")
    for file_name, fields in files.items():
        stem = file_name.removesuffix(".nc")
        attributes = {"id": f"seamline_{stem}", "name": stem, "type": "one_file"}
        file = SubElement(definition, "file", attributes | services, output_freq=frequency, enabled="true")
        for name, field_id in fields.items():
            SubElement(file, "field", field_ref=field_id, name=name, operation="average", enabled="true")
    return definition
