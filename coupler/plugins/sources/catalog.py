"""Grouping files into ensemble members, and members into sources."""

import re
from bisect import bisect, insort
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from os import PathLike
from pathlib import Path

import numpy as np
import xarray as xr

from coupler.plugins.sources.concatenation import Rank, concatenate_segments, rank_frequency
from coupler.plugins.sources.grid import GridRegistry, HorizontalGrid
from coupler.plugins.sources.header import Header, Segment, read_header
from coupler.plugins.sources.variable import OpenFiles, Variable
from coupler.rundir.directory import RunDirectory
from coupler.rundir.output import FREQUENCIES, list_member_directories
from seamline.errors import SetupError
from seamline.fields import Array
from seamline.io.files import is_dataset_directory, list_datasets
from seamline.io.reader import Location
from seamline.io.time_axis import TimeAxis, to_seconds
from seamline.io.variables import QUANTITIES, identify_variable
from seamline.io.xarray_file import InMemoryDataset
from seamline.time import parse_date

type Input = str | PathLike[str] | xr.Dataset | xr.DataArray

_UNREADABLE_SUFFIXES = (".zip", ".gz", ".grib", ".grib2", ".grb")  # each gets a note
_RESTART_FILE = (
    r"(.*_\d{8}_|nemo_)?restart(_.*)?|.*_restart(_ice)?_\d{4}|initial_condition"  # NEMO's and fme's
)
_GRID_FILE_PATTERNS = ("*mesh_mask*.nc", "*domain_cfg*.nc", "areacell*.nc", "sftlf*.nc", "sftof*.nc")
_IGNORED_RUN_FILES = r"budget_.*|.*restart.*|nemo_.*(output\.(init|abort)|run\.stat|oasis).*"
_STREAM_FILE = rf"(atmosphere|ocean)_({'|'.join(FREQUENCIES)})_(.*)"


@dataclass(frozen=True)
class Member:
    name: str
    variables: dict[str, Variable]

    def __contains__(self, name: str) -> bool:
        return name in self.variables

    def __getitem__(self, name: str) -> Variable:
        if name not in self.variables:
            raise SetupError(f"{self.name} has no {name}.", f"It has {', '.join(self.variables)}.")
        return self.variables[name]


@dataclass(frozen=True)
class Source:
    """A run, another model, or observations."""

    name: str
    members: list[Member]
    description: str = ""
    run: RunDirectory | None = None
    notes: list[str] = field(default_factory=list)  # what was skipped, and why


def open_sources(paths: Sequence[Input]) -> list[Source]:
    """Open run directories, directories of files, files and xarray objects, without reading their fields.

    Each directory is a source. Files and xarray objects are joined where they differ in variable or time.
    Those that overlap are members of one source if they share model and grid, and otherwise separate sources.
    """
    locations = list(dict.fromkeys(_to_location(path, number) for number, path in enumerate(paths, 1)))
    files = [
        location
        for location in locations
        if not (isinstance(location, Path) and is_dataset_directory(location))
    ]
    sources = []
    for location in locations:
        if location in files[:1]:
            sources += _group_files_into_sources(files, None)
        elif isinstance(location, Path) and is_dataset_directory(location):
            if (location / "output").is_dir() or RunDirectory(location).run_yaml.exists():
                sources.append(_open_run(RunDirectory(location)))
            else:
                sources += _group_files_into_sources([], location)
    return with_distinct_names(sources)


def _to_location(data: Input, number: int) -> Location:
    if isinstance(data, xr.DataArray):
        data = data.to_dataset(name=data.name if identify_variable(str(data.name), data.attrs) else "tas")
    if not isinstance(data, xr.Dataset):
        return Path(data)
    if {"time", "start", "end"} <= data.coords.keys():  # from Variable.array or open_output
        data = data.assign(time_bnds=xr.Variable.concat([data.start.variable, data.end.variable], "bnds"))
    return InMemoryDataset(data, f"xarray object {number}")


def with_distinct_names(sources: list[Source]) -> list[Source]:
    counts = Counter(source.name for source in sources)
    return [
        replace(source, name=f"{source.name} ({number})") if counts[source.name] > 1 else source
        for number, source in enumerate(sources, 1)
    ]


