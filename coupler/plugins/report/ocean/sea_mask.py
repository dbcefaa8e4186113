"""The land and sea of a flow variable. CMIP's files mark land as missing, and NEMO's as zero."""

import numpy as np

from coupler.plugins.sources import OpenFiles, Variable
from seamline.fields import Array


class SeaMask:
    """The masks that the first record of `variable` implies.

    Attributes:
        is_ocean: Over (y, x), the points that the flow crosses at any level.
    """

    def __init__(self, variable: Variable) -> None:
        with OpenFiles() as files:
            first = variable.read(0, files)
        self._is_present = np.isfinite(first)
        has_flow = self._is_present & (first != 0)
        is_ocean = has_flow if has_flow.any() else self._is_present  # an ocean at rest has no flow
        self.is_ocean = is_ocean.any(axis=0) if variable.levels else is_ocean

    def fill_land(self, values: Array, record: Array) -> Array:
        """Set `values`, in place, to 0 where `record` is always missing, and to NaN where that has changed."""
        is_present = np.isfinite(record)
        values[~is_present] = 0
        values[is_present != self._is_present] = np.nan
        return values
