"""Builds the coupling loop for one leg, runs it, and writes the router's restart files."""

import json
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

from coupler.config.flux_options import find_conservation_obstacles
from coupler.config.settings import RunSettings
from coupler.oceans.interface import OceanExchange
from coupler.oceans.registry import open_ocean
from coupler.oceans.runoff_source import is_runoff_routed
from coupler.remap import Remapper
from coupler.router.builtin import BuiltinTransform
from coupler.router.conservation import ConservationCorrection
from coupler.router.diagnostics.alarms import AlarmMonitor
from coupler.router.diagnostics.budget import Budget
from coupler.router.diagnostics.climate import ClimateMonitor
from coupler.router.diagnostics.files import OutputFiles
from coupler.router.diagnostics.means import TimeAverager, build_atmosphere_stream, build_ocean_stream
from coupler.router.fluxes import FluxCalculator
from coupler.router.loop import CouplingLoop
from coupler.router.remote_atmosphere import RemoteAtmosphere
from coupler.router.restart_io import read_restart, write_restart
from coupler.router.runoff.transform import RunoffTransform, load_runoff_weights
from coupler.router.transforms import TransformChain
from coupler.router.validation import FieldValidators
from coupler.rundir.directory import format_member_name
from coupler.rundir.legs import Leg
from coupler.transforms import TransformContext
from coupler.transforms.plugin import build_transform
from coupler.transport.launch import Launch
from coupler.transport.messages import LegSummary, RouterProgress
from seamline.fields import Array
from seamline.time import format_date

_BOUNDARY_RESTART, _ATMOSPHERE_STATE_RESTART = "surface_in_flight", "last_air"


def build_builtin_transforms(
    settings: RunSettings,
    context: TransformContext,
    remapper: Remapper,
    calculator: FluxCalculator,
    leg: Leg,
    cache_directory: Path,
) -> list[BuiltinTransform]:
    """Return the built-in transforms in the order of application: runoff, then conservation."""
    builtins: list[BuiltinTransform] = []
    if is_runoff_routed(open_ocean(settings.ocean), context.atmosphere):
        weights = load_runoff_weights(
            context.ocean_grid, context.atmosphere.grid, remapper.sea_area, cache_directory
        )
        builtins.append(RunoffTransform(weights, context.ocean_grid, leg))
    if settings.fluxes.conserve:
        obstacles = find_conservation_obstacles(
            settings.fluxes, context.atmosphere, context.ocean_grid.is_global
        )
        kinds = [kind for kind, obstacle in obstacles.items() if not obstacle]
        builtins.append(ConservationCorrection(kinds, context, remapper, calculator))
    return builtins


class LegDriver:
    def __init__(
        self,
        launch: Launch,
        settings: RunSettings,
        leg: Leg,
        attempt: int,
        open_exchange: Callable[[Array], OceanExchange],
    ) -> None:
        """`open_exchange` connects to the ocean, given the grid's wet mask."""
        description = launch.read_description(launch.get_worker_index(leg.member))
        assert description is not None
        ocean_name, grid = launch.read_ocean()
        self._leg, self.windows = leg, leg.period.split(description.step)
        is_concurrent = settings.coupling.order == "overlap"
        atmosphere = RemoteAtmosphere(launch, leg, attempt)
        if is_concurrent and (boundary := read_restart(leg, _BOUNDARY_RESTART)[0]):
            atmosphere.request_step(self.windows[0], boundary)  # the step overlaps with the initialisation

        remapper = Remapper.cached(grid, description.grid, launch.run_directory.weights)
        calculator = FluxCalculator(settings.fluxes, grid, description)
        run_period, run_yaml = leg.spec.period, launch.run_directory.run_yaml
        is_first_leg = leg.period.start == run_period.start
        context = TransformContext(grid, description, run_period, leg.exchange_step, leg.member, is_first_leg)
        transforms = TransformChain(
            [
                build_transform(name, section, context, run_yaml)
                for name, section in settings.perturbations.items()
            ],
            grid,
            leg,
            build_builtin_transforms(
                settings, context, remapper, calculator, leg, launch.run_directory.weights
            ),
        )
        provenance = {
            "source": f"{description.name} and {ocean_name}, coupled by Seamline {version('seamline')}",
            "atmosphere": description.name,
            **{f"atmosphere_{key}": value for key, value in description.provenance.items()},
            "ocean": ocean_name,
            "flux_sources": json.dumps(calculator.sources),
            "member": format_member_name(leg.member),
            "settings": json.dumps(settings.get_result_affecting_settings()),
        }
        files = OutputFiles(leg, provenance)
        streams = (
            build_atmosphere_stream(description),
            build_ocean_stream(grid, transforms.output_attributes, transforms.get_output),
        )
        averagers = [
            TimeAverager(stream, frequency, files, ends_run=leg.period.end == run_period.end)
            for frequency in dict.fromkeys(settings.output.frequencies)
            for stream in streams
        ]
        self._alarms = AlarmMonitor(settings.health.alarms, grid, leg)
        self._budget = Budget(
            grid,
            remapper,
            files,
            transforms.budget_terms,
            transforms.budget_diagnostics,
            self._alarms.record_budget,
        )
        self._climate = ClimateMonitor(grid, description.grid, leg)
        source_masks = remapper.get_source_masks()
        self.loop = CouplingLoop(
            atmosphere,
            open_exchange(grid.wet),
            remapper,
            calculator,
            transforms,
            FieldValidators(
                description, grid, leg.recording, source_masks, calculator.unused_fields, transforms.names
            ),
            [*averagers, self._budget, self._alarms, self._climate],
            leg.exchange_step,
            is_concurrent,
            atmosphere_state=read_restart(leg, _ATMOSPHERE_STATE_RESTART)[0],
        )

    def run(self) -> None:
        loop = self.loop
        with loop.atmosphere.replies.watch_directory():
            for window in self.windows:
                loop.run_coupling_step(window)
        write_restart(self._leg, _BOUNDARY_RESTART, next(iter(loop.atmosphere.pending_boundaries), {}))
        write_restart(self._leg, _ATMOSPHERE_STATE_RESTART, loop.atmosphere_state)
        loop.transforms.close()
        for diagnostic in loop.diagnostics:
            diagnostic.close()
        loop.ocean.close()

    def get_progress(self) -> RouterProgress:
        """Safe to call from another thread while `run` executes."""
        date, timer = self.loop.date, self.loop.timer
        return RouterProgress(format_date(date) if date else None, timer.waiting_for, dict(timer.seconds))

    def get_summary(self) -> LegSummary:
        """Safe to call from another thread while `run` executes."""
        return LegSummary(self._budget.get_means(), self._alarms.raised, **self._climate.get_summary())
