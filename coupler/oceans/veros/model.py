"""A Veros set-up, with its time step as a function of the prognostic state and the surface forcing."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import numpy as np

from coupler.oceans.veros.runtime import import_veros, load_setup_class
from coupler.oceans.veros.settings import VerosSettings
from seamline.errors import SetupError
from seamline.fields import Array, Fields
from seamline.settings import suggest_name

SPECIFIC_HEAT = 3991.86795711963  # J kg-1 K-1: the constant of TEOS-10, as in Veros's set-ups

_TIME_INDICES = ("taum1", "tau", "taup1")
_EDDY_STREAMFUNCTIONS = ("B1_gm", "B2_gm")
_INTERIOR = slice(2, -2)  # Veros has two halo cells on each side


class VerosModel:
    """Initializes a set-up, and steps states without modifying them.

    A state maps the names of the prognostic variables to arrays in Veros's layout: (x, y, z) with halos, and the
    surface last. A variable with time levels has one entry for each, such as `temp.tau`.
    """

    def __init__(self, settings: VerosSettings, backend: str) -> None:
        self.backend = import_veros(backend)
        from veros.variables import VARIABLES

        self._source = f"ocean.setup={settings.setup}" if settings.setup else "The built-in Veros set-up"
        with self._translate_errors("cannot be initialized", "Correct the set-up or ocean.parameters."):
            self._setup = _add_coupling(load_setup_class(settings.setup))()
            self.settings = self._setup.state.settings
            # Veros's own restarts are replaced by the leg's.
            overrides = {"restart_input_filename": None, "restart_output_filename": None}
            self._setup.override_settings |= (
                _resolve_parameters(settings.parameters, self.settings) | overrides
            )
            self._setup.setup()
        if not (self.settings.coord_degree and self.settings.dt_tracer > 0 and self.settings.dt_mom > 0):
            raise SetupError(
                f"{self._source} has coord_degree={self.settings.coord_degree}, "
                f"dt_tracer={self.settings.dt_tracer} and dt_mom={self.settings.dt_mom}.",
                "Use spherical coordinates and positive time steps.",
            )

        metadata = self._setup.state.var_meta
        self._initial_values = dict(self._setup.state.variables.items())
        self._has_time_levels = {
            name: "timesteps" in (metadata[name].dims or ())
            for name in self._initial_values
            if name not in _TIME_INDICES
            and (
                metadata[name].write_to_restart
                or name == "itt"
                or (name not in VARIABLES and metadata[name].time_dependent)
            )
        }
        # The time indices stay constants, which the compiler can fold. `_split_time_levels` rotates the arrays.
        self._constants = {
            name: values
            for name, values in self._initial_values.items()
            if name not in self._has_time_levels and name not in _TIME_INDICES
        }
        self._compiled_step: Callable[..., tuple[Fields, Fields]] | None = None
        self._time_indices = {name: int(self._initial_values[name]) for name in _TIME_INDICES}
        self.initial_state = self._split_time_levels(self._initial_values, list(self._time_indices.values()))

    def get_constant(self, name: str) -> Array:
        """Return a time-invariant Veros variable, such as `maskT`, in the layout of `to_output_layout`."""
        values, dimensions = self._initial_values[name], self._setup.state.var_meta[name].dims
        if len(dimensions) > 1:
            return to_output_layout(values)
        return np.asarray(values)[::-1] if dimensions[0].startswith("z") else np.asarray(values)[_INTERIOR]

    def step(self, state: Fields, forcing: Fields) -> tuple[Fields, Fields]:
        """Advance by `dt_tracer`. With JAX this returns at once, and reading a result blocks until it is ready.

        Args:
            state: The prognostic state.
            forcing: Veros's surface forcing variables, each of shape (y, x) without halos. The names must be the
                same in every call.

        Returns:
            The new state, and the eddy-induced streamfunctions if the set-up has them.
        """
        padded = {name: np.pad(values.T, 2) for name, values in forcing.items() if name in self._constants}
        cure = "If its hooks need concrete values, set ocean.backend=numpy."
        with self._translate_errors("cannot be stepped", cure if self.backend == "jax" else "Correct it."):
            if self.backend != "jax":
                with np.errstate(all="ignore"):  # the caller checks the results
                    return self._compute_step(state, padded, self._constants)
            if self._compiled_step is None:
                import jax

                # Veros compiles about 30 kernels separately. As one program they take half the time. It is
                # compiled explicitly, because `jit` alone compiles it again for the second step.
                self._compiled_step = (
                    jax.jit(self._compute_step).lower(state, padded, self._constants).compile()
                )
            return self._compiled_step(state, padded, self._constants)

    def _compute_step(self, state: Fields, forcing: Fields, constants: Fields) -> tuple[Fields, Fields]:
        from veros.core import numerics
        from veros.core.operators import numpy as array_module

        variables, setup = self._setup.state.variables, self._setup
        level_names = sorted(_TIME_INDICES, key=self._time_indices.__getitem__)
        # `sanity_check` needs a concrete value, which a traced step does not have. The caller checks the results.
        with variables.unlock(), mock.patch.object(numerics, "sanity_check", lambda _: True):
            try:
                variables.update(constants)
                for name, has_time_levels in self._has_time_levels.items():
                    if has_time_levels:
                        levels = [state[f"{name}.{level}"] for level in level_names]
                        setattr(variables, name, array_module.stack(levels, axis=-1))
                    else:
                        setattr(variables, name, state[name])
                setup.coupled_forcing = forcing
                setup.step(setup.state)
                values = dict(variables.items())
            finally:
                variables.update(self._initial_values)
                setup.coupled_forcing = {}
        previous, current, following = self._time_indices.values()
        streamfunctions = {name: values[name] for name in _EDDY_STREAMFUNCTIONS if name in values}
        return self._split_time_levels(values, [current, following, previous]), streamfunctions

    def _split_time_levels(self, values: Fields, indices: list[int]) -> Fields:
        """Select the state from all variables. `indices` are those of the levels in `_TIME_INDICES`."""
        state: Fields = {}
        for name, has_time_levels in self._has_time_levels.items():
            if has_time_levels:
                levels = zip(_TIME_INDICES, indices, strict=True)
                state |= {f"{name}.{level}": values[name][..., index] for level, index in levels}
            else:
                state[name] = values[name]
        return state

    @contextmanager
    def _translate_errors(self, failure: str, cure: str) -> Iterator[None]:
        """Report an exception from the set-up or from Veros as a `SetupError`, with the line that raised it."""
        try:
            yield
        except SetupError:
            raise
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            cause = f"{type(error).__name__} at {frame.filename}:{frame.lineno}: {error}"
            raise SetupError(f"{self._source} {failure}. {cause}", cure) from error


def to_output_layout(values: Any) -> Array:
    """Convert a Veros array (x, y[, z]) with halos to a view ([level,] y, x) without, whose first level is the top."""
    transposed = np.asarray(values)[_INTERIOR, _INTERIOR].T
    return transposed[::-1] if transposed.ndim == 3 else transposed


def _resolve_parameters(parameters: dict[str, Any], defaults: Any) -> dict[str, Any]:
    """Return `ocean.parameters` with Veros's spelling of the names. `defaults` are the unmodified Veros settings."""
    names = {name.lower(): name for name, default in defaults.items() if isinstance(default, int | float)}
    resolved = {}
    for key, value in parameters.items():
        name = names.get(key.lower())
        if name is None:
            cure = suggest_name(key, sorted(names))
            raise SetupError(f"ocean.parameters.{key} is not a numeric or logical Veros setting.", cure)
        if name in resolved:
            raise SetupError(f"ocean.parameters has the key {name} twice.", "Remove one.")
        expected_type = type(defaults.get(name))
        if isinstance(value, bool) != (expected_type is bool) or expected_type(value) != value:
            raise SetupError(
                f"ocean.parameters.{key}={value} is not of type {expected_type.__name__}.",
                "Correct the value.",
            )
        resolved[name] = value
    return resolved


def _add_coupling(setup_class: Any) -> Any:
    """Derive a set-up whose surface forcing is its attribute `coupled_forcing`, and which writes no files."""
    from veros import veros_routine

    class CoupledSetup(setup_class):
        coupled_forcing: Fields = {}  # noqa: RUF012

        @veros_routine
        def set_forcing(self, state: Any) -> None:
            super().set_forcing(state)  # it may also set interior sources, such as sponge layers
            state.variables.update(self.coupled_forcing)

        @veros_routine
        def set_diagnostics(self, state: Any) -> None:
            state.diagnostics.clear()

    return CoupledSetup
