"""Write a figure as PNG and PDF, and its data as netCDF."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from coupler.plugins.page import Picture
from coupler.plugins.plotting.grid_layout import draw_panels
from coupler.plugins.plotting.style import save_figure, use_style
from coupler.plugins.report.directory import FORMAT_VERSION
from coupler.plugins.report.panels import LinePanel, Panel

_AXIS_UNITS = {"lon": "degrees_east", "lat": "degrees_north", "depth": "m", "area": "m2"}


@dataclass(frozen=True)
class FigureSpec:
    name: str
    title: str
    caption: str
    panels: Sequence[Panel | None]  # row by row; None leaves a gap
    columns: int = 3
    aspect: float = 0.55  # height / width of a panel that is not a map
    share_y: bool = False  # between line panels with equal units. Those with equal titles always share it.

    @classmethod
    def from_rows(
        cls,
        name: str,
        title: str,
        caption: str,
        rows: Sequence[Sequence[Panel]],
        columns: int = 3,
        aspect: float = 0.5,
    ) -> FigureSpec:
        """Pack `rows` into the grid. One that does not fit the current grid row starts the next."""
        if columns == 3 and max(map(len, rows), default=0) in (2, 4):
            columns = 2
        panels: list[Panel | None] = []
        for row in rows:
            free = -len(panels) % columns
            panels += [*[None] * (free if len(row) > free else 0), *row]
        return cls(name, title, caption, panels, columns, aspect)


def render_figure(spec: FigureSpec, directory: Path) -> Picture:
    _write_data(spec, directory / f"{spec.name}.nc")
    with use_style():
        png = save_figure(draw_figure(spec), directory, spec.name)
    return Picture(
        spec.title, png, spec.caption, [f"{spec.name}.{suffix}" for suffix in ("pdf", "png", "nc")]
    )


def draw_figure(spec: FigureSpec) -> Figure:
    figure, all_axes = draw_panels(spec.panels, spec.columns, spec.aspect)
    groups = defaultdict(list)
    for panel, axes in zip(filter(None, spec.panels), all_axes, strict=True):
        if isinstance(panel, LinePanel):
            groups[panel.y.units, spec.share_y or panel.title].append(axes)
    for group in groups.values():
        lows, highs = zip(*(axes.get_ylim() for axes in group), strict=True)
        for axes in group:
            axes.set_ylim(min(lows), max(highs))
            if not 1e-3 < max(-min(lows), max(highs)) < 1e5:  # a common factor would overlap the title
                axes.yaxis.set_major_formatter(_format_exponential)
    return figure


def _format_exponential(value: float, _: int | None) -> str:
    text = np.format_float_scientific(value, precision=4, trim="-", exp_digits=1) if value else "0"
    return text.replace("-", "\N{MINUS SIGN}")


def _write_data(spec: FigureSpec, path: Path) -> None:
    with netCDF4.Dataset(path, "w") as file:
        file.setncatts({"title": spec.title, "comment": spec.caption, "seamline_report": FORMAT_VERSION})
        templates: list[xr.DataArray] = []  # one for each distinct set of coordinates
        for panel in filter(None, spec.panels):
            for key, array in panel.iter_variables():
                suffix = next(
                    (n for n, template in enumerate(templates) if _has_same_coordinates(template, array)),
                    len(templates),
                )
                if suffix == len(templates):
                    templates.append(array)
                    for name, size in array.sizes.items():
                        file.createDimension(f"{name}_{suffix}", size)
                    for name, axis in array.coords.items():
                        units = {"units": _AXIS_UNITS.get(str(name), "")}
                        _write_variable(file, f"{name}_{suffix}", axis, suffix, units | axis.attrs)
                coordinates = " ".join(f"{name}_{suffix}" for name in array.coords)
                _write_variable(
                    file, key, array, suffix, array.attrs | {"panel": panel.title, "coordinates": coordinates}
                )


def _has_same_coordinates(a: xr.DataArray, b: xr.DataArray) -> bool:
    return (a.sizes, [*a.coords]) == (b.sizes, [*b.coords]) and all(
        a.coords.variables[name].equals(b.coords.variables[name]) for name in a.coords
    )


def _write_variable(
    file: Any, name: str, array: xr.DataArray, suffix: int, attributes: dict[str, Any]
) -> None:
    variable = file.createVariable(name, array.dtype, [f"{dimension}_{suffix}" for dimension in array.dims])
    variable.setncatts(attributes)
    variable[...] = array.to_numpy()
