"""The mechanism that the built-in actions share: a change of one field, weighted by region and schedule."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from coupler.perturbations.amounts import AmountSpec
from coupler.perturbations.fields import FIELDS, PerturbedField
from coupler.perturbations.files import to_month_position
from coupler.perturbations.forcing import Climatology, Constant, Forcing
from coupler.perturbations.region import compute_region_weights
from coupler.perturbations.schedule import Schedule
from coupler.perturbations.sources import open_source
from coupler.transforms import Exchange, Transform, TransformContext
from seamline.error_collector import ErrorCollector
from seamline.errors import SetupError
from seamline.fields import Array, Fields
from seamline.time import Date, Window, format_date


@dataclass(frozen=True)
class _Inputs:
    """What does not depend on the member."""

    weights: Array  # (wet_cell_count,)
    cells: Array  # the indices of the positive weights
    compensation: Array | None  # m-2: its area integral is 1
    amounts: list[Forcing]  # by component
    baselines: list[Forcing]  # by component, or empty


class Perturbation(Transform, ABC):
    """A subclass defines the change at weight 1. Arrays have the shapes of `coupler.perturbations.fields`."""

    def __init__(self, settings: Any, context: TransformContext) -> None:
        super().__init__(settings, context)
        self.field: PerturbedField = FIELDS[settings.field]
        self.baseline = getattr(settings, "baseline", None)
        self._area = context.ocean_grid.area[context.ocean_grid.wet].astype(float)
        self._schedule = Schedule.from_settings(settings, context.period.start.calendar)
        if (key := (type(self), repr(settings))) not in context.cache:
            context.cache[key] = self._load_inputs()
        self._inputs: _Inputs = context.cache[key]
        meaning = (
            "added to the ocean's input" if self.field.is_flux else "added to what the atmosphere receives"
        )
        self.output_fields = {
            name: {"units": self.field.units, "long_name": f"{name.replace('_', ' ')} {meaning}"}
            for name in self.field.output_names
        }
        self._no_change = np.zeros((len(self.output_fields), len(self._area)), np.float32)
        self._output = self._inherited_change = self._no_change
        self._surface_changes: dict[Date, Array] = {}  # by the start of the window in which they act

    @abstractmethod
    def compute_change(self, values: Array, amount: Array, baseline: Array | None, surface: Fields) -> Array:
        """Return the change of the field's `values`, given the prescribed `amount` and `baseline`."""

    @abstractmethod
    def describe_amount(self, amount: Array) -> str:
        """Describe the effect of `amount`, of shape (component, wet_cell_count), for `seamline check`."""

    def get_amount_spec(self, is_difference: bool) -> AmountSpec:
        """Return what the prescribed values, and the baseline, must hold."""
        return self.field.get_amount_spec(is_difference)

    def open_amounts(self, weights: Array, cells: Array) -> list[Forcing]:
        """Open `value`, `total` or `file`. With a baseline, they are anomalies."""
        settings, spec = self.settings, self.get_amount_spec(is_difference=bool(self.baseline))
        if settings.file:
            full_spec, anomaly_spec = (
                self.get_amount_spec(is_difference=False),
                spec if self.baseline else None,
            )
            grid = self.context.ocean_grid
            return open_source(settings, full_spec, grid, cells, settings.climatology, anomaly_spec)
        if settings.value is not None:
            values = spec.parse_constant("value", settings.value)
        elif self.field.total_units:
            total = AmountSpec(self.field.total_units).parse_constant("total", [settings.total])
            values = total / np.sum(weights * self._area)
            spec.check_range(values, f"total={settings.total!r} over this region")
        else:
            raise SetupError(f"field={settings.field!r} has no total.", "Set value instead.")
        return [Constant(value, "") for value in values]

    def _load_inputs(self) -> _Inputs:
        settings, grid = self.settings, self.context.ocean_grid
        weights = compute_region_weights(settings.region, grid)
        _require_cells("region", weights)
        cells, compensation, baselines = np.flatnonzero(weights), None, []
        if settings.compensate:
            if not self.field.total_units:
                raise SetupError(f"field={settings.field!r} cannot be compensated.", "Remove compensate.")
            compensation = compute_region_weights(settings.compensate, grid) * (1 - weights)
            _require_cells("compensate, outside region,", compensation)
            compensation /= np.sum(compensation * self._area)
        errors = ErrorCollector()
        with errors.collect_errors():
            amounts = self.open_amounts(weights, cells)
        if self.baseline:
            with errors.collect_errors():
                baselines = open_source(
                    self.baseline, self.get_amount_spec(False), grid, cells, climatology=True
                )
        errors.raise_if_any()
        return _Inputs(weights, cells, compensation, amounts, baselines)

    def check_setup(self) -> Sequence[str]:
        inputs, period = self._inputs, self.context.period
        intervals = self._schedule.list_intervals(period)
        for forcing in (*inputs.amounts, *inputs.baselines):
            forcing.check_coverage(intervals)
        if not len(intervals):
            span = f"from {format_date(period.start)} to {format_date(period.end)}"
            return [f"never acts {span}, since it is limited to dates {self._schedule.description}"]
        times = intervals[:12].mean(axis=1)
        amount = np.mean([self._evaluate(inputs.amounts, time) for time in times], axis=0)
        self._check_freshwater_correction(amount)
        is_constant = all(isinstance(forcing, Constant) for forcing in inputs.amounts)
        area = self.integrate(np.ones(len(self._area)))
        lines = [
            f"{self.settings.field} over {area / 1e12:.4g} million km2 ({area / self._area.sum():.1%} of the ocean, "
            f"{len(inputs.cells)} cells) {self._schedule.description}".strip(),
            *(f"from {forcing.description}" for forcing in inputs.amounts if forcing.description),
            *(f"baseline: {forcing.description}" for forcing in inputs.baselines),
            self.describe_amount(amount)
            + ("" if is_constant else f", as the mean of {len(times)} monthly samples"),
        ]
        if inputs.compensation is not None:
            area = self._area[inputs.compensation > 0].sum()
            lines.append(f"compensated over {area / 1e12:.4g} million km2, so its budget term is 0")
        return lines

    def _check_freshwater_correction(self, amount: Array) -> None:
        correction = self.context.freshwater_correction
        if (
            correction
            and self.settings.field == "freshwater"
            and not self.settings.compensate
            and not self.is_balanced(amount)
        ):
            raise SetupError(
                f"{correction} would remove the fresh water that this perturbation adds, over the whole ocean.",
                "Set that key to 0, or set compensate: true to remove the water over the rest of the ocean.",
            )

    def is_balanced(self, amount: Array) -> bool:
        """Return whether the change is known to have no net integral."""
        return False

    def integrate(self, values: Array) -> float:
        """Return the weighted area integral of `values`, of shape (wet_cell_count,)."""
        return float(np.sum(values * self._inputs.weights * self._area))

    def format_mean(self, amount: Array, units: str) -> str:
        area = self.integrate(np.ones(len(self._area)))
        means = [f"{self.integrate(part) / area:.4g} {units}".removesuffix(" 1") for part in amount]
        return means[0] if len(means) == 1 else f"{means[0]} eastward and {means[1]} northward"

    def format_total(self, amount: Array) -> str:
        """Format the mean and, for heat and water, the global integral."""
        text, (units, size) = self.format_mean(amount, self.field.units), self.field.display_total
        return f"{text}, or {self.integrate(amount[0]) / size:.4g} {units} in all" if units else text

    def _evaluate(self, forcings: list[Forcing], time: float) -> Array:
        values = np.zeros((len(forcings), len(self._area)))
        for row, forcing in zip(values, forcings, strict=True):
            row[self._inputs.cells] = forcing.compute_values(time)
        return values

    def _compute_weighted_change(self, fields: Fields, surface: Fields, interval: Window) -> Array | None:
        """Return the change at the middle of `interval`, or None if the perturbation does not act then."""
        inputs, time = self._inputs, to_month_position(interval.start + interval.length / 2)
        if not self._schedule.contains(time):
            return None
        values, amount = self.field.read_values(fields), self._evaluate(inputs.amounts, time)
        baseline = self._evaluate(inputs.baselines, time) if inputs.baselines else None
        return np.broadcast_to(
            inputs.weights * self.compute_change(values, amount, baseline, surface), values.shape
        )

    def transform_fluxes(self, fluxes: Fields, exchange: Exchange) -> None:
        if not self.field.is_flux:
            if exchange.interval.start == exchange.window.start:
                self._output = self._surface_changes.pop(exchange.window.start, self._inherited_change)
            return
        self._output, ice_fraction = self._no_change, exchange.surface["ice_fraction"]
        if (change := self._compute_weighted_change(fluxes, exchange.surface, exchange.interval)) is not None:
            if (compensation := self._inputs.compensation) is not None:
                change = change - compensation * np.sum(
                    self.field.average_parts(change, ice_fraction) * self._area
                )
            self.field.apply_change(fluxes, change)
            self._output = self.field.average_parts(change, ice_fraction)

    def transform_surface(self, surface: Fields, window: Window) -> None:
        if not self.field.is_flux:
            before = self.field.read_values(surface)
            if (change := self._compute_weighted_change(surface, surface, window)) is not None:
                self.field.apply_change(surface, change)
            self._surface_changes[window.start] = (self.field.read_values(surface) - before)[0].astype(
                np.float32
            )

    def get_output(self) -> Fields:
        return dict(zip(self.output_fields, self._output, strict=True))

    def _iter_climatologies(self) -> Iterator[tuple[str, Climatology]]:
        for role, forcings in {"amount": self._inputs.amounts, "baseline": self._inputs.baselines}.items():
            for component, forcing in enumerate(forcings):
                yield from ((f"{role}_{component}", each) for each in forcing.iter_climatologies())

    def get_state(self) -> Fields:
        """Return the climatologies, and the change of a surface that the atmosphere has yet to use."""
        state = {name: climatology.mid_month_values for name, climatology in self._iter_climatologies()}
        return state | {f"pending_{self.settings.field}": change for change in self._surface_changes.values()}

    def set_state(self, state: Fields) -> None:
        self._inherited_change = state.get(f"pending_{self.settings.field}", self._no_change)
        if not self.context.is_first_leg:  # a branch may name other files than its parent
            for name, climatology in self._iter_climatologies():
                climatology.mid_month_values = state[name]


def _require_cells(key: str, weights: Array) -> None:
    if not weights.any():
        raise SetupError(
            f"{key} is empty: it contains the centre of no ocean cell.",
            "Enlarge it, and check that lon runs from west to east and lat is in degrees north.",
        )
