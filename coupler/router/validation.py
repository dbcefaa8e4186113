"""Range checks of the fields that enter and leave the router."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from coupler.rundir.field_buffer import FieldRingBuffer
from seamline.description import Description
from seamline.fields import (
    ATMOSPHERE_FIELDS,
    DIAGNOSTIC_FLUX_FIELDS,
    OCEAN_FLUX_FIELDS,
    OCEAN_SURFACE_FIELDS,
    RUNOFF_FIELDS,
    Field,
    Fields,
    FieldTable,
)
from seamline.grid import CurvilinearGrid
from seamline.time import Date
from seamline.validation import RangeValidator

_FINITE_RANGE = -1e30, 1e30


@dataclass(frozen=True)
class RecordingValidator:
    """Records fields before checking them, so that the offending values are available after a blow-up."""

    buffer: FieldRingBuffer
    validator: RangeValidator

    def check(self, fields: Fields, time: Date) -> None:
        self.buffer.record(fields, time)
        self.validator.check(fields, time)


def build_atmosphere_table(atmosphere: Description, unused_fields: Collection[str]) -> FieldTable:
    """Return the valid ranges. `unused_fields` and the model-specific variables need only be finite."""
    table = {
        name: Field(name, attributes["units"], None, "cell", _FINITE_RANGE, attributes["long_name"])
        for name, attributes in atmosphere.extra.items()
    }
    table |= ATMOSPHERE_FIELDS | {
        name: replace(ATMOSPHERE_FIELDS[name], valid=_FINITE_RANGE) for name in unused_fields
    }
    if (
        "shortwave_net" in unused_fields
    ):  # a large value still flattens the diurnal cycle: see `DiurnalShortwaveScaling`
        valid_range = _FINITE_RANGE[0], ATMOSPHERE_FIELDS["shortwave_net"].valid[1]
        table["shortwave_net"] = replace(ATMOSPHERE_FIELDS["shortwave_net"], valid=valid_range)
    return table


class FieldValidators:
    def __init__(
        self,
        atmosphere: Description,
        ocean: CurvilinearGrid,
        buffer_directory: Path,
        source_masks: Fields,
        unused_fields: Collection[str],
        transform_names: Collection[str] = (),
    ) -> None:
        """An atmosphere field's range applies only where its value reaches the ocean.

        Args:
            atmosphere: Gives the atmosphere's grid and model-specific variables.
            ocean: The ocean's grid.
            buffer_directory: Receives the last exchanges, for a blow-up report.
            source_masks: By field, the atmosphere cells that are remapped to the ocean.
            unused_fields: The atmosphere fields from which no flux is taken.
            transform_names: Named in errors about the fluxes.
        """

        def build_validator(name: str, validator: RangeValidator) -> RecordingValidator:
            return RecordingValidator(
                FieldRingBuffer(buffer_directory, name, validator.lon, validator.lat), validator
            )

        table, grid = build_atmosphere_table(atmosphere, unused_fields), atmosphere.grid
        wet_cells = ocean.lon[ocean.wet], ocean.lat[ocean.wet]
        self.atmosphere = build_validator(
            "air", RangeValidator("The atmosphere", table, grid.lon, grid.lat[:, None], source_masks)
        )
        self.surface = build_validator(
            "surface", RangeValidator("The ocean", OCEAN_SURFACE_FIELDS, *wet_cells)
        )
        suffix = f", after the perturbations {', '.join(transform_names)}," if transform_names else ""
        self.fluxes = build_validator(
            "fluxes",
            RangeValidator(
                f"The flux calculation{suffix}",
                OCEAN_FLUX_FIELDS | RUNOFF_FIELDS | DIAGNOSTIC_FLUX_FIELDS,
                *wet_cells,
            ),
        )
