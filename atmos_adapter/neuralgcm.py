"""The NeuralGCM adapter. The model outputs only pressure levels: radiation and precipitation come from `fill_in`."""

import hashlib
import pickle
from dataclasses import replace
from datetime import timedelta
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any

import jax
import neuralgcm
import numpy as np
import xarray as xr
from dinosaur import horizontal_interpolation, spherical_harmonic, xarray_utils
from pydantic import Field

from atmos_adapter.dates import DateText, find_stored_time, replace_year, require_same_hour
from atmos_adapter.forecasts import require_earlier_state
from atmos_adapter.hub import Source, fetch_local_path
from atmos_adapter.jax_state import remove_weak_types, restore_tree, save_tree
from fluxes.constants import GRAVITY
from seamline.description import Description
from seamline.errors import SetupError
from seamline.fields import ATMOSPHERE_STATE_FIELDS, Array, Fields
from seamline.grid import LatLonGrid
from seamline.io import datasets
from seamline.io.files import require_file, translate_netcdf_errors
from seamline.settings import Section
from seamline.time import Date, Window, normalize_calendar

STEP = timedelta(hours=6)
REFERENCE_HEIGHT = 100.0  # m: near the model's lowest level, and low enough for the bulk formulae
REFERENCE_YEAR = 1979  # the origin of its float32 `sim_time`, which only determines the insolation
MEMBER_NOISE = 0.01  # K: initial perturbation that separates the members of a deterministic model
_PACKAGE_DATA = Path(str(files("neuralgcm"))) / "data"
_LEVEL_VARIABLES = {
    "eastward_wind": "u_component_of_wind",
    "northward_wind": "v_component_of_wind",
    "air_temperature": "temperature",
    "specific_humidity": "specific_humidity",
}


class NeuralGcmSettings(Section):
    checkpoint: Source = _PACKAGE_DATA / "tl63_stochastic_mini.pkl"
    """A NeuralGCM checkpoint. The default is the test checkpoint in its package, which is unsuitable for research."""
    initial_condition: Source = _PACKAGE_DATA / "era5_tl31_19590102T00.nc"
    """ERA5 on its 37 pressure levels, under NeuralGCM's names, on any global grid."""
    initial_time: DateText | None = None
    """A time in that file to re-date to the run's start, if the file has no state at the start."""
    seed: int = Field(default=0, ge=0, lt=2**30)
    """Member m draws its noise from seed + m."""


class NeuralGcm:
    Settings = NeuralGcmSettings

    def __init__(self, settings: NeuralGcmSettings, period: Window) -> None:
        path = fetch_local_path(settings.checkpoint)
        checkpoint = read_checkpoint(path)
        self._settings, self._initial_path = settings, fetch_local_path(settings.initial_condition)
        self._model = neuralgcm.PressureLevelModel.from_checkpoint(checkpoint)
        self._substep_count = np.timedelta64(STEP) // self._model.timestep
        static = xr.Dataset.from_dict(checkpoint["aux_ds_dict"]).transpose(..., "latitude", "longitude")
        self._orography, self._levels = static.geopotential_at_surface.values / GRAVITY, static.level.values
        with datasets.open_dataset(self._initial_path, "initial condition") as dataset:
            self._dates = datasets.read_dates(dataset)
        self._state_template = jax.eval_shape(
            self._model.encode, *self._read_initial_condition(0), jax.random.PRNGKey(0)
        )
        provenance = {
            "checkpoint": path.name,
            "checkpoint_sha256": hashlib.sha256(path.read_bytes()).hexdigest(),
            "neuralgcm": version("neuralgcm"),
            "device": jax.default_backend(),
        }
        if settings.initial_time:
            provenance["initial_state"] = f"{settings.initial_time}, re-dated to the start"
        self.description = Description(
            name=f"NeuralGCM ({path.name})",
            grid=LatLonGrid(
                static.longitude.values, static.latitude.values, static.land_sea_mask.values.clip(0, 1)
            ),
            step=STEP,
            calendar=normalize_calendar(period.start.calendar),
            provides=tuple(ATMOSPHERE_STATE_FIELDS),
            wind_height=REFERENCE_HEIGHT,
            air_height=REFERENCE_HEIGHT,
            provenance=provenance,
            notes=[
                f"NeuralGCM's near-surface fields are at {REFERENCE_HEIGHT:g} m. It has no ice temperature input."
            ],
        )

    def require_start(self, date: Date) -> None:
        self._find_initial_index(date)

    def require_forecast(self, start: Date, cold_member_count: int) -> None:
        if cold_member_count:
            require_earlier_state(self._dates[self._find_initial_index(start)], start)

    def reseed(self, state: Any, seed: int) -> Any:
        return replace(state, randomness=replace(state.randomness, prng_key=jax.random.PRNGKey(seed)))

    def start(self, date: Date, member: int) -> Any:
        inputs, forcings = self._read_initial_condition(self._find_initial_index(date))
        seed = self._settings.seed + member
        if member:
            inputs["temperature"] += np.random.default_rng(seed).normal(
                0, MEMBER_NOISE, inputs["temperature"].shape
            )
        sim_time = {"sim_time": self._to_sim_time(date)}
        return self._model.encode(inputs | sim_time, forcings | sim_time, jax.random.PRNGKey(seed))

    def advance(self, state: Any, surface: Fields, window: Window) -> tuple[Any, Fields]:
        sim_time = self._to_sim_time(window.start)
        forcings = {
            "sea_surface_temperature": np.float32(surface["sea_temperature"].T[None]),
            "sea_ice_cover": np.float32(surface["ice_fraction"].T[None]),
            "sim_time": sim_time,
        }
        state = replace(state, state=replace(state.state, sim_time=sim_time))
        for _ in range(self._substep_count):
            state = self._model.advance(remove_weak_types(state), forcings)
        decoded = self._model.decode(state, forcings)
        columns = {
            name: np.asarray(decoded[name]).swapaxes(1, 2)
            for name in ("geopotential", *_LEVEL_VARIABLES.values())
        }
        return state, interpolate_to_surface(columns, self._levels, self._orography)

    def save(self, state: Any, directory: Path) -> None:
        save_tree(state, directory)

    def restore(self, directory: Path) -> Any:
        return restore_tree(directory, self._state_template)

    def _to_sim_time(self, date: Date) -> np.float32:
        return np.float32(
            self._model.datetime64_to_sim_time(np.datetime64(replace_year(date, REFERENCE_YEAR).isoformat()))
        )

    def _find_initial_index(self, start: Date) -> int:
        text, cure = (
            self._settings.initial_time or str(start),
            "Set start or atmosphere.initial_time to one of them.",
        )
        stored = find_stored_time(text, self._dates, self._initial_path, cure)
        require_same_hour(stored, start)
        return self._dates.index(stored)

    def _read_initial_condition(self, index: int) -> tuple[Fields, Fields]:
        model, path = self._model, self._initial_path
        names = [*model.input_variables, *model.forcing_variables]
        with datasets.open_dataset(path, "initial condition") as dataset:
            if missing := [name for name in (*names, "level") if name not in dataset.variables]:
                raise SetupError(
                    f"The initial condition {path} lacks {', '.join(missing)}.", "Use ERA5's long names."
                )
            time = dict.fromkeys(datasets.find_coordinate(dataset, "time").dims, index)
            axes = {datasets.find_coordinate(dataset, kind).name: kind for kind in ("latitude", "longitude")}
            with translate_netcdf_errors(path):
                data = dataset[names].isel(time).reset_coords(drop=True).rename(axes).load()
        data = data.assign_coords(longitude=data.longitude % 360).sortby(["level", "longitude", "latitude"])
        if not np.array_equal(data.level, self._levels) or any(
            data[n].isnull().any() for n in model.input_variables
        ):
            raise SetupError(
                f"The initial condition {path} has missing values or other pressure levels than the model.",
                "Provide complete fields on all 37 levels, in hPa.",
            )
        grid = spherical_harmonic.Grid(
            latitude_nodes=data.latitude.size,
            longitude_nodes=data.longitude.size,
            latitude_spacing=xarray_utils.infer_latitude_spacing(data.latitude),
            longitude_offset=xarray_utils.infer_longitude_offset(data.longitude),
        )
        regridder = horizontal_interpolation.ConservativeRegridder(
            grid, model.data_coords.horizontal, skipna=True
        )
        # SST is NaN over land.
        data = xarray_utils.fill_nan_with_nearest(xarray_utils.regrid_horizontal(data, regridder))
        data = data.transpose("level", "longitude", "latitude").astype(np.float32)
        sim_time: dict[str, Any] = {"sim_time": np.float32(0)}
        return (
            {name: data[name].values.copy() for name in model.input_variables} | sim_time,
            {name: data[name].values[None] for name in model.forcing_variables} | sim_time,
        )


