"""Preflight checks: finding configuration errors before a run is queued or started."""

from coupler.supervisor.preflight.compatibility import validate_components
from coupler.supervisor.preflight.run_checks import run_preflight_checks

__all__ = ["run_preflight_checks", "validate_components"]