def _open_run(run: RunDirectory) -> Source:
    grids, members, notes = GridRegistry(), {}, list[str]()
    for directory in list_member_directories(run):
        paths = [path for path in list_datasets(directory) if not re.fullmatch(_IGNORED_RUN_FILES, path.name)]
        other_paths = [path for path in paths if not re.fullmatch(_STREAM_FILE, path.stem)]
        if headers := _read_stream_headers(paths, grids) + _read_optional_headers(other_paths, grids, notes):
            members[directory.name] = headers
    if not any(header.segments for headers in members.values() for header in headers):
        raise SetupError(f"The run {run.root} has no output yet.", "Wait until its first leg has ended.")
    source = _build_source(run.root.resolve().name, members, grids.build_grids())
    return replace(source, run=run, notes=[*source.notes, *notes, *dict.fromkeys(grids.notes)])


def _read_optional_headers(paths: list[Path], grids: GridRegistry, notes: list[str]) -> list[Header]:
    """Read files that the user did not name. A failure is appended to `notes`."""
    headers = []
    for path in paths:
        try:
            headers.append(read_header(path, grids))
        except SetupError as error:
            notes.append(f"A file is left out. {error}")
    return headers


def _read_stream_headers(paths: list[Path], grids: GridRegistry) -> list[Header]:
    """Read Seamline's own files. A file is not opened if a coarser frequency covers it up to the next file."""
    headers: list[Header] = []
    for component in ("atmosphere", "ocean"):
        covered: list[Header] = []
        for frequency in FREQUENCIES:
            prefix, coarser = f"{component}_{frequency}_", [h.segments[0].time for h in covered if h.segments]
            stream = [path for path in paths if path.name.startswith(prefix)]
            if coarser and stream:
                dates = [parse_date(path.stem.removeprefix(prefix), coarser[0].calendar) for path in stream]
                is_covered = _find_covered_intervals(np.array([*map(to_seconds, dates)]), coarser)
                stream = [path for path, skip in zip(stream, [*is_covered, False], strict=True) if not skip]
            covered += [read_header(path, grids) for path in stream]
        headers += covered
    return headers


def _find_covered_intervals(edges: Array, axes: list[TimeAxis]) -> Array:
    """Return, for each interval between consecutive `edges`, whether the records of `axes` cover it."""
    bounds = np.unique(np.concatenate([axis.bounds for axis in axes]), axis=0)
    ends = np.maximum.accumulate(bounds[:, 1])
    gap_starts, gap_ends = np.r_[-np.inf, ends], np.r_[bounds[:, 0], np.inf]
    is_gap = gap_starts < gap_ends
    overlaps = (edges[:-1, None] < gap_ends[is_gap]) & (edges[1:, None] > gap_starts[is_gap])
    return ~overlaps.any(axis=1) & (edges[:-1] < edges[1:])


def _group_files_into_sources(locations: Sequence[Location], directory: Path | None) -> list[Source]:
    grids, notes = GridRegistry(), list[str]()
    optional = []
    if directory:
        restarts = [path for path in list_datasets(directory) if re.fullmatch(_RESTART_FILE, path.stem)]
        if restarts:
            notes.append(f"{len(restarts)} restart files, such as {restarts[0]}, are left out.")
        locations = sorted(set(list_datasets(directory)) - set(restarts))
        optional = list_datasets(directory, _UNREADABLE_SUFFIXES)
    headers = [read_header(location, grids) for location in locations]
    headers += _read_optional_headers(optional, grids, notes)
    notes += [
        f"{header.location} is left out: no variable is recognized among [{', '.join(header.unknown_names[:5])}]."
        for header in headers
        if header.unknown_names is not None
    ]
    notes += [note for header in headers if not header.segments for note in header.notes]
    if not any(header.segments for header in headers):
        inputs = directory or ", ".join(map(str, locations[:3]))
        raise SetupError(
            f"Found nothing to read in {inputs}. {' '.join(notes[:3])}".strip(),
            "Give a run directory, or netCDF files of time-varying horizontal fields with known units, "
            f"named as one of {', '.join(QUANTITIES)} or with its standard name.",
        )
    parents = {location.parent for location in locations if isinstance(location, Path)}
    grid_paths = {path for parent in parents for name in _GRID_FILE_PATTERNS for path in parent.glob(name)}
    _read_optional_headers(sorted(grid_paths.difference(locations)), grids, notes)
    ensembles: list[_Ensemble] = []
    for header in headers:
        if header.segments and not any(ensemble.try_add(header) for ensemble in ensembles):
            ensembles.append(_Ensemble(header))
    built_grids, sources = grids.build_grids(), []
    for groups in ([member.headers for member in ensemble.members] for ensemble in ensembles):
        name = groups[0][0].model or _find_common_name([header for group in groups for header in group])
        labels = [group[0].variant or _find_common_name(group) for group in groups]
        members = {
            f"{label} ({number})" if labels.count(label) > 1 else label: group
            for number, (label, group) in enumerate(zip(labels, groups, strict=True), 1)
        }
        name = directory.resolve().name if directory and len(ensembles) == 1 else name
        sources.append(_build_source(name, members, built_grids))
    sources[0].notes.extend([*notes, *dict.fromkeys(grids.notes)])
    with OpenFiles() as files:
        for source in sources:
            surface_fields = [v for v in source.members[0].variables.values() if not v.levels]
            source.notes.extend(
                note for variable in surface_fields for note in variable.describe_sentinels(files)
            )
    return sources


