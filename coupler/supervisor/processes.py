"""Starting child processes, and terminating them with all their descendants."""

import os
import shlex
import signal
import subprocess
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import psutil

from coupler.oceans.interface import Command
from coupler.rundir.directory import RunDirectory
from seamline.errors import SetupError
from seamline.storage import read_last_lines

_PATH_VARIABLE = "SEAMLINE_PROCESS"
_RUN_DIRECTORY_VARIABLE = "SEAMLINE_RUN_DIRECTORY_ID"
_TERMINATION_TIMEOUT = 3.0  # s, for an MPI launcher to terminate its ranks on other nodes


@dataclass(frozen=True)
class ProcessTag:
    """Environment variables that identify a process tree, including processes that left their process group."""

    # The device and inode. A copy of a run directory has the original's launch names, but not these.
    run_directory_id: str
    path: str = ""  # such as "<launch>/m00/"

    @classmethod
    def from_run_directory(cls, run_directory: RunDirectory) -> Self:
        stat = run_directory.root.stat()
        return cls(f"{stat.st_dev}:{stat.st_ino}")

    def create_child(self, name: str) -> Self:
        return replace(self, path=f"{self.path}{name}/")

    def kill_processes(self) -> None:
        """Kill this node's processes that carry this tag or a child of it."""
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                environment = process.environ()
                if (
                    process.pid != os.getpid()
                    and environment.get(_RUN_DIRECTORY_VARIABLE) == self.run_directory_id
                    and environment.get(_PATH_VARIABLE, "").startswith(self.path)
                ):
                    process.kill()


class Process:
    """A child process whose standard output and standard error are appended to `log_path`."""

    def __init__(
        self,
        command: Command,
        working_directory: Path,
        log_path: Path,
        tag: ProcessTag,
        stdin: int = subprocess.DEVNULL,
    ) -> None:
        self.log_path, self._tag = log_path, tag
        tag_variables = {_RUN_DIRECTORY_VARIABLE: tag.run_directory_id, _PATH_VARIABLE: tag.path}
        with log_path.open("ab") as log_file:
            self._log_offset = log_file.tell()
            try:
                self._child = subprocess.Popen(
                    command.arguments,
                    cwd=working_directory,
                    env=os.environ | command.environment | tag_variables,
                    stdin=stdin,
                    stdout=log_file,
                    stderr=subprocess.STDOUT,
                    start_new_session=True,  # only the supervisor receives Ctrl-C
                )
            except (FileNotFoundError, PermissionError) as error:
                raise SetupError(
                    f"Cannot start {shlex.join(command.arguments)}: {error}.",
                    "Check its path and the loaded environment modules.",
                ) from None

    def wait(self, timeout: float) -> int | None:
        """Return the exit code, or None if the process is still running after `timeout` seconds."""
        return self._wait_for_exit(timeout)

    def _wait_for_exit(self, timeout: float) -> int | None:
        with suppress(subprocess.TimeoutExpired):
            return self._child.wait(timeout)
        return None

    def describe_exit(self) -> str:
        code = self._child.returncode
        return f"was killed ({signal.strsignal(-code)})" if code < 0 else f"exited with code {code}"

    def read_log_tail(self) -> list[str]:
        return read_last_lines(self.log_path, self._log_offset)

    def terminate(self) -> None:
        """Send SIGTERM and wait, then kill the process and any remaining descendants."""
        self._child.terminate()
        self._child.send_signal(signal.SIGCONT)
        if self._wait_for_exit(_TERMINATION_TIMEOUT) is None:
            self._child.kill()
            self._wait_for_exit(_TERMINATION_TIMEOUT)
        self._tag.kill_processes()
