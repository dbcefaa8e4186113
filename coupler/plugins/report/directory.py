"""The output directory. A report replaces only files from an earlier report whose checksums are unchanged."""

import json
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import xxhash

from seamline.errors import SetupError
from seamline.storage import diagnose_full_storage, read_json_or_empty, write_json

FORMAT_VERSION = 1
PAGE, SUMMARY = "index.html", "summary.json"
_FIX = "Choose another output path."


def require_replaceable(directory: Path, names: Iterable[str]) -> None:
    replaceable = _find_report_files(directory)
    for path in (directory / name for name in names):
        if path not in replaceable and (path.exists() or path.is_symlink()):
            raise SetupError(
                f"{path} already exists, and is not an unmodified file of an earlier report.", _FIX
            )


@contextmanager
def create_staging_directory(directory: Path) -> Iterator[Path]:
    try:
        directory.mkdir(parents=True, exist_ok=True)
        staging = tempfile.TemporaryDirectory(prefix=".staging-", dir=directory)
    except OSError as error:
        raise SetupError(f"Cannot write to {directory}: {error.strerror}.", _FIX) from None
    with staging as name, diagnose_full_storage(directory):
        yield Path(name)


def publish(staging: Path, directory: Path, summary: dict[str, Any]) -> None:
    """Move the files into `directory`. The summary moves first, so a crash leaves no file without a checksum."""
    files = {path.name: _compute_checksum(path) for path in sorted(staging.iterdir())}
    require_replaceable(directory, [*files, SUMMARY])
    without_nan = json.loads(json.dumps(summary, default=float), parse_constant=lambda _: None)
    write_json(staging / SUMMARY, {"seamline_report": FORMAT_VERSION} | without_nan | {"files": files})
    for path in _find_report_files(directory) - {directory / SUMMARY}:
        path.unlink()
    for name in (SUMMARY, *files):
        (staging / name).replace(directory / name)


def _find_report_files(directory: Path) -> set[Path]:
    summary = read_json_or_empty(directory / SUMMARY)
    if "seamline_report" not in summary:
        return set()
    checksums = summary.get("files", {})
    listed = [path for path in directory.iterdir() if path.name in checksums and path.is_file()]
    return {
        directory / SUMMARY,
        *(path for path in listed if _compute_checksum(path) == checksums[path.name]),
    }


def _compute_checksum(path: Path) -> str:
    return xxhash.xxh3_64_hexdigest(path.read_bytes())
