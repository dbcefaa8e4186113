"""The field exchange with Veros.

Veros steps once the fluxes of a whole period are known. It then runs concurrently with the exchanges of the next
period, at whose end its result reaches the surface layer. So the result does not depend on timing or on the legs.
"""

from datetime import timedelta

import numpy as np

from coupler.oceans import Leg, OceanExchange
from coupler.oceans.veros.model import VerosModel, to_output_layout
from coupler.oceans.veros.output import MonthlyMeans
from coupler.oceans.veros.restart import read_restart, write_restart
from coupler.oceans.veros.surface import SurfaceLayer
from seamline.errors import BlowUpError
from seamline.fields import Fields
from seamline.time import Date, format_date

# Values outside these ranges mean that Veros has diverged.
_VALID_RANGES = {"u": (-10, 10), "v": (-10, 10), "temp": (-10, 50), "salt": (0, 70)}


class VerosExchange(OceanExchange):
    steps_in_send = True

    def __init__(self, model: VerosModel, leg: Leg) -> None:
        self._model, self._leg = model, leg
        self._tracer_step = timedelta(seconds=model.settings.dt_tracer)
        self._period = max(self._tracer_step, leg.exchange_step)
        self._surface, self._means = SurfaceLayer(model), MonthlyMeans(model, leg)
        self._state = model.initial_state
        self._pending_time = timedelta(0)  # covered by fluxes that Veros has not received
        self._running_step: tuple[Date, Fields] | None = None  # its end, and its eddy-induced streamfunctions
        if leg.previous:
            groups, header = read_restart(leg.previous, model)
            self._state, self._pending_time = groups["veros"], timedelta(seconds=header["pending_seconds"])
            for name, values in self._surface.get_arrays().items():
                values[:] = groups["surface"][name]
            if leg.period.start != leg.run_start:  # the means of a branch exclude its parent's samples
                self._means.sums = {name: values.copy() for name, values in groups["sums"].items()}
                self._means.seconds = header["summed_seconds"]

    def receive(self, time: Date) -> Fields:
        return self._surface.build_surface_state()

    def send(self, fluxes: Fields, time: Date) -> None:
        self._surface.step(fluxes, self._leg.exchange_step.total_seconds())
        self._pending_time += self._leg.exchange_step
        if self._pending_time < self._period:
            return
        self._finish_step()
        self._surface.update_water(self._state)
        step_count, self._pending_time = divmod(self._pending_time, self._tracer_step)
        forcing = self._surface.pop_forcing(step_count * self._tracer_step.total_seconds())
        for _ in range(step_count):
            self._state, streamfunctions = self._model.step(self._state, forcing)
        self._running_step = time + self._leg.exchange_step - self._pending_time, streamfunctions

    def _finish_step(self) -> None:
        """Wait for the running step, if there is one. Then validate its result and add it to the monthly means."""
        if self._running_step:
            (end, streamfunctions), self._running_step = self._running_step, None
            self._validate_state(end)
            self._means.add_sample(self._state, streamfunctions, end, self._period)

    def _validate_state(self, time: Date) -> None:
        for name, (minimum, maximum) in _VALID_RANGES.items():
            values = to_output_layout(self._state[f"{name}.tau"])
            if not (minimum <= values.min() and values.max() <= maximum):
                level, row, column = np.argwhere(~((values >= minimum) & (values <= maximum)))[0]
                lon, lat, height = (self._model.get_constant(axis) for axis in ("xt", "yt", "zt"))
                raise BlowUpError(
                    f"Veros diverged at {format_date(time)}: {name}={values[level, row, column]:g} at "
                    f"lon={lon[column]:g}, lat={lat[row]:g} and depth={-height[level]:g} m is outside "
                    f"[{minimum}, {maximum}].",
                    "Check the perturbations, or branch with a smaller dt_tracer or dt_mom in ocean.parameters.",
                )

    def close(self) -> None:
        self._finish_step()
        if self._means.seconds and self._leg.period.end == self._leg.spec.period.end:
            self._means.write_file(self._leg.period.end - self._pending_time)
        groups = {"veros": self._state, "surface": self._surface.get_arrays(), "sums": self._means.sums}
        header = {
            "pending_seconds": self._pending_time.total_seconds(),
            "summed_seconds": self._means.seconds,
        }
        write_restart(self._leg.staging, self._model, groups, header)
