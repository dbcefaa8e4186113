"""A rollout by earth2studio's `initialize` and `step`, with the ocean state in its inputs and forcing."""

import pkgutil
import sys
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import timedelta
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np
import torch
import xarray as xr
from earth2studio.grids import infer_grid
from earth2studio.utils import coord_array
from earth2studio.utils.cupy import from_torch
from pydantic import Field

from atmos_adapter.earth2studio.conversion import OutputConverter
from atmos_adapter.earth2studio.state_tree import decode_tree, encode_tree, map_tree
from seamline.description import Description
from seamline.errors import SetupError
from seamline.fields import OCEAN_SURFACE_FIELDS, Fields
from seamline.grid import LatLonGrid
from seamline.settings import Section
from seamline.tensors import read_tensors, write_tensors
from seamline.time import Date, Window

INPUT_FILE, ROLLOUT_FILE, STATE_FORMAT = (
    "earth2studio_state.safetensors",
    "earth2studio_rollout.safetensors",
    1,
)
MEMBER_NOISE = 0.01  # K: initial perturbation that separates the members of a deterministic model
_AXES = ("lead_time", "variable", "lat", "lon")
_SURFACE_VARIABLES = {"sst": "sea_temperature", "skt": "surface_temperature", "sic": "ice_fraction"}


class Earth2StudioSettings(Section):
    network: str
    """A class of earth2studio.models.px, loaded with its default weights, or module:function that returns one."""
    data_source: str
    """For the initial state and the land mask: a class of earth2studio.data, or module:function likewise."""
    forcing_source: str | None = None
    """For the forcing that the network declares, such as CAMulatorForcing; by default `data_source`."""
    seed: int = Field(default=0, ge=0, lt=2**30)
    """Member m draws its noise from seed + m."""


@dataclass(frozen=True)
class InputState:
    """The argument of `initialize`: a cold start, or a restart that holds no rollout."""

    history: torch.Tensor  # (1, lead time, variable, lat, lon), on the device
    seed: int  # of the next step


@dataclass(frozen=True)
class RolloutState:
    """The arguments of `step`."""

    output: xr.DataArray  # the latest forecast: `time` is the rollout's start, and `lead_time` grows
    model_state: Any
    seed: int  # of the next step


type State = InputState | RolloutState


