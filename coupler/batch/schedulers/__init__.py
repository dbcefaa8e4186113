"""Submitting, querying and cancelling jobs under Slurm and PBS."""

from coupler.batch.schedulers.base import Dependencies, JobState, Scheduler
from coupler.batch.schedulers.pbs import Pbs
from coupler.batch.schedulers.slurm import Slurm

SCHEDULERS: dict[str, Scheduler] = {"slurm": Slurm(), "pbs": Pbs()}

__all__ = ["SCHEDULERS", "Dependencies", "JobState", "Pbs", "Scheduler", "Slurm"]
