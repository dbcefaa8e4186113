"""A netCDF file on the model's grid, laid out like ACE2-ERA5's initial conditions and forcing."""

from contextlib import suppress
from pathlib import Path

import numpy as np
from scipy.special import roots_legendre

from seamline.errors import SetupError
from seamline.fields import Array, Fields
from seamline.io import datasets
from seamline.io.plausibility import mask_sentinels
from seamline.io.reader import FileVariable, InputFile
from seamline.io.units import convert_to_si, find_conversion
from seamline.io.variables import identify_variable

Axes = tuple[Array, Array]  # latitudes and longitudes

GRID_TOLERANCE = 0.01  # degrees; the rows of a regular grid are up to 0.26 from the Gaussian ones


class ModelFile(InputFile):
    """Reads the variables `names` as float32 in SI units, in the row and column order of the model's `axes`."""

    def __init__(self, path: Path, role: str, names: list[str], axes: Axes) -> None:
        super().__init__(path, role)
        self.path, self._label, self._names, self._axes = path, f"{role} {path}", names, axes
        self.constant_fields: Fields = {}
        self._layouts: dict[str, tuple[FileVariable, tuple[Array, ...]]] = {}

    def read(self, index: int) -> Fields:
        if missing := [name for name in self._names if name not in self.handle.variables]:
            raise SetupError(
                f"The {self._label} lacks {', '.join(missing)}.",
                "Use the files that were published with the checkpoint.",
            )
        constants = self.constant_fields
        return {
            name: constants[name] if name in constants else self.read_field(name, index)
            for name in self._names
        }

    def read_field(self, name: str, index: int) -> Array:
        if name not in self._layouts:
            self._layouts[name] = self._read_layout(name)
        variable, order = self._layouts[name]
        stored = self.read_record(variable, index)
        if stored.ndim and (identity := identify_variable(name, {})):
            with suppress(
                ValueError
            ):  # variables without units are compared only with the training statistics
                conversion = find_conversion(variable.units, identity.quantity.units)
                mask_sentinels(stored, identity.quantity, conversion, variable)
        values = convert_to_si(stored, variable.units).astype(np.float32, copy=False)
        if not np.isfinite(values).all():
            raise SetupError(
                f"{variable.describe_record(index)} has missing values.",
                "Fill them: the model needs a value in every cell, also on land.",
            )
        # CO2 is a scalar.
        values = values[order] if order else np.broadcast_to(values, [len(axis) for axis in self._axes])
        if not (variable.time and variable.time.dimensions):
            self.constant_fields[name] = values
        return values

    def _read_layout(self, name: str) -> tuple[FileVariable, tuple[Array, ...]]:
        """Return the variable's metadata, and the index that reorders its rows and columns."""
        variable = self.describe(name)
        if variable.extra_dimensions:
            raise SetupError(
                f"'{name}' in the {self._label} has the dimensions {tuple(variable.sizes)}.",
                "Give it only time, latitude and longitude, with their coordinates.",
            )
        stored_axes = self.read_coordinates(variable)[::-1]
        return variable, np.ix_(*map(self._match_axis, stored_axes, self._axes, strict=False))

    def _match_axis(self, stored: Array, expected: Array) -> Array:
        """Return the index of each expected angle among the stored ones."""
        if stored.shape == expected.shape:
            distance = np.abs((stored - expected[:, None] + 180) % 360 - 180)
            if distance.min(axis=1).max() < GRID_TOLERANCE:
                return distance.argmin(axis=1)
        raise SetupError(
            f"The {self._label} is not on the model's grid: "
            f"it has {_describe_axis(stored)}, not {_describe_axis(expected)}.",
            "Use the files that were published with the checkpoint, or regrid to its Gaussian grid.",
        )


def _describe_axis(angles: Array) -> str:
    return f"{angles.size} points from {angles.min():.3f} to {angles.max():.3f} degrees"


def infer_legacy_axes(shape: tuple[int, ...], initial_condition: Path) -> Axes:
    """Return the axes of a legacy checkpoint, which stores only its shape. ACE's grids are Gaussian."""
    row_count, column_count = shape
    with datasets.open_dataset(initial_condition, "initial condition") as dataset:
        first_lon = (datasets.find_coordinate(dataset, "longitude").values.astype(float).round(4) % 360).min()
    lat = np.degrees(np.arcsin(roots_legendre(row_count)[0]))
    return lat, round(first_lon, 4) + np.arange(column_count) * 360 / column_count
