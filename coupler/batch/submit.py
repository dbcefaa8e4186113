"""Validate the batch settings, and submit the next jobs of a chain."""

from collections.abc import Sequence

from coupler.batch.jobs import OCEAN, Jobs
from coupler.batch.schedulers import Dependencies
from coupler.batch.schedulers.slurm import find_option
from coupler.batch.scripts import render_scripts
from coupler.config.settings import RunSettings
from coupler.oceans.registry import open_ocean
from coupler.rundir.directory import RunDirectory
from seamline.errors import SetupError
from seamline.storage import read_json_or_empty, write_json


def validate_batch_settings(settings: RunSettings) -> None:
    batch = settings.batch
    if 2 * batch.margin.seconds > batch.time.seconds:
        raise SetupError(
            f"batch.margin={batch.margin} exceeds half of batch.time={batch.time}.",
            "Reduce the margin, or increase the time.",
        )
    if (batch.scheduler, batch.layout) == ("slurm", "separate"):
        clusters = [find_option(side.options, "clusters") for side in (batch.ocean, batch.worker)]
        if any(clusters) and not all(clusters):
            raise SetupError(
                f"Only one side sets --clusters={clusters[0] or clusters[1]}, so it could not query the other's job.",
                "Set --clusters in both batch.ocean.options and batch.worker.options.",
            )
    is_single_node = batch.layout == "single" or batch.ocean.nodes == 1
    open_ocean(settings.ocean).check_batch_layout(settings.parallel_count, is_single_node)


def submit_jobs(
    run_directory: RunDirectory,
    settings: RunSettings,
    overrides: Sequence[str],
    failures: int = 0,
    after: tuple[str, ...] = (),
) -> Jobs:
    """Submit the workers, and an ocean job that depends on their start. All wait for the jobs `after` to end."""
    jobs = Jobs.create_next(run_directory, settings.batch.scheduler, failures)
    scripts, previous_record = (
        render_scripts(jobs, settings, overrides),
        read_json_or_empty(run_directory.jobs),
    )
    jobs.root.mkdir(parents=True)
    for role, text in scripts.items():
        jobs.get_script_path(role).write_text(text)
    jobs.make_current()  # before any job can start and look for it
    try:
        for role in scripts:
            if role == OCEAN or settings.batch.layout == "separate":
                dependencies = Dependencies(
                    started=tuple(jobs.read_ids().values()) if role == OCEAN else (), ended=after
                )
                jobs.submit(role, dependencies)
    except BaseException:
        jobs.cancel(*scripts)
        write_json(run_directory.jobs, previous_record)
        raise
    return jobs
