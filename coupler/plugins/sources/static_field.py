"""Time-invariant geometry in a mesh file or beside the data. It is read only when an analysis needs it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from seamline.fields import Array
from seamline.io.reader import FileVariable, InputFile

if TYPE_CHECKING:
    from coupler.plugins.sources.grid import AxisOrder


@dataclass(frozen=True, eq=False)
class StaticField:
    variable: FileVariable
    axis_order: AxisOrder
    scale: float = 1  # converts to m
    level_dimension: str | None = None
    level_order: Array | None = None  # the indices of its levels from the surface down, if not as stored

    def read(self) -> Array:
        """Read the field in m, over ([level,] y, x) in the order of its grid."""
        dimensions = (*filter(None, [self.level_dimension]), *self.axis_order.dimensions)
        with InputFile(self.variable.location) as file:
            values = self.axis_order.reorder(file.read_record(self.variable, 0, dimensions))
        return self.scale * (values if self.level_order is None else values[self.level_order])
