"""The Python API, which `import seamline` exports and the CLI calls.

Functions raise `SeamlineError` and never exit the interpreter. Each imports its dependencies when it is
called, so that importing this module, and with it every command, stays fast.
"""

import json
import logging
import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any, Literal

from coupler.rundir.directory import RunDirectory
from seamline.errors import RunError, SetupError

if TYPE_CHECKING:
    import xarray

    from atmos_adapter.conformance.suite import Report
    from coupler.config.settings import RunSettings
    from coupler.plugins.verification.build import Verification
    from coupler.rundir.status import RunStatus
    from coupler.supervisor.allocation import Allocation

type PathLike = str | os.PathLike[str]
type Overrides = Mapping[str, Any] | Sequence[str] | None
"""Settings that take precedence over `run.yaml`: `{"ocean.ranks": 4}`, the same nested, or `["ocean.ranks=4"]`."""
type StatusCallback = Callable[[RunStatus], None]

_logger = logging.getLogger("seamline")


@dataclass(frozen=True)
class Submission:
    """The result of `submit_run`."""

    job_ids: dict[str, str]  # by role: `ocean`, and `worker-0` and so on if they have jobs of their own
    plan: list[str]  # as `check_run` returns it; empty if the check was skipped


def locate_run(path: PathLike) -> RunDirectory:
    """Return the run directory at `path`, which may also name its `run.yaml`."""
    path = Path(path).expanduser().absolute()
    if "\\" in str(path):
        raise SetupError(
            f"{path} contains a backslash, which netCDF reads as a slash.", "Rename the directory."
        )
    return RunDirectory(path.parent if path.name == "run.yaml" else path)


def _to_assignments(overrides: Overrides) -> list[str]:
    """Convert `overrides` to the `key=value` form of `--set`, which job scripts and child processes take."""

    def to_json_value(value: Any) -> Any:
        return value.tolist() if hasattr(value, "tolist") else str(value)  # NumPy values; paths and dates

    def iter_assignments(values: Mapping[str, Any], prefix: str) -> Iterator[str]:
        for key, value in values.items():
            if isinstance(value, Mapping) and value:
                yield from iter_assignments(value, f"{prefix}{key}.")
            else:
                yield f"{prefix}{key}={json.dumps(value, ensure_ascii=False, default=to_json_value)}"

    if isinstance(overrides, Mapping):
        return list(iter_assignments(overrides, ""))
    return [overrides] if isinstance(overrides, str) else list(overrides or ())


def _read_settings(path: PathLike, overrides: Overrides) -> tuple[RunDirectory, RunSettings]:
    from coupler.rundir.run_yaml import read_settings

    run_directory = locate_run(path)
    return run_directory, read_settings(run_directory, _to_assignments(overrides))


def init_run(path: PathLike, example: str = "demo", *, overrides: Overrides = None) -> Path:
    """Create a run directory with the commented `run.yaml` of `example`, and return its absolute path."""
    from coupler.rundir.run_yaml import read_example, write_run_yaml

    run_directory = locate_run(path)
    write_run_yaml(run_directory, read_example(example), _to_assignments(overrides))
    return run_directory.root


def check_run(path: PathLike, *, overrides: Overrides = None) -> list[str]:
    """Run the preflight checks, and download what the atmosphere needs.

    Returns:
        The lines of the run's plan.

    Raises:
        SetupError: Lists every problem that was found.
    """
    from coupler.supervisor.preflight import run_preflight_checks

    return run_preflight_checks(locate_run(path), _to_assignments(overrides))


def check_atmosphere(path: PathLike, days: float = 10, *, overrides: Overrides = None) -> Report:
    """Run the conformance suite on the run's atmosphere, in this process, for at most `days`."""
    from datetime import timedelta

    from atmos_adapter.conformance import check_conformance
    from atmos_adapter.registry import load_atmosphere
    from seamline.time import Window

    run_directory, settings = _read_settings(path, overrides)
    section, period = settings.atmosphere, settings.period
    atmosphere = load_atmosphere(section.model, section.model_extra or {}, period, run_directory.run_yaml)
    end = min(period.end, period.start + timedelta(days=days))
    return check_conformance(atmosphere, Window(period.start, end))


def execute_run(
    path: PathLike,
    *,
    overrides: Overrides = None,
    accept_ocean_changes: bool = False,
    start_workers: bool = True,
    on_status: StatusCallback | None = None,
    interrupt: Event | None = None,
    when_finished: bool = True,
) -> RunStatus:
    """Run on this machine to the end, from the newest restart if there is one. Return the final status.

    Args:
        path: The run directory.
        overrides: Settings that take precedence over `run.yaml`.
        accept_ocean_changes: Continue with the ocean's changed configuration, and record the change.
        start_workers: False if `seamline worker` is started on another node.
        on_status: Called with the status twice a second, from another thread.
        interrupt: Setting it discards the legs in progress, and raises `RunError`.
        when_finished: Whether to run the commands of `output.when_finished`.
    """
    from coupler.batch.status import require_no_jobs
    from coupler.supervisor.allocation import Allocation

    run_directory, settings = _read_settings(path, overrides)
    require_no_jobs(run_directory)
    allocation = Allocation(run_directory, starts_workers=start_workers)
    status = _supervise(settings, allocation, on_status, interrupt, accept_ocean_changes)
    if when_finished and status.state == "finished":
        run_finish_commands(path, overrides=overrides)
    return status


