"""An fme stepper with the coupler's lower boundary. ACE and the demo atmosphere differ only in their inputs."""

import os
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
import xarray as xr
from fme.core.atmosphere_data import AtmosphereData
from fme.core.corrector.state import CorrectorState
from fme.core.device import get_device
from fme.core.random_state import RandomState
from fme.core.step.args import StepArgs
from fme.core.stepper_state import StepperState
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from atmos_adapter.ace import names
from atmos_adapter.ace.checkpoint import Checkpoint
from atmos_adapter.ace.cuda_graph import GraphedFunction, TensorFunction, Tensors
from atmos_adapter.ace.implementation import OptimizedNetworks
from atmos_adapter.ace.settings import Implementation
from atmos_adapter.plausible import MIN_STRESS_WIND_COSINE, clip_small_negatives, compute_cosine
from seamline.description import Description
from seamline.errors import BlowUpError, SetupError
from seamline.fields import Array, Fields
from seamline.grid import LatLonGrid
from seamline.time import Date, Window, normalize_calendar

STATE_FILE, STATE_FORMAT = "fme_state.safetensors", "1"
OPTIMIZED_KEY = "implementation/optimized"  # in STATE_FILE; absent for fme's own step
DEVICE_FORCING_CACHE_SIZE = 32  # forcing times: three per distinct member date
SURFACE_NAMES = ("coupled", "ice_fraction", "surface_temperature")
FRACTION_ROUNDING = 3e-7


class Forcing(Protocol):
    """A source of forcing, as (lat, lon) arrays under the checkpoint's variable names."""

    grid: LatLonGrid

    def read_forcing(self, date: Date) -> Fields: ...


@dataclass(frozen=True)
class State:
    fields: Tensors  # prognostic, (1, lat, lon), on the device
    stepper_state: Tensors  # fme's StepperState as a dict, because its generator advances in place
    is_optimized: bool  # which implementation steps this state; the two differ by rounding