class Earth2Studio:
    Settings = Earth2StudioSettings

    def __init__(self, settings: Earth2StudioSettings, period: Window) -> None:
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        torch.backends.cudnn.benchmark = False
        self._seed = settings.seed
        self._forecast_start: Date | None = None
        self._forcing_key = "forcing_source" if settings.forcing_source else "data_source"
        self._sources = {"data_source": _resolve_name(settings.data_source, "earth2studio.data")()}
        if settings.forcing_source:
            self._sources["forcing_source"] = _resolve_name(settings.forcing_source, "earth2studio.data")()
        self._fetch_data = _resolve_name("fetch_data", "earth2studio.data")
        model = _load_network(settings.network)
        self._model, name = model.to(self._device), f"{type(model).__name__} (earth2studio)"
        self._is_camulator = any(base.__name__ == "CAMulator" for base in type(model).__mro__)

        input_signature, self._forcing = model.input_coords(), model.forcing_coords()
        output_signature, step = _infer_output_step(model, input_signature, self._forcing, name)
        self._input_signature, self._grid = input_signature, infer_grid(input_signature)
        self._inputs, self._outputs = _list_variables(input_signature), _list_variables(output_signature)
        self._converter = OutputConverter(self._outputs, step, self._is_camulator)
        forcing_variables = [] if self._forcing is None else _list_variables(self._forcing)
        is_one_way = not {"sst", "skt"} & {*self._inputs, *forcing_variables}
        notes = [f"{name} has no SST input, so coupling is one-way."] * is_one_way + self._converter.notes
        if prescribed := [variable for variable in forcing_variables if variable not in _SURFACE_VARIABLES]:
            notes.append(f"The data source prescribes {', '.join(prescribed)}.")
        lead_times = np.zeros(1, "timedelta64[h]")
        land_fraction = (
            self._fetch_variables("data_source", period.start, ["lsm"], lead_times)[0, 0, 0].cpu().numpy()
        )
        if self._forcing is not None:
            for date in (period.start, period.end - step):
                self._check_forcing(date, land_fraction < 0.5)
        self.description = Description(
            name=name,
            grid=LatLonGrid(
                input_signature.lon.values, input_signature.lat.values, land_fraction.clip(0, 1).astype(float)
            ),
            step=step,
            calendar="proleptic_gregorian",
            provides=self._converter.fields,
            provenance={
                "earth2studio": version("earth2studio"),
                "network": settings.network,
                "device": self._device.type,
            },
            notes=notes,
            prescribed=[*self._converter.fields] * is_one_way,
        )

    def set_forecast_start(self, start: Date | None) -> None:
        self._forecast_start = start

    def reseed(self, state: State, seed: int) -> State:
        return replace(state, seed=seed)

    def start(self, date: Date, member: int) -> State:
        history = self._fetch_variables(
            "data_source", date, self._inputs, self._input_signature.lead_time.values
        )
        seed = self._seed + member
        rng = np.random.default_rng(seed)
        for index, variable in enumerate(self._inputs):
            if member and variable.removesuffix("m")[:1] == "t" and variable.removesuffix("m")[1:].isdigit():
                history[0, -1, index] += self._to_tensor(rng.normal(0, MEMBER_NOISE, history.shape[-2:]))
        return InputState(history, seed)

    @torch.no_grad()
    def advance(self, state: State, surface: Fields, window: Window) -> tuple[State, Fields]:
        # For a network that draws from a generator outside its state.
        torch.manual_seed(state.seed)
        if hasattr(self._model, "set_rng"):
            self._model.set_rng(state.seed % 2**31)
        if isinstance(state, InputState):
            output, model_state = self._initialize_rollout(state, surface, window.start)
        else:
            output, model_state = self._continue_rollout(state, surface, window.start)
        tensor = output.e2s.to_torch()[0][0, 0]
        outputs = {
            name: tensor[self._outputs.index(name)].cpu().numpy() for name in self._converter.variables
        }
        next_seed = int(np.random.default_rng(state.seed).integers(2**62))
        return RolloutState(output, model_state, next_seed), self._converter.convert_outputs(outputs)

    def _initialize_rollout(self, state: InputState, surface: Fields, date: Date) -> tuple[xr.DataArray, Any]:
        inputs = _label_tensor(
            state.history.clone(),
            self._input_signature,
            _to_time_array(date),
            self._input_signature.lead_time.values,
        )
        arguments = [self._write_surface(inputs, surface, self._inputs)]
        if self._forcing is not None:
            arguments.append(
                self._build_forcing(surface, date, self._forcing.lead_time.values, _to_time_array(date))
            )
        output, model_state = self._model.initialize(*arguments)
        # Refuse a state that cannot be restored now, and not at the end of the leg.
        map_tree(model_state, lambda node: node)
        return output, model_state

    def _continue_rollout(self, state: RolloutState, surface: Fields, date: Date) -> tuple[xr.DataArray, Any]:
        output, model_state = state.output, state.model_state
        # The offset is nonzero in a branch that starts in another year.
        if offset := _to_time_array(date)[0] - (output.time.values[0] + output.lead_time.values[-1]):
            output, model_state = map_tree((output, model_state), lambda node: _shift_dates(node, offset))
        # Inputs that the model does not predict are stored in its state.
        if retained := (_SURFACE_VARIABLES.keys() & self._inputs) - set(self._outputs):
            model_state = map_tree(model_state, lambda node: self._write_surface(node, surface, retained))
        arguments = [self._write_surface(output, surface, self._inputs)]
        if self._forcing is not None:
            newest_lead = self._forcing.lead_time.values[-1:]
            arguments.append(self._build_forcing(surface, date, newest_lead, output.time.values))
        return self._model.step(*arguments, state=model_state)

    def _build_forcing(
        self, surface: Fields, date: Date, lead_times: np.ndarray, origin: np.ndarray
    ) -> xr.DataArray:
        """Return the forcing at `date` + `lead_times`, labelled by lead time since the rollout's start, `origin`."""
        variables = _list_variables(self._forcing)
        values = self._fetch_variables(self._forcing_key, date, variables, lead_times)
        surface_names = [name for name in variables if name in _SURFACE_VARIABLES]
        if self._forecast_start and surface_names:  # persist the surface where the ocean model gives none
            initial = self._fetch_variables(
                self._forcing_key, self._forecast_start, surface_names, np.zeros(1, "timedelta64[h]")
            )
            offsets = lead_times + (_to_time_array(date) - _to_time_array(self._forecast_start))
            for frame in np.flatnonzero(offsets > np.timedelta64(0, "h")):
                values[0, frame, [variables.index(name) for name in surface_names]] = initial[0, 0]
        forcing = _label_tensor(values, self._forcing, origin, lead_times + (_to_time_array(date) - origin))
        return self._write_surface(forcing, surface, variables, slice(None))

    def _write_surface(
        self, array: Any, surface: Fields, variables: Collection[str], lead_times: slice = slice(-1, None)
    ) -> Any:
        """Copy `array`, and write `surface` into those of `variables` that it provides, at `lead_times`.

        An object with none of those variables is returned unchanged.
        """
        present = _list_variables(array) if _is_lat_lon_array(array) else []
        if not (written := _SURFACE_VARIABLES.keys() & variables & set(present)):
            return array
        land_fraction = self.description.grid.land_fraction
        is_ocean = self._to_tensor(surface["coupled"] * (land_fraction < 0.5)) > 0.5
        tensor = array.e2s.to_torch()[0].to(self._device, copy=True)
        for variable in written:
            values = surface[_SURFACE_VARIABLES[variable]]
            if variable == "sic" and self._is_camulator:  # CAM's ICEFRAC is a fraction of the whole cell
                values = values * (1 - land_fraction)
            frames = tensor[..., lead_times, present.index(variable), :, :]
            frames.copy_(torch.where(is_ocean, self._to_tensor(values), frames))
        return from_torch(tensor, array)

    def save(self, state: State, directory: Path) -> None:
        header = {"seed": state.seed, "variables": self._inputs}
        if isinstance(state, InputState):
            write_tensors(
                directory / INPUT_FILE, STATE_FORMAT, {"history": state.history.cpu().numpy()}, header
            )
            return
        buffers: Fields = {}
        header["tree"] = encode_tree((state.output, state.model_state), buffers)
        write_tensors(
            directory / ROLLOUT_FILE, STATE_FORMAT, buffers, header | {"network": self.description.name}
        )

    def restore(self, directory: Path) -> State:
        path = directory / (INPUT_FILE if (directory / INPUT_FILE).exists() else ROLLOUT_FILE)
        arrays, header = read_tensors(path, STATE_FORMAT)
        name = self.description.name
        if header["variables"] == self._inputs and header.get("network", name) == name:
            if "tree" in header:
                output, model_state = decode_tree(header["tree"], arrays, self._device)
                if output.shape[-2:] == self.description.grid.shape:
                    return RolloutState(output, model_state, header["seed"])
            elif arrays["history"].shape[-2:] == self.description.grid.shape:
                return InputState(self._to_tensor(arrays["history"]), header["seed"])
        raise SetupError(
            f"{path} holds another network's state: its name, variables or grid differ from those of {name}.",
            "Set atmosphere.network to the network that wrote it.",
        )

    def _check_forcing(self, date: Date, is_ocean: np.ndarray) -> None:
        """Require forcing at `date`, with any `sst` in kelvin like the coupled values that overwrite it."""
        variables = _list_variables(self._forcing)
        values = self._fetch_variables(self._forcing_key, date, variables, self._forcing.lead_time.values)
        if "sst" in variables:
            median = np.nanmedian(values[0, -1, variables.index("sst")].cpu().numpy()[is_ocean])
            low, high = OCEAN_SURFACE_FIELDS["sea_temperature"].valid
            if not low <= median <= high:
                raise SetupError(
                    f"atmosphere.{self._forcing_key} gives sst with a median of {median:.4g} over the ocean at "
                    f"{date}, outside {low:g} to {high:g} K.",
                    "The network and its forcing must use kelvin.",
                )

    def _fetch_variables(
        self, source_key: str, date: Date, variables: list[str], lead_times: np.ndarray
    ) -> torch.Tensor:
        try:
            fetched = self._fetch_data(
                self._sources[source_key],
                _to_time_array(date),
                np.array(variables),
                lead_times,
                target_grid=self._grid,
            )
            return self._to_tensor(fetched.values)
        except Exception as error:  # each source raises the exceptions of its own network client
            raise SetupError(
                f"atmosphere.{source_key} cannot provide {', '.join(variables)} at {date}: {error}.",
                "Use a source that has them on the network's grid, and a local one on an offline node.",
            ) from None

    def _to_tensor(self, values: np.ndarray) -> torch.Tensor:
        return torch.tensor(np.array(values, np.float32), device=self._device)


