"""Linear reservoirs between the atmosphere's land and the ocean."""

import numpy as np

from fluxes.constants import LATENT_HEAT_OF_VAPORISATION
from fluxes.jit import compile_kernel
from seamline.fields import RUNOFF_FIELDS, Array, Fields

TRANSFER_TIME = 365 * 86400  # s


class Reservoirs:
    """Each reservoir discharges its storage with an e-folding time, its `residence_time`.

    A reservoir in deficit discharges nothing. Deficits, and the storage of reservoirs without an outlet, are
    transferred to the rivers over `TRANSFER_TIME`, by scaling all liquid discharge by one factor from 0 to 2.
    So no storage grows without bound, and no discharge is negative.
    """

    def __init__(self, weights: Fields, wet_cell_count: int, seconds: float) -> None:
        """`weights` come from `build_runoff_weights`, and `seconds` is the length of each step."""
        self._inflow_links, self._outflow_links = (
            tuple(weights[f"{name}.{key}"] for key in ("start", "source", "weight"))
            for name in ("inflow", "outflow")
        )
        self._has_outlet, self._is_frozen = np.diff(weights["outflow.start"]) > 0, weights["is_frozen"]
        self._seconds = seconds
        self._discharge_rate = -np.expm1(-seconds / weights["residence_time"]) / seconds
        self._transfer_rate = -np.expm1(-seconds / TRANSFER_TIME) / seconds
        self._fields = np.zeros((len(RUNOFF_FIELDS), wet_cell_count), np.float32)
        self.storage = np.zeros(len(self._is_frozen))  # kg; negative for a deficit

    def compute_inflow(self, precipitation: Array, latent_heat: Array) -> Array:
        """Integrate precipitation minus evaporation, shape (lat, lon), to kg s-1 for each reservoir."""
        return np.asarray(_integrate_inflow(*self._inflow_links, precipitation.ravel(), latent_heat.ravel()))

    def step(self, inflow: Array) -> tuple[Fields, float, float]:
        """Advance `storage` by one step.

        Returns:
            `RUNOFF_FIELDS`, in buffers that the next call overwrites, and the integrals of the two in kg s-1.
        """
        storage = self.storage
        storage += self._seconds * inflow
        is_discharging = self._has_outlet & (storage > 0)
        discharge = np.where(is_discharging, self._discharge_rate * storage, 0)
        transfer = np.where(is_discharging, 0, self._transfer_rate * storage)
        liquid, frozen = np.bincount(self._is_frozen, discharge, 2)
        requested = transfer.sum()
        transferred = min(max(requested, -liquid), liquid)
        if transferred != requested:
            transfer *= transferred / requested
        storage -= self._seconds * (discharge + transfer)
        if liquid:
            discharge[~self._is_frozen] *= 1 + transferred / liquid
        _spread_discharge(*self._outflow_links, discharge, self._is_frozen, self._fields)
        return dict(zip(RUNOFF_FIELDS, self._fields, strict=True)), float(liquid + transferred), float(frozen)


@compile_kernel
def _integrate_inflow(
    start: Array, cell: Array, area: Array, precipitation: Array, latent_heat: Array
) -> Array:
    inflow = np.empty(len(start) - 1)
    for reservoir in range(len(inflow)):
        water = heat = 0.0
        for k in range(start[reservoir], start[reservoir + 1]):
            water += area[k] * precipitation[cell[k]]
            heat += area[k] * latent_heat[cell[k]]
        inflow[reservoir] = water + heat / LATENT_HEAT_OF_VAPORISATION
    return inflow


@compile_kernel
def _spread_discharge(
    start: Array, cell: Array, weight: Array, discharge: Array, is_frozen: Array, out: Array
) -> None:
    """Write the liquid discharge per area to `out[0]`, and the frozen discharge to `out[1]`."""
    out[:] = 0
    for reservoir in range(len(discharge)):
        field = out[1 if is_frozen[reservoir] else 0]
        for k in range(start[reservoir], start[reservoir + 1]):
            field[cell[k]] += weight[k] * discharge[reservoir]
