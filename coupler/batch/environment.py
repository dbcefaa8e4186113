"""The environment of `seamline submit`, saved so that every job of the chain starts from it.

PBS passes no variables to a job, and `qsub -V` would show them all in `qstat -f`. Slurm passes those of
the submitting process, which later in the chain is the ocean's job, with that side's modules loaded.
"""

import os
import re
import shlex
from pathlib import Path

from coupler.rundir.directory import RunDirectory
from seamline.storage import write_atomically

_SHELL_IDENTIFIER = re.compile(r"[A-Za-z_]\w*", re.ASCII)
# Set for one host, login session or job, or read-only in bash.
_HOST_SPECIFIC_NAME = re.compile(
    r"(PBS|SLURMD?|SRUN|SSH|XDG_SESSION|DBUS|BASH)_(?!CLUSTERS$|MPI_TYPE$).*|HOST(NAME)?|DISPLAY|TMPDIR|XDG_RUNTIME_DIR"
    r"|KRB5CCNAME|CUDA_VISIBLE_DEVICES|NCPUS|ENVIRONMENT|(OLD)?PWD|SHLVL|_|(BASH|SHELL)OPTS|E?UID|PPID"
)
_SECRET_NAME = re.compile(
    r"SECRET|PASSW|PASSPHRASE|CREDENTIAL|WEBHOOK|(TOKEN|KEY|JWT|COOKIE)S?($|_)|(^|_)(AUTH|PASS|PAT)($|_)",
    re.IGNORECASE,
)
_URL_WITH_PASSWORD = re.compile(r"://[^/@\s]*:[^/@\s]*@")


def get_environment_path(run_directory: RunDirectory) -> Path:
    return run_directory.state / "submit_environment.sh"


def _is_saved(name: str, value: str) -> bool:
    is_secret = _SECRET_NAME.search(name) or _URL_WITH_PASSWORD.search(value)
    return (
        bool(_SHELL_IDENTIFIER.fullmatch(name)) and not is_secret and not _HOST_SPECIFIC_NAME.fullmatch(name)
    )


def save_environment(run_directory: RunDirectory) -> None:
    """Write this process's variables, except secrets and host-specific ones, to a file with mode 0600."""
    lines = [
        f"export {name}={shlex.quote(value)}\n"
        for name, value in os.environ.items()
        if _is_saved(name, value)
    ]
    with write_atomically(get_environment_path(run_directory)) as temporary_path:
        temporary_path.touch(0o600)
        temporary_path.write_bytes(os.fsencode("".join(lines)))


def load_environment(run_directory: RunDirectory) -> dict[str, str]:
    """Return the saved variables, and this process's values of those that are never saved."""
    try:
        tokens = shlex.split(os.fsdecode(get_environment_path(run_directory).read_bytes()))
    except FileNotFoundError:  # the chain was submitted by a release that saved none
        return dict(os.environ)
    saved = dict(assignment.split("=", 1) for assignment in tokens[1::2])
    return saved | {name: value for name, value in os.environ.items() if not _is_saved(name, value)}
