"""Warnings about conditions that do not stop a command."""

import warnings


class EmulatorWarning(UserWarning):
    """The CLI prints these as "Note: ..."; the Python API issues them as ordinary warnings."""


def warn_user(message: str) -> None:
    warnings.warn(message, EmulatorWarning, stacklevel=2)
