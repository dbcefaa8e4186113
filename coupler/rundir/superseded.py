"""Output that a later attempt replaces. It is moved to `superseded/` with a message, and never overwritten."""

import re
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from coupler.rundir.directory import RunDirectory, format_member_name
from seamline.time import Date, parse_date

_OUTPUT_NAME = re.compile(r"((?:atmosphere|ocean)_\w+|budget|nemo)_(\d{4,5}-\d\d-\d\d(?:T\d+)?)[_.]")


def list_leg_output(run_directory: RunDirectory, member: int) -> list[Path]:
    """List the files that legs wrote to the member's output directory, as opposed to the user's own."""
    return sorted(
        path for path in run_directory.get_output_directory(member).glob("*") if _OUTPUT_NAME.match(path.name)
    )


def find_later_output(run_directory: RunDirectory, member: int, date: Date) -> list[Path]:
    """List the output files that legs after the restart of `date` wrote."""
    later: list[Path] = []
    last_means: dict[str, tuple[Date, Path]] = {}
    for path in list_leg_output(run_directory, member):
        kind, start_text = _OUTPUT_NAME.findall(path.name)[0]
        try:
            start = parse_date(start_text, date.calendar)
        except ValueError:
            continue
        if start >= date:
            later.append(path)
        elif kind not in ("budget", "nemo") and path.name == f"{kind}_{start_text}.nc":
            last_means[kind] = max(last_means.get(kind, (start, path)), (start, path))
    # A file is named for its first record, which a later leg may have completed.
    return later + [path for _, path in last_means.values() if _has_records_after(path, date)]


def _has_records_after(path: Path, date: Date) -> bool:
    import netCDF4

    try:
        with netCDF4.Dataset(path) as file:
            time = file["time"]
            return bool(netCDF4.num2date(file["time_bnds"][-1, 1], time.units, time.calendar) > date)
    except OSError, IndexError, AttributeError:  # Unreadable: it is superseded if a leg reuses its name.
        return False


def supersede_output(
    run_directory: RunDirectory, member: int, label: str, paths: list[Path], reason: str
) -> Path | None:
    """Move `paths` to a new directory under `superseded/`, and print `reason` with it on standard error.

    Returns:
        That directory, whose name holds the member and `label`. None if `paths` is empty.
    """
    if not paths:
        return None
    run_directory.superseded.mkdir(exist_ok=True)
    directory = Path(
        tempfile.mkdtemp(prefix=f"{format_member_name(member)}-{label}-", dir=run_directory.superseded)
    )
    shutil.copymode(run_directory.superseded, directory)  # mkdtemp makes it private
    names = ", ".join(path.name for path in paths[:3]) + (f" and {len(paths) - 3} more" if paths[3:] else "")
    with suppress(OSError):  # A closed terminal must not end the run.
        print(f"{reason}. Moving {names} to {directory}.", file=sys.stderr, flush=True)
    for path in paths:
        shutil.move(path, directory)
    return directory
