"""Draw any grid on a cartopy projection. Each pixel takes its nearest cell's value, so no grid has a seam.

Pixels, coastlines and graticules are projected once for each view, and cells are located once for each grid.
"""

import json
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import cartopy.crs as ccrs
import matplotlib.path
import numpy as np
import xxhash
from cartopy.mpl.geoaxes import GeoAxes
from cartopy.mpl.ticker import LatitudeFormatter, LongitudeFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from coupler.plugins.maps import GLOBE, View, find_nearest_cells, sample_cells
from coupler.plugins.plotting.colour_scale import ColourScale, draw_contours, draw_hatching
from seamline.fields import Array

_PIXEL_COUNT = 160_000
_CENTRAL_LONGITUDE = 200  # of a global map, whose edge then divides no ocean basin
_VECTOR_COLUMN_COUNT = 24
_SPHERE = ccrs.Globe(ellipse=None, semimajor_axis=6371e3, semiminor_axis=6371e3)
_LON_LAT = ccrs.PlateCarree(globe=_SPHERE)


class MapProjection:
    """Equal Earth for the globe, stereographic for a polar cap, and equirectangular for a box."""

    def __init__(self, view: View) -> None:
        self.view, self.has_ticks = view, view != GLOBE and not view.pole
        self._cells_by_grid: dict[bytes, Array] = {}
        self._y_stretch = 1.0
        if view.pole:
            self.crs = ccrs.Stereographic(90 * view.pole, globe=_SPHERE)
            radius = np.hypot(
                *self.project(np.zeros(1), np.array([view.south if view.pole > 0 else view.north]))
            )[0]
            self.extent = (-radius, radius, -radius, radius)
        elif view == GLOBE:
            self.crs = ccrs.EqualEarth(_CENTRAL_LONGITUDE, globe=_SPHERE)
            self.extent = (*self.crs.x_limits, *self.crs.y_limits)
        else:
            half_width = (view.east - view.west) / 2
            self.crs = ccrs.PlateCarree(view.west + half_width, globe=_SPHERE)
            self.extent = (-half_width, half_width, view.south, view.north)
            if half_width < 90:  # true shapes at the central latitude
                self._y_stretch = 1 / np.cos(np.radians(np.clip((view.south + view.north) / 2, -60, 60)))
        left, right, bottom, top = self.extent
        self.aspect = self._y_stretch * (top - bottom) / (right - left)  # height / width

    def project(self, lon: Array, lat: Array) -> tuple[Array, Array]:
        points = self.crs.transform_points(_LON_LAT, (lon + 180) % 360 - 180, lat)
        return points[..., 0], points[..., 1]

    @cached_property
    def _pixel_axes(self) -> tuple[Array, Array]:
        left, right, bottom, top = self.extent
        column_count = round(np.sqrt(_PIXEL_COUNT / (2 if self.view.pole else 1) / self.aspect))
        row_count = max(round(column_count * self.aspect), 2)
        return np.linspace(left, right, 2 * column_count + 1)[1::2], np.linspace(
            bottom, top, 2 * row_count + 1
        )[1::2]

    @cached_property
    def pixel_centres(self) -> tuple[Array, Array]:
        """The longitude and latitude of each pixel, with shape (row, column). NaN outside the map."""
        x, y = np.meshgrid(*self._pixel_axes)
        points = _LON_LAT.transform_points(self.crs, x, y)
        points[~np.isfinite(points)] = np.nan
        if self.view == GLOBE:  # the inverse projection wraps around beyond the outline
            row_lat = points[:, x.shape[1] // 2, 1]
            edge = self.project(np.full_like(row_lat, _CENTRAL_LONGITUDE + 179.999), row_lat)[0]
            points[abs(x) > edge[:, None]] = np.nan
        return points[..., 0], points[..., 1]

    def rasterize(self, lon: Array, lat: Array, values: Array) -> Array:
        """Return the (y, x) `values` at `pixel_centres`."""
        if (key := xxhash.xxh3_64_digest(lon.tobytes() + lat.tobytes())) not in self._cells_by_grid:
            self._cells_by_grid[key] = find_nearest_cells(lon, lat, *self.pixel_centres)
        return sample_cells(values, self._cells_by_grid[key])

    def _project_lines(self, lon: Array, lat: Array) -> tuple[Array, Array]:
        """Project polylines that NaN separates, without the points far outside the map or across its edge."""
        x, y = self.project(lon, lat)
        left, right, bottom, top = self.extent
        is_far = (abs(x) > 1.1 * right) | (abs(y - (top + bottom) / 2) > 0.6 * (top - bottom))
        return np.where(is_far | (abs(np.diff(x, prepend=x[0])) > (right - left) / 2), np.nan, x), y

    @cached_property
    def _coastlines(self) -> tuple[Array, Array]:
        lines = json.loads(Path(__file__).with_name("coastlines.json").read_bytes())["tenths_of_degrees"]
        points = np.concatenate([[*line, np.nan, np.nan] for line in lines]).reshape(-1, 2) / 10
        return self._project_lines(points[:, 0], points[:, 1])

    @cached_property
    def _graticule(self) -> tuple[Array, Array]:
        along = np.append(np.linspace(-0.9999, 0.9999, 91), np.nan)
        parallels = (60 * self.view.pole, 75 * self.view.pole) if self.view.pole else range(-60, 61, 30)
        lines = [(_CENTRAL_LONGITUDE + 180 * along, 0 * along + lat) for lat in parallels]
        lines += [(0 * along + lon, 90 * along) for lon in range(0, 360, 45 if self.view.pole else 60)]
        return self._project_lines(*np.concatenate(lines, axis=1))

    def add_axes(self, figure: Figure, rectangle: tuple[float, float, float, float]) -> GeoAxes:
        """Add axes with coastlines, and with ticks or a graticule. `rectangle` is as for `Figure.add_axes`."""
        axes: GeoAxes = figure.add_axes(rectangle, projection=self.crs, autoscale_on=False)
        axes.set(xlim=self.extent[:2], ylim=self.extent[2:], aspect=self._y_stretch)
        if self.view.pole:
            angles = np.linspace(0, 2 * np.pi, 121)
            circle = 0.5 + 0.5 * np.column_stack([np.cos(angles), np.sin(angles)])
            axes.set_boundary(matplotlib.path.Path(circle), transform=axes.transAxes)
            self._label_polar_graticule(axes)
        if self.has_ticks:
            self._set_ticks(axes)
        else:
            axes.plot(*self._graticule, color="0.5", linewidth=0.2, alpha=0.6)
        axes.plot(*self._coastlines, color="0.15", linewidth=0.3)
        return axes

    def _label_polar_graticule(self, axes: GeoAxes) -> None:
        labels = [(45, 38, "45°E"), (135, 38, "135°E"), (225, 38, "135°W"), (315, 38, "45°W")]
        for lon, lat, label in labels:
            x, y = self.project(np.array([lon]), np.array([self.view.pole * lat]))
            axes.text(x[0], y[0], label, size=5, ha="center", va="center")

    def _set_ticks(self, axes: GeoAxes) -> None:
        view, centre = self.view, (self.view.west + self.view.east) / 2
        for axis, low, high, origin, formatter in (
            (axes.xaxis, view.west, view.east, centre, LongitudeFormatter()),
            (axes.yaxis, view.south, view.north, 0, LatitudeFormatter()),
        ):
            ticks = MaxNLocator(4, steps=(1, 2, 3, 6, 9, 10)).tick_values(low, high)
            axis.set_ticks([tick - origin for tick in ticks if low <= tick <= high])
            axis.set(major_formatter=formatter, visible=True)

    def draw_field(self, axes: GeoAxes, lon: Array, lat: Array, values: Array, scale: ColourScale) -> None:
        pixels = scale.make_mappable().to_rgba(
            np.ma.masked_invalid(self.rasterize(lon, lat, values)), bytes=True
        )
        axes.imshow(pixels, origin="lower", extent=self.extent, interpolation="none", aspect=self._y_stretch)

    def draw_hatching(self, axes: GeoAxes, lon: Array, lat: Array, mask: Array) -> None:
        x, y = self._pixel_axes
        draw_hatching(axes, x[::2], y[::2], self.rasterize(lon, lat, mask)[::2, ::2] > 0.5)

    def draw_contours(self, axes: GeoAxes, lon: Array, lat: Array, values: Array, levels: Any) -> None:
        """Contour on the field's own grid, without the cells next to the map's edge."""
        x, y = self.project(lon, lat)
        is_hidden = ~np.isfinite(x + y) | ~self.view.contains(lon, lat)
        for axis in (0, 1):
            is_hidden |= abs(np.gradient(x, axis=axis)) > self.extent[1] / 4
        x, y = np.where(is_hidden, 0, (x, y))
        draw_contours(axes, x, y, np.where(is_hidden, np.nan, values), levels)

    def draw_vectors(
        self, axes: GeoAxes, lon: Array, lat: Array, components: tuple[Array, Array], key: float, units: str
    ) -> None:
        """Draw the eastward and northward `components`, and above the map a key arrow of magnitude `key`."""
        stride = len(self._pixel_axes[0]) // _VECTOR_COLUMN_COUNT
        rasters = (*self.pixel_centres, *(self.rasterize(lon, lat, part) for part in components))
        samples = np.array([raster[stride // 2 :: stride, stride // 2 :: stride] for raster in rasters])
        samples = samples[:, np.isfinite(samples).all(axis=0) & (abs(samples[1]) < 80)]
        if samples.size:
            rotated = self.crs.transform_vectors(_LON_LAT, *samples)
            arrows = axes.quiver(
                *self.project(*samples[:2]), *rotated, scale=18 * key, width=0.003, pivot="middle"
            )
            axes.quiverkey(arrows, 0.97, 1.07, key, f"{key:g} {units}", labelpos="W", labelsep=0.03)


get_projection = cache(MapProjection)
