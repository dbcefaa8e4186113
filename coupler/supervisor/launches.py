"""The launches of one supervisor, and detecting that another supervisor has superseded it."""

import shutil
import uuid

from coupler.config.settings import RunSettings
from coupler.rundir.directory import RunDirectory
from coupler.supervisor.processes import ProcessTag
from coupler.transport.launch import Launch
from seamline.errors import SeamlineError
from seamline.storage import read_json_or_empty, write_json


class SupersededError(SeamlineError):
    """This supervisor was suspended for so long that another took over. It must write nothing more."""


class LaunchSequence:
    """Creates a launch for each set of workers. `state/settings.json` names the run's current launch."""

    current: Launch

    def __init__(self, run_directory: RunDirectory, settings: RunSettings) -> None:
        self._run_directory, self._settings = run_directory, settings
        self._run_tag = ProcessTag.from_run_directory(run_directory)
        self._name_prefix, self._launch_count = uuid.uuid4().hex[:12], 0
        self._is_superseded = False
        self._create_launch()

    def start_next(self) -> None:
        """Replace the current launch, whose processes must have been terminated."""
        self.raise_if_superseded()
        self._create_launch()

    def _create_launch(self) -> None:
        run_directory, settings = self._run_directory, self._settings
        self._launch_count += 1
        launch = Launch(run_directory, f"{self._name_prefix}-{self._launch_count}", settings.workers)
        shutil.rmtree(run_directory.launches, ignore_errors=True)
        launch.create()
        content = {"launch": launch.name, "settings": settings.model_dump(mode="json")}
        write_json(run_directory.resolved_settings, content)
        self.current = launch

    @property
    def tag(self) -> ProcessTag:
        """The parent tag of the current launch's processes."""
        return self._run_tag.create_child(self.current.name)

    def is_superseded(self) -> bool:
        """Return whether another supervisor has started a launch. If so, kill this one's processes."""
        if not self._is_superseded and not self._read_name(self._name_prefix).startswith(self._name_prefix):
            self._is_superseded = True
            self.tag.kill_processes()
        return self._is_superseded

    def raise_if_superseded(self) -> None:
        if self.is_superseded():
            raise SupersededError(f"Another supervisor has taken over {self._run_directory.root}.")

    def confirm_ownership(self) -> None:
        """Like `raise_if_superseded`, but also raise if `state/settings.json` cannot be read."""
        if self._read_name("") != self.current.name:
            self.raise_if_superseded()
            raise SeamlineError(
                f"Cannot read the launch name from {self._run_directory.resolved_settings}, "
                "so the leg was not committed.",
                "Check the shared file system, and run again.",
            )

    def _read_name(self, default: str) -> str:
        return str(read_json_or_empty(self._run_directory.resolved_settings).get("launch", default))
