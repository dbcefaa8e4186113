"""Veros's plugin class. Every process imports it, so its imports are deferred."""

import sys
from collections.abc import Mapping
from datetime import timedelta
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from coupler.oceans import Command, Leg, OceanDriver, OceanExchange
from coupler.oceans.veros.settings import VerosSettings
from seamline.errors import SetupError
from seamline.extras import require_package
from seamline.time import Date, Duration, Window

if TYPE_CHECKING:
    from coupler.oceans.veros.model import VerosModel
    from seamline.fields import Array
    from seamline.grid import CurvilinearGrid

JAX_ENVIRONMENT = {
    "JAX_PLATFORMS": "cpu",  # a GPU belongs to the atmosphere
    "PJRT_NPROC": "1",  # one XLA thread, so that the results do not depend on the number of cores
    # Keep XLA's temporary buffers on glibc's heap. Mapping them anew would add half to the time of each step.
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**32),
}
_OUTPUT_BYTES_PER_WET_CELL = 22  # in one month's file, after compression


@lru_cache(maxsize=1)
def _load_model(settings_json: str) -> VerosModel:
    """The cache lets a router that couples many forecasts initialize and compile the model once."""
    from coupler.oceans.veros.model import VerosModel

    settings = VerosSettings.model_validate_json(settings_json)
    return VerosModel(settings, settings.backend)


class VerosDriver(OceanDriver):
    Settings = VerosSettings
    name = "Veros with Seamline's sea ice"

    @cached_property
    def _model(self) -> VerosModel:
        """The model for the preflight checks, which do not step it. NumPy initializes it sooner than JAX."""
        from coupler.oceans.veros.model import VerosModel

        return VerosModel(self.settings, "numpy")

    @cached_property
    def grid(self) -> CurvilinearGrid:
        from coupler.oceans.veros.grid import build_exchange_grid

        return build_exchange_grid(self._model)

    @property
    def cores(self) -> int:
        return 2 if self.settings.backend == "jax" else 1

    def open_exchange(self, leg: Leg, wet: Array) -> OceanExchange:
        from coupler.oceans.veros.exchange import VerosExchange

        return VerosExchange(_load_model(self.settings.model_dump_json()), leg)

    def check(self, legs: list[Window], exchange_step: timedelta | None) -> None:
        if self.settings.backend == "jax":
            require_package("jax", "veros", "ocean.backend='jax'")
        tracer_step = timedelta(seconds=self._model.settings.dt_tracer)
        if exchange_step and max(tracer_step, exchange_step) % min(tracer_step, exchange_step):
            raise SetupError(
                f"Neither of Veros's dt_tracer={tracer_step.total_seconds():g} s and the coupling period of "
                f"{exchange_step.total_seconds():g} s is a multiple of the other.",
                "Set ocean.parameters.dt_tracer accordingly.",
            )

    def check_restart(self, date: Date, previous: Path | None) -> None:
        from coupler.oceans.veros.restart import read_restart

        if previous:
            read_restart(previous, self._model)

    def describe_plan(self, previous: Path | None) -> dict[str, list[str]]:
        veros = self._model.settings
        tracer_step, momentum_step = (Duration(seconds=round(s)) for s in (veros.dt_tracer, veros.dt_mom))
        return {
            f"Ocean: {self.name}": [
                f"Set-up: {self.settings.setup or 'built in'}, {veros.nx} x {veros.ny} x {veros.nz} cells.",
                f"Time steps: {tracer_step} for tracers and {momentum_step} for momentum.",
            ]
        }

    def estimate_restart_bytes(self) -> int:
        return sum(values.nbytes for values in self._model.initial_state.values())

    def estimate_output_bytes(self, period: Window) -> int:
        month_count = period.length.days // 30 + 1
        return month_count * _OUTPUT_BYTES_PER_WET_CELL * int(self._model.get_constant("maskT").sum())

    def record_configuration(self, previous: Mapping[str, Any]) -> dict[str, Any]:
        from importlib.metadata import version

        import xxhash

        record = {f"Veros setting {name}": value for name, value in self._model.settings.items()}
        record["Veros version"] = version("veros")
        if self.settings.setup:
            record["input ocean.setup"] = xxhash.xxh3_128_hexdigest(self.settings.setup.read_bytes())
        return record

    def build_command(self, leg: Leg, router: list[str]) -> Command:
        return Command([sys.executable, *router], JAX_ENVIRONMENT if self.settings.backend == "jax" else {})
