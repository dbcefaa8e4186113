"""The variables in the user's files, and reading a record onto any latitude-longitude grid."""

import glob
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from atmos_adapter.files.fields import FIELD_QUANTITIES, split_sign
from seamline.errors import SetupError
from seamline.fields import Array
from seamline.grid import LatLonGrid
from seamline.io.files import is_dataset_directory, list_datasets
from seamline.io.identity import find_identity_conflict
from seamline.io.plausibility import mask_sentinels, validate_record
from seamline.io.reader import FileVariable, InputFile
from seamline.io.units import Conversion, find_conversion
from seamline.io.variables import QUANTITIES, Quantity, identify_variable

MAX_OPEN_FILES = 32
_MAX_HEIGHT = 100  # m; the upper limit of wind_height and air_height
_ROLE = "atmosphere file"


@dataclass(frozen=True, eq=False)
class FieldVariable:
    """A variable that supplies a field."""

    variable: FileVariable
    quantity: Quantity
    conversion: Conversion  # to the field's units and sign
    is_named: bool  # False if only its standard_name matched


class FileCatalog:
    """`patterns` and `names` are the settings `paths` and `names`."""

    def __init__(self, patterns: list[Path], names: dict[str, str]) -> None:
        self._names = names
        self._open_file = lru_cache(MAX_OPEN_FILES)(partial(InputFile, role=_ROLE))
        self.paths = sorted({path for pattern in patterns for path in _expand_pattern(pattern)})
        self.conflicts: dict[str, str] = {}  # by field, why a variable with its standard name was not used
        self._axes: dict[FileVariable, tuple[Array, Array]] = {}
        for path in self.paths:
            self._scan_file(path)

    def _scan_file(self, path: Path) -> None:
        with InputFile(path, _ROLE) as file:
            variables = [file.describe(name) for name, v in file.handle.variables.items() if v.ndim > 1]
            if not (gridded := [variable for variable in variables if variable.coordinates]):
                raise SetupError(
                    f"{path} has no variable with a longitude and a latitude.",
                    "Name its coordinates 'longitude' and 'latitude', or remove it from paths.",
                )
            axes = {}
            for variable in gridded:
                if variable.coordinates not in axes:
                    axes[variable.coordinates] = _read_global_axes(file, variable)
                self._axes[variable] = axes[variable.coordinates]

    def find_variables(self, field: str) -> list[FieldVariable]:
        """Return the variables for `field` in all files, under the best-ranked name that any file has."""
        quantities = [split_sign(name) for name in FIELD_QUANTITIES[field].split()]
        if field in self._names:
            name, sign = split_sign(self._names[field].lower())
            variables = [v for v in self._axes if name in (v.name.lower(), v.attributes.get("standard_name"))]
            if not variables:
                raise SetupError(f"No file holds '{self._names[field]}'.", f"Correct names.{field}.")
            return [_bind_variable(variable, QUANTITIES[quantities[0][0]], sign) for variable in variables]
        identities = {v: match for v in self._axes if (match := identify_variable(v.name, v.attributes))}
        for name, sign in quantities:
            matches = {v: match for v, match in identities.items() if match.quantity.name == name}
            for variable, match in list(matches.items()):
                if conflict := find_identity_conflict(match, variable, _MAX_HEIGHT):
                    self.conflicts[field] = f"{variable} is not used: {conflict}."
                    del matches[variable]
            if matches:
                best_rank = min(match.name_rank for match in matches.values())
                return [
                    _bind_variable(variable, match.quantity, sign * match.sign, match.is_named)
                    for variable, match in matches.items()
                    if match.name_rank == best_rank
                ]
        return []

    def get_axes(self, variable: FileVariable) -> tuple[Array, Array]:
        """Return the variable's longitudes, eastward from 0, and its latitudes, northward."""
        lon, lat = self._axes[variable]
        return np.unique(lon), np.unique(lat)

    def read_record(
        self, source: FieldVariable, record: int, lon: Array, lat: Array, period: float = 1
    ) -> Array:
        """Read one record in SI units, interpolated bilinearly to (lat, lon). A sum is divided by `period` seconds."""
        variable, conversion = (
            source.variable,
            replace(source.conversion, scale=source.conversion.scale / period),
        )
        if variable.extra_dimensions:
            raise SetupError(
                f"{variable} has the dimensions {tuple(variable.sizes)}.",
                "Select one level or member, so that time, latitude and longitude remain.",
            )
        values = self._open_file(variable.location).read_record(variable, record).astype(np.float64)
        sentinels = mask_sentinels(values, source.quantity, conversion, variable)
        if not np.isfinite(values).all():
            stored_as = f", stored as {sentinels[0]:g}" if sentinels.size else ""
            raise SetupError(
                f"{variable.describe_record(record)} has missing values{stored_as}.",
                "Fill them, also over land.",
            )
        validate_record(values * conversion.scale + conversion.offset, source.quantity, variable, record)
        file_lon, file_lat = self._axes[variable]
        values = _interpolate_rows(_interpolate_rows(values, file_lat, lat).T, file_lon, lon, period=360).T
        return values * conversion.scale + conversion.offset


def _bind_variable(
    variable: FileVariable, quantity: Quantity, sign: int, is_named: bool = True
) -> FieldVariable:
    try:
        conversion = find_conversion(variable.units, quantity.units)
    except ValueError as error:
        raise SetupError(
            f"Cannot use {variable}: {error}.", f"Convert it, and set units='{quantity.units}'."
        ) from None
    return FieldVariable(variable, quantity, replace(conversion, scale=sign * conversion.scale), is_named)


def _expand_pattern(pattern: Path) -> list[Path]:
    if pattern.exists():
        paths = list_datasets(pattern) if is_dataset_directory(pattern) else [pattern]
    else:
        # The existing directories are literal, since a run directory may be named exp[1].
        root = next(parent for parent in pattern.parents if parent.is_dir())
        paths = [root / name for name in glob.glob(str(pattern.relative_to(root)), root_dir=root)]  # noqa: PTH207
    if not paths:
        raise SetupError(f"There is no netCDF file at {pattern}.", "Correct paths. Unpack a .zip first.")
    return paths


def _read_global_axes(file: InputFile, variable: FileVariable) -> tuple[Array, Array]:
    lon, lat = file.read_coordinates(variable)
    if lon.ndim != 1 or lat.ndim != 1:
        raise SetupError(
            f"{variable} is not on a latitude-longitude grid.", "Regrid it, as with cdo remapbil."
        )
    # Rounding makes a grid equal in single and double precision.
    lon, lat = (lon.round(4) % 360).round(4), lat.round(4)
    try:
        _ = LatLonGrid(np.unique(lon), np.unique(lat), np.empty(0)).area
    except SetupError as error:
        raise SetupError(f"{file.location}: {error.cause}", error.cure) from None
    return lon, lat


def _interpolate_rows(values: Array, source: Array, target: Array, period: float | None = None) -> Array:
    """Interpolate the first axis linearly. The `source` angles may be in any order, and may repeat."""
    angles, rows = np.unique(source, return_index=True)
    if period:
        angles, rows = np.r_[angles[-1] - period, angles, angles[0] + period], np.r_[rows[-1], rows, rows[0]]
        target = target % period
    position = np.interp(target, angles, np.arange(len(angles)))
    lower = position.astype(int)
    weight = (position - lower)[:, None]
    if not weight.any():
        return values[rows[lower]]
    return (1 - weight) * values[rows[lower]] + weight * values[rows[np.ceil(position).astype(int)]]
