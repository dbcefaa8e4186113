"""The forecasts of one variable beside its reference, with the period that each lead covers."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import xarray as xr

from coupler.plugins.sources import QUANTITIES, HorizontalGrid, Input, Variable, open_sources
from coupler.plugins.verification.forecast_file import ForecastFile, read_scalar_series
from coupler.plugins.verification.series import ScalarSeries, Series
from coupler.rundir.forecast_axes import select_lead_units
from seamline.errors import SetupError
from seamline.fields import Array
from seamline.io.datasets import open_dataset
from seamline.io.files import is_dataset_directory
from seamline.io.plausibility import mask_outlying_sentinels
from seamline.io.time_axis import DAY, MONTH_LENGTHS, get_month_starts, to_date, to_months
from seamline.io.units import find_conversion_between
from seamline.io.variables import identify_variable
from seamline.time import Date, Duration, Window

DEFAULT_QUANTITIES = ("tos", "tas", "pr", "psl", "siconc")
_CACHE_BYTES = 2**28


@dataclass(frozen=True, eq=False)
class Ensemble:
    start: Date
    members: Sequence[Series]
    periods: list[Window]  # by lead; a forecast that has not ended has fewer
    origin: Date  # the end of the observations that its baselines may use


@dataclass(frozen=True, eq=False)
class Hindcasts:
    name: str
    units: str
    ensembles: list[Ensemble]  # sorted by start
    leads: Array
    lead_units: str
    reference: Series
    grids: tuple[HorizontalGrid, HorizontalGrid] | None = None  # of the forecasts and of the reference

    @property
    def member_count(self) -> int:
        return max(len(ensemble.members) for ensemble in self.ensembles)

    def count_cached_fields(self) -> int:
        """Return how many float32 fields fit in one cache."""
        return _CACHE_BYTES // (4 * (self.grids[0].area.size if self.grids else 1))

    def with_calendar_periods(self, month_count: int) -> Hindcasts:
        """Return the same forecasts with the whole calendar months (1) or years (12) in them as leads."""
        ensembles = []
        for ensemble in self.ensembles:
            calendar, bounds = ensemble.start.calendar, np.concatenate([m.bounds for m in ensemble.members])
            before, last = to_months(np.array([bounds.min() - 1, bounds.max()]), calendar) // month_count
            edges = get_month_starts(month_count * np.arange(before + 1, max(before + 1, last) + 1), calendar)
            ensembles.append(replace(ensemble, periods=_to_windows(np.c_[edges[:-1], edges[1:]], calendar)))
        leads = np.arange(max(len(ensemble.periods) for ensemble in ensembles))
        units = "months" if month_count == 1 else "years"
        return replace(self, ensembles=ensembles, leads=leads, lead_units=units)


def open_hindcasts(
    forecasts: Input, reference: Sequence[Input], names: Sequence[str], notes: list[str]
) -> list[Hindcasts]:
    """Pair the variables `names`, or by default those that both inputs have. What is skipped goes to `notes`."""
    file, members, pairs = None, [], []
    if isinstance(forecasts, xr.Dataset | xr.DataArray) or not is_dataset_directory(Path(forecasts)):
        file = ForecastFile.from_dataset(*_open_labelled_dataset(forecasts, "forecast file"))
        pairs += _pair_scalars(file, reference, names, notes)
        members = file.open_gridded_members(notes) if file.list_names(is_gridded=True) else []
    else:
        members = _open_run(forecasts, notes)
    gridded_names = list(members[0][0]) if members else []
    if members:
        sources = open_sources(reference)
        if len(sources) > 1 or len(sources[0].members) > 1:
            notes.append(
                f"The reference has several members or sources. {sources[0].members[0].name} is used."
            )
        notes += sources[0].notes
        requested = {_identify_quantity(name, {}) for name in names}
        pairs += [
            _pair_fields(name, file, members, observed)
            for name, observed in sources[0].members[0].variables.items()
            if name in gridded_names
            and not observed.levels
            and (name in requested if names else file or name in DEFAULT_QUANTITIES)
        ]
    found = {key for pair in pairs for key in (pair.name.lower(), _identify_quantity(pair.name, {}))}
    missing = [name for name in names if not {name.lower(), _identify_quantity(name, {})} & found]
    if missing or not pairs:
        available = [*(file.list_names(is_gridded=False) if file else ()), *gridded_names]
        raise SetupError(
            f"The forecasts and the reference have no {', '.join(missing) or 'variable'} in common. "
            f"The forecasts have: {', '.join(available) or 'none over init and lead'}.",
            "Give the variable the same name in both, and a grid in both or in neither.",
        )
    return pairs


def _identify_quantity(name: str, attributes: Mapping[str, object]) -> str:
    """Return CMIP's name of a variable, or else its own in lower case."""
    identity = identify_variable(name, attributes)
    return identity.quantity.name if identity and identity.sign > 0 else name.lower()


def _open_labelled_dataset(source: Input, role: str) -> tuple[xr.Dataset, str]:
    if isinstance(source, xr.DataArray):
        source = source.to_dataset(name=source.name or "value")
    if isinstance(source, xr.Dataset):
        return source, f"the {role}'s dataset"
    return open_dataset(Path(source), role), str(source)


def _to_windows(bounds: Array, calendar: str) -> list[Window]:
    return [Window(to_date(start, calendar), to_date(end, calendar)) for start, end in bounds.tolist()]


