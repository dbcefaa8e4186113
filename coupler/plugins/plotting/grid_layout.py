"""Lay out lettered panels in a grid, in inches. Matplotlib's layout engines would draw everything twice."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import batched, groupby
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from coupler.plugins.plotting.colour_scale import ColourScale
from coupler.plugins.plotting.style import PAGE_WIDTH, format_panel_letter
from seamline.fields import Array

type Rectangle = tuple[float, float, float, float]

_LINE_HEIGHT, _CHARACTER_WIDTH = 0.112, 0.051  # of a title or a legend label
_BAR_HEIGHT, _BAR_ROW_HEIGHT, _MAX_BAR_WIDTH = 0.055, 0.23, 2.6
_ROW_GAP = 0.1


@dataclass(frozen=True)
class LegendEntry:
    label: str
    colour: str
    style: Any  # a matplotlib line style; empty for a scatter plot


@dataclass(frozen=True)
class Frame:
    """The margins that a panel needs for its ticks and axis labels, in inches."""

    left: float = 0.54
    right: float = 0.13
    bottom: float = 0.29
    aspect: float | None = None  # height / width, if it is fixed


class Panel:
    """One panel of a figure. The layout draws its title, its colour bar and its legend."""

    title: str

    def get_frame(self) -> Frame:
        return Frame()

    def get_colour_scale(self) -> ColourScale | None:
        return None

    def get_coloured_values(self) -> Array:
        """Return the visible values, which determine the arrows of the colour bar."""
        return np.empty(0)

    def get_legend_entries(self) -> list[LegendEntry]:
        return []

    def draw(self, figure: Figure, rectangle: Rectangle) -> Any:
        """Add axes at `rectangle`, in figure coordinates, draw on them and return them."""
        raise NotImplementedError


def draw_panels(panels: Sequence[Panel | None], column_count: int, aspect: float) -> tuple[Figure, list[Any]]:
    """Draw `panels` row by row. Call this within `use_style`.

    Adjacent panels with equal colour scales share a colour bar. Legends are below the axes, clear of the data.

    Args:
        panels: None leaves a gap.
        column_count: The number of columns in `PAGE_WIDTH`.
        aspect: Height / width of a panel whose frame does not fix it.

    Returns:
        The figure, and the axes of each panel that is not None.
    """
    column_width, shared_entries = PAGE_WIDTH / column_count, _find_shared_legend(panels)
    titles = _iter_titles(list(filter(None, panels)), column_width)
    rows = [
        _Row(
            {column: (panel, next(titles)) for column, panel in enumerate(row) if panel},
            column_width,
            aspect,
            not shared_entries,
        )
        for row in batched(panels, column_count, strict=False)
        if any(row)
    ]
    width = column_width * min(column_count, len(panels))
    legend_height = _measure_legend(shared_entries, width)[1]
    top = sum(row.height for row in rows) + legend_height
    figure, all_axes = Figure((width, top + 0.02)), []
    for row in rows:
        all_axes += row.draw(figure, top)
        top -= row.height
    _draw_legend(figure, shared_entries, width / 2, legend_height + _ROW_GAP / 2, width)
    return figure, all_axes


def _iter_titles(panels: list[Panel], column_width: float) -> Iterator[str]:
    for index, panel in enumerate(panels):
        title = f"{format_panel_letter(index)} {panel.title}" if len(panels) > 1 else panel.title
        title = re.sub(r"(?<= )-(?=\d)", "\N{MINUS SIGN}", title)
        length = int((column_width - panel.get_frame().left) / _CHARACTER_WIDTH)
        yield "\n".join(textwrap.fill(line, length) for line in title.splitlines())


@dataclass
class _Row:
    cells: dict[int, tuple[Panel, str]]  # the panel and its title, by column
    column_width: float
    aspect: float
    has_legends: bool

    def __post_init__(self) -> None:
        self._title_height = 0.04 + _LINE_HEIGHT * max(
            title.count("\n") + 1 for _, title in self.cells.values()
        )
        self.height = (
            _ROW_GAP
            + self._title_height
            + max(self._measure_height(panel) for panel, _ in self.cells.values())
        )

    def _measure_axes(self, panel: Panel) -> tuple[float, float]:
        frame = panel.get_frame()
        width = self.column_width - frame.left - frame.right
        if frame.aspect:
            width = min(width, 2.2 / frame.aspect)
        return width, width * (frame.aspect or self.aspect)

    def _measure_height(self, panel: Panel) -> float:
        height = self._measure_axes(panel)[1] + panel.get_frame().bottom
        height += _BAR_ROW_HEIGHT * bool(panel.get_colour_scale())
        return height + self.has_legends * _measure_legend(panel.get_legend_entries(), self.column_width)[1]

    def draw(self, figure: Figure, top: float) -> list[Any]:
        """Draw the row below the height `top`, and return the axes of its panels."""
        size, all_axes, extents = np.tile(figure.get_size_inches(), 2), [], {}
        for column, (panel, title) in self.cells.items():
            frame, (width, height) = panel.get_frame(), self._measure_axes(panel)
            left, bottom = column * self.column_width + frame.left, top - self._title_height - height
            all_axes.append(panel.draw(figure, tuple((left, bottom, width, height) / size)))
            all_axes[-1].set_title(title)
            extents[column] = left, left + width, bottom - frame.bottom
            if self.has_legends:
                centre = min(left + width / 2, (column + 0.55) * self.column_width)
                _draw_legend(
                    figure, panel.get_legend_entries(), centre, bottom - frame.bottom, self.column_width
                )
        for scale, group in groupby(self.cells, lambda column: self.cells[column][0].get_colour_scale()):
            if scale and (columns := list(group)):
                lefts, rights, bottoms = zip(*(extents[column] for column in columns), strict=True)
                span, label_width = rights[-1] - lefts[0], _CHARACTER_WIDTH * len(scale.label) + 0.05
                width = min(0.7 * span, span - label_width - 0.1, _MAX_BAR_WIDTH)
                left = lefts[0] + min((span - width) / 2, span - width - label_width)
                axes = figure.add_axes(
                    tuple((left, min(bottoms) - 0.05 - _BAR_HEIGHT, width, _BAR_HEIGHT) / size)
                )
                scale.draw_bar(axes, [self.cells[column][0].get_coloured_values() for column in columns])
        return all_axes


def _find_shared_legend(panels: Sequence[Panel | None]) -> list[LegendEntry]:
    """Return the entries of one legend for all panels, or none if it would be ambiguous."""
    legends = [panel.get_legend_entries() for panel in panels if panel]
    entries = list(dict.fromkeys(entry for legend in legends for entry in legend))
    symbols, labels = {(entry.colour, entry.style) for entry in entries}, {entry.label for entry in entries}
    is_unambiguous = len(symbols) == len(labels) == len(entries)
    return entries if is_unambiguous and all(legends) and len(legends) > 1 else []


def _measure_legend(entries: list[LegendEntry], width: float) -> tuple[int, float]:
    """Return the column count and the height of a legend that fits in `width`."""
    if not entries:
        return 0, 0
    entry_width = 0.27 + 0.9 * _CHARACTER_WIDTH * max(len(entry.label) for entry in entries)
    row_count = -(-len(entries) // max(int((width - 0.1) / entry_width), 1))
    return -(-len(entries) // row_count), row_count * _LINE_HEIGHT


def _draw_legend(figure: Figure, entries: list[LegendEntry], centre: float, top: float, width: float) -> None:
    if entries:
        figure.legend(
            [
                Line2D([], [], color=e.colour, linestyle=e.style, marker="" if e.style else ".")
                for e in entries
            ],
            [entry.label for entry in entries],
            loc="upper center",
            bbox_to_anchor=(centre, top),
            bbox_transform=figure.dpi_scale_trans,
            ncols=_measure_legend(entries, width)[0],
        )
