"""The interface between an ocean plugin and the supervisor and router."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from coupler.config.ocean_settings import OceanSettings
from coupler.rundir.legs import Leg
from seamline.time import Date, Window

if TYPE_CHECKING:  # Every process imports this module to read run.yaml.
    from seamline.fields import Array, Fields
    from seamline.grid import CurvilinearGrid


@dataclass(frozen=True)
class Command:
    """A process that the supervisor launches."""

    arguments: list[str]
    environment: dict[str, str] = field(default_factory=dict)  # added to the supervisor's environment


class OceanExchange(Protocol):
    """Exchanges fields with the ocean during one leg, in the router process.

    The router calls `receive` and then `send` at the start of each coupling period, and `close` after the last.
    All arrays have the shape (wet_cell_count,), in the order of `array[grid.wet]`. `seamline.fields` defines
    their units and signs.
    """

    steps_in_send: bool = False
    """True if `send` completes the step, so `receive` never blocks. The router then requests the atmosphere
    one window earlier, which does not change the results."""

    def receive(self, time: Date) -> Fields:
        """Return all `OCEAN_SURFACE_FIELDS` at `time`, in float32. They must stay valid until the next call."""

    def send(self, fluxes: Fields, time: Date) -> None:
        """Apply the `OCEAN_FLUX_FIELDS` from `time` until `time + leg.exchange_step`.

        With routed runoff, `fluxes` also holds `RUNOFF_FIELDS`.
        """

    def close(self) -> None:
        """Finish a successful leg. An in-process ocean writes its restart to `leg.staging / "ocean"` here."""


class OceanDriver(ABC):
    """Base class of ocean plugins. The defaults suit an ocean that steps inside the router process.

    Every process imports the driver's module to validate `run.yaml`, and the supervisor and the router each
    construct the driver. Import the model inside the methods, and initialize MPI only in `open_exchange`.
    """

    Settings: ClassVar[type[OceanSettings]] = OceanSettings
    """Validates the `ocean` section of `run.yaml`."""

    def __init__(self, settings: Any) -> None:
        self.settings = settings  # an instance of `Settings`

    @property
    def name(self) -> str:
        """The model name in the attributes of output files."""
        return str(self.settings.model)

    @property
    @abstractmethod
    def grid(self) -> CurvilinearGrid:
        """The tracer grid. It is read several times, so use `functools.cached_property`."""

    @property
    def cores(self) -> int:
        """The number of cores for one member, including the router's."""
        return 1

    @property
    def has_runoff_climatology(self) -> bool:
        """Whether the model reads its own runoff. If so, `ocean.rivers: auto` routes none."""
        return False

    @property
    def requires_runoff(self) -> bool:
        """Whether `ocean.rivers: auto` is an error if there is no runoff of either kind."""
        return False

    @abstractmethod
    def open_exchange(self, leg: Leg, wet: Array) -> OceanExchange:
        """Start the leg in the router: from `leg.previous / "ocean"`, or cold if `leg.previous` is None.

        Args:
            leg: The period, the coupling period and the directories.
            wet: Equal to `grid.wet`, so that the router need not read the grid again.
        """

    # Preflight checks. Each raises SetupError for whatever would make the run fail later.

    def check(self, legs: list[Window], exchange_step: timedelta | None) -> None:
        """Check the configuration against the remaining `legs` and the coupling period `exchange_step`.

        `exchange_step` is None if the atmosphere could not be loaded. Check everything else in that case.
        """
        return

    def check_restart(self, date: Date, previous: Path | None) -> None:
        """Check the state from which a member starts at `date`: the restart directory `previous`, or a cold start."""
        return

    def check_batch_layout(self, member_count: int, is_single_node: bool) -> None:
        """Check that `member_count` oceans can run concurrently in one batch job."""
        return

    def describe_plan(self, previous: Path | None) -> dict[str, list[str]]:
        """Return the ocean's sections of the plan that `seamline check` prints, as lines by heading."""
        return {f"Ocean: {self.name}": []}

    def estimate_restart_bytes(self) -> int:
        """Return a lower bound for the size of one member's ocean restart. Used until the first one exists."""
        return 0

    def estimate_output_bytes(self, period: Window) -> int:
        """Estimate the size of the files that the ocean model itself writes for one member in `period`."""
        return 0

    def record_configuration(self, previous: Mapping[str, Any]) -> dict[str, Any]:
        """Describe the result-affecting configuration that the recorded `run.yaml` settings do not cover.

        Args:
            previous: The record in the restart that the next leg continues. Empty if there is none.

        Returns:
            A flat JSON mapping, with keys such as `namelist namlbc.rn_shlat`, `executable` and
            `input geothermal_heating.nc`. Keys that start with `_` are caches: stored, but never compared.
        """
        return {}

    # The supervisor's calls for each leg, in order.

    def prepare(self, leg: Leg) -> None:
        """Write the model's input files to `leg.work`. `leg.output` already exists."""
        return

    def build_command(self, leg: Leg, router: list[str]) -> Command:
        """Build the command that runs the leg in `leg.work`. `router` is the router's Python arguments."""
        return Command([sys.executable, *router])

    def read_progress(self, leg: Leg) -> int | None:
        """Return a counter that advances between exchanges, such as the time step, or None if there is none."""
        return None

    def find_fatal_error(self, leg: Leg) -> str | None:
        """Return the first error in the model's logs, if any. Called after the process has exited or stalled."""
        return None

    def collect(self, leg: Leg) -> None:
        """Move restarts to `leg.staging / "ocean"` and output to `leg.output`, or raise `RunError`."""
        return
