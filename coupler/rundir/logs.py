"""Structured logs: one JSON Lines file per process."""

from contextlib import suppress
from typing import Any

import structlog

from coupler.rundir.directory import RunDirectory


def open_log(run_directory: RunDirectory, name: str) -> Any:
    """Return a logger that appends to `log/<name>.jsonl`. It keeps no file open, so it needs no closing."""
    run_directory.log.mkdir(exist_ok=True)
    return structlog.wrap_logger(
        _AppendingLogger(run_directory, name),
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.format_exc_info,
            structlog.processors.JSONRenderer(default=str),
        ],
    )


class _AppendingLogger:
    def __init__(self, run_directory: RunDirectory, name: str) -> None:
        self.path = run_directory.log / f"{name}.jsonl"

    def append_line(self, line: str) -> None:
        # On a full disk, a failed write must not mask the error that is being logged.
        with suppress(OSError), self.path.open("a") as file:
            file.write(line + "\n")

    info = warning = error = append_line
