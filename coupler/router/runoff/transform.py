"""The built-in transform that adds routed runoff and calving to the fluxes."""

from pathlib import Path

import numpy as np
import xxhash

from coupler.remap.store import get_weights_path, load_or_build_weights
from coupler.router.builtin import BuiltinTransform
from coupler.router.restart_io import read_restart, write_restart
from coupler.router.runoff import basins
from coupler.router.runoff.reservoirs import Reservoirs
from coupler.rundir.legs import Leg
from coupler.transforms import Exchange
from fluxes.constants import LATENT_HEAT_OF_FUSION
from seamline.errors import BlowUpError
from seamline.fields import ATMOSPHERE_FIELDS, RUNOFF_FIELDS, Array, Fields
from seamline.grid import CurvilinearGrid, LatLonGrid
from seamline.validation import format_location

WEIGHTS_VERSION = 1

_RESTART = "transform_runoff"  # a branch inherits the files with this prefix
_MAX_INFLOW = ATMOSPHERE_FIELDS["precipitation"].valid[1]  # kg m-2 s-1, as a basin mean
_OUTPUT = {
    "friver": ("runoff", "water_flux_into_sea_water_from_rivers"),
    "ficeberg": ("calving", "water_flux_into_sea_water_from_icebergs"),
}


def load_runoff_weights(
    ocean: CurvilinearGrid, atmosphere: LatLonGrid, sea_area: Array, cache_directory: Path
) -> Fields:
    """Load the result of `build_runoff_weights` from `cache_directory`, or build and save it there."""

    def build() -> Fields:
        from coupler.router.runoff.weights import build_runoff_weights  # It imports scipy.

        return build_runoff_weights(ocean, atmosphere, sea_area)

    path = get_weights_path(ocean, atmosphere, cache_directory)
    map_hash = xxhash.xxh3_64_hexdigest(basins.PATH.read_bytes())
    return load_or_build_weights(path.with_name(f"runoff-v{WEIGHTS_VERSION}-{map_hash}-{path.name}"), build)


class RunoffTransform(BuiltinTransform):
    budget_terms = {"water_runoff": "routed runoff and calving"}  # noqa: RUF012
    budget_diagnostics = {  # noqa: RUF012
        "land_water_input": "precipitation minus evaporation outside the ocean, which the reservoirs receive",
        "land_water_storage": "rate of change of the water in the reservoirs",
        "calving_heat": "heat flux with which the ocean melts calved ice; not part of heat_sent",
    }
    output_attributes = {  # noqa: RUF012
        name: {
            "long_name": RUNOFF_FIELDS[field].meaning,
            "units": RUNOFF_FIELDS[field].units,
            "standard_name": standard_name,
        }
        for name, (field, standard_name) in _OUTPUT.items()
    }

    def __init__(self, weights: Fields, ocean: CurvilinearGrid, leg: Leg) -> None:
        self._leg, self._seconds = leg, leg.exchange_step.total_seconds()
        self._reservoirs = Reservoirs(weights, int(ocean.wet.sum()), self._seconds)
        self._catchment_area = weights["catchment_area"]
        self._fields: Fields = {}
        if state := read_restart(leg, _RESTART)[0]:
            self._reservoirs.storage[:] = state["storage"]

    def apply(self, exchange: Exchange) -> dict[str, float]:
        reservoirs, atmosphere = self._reservoirs, exchange.atmosphere_fields
        if exchange.interval.start == exchange.window.start:
            self._inflow = reservoirs.compute_inflow(atmosphere["precipitation"], atmosphere["latent_heat"])
            self._check_inflow(exchange)
        previous_storage = reservoirs.storage.copy()
        self._fields, runoff, calving = reservoirs.step(self._inflow)
        exchange.fluxes.update(self._fields)
        return {
            "water_runoff": runoff + calving,
            "land_water_input": float(self._inflow.sum()),
            "land_water_storage": float((reservoirs.storage - previous_storage).sum()) / self._seconds,
            "calving_heat": -LATENT_HEAT_OF_FUSION * calving,
        }

    def _check_inflow(self, exchange: Exchange) -> None:
        """Detect fill values over land, where the atmosphere's fields are only checked to be finite."""
        for index in np.flatnonzero(abs(self._inflow) > _MAX_INFLOW * self._catchment_area)[:1]:
            basin_map = basins.BasinMap.read()
            region = (
                f"the basin that drains to {format_location(basin_map.mouth_lon[index], basin_map.mouth_lat[index])}"
                if index < len(basin_map.kind)
                else "the seas outside the ocean's grid"
            )
            raise BlowUpError(
                "The atmosphere's precipitation and latent_heat gave a mean water flux of "
                f"{self._inflow[index] / self._catchment_area[index]:.3g} kg m-2 s-1 over {region} on "
                f"{exchange.window.end}, outside {-_MAX_INFLOW:g} to {_MAX_INFLOW:g}.",
                "Check both fields over land. If they hold fill values there, set ocean.rivers to none.",
            )

    def get_output(self) -> Fields:
        return {name: self._fields[field] for name, (field, _) in _OUTPUT.items()}

    def close(self) -> None:
        write_restart(self._leg, _RESTART, {"storage": self._reservoirs.storage})