def execute_job(
    path: PathLike,
    name: str,
    overrides: Overrides,
    on_status: StatusCallback,
    interrupt: Event,
    expiring: Event,
) -> RunStatus:
    """Run the ocean's part of the batch job `name`. Setting `expiring` hands over to the next job."""
    from coupler.batch.jobs import Jobs
    from coupler.batch.ocean_job import OceanJob

    run_directory, settings = _read_settings(path, overrides)
    jobs = Jobs.require_current(run_directory, name)
    allocation = OceanJob(jobs, settings, _to_assignments(overrides), expiring)
    try:
        return _supervise(settings, allocation, on_status, interrupt)
    finally:
        allocation.release_workers()


def execute_worker_job(path: PathLike, name: str, overrides: Overrides, worker_index: int) -> None:
    """Run a worker's part of the batch job `name`. This is a process's main function, and exits it."""
    from coupler.batch.jobs import Jobs
    from coupler.batch.worker_job import wait_for_ocean
    from coupler.worker.serve import serve

    run_directory, settings = _read_settings(path, overrides)
    launch_name = wait_for_ocean(Jobs.require_current(run_directory, name), worker_index, settings)
    shares_gpus = settings.batch.layout == "single" and settings.workers > 1
    serve(run_directory, launch_name, worker_index, worker_index if shares_gpus else None)


def _supervise(
    settings: RunSettings,
    allocation: Allocation,
    on_status: StatusCallback | None,
    interrupt: Event | None,
    accept_ocean_changes: bool = False,
) -> RunStatus:
    from coupler.supervisor.supervise import Supervisor

    supervisor = Supervisor(allocation.run_directory, settings, allocation)
    supervisor.interrupted = interrupt or supervisor.interrupted
    status = supervisor.run(on_status or (lambda status: None), accept_ocean_changes)
    if supervisor.interrupted.is_set() and status.state != "finished":
        raise RunError(
            "Interrupted: the leg in progress was discarded.", "Run again to continue from the last restart."
        )
    return status


def run_finish_commands(path: PathLike, *, overrides: Overrides = None) -> None:
    """Run the subcommands of `output.when_finished` in the run directory."""
    from coupler.supervisor.worker_monitor import PYTHON_MODULE_ARGUMENTS

    run_directory, settings = _read_settings(path, overrides)
    for arguments in settings.output.when_finished:
        command = [sys.executable, *PYTHON_MODULE_ARGUMENTS, *arguments]
        if exit_code := subprocess.run(command, cwd=run_directory.root, check=False).returncode:
            raise RunError(
                f"The run is complete, but `seamline {shlex.join(arguments)}` in output.when_finished "
                f"failed with exit code {exit_code}."
            )


def render_job_scripts(path: PathLike, *, overrides: Overrides = None) -> dict[Path, str]:
    """Return the scripts that `submit_run` would queue, by their path relative to the run directory."""
    from coupler.batch.jobs import Jobs
    from coupler.batch.scripts import render_scripts
    from coupler.batch.submit import validate_batch_settings

    run_directory, settings = _read_settings(path, overrides)
    validate_batch_settings(settings)
    jobs = Jobs.create_next(run_directory, settings.batch.scheduler)
    scripts = render_scripts(jobs, settings, _to_assignments(overrides))
    return {
        jobs.get_script_path(role).relative_to(run_directory.root): text for role, text in scripts.items()
    }


def submit_run(
    path: PathLike, *, overrides: Overrides = None, accept_ocean_changes: bool = False, check: bool = True
) -> Submission:
    """Queue the first jobs of a Slurm or PBS chain that runs to the end.

    Args:
        path: The run directory.
        overrides: Settings that take precedence over `run.yaml`, in every job of the chain.
        accept_ocean_changes: Continue with the ocean's changed configuration, and record the change.
        check: False skips the preflight checks, on a node that cannot load the models.
    """
    from coupler.batch.environment import save_environment
    from coupler.batch.status import require_no_jobs
    from coupler.batch.submit import submit_jobs, validate_batch_settings
    from coupler.supervisor import ocean_changes
    from coupler.supervisor.lock import acquire_run_lock

    assignments = _to_assignments(overrides)
    run_directory, settings = _read_settings(path, assignments)
    validate_batch_settings(settings)
    with acquire_run_lock(run_directory):
        require_no_jobs(run_directory)
        if accept_ocean_changes:
            ocean_changes.accept_ocean_changes(run_directory, settings)
        plan = check_run(path, overrides=assignments) if check else []
        run_directory.stop_request.unlink(missing_ok=True)
        save_environment(run_directory)
        return Submission(submit_jobs(run_directory, settings, assignments).read_ids(), plan)


