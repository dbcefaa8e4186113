"""Reads run directories, CF files and xarray objects into annual means."""

from collections.abc import Iterator, Sequence
from os import PathLike

import numpy as np
import psutil
import xarray as xr

from coupler.plugins.emulators.dataset import AnnualDataset, GridCells
from coupler.plugins.emulators.warning import warn_user
from coupler.plugins.sources import Input, Member, OpenFiles, Source, Variable, open_sources
from seamline.errors import SetupError
from seamline.fields import Array
from seamline.io import time_axis
from seamline.io.units import find_conversion

Inputs = Input | Sequence[Input]

_TEMPERATURES = ("tas", "tos", "ts")


def read_annual_dataset(inputs: Inputs, variable: str | None = None, winter: bool = False) -> AnnualDataset:
    """Read all members of all inputs. With `winter`, read DJF means, labelled by the year of January."""
    return _build_dataset(_open_inputs(inputs), variable, winter)


def read_each_source(inputs: Inputs, variable: str) -> list[AnnualDataset]:
    """Read one dataset per source in `inputs`, each on its own grid."""
    sources = [source for item in list_inputs(inputs) for source in _open_inputs(item)]
    return [_build_dataset([source], variable, winter=False) for source in sources]


def list_inputs(inputs: Inputs) -> list[Input]:
    return [inputs] if isinstance(inputs, str | PathLike | xr.DataArray | xr.Dataset) else list(inputs)


def _open_inputs(inputs: Inputs) -> list[Source]:
    if not (items := list_inputs(inputs)):
        raise SetupError("The list of inputs is empty.", "Pass a run directory, a file or an xarray object.")
    sources = open_sources(items)
    for message in (message for source in sources for message in source.notes):
        warn_user(message)
    return sources


def _build_dataset(sources: list[Source], name: str | None, winter: bool) -> AnnualDataset:
    members = [member for source in sources for member in source.members]
    dataset_name = ", ".join(source.name for source in sources)
    name = name or next((n for n in _TEMPERATURES if n in members[0]), _TEMPERATURES[0])
    if name not in _TEMPERATURES:
        raise SetupError(f"Cannot emulate variable={name!r}.", f"Choose from {', '.join(_TEMPERATURES)}.")
    first = members[0][name]
    for member in members:
        if not member[name].cells.matches(first.cells):
            raise SetupError(
                f"{member.name} and {members[0].name} have {name} on different grids.",
                "Use members of one model, and pass other models with --pretrain.",
            )
    member_years = [_find_complete_years(member, name, winter) for member in members]
    _require_memory(dataset_name, sum(map(len, member_years)), first.cells.area.size)
    values = np.empty((sum(map(len, member_years)), first.cells.area.size), np.float32)
    missing_counts = np.zeros(values.shape[1], int)
    years: list[int] = []
    segment_lengths: list[int] = []
    for member, year_records in zip(members, member_years, strict=True):
        previous = None
        for year, mean in _iter_annual_means(member[name], year_records):
            if not (present := np.isfinite(mean)).any():
                warn_user(f"The year {year} of {member.name} has no data, and is excluded.")
                continue
            if previous != year - 1:
                segment_lengths.append(0)
            values[len(years)], previous = mean, year
            missing_counts += ~present
            years.append(year)
            segment_lengths[-1] += 1
    if partial_cell_count := np.count_nonzero((missing_counts > 0) & (missing_counts < len(years))):
        warn_user(
            f"{partial_cell_count} cells of {dataset_name} have missing data in some years, and are excluded."
        )
    flat_indices = np.flatnonzero(missing_counts == 0)
    if not len(flat_indices):
        raise SetupError(
            f"No cell of {dataset_name} has {name} in every year.", "Fill the gaps, or use fewer years."
        )
    values = values[: len(years)].take(flat_indices, axis=1) if missing_counts.any() else values[: len(years)]
    cells = GridCells(first.cells.lon, first.cells.lat, flat_indices, first.cells.area.ravel()[flat_indices])
    return AnnualDataset(
        dataset_name,
        name,
        first.calendar,
        cells,
        values,
        np.array(years, int),
        np.array(segment_lengths, int),
    )


def _find_complete_years(member: Member, name: str, winter: bool) -> dict[int, Array]:
    """Return the record indices of each complete year."""
    bounds, calendar = member[name].bounds, member[name].calendar
    start, span = (-1, 3) if winter else (0, 12)
    if (longest := np.ptp(bounds, axis=1).max() / time_axis.DAY) > 31 * span:
        raise SetupError(
            f"The records of {name} in {member.name} span up to {longest:.0f} days.",
            f"Use {'monthly' if winter else 'annual or monthly'} means.",
        )
    years, month = np.divmod(time_axis.to_months(bounds.sum(axis=1) // 2, calendar) - start, 12)
    inside = np.flatnonzero(month < span)
    labels, first_indices = np.unique(years[inside], return_index=True)
    median_duration = np.median(np.ptp(bounds, axis=1))
    # Averaging tools often write annual means with the bounds of a single input record.
    is_annual = not winter and len(labels) == len(bounds) > 2
    if has_short_bounds := is_annual and median_duration < time_axis.YEAR_LENGTHS[0]:
        warn_user(
            f"{member.name} has one record a year, with bounds only {median_duration / time_axis.DAY:.0f} days apart. "
            "Each is interpreted as an annual mean."
        )
    complete, partial = {}, []
    for year, records in zip(labels.tolist(), np.split(inside, first_indices[1:]), strict=False):
        year_length = np.ptp(time_axis.get_month_starts(12 * year + start + np.array([0, span]), calendar))
        expected = median_duration if has_short_bounds else year_length
        if np.ptp(bounds[records], axis=1).sum() >= expected - time_axis.DAY:  # tolerates a missing leap day
            complete[year] = records
        else:
            partial.append(str(year))
    if partial and not winter:
        listing = ", ".join(partial[:5]) + (f" and {len(partial) - 5} more" if partial[5:] else "")
        warn_user(f"Partial years of {member.name} are excluded: {listing}.")
    return complete


def _iter_annual_means(variable: Variable, year_records: dict[int, Array]) -> Iterator[tuple[int, Array]]:
    """Yield each year and its mean in K, with records weighted by duration."""
    offset = find_conversion(variable.quantity.units, "K").offset
    with OpenFiles() as files:
        for year, records in year_records.items():
            durations = np.ptp(variable.bounds[records], axis=1)
            mean = np.full(variable.cells.area.size, float(offset))
            for record, weight in zip(records, durations / durations.sum(), strict=True):
                mean += weight * variable.read(record, files).ravel()
            yield year, mean


def _require_memory(dataset_name: str, years: int, cells: int) -> None:
    needed, available = 3 * 4 * years * cells, psutil.virtual_memory().total
    if needed > available:
        raise SetupError(
            f"The {years} years of {cells} cells in {dataset_name} need {needed / 1e9:.0f} GB, "
            f"and this machine has {available / 1e9:.0f} GB.",
            "Use fewer years, or a coarser grid.",
        )
