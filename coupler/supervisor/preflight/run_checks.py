"""The implementation of `seamline check`."""

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from coupler.oceans.registry import open_ocean
from coupler.rundir.directory import RunDirectory
from coupler.rundir.initial_states import verify_initial_state
from coupler.rundir.run_yaml import read_settings
from coupler.supervisor.netcdf_lock import NETCDF_LOCK
from coupler.supervisor.ocean_changes import check_ocean_changes
from coupler.supervisor.preflight.compatibility import collect_component_errors
from coupler.supervisor.preflight.plan import describe_plan
from coupler.supervisor.resume import verify_resume_point
from coupler.supervisor.resume_points import find_resume_points
from coupler.transport.launch import ProcessStatusDirectory, read_description
from seamline.description import Description
from seamline.error_collector import ErrorCollector
from seamline.errors import SetupError
from seamline.storage import read_json_or_empty, read_last_lines


def run_preflight_checks(run_directory: RunDirectory, overrides: Sequence[str] = ()) -> list[str]:
    """Return the lines of the plan, or raise one `SetupError` that lists all problems.

    Args:
        run_directory: The run to check.
        overrides: `--set` assignments.
    """
    settings, errors = read_settings(run_directory, overrides), ErrorCollector()
    run_id = read_json_or_empty(run_directory.identity).get("run")
    for spec in settings.list_members():
        with errors.collect_errors():
            verify_resume_point(run_directory, settings, spec, run_id)
    with errors.collect_errors(), NETCDF_LOCK:
        check_ocean_changes(run_directory, settings)
    points = find_resume_points(run_directory, settings)
    for date in dict.fromkeys(point.date for point in points if not point.restart_path):
        with errors.collect_errors():
            verify_initial_state(settings, date)
    if not points:
        errors.raise_if_any()
        return [f"The run has reached its end, {settings.period.end}. To extend it, increase length."]
    description = None
    with errors.collect_errors():
        python = settings.batch.worker.python or Path(sys.executable)
        description = _load_description(run_directory, overrides, python)
    with NETCDF_LOCK:
        ocean = open_ocean(settings.ocean)
        perturbation_lines = collect_component_errors(run_directory, settings, ocean, description, errors)
        errors.raise_if_any()
        assert description
        return describe_plan(run_directory, settings, ocean, description, perturbation_lines)


def _load_description(run_directory: RunDirectory, overrides: Sequence[str], python: Path) -> Description:
    """Load the atmosphere in a subprocess, since only the worker's environment need have its dependencies."""
    with TemporaryDirectory() as directory:
        description_path, log_path = (
            Path(directory, "atmosphere.safetensors"),
            Path(directory, "describe.out"),
        )
        arguments = ["-P", "-m", "coupler.worker.describe", str(run_directory.root), str(description_path)]
        with log_path.open("wb") as log_file:
            try:
                exit_code = subprocess.call(
                    [python, *arguments, *overrides],
                    cwd=run_directory.root,
                    stdin=subprocess.DEVNULL,
                    stdout=log_file,
                    stderr=subprocess.STDOUT,
                )
            except OSError as error:
                raise SetupError(
                    f"Cannot start {python}: {error.strerror}.", "Correct batch.worker.python."
                ) from None
        if exit_code == 0:
            return read_description(description_path)
        if failure := ProcessStatusDirectory(Path(directory)).read_failure():
            raise SetupError(failure.cause, failure.cure, failure.evidence)
        raise SetupError(
            f"The atmosphere could not be loaded: {python} exited with code {exit_code}.",
            "Check that this Python environment has Seamline and the atmosphere's dependencies.",
            read_last_lines(log_path),
        )
