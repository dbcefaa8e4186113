"""The four built-in actions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from coupler.perturbations.amounts import AmountSpec
from coupler.perturbations.base import Perturbation
from coupler.perturbations.fields import FIELDS, FREEZING_TEMPERATURE
from coupler.perturbations.forcing import Constant, Forcing
from coupler.perturbations.settings import AddSettings, ReplaceSettings, RestoreSettings, ScaleSettings
from coupler.perturbations.sources import find_restoring_flux, open_source
from coupler.transforms import TransformContext
from fluxes.constants import MIXED_LAYER_HEAT_CAPACITY
from seamline.errors import SetupError
from seamline.fields import Array, Fields

_MAX_FACTOR = 100
_MAX_NET_FRACTION = 0.01  # of a pattern's gross integral, below which it counts as balanced
_SHALLOW_DEPTH, _TYPICAL_DEPTH = 10, 50  # m, of a mixed layer


class Add(Perturbation):
    Settings = AddSettings

    def get_amount_spec(self, is_difference: bool) -> AmountSpec:
        return super().get_amount_spec(is_difference=True)

    def open_amounts(self, weights: Array, cells: Array) -> list[Forcing]:
        settings = self.settings
        if settings.file and (name := find_restoring_flux(settings)):  # flux adjustment
            source, spec = settings.model_copy(update={"variable": [name]}), self.get_amount_spec(True)
            return open_source(
                source, spec, self.context.ocean_grid, cells, settings.climatology is not False
            )
        return super().open_amounts(weights, cells)

    def compute_change(self, values: Array, amount: Array, baseline: Array | None, surface: Fields) -> Array:
        return amount

    def describe_amount(self, amount: Array) -> str:
        return f"adds {self.format_total(amount)}"

    def is_balanced(self, amount: Array) -> bool:
        return abs(self.integrate(amount[0])) <= _MAX_NET_FRACTION * self.integrate(abs(amount[0]))


class Scale(Perturbation):
    Settings = ScaleSettings

    def open_amounts(self, weights: Array, cells: Array) -> list[Forcing]:
        settings, spec = self.settings, AmountSpec("1", (-_MAX_FACTOR, _MAX_FACTOR))
        if settings.field == "sea_temperature" and not self.baseline:
            raise SetupError(
                "field='sea_temperature' can be scaled only as an anomaly.", "Set baseline to a control run."
            )
        if settings.file:
            return open_source(settings, spec, self.context.ocean_grid, cells, settings.climatology)
        return [Constant(spec.parse_constant("factor", [repr(settings.factor)])[0], "")]

    def compute_change(self, values: Array, amount: Array, baseline: Array | None, surface: Fields) -> Array:
        if baseline is not None:
            values = self.field.compute_archived_values(values, surface["ice_fraction"]) - baseline
        return np.asarray((amount - 1) * values)

    def describe_amount(self, amount: Array) -> str:
        subject = "its anomaly" if self.baseline else "it"
        return f"multiplies {subject} by {self.format_mean(amount, '1')}"

    def is_balanced(self, amount: Array) -> bool:
        return not self.integrate(abs(amount[0] - 1))


class Replace(Perturbation):
    Settings = ReplaceSettings

    def compute_change(self, values: Array, amount: Array, baseline: Array | None, surface: Fields) -> Array:
        return np.asarray((amount if baseline is None else amount + baseline) - values)

    def describe_amount(self, amount: Array) -> str:
        return f"sets {'its anomaly' if self.baseline else 'it'} to {self.format_total(amount)}"


class Restore(Perturbation):
    """Newtonian restoring of the SST by a heat flux into open water (Haney 1971)."""

    Settings = RestoreSettings

    def __init__(self, settings: Any, context: TransformContext) -> None:
        if settings.field not in ("heat", "sea_temperature"):
            raise SetupError(
                f"field={settings.field!r} cannot be restored: restore moves the SST toward a target by a heat flux.",
                "Use action: replace. Salinity is not exchanged, so restore it in the ocean model's own settings.",
            )
        self._coefficient = (
            AmountSpec("W m-2 K-1").parse_constant("coefficient", [settings.coefficient]).item()
        )
        super().__init__(settings.model_copy(update={"field": "heat"}), context)
        self.output_fields = {
            "restoring": {"units": "W m-2", "long_name": "restoring heat flux into the ocean"}
        }

    def get_amount_spec(self, is_difference: bool) -> AmountSpec:
        return FIELDS["sea_temperature"].get_amount_spec(is_difference)

    def check_setup(self) -> Sequence[str]:
        # An explicit step overshoots the target once it is longer than the restoring timescale.
        step = self.context.exchange_step
        limit = MIXED_LAYER_HEAT_CAPACITY * _SHALLOW_DEPTH / step.total_seconds()
        if not 0 <= self._coefficient <= limit:
            raise SetupError(
                f"coefficient={self.settings.coefficient!r} is unstable: with an exchange every {step}, a mixed "
                f"layer of {_SHALLOW_DEPTH} m needs 0 to {limit:.0f} W m-2 K-1.",
                "Give a positive value, unlike NEMO's rn_dqdt."
                if self._coefficient < 0
                else "Reduce it, or shorten coupling.exchange_every.",
            )
        return super().check_setup()

    def compute_change(self, values: Array, amount: Array, baseline: Array | None, surface: Fields) -> Array:
        target = np.maximum(amount if baseline is None else amount + baseline, FREEZING_TEMPERATURE)
        into_water = self._coefficient * (target - surface["sea_temperature"])
        return np.array([into_water, np.zeros_like(into_water)])

    def describe_amount(self, amount: Array) -> str:
        strength = self._coefficient * self.integrate(np.ones(amount.shape[1])) / 1e15
        days = (
            MIXED_LAYER_HEAT_CAPACITY * _TYPICAL_DEPTH / self._coefficient / 86400
            if self._coefficient
            else np.inf
        )
        return (
            f"{self._coefficient:g} W m-2 K-1, or {strength:.4g} PW/K in all ({days:.3g} days for {_TYPICAL_DEPTH} m), "
            f"toward an SST {'anomaly ' if self.baseline else ''}of {self.format_mean(amount, 'K')}"
        )
