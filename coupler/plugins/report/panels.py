"""Panel types. Each draws itself, and yields its data as named variables for the netCDF file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from coupler.plugins.maps import View, choose_view
from coupler.plugins.plotting import grid_layout, ticks
from coupler.plugins.plotting.colour_scale import ColourScale, draw_contours, draw_hatching
from coupler.plugins.plotting.grid_layout import Frame, LegendEntry, Rectangle
from coupler.plugins.plotting.projection import MapProjection, get_projection
from coupler.plugins.plotting.style import MISSING_COLOUR
from coupler.plugins.report.formatting import format_units, truncate_label
from seamline.fields import Array

Variables = Iterator[tuple[str, xr.DataArray]]

_MAX_VECTOR_POINTS = 2000  # a denser scatter plot is an image in the PDF


class Panel(grid_layout.Panel):
    def iter_variables(self) -> Variables:
        raise NotImplementedError


@dataclass(frozen=True)
class _FieldPanel(Panel):
    key: str
    title: str
    field: xr.DataArray  # with units
    colormap: str
    limits: tuple[float, float]
    view: View | None = None
    contours: Sequence[float] = ()  # the levels of labelled isolines
    hatched: xr.DataArray | None = None  # a named mask on the grid of `field`

    def get_colour_scale(self) -> ColourScale:
        return ColourScale(self.colormap, self.limits, format_units(self.field.units))

    def iter_variables(self) -> Variables:
        yield self.key, self.field
        if self.hatched is not None:
            yield f"{self.key}_{self.hatched.name}", self.hatched.astype(np.int8)


@dataclass(frozen=True)
class MapPanel(_FieldPanel):
    """A field over (y, x), with coordinates `lon` and `lat` of that shape."""

    northward: xr.DataArray | None = None  # if given, `field` is the eastward component and arrows are drawn

    def _get_grid(self) -> tuple[Array, Array]:
        coordinates = self.field.coords.variables
        return coordinates["lon"].to_numpy(), coordinates["lat"].to_numpy()

    def _get_projection(self) -> MapProjection:
        return get_projection(self.view or choose_view(*self._get_grid()))

    def get_frame(self) -> Frame:
        projection = self._get_projection()
        left, right, bottom = (0.35, 0.13, 0.13) if projection.has_ticks else (0.1, 0.1, 0)
        return Frame(left, right, bottom, projection.aspect)

    def get_coloured_values(self) -> Array:
        return self.field.to_numpy()[self._get_projection().view.contains(*self._get_grid())]

    def draw(self, figure: Figure, rectangle: Rectangle) -> Any:
        projection, (lon, lat), values = self._get_projection(), self._get_grid(), self.field.to_numpy()
        axes, scale = projection.add_axes(figure, rectangle), self.get_colour_scale()
        projection.draw_field(axes, lon, lat, values, scale)
        if len(self.contours):
            projection.draw_contours(axes, lon, lat, values, self.contours)
        if self.hatched is not None:
            projection.draw_hatching(axes, lon, lat, self.hatched.to_numpy())
        if self.northward is not None:
            components = values, self.northward.to_numpy()
            projection.draw_vectors(axes, lon, lat, components, self.limits[1], scale.label)
        return axes

    def iter_variables(self) -> Variables:
        yield from super().iter_variables()
        if self.northward is not None:
            yield f"{self.key}_northward", self.northward


@dataclass(frozen=True)
class SectionPanel(_FieldPanel):
    """A field over (depth, lat) or (depth, lon)."""

    max_depth: float | None = None  # m, of a linear axis. By default, the full depth on a square-root axis.

    def get_frame(self) -> Frame:
        return Frame(bottom=0.13)

    def get_coloured_values(self) -> Array:
        return self.field.to_numpy()[self.field["depth"].to_numpy() <= (self.max_depth or np.inf)]

    def draw(self, figure: Figure, rectangle: Rectangle) -> Any:
        axes, mappable = figure.add_axes(rectangle), self.get_colour_scale().make_mappable()
        depth, x, values = (*(self.field[name].to_numpy() for name in self.field.dims), self.field.to_numpy())
        axes.pcolormesh(
            x, depth, values, cmap=mappable.cmap, norm=mappable.norm, shading="nearest", rasterized=True
        )
        bottom, x_limits = min(self.max_depth or np.inf, axes.dataLim.y1), axes.get_xlim()
        if not self.max_depth:
            axes.set_yscale("function", functions=(lambda z: np.sqrt(np.clip(z, 0, None)), np.square))
            axes.set_yticks([z for z in (0, 100, 500, 1000, 2000, 4000) if z <= bottom])
        axes.set(ylabel="Depth (m)", xlim=x_limits, ylim=(bottom, 0), facecolor=MISSING_COLOUR)
        ticks.set_degree_ticks(axes, is_latitude="lat" in self.field.dims)
        draw_contours(axes, x, depth, values, self.contours)
        if self.hatched is not None:
            draw_hatching(axes, x, depth, self.hatched.to_numpy())
        return axes


@dataclass(frozen=True)
class Line:
    key: str
    label: str
    colour: str
    x: Array
    y: Array  # (member, x); the ensemble mean is drawn bold and the members thin
    band: tuple[Array, Array] | None = None
    style: str = "-"  # empty for a scatter plot

    def draw(self, axes: Any) -> None:
        if self.band:
            axes.fill_between(self.x, *self.band, color=self.colour, alpha=0.18, linewidth=0)
        for member in self.y if len(self.y) > 1 else ():
            valid = np.isfinite(member)
            axes.plot(self.x[valid], member[valid], color=self.colour, linewidth=0.35, alpha=0.45)
        options: dict[str, Any] = {"linewidth": 1 if len(self.x) < 200 else 0.6}
        if not self.style:
            options = {"marker": ".", "markeredgewidth": 0, "rasterized": len(self.x) > _MAX_VECTOR_POINTS}
            options |= (
                {"markersize": 2, "alpha": 0.4} if len(self.x) > 300 else {"markersize": 5, "alpha": 0.7}
            )
        elif self.style == "-" and len(self.x) < 25:
            options |= {"marker": ".", "markersize": 3}
        axes.plot(self.x, self.y.mean(axis=0), color=self.colour, linestyle=self.style, **options)


@dataclass(frozen=True)
class Axis:
    name: str
    units: str

    def __str__(self) -> str:
        units = format_units(self.units) if self.units != "1" else ""
        name = self.name[:1].upper() + self.name[1:]
        return f"{name} ({units})" if name and units else name or units


TIME_AXIS = Axis("year", "1")  # decimal years of the source's calendar
MONTH_AXIS = Axis("month", "1")
LATITUDE_AXIS = Axis("latitude", "degrees_north")


@dataclass(frozen=True)
class LinePanel(Panel):
    title: str
    x: Axis
    y: Axis
    lines: list[Line]
    has_legend: bool = True
    is_logarithmic: bool = False
    marks_zero: bool = False

    def get_frame(self) -> Frame:
        return Frame(bottom=0.15) if self.x in (MONTH_AXIS, LATITUDE_AXIS) else Frame()

    def get_legend_entries(self) -> list[LegendEntry]:
        lines = [line for line in self.lines if line.label and self.has_legend]
        return [LegendEntry(truncate_label(line.label), line.colour, line.style) for line in lines]

    def draw(self, figure: Figure, rectangle: Rectangle) -> Any:
        axes = figure.add_axes(rectangle, ylabel=str(self.y), axisbelow=True)
        for line in self.lines:
            line.draw(axes)
        if self.marks_zero:
            axes.axhline(0, color="0.3", linewidth=0.4, zorder=1)
        axes.grid()
        if self.is_logarithmic:
            axes.set(xscale="log", yscale="log")
            axes.set_xticks([0.25, 0.5, 1, 2, 4, 7, 20], ["0.25", "0.5", "1", "2", "4", "7", "20"])
            axes.yaxis.set_major_formatter("{x:g}")
            axes.minorticks_off()
        else:
            axes.locator_params(nbins=5, steps=[1, 2, 5, 10], min_n_ticks=3)
        if self.x == TIME_AXIS:
            ticks.set_time_ticks(axes)
        elif self.x == MONTH_AXIS:
            ticks.set_month_ticks(axes)
        elif self.x == LATITUDE_AXIS:
            ticks.set_degree_ticks(axes, is_latitude=True)
        else:
            axes.set_xlabel(str(self.x))
        return axes

    def iter_variables(self) -> Variables:
        for line in self.lines:
            coordinates = {"x": ("x", line.x, {"long_name": self.x.name, "units": self.x.units})}
            attributes = {"long_name": f"{self.title}: {line.label}", "units": self.y.units}
            members = xr.DataArray(line.y, coordinates, ("member", "x"), attrs=attributes)
            yield line.key, members if len(members) > 1 else members[0]
            for side, values in zip(("low", "high"), line.band or (), strict=False):
                yield f"{line.key}_{side}", xr.DataArray(values, coordinates, "x", attrs=attributes)


@dataclass(frozen=True)
class DistributionPanel(Panel):
    """A strip plot of each source's annual means, with their quartiles and median."""

    title: str
    units: str
    samples: list[Line]

    def get_frame(self) -> Frame:
        return Frame(bottom=0.03)

    def get_legend_entries(self) -> list[LegendEntry]:
        return [LegendEntry(truncate_label(sample.label), sample.colour, "") for sample in self.samples]

    def draw(self, figure: Figure, rectangle: Rectangle) -> Any:
        axes = figure.add_axes(rectangle)
        for index, sample in enumerate(self.samples):
            values = sample.y[np.isfinite(sample.y)]
            low, median, high = np.percentile(values, (25, 50, 75))
            jittered = index + 0.4 * (np.arange(len(values)) * 0.618 % 1 - 0.5)
            axes.plot(jittered, values, ".", color=sample.colour, alpha=0.5, markersize=4, markeredgewidth=0)
            axes.plot([index, index], [low, high], color="black", linewidth=2.5, solid_capstyle="butt")
            axes.plot(
                index, median, "o", color="white", markeredgecolor="black", markersize=3, markeredgewidth=0.6
            )
        axes.set(xlim=(-0.6, len(self.samples) - 0.4), xticks=[], ylabel=format_units(self.units))
        axes.locator_params("y", nbins=5, steps=[1, 2, 5, 10])
        return axes

    def iter_variables(self) -> Variables:
        return LinePanel(self.title, TIME_AXIS, Axis("", self.units), self.samples).iter_variables()