def _open_run(path: Input, notes: list[str]) -> list[list[dict[str, Variable]]]:
    """Return the variables of each member of each start."""
    source, by_start = open_sources([path])[0], defaultdict(list)
    if not source.run:
        raise SetupError(f"{path} is not a run directory.", "Pass a hindcast set, or a single netCDF file.")
    notes += source.notes
    for member in source.members:
        by_start[min(variable.bounds[0, 0] for variable in member.variables.values())].append(
            member.variables
        )
    return [by_start[start] for start in sorted(by_start)]


def _build_file_ensembles(file: ForecastFile, members: Sequence[Sequence[Series]]) -> list[Ensemble]:
    ensembles = []
    for start, bounds, series in zip(file.starts, file.bounds, members, strict=True):
        # As in climpred, leads that count from 1 follow the period that `init` labels.
        origin = to_date(bounds[0, 0], start.calendar) if np.floor(file.leads[0]) == 1 else start
        ensembles.append(Ensemble(start, series, _to_windows(bounds, start.calendar), origin))
    return sorted(ensembles, key=lambda ensemble: ensemble.start)


def _pair_fields(
    name: str, file: ForecastFile | None, members: list[list[dict[str, Variable]]], observed: Variable
) -> Hindcasts:
    variables = [[member[name] for member in ensemble if name in member] for ensemble in members]
    units, grids = QUANTITIES[name].units, (variables[0][0].cells, observed.cells)
    if file:
        ensembles = _build_file_ensembles(file, variables)
        return Hindcasts(name, units, ensembles, file.leads, file.lead_units, observed, grids)
    ensembles, seconds = [], 0
    for ensemble in filter(None, variables):
        longest = max(ensemble, key=lambda variable: variable.bounds[-1, 1])
        periods = _to_windows(longest.bounds, longest.calendar)
        ensembles.append(Ensemble(periods[0].start, ensemble, periods, periods[0].start))
        seconds = max(seconds, int(np.ptp(longest.bounds, axis=1).max()))
    frequency = "monthly" if seconds > DAY else "daily" if seconds == DAY else "window"
    step = Duration(months=1) if frequency == "monthly" else Duration(seconds=seconds)
    lead_units, lead_step = select_lead_units(step, frequency)
    leads = lead_step * np.arange(max(len(ensemble.periods) for ensemble in ensembles))
    return Hindcasts(name, units, ensembles, leads, lead_units, observed, grids)


def _pair_scalars(
    file: ForecastFile, reference: Sequence[Input], names: Sequence[str], notes: list[str]
) -> list[Hindcasts]:
    if not (scalar_names := file.list_names(is_gridded=False)):
        return []
    files = [path for path in reference if not (isinstance(path, Path) and is_dataset_directory(path))]
    opened = [_open_labelled_dataset(path, "reference") for path in files]
    datasets = [(dataset.squeeze(drop=True), label) for dataset, label in opened]
    pairs = []
    for name in scalar_names:
        if names and name.lower() not in map(str.lower, names):
            continue
        attributes, parts = file.dataset[name].attrs, []
        for dataset, label in datasets:
            candidates = {str(key): array for key, array in dataset.data_vars.items() if array.ndim == 1}
            matches = [key for key in candidates if key.lower() == name.lower()] or [
                key
                for key, array in candidates.items()
                if _identify_quantity(key, array.attrs) == _identify_quantity(name, attributes)
            ]
            if len(matches) == 1:
                parts.append((dataset.assign({name: candidates[matches[0]]}), label))
        if not parts:
            notes.append(f"{name} is not scored: the reference has no time series of that name.")
            continue
        units = str(attributes.get("units", ""))
        observed = read_scalar_series([_convert_units(*part, name, units, notes) for part in parts], name)
        members: Sequence[Sequence[ScalarSeries]] = file.read_scalar_members(name)
        ensembles = _build_file_ensembles(file, members)
        pairs.append(Hindcasts(name, units, ensembles, file.leads, file.lead_units, observed))
    return pairs


def _convert_units(
    dataset: xr.Dataset, label: str, name: str, units: str, notes: list[str]
) -> tuple[xr.Dataset, str]:
    """Convert the reference's variable `name` to the forecasts' `units`."""
    stored_units = str(dataset[name].attrs.get("units", ""))
    if not (units and stored_units):
        notes.append(
            f"{name} lacks units in the forecasts or the reference. Both are taken to have the same."
        )
        return dataset, label
    try:
        conversion = find_conversion_between(stored_units, units)
    except ValueError as error:
        raise SetupError(
            f"{name} of {label}: {error}.", "Convert it to the units of the forecasts."
        ) from None
    values = mask_outlying_sentinels(dataset[name].to_numpy()) * conversion.scale + conversion.offset
    return dataset.assign({name: dataset[name].copy(data=values)}), label


def match_reference_periods(hindcasts: Hindcasts, is_annual: bool, notes: list[str]) -> Hindcasts:
    """Average the forecasts over calendar years if `is_annual`, or over the reference's longer records."""
    forecast_seconds = max(
        np.ptp(ensemble.members[0].bounds, axis=1).max() for ensemble in hindcasts.ensembles
    )
    reference_seconds = np.median(np.ptp(hindcasts.reference.bounds, axis=1))
    if forecast_seconds < 300 * DAY and (is_annual or reference_seconds > 300 * DAY):
        hindcasts = hindcasts.with_calendar_periods(12)
    elif forecast_seconds < MONTH_LENGTHS[0] < reference_seconds:
        hindcasts = hindcasts.with_calendar_periods(1)
    else:
        return hindcasts
    notes.append(
        f"Forecasts are averaged over whole calendar {hindcasts.lead_units}, which count from lead 0."
    )
    return hindcasts