class FmeAtmosphere:
    """Implements `Atmosphere`, except for `Settings` and `start`."""

    def __init__(
        self,
        name: str,
        checkpoint: Checkpoint,
        inputs: Forcing,
        period: Window,
        thread_count: int,
        save: Sequence[str] = (),
        implementation: Implementation = "auto",
    ) -> None:
        self._device = get_device()
        self.description = Description(
            name=name,
            grid=inputs.grid,
            step=checkpoint.step,
            calendar=normalize_calendar(period.start.calendar),
            provides=tuple(checkpoint.output_terms),
            extra=checkpoint.describe_outputs(save),
            provenance=checkpoint.compute_provenance() | {"device": self._device.type},
        )
        _enable_determinism(self._device, thread_count)
        self._stepper = checkpoint.load()
        self._inputs = inputs
        self._land, self._ocean, self._ice, self._temperature = (
            checkpoint.native_names[n] for n in names.SURFACE_INPUTS
        )
        self._terms = {name: {name: +1} for name in save} | checkpoint.output_terms
        self._levels: Any = None  # the vertical coordinate, if the water path is to be integrated
        if names.WATER_PATH in save and names.WATER_PATH not in checkpoint.config.output_names:
            self._levels = self._stepper.training_dataset_info.vertical_coordinate.to(str(self._device))
        self._state_names = checkpoint.state_names
        self._input_names = checkpoint.config.input_only_names
        self._next_step_names = set(checkpoint.config.next_step_forcing_names)
        self._forcing_cache = lru_cache(DEVICE_FORCING_CACHE_SIZE)(lambda date, _: self._load_forcing(date))
        self._prefetch_executor = ThreadPoolExecutor(1)
        self._implementation, self._is_verified = implementation, False
        self._networks = OptimizedNetworks(self._stepper, self._device)
        self._starts_optimized = self._networks.is_selected(implementation)

    def build_state(self, fields: Fields, seed: int) -> State:
        stepper_state = StepperState(random_state=RandomState.from_seed(seed))
        tensors = {name: self._to_tensor(fields[name]) for name in self._state_names}
        return State(tensors, stepper_state.to_state_dict(), self._starts_optimized)

    def advance(self, state: State, surface: Fields, window: Window) -> tuple[State, Fields]:
        self._verify_optimized_step(state, surface, window)
        if self._device.type == "cuda":
            # Queue the step first, so that the reading thread cannot delay the launch by holding the GIL.
            state, coupling_fields, _ = self._step(state, surface, window)
            with self._prefetch_forcing(window):
                coupling_fields = coupling_fields.to("cpu", non_blocking=True)  # into pinned memory
                torch.cuda.current_stream().synchronize()
        else:
            with self._prefetch_forcing(window):
                state, coupling_fields, _ = self._step(state, surface, window)
        return state, self._unstack_fields(coupling_fields.cpu(), window)

    @contextmanager
    def _prefetch_forcing(self, window: Window) -> Iterator[None]:
        """Read the forcing for the end of the next window in a thread, while the context is active.

        netCDF's library allows one thread at a time, so the times of `window` are cached first. An error is
        left for the step that needs that forcing, if any does.
        """
        for date in (window.start, window.end):
            self._get_device_forcing(date)
        prefetch = self._prefetch_executor.submit(self._get_device_forcing, window.next.end)
        try:
            yield
        finally:
            wait([prefetch])

    def _verify_optimized_step(self, state: State, surface: Fields, window: Window) -> None:
        """Compare both implementations on the first state of this process that uses the optimized one."""
        if state.is_optimized and not self._is_verified:
            *_, expected = self._step(replace(state, is_optimized=False), surface, window)
            *_, actual = self._step(state, surface, window)
            self._is_verified = self._networks.verify_outputs(actual, expected)

    @torch.no_grad()
    def _step(self, state: State, surface: Fields, window: Window) -> tuple[State, torch.Tensor, Tensors]:
        """Queue one step on the device.

        Returns:
            The next state, the stacked fields for the coupler, and all of fme's outputs by name. The last two
            are valid until the next call.
        """
        stepper_state = StepperState.from_state_dict(state.stepper_state).to_device()
        compute_step = (
            self._optimized_step
            if state.is_optimized
            else partial(self._compute_step, random_state=stepper_state.random_state)
        )
        stacked, corrector, output = compute_step(
            state.fields,
            stepper_state.corrector_state.to_state_dict() if stepper_state.corrector_state else {},
            {name: self._to_tensor(surface[name]) for name in SURFACE_NAMES},
            self._get_device_forcing(window.start),
            self._get_device_forcing(window.end),
        )
        if corrector:
            stepper_state.corrector_state = CorrectorState.from_state_dict(
                {k: v.clone() for k, v in corrector.items()}
            )
        fields = dict(zip(self._state_names, stacked["state"].clone().split(1), strict=True))
        return State(fields, stepper_state.to_state_dict(), state.is_optimized), stacked["coupling"], output

    @cached_property
    def _optimized_step(self) -> TensorFunction:
        compute_step = partial(self._compute_step, wrapper=self._networks.build_wrapper())
        return GraphedFunction(compute_step) if self._device.type == "cuda" else compute_step

    def _compute_step(
        self,
        fields: Tensors,
        corrector: Tensors,
        surface: Tensors,
        start: Tensors,
        end: Tensors,
        random_state: RandomState | None = None,
        wrapper: Callable[[torch.nn.Module], torch.nn.Module] = lambda network: network,
    ) -> tuple[Tensors, Tensors, Tensors]:
        """All device work of a step, through fme's stepper, which calls `wrapper(network)` as its network.

        Args:
            fields: The prognostic variables.
            corrector: fme's `CorrectorState` as a dict; empty before the first step.
            surface: The coupler's fields in `SURFACE_NAMES`.
            start: The forcing at the window's start.
            end: The forcing at the window's end.
            random_state: The generator of a stochastic network. It advances in place.
            wrapper: Replaces each of fme's networks.

        Returns:
            The stacked "state" and "coupling", the next `corrector`, and fme's outputs.
        """
        inputs = {name: (end if name in self._next_step_names else start)[name] for name in self._input_names}
        is_coupled = surface["coupled"] > 0.5
        inputs |= self._compute_fractions(inputs, surface["ice_fraction"], is_coupled)

        # fme prescribes SST only on a step's output, and only over open water. Prescribe the input, under ice too.
        fields = self._stepper.prescribe_sst(
            {self._ocean: (inputs[self._ocean] + inputs[self._ice]) * is_coupled},
            fields,
            {self._temperature: surface["surface_temperature"]},
        )
        # fme's own ocean applies only to uncoupled cells.
        next_inputs = end | {self._ocean: end[self._ocean] * ~is_coupled}
        stepper_state = StepperState(
            CorrectorState.from_state_dict(corrector) if corrector else None, random_state
        )
        result = self._stepper.step(
            StepArgs(fields | inputs, next_inputs, stepper_state=stepper_state), wrapper
        )

        output, corrector_state = result.output, result.stepper_state.corrector_state
        available = inputs | output  # `save` may name a forcing, such as DSWRFtoa
        if self._levels is not None:
            available[names.WATER_PATH] = AtmosphereData(output, self._levels).total_water_path
        coupling_fields: list[Any] = [
            sum(sign * available[name] for name, sign in terms.items()) for terms in self._terms.values()
        ]
        stacked = {
            "state": torch.cat([output[name] for name in self._state_names]),
            "coupling": torch.cat(coupling_fields),
        }
        return stacked, corrector_state.to_state_dict() if corrector_state else {}, output

    def save(self, state: State, directory: Path) -> None:
        tensors = {
            f"{part}/{name}": tensor.to("cpu", copy=True).contiguous()
            for part, group in (("fields", state.fields), ("carry", state.stepper_state))
            for name, tensor in group.items()
        }
        if state.is_optimized:
            tensors[OPTIMIZED_KEY] = torch.tensor(True)
        save_file(tensors, directory / STATE_FILE, metadata={"format": STATE_FORMAT})

    def restore(self, directory: Path) -> State:
        path = directory / STATE_FILE
        cure = "Resume with the checkpoint and the Seamline version that wrote it."
        groups: dict[str, Tensors] = {"fields": {}, "carry": {}}
        try:
            with safe_open(path, framework="pt") as file:
                version = (file.metadata() or {}).get("format")
                if version != STATE_FORMAT:
                    raise SetupError(f"{path} has format {version}, not {STATE_FORMAT}.", cure)
                keys = set(file.keys())
                for key in sorted(keys - {OPTIMIZED_KEY}):
                    part, _, name = key.partition("/")
                    groups[part][name] = file.get_tensor(key).clone()
        except (OSError, SafetensorError) as error:
            raise SetupError(f"Cannot read {path}: {error}.", "Resume from an earlier restart.") from None
        shapes = {name: tuple(tensor.shape[1:]) for name, tensor in groups["fields"].items()}
        if shapes != dict.fromkeys(self._state_names, self.description.grid.shape):
            raise SetupError(f"{path} has other variables or another grid than the checkpoint.", cure)
        fields = {name: field.to(self._device) for name, field in groups["fields"].items()}
        is_optimized = self._starts_optimized and (self._implementation != "auto" or OPTIMIZED_KEY in keys)
        return State(fields, groups["carry"], is_optimized)

    def _get_forcing_version(self, date: Date) -> Hashable:
        """Return whatever else than `date` determines its forcing, as part of the cache's key."""
        return None

    def _get_device_forcing(self, date: Date) -> Tensors:
        return self._forcing_cache(date, self._get_forcing_version(date))

    def _load_forcing(self, date: Date) -> Tensors:
        forcing = {name: self._to_tensor(values) for name, values in self._inputs.read_forcing(date).items()}
        insolation = self._stepper.forcing_deriver.insolation  # some checkpoints compute their own
        return insolation.compute(xr.DataArray([date]), forcing) if insolation else forcing

    def _to_tensor(self, values: Array) -> torch.Tensor:
        tensor = torch.from_numpy(np.array(values, np.float32, order="C"))[None]
        if self._device.type == "cuda":
            return tensor.pin_memory().to(self._device, non_blocking=True)
        return tensor.to(self._device)

    def _unstack_fields(self, stacked: torch.Tensor, window: Window) -> Fields:
        coupling_fields = clip_small_negatives(dict(zip(self._terms, stacked.numpy(), strict=True)))
        if "eastward_stress" in coupling_fields:
            self._align_stress_with_wind(coupling_fields, window)
        return coupling_fields

    def _align_stress_with_wind(self, coupling_fields: Fields, window: Window) -> None:
        for direction in ("eastward", "northward"):
            stress = coupling_fields[f"{direction}_stress"]
            cosine = compute_cosine(stress, coupling_fields[f"{direction}_wind"], self.description.grid)
            if abs(cosine) < MIN_STRESS_WIND_COSINE:
                raise BlowUpError(
                    f"The {direction} stress of {self.description.name} is not aligned with its wind on "
                    f"{window.end} (their cosine similarity over the ocean is {cosine:.2f}), so its sign is unknown.",
                    "Set atmosphere.names.eastward_surface_stress: null, and the coupler computes stress.",
                )
            if cosine < 0:
                stress *= -1

    def _compute_fractions(
        self, forcing: Tensors, concentration: torch.Tensor, is_coupled: torch.Tensor
    ) -> Tensors:
        """Return the ice and open-water fractions. In coupled cells they sum to 1 with the land fraction."""
        non_land = (1 - forcing[self._land]).clamp(0, 1)
        ice = concentration * non_land
        # Keep the forcing's value where it differs only by rounding, to reproduce uncoupled fme bit for bit.
        return {
            name: torch.where(
                is_coupled & ~((fraction - forcing[name]).abs() <= FRACTION_ROUNDING), fraction, forcing[name]
            )
            for name, fraction in ((self._ice, ice), (self._ocean, non_land - ice))
        }


def _enable_determinism(device: torch.device, thread_count: int) -> None:
    """Fix the order of reductions, which otherwise depends on the core count and on kernel autotuning."""
    torch.set_num_threads(thread_count)
    if device.type == "cuda":
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.backends.cudnn.benchmark = False
        torch.use_deterministic_algorithms(True)
        # Filling uninitialized memory is a debugging aid, and costs a pass over each new tensor.
        torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
