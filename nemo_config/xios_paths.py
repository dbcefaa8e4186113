"""The files that XIOS reads and writes. Output paths are confined to the leg's work directory."""

import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

from nemo_config.xios_xml import FILE_TAGS, Attributes, is_enabled, is_read, iter_leaves, parse_file

_FIXED_OUTPUT = (
    r"xios_(client|server\d?)_\d+\.(out|err)|xios_registry\.bin|__xios_publisher::.*|graph_data_.*"
)
_DEFAULT_WEIGHTS = "xios_interpolation_weights_*.nc"
_DATE = r"\d[\d_+-]*"
_PLACEHOLDER = re.compile(r"(@\w+@|%\w+%)")
_PLACEHOLDER_PATTERNS = {"@expname@": ".+", "@freq@": r"\d+[a-z]+", "%file_name%": ".+"}


def relocate_paths(root: Element, directory: Path) -> None:
    """Make inputs outside `directory` absolute, and drop the directories from the names of output files."""
    for element in root.iterfind(".//*[@src]"):
        element.set("src", _make_absolute_if_outside(element.attrib["src"], directory))
    for file, attributes in _iter_files(root):
        if is_read(attributes):
            file.set("name", _make_absolute_if_outside(_get_name(attributes), directory))
            continue
        for key in ("name", "name_suffix", "ts_prefix"):
            if "/" in attributes.get(key, ""):
                file.set(key, re.sub(r"^[./]+", "", attributes[key]).replace("/", "_"))


def _make_absolute_if_outside(name: str, directory: Path) -> str:
    return str(directory.absolute() / name) if ".." in Path(name).parts else name


def _iter_files(root: Element) -> Iterator[tuple[Element, Attributes]]:
    for context in root:
        yield from iter_leaves(context, FILE_TAGS)


def _get_name(attributes: Attributes) -> str:
    return attributes.get("name", attributes.get("id", ""))


def list_input_files(root: Element, directory: Path) -> list[str]:
    """Return the includes, `mode="read"` files and interpolation weights that exist in or from `directory`."""
    names: list[str] = []
    pending = [(root, Path())]
    while pending:
        tree, parent = pending.pop()
        for element in tree.iter():
            if source := element.get("src", "").strip():
                name = str(parent / source if (directory / parent / source).is_file() else Path(source))
                if name not in names:
                    names.append(name)
                    pending.append((parse_file(directory / name), Path(name).parent))
            elif element.tag == "interpolate_domain" and element.get("mode", "").strip().startswith("read"):
                names += _find_files(directory, element.get("weight_filename", _DEFAULT_WEIGHTS))
    for _, attributes in _iter_files(root):
        if is_read(attributes) and is_enabled(attributes):
            stem = _PLACEHOLDER.sub("*", _get_name(attributes) + attributes.get("name_suffix", ""))
            names += _find_files(directory, stem + ("*.nc" if "split_freq" in attributes else ".nc"))
    return list(dict.fromkeys(names))


def _find_files(directory: Path, pattern: str) -> list[str]:
    parent = Path(pattern).parent
    return sorted(str(parent / path.name) for path in (directory / parent).glob(Path(pattern).name))


def build_output_pattern(root: Element) -> re.Pattern[str]:
    """Return a pattern for the names of the files that XIOS may write, those that are disabled included."""
    patterns = {_FIXED_OUTPUT}
    for _, attributes in _iter_files(root):
        if not is_read(attributes):
            stem = _convert_name_to_pattern(_get_name(attributes) + attributes.get("name_suffix", ""))
            patterns.add(rf"{stem}(_{_DATE})?\.nc")  # the dates of split_freq, and the server's rank
            if attributes.get("timeseries", "none").strip() != "none":
                prefix = (
                    _convert_name_to_pattern(attributes["ts_prefix"]) if "ts_prefix" in attributes else stem
                )
                patterns.add(rf"{prefix}_.+\.nc")
    return re.compile("|".join(sorted(patterns)))


def _convert_name_to_pattern(name: str) -> str:
    return "".join(
        _PLACEHOLDER_PATTERNS.get(part.lower(), _DATE) if index % 2 else re.escape(part)
        for index, part in enumerate(_PLACEHOLDER.split(name))
    )