def _infer_output_step(
    model: Any, input_signature: Any, forcing: Any, name: str
) -> tuple[xr.DataArray, timedelta]:
    """Return the coordinate signature of the model's output, and its time step."""
    if _is_lat_lon_array(input_signature) and (forcing is None or _is_lat_lon_array(forcing)):
        output_signature = model.output_coords(input_signature)
        if _is_lat_lon_array(output_signature) and output_signature.lead_time.size == 1:
            steps = np.unique(
                np.diff([*input_signature.lead_time.values, *output_signature.lead_time.values])
            )
            if steps.size == 1:
                return output_signature, steps[0].astype("timedelta64[s]").item()
    raise SetupError(
        f"{name} does not predict one uniform time step per call on a single latitude-longitude grid.",
        "Choose another network, or write an adapter for this one.",
    )


def _is_lat_lon_array(signature: Any) -> bool:
    return isinstance(signature, xr.DataArray) and signature.dims[-len(_AXES) :] == _AXES


def _list_variables(array: xr.DataArray) -> list[str]:
    return array["variable"].values.tolist()


def _label_tensor(
    values: torch.Tensor, signature: xr.DataArray, time: np.ndarray, lead_times: np.ndarray
) -> xr.DataArray:
    coords = {"time": time} | {axis: signature[axis].values for axis in _AXES} | {"lead_time": lead_times}
    return from_torch(values, coord_array(tuple(coords), coords, attrs=signature.attrs))


