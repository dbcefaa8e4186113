"""Annual means as one matrix: a row per year and member, and a column per grid cell with data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from seamline import regions
from seamline.errors import SetupError
from seamline.fields import Array
from seamline.grid import to_unit_vectors

SCORED_REGIONS = {**regions.INDICES, "tropical_pacific": regions.REGIONS["tropical_pacific"]}


@dataclass(frozen=True, eq=False)
class GridCells:
    """The cells that have data, on a regular or curvilinear grid."""

    grid_lon: Array  # degrees, shape (y, x)
    grid_lat: Array
    flat_indices: Array  # of the cells with data, in the flattened grid
    area: Array  # shape (cells,), in any unit

    @cached_property
    def lon(self) -> Array:
        return self.grid_lon.ravel()[self.flat_indices]

    @cached_property
    def lat(self) -> Array:
        return self.grid_lat.ravel()[self.flat_indices]

    @cached_property
    def points(self) -> Array:
        return to_unit_vectors(self.lon, self.lat)

    @property
    def coordinates(self) -> dict[str, Any]:
        """The xarray coordinates of the output of `to_grid`."""
        return {"lon": (("y", "x"), self.grid_lon), "lat": (("y", "x"), self.grid_lat)}

    def to_grid(self, values: Array) -> Array:
        """Scatter `values` from (..., cells) to (..., y, x). Cells without data are NaN."""
        maps = np.full((*values.shape[:-1], self.grid_lon.size), np.nan, values.dtype)
        maps[..., self.flat_indices] = values
        return maps.reshape(*values.shape[:-1], *self.grid_lon.shape)

    def compute_region_weights(self, boxes: dict[str, regions.Box]) -> dict[str, Array]:
        """Return normalised area weights, shape (cells,), for each box that contains a cell."""
        weights = {}
        for name, box in boxes.items():
            inside = box.contains(self.lon, self.lat)
            if inside.any():
                weights[name] = (self.area * inside / self.area[inside].sum()).astype(np.float32)
        return weights


@dataclass(frozen=True, eq=False)
class AnnualDataset:
    """Concatenated segments of consecutive years. Each member and each gap starts a new segment."""

    name: str  # identifies the input in messages
    variable: str
    calendar: str
    cells: GridCells
    values: Array  # (rows, cells), float32, in K
    years: Array  # of each row
    segment_lengths: Array  # in years

    @property
    def segments(self) -> list[slice]:
        return get_segment_slices(self.segment_lengths)

    @property
    def pair_indices(self) -> Array:
        return get_pair_indices(self.segment_lengths)

    def select_segments(self, segments: Sequence[slice]) -> AnnualDataset:
        """Return the row slices `segments`, each as one segment. No slice may cross a segment boundary."""
        segments = [segment for segment in segments if segment.stop > segment.start]
        rows = np.array([row for segment in segments for row in range(segment.start, segment.stop)], int)
        segment_lengths = np.array([segment.stop - segment.start for segment in segments], int)
        return replace(
            self, values=self.values[rows], years=self.years[rows], segment_lengths=segment_lengths
        )

    def select_cells(self, cells: GridCells) -> AnnualDataset:
        """Select and reorder columns to match `cells`. Raise `SetupError` if one of them has no data."""
        if np.array_equal(cells.points, self.cells.points):
            return replace(self, cells=cells)
        from scipy.spatial import KDTree

        def to_cylinder(grid: GridCells) -> Array:  # keeps the cells of a polar row distinct
            return np.column_stack([to_unit_vectors(grid.lon, 0 * grid.lat), np.radians(grid.lat)])

        distance, nearest = KDTree(to_cylinder(self.cells)).query(to_cylinder(cells))
        if (is_missing := distance > np.radians(0.02)).any():
            first = is_missing.argmax()
            raise SetupError(
                f"{self.name} has no data in {is_missing.sum()} of the {len(is_missing)} cells of the training "
                f"data, such as {cells.lat[first]:g}°N {cells.lon[first]:g}°E.",
                "Use the same grid and mask for both.",
            )
        return replace(self, cells=cells, values=self.values.take(nearest, axis=1))


def get_segment_slices(segment_lengths: Array) -> list[slice]:
    return [slice(start, stop) for start, stop in pairwise([0, *np.cumsum(segment_lengths).tolist()])]


def get_pair_indices(segment_lengths: Array) -> Array:
    """Return the rows that are followed by the next year of the same segment."""
    return np.delete(np.arange(segment_lengths.sum()), np.cumsum(segment_lengths) - 1)
