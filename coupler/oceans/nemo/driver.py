"""NEMO's plugin class. Every process imports it, so it delegates to modules that are imported on first use."""

from collections.abc import Mapping
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from coupler.oceans import Command, Leg, OceanDriver, OceanExchange
from coupler.oceans.nemo.settings import NemoSettings
from seamline.error_collector import ErrorCollector
from seamline.time import Date, Window

if TYPE_CHECKING:
    from coupler.oceans.nemo.configuration import Configuration
    from coupler.oceans.nemo.leg import NemoLeg
    from seamline.fields import Array
    from seamline.grid import CurvilinearGrid


class NemoDriver(OceanDriver):
    """An unmodified NEMO executable, which shares MPI_COMM_WORLD with the router."""

    Settings = NemoSettings

    @cached_property
    def configuration(self) -> Configuration:
        from coupler.oceans.nemo.configuration import Configuration

        return Configuration(self.settings)

    @property
    def name(self) -> str:
        return f"NEMO {self.configuration.version.name}"

    @property
    def grid(self) -> CurvilinearGrid:
        return self.configuration.grid

    @property
    def cores(self) -> int:
        return self.settings.ranks + 1 + self.configuration.xios_ranks

    @property
    def has_runoff_climatology(self) -> bool:
        return self.configuration.has_runoff_climatology

    @property
    def requires_runoff(self) -> bool:
        return self.grid.is_global

    def open_exchange(self, leg: Leg, wet: Array) -> OceanExchange:
        from coupler.oceans.nemo.exchange import NemoExchange

        return NemoExchange(self.settings, leg, wet)

    def check(self, legs: list[Window], exchange_step: timedelta | None) -> None:
        from coupler.oceans.nemo.input_checks import check_inputs
        from coupler.oceans.nemo.program_checks import check_programs
        from coupler.oceans.nemo.xios_setup import check_xios

        errors = ErrorCollector()
        check_programs(self.configuration, errors)
        check_inputs(self.configuration, legs, exchange_step, errors)
        check_xios(self.configuration, legs, errors)
        errors.raise_if_any()

    def check_restart(self, date: Date, previous: Path | None) -> None:
        from coupler.oceans.nemo.input_checks import check_restarts

        check_restarts(self.configuration, date, previous)

    def check_batch_layout(self, member_count: int, is_single_node: bool) -> None:
        from coupler.oceans.nemo.launcher_check import check_core_binding

        check_core_binding(self.settings.launcher, member_count, is_single_node)

    def describe_plan(self, previous: Path | None) -> dict[str, list[str]]:
        from coupler.oceans.nemo.summary import describe_configuration

        configuration = self.configuration
        return {
            f"Ocean: {self.name}": describe_configuration(configuration, previous),
            "Namelist overrides, besides each leg's steps, dates and restarts": [
                str(override)
                for override in configuration.user_namelists.select_effective(configuration.run_overrides)
            ],
        }

    def estimate_restart_bytes(self) -> int:
        from coupler.oceans.nemo.output_size import estimate_restart_bytes

        return estimate_restart_bytes(self.configuration)

    def estimate_output_bytes(self, period: Window) -> int:
        from coupler.oceans.nemo.output_size import estimate_output_bytes

        return estimate_output_bytes(self.configuration, period)

    def record_configuration(self, previous: Mapping[str, Any]) -> dict[str, Any]:
        from nemo_config.record import build_record

        configuration = self.configuration
        return build_record(
            configuration.coupled, configuration.inputs, configuration.executable.path, previous
        )

    def _open_leg(self, leg: Leg) -> NemoLeg:
        from coupler.oceans.nemo.leg import NemoLeg

        return NemoLeg(self.configuration, leg)

    def prepare(self, leg: Leg) -> None:
        self._open_leg(leg).prepare()

    def build_command(self, leg: Leg, router: list[str]) -> Command:
        return self._open_leg(leg).build_command(router)

    def read_progress(self, leg: Leg) -> int | None:
        return self._open_leg(leg).read_progress()

    def find_fatal_error(self, leg: Leg) -> str | None:
        return self._open_leg(leg).find_fatal_error()

    def collect(self, leg: Leg) -> None:
        self._open_leg(leg).collect()
