"""The `batch` section of `run.yaml`, and the site profile that can fill it in."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, PositiveInt, StringConstraints, model_validator

from seamline.durations import FixedDurationSetting
from seamline.settings import CommandLine, RunPath, Section
from seamline.time import Duration


def _wrap_in_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


# These are written into scheduler directives, where a newline would start a shell command.
Name = Annotated[str, StringConstraints(pattern=r"^[\w.,@+:/-]+$")]
Option = Annotated[str, StringConstraints(pattern=r"^-[^\r\n]*$")]
Variable = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]


class JobResources(Section):
    """The scheduler resources and the environment of one kind of job."""

    partition: Name | None = None
    """Slurm's partition or PBS's queue."""
    account: Name | None = None
    """If it differs from `batch.account`."""
    options: Annotated[list[Option], BeforeValidator(_wrap_in_list)] = Field(default=[])
    """Additional directives, as written after #SBATCH or #PBS, such as `--mem=64G`."""
    modules: Annotated[list[str], BeforeValidator(_wrap_in_list)] = Field(default=[])
    """Loaded after `module purge`."""
    source: Annotated[list[RunPath], BeforeValidator(_wrap_in_list)] = Field(default=[])
    """Shell files to source after the modules."""
    environment: dict[Variable, str] = Field(default={})
    """Variables to export last. Their values are not expanded."""
    python: RunPath | None = None
    """The interpreter of an environment that has Seamline. By default the one that submits."""


class OceanJobResources(JobResources):
    """The job of the supervisor, and of each member's ocean and router."""

    nodes: PositiveInt | None = None
    """By default Slurm chooses, and PBS gets one."""


class WorkerJobResources(JobResources):
    """The job of each worker."""

    gpus: Literal[0, 1] = 1
    """0 runs the atmosphere on CPUs."""
    cpus: PositiveInt = 4
    """CPU cores for each worker."""


class BatchSettings(Section):
    """The jobs that `seamline submit` requests."""

    profile: RunPath | None = None
    """A site's file of defaults for this section, and for `ocean.launcher` and `ocean.python`."""
    scheduler: Literal["slurm", "pbs"] = "slurm"
    """`slurm` or `pbs`."""
    layout: Literal["separate", "heterogeneous", "single"] = "separate"
    """A CPU job and a GPU job; one heterogeneous Slurm job; or one node that has both."""
    account: Name | None = None
    """The account that the jobs are charged to."""
    time: FixedDurationSetting = Duration(seconds=12 * 3600)
    """Each job's wall time limit."""
    margin: FixedDurationSetting = Duration(seconds=300)
    """A leg starts only if, taking 10 % longer than the previous one, it ends this long before any job's limit."""
    legs_per_job: PositiveInt | None = None
    """By default, as many as fit."""
    templates: RunPath | None = None
    """A directory of job templates that override the built-in ones of the same name."""
    ocean: OceanJobResources = OceanJobResources()
    worker: WorkerJobResources = WorkerJobResources()

    @model_validator(mode="after")
    def _validate_layout(self) -> Self:
        if (self.scheduler, self.layout) == ("pbs", "heterogeneous"):
            raise ValueError("layout=heterogeneous needs scheduler=slurm. With PBS, use separate or single")
        return self


class _SiteOcean(Section):
    launcher: CommandLine | None = None
    python: RunPath | None = None


class SiteProfile(Section):
    """The part of a `run.yaml` that belongs to a machine. The run's own keys win."""

    batch: BatchSettings = BatchSettings()
    ocean: _SiteOcean = _SiteOcean()
