"""Fit the q-flux in `coupler/oceans/climatology.nc`, with six years of the demo.

    python deploy/slab_ocean/fit_q_flux.py RUN_DIRECTORY

Run it again whenever the demo atmosphere, the default settings or the slab's physics change. RUN_DIRECTORY is
created, and an interrupted fit continues from it.

The q-flux is the heat flux that keeps the slab at its climatology. The fit is a run with default settings whose slab
starts without a q-flux, and whose heat content is restored to the climatology. Each year measures the monthly heat
flux that the q-flux lacked: the restoring flux plus the growth of the heat deficit. The first year provides a first
guess, and the result is the mean of the later years' estimates.
"""

import os
import sys
from datetime import timedelta
from pathlib import Path

import numpy as np

import seamline
from coupler.oceans import Leg
from coupler.oceans.climatology import PATH, Climatology
from coupler.oceans.slab.driver import SlabDriver
from coupler.oceans.slab.exchange import SlabExchange, initialize_columns
from coupler.oceans.slab.settings import SlabSettings
from seamline.fields import Array, Fields
from seamline.tensors import read_tensors, write_tensors
from seamline.time import Date

FIRST_YEAR, YEAR_COUNT = 2001, 6
RESTORING_TIME = timedelta(days=30)
_ESTIMATE_PATH, _FORMAT_VERSION = Path("ocean", "q_flux.safetensors"), 1


def read_estimate(restart_directory: Path) -> Array:
    """Return the q-flux in W m-2, shape (12, wet_cell_count)."""
    return read_tensors(restart_directory / _ESTIMATE_PATH, _FORMAT_VERSION)[0]["q_flux"]


class FittingExchange(SlabExchange):
    """The restored slab during one leg, which must be a calendar year."""

    def __init__(self, settings: SlabSettings, leg: Leg) -> None:
        self._climatology = Climatology.read()
        self._estimate = self._climatology.monthly["heat_transport"]
        self._estimate[:] = read_estimate(leg.previous) if leg.previous else 0
        super().__init__(settings, leg, self._climatology)
        self._deficit = self._compute_heat_deficit(leg.period.start)
        self._residual_sums, self._step_counts = np.zeros_like(self._estimate), np.zeros((12, 1))

    def _compute_heat_deficit(self, time: Date) -> Array:
        """Return the climatology's heat content minus the slab's, in J m-2."""
        target = initialize_columns(self._climatology, time)
        return np.asarray(target.compute_heat_content() - self.columns.compute_heat_content())

    def compute_heating(self, time: Date) -> Array:
        return np.asarray(super().compute_heating(time) + self._deficit / RESTORING_TIME.total_seconds())

    def send(self, fluxes: Fields, time: Date) -> None:
        super().send(fluxes, time)
        step, old_deficit = self._leg.exchange_step, self._deficit
        self._deficit = self._compute_heat_deficit(time + step)
        self._residual_sums[time.month - 1] += (
            old_deficit / RESTORING_TIME.total_seconds()
            + (self._deficit - old_deficit) / step.total_seconds()
        )
        self._step_counts[time.month - 1] += 1

    def close(self) -> None:
        super().close()
        residual = self._residual_sums / self._step_counts
        q_flux = self._estimate + residual / max(self._leg.period.start.year - FIRST_YEAR, 1)
        arrays = {"q_flux": q_flux, "residual": residual}
        write_tensors(self._leg.staging / _ESTIMATE_PATH, _FORMAT_VERSION, arrays)


class FittingDriver(SlabDriver):
    def open_exchange(self, leg: Leg, wet: Array) -> FittingExchange:
        return FittingExchange(self.settings, leg)


def write_q_flux(q_flux: Array) -> None:
    # Imported here, because each leg's router imports this module.
    import xarray as xr
    from make_climatology import write_climatology

    grid, dataset = Climatology.read().grid, xr.load_dataset(PATH)
    dataset.heat_transport.values[:, grid.wet] = q_flux
    write_climatology(dataset, PATH)
    mean = np.average(q_flux.mean(0), weights=grid.area[grid.wet])
    print(f"Wrote {PATH}. The mean q-flux is {mean:+.2f} W/m2.")


def fit_q_flux(run_directory: Path) -> None:
    script = Path(__file__).resolve()
    # The router and the worker import this module as the ocean plugin.
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(script.parent), os.getenv("PYTHONPATH")]))
    if not run_directory.exists():
        overrides = {
            "start": f"{FIRST_YEAR}-01-01",
            "length": f"{YEAR_COUNT} years",
            "leg_length": "1 year",
            "ocean.model": f"{script.stem}:{FittingDriver.__name__}",
        }
        seamline.init_run(run_directory, overrides=overrides)
    seamline.execute_run(run_directory, when_finished=False)

    write_q_flux(read_estimate(run_directory / "restart" / "m00" / f"{FIRST_YEAR + YEAR_COUNT}-01-01"))


if __name__ == "__main__":
    fit_q_flux(*map(Path, sys.argv[1:]))
