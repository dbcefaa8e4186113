"""The q-flux: the prescribed heating of the slab that represents ocean heat transport."""

import numpy as np

from coupler.oceans.climatology import Climatology
from seamline.fields import Array
from seamline.time import Date


class QFlux:
    def __init__(self, climatology: Climatology) -> None:
        self._climatology = climatology
        self._area = climatology.grid.area[climatology.grid.wet]

    def compute_heating(self, date: Date, ice_fraction: Array) -> Array:
        """Return the heat flux into the slab in W m-2, shape (wet_cell_count,).

        Cooling under ice freezes water at a rate that no ice thickness limits, so an advance of the ice edge into
        cells of negative q-flux would be unstable. Ice in excess of the climatological concentration therefore
        displaces that cooling to all open water. The global integral is unchanged.
        """
        q_flux, climatological_fraction = (
            self._climatology.interpolate(name, date) for name in ("heat_transport", "ice_fraction")
        )
        excess_cover = np.maximum(ice_fraction - climatological_fraction, 0)
        displaced, open_water = np.minimum(q_flux, 0) * excess_cover, 1 - ice_fraction
        # Not np.dot, whose rounding depends on the number of BLAS threads.
        displaced_mean = (self._area * displaced).sum() / (self._area * open_water).sum()
        return np.asarray(q_flux - displaced + open_water * displaced_mean)
