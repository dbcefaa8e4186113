"""Range checks of exchanged fields."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from seamline.errors import BlowUpError
from seamline.fields import Array, Fields, FieldTable
from seamline.time import Date


def format_location(lon: float, lat: float) -> str:
    """Format a position in degrees as `45.50N 160.00W`."""
    lon = (lon + 180) % 360 - 180
    return f"{abs(lat):.2f}{'S' if lat < 0 else 'N'} {abs(lon):.2f}{'W' if lon < 0 else 'E'}"


@dataclass(frozen=True)
class RangeValidator:
    """Raises `BlowUpError` for a value that is outside its field's valid range, or is not finite.

    `source` starts the error message. `lon` and `lat` are in degrees, and broadcast to a field's shape.
    """

    source: str
    table: FieldTable
    lon: Array
    lat: Array
    range_masks: Mapping[str, Array] = field(default_factory=dict)
    """By field, the cells in which its range applies; by default all. The other cells need only be finite."""

    def check(self, fields: Fields, time: Date) -> None:
        for name, values in fields.items():
            low, high = self.table[name].valid
            if float(values.min()) >= low and float(values.max()) <= high:  # a NaN fails both
                continue
            excess = np.maximum(low - values.astype(float), values.astype(float) - high)
            if name in self.range_masks:
                excess[~self.range_masks[name] & np.isfinite(values)] = 0
            if not excess.max() <= 0:
                raise self._build_error(name, values, excess, time)

    def _build_error(self, name: str, values: Array, excess: Array, time: Date) -> BlowUpError:
        low, high = self.table[name].valid
        worst_index = np.unravel_index(np.argmax(excess), values.shape)  # argmax takes a NaN first
        lon, lat = (
            float(np.broadcast_to(angle, values.shape)[worst_index]) for angle in (self.lon, self.lat)
        )
        return BlowUpError(
            f"{self.source} gave {name} = {values[worst_index]:.6g} {self.table[name].units} at "
            f"{format_location(lon, lat)} on {time}, "
            f"outside {low:g} to {high:g} ({np.count_nonzero(~(excess <= 0))} of {values.size} cells are).",
            "The field was not sent. Check that model's input and state at that location.",
        )
