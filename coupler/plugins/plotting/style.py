"""The size, fonts and file formats of every figure."""

import atexit
import io
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from string import ascii_lowercase
from typing import Any

import matplotlib.style
from fontTools import subset
from matplotlib import font_manager
from matplotlib.figure import Figure

PAGE_WIDTH = 7.2  # inches: two columns of a journal, so a figure is printed at its own size
MISSING_COLOUR = "0.82"
_FONT, _SUBSET_FONT = "DejaVu Sans", "Seamline Sans"  # the licence requires another name for a modified font
_STYLE: Any = {
    "font.family": [_SUBSET_FONT, _FONT],
    "figure.dpi": 200,
    "font.size": 6,
    "axes.titlesize": 6.5,
    "axes.titlelocation": "left",
    "axes.titlepad": 3,
    "axes.titley": 1.0,  # disables matplotlib's slow automatic title placement
    "axes.labelpad": 2,
    "axes.linewidth": 0.5,
    "axes.formatter.useoffset": False,
    "grid.color": "0.9",
    "grid.linewidth": 0.4,
    "hatch.linewidth": 0.3,
    "lines.linewidth": 1,
    "lines.markersize": 4,
    "legend.frameon": False,
    "legend.borderpad": 0,
    "legend.borderaxespad": 0,
    "legend.columnspacing": 1.2,
    "legend.handlelength": 1.6,
    "legend.handletextpad": 0.5,
    "legend.labelspacing": 0.3,
    **{f"{axis}tick.major.{key}": value for axis in "xy" for key, value in (("size", 2), ("width", 0.5), ("pad", 1.5))},
    "image.composite_image": False,
    "pdf.compression": 1,
    "pdf.fonttype": 42,  # TrueType: publishers reject Type 3 fonts
    "text.parse_math": False,  # source names are user input
}  # fmt: skip


@cache
def register_font() -> None:
    """Register a Latin-1 subset of matplotlib's font. Call this before forking, so that it runs only once.

    Matplotlib parses a font's layout tables for each text and each PDF, which doubles the time of a figure.
    """
    options = subset.Options(drop_tables=["GSUB", "GPOS", "GDEF", "MATH", "FFTM"], hinting=False)
    font = subset.load_font(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), options)
    subsetter = subset.Subsetter(options)
    subsetter.populate(unicodes=range(32, 256), text="\N{MINUS SIGN}⁻‰…")
    subsetter.subset(font)
    names = {
        1: _SUBSET_FONT,
        2: "Regular",
        4: _SUBSET_FONT,
        6: _SUBSET_FONT.replace(" ", ""),
    }  # by OpenType ID
    for record in font["name"].names:
        record.string = names.get(record.nameID, record.string)
    with font, tempfile.NamedTemporaryFile(prefix="seamline-", suffix=".ttf", delete=False) as file:
        font.save(file)
    atexit.register(Path(file.name).unlink, missing_ok=True)
    font_manager.fontManager.addfont(file.name)


@contextmanager
def use_style() -> Iterator[None]:
    """Replace the user's matplotlib settings. Create and save figures within this context."""
    register_font()
    with matplotlib.style.context(_STYLE, after_reset=True):
        yield


def format_panel_letter(index: int) -> str:
    """Return "(a)" for index 0, up to "(z)", and then "(aa)", "(bb)" and so on."""
    repeat_count, letter = divmod(index, len(ascii_lowercase))
    return f"({ascii_lowercase[letter] * (repeat_count + 1)})"


def save_figure(figure: Figure, directory: Path, name: str) -> bytes:
    """Write `name`.png and `name`.pdf to `directory`, and return the PNG. Equal figures give equal files."""
    image = io.BytesIO()
    figure.savefig(image, format="png", metadata={"Software": None}, pil_kwargs={"compress_level": 2})
    (directory / f"{name}.png").write_bytes(image.getvalue())
    figure.set_layout_engine("none")  # keeps the layout of the PNG
    figure.savefig(directory / f"{name}.pdf", metadata={"CreationDate": None})
    return image.getvalue()