def _find_common_name(headers: list[Header]) -> str:
    tokens = [re.split(r"(?=[_.-])", header.location.stem) for header in headers]
    prefix = takewhile(lambda column: len(set(column)) == 1, zip(*tokens, strict=False))
    return "".join(column[0] for column in prefix) or headers[0].location.stem


class _MemberFiles:
    def __init__(self, header: Header) -> None:
        self.headers: list[Header] = []
        self._spans: dict[tuple[str, Rank | None], list[tuple[float, float]]] = defaultdict(list)
        self.add(header)

    def add(self, header: Header) -> None:
        self.headers.append(header)
        for segment in header.segments:
            insort(self._spans[segment.quantity.name, rank_frequency(segment)], _get_span(segment))

    def contains(self, segment: Segment) -> bool:
        """Return whether half of its records are present. A smaller overlap is a restart that rewrote a few."""
        spans, (first, last) = self._spans[segment.quantity.name, rank_frequency(segment)], _get_span(segment)
        index = bisect(spans, (first, last))
        return any(
            2 * (min(last, end) - max(first, start)) >= min(last - first, end - start)
            for start, end in spans[max(index - 1, 0) : index + 1]
        )


class _Ensemble:
    def __init__(self, header: Header) -> None:
        self.members, self._model, self._layouts = [_MemberFiles(header)], header.model, _get_layouts(header)

    def try_add(self, header: Header) -> bool:
        """Add the file to a member, or as a new member. Return False if it belongs to another source."""
        layouts = _get_layouts(header)
        if header.model != self._model or any(self._layouts.get(q, new) != new for q, new in layouts.items()):
            return False
        for member in self.members:
            if member.headers[0].variant == header.variant and not any(map(member.contains, header.segments)):
                member.add(header)
                break
        else:
            if not header.model and all(header.description != h.description for h in self.members[0].headers):
                return False
            if not _have_equal_names(header, self.members[0].headers):
                return False
            self.members.append(_MemberFiles(header))
        self._layouts |= layouts
        return True


def _have_equal_names(header: Header, others: list[Header]) -> bool:
    """Members store a quantity under one name. Two names are two datasets, or two variables of one."""
    names = {s.quantity.name: s.variable.name.lower() for other in others for s in other.segments}
    return all(names.get(s.quantity.name) in (None, s.variable.name.lower()) for s in header.segments)


def _get_layouts(header: Header) -> dict[str, tuple[int, str]]:
    return {segment.quantity.name: (segment.grid_index, segment.time.calendar) for segment in header.segments}


def _get_span(segment: Segment) -> tuple[float, float]:
    midpoints = segment.time.bounds.mean(axis=1)
    return midpoints.min(), midpoints.max()


def _build_source(name: str, groups: dict[str, list[Header]], grids: list[HorizontalGrid]) -> Source:
    members, notes = [], [note for headers in groups.values() for header in headers for note in header.notes]
    for label, headers in groups.items():
        segments: dict[int, dict[str, list[Segment]]] = defaultdict(lambda: defaultdict(list))
        native = {s.quantity.name for header in headers if header.is_seamline_output for s in header.segments}
        member_counts: Counter[tuple[Location, str]] = Counter()
        for header in headers:
            for segment in header.segments:
                if header.is_seamline_output or segment.quantity.name not in native:
                    segments[segment.member][segment.quantity.name].append(segment)
                    member_counts[header.location, segment.quantity.name] += 1
        if len(counts := set(member_counts.values())) > 1:
            raise SetupError(
                f"The files of {name} hold {sorted(counts)} members.", "Give files with the same members."
            )
        members += [
            Member(
                f"{label} {number}" if len(segments) > 1 else label,
                {quantity: concatenate_segments(parts, grids) for quantity, parts in by_quantity.items()},
            )
            for number, by_quantity in segments.items()
        ]
    return Source(name, members, next(iter(groups.values()))[0].description, notes=notes)
