"""An fme checkpoint, current or legacy. Only `load` reads its weights."""

import hashlib
import pickle
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import fme
import numpy as np
import torch
from dacite import DaciteError
from fme.ace.inference.default_metadata import get_default_variable_metadata
from fme.ace.stepper import Stepper, StepperConfig
from fme.ace.stepper.single_module import DEFAULT_ENCODED_TIMESTEP
from fme.core.dataset.utils import decode_timestep
from fme.core.dataset_info import DatasetInfo, MissingDatasetInfo

from atmos_adapter.ace import names
from seamline.errors import SetupError
from seamline.fields import REQUIRED_AIR, Array
from seamline.io.files import require_file
from seamline.settings import suggest_name


class Checkpoint:
    def __init__(
        self, path: Path, name_overrides: Mapping[str, str | None] | None = None, trusted: bool = False
    ) -> None:
        self.path = path
        self._metadata = get_default_variable_metadata("era5_v1")  # a legacy checkpoint has none
        self.coordinates: tuple[Array, Array] | None = None  # latitudes and longitudes, if it has them
        require_file(path, "checkpoint")
        with self._translate_load_errors():
            state = torch.load(path, map_location="cpu", weights_only=not trusted, mmap=True)["stepper"]
            self._state = state.get("atmosphere_state", state)  # SamudrACE's holds an ocean too
            self.config = StepperConfig.from_stepper_state(self._state)
            self._read_grid_and_step()
            step = self.config.step.config
            while "wrapped_step" in step:
                step = step["wrapped_step"]["config"]
            self._normalizer = step["normalization"]["network"]
        self.state_names = sorted(self.config.prognostic_names)
        self.forcing_names = sorted(self.config.get_forcing_window_data_requirements(1).names)
        self.native_names = self._map_native_names(
            name_overrides or {}
        )  # maps ACE2-ERA5's names to this checkpoint's
        self.output_terms = {
            field: {self.native_names[name]: sign for name, sign in terms.items()}
            for field, terms in names.FIELD_TERMS.items()
            if all(self.native_names.get(name) in self.config.output_names for name in terms)
        }
        if not {"eastward_stress", "northward_stress"} <= self.output_terms.keys():
            self.output_terms = {
                field: terms for field, terms in self.output_terms.items() if "stress" not in field
            }
        self._require_coupling_variables()

    def load(self) -> Stepper:
        """Build the network on fme's device."""
        with self._translate_load_errors():
            stepper = Stepper.from_state(self._state)
        stepper.set_eval()
        return stepper

    def compute_provenance(self) -> dict[str, str]:
        with self.path.open("rb") as file:
            checksum = hashlib.file_digest(file, "sha256").hexdigest()
        return {
            "checkpoint": self.path.name,
            "checkpoint_sha256": checksum,
            "fme": fme.__version__,
            "torch": str(torch.__version__),
        }

    def describe_outputs(self, outputs: Sequence[str]) -> dict[str, dict[str, str]]:
        """Return the netCDF attributes of each of `outputs`, the names in `atmosphere.save`."""
        attributes, available = {}, {*self.config.output_names, *self.config.input_only_names}
        if not available.isdisjoint(names.TOP_LEVEL_WATER):
            available.add(names.WATER_PATH)
        for name in outputs:
            if name not in available:
                raise SetupError(
                    f"atmosphere.save: {self.path.name} has no output '{name}'.",
                    suggest_name(name, sorted(available)),
                )
            metadata = self._metadata.get(name)
            attributes[name] = {
                "units": getattr(metadata, "units", None) or "unknown",
                "long_name": getattr(metadata, "long_name", None) or name,
            }
        if names.WATER_PATH in attributes:
            attributes[names.WATER_PATH] = {"units": "kg m-2", "long_name": "total water path"}
        return attributes

    def get_training_mean(self, name: str) -> float:
        return float(self._normalizer["means"][name])

    def check_within_training_range(self, name: str, values: Array, source: Path) -> None:
        """Raise `SetupError` if the mean of `values`, read from `source`, implies another unit or missing data."""
        if name not in self._normalizer["means"]:
            return
        training_mean, std = self._normalizer["means"][name], self._normalizer["stds"][name]
        mean = float(values.mean(dtype=np.float64))
        # Both conditions are needed: CO2 has almost no variance, and winds have almost zero mean.
        if (
            abs(mean - training_mean) > 3 * std
            and not abs(training_mean) / 9 < abs(mean) < abs(training_mean) * 9
        ):
            raise SetupError(
                f"'{name}' in {source} averages {mean:.4g}, but {self.path.name} was trained on {training_mean:.4g}.",
                "Check that it holds data, and convert it to the checkpoint's unit.",
            )

    def _read_grid_and_step(self) -> None:
        state = self._state
        if "dataset_info" not in state:
            self.shape = tuple(state["img_shape"] if "img_shape" in state else state["area"].shape)
            self.step = decode_timestep(state.get("encoded_timestep", DEFAULT_ENCODED_TIMESTEP))
            return
        info = DatasetInfo.from_state(state["dataset_info"])
        self.shape, self.step = tuple(info.img_shape), info.timestep
        self._metadata |= info.variable_metadata
        with suppress(MissingDatasetInfo):  # a legacy checkpoint that was saved again
            axes = info.horizontal_coordinates.coords
            self.coordinates = np.asarray(axes["lat"], float), np.asarray(axes["lon"], float)

    def _map_native_names(self, name_overrides: Mapping[str, str | None]) -> dict[str, str]:
        present = self.config.input_names | self.config.output_names | set(self.forcing_names)
        if absent := [name for name in name_overrides.values() if name and name not in present]:
            raise SetupError(
                f"atmosphere.names: {self.path.name} has no '{absent[0]}'.",
                suggest_name(absent[0], sorted(present)),
            )
        found = {
            standard_name: next((name for name in (standard_name, *aliases) if name in present), None)
            for standard_name, aliases in names.ALIASES.items()
        }
        return {standard_name: name for standard_name, name in {**found, **name_overrides}.items() if name}

    def _require_coupling_variables(self) -> None:
        missing = [
            name
            for name in names.SURFACE_INPUTS
            if self.native_names.get(name) not in self.config.input_names
        ]
        missing += [
            name
            for field in REQUIRED_AIR
            if field not in self.output_terms
            for name in names.FIELD_TERMS[field]
        ]
        if missing:
            raise SetupError(
                f"The checkpoint {self.path} lacks {', '.join(missing)}.",
                "If it has them under other names, set those in atmosphere.names. Coupling requires them.",
            )
        ocean, temperature = self.config.get_ocean(), self.native_names[names.SURFACE_TEMPERATURE]
        prescribed = ocean and (ocean.surface_temperature_name, ocean.ocean_fraction_name)
        if prescribed != (temperature, self.native_names[names.OCEAN]):
            raise SetupError(
                f"The checkpoint {self.path} does not prescribe {temperature} over the ocean.",
                "Use one that was trained with prescribed SST or a slab ocean.",
            )

    @contextmanager
    def _translate_load_errors(self) -> Iterator[None]:
        try:
            yield
        except torch.cuda.OutOfMemoryError:
            raise
        except pickle.UnpicklingError:
            raise SetupError(
                f"The checkpoint {self.path} holds Python objects, so loading it could run code.",
                "If you trust where it came from, set atmosphere.trusted: true.",
            ) from None
        except (
            RuntimeError,
            OSError,
            LookupError,
            AttributeError,
            TypeError,
            ValueError,
            DaciteError,
        ) as error:
            reason = f"{type(error).__name__}: {error}".partition("\n")[0][:200]
            raise SetupError(
                f"fme {fme.__version__} cannot read the checkpoint {self.path} ({reason}).",
                "Check that the file is complete, holds an atmosphere, and was not written by a later fme.",
            ) from None
