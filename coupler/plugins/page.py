"""Write a self-contained HTML page that works offline. All text is escaped."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from seamline.storage import write_atomically


@dataclass(frozen=True)
class Table:
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1  # the remaining columns are numeric and right-aligned


@dataclass(frozen=True)
class Picture:
    title: str
    png: bytes
    caption: str = ""
    files: Sequence[str] = ()  # paths of the figure's files, relative to the page


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Picture | Table | str]


def write_page(
    path: Path, title: str, findings: Sequence[str], sections: Sequence[Section], subtitle: str = ""
) -> None:
    """Write the page atomically. Sections without blocks are omitted."""
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    template = environment.from_string(Path(__file__).with_name("page.html").read_text("utf-8"))
    nonempty = [section for section in sections if section.blocks]
    page = template.render(title=title, subtitle=subtitle, findings=findings, sections=nonempty)
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(page, "utf-8", "replace")