def _shift_dates(node: Any, offset: np.timedelta64) -> Any:
    holds_dates = isinstance(node, np.ndarray | np.generic) and node.dtype.kind == "M"
    return node + offset if holds_dates else node


def _load_network(name: str) -> Any:
    factory = _resolve_name(name, "earth2studio.models.px")
    if not hasattr(factory, "load_model"):
        return factory()
    try:
        return factory.load_model(factory.load_default_package())
    except ModuleNotFoundError:
        raise
    except Exception as error:  # each package host has a network client with exceptions of its own
        raise SetupError(
            f"Cannot load the default weights of atmosphere.network={name}: {type(error).__name__}: {error}.",
            "Check the connection and try again. If this node is offline, run `seamline check` on one that is "
            "not, with EARTH2STUDIO_CACHE on storage that both see.",
        ) from None


def _to_time_array(date: Date) -> np.ndarray:
    return np.array([date.isoformat()], "datetime64[s]")


def _get_caller_frames() -> list[SimpleNamespace]:
    """Replace `inspect.stack`, which each earth2studio module calls on import. With it, importing takes minutes."""
    return [SimpleNamespace(filename=sys._getframe(depth).f_code.co_filename) for depth in range(1, 3)]


def _resolve_name(name: str, package: str) -> Any:
    try:
        with mock.patch("earth2studio.utils.imports.inspect", stack=_get_caller_frames):
            return pkgutil.resolve_name(name if ":" in name else f"{package}:{name}")
    except (AttributeError, ValueError) as error:
        raise SetupError(
            f"Cannot resolve {name!r} in the atmosphere section: {error}.",
            f"Name a class of {package}, or module:function.",
        ) from None
