"""The skill of the forecasts of one variable and of their baselines, lead by lead."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Self

import numpy as np

from coupler.plugins.sources import HorizontalGrid, OpenFiles
from coupler.plugins.verification.hindcasts import Ensemble, Hindcasts
from coupler.plugins.verification.reference import Reference
from coupler.plugins.verification.scores import MIN_STARTS_PER_MONTH, compute_scores
from coupler.plugins.verification.series import find_records, read_mean
from seamline.errors import SetupError
from seamline.fields import Array
from seamline.regions import REGIONS
from seamline.time import Window, format_date

INDEX_REGIONS = ("global", "northern", "southern", "nino34", "north_atlantic")
MAP_COUNT = 3  # leads

type Predictor = Callable[[Ensemble, Window], Array | None]
"""Returns the members of a start in a period, shape (member, cell), or None if it has none."""


@dataclass(frozen=True, eq=False)
class Columns:
    """What is scored at one lead: the area means of regions, followed by single cells if maps are drawn."""

    regions: list[str]
    cells: Array  # the flat indices of the cells that have data
    weights: Array  # (cell, region)
    has_maps: bool

    @classmethod
    def select(cls, grid: HorizontalGrid | None, is_valid: Array, has_maps: bool) -> Self:
        if grid is None:
            return cls([""], np.array([0]), np.ones((1, 1)), False)
        cells = np.flatnonzero(is_valid & (grid.area.ravel() > 0))
        lon, lat, area = (values.ravel()[cells] for values in (grid.lon, grid.lat, grid.area))
        areas = {name: area * REGIONS[name].contains(lon, lat) for name in INDEX_REGIONS}
        weights = {name: values / values.sum() for name, values in areas.items() if values.any()}
        return cls(list(weights), cells, np.array(list(weights.values())).T, has_maps)

    def project(self, fields: Array) -> Array:
        """Convert (row, all cells) to (row, column)."""
        values = fields[:, self.cells].astype(float)
        return np.hstack([values @ self.weights, values]) if self.has_maps else values @ self.weights


@dataclass(frozen=True, eq=False)
class LeadSkill:
    lead: float
    start_count: int
    columns: Columns
    scores: dict[str, dict[str, Array]] = field(default_factory=dict)  # by predictor, from `compute_scores`


def compute_skill(
    hindcasts: Hindcasts, draws_maps: bool, emulator: Predictor | None, notes: list[str]
) -> list[LeadSkill]:
    """Score each lead that the reference covers. What is left out, or cannot be estimated, goes to `notes`."""
    with OpenFiles() as forecast_files, OpenFiles() as reference_files:
        reference = Reference(hindcasts, reference_files)

        def read_forecast(ensemble: Ensemble, period: Window) -> Array | None:
            covering = [(m, records) for m in ensemble.members if (records := find_records(m, period))]
            fields = [read_mean(member, records, forecast_files) for member, records in covering]
            fields = [values for values in fields if np.isfinite(values).any()]
            return np.array(fields) if fields else None

        predictors: dict[str, Predictor] = {"forecast": read_forecast}
        predictors |= {"emulator": emulator} if emulator else {}
        size = hindcasts.count_cached_fields() // hindcasts.member_count
        predictors = {
            name: lru_cache(min(size, len(hindcasts.ensembles)))(f) for name, f in predictors.items()
        }
        cases = _select_cases(hindcasts, reference, notes)
        map_indices = {list(cases)[int(i)] for i in np.linspace(0, len(cases) - 1, MAP_COUNT if cases else 0)}
        skills = [
            _LeadScorer(hindcasts, reference, index, ensembles, notes).compute(
                predictors, draws_maps and index in map_indices
            )
            for index, ensembles in cases.items()
        ]
    if not any(skills):
        first, last = hindcasts.ensembles[0].start, hindcasts.ensembles[-1].start
        raise SetupError(
            f"The reference has {hindcasts.name} in no period and cell that a forecast covers. It runs from "
            f"{format_date(reference.span.start)} to {format_date(reference.span.end)}, and the forecasts start "
            f"from {format_date(first)} to {format_date(last)}, with {len(hindcasts.leads)} leads in "
            f"{hindcasts.lead_units}.",
            "Pass a reference for those dates, whose records are no longer than the forecasts'.",
        )
    if skipped_count := len(hindcasts.leads) - sum(map(bool, skills)):
        notes.append(
            f"{hindcasts.name}: {skipped_count} leads are left out, since the reference covers no forecast."
        )
    return list(filter(None, skills))


def _select_cases(hindcasts: Hindcasts, reference: Reference, notes: list[str]) -> dict[int, list[Ensemble]]:
    """Return the starts to verify, by the index of the lead.

    All leads verify the same periods, as with climpred's `same_verifs`, if that keeps half of the starts of each.
    """
    cases = {}
    for index in range(len(hindcasts.leads)):
        reaching = [ensemble for ensemble in hindcasts.ensembles if index < len(ensemble.periods)]
        if ensembles := [
            ensemble for ensemble in reaching if reference.find_records(ensemble.periods[index])
        ]:
            cases[index] = ensembles
    periods = [{ensemble.periods[index] for ensemble in ensembles} for index, ensembles in cases.items()]
    common = set.intersection(*periods) if len(periods) > 1 else set()
    if not common or 2 * len(common) < max(map(len, periods)):
        return cases
    first, last = min(period.start for period in common), max(period.end for period in common)
    notes.append(
        f"All leads verify the same {len(common)} periods, {format_date(first)} to {format_date(last)}."
    )
    return {index: [e for e in ensembles if e.periods[index] in common] for index, ensembles in cases.items()}


class _LeadScorer:
    def __init__(
        self,
        hindcasts: Hindcasts,
        reference: Reference,
        index: int,
        ensembles: list[Ensemble],
        notes: list[str],
    ) -> None:
        self._hindcasts, self._reference, self._index, self._notes = hindcasts, reference, index, notes
        self._ensembles = ensembles
        self._years = reference.select_climatology_years([ensemble.periods[index] for ensemble in ensembles])

    def _add_note(self, text: str) -> None:
        self._notes.append(f"{self._hindcasts.name}: {text}")

    def _read_climatology(self, ensemble: Ensemble, period: Window) -> Array | None:
        """Its members are the same period of the other years."""
        years = self._reference.find_other_years(period, self._years)
        return np.array([self._reference.read(records) for records in years]) if years else None

    def _read_persistence(self, ensemble: Ensemble, period: Window) -> Array | None:
        """The anomaly of the last period before the start, or its full value if there is no climatology."""
        reference = self._reference
        if not (initial := reference.find_preceding_period(ensemble.origin, period.length.total_seconds())):
            return None
        values = reference.read(reference.find_records(initial))
        # Neither climatology may contain the verified year.
        shift = initial.start.year - period.start.year
        initial_years = range(self._years.start + shift, self._years.stop + shift)
        before, after = (
            reference.find_other_years(initial, initial_years, [period.start.year]),
            reference.find_other_years(period, self._years),
        )
        if (
            before
            and after
            and (initial.start.month, initial.start.day) != (period.start.month, period.start.day)
        ):
            values = values - reference.compute_climatology(before) + reference.compute_climatology(after)
        return values[None]

    def compute(self, models: dict[str, Predictor], has_maps: bool) -> LeadSkill | None:
        """`models` are drift corrected, unlike the baselines from the reference."""
        predictors = models | {"persistence": self._read_persistence, "climatology": self._read_climatology}
        ensembles, rows, columns = self._find_complete_data(predictors, has_maps)
        if not (ensembles and len(columns.cells)):
            return None
        periods = [ensemble.periods[self._index] for ensemble in ensembles]
        observed = np.vstack(
            [columns.project(self._reference.read(self._reference.find_records(p))[None]) for p in periods]
        )

        def read_columns(name: str, row: int) -> Array:
            return columns.project(np.asarray(predictors[name](ensembles[row], periods[row])))

        read = read_columns if columns.has_maps else cache(read_columns)
        climatology = np.full(observed.shape, np.nan)
        for row in rows["climatology"]:
            climatology[row] = read("climatology", row).mean(axis=0)
        skill = LeadSkill(self._hindcasts.leads[self._index].item(), len(ensembles), columns)
        for name, selected in rows.items():
            if len(selected) < len(ensembles):
                self._add_note(_MISSING_NOTES[name])
            if selected:
                months = [ensembles[row].start.month for row in selected] if name in models else None
                skill.scores[name] = compute_scores(
                    lambda row: read(name, selected[row]),  # noqa: B023
                    observed[selected],
                    climatology[selected],
                    months,
                )
        if "climatology" in skill.scores:
            skill.scores["climatology"]["acc"][:] = np.nan  # it forecasts no anomaly
        if len(ensembles) == 1:
            self._add_note("with a single start, no drift is removed.")
        elif min(Counter(ensemble.start.month for ensemble in ensembles).values()) < MIN_STARTS_PER_MONTH:
            self._add_note(
                f"a month with fewer than {MIN_STARTS_PER_MONTH} starts takes the drift of all others."
            )
        return skill

    def _find_complete_data(
        self, predictors: dict[str, Predictor], has_maps: bool
    ) -> tuple[list[Ensemble], dict[str, list[int]], Columns]:
        """Return the starts with a forecast, the rows of each predictor, and the cells that all of them have."""
        ensembles: list[Ensemble] = []
        rows: dict[str, list[int]] = {name: [] for name in predictors}
        is_valid, reference = np.array(True), self._reference
        member_count = self._hindcasts.member_count
        for ensemble in self._ensembles:
            period = ensemble.periods[self._index]
            observed = reference.read(reference.find_records(period))
            fields = {name: predict(ensemble, period) for name, predict in predictors.items()}
            if fields["forecast"] is None or len(fields["forecast"]) < member_count:
                self._add_note("some forecasts are missing. The others are scored.")
            if fields["forecast"] is None or not np.isfinite(observed).any():
                continue
            is_valid = is_valid & np.isfinite(observed)
            for name, values in fields.items():
                if values is not None:
                    is_valid = is_valid & np.isfinite(values).all(axis=0)
                    rows[name].append(len(ensembles))
            ensembles.append(ensemble)
        grid = self._hindcasts.grids[0] if self._hindcasts.grids else None
        return ensembles, rows, Columns.select(grid, is_valid, has_maps)


_MISSING_NOTES = {
    "persistence": "persistence omits the starts before which the reference has no data.",
    "climatology": "the reference lacks other years for some starts. Climatology omits those, and there is no ACC.",
    "emulator": "the emulator omits the starts before which the reference has no complete year.",
}
