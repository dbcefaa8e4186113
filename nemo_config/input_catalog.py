"""Stage NEMO's input in a leg's directory, so that no write can reach the user's files.

Only a file that NEMO's sources open read-only is linked. Any other file that it might open is copied, and
no directory is ever linked. So an output whose name is unknown here overwrites a copy at worst.
"""

import os
import re
import shutil
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path

from nemo_config.executable import Executable
from nemo_config.input_files import FILE_SUFFIX, InputFileSeries, Usage, is_file_entry, list_inputs
from nemo_config.namelists import FILES, NamelistOverride, Namelists
from nemo_config.output_paths import OUTPUT_NAME_KEY, build_output_pattern
from nemo_config.xios import Iodef
from seamline.errors import SetupError
from seamline.storage import read_json_or_empty, write_json
from seamline.time import Window

EXTERNAL_DIRECTORY = "external"  # in a leg: links to the inputs above the user's directory
COPY_MANIFEST = "copied_inputs.json"
_MAX_ALWAYS_COPIED_BYTES = 2**20
_MIN_EXECUTABLE_NAME_LENGTH = 6  # shorter names occur in any executable by chance
_RESTART_KEY = re.compile(r".*(oce|ice|icb)rst_in")
_STRING_OR_COMMENT = re.compile(r"""'([^'\n]*)'|"([^"\n]*)"|![^\n]*""")


