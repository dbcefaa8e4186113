"""The slab ocean's plugin class. Every process imports it, so its imports are deferred."""

import logging
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from coupler.oceans import Leg, OceanDriver, OceanExchange
from coupler.oceans.slab.settings import SlabSettings
from seamline.time import Date, format_date

if TYPE_CHECKING:
    from coupler.oceans.climatology import Climatology
    from seamline.fields import Array
    from seamline.grid import CurvilinearGrid

_logger = logging.getLogger(__name__)


class SlabDriver(OceanDriver):
    Settings = SlabSettings
    name = "Seamline's mixed layer with thermodynamic sea ice"

    @cached_property
    def _climatology(self) -> Climatology:
        from coupler.oceans.climatology import Climatology

        return Climatology.read()

    @property
    def grid(self) -> CurvilinearGrid:
        return self._climatology.grid

    def check_restart(self, date: Date, previous: Path | None) -> None:
        if not previous or not self.settings.heat_transport:
            return
        from coupler.oceans.slab.restart import read_q_flux_checksum

        if read_q_flux_checksum(previous) != self._climatology.q_flux_checksum:
            _logger.warning(
                f"Warning: the slab ocean's q-flux has changed since {previous} was written. The run continues "
                f"from {format_date(date)} with the new one, so its climate will adjust. To avoid that, finish it "
                "with the Seamline release that began it, or start a new run."
            )

    def open_exchange(self, leg: Leg, wet: Array) -> OceanExchange:
        from coupler.oceans.slab.exchange import SlabExchange

        return SlabExchange(self.settings, leg, self._climatology)