def get_status(path: PathLike) -> RunStatus:
    """Read the run's state, and each member's date, climate, throughput, budget and alarms."""
    from coupler.batch.status import read_status

    return read_status(locate_run(path))


def stop_run(path: PathLike) -> Literal["inactive", "cancelled", "stopping"]:
    """Request a stop, without waiting for it.

    Returns:
        `inactive` if the run is neither queued nor running, `cancelled` if its queued jobs were
        cancelled, and `stopping` if each member will first finish its current leg.
    """
    from coupler.batch.status import cancel_queued_jobs

    if get_status(path).state not in ("queued", "running"):
        return "inactive"
    run_directory = locate_run(path)
    run_directory.stop_request.touch()
    return "cancelled" if cancel_queued_jobs(run_directory) else "stopping"


def branch_run(
    path: PathLike,
    new_path: PathLike,
    date: object,
    *,
    member: int | str = 0,
    start: object = None,
    ocean_only: bool = False,
    overrides: Overrides = None,
) -> Path:
    """Create a run that starts from a restart of another, and return its absolute path.

    Args:
        path: The parent run directory.
        new_path: The new run directory, absent or empty.
        date: The date of the restart, as text or a date object.
        member: The parent member, as 0 or "m00".
        start: Re-date the state to the same day of another year.
        ocean_only: Cold-start the atmosphere.
        overrides: Settings that differ from the parent's.
    """
    from coupler.rundir.branch import BranchOrigin, write_branch
    from coupler.supervisor.netcdf_lock import NETCDF_LOCK
    from coupler.supervisor.ocean_changes import record_ocean_configuration

    if not (member_index := str(member).lower().removeprefix("m")).isdecimal():
        raise SetupError(f"member={member!r} is not a member's name or index.", "Write it as 0 or m00.")
    origin, run_directory = (
        BranchOrigin(locate_run(path), int(member_index), str(date), ocean_only),
        locate_run(new_path),
    )
    assignments = [*([f"start={start}"] if start else []), *_to_assignments(overrides)]
    with NETCDF_LOCK:
        messages = write_branch(origin, run_directory, assignments, record_ocean_configuration)
    for message in messages:
        _logger.warning(message)
    return run_directory.root


def open_output(path: PathLike, component: str, frequency: str | None = None) -> xarray.Dataset:
    """Open a run's output lazily, with the dimensions `member` and `time`, and with cell areas.

    Args:
        path: The run directory.
        component: `ocean`, `atmosphere` or `budget`.
        frequency: `monthly`, `daily` or `window`, if the run wrote more than one.
    """
    from coupler.rundir import output

    return output.open_output(locate_run(path), component, frequency)


def write_report(
    sources: PathLike | Sequence[PathLike],
    output_directory: PathLike = "report",
    *,
    reference: PathLike | Sequence[PathLike] = (),
    control: PathLike | Sequence[PathLike] = (),
    start: object = None,
    end: object = None,
    scheduler: str = "",
) -> Path:
    """Write the diagnostics page, its figures and `summary.json`, and return the path of the page.

    Args:
        sources: Run directories, CF or NEMO files, or directories of such files.
        output_directory: Receives the report. An earlier report there is replaced.
        reference: The files of one source to compare with.
        control: The control run, or its files, of which `sources` are experiments.
        start: The first year, month or date to analyse, such as 1951 or "1951-01-31".
        end: The last year, month or date to analyse.
        scheduler: The address of a dask scheduler whose workers can read the files.
    """
    from coupler.plugins.report.build import build_report

    def to_paths(paths: PathLike | Sequence[PathLike]) -> list[Path]:
        return [
            Path(path).expanduser() for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)
        ]

    dates = ("" if date is None else str(date) for date in (start, end))
    return build_report(
        to_paths(sources),
        Path(output_directory).expanduser(),
        to_paths(reference),
        scheduler,
        to_paths(control),
        *dates,
    )


def verify_forecasts(
    forecasts: PathLike | xarray.Dataset,
    reference: PathLike | xarray.Dataset | Sequence[PathLike],
    output_directory: PathLike | None = None,
    *,
    variables: Sequence[str] = (),
    annual: bool = False,
    emulator: PathLike | None = None,
) -> Verification:
    """Score forecasts by lead. The result has the attributes `scores`, `findings`, `notes` and `page`.

    Args:
        forecasts: A hindcast set, or a netCDF file or dataset over `init`, `lead` and `member`.
        reference: Observations or a run: a path, several files of one source, or a dataset.
        output_directory: Receives the page, with maps. By default nothing is written.
        variables: The names to score. By default, those that both inputs have.
        annual: Whether to score the means of calendar years.
        emulator: The file of a fitted emulator, as a further baseline. It implies `annual`.
    """
    from coupler.plugins.verification import build

    def expand_path(source: Any) -> Any:
        return Path(source).expanduser() if isinstance(source, str | os.PathLike) else source

    return build.verify_forecasts(
        expand_path(forecasts),
        [*map(expand_path, reference if isinstance(reference, list | tuple) else [reference])],
        expand_path(output_directory),
        [variables] if isinstance(variables, str) else variables,
        annual,
        expand_path(emulator),
    )
