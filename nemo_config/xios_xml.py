"""Read XIOS's XML files, with its rules for includes and for the inheritance of attributes."""

import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from seamline.errors import SetupError

Attributes = dict[str, str]

FILE_TAGS = ("file_definition", "file_group", "file")
FIELD_TAGS = ("field_definition", "field_group", "field")
_MAX_INCLUDE_COUNT = 200
_MAX_FILE_BYTES = 50_000_000
_MAX_DEPTH = 100
_COMMENT = re.compile(rb"<!--.*?(?:-->|\Z)", re.DOTALL)
_ATTRIBUTE_VALUE = re.compile(rb'=\s*"[^"\n]*"')
_BARE_AMPERSAND = re.compile(rb"&(?!(?:lt|gt|amp|quot|apos|#\w+);)")


def parse_file(path: Path) -> Element:
    """Parse one file. Like XIOS, accept `--` in a comment, `<` in an attribute value and a bare `&`."""
    try:
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise SetupError(
                f"{path} is larger than {_MAX_FILE_BYTES:,} bytes.", "Check that it is the right file."
            )
        content = _COMMENT.sub(lambda match: b"\n" * match[0].count(b"\n"), path.read_bytes().strip())
        content = _ATTRIBUTE_VALUE.sub(lambda match: match[0].replace(b"<", b"&lt;"), content)
        return ElementTree.fromstring(_BARE_AMPERSAND.sub(b"&amp;", content))
    except OSError as error:
        raise SetupError(
            f"Cannot read {path}: {error.strerror}.", "A NEMO with XIOS needs its XML files in ocean.folder."
        ) from None
    except (ElementTree.ParseError, LookupError, ValueError) as error:  # the latter two: unknown encoding
        raise SetupError(f"{path} is not well-formed XML: {error}.", "Correct it.") from None


def expand_includes(root: Element, path: Path, tags: tuple[str, ...]) -> None:
    """Replace the `src` attribute of each element in `tags` by the content of the file that it names.

    Args:
        root: Modified in place. Each remaining `src` becomes relative to the directory of `path`.
        path: The `iodef.xml` that `root` was read from.
        tags: The elements to expand.
    """
    include_count = 0
    pending = [(root, Path(), 0)]
    while pending:
        element, directory, depth = pending.pop()
        if depth > _MAX_DEPTH or include_count > _MAX_INCLUDE_COUNT:
            raise SetupError(
                f"{path} exceeds {_MAX_INCLUDE_COUNT} includes or {_MAX_DEPTH} levels of nesting.",
                "Check that no file includes itself.",
            )
        pending += [(child, directory, depth + 1) for child in element]
        if not (source := element.get("src", "").strip()):
            continue
        # Recent XIOS resolves `src` against the including file, older XIOS against the working directory.
        if directory != Path() and (path.parent / directory / source).is_file():
            source = str(directory / source)
        if element.tag in tags:
            include_count += 1
            included = parse_file(path.parent / source)
            del element.attrib["src"]
            element.attrib.update(included.attrib)
            element[:0] = included
            if "src" in included.attrib:
                raise SetupError(
                    f"The root element of {path.parent / source} has a src attribute.",
                    "Include the file that it names directly.",
                )
            pending += [(child, Path(source).parent, depth + 1) for child in included]
        elif (path.parent / source).is_file():
            element.set("src", source)
        else:
            raise SetupError(f"{path} includes {source}, which is missing.", "Add it to ocean.folder.")


def group_file_definitions(context: Element) -> None:
    """Move the files of `context` into one `file_group`, so that a file added later inherits nothing.

    XIOS merges all `file_definition` elements of a context into one, whose attributes apply to every file.
    """
    group = Element("file_group")
    definitions = context.findall("file_definition")
    for definition in definitions:
        group.attrib |= {key: value for key, value in definition.items() if key != "id"}
        group.extend(definition)
        context.remove(definition)
    if definitions:
        ElementTree.SubElement(context, "file_definition").append(group)


def iter_leaves(
    parent: Element, tags: tuple[str, ...], inherited: Attributes | None = None
) -> Iterator[tuple[Element, Attributes]]:
    """Yield each `file` or `field` below `parent`, with its own attributes and those of its groups.

    Args:
        tags: `FILE_TAGS` or `FIELD_TAGS`.
    """
    for element in parent:
        if element.tag in tags:
            attributes = (inherited or {}) | element.attrib
            if element.tag == tags[-1] or "group_ref" in element.attrib:
                yield element, attributes
            if element.tag != tags[-1]:
                attributes = {key: attributes[key] for key in attributes.keys() - {"id", "group_ref"}}
                yield from iter_leaves(element, tags, attributes)


def is_true(text: str) -> bool:
    return text.strip(". \t\r\n").lower() == "true"


def is_enabled(attributes: Attributes) -> bool:
    return is_true(attributes.get("enabled", "true"))


def is_read(attributes: Attributes) -> bool:
    return attributes.get("mode", "").strip() == "read"


def list_enabled_fields(file: Element) -> list[Attributes]:
    return [attributes for _, attributes in iter_leaves(file, FIELD_TAGS) if is_enabled(attributes)]
