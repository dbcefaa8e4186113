"""Build the MPMD command for NEMO, the router and XIOS, for srun or any other MPI launcher."""

import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

_PROGRAMS = "programs.conf"
_MEMORY_OPTION = re.compile(r"--mem(-per-[cg]pu)?(=|$)")
_NODES_OPTION = re.compile(r"-N|--nodes(=|$)")


@dataclass(frozen=True)
class Program:
    name: str
    ranks: int
    arguments: list[str]


def build_mpi_command(launcher: list[str], programs: list[Program], directory: Path) -> list[str]:
    """Return the command to run in `directory`. For srun, also write its multi-program file there."""
    if not is_srun(launcher):
        return [*launcher, *build_mpmd_arguments(programs)]
    return [*launcher, *_build_sharing_options(launcher), *_write_multi_program_file(programs, directory)]


def _build_sharing_options(launcher: list[str]) -> list[str]:
    """Return the srun options that let the members' steps run concurrently, unless `launcher` sets them."""
    if not is_in_slurm_job():  # srun would request an allocation with them
        return []
    options = []
    if not any(map(_MEMORY_OPTION.match, launcher)):
        options.append("--mem=0")  # by default a step reserves all of the job's --mem
    # By default a step needs a free CPU on every node of the job. An ensemble's job sets SLURM_EXACT.
    node_count = os.environ.get("SLURM_JOB_NUM_NODES", "1")
    if os.environ.get("SLURM_EXACT") and node_count != "1" and not any(map(_NODES_OPTION.match, launcher)):
        options.append(f"--nodes=1-{node_count}")
    return options


def is_srun(launcher: list[str]) -> bool:
    return Path(launcher[0]).name == "srun"


def is_in_slurm_job() -> bool:
    return bool(os.environ.get("SLURM_JOB_ID"))


def build_mpmd_arguments(programs: list[Program]) -> list[str]:
    """Use the MPI standard's syntax: `-n RANKS PROGRAM : -n RANKS PROGRAM`."""
    parts = [item for program in programs for item in (":", "-n", str(program.ranks), *program.arguments)]
    return parts[1:]


def _write_multi_program_file(programs: list[Program], directory: Path) -> list[str]:
    """Write the multi-program file. Commands go into shell scripts, because Slurm interprets quotes, % and #."""
    lines, first_rank = [], 0
    for program in programs:
        (directory / f"start_{program.name}.sh").write_text(f"exec {shlex.join(program.arguments)}\n")
        lines.append(f"{first_rank}-{first_rank + program.ranks - 1} /bin/sh start_{program.name}.sh\n")
        first_rank += program.ranks
    (directory / _PROGRAMS).write_text("".join(lines))
    return [f"--ntasks={first_rank}", "--kill-on-bad-exit=1", "--multi-prog", _PROGRAMS]
