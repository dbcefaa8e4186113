"""Monthly, daily and per-window time means. An incomplete mean continues in the next leg."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from coupler.config.settings import Frequency
from coupler.router.diagnostics import variables
from coupler.router.diagnostics.files import (
    FileLayout,
    HistoryFileWriter,
    OutputFiles,
    build_atmosphere_layout,
    build_ocean_layout,
)
from coupler.router.diagnostics.variables import Variable
from coupler.router.restart_io import read_restart, write_restart
from coupler.transforms import Exchange
from fluxes.jit import compile_kernel
from seamline.description import Description
from seamline.fields import Array, Fields
from seamline.grid import CurvilinearGrid
from seamline.time import Date, Window, format_date, parse_date

_PERIOD_KEYS: dict[Frequency, Callable[[Date], object]] = {
    "monthly": lambda date: (date.year, date.month),
    "daily": lambda date: (date.year, date.month, date.day),
    "window": lambda date: date,
}


@dataclass(frozen=True)
class OutputStream:
    """The output variables on one grid."""

    name: str
    variables: tuple[Variable, ...]
    layout: FileLayout
    shape: tuple[int, ...]
    sample: Callable[[Exchange], Fields | None]  # None if the exchange contributes no sample


def build_atmosphere_stream(description: Description) -> OutputStream:
    provided = variables.build_atmosphere_variables(description)
    used_names = {variable.name for variable in provided}
    extra = tuple(
        Variable(
            f"own_{name}" if name in used_names else name,
            {name: 1},
            "",
            attributes["long_name"],
            attributes["units"],
        )
        for name, attributes in description.extra.items()
    )
    return OutputStream(
        "atmosphere",
        provided + extra,
        build_atmosphere_layout(description.grid, variables.get_height_coordinates(description)),
        description.grid.shape,
        lambda exchange: exchange.atmosphere_fields if exchange.ends_window else None,
    )


def build_ocean_stream(
    grid: CurvilinearGrid, extra_attributes: dict[str, dict[str, str]], get_extra: Callable[[], Fields]
) -> OutputStream:
    """`extra_attributes` and `get_extra` describe and sample the output fields of the transforms."""
    extra = tuple(
        Variable(
            name,
            {name: 1},
            attributes.get("standard_name", ""),
            attributes["long_name"],
            attributes["units"],
            per_area_of="sea",
        )
        for name, attributes in extra_attributes.items()
    )
    return OutputStream(
        "ocean",
        variables.OCEAN + extra,
        build_ocean_layout(grid),
        (int(grid.wet.sum()),),
        lambda exchange: exchange.surface | exchange.fluxes | get_extra(),
    )


class TimeAverager:
    def __init__(
        self, stream: OutputStream, frequency: Frequency, files: OutputFiles, ends_run: bool
    ) -> None:
        self._stream, self._files, self._ends_run = stream, files, ends_run
        self._kind, self._get_period_key = f"{stream.name}_{frequency}", _PERIOD_KEYS[frequency]
        self._is_ice_weighted = {name: v.is_ice_weighted for v in stream.variables for name in v.terms}
        self._writer: HistoryFileWriter | None = None
        sums, header = read_restart(files.leg, self._kind)
        # A field that the atmosphere did not provide before the restart is missing from the unfinished mean.
        initial_value = np.nan if sums else 0.0
        self._sums = {
            name: sums.get(name, np.full(stream.shape, initial_value)) for name in self._is_ice_weighted
        }
        self._count: int = header.get("count", 0)
        start = files.leg.period.start
        self._start = parse_date(header["since"], start.calendar) if header else start

    def record_exchange(self, exchange: Exchange) -> None:
        if fields := self._stream.sample(exchange):
            for name, total in self._sums.items():
                if self._is_ice_weighted[name]:
                    _accumulate_weighted(total, fields[name], fields["ice_fraction"])
                else:
                    _accumulate(total.reshape(-1), fields[name].reshape(-1))
            self._count += 1
        end = exchange.window.end
        if exchange.ends_window and self._get_period_key(end) != self._get_period_key(self._start):
            self._write_mean(end)
            self._start, self._count = end, 0
            for total in self._sums.values():
                total.fill(0)

    def close(self) -> None:
        self._close_file()
        if self._count:
            write_restart(
                self._files.leg,
                self._kind,
                self._sums,
                {"since": format_date(self._start), "count": self._count},
            )
            if self._ends_run:  # the partial mean gets a separate file, which an extended run replaces
                self._write_mean(self._files.leg.period.end)
                self._close_file()

    def _write_mean(self, end: Date) -> None:
        stream = self._stream
        if self._writer is None:
            attributes = {variable.name: variable.get_attributes() for variable in stream.variables}
            self._writer = self._files.create_file(self._kind, self._start, stream.layout, attributes)
        with np.errstate(invalid="ignore"):  # 0/0: the ice state is missing in cells that never had ice
            means = {
                name: total / (self._sums["ice_fraction"] if self._is_ice_weighted[name] else self._count)
                for name, total in self._sums.items()
            }
        self._writer.append(
            [Window(self._start, end)], {v.name: v.compute_values(means)[None] for v in stream.variables}
        )

    def _close_file(self) -> None:
        if self._writer:
            self._writer.close()
        self._writer = None


@compile_kernel
def _accumulate(total: Array, values: Array) -> None:
    for i in range(len(total)):
        total[i] += values[i]


@compile_kernel
def _accumulate_weighted(total: Array, values: Array, weights: Array) -> None:
    for i in range(len(total)):
        total[i] += np.float64(values[i]) * weights[i]
