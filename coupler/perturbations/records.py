"""The validated records of one variable, on cells of the ocean grid."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from typing import Any

import numpy as np

from coupler.perturbations.amounts import AmountSpec
from coupler.perturbations.files import Candidates, Catalog
from coupler.perturbations.regrid import Regridder
from seamline.errors import SetupError
from seamline.fields import Array
from seamline.grid import CurvilinearGrid
from seamline.io.plausibility import mask_sentinels, validate_record
from seamline.io.reader import FileVariable, InputFile
from seamline.io.units import find_conversion
from seamline.io.variables import QUANTITIES, Quantity, identify_variable
from seamline.validation import format_location

_ATMOSPHERE_QUANTITIES = {"tauuo": "tauu", "tauvo": "tauv"}


def select_variables(candidates: Candidates, spec: AmountSpec, component: int) -> list[str]:
    """Return the variables that hold the field's own quantity, or else the unknown ones with suitable units."""
    expected = (spec.quantities[component], _ATMOSPHERE_QUANTITIES.get(spec.quantities[component]))
    identities = {name: identify_variable(name, attributes) for name, attributes in candidates.items()}
    matches = {name: match for name, match in identities.items() if match and match.quantity.name in expected}
    if matches or len(spec.quantities) > 1:  # units cannot tell the components of a vector apart
        return [name for name, match in matches.items() if match.is_named] or list(matches)
    unknown = [name for name in candidates if not identities[name]]
    return [name for name in unknown if len(candidates) == 1 or _has_suitable_units(candidates[name], spec)]


def _has_suitable_units(attributes: Mapping[str, Any], spec: AmountSpec) -> bool:
    try:
        return bool(spec.find_conversion(str(attributes.get("units", "")), ""))
    except SetupError:
        return False


class Records:
    """Missing values must be the same in every record, as land is. A cell too far from a value is an error."""

    def __init__(
        self, catalog: Catalog, spec: AmountSpec, component: int, grid: CurvilinearGrid, cells: Array
    ) -> None:
        """`cells` indexes the wet cells."""
        self.catalog, self._spec, self._quantity_name = catalog, spec, spec.quantities[component]
        self.variable = self.catalog.records[0][0]
        self._area: Array | None = None
        first = next(self._iter_source_values([0]))
        self._regridder = regridder = Regridder(
            self.catalog.lon, self.catalog.lat, np.isfinite(first), grid, cells
        )
        self._area = np.full(
            first.shape, regridder.spacing**2
        )  # enough to tell a global grid from a regional one
        self._is_missing = np.isnan(first).ravel()[regridder.used_points]
        self.filled_count, self.point_count = int(regridder.is_filled.sum()), first.size
        if len(uncovered := cells[regridder.is_uncovered]):
            location = format_location(grid.lon[grid.wet][uncovered[0]], grid.lat[grid.wet][uncovered[0]])
            raise SetupError(
                f"{self.variable.describe_record(self.catalog.records[0][1])} has missing values, or does not reach, "
                f"at {len(uncovered)} ocean cells of the region, such as {location}.",
                "Fill the file there, as with `cdo setmisstonn`, or restrict region.",
            )

    def iter_values(self, indices: Iterable[int]) -> Iterator[Array]:
        """Yield the records `indices` in SI units, each of shape (cell,)."""
        indices, points = list(indices), self._regridder.used_points
        for index, values in zip(indices, self._iter_source_values(indices), strict=True):
            variable, record = self.catalog.records[index]
            subject = variable.describe_record(record)
            if count := np.count_nonzero(np.isnan(values).ravel()[points] != self._is_missing):
                raise SetupError(
                    f"The missing values of {subject} differ from those of the first record at {count} points "
                    "of the region.",
                    "Fill the gaps in the file, or restrict region.",
                )
            self._spec.check_range(values.ravel()[points[~self._is_missing]], subject)
            yield self._regridder.regrid(values)

    def _iter_source_values(self, indices: list[int]) -> Iterator[Array]:
        records = (self.catalog.records[index] for index in indices)
        for location, group in groupby(records, key=lambda record: record[0].location):
            with InputFile(location) as file:
                for variable, record in group:
                    yield self._convert_record(
                        file.read_record(variable, record, dtype=np.float64), variable, record
                    )

    def _convert_record(self, stored: Array, variable: FileVariable, record: int) -> Array:
        spec = self._spec
        conversion = spec.find_conversion(variable.units, str(variable))
        if np.isnan(stored).all():
            raise SetupError(
                f"{variable.describe_record(record)} has only missing values.", "Remove the record."
            )
        if self._quantity_name in QUANTITIES and not (spec.is_difference or spec.is_flux):
            quantity = QUANTITIES[self._quantity_name]
            to_quantity = find_conversion(variable.units, quantity.units)
            mask_sentinels(stored, quantity, to_quantity, variable)
            validate_record(
                stored * to_quantity.scale + to_quantity.offset, quantity, variable, record, self._area
            )
        else:
            # The range excludes the sentinel -999, and is symmetric because the sign is applied afterwards.
            limit = min(max(map(abs, spec.valid_range)), 900)
            mask_sentinels(
                stored, Quantity("", "", spec.units, typical_range=(-limit, limit)), conversion, variable
            )
        sign = _find_downward_sign(variable) if spec.is_flux else 1
        return np.asarray(sign * (stored * conversion.scale + conversion.offset))


def _find_downward_sign(variable: FileVariable) -> int:
    """Return the factor that makes a flux positive into the ocean. Without metadata it is 1."""
    if (positive := str(variable.attributes.get("positive")).strip().lower()) in ("up", "down"):
        return -1 if positive == "up" else 1
    if identity := identify_variable(variable.name, variable.attributes):
        return -identity.sign if identity.quantity.positive == "up" else identity.sign
    return (
        -1 if re.search("upward|upwelling|out_of|evapo", str(variable.attributes.get("standard_name"))) else 1
    )
