"""The field exchange with the slab ocean."""

from pathlib import Path

import numpy as np

from coupler.oceans import Leg, OceanExchange
from coupler.oceans.climatology import Climatology
from coupler.oceans.sea_ice import IceTransport
from coupler.oceans.slab.column import Columns
from coupler.oceans.slab.q_flux import QFlux
from coupler.oceans.slab.restart import read_state, write_restart
from coupler.oceans.slab.settings import SlabSettings
from seamline.fields import Array, Fields
from seamline.time import Date


def read_columns(restart_directory: Path) -> Columns:
    return Columns(**read_state(restart_directory))


def initialize_columns(climatology: Climatology, date: Date) -> Columns:
    names = ("sea_temperature", "ice_fraction", "ice_volume")
    return Columns.from_surface_state(*(climatology.interpolate(name, date) for name in names))


class SlabExchange(OceanExchange):
    steps_in_send = True

    def __init__(self, settings: SlabSettings, leg: Leg, climatology: Climatology) -> None:
        self._leg = leg
        self._q_flux = QFlux(climatology) if settings.heat_transport else None
        self._q_flux_checksum = climatology.q_flux_checksum if settings.heat_transport else None
        self._ice_transport = IceTransport(climatology.grid) if settings.ice_transport else None
        self.columns = (
            read_columns(leg.previous) if leg.previous else initialize_columns(climatology, leg.period.start)
        )

    def receive(self, time: Date) -> Fields:
        return self.columns.get_surface_state()

    def compute_heating(self, time: Date) -> Array:
        """Return the q-flux in W m-2 for the step that starts at `time`."""
        if self._q_flux is None:
            return np.zeros_like(self.columns.ice_fraction)
        return self._q_flux.compute_heating(time + self._leg.exchange_step / 2, self.columns.ice_fraction)

    def send(self, fluxes: Fields, time: Date) -> None:
        seconds = self._leg.exchange_step.total_seconds()
        self.columns.step(fluxes, self.compute_heating(time), seconds, self._ice_transport)

    def close(self) -> None:
        write_restart(self._leg.staging, self.columns._asdict(), self._q_flux_checksum)
