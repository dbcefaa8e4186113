"""Seamline's Python API, and the modules that all its packages share: fields, grids, model time and errors."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from coupler.api import (
        branch_run,
        check_run,
        execute_run,
        get_status,
        init_run,
        open_output,
        stop_run,
        submit_run,
        verify_forecasts,
        write_report,
    )

__all__ = [
    "branch_run",
    "check_run",
    "execute_run",
    "get_status",
    "init_run",
    "open_output",
    "stop_run",
    "submit_run",
    "verify_forecasts",
    "write_report",
]


def __getattr__(name: str) -> Any:
    """Import the API on first use, because `coupler` depends on this package."""
    if name not in __all__:
        raise AttributeError(f"module 'seamline' has no attribute {name!r}")
    from coupler import api

    return getattr(api, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
