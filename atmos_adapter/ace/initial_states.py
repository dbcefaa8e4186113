"""The model states in an initial condition file."""

from pathlib import Path

from atmos_adapter.ace.checkpoint import Checkpoint
from atmos_adapter.ace.model_file import Axes, ModelFile
from atmos_adapter.dates import find_stored_time
from seamline.errors import SetupError
from seamline.fields import Fields
from seamline.time import Date


class InitialStates:
    """Validates the first state on construction. A run that starts from a restart needs none at its start date."""

    def __init__(self, path: Path, checkpoint: Checkpoint, axes: Axes) -> None:
        self._path, self._checkpoint, self._axes = path, checkpoint, axes
        with self._open() as file:
            self._dates = file.read_dates()
        if not self._dates:
            raise SetupError(f"The initial condition {path} holds no state.", "Use another file.")
        self.read(self._dates[0])

    def has_time(self, date: Date) -> bool:
        return date in self._dates

    def find_time(self, text: str) -> Date:
        advice = "Start at one of these times, or set initial_time to one, with to_start: redate or spin_up."
        return find_stored_time(text, self._dates, self._path, advice)

    def read(self, date: Date) -> Fields:
        with self._open() as file:
            fields = file.read(self._dates.index(date))
        for name, values in fields.items():
            self._checkpoint.check_within_training_range(name, values, self._path)
        return fields

    def _open(self) -> ModelFile:
        return ModelFile(self._path, "initial condition", self._checkpoint.state_names, self._axes)
