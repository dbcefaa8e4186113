"""Loading a configured transform, and validating the results of its methods."""

import traceback
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from coupler.config.perturbation_settings import PerturbationSettings
from coupler.transforms.interface import Exchange, Transform, TransformContext
from seamline.errors import SeamlineError, SetupError
from seamline.fields import OCEAN_FLUX_FIELDS, Array, Fields
from seamline.plugins import load_plugin
from seamline.settings import suggest_name, validate_config
from seamline.time import Window

_ENTRY_POINT_GROUP = "seamline.perturbations"
_TRACEBACK_LINE_COUNT = 8


def load_transform_class(name: str, action: str) -> type[Transform]:
    """Import the class that `perturbations.<name>.action` names."""
    key = f"perturbations.{name}.action"
    transform_class = load_plugin(_ENTRY_POINT_GROUP, key, action)
    if not (isinstance(transform_class, type) and issubclass(transform_class, Transform)):
        raise SetupError(
            f"{key}={action!r} is not a transform.", "Derive the class from coupler.transforms.Transform."
        )
    return transform_class


def build_transform(
    name: str, section: PerturbationSettings, context: TransformContext, run_yaml: Path
) -> NamedTransform:
    """Build the transform of the section `perturbations.<name>` in the file `run_yaml`."""
    with _attribute_errors(name):
        transform_class = load_transform_class(name, section.action)
        settings = validate_config(
            transform_class.Settings, section.model_extra, run_yaml, f"perturbations.{name}"
        )
        transform = transform_class(settings, context)
        output_attributes = {
            f"transform_{name}_{field}": {key: str(attributes[key]) for key in ("long_name", "units")}
            for field, attributes in transform.output_fields.items()
        }
    shape = (int(context.ocean_grid.wet.sum()),)
    return NamedTransform(name, section.action, transform, shape, output_attributes)


@contextmanager
def _attribute_errors(name: str) -> Iterator[None]:
    """Turn an exception in a transform's code into a non-retryable error that names the transform."""
    try:
        yield
    except SeamlineError, OSError:
        raise
    except Exception as error:
        raise SeamlineError(
            f"perturbations.{name} failed with {type(error).__name__}: {error}.",
            "Correct the transform or its settings.",
            traceback.format_exc().splitlines()[-_TRACEBACK_LINE_COUNT:],
        ) from error


@dataclass(frozen=True)
class NamedTransform:
    """A transform behind methods that return validated fields."""

    name: str
    action: str
    transform: Transform
    shape: tuple[int]  # (wet_cell_count,)
    output_attributes: dict[str, dict[str, str]]  # by output variable, `transform_<name>_<field>`

    def check_setup(self) -> list[str]:
        with _attribute_errors(self.name):
            lines = self.transform.check_setup() or ()
            return [lines] if isinstance(lines, str) else list(lines)

    def transform_fluxes(self, exchange: Exchange) -> Fields:
        """Return the transformed `OCEAN_FLUX_FIELDS`. The arrays of `exchange.fluxes` may be modified."""
        read_only = replace(
            exchange,
            atmosphere_fields=_make_read_only(exchange.atmosphere_fields),
            surface=_make_read_only(exchange.surface),
            fluxes=_make_read_only(exchange.fluxes),
            budget_terms=exchange.budget_terms.copy(),
        )
        fluxes = {name: exchange.fluxes[name] for name in OCEAN_FLUX_FIELDS if name in exchange.fluxes}
        return self._apply(self.transform.transform_fluxes, fluxes, read_only)

    def transform_surface(self, surface: Fields, window: Window) -> Fields:
        """Return the transformed surface. The arrays of `surface` may be modified."""
        return self._apply(self.transform.transform_surface, surface, window)

    def get_output(self) -> Fields:
        with _attribute_errors(self.name):
            output, names = self.transform.get_output(), self.transform.output_fields
            self._check_names(output, names)
            return {
                f"transform_{self.name}_{name}": self._convert_field(name, output[name]) for name in names
            }

    def get_state(self) -> tuple[Fields, dict[str, Any]]:
        """Return the arrays and the header of a restart file."""
        with _attribute_errors(self.name):
            state = {name: np.asarray(values) for name, values in self.transform.get_state().items()}
            for name, values in state.items():
                if values.dtype.kind not in "biuf":
                    raise TypeError(f"the state {name!r} has dtype {values.dtype}, expected real numbers")
        # The file format stores a scalar with shape (1,).
        return state, {"action": self.action, "scalars": [name for name in state if not state[name].ndim]}

    def set_state(self, state: Fields, header: dict[str, Any]) -> None:
        """Restore the result of `get_state`, unless it is empty or a branch has changed `action`."""
        if state and header["action"] == self.action:
            shapes = dict.fromkeys(header["scalars"], ())
            with _attribute_errors(self.name):
                self.transform.set_state(
                    {
                        name: values.reshape(shapes.get(name, values.shape)).copy()
                        for name, values in state.items()
                    }
                )

    def _apply(self, method: Any, fields: Fields, argument: Exchange | Window) -> Fields:
        with _attribute_errors(self.name):
            modified = dict(fields)
            returned = method(modified, argument)
            changes = modified | ({} if returned is None else returned)
            self._check_names(changes, fields)
            return fields | {
                name: self._convert_field(name, values)
                for name, values in changes.items()
                if values is not fields[name]
            }

    def _check_names(self, fields: Fields, valid_names: Collection[str]) -> None:
        for name in fields.keys() - valid_names:
            raise SeamlineError(
                f"perturbations.{self.name} returned the unknown field {name!r}.",
                suggest_name(name, list(valid_names)),
            )

    def _convert_field(self, name: str, values: Array) -> Array:
        """Return a float32 copy, in which masked values are NaN and therefore fail the range check."""
        if np.shape(values) != self.shape:
            raise SeamlineError(
                f"perturbations.{self.name} returned {name} with shape {np.shape(values)}, expected {self.shape}.",
                "Return one value per wet cell, as in values[context.ocean_grid.wet].",
            )
        return np.ma.filled(np.asanyarray(values).astype(np.float32), np.nan)


def _make_read_only(fields: Fields) -> Fields:
    views = {name: values.view() for name, values in fields.items()}
    for view in views.values():
        view.flags.writeable = False
    return views
