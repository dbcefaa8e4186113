"""Checks of `ocean.launcher`. None of them submits a job."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

from coupler.oceans.nemo.launching import Program, build_mpmd_arguments, is_in_slurm_job, is_srun
from seamline.errors import SetupError

_TIMEOUT_SECONDS = 120
_EVIDENCE_LINE_COUNT = 12
# The result is the exit code, because launcher options can label or redirect the ranks' output.
_WORLD_SIZE_TEST = (
    "import sys; from mpi4py import MPI; size = MPI.COMM_WORLD.size; "
    "sys.exit(0 if size == 2 else f'MPI_COMM_WORLD has size {size}, expected 2')"
)
# Outside a job these start ranks on the local host. Others, such as Cray's mpiexec, need an allocation.
_LOCAL_LAUNCHER_VERSION = re.compile(r"Open ?MPI|OpenRTE|HYDRA|Intel\(R\) MPI")
_PLACEMENT_OPTION = re.compile(r"--?(H|f|rf|hosts?|(default-)?hostfile|machinefile|rankfile)(=|$)")


def check_launcher(launcher: list[str], python: Path | None) -> None:
    """Start two ranks of `python` with `launcher`, and require that they share MPI_COMM_WORLD.

    Outside a Slurm job, srun would queue one, so only its options are validated. A wrapper script
    is never run, because it may call srun. Nor is a launcher that names hosts. `python` is None
    if it cannot import mpi4py; no ranks are started then.
    """
    if not shutil.which(launcher[0]):
        raise SetupError(
            f"ocean.launcher={shlex.join(launcher)!r}: {launcher[0]} was not found.",
            "Load NEMO's MPI, or correct ocean.launcher.",
        )
    rank_command = [str(python), "-P", "-c", _WORLD_SIZE_TEST]
    if is_srun(launcher):
        _check_srun_options(launcher)
        if python and is_in_slurm_job():
            # With --overlap the trial does not wait for the job's other steps.
            sharing = [] if "--exclusive" in launcher else ["--overlap"]
            _run_trial(launcher, [*sharing, "--ntasks=2", "--kill-on-bad-exit=1", *rank_command])
    elif python and _is_local_launcher(launcher):
        _run_trial(launcher, build_mpmd_arguments([Program("trial", 1, rank_command)] * 2))


def check_core_binding(launcher: list[str], member_count: int, is_single_node: bool) -> None:
    """Reject an ensemble under mpirun or mpiexec: each call would bind its ranks to the same cores."""
    is_unbound = is_single_node and any(option.startswith(("--bind-to", "-bind-to")) for option in launcher)
    if member_count > 1 and Path(launcher[0]).name in ("mpirun", "mpiexec") and not is_unbound:
        raise SetupError(
            f"ocean.launcher={shlex.join(launcher)!r} would bind the oceans of all {member_count} members "
            "to the same cores.",
            "Set ocean.launcher to `srun --mpi=pmix`, or to a script that picks hosts by $SEAMLINE_MEMBER. "
            "On one node, use `mpirun --bind-to none`.",
        )


def _run_command(command: list[str]) -> tuple[bool, str]:
    """Return whether `command` succeeded, and its stdout and stderr."""
    try:
        result = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            timeout=_TIMEOUT_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return False, f"{command[0]} timed out after {_TIMEOUT_SECONDS} s"
    except OSError as error:
        return False, str(error)
    return result.returncode == 0, result.stdout


def _select_evidence(output: str) -> list[str]:
    return [line for line in output.splitlines() if line.strip("- ")][:_EVIDENCE_LINE_COUNT]


def _is_local_launcher(launcher: list[str]) -> bool:
    if Path(launcher[0]).name.partition(".")[0] not in ("mpirun", "mpiexec"):
        return False
    if any(map(_PLACEMENT_OPTION.match, launcher[1:])):
        return False
    return bool(_LOCAL_LAUNCHER_VERSION.search(_run_command([launcher[0], "--version"])[1]))


def _check_srun_options(launcher: list[str]) -> None:
    """srun parses its options in order and exits at --version, before it requests an allocation."""
    has_plugin_list, plugin_list = _run_command([launcher[0], "--mpi=list"])
    if not has_plugin_list:  # this host has no Slurm configuration
        return
    # A positional argument would be the command to run, and --version its argument: --test-only queues nothing then.
    succeeded, output = _run_command([launcher[0], "--test-only", *launcher[1:], "--version"])
    if not succeeded or not output.rstrip().rpartition("\n")[2].lower().startswith("slurm"):
        raise SetupError(
            f"srun rejects the options of ocean.launcher={shlex.join(launcher)!r}.",
            "Correct them. Give only srun's own options, and no command.",
            _select_evidence(output),
        )
    plugins = re.findall(r"--mpi[= ](\w+)", " ".join(launcher))
    if plugins and plugins[-1] not in re.findall(r"\w+", plugin_list):
        raise SetupError(
            f"ocean.launcher={shlex.join(launcher)!r} needs the MPI plugin {plugins[-1]}, which srun lacks.",
            "Set --mpi to one that `srun --mpi=list` shows and NEMO's MPI supports.",
            _select_evidence(plugin_list),
        )


def _run_trial(launcher: list[str], arguments: list[str]) -> None:
    succeeded, output = _run_command([*launcher, *arguments])
    if not succeeded:
        raise SetupError(
            f"ocean.launcher={shlex.join(launcher)!r} could not start two ranks in one MPI_COMM_WORLD.",
            "Set --mpi to the plugin that NEMO's MPI supports, such as --mpi=pmix."
            if is_srun(launcher)
            else "Correct its options, and use the launcher of the MPI that NEMO and mpi4py were built with.",
            _select_evidence(output),
        )
