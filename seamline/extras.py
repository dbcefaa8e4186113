"""Errors for missing optional dependencies."""

from importlib.util import find_spec

from seamline.errors import SetupError


def format_install_hint(extra: str) -> str:
    """The hint names the source directory, because Seamline is not published on PyPI."""
    return f"Run `pip install '.[{extra}]'` in Seamline's source directory."


def require_package(package: str, extra: str, feature: str) -> None:
    if find_spec(package) is None:
        raise SetupError(
            f"{feature} needs the package {package}, which is not installed.", format_install_hint(extra)
        )
