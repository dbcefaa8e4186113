"""The adapter for jcm's SPEEDY: a physics-based baseline with 48 x 96 cells and 8 levels."""

from datetime import timedelta
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any

import jax
import jax_datetime
import numpy as np
import xarray as xr
from jcm.forcing import ForcingData
from jcm.model import Model
from jcm.physics.speedy.speedy_coords import get_speedy_coords
from jcm.terrain import TerrainData
from pydantic import Field

from atmos_adapter.dates import replace_year
from atmos_adapter.jax_state import remove_weak_types, restore_tree, save_tree
from atmos_adapter.plausible import HUMIDITY_PER_KELVIN, clip_small_negatives
from seamline.description import Description
from seamline.fields import ATMOSPHERE_FIELDS, Array, Fields
from seamline.grid import LatLonGrid
from seamline.settings import Section
from seamline.time import Date, Window, normalize_calendar

State = tuple[Any, Any, Any]  # jcm's dynamics state, physics state and step count

STEP = timedelta(hours=6)
REFERENCE_YEAR = 2001  # every date is mapped to this year, so any calendar works
FREEZING_POINT = 271.4  # K, SPEEDY's value
MEMBER_NOISE = 0.01  # K, added to the SST during the spin-up


class SpeedySettings(Section):
    spin_up_days: int = Field(default=30, ge=1, le=3650)
    """The length of SPEEDY's spin-up from rest, over its own SST and sea ice climatology."""


class Speedy:
    Settings = SpeedySettings

    def __init__(self, settings: SpeedySettings, period: Window) -> None:
        data, coords = files("jcm.data.bc.t30.clim"), get_speedy_coords()
        self._model = Model(coords=coords, terrain=TerrainData.from_file(data / "terrain.nc", coords))
        self._forcing = ForcingData.from_file(data / "forcing.nc", coords, align_mode="wrap_year")
        self._monthly, terrain = (xr.load_dataset(str(data / name)) for name in ("forcing.nc", "terrain.nc"))
        self._rest_state = remove_weak_types((*self._model.bootstrap_state(), np.int32(0)))
        self._spin_up = timedelta(days=settings.spin_up_days)
        self._compute_fields = jax.jit(self._diagnose)
        self.description = Description(
            name="SPEEDY (jcm)",
            grid=LatLonGrid(
                terrain.lon.values, terrain.lat.values, terrain.lsm.values.T.clip(0, 1).astype(float)
            ),
            step=STEP,
            calendar=normalize_calendar(period.start.calendar),
            provides=tuple(name for name in ATMOSPHERE_FIELDS if name != "snowfall"),
            provenance={"jcm": version("jcm"), "jax": jax.__version__, "device": jax.default_backend()},
            notes=["SPEEDY has no diurnal cycle, and its land temperature is prescribed."],
        )

    def start(self, date: Date, member: int) -> State:
        state, rng, end = self._rest_state, np.random.default_rng(member), replace_year(date, REFERENCE_YEAR)
        for window in Window(end - self._spin_up, end).split(STEP):
            temperature, ice = self._get_climatology(window.start)
            state, _ = self._step(state, temperature + rng.normal(0, MEMBER_NOISE, ice.shape), ice, window)
        return state

    def advance(self, state: State, surface: Fields, window: Window) -> tuple[State, Fields]:
        # SPEEDY takes one temperature. Where it is above freezing, SPEEDY assumes ice at the freezing point.
        mean_temperature, ice = surface["surface_temperature"], surface["ice_fraction"]
        water_temperature = (mean_temperature - ice * FREEZING_POINT) / np.maximum(1 - ice, 1e-3)
        temperature = np.maximum(mean_temperature, np.minimum(water_temperature, surface["sea_temperature"]))
        default_temperature, default_ice = self._get_climatology(window.start)
        is_coupled = surface["coupled"] > 0.5
        state, means = self._step(
            state,
            np.where(is_coupled, temperature, default_temperature),
            np.where(is_coupled, ice, default_ice),
            window,
        )
        fields = self._compute_fields(state, means.physics)
        return state, clip_small_negatives(
            {name: np.asarray(fields[name]).reshape(ice.T.shape).T for name in fields}
        )

    def save(self, state: State, directory: Path) -> None:
        save_tree(state, directory)

    def restore(self, directory: Path) -> State:
        return restore_tree(directory, self._rest_state)

    def _get_climatology(self, date: Date) -> tuple[Array, Array]:
        index = date.month - 1
        return self._monthly.sst.values[..., index].T, self._monthly.icec.values[..., index].T

    def _step(self, state: State, temperature: Array, ice: Array, window: Window) -> tuple[State, Any]:
        dynamics, physics, step_count = state
        days = STEP / timedelta(days=1)
        result, means = self._model.run_from_state_with_carry(
            dynamics,
            self._forcing.copy(sea_surface_temperature=np.float32(temperature.T), sice_am=np.float32(ice.T)),
            save_interval=days,
            total_time=days,
            output_averages=True,
            initial_physics_state=physics,
            initial_time=jax_datetime.to_datetime(replace_year(window.start, REFERENCE_YEAR).isoformat()),
            initial_step=step_count,
        )
        return remove_weak_types((result.dynamics, result.physics, result.step)), means

    def _diagnose(self, state: State, means: Any) -> Fields:
        """Return state variables at the window's end and mean fluxes, in jcm's (lon, lat) layout."""
        physics_state, physics = self._model.dycore.to_physics_state(state[0]), state[1]
        exchange, surface, shortwave = (
            means[name] for name in ("surface_exchange", "_surface_flux", "_shortwave_rad")
        )
        temperature = physics["_surface_flux"].t0.reshape(physics_state.temperature[-1].shape)
        return {
            "eastward_wind": physics["surface_exchange"].wind_u,
            "northward_wind": physics["surface_exchange"].wind_v,
            "air_temperature": temperature,
            # SPEEDY has no 2 m humidity. Assume the relative humidity of the lowest level.
            "specific_humidity": physics_state.specific_humidity[-1].clip(0)
            * jax.numpy.exp(HUMIDITY_PER_KELVIN * (temperature - physics_state.temperature[-1])),
            "pressure": 1e5 * physics_state.normalized_surface_pressure,
            "shortwave_down": shortwave.rsds,
            "longwave_down": surface.rlds,
            "precipitation": exchange.precipitation,
            "shortwave_net": shortwave.rsns,
            "longwave_net": surface.rlds - surface.rlus,
            "sensible_heat": -exchange.sensible_heat_flux,
            "latent_heat": -exchange.latent_heat_flux,
            "eastward_stress": exchange.stress_u,
            "northward_stress": exchange.stress_v,
        }
