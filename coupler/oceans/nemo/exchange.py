"""The field exchange with NEMO, in the router process."""

from coupler.oceans import Leg, OceanExchange
from coupler.oceans.nemo.exchange_config import ExchangeConfig
from coupler.oceans.nemo.oasis_component import OasisComponent
from coupler.oceans.nemo.settings import NemoSettings
from coupler.oceans.nemo.wet_cells import WetCells
from nemo_config.conversion import convert_fluxes_to_nemo, convert_surface_from_nemo, mask_initial_ice_fluxes
from seamline.fields import Array, Fields
from seamline.time import Date


class NemoExchange(OceanExchange):
    """Exchanges fields with NEMO through OASIS, on NEMO's native grid."""

    def __init__(self, settings: NemoSettings, leg: Leg, wet: Array) -> None:
        config = ExchangeConfig.read(leg.work)
        self._version = config.nemo_version
        self._ice_steps, self._sublimates = config.ice_steps, config.sublimates
        self._start, self._is_cold_start = leg.period.start, leg.previous is None
        self._wet = WetCells(wet)
        self._surface: Fields = {}
        self._component = OasisComponent(self._version, config.shape)

    def receive(self, time: Date) -> Fields:
        seconds = self._get_elapsed_seconds(time)
        received = {
            field.name: self._wet.gather(self._component.get(field.name, seconds))
            for field in self._version.surface
        }
        self._surface = convert_surface_from_nemo(received, self._version)
        return self._surface

    def send(self, fluxes: Fields, time: Date) -> None:
        seconds = self._get_elapsed_seconds(time)
        if self._is_cold_start and time == self._start:
            fluxes = mask_initial_ice_fluxes(fluxes, self._surface)
        sent = convert_fluxes_to_nemo(fluxes, self._surface, self._version, self._ice_steps, self._sublimates)
        for name, values in sent.items():
            self._component.put(name, seconds, self._wet.scatter(values))

    def close(self) -> None:
        self._component.close()

    def _get_elapsed_seconds(self, time: Date) -> int:
        return round((time - self._start).total_seconds())