def interpolate_to_surface(columns: Fields, levels: Array, orography: Array) -> Fields:
    """Interpolate state variables to `REFERENCE_HEIGHT` and log pressure to the surface, linearly in height.

    `columns` are (level, lat, lon) from the top down, `levels` in hPa, and `orography` in m.
    """
    heights = columns["geopotential"] / GRAVITY - orography

    def interpolate(height: float, values: Array) -> Array:
        upper_index = ((heights > height).sum(axis=0, keepdims=True) - 1).clip(0, len(levels) - 2)
        (top, bottom), (upper, lower) = (
            [np.take_along_axis(profile, upper_index + offset, 0)[0] for offset in (0, 1)]
            for profile in (heights, values)
        )
        return lower + (upper - lower) * (height - bottom) / (top - bottom)

    fields = {field: interpolate(REFERENCE_HEIGHT, columns[name]) for field, name in _LEVEL_VARIABLES.items()}
    fields["specific_humidity"] = fields["specific_humidity"].clip(0)  # Gibbs ringing gives negative values.
    return fields | {
        "pressure": np.exp(
            interpolate(0, np.broadcast_to(np.log(100.0 * levels)[:, None, None], heights.shape))
        )
    }


class _ArrayUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("jax._src.array", "_reconstruct_array"):
            return _reconstruct_numpy_array  # JAX cannot read the arrays that earlier JAX versions pickled
        if module.replace("_core", "core") == "numpy.core.multiarray" and name in ("_reconstruct", "scalar"):
            return super().find_class("numpy._core.multiarray", name)
        if module == "numpy" and name in ("ndarray", "dtype"):
            return getattr(np, name)
        raise pickle.UnpicklingError(f"it holds {module}.{name}, which could run code")


def _reconstruct_numpy_array(build: Any, arguments: Any, content: Any, _: Any) -> Array:
    array = build(*arguments)
    array.__setstate__(content)
    return array


def read_checkpoint(path: Path) -> dict[str, Any]:
    require_file(path, "checkpoint")
    try:
        with path.open("rb") as file:
            content = _ArrayUnpickler(file).load()
        return {key: content[key] for key in ("params", "aux_ds_dict", "model_config_str")}
    except (pickle.UnpicklingError, EOFError, LookupError, TypeError, ValueError) as error:
        raise SetupError(
            f"Cannot read the checkpoint {path}: {error}.",
            "Use a complete copy of one of NeuralGCM's published .pkl files.",
        ) from None
