"""The coupling loop: the order of operations in one window."""

from dataclasses import dataclass, field
from datetime import timedelta

from coupler.oceans.interface import OceanExchange
from coupler.remap import Remapper
from coupler.router.diagnostics.interface import Diagnostic
from coupler.router.fluxes import FluxCalculator
from coupler.router.remote_atmosphere import RemoteAtmosphere
from coupler.router.timing import WaitTimer
from coupler.router.transforms import TransformChain
from coupler.router.validation import FieldValidators
from coupler.transforms import Exchange
from seamline.fields import ATMOSPHERE_FIELDS, ATMOSPHERE_STATE_FIELDS, Fields
from seamline.time import Date, Window


@dataclass
class CouplingLoop:
    atmosphere: RemoteAtmosphere
    ocean: OceanExchange
    remapper: Remapper
    calculator: FluxCalculator
    transforms: TransformChain
    validators: FieldValidators
    diagnostics: list[Diagnostic]
    exchange_step: timedelta
    is_concurrent: bool  # `coupling.order: overlap`
    atmosphere_state: Fields  # on the ocean grid at the next window's start; empty on a cold start
    date: Date | None = None  # the end of the last interval whose fluxes were sent
    timer: WaitTimer = field(default_factory=WaitTimer)

    def run_coupling_step(self, window: Window) -> None:
        """Exchange fields for one atmosphere step."""
        surface = None
        if not self.atmosphere.pending_boundaries:  # sequential coupling, or the first window of a run
            surface = self._receive_surface(window.start)
            self._request_step(window, surface)
        # If the ocean's surface is available without waiting, queue the next step now to keep the worker busy.
        requests_early = self.is_concurrent and getattr(self.ocean, "steps_in_send", False)
        if requests_early:
            surface = surface or self._receive_surface(window.start)
            self._request_step(window.next, surface)
        output = self._receive_atmosphere_output(window)

        for interval in window.split(self.exchange_step):
            if surface is None or interval.start != window.start:
                surface = self._receive_surface(interval.start)
            fluxes = self.calculator.compute_fluxes(interval, surface)
            terms, fallback_count = self.calculator.budget_terms, self.calculator.fallback_count
            exchange = Exchange(window, interval, output, surface, fluxes, terms, fallback_count)
            exchange = self.transforms.apply_to_fluxes(exchange)
            self.validators.fluxes.check(exchange.fluxes, interval.start)
            self.ocean.send(exchange.fluxes, interval.start)
            self.timer.record_send()

            if self.is_concurrent and not requests_early and interval.start == window.start:
                self._request_step(window.next, surface)
            for diagnostic in self.diagnostics:
                diagnostic.record_exchange(exchange)
            self.date = interval.end

    def _receive_surface(self, time: Date) -> Fields:
        with self.timer.measure_ocean_wait():
            surface = self.ocean.receive(time)
        self.validators.surface.check(surface, time)
        return surface

    def _request_step(self, window: Window, surface: Fields) -> None:
        surface = self.transforms.apply_to_surface(surface, window)
        self.atmosphere.request_step(window, self.remapper.to_atmosphere(surface))

    def _receive_atmosphere_output(self, window: Window) -> Fields:
        """Return the output on the atmosphere grid, after remapping it for the flux calculator."""
        with self.timer.measure_atmosphere_wait():
            output, boundary = self.atmosphere.receive_output(window)
        self.validators.atmosphere.check(output, window.end)
        exchanged = {name: output[name] for name in output if name in ATMOSPHERE_FIELDS}
        remapped = self.remapper.to_ocean(exchanged | {"ice_fraction": boundary["ice_fraction"]})
        end_state = {name: remapped[name] for name in ATMOSPHERE_STATE_FIELDS}
        self.calculator.begin_window(window, self.atmosphere_state or end_state, remapped)
        self.atmosphere_state = end_state
        return output