class InputCatalog:
    """The files in and around the user's directory that NEMO reads, or might.

    Args:
        namelists: With the switches of the coupled run, and the user's own paths.
        executable: NEMO. Its string constants hold the names that a patched version hard-codes.
    """

    def __init__(self, namelists: Namelists, executable: Executable) -> None:
        self._namelists, self._executable, self._directory = namelists, executable, namelists.directory
        self._all_series = list_inputs(namelists, executable)
        self._output_pattern = build_output_pattern(namelists)
        self._contained_strings: dict[str, bool] = {}

    def get_series(self, *usages: Usage) -> list[InputFileSeries]:
        return [series for series in self._all_series if series.usage in usages]

    @cached_property
    def _path_prefixes(self) -> dict[str, str]:
        """By namelist key: real directories to prepend, enough for the `..` in its paths to stay in the leg."""
        depths: dict[str, int] = {}
        for series in self.get_series(Usage.EVERY_LEG, Usage.COLD_START, Usage.DIAGNOSTIC):
            depth = Path(os.path.normpath(series.name)).parts.count("..")
            if depth and series.path_key:
                depths[series.path_key] = max(depth, depths.get(series.path_key, 0))
            elif depth:
                raise SetupError(
                    f"{series.key} names {series.name}, and a leg cannot reach a file above ocean.folder for this key.",
                    f"Give its absolute path, or link the file into {self._directory}.",
                )
        return {key: f"{EXTERNAL_DIRECTORY}/" + "_/" * depth for key, depth in depths.items()}

    def build_path_overrides(self) -> list[NamelistOverride]:
        """Redirect relative paths that leave the user's directory, since a leg runs elsewhere."""
        return [
            NamelistOverride(
                key, prefix + str(self._namelists[key]).strip(), "the same input, linked into the leg"
            )
            for key, prefix in self._path_prefixes.items()
        ]

    @cached_property
    def _namelist_strings(self) -> set[str]:
        """All quoted strings. The raw text also has the repeated groups of open boundaries and observations."""
        texts = [(self._directory / name).read_text(errors="replace") for name in FILES]
        strings = {
            match[1] or match[2] or "" for text in texts for match in _STRING_OR_COMMENT.finditer(text)
        }
        strings |= {value for _, value in self._namelists.items() if isinstance(value, str)}
        return {string.strip() for string in strings}

    @cached_property
    def _namelist_stems(self) -> set[str]:
        return {Path(string).name.removesuffix(".nc") for string in self._namelist_strings}

    @cached_property
    def _excluded_stems(self) -> set[str]:
        """The stems of the initial restarts, the inputs in use and all FLD_N entries."""
        restarts = [str(value) for key, value in self._namelists.items() if _RESTART_KEY.fullmatch(key)]
        return {Path(name.strip()).name.removesuffix(".nc") for name in restarts} | {
            series.stem
            for series in self._all_series
            if series.usage != Usage.UNUSED or is_file_entry(series.key, self._namelists.get(series.key))
        }

    @cached_property
    def _input_key_stems(self) -> set[str]:
        """The stems of the files that non-output keys name, such as a patched NEMO's `cn_mask`."""
        return {
            Path(value.strip()).name.removesuffix(".nc")
            for key, value in self._namelists.items()
            if isinstance(value, str) and not OUTPUT_NAME_KEY.fullmatch(key)
        }

    def _is_stale_output(self, name: str, iodef: Iodef | None = None) -> bool:
        return self._is_output(name, iodef) and name.removesuffix(".nc") not in self._input_key_stems

    def _is_output(self, name: str, iodef: Iodef | None) -> bool:
        return bool(self._output_pattern.fullmatch(name) or (iodef and iodef.is_output(name)))

    @cached_property
    def _script_text(self) -> str:
        path = self._executable.path
        return "" if self._executable.is_compiled or not path.is_file() else path.read_text(errors="replace")

    def _is_in_executable(self, text: str) -> bool:
        if text not in self._contained_strings:
            self._contained_strings[text] = text in self._script_text or self._executable.contains_string(
                text
            )
        return self._contained_strings[text]

    def _iter_unclassified_files(self) -> Iterator[Path]:
        """Yield, relative to the user's directory, the files that are neither known input nor known output."""
        named = {Path(string) for string in self._namelist_strings if "/" in string}
        named = {path for name in named if ".." not in name.parts for path in (name, *name.parents)}
        pending = [Path()]
        while pending:
            directory = pending.pop()
            for path in sorted((self._directory / directory).iterdir()):
                name, relative_path = path.name, directory / path.name
                if self._is_stale_output(name) or name in FILES or path == self._executable.path:
                    continue
                if path.is_dir():
                    if relative_path in named or self._is_in_executable(f"{relative_path}/"):
                        pending.append(relative_path)
                elif path.is_file() and not _get_stems(name) & self._excluded_stems:
                    yield relative_path

    def find_other_inputs(self) -> dict[str, Path]:
        """Return, by relative path, the unclassified data files that the namelists or the executable name."""
        known_stems = {series.stem for series in self._all_series}
        return {
            str(path): self._directory / path
            for path in self._iter_unclassified_files()
            if (path.suffix == ".nc" or (path.suffix != ".xml" and len(path.parts) == 1))
            and not (stems := _get_stems(path.name)) & known_stems
            and any(self._is_named(stem, _MIN_EXECUTABLE_NAME_LENGTH) for stem in stems)
        }

    def _is_named(self, stem: str, min_length: int = 1) -> bool:
        return stem in self._namelist_stems or (len(stem) >= min_length and self._is_in_executable(stem))

    def _is_possible_input(self, path: Path, period: Window) -> bool:
        if path.suffix != ".nc" and path.stat().st_size < _MAX_ALWAYS_COPIED_BYTES:
            return True
        if not self._executable.is_compiled:  # a script hides the names that NEMO hard-codes
            return True
        is_dated_input = _is_near_period(path.name, period) and self._is_named(FILE_SUFFIX.sub("", path.name))
        return is_dated_input or self._is_named(path.name.removesuffix(".nc"))

    def stage(
        self,
        leg_directory: Path,
        period: Window,
        cold_start: bool,
        reserved_names: Collection[str],
        iodef: Iodef | None,
    ) -> None:
        """Link and copy the inputs for `period` into `leg_directory`. Files that exist there are kept.

        Args:
            cold_start: Whether to include the inputs that only a run's first leg reads.
            reserved_names: Files that Seamline or OASIS will create in `leg_directory`.
            iodef: None without XIOS.
        """
        sources: dict[Path, tuple[Path, bool]] = {}  # by destination: the source, and whether to link it
        usages = [Usage.EVERY_LEG, Usage.DIAGNOSTIC, *([Usage.COLD_START] if cold_start else [])]
        for series in self.get_series(*usages):
            if not Path(series.name).is_absolute():
                directory = Path(self._path_prefixes.get(series.path_key or "", "") + series.name).parent
                for path in series.find_files():
                    if series.climatology or _is_near_period(path.name, period):
                        sources[directory / path.name] = path, not self._is_output(path.name, iodef)
        for path in map(Path, iodef.list_input_files() if iodef else ()):
            if not path.is_absolute() and ".." not in path.parts:
                sources[path] = self._directory / path, False
        for path in self._iter_unclassified_files():
            is_excluded = str(path) in reserved_names or self._is_stale_output(path.name, iodef)
            if not is_excluded and self._is_possible_input(self._directory / path, period):
                sources.setdefault(path, (self._directory / path, False))

        copy_times = {}
        for relative_path, (source, is_linked) in sources.items():
            destination = leg_directory / relative_path
            if os.path.lexists(destination):
                continue
            destination.parent.mkdir(parents=True, exist_ok=True)
            if is_linked:
                destination.symlink_to(source.resolve())
            else:
                shutil.copy2(source, destination)
                destination.chmod(destination.stat().st_mode | 0o600)
                copy_times[str(relative_path)] = destination.stat().st_mtime_ns
        write_json(leg_directory / COPY_MANIFEST, copy_times)


def _get_stems(file_name: str) -> set[str]:
    """Return the names that NEMO could have extended to `file_name`."""
    return {file_name.removesuffix(".nc"), FILE_SUFFIX.sub("", file_name)}


def _is_near_period(name: str, period: Window) -> bool:
    """Test the file's year, with a margin of one, because NEMO interpolates between adjacent years."""
    year = (match := FILE_SUFFIX.search(name)) and match["year"]
    return not year or period.start.year - 1 <= int(year) <= period.end.year + 1


def find_written_files(leg_directory: Path) -> list[Path]:
    """Return the top-level files of a leg, less the links and the copies of inputs that are unmodified."""
    copy_times = read_json_or_empty(leg_directory / COPY_MANIFEST)
    return [
        path
        for path in sorted(leg_directory.iterdir())
        if path.is_file() and not path.is_symlink() and path.stat().st_mtime_ns != copy_times.get(path.name)
    ]
