"""The interface that an atmosphere adapter implements."""

from pathlib import Path
from typing import Any, ClassVar, Protocol

from pydantic import BaseModel

from seamline.description import Description
from seamline.fields import Fields
from seamline.time import Date, Window


class Atmosphere[State](Protocol):
    """An atmosphere model with the units and sign conventions of `seamline.fields`.

    One instance serves every ensemble member. Everything that is specific to a member is in `State`.
    """

    Settings: ClassVar[type[BaseModel]]
    """The adapter's keys in the `atmosphere` section of `run.yaml`."""

    description: Description

    def __init__(self, settings: Any, period: Window) -> None:
        """Load the model, or raise `SetupError` if its inputs do not cover `period`, the whole run."""

    def start(self, date: Date, member: int) -> State:
        """Return the initial state of `member`, a zero-based index, at `date`."""

    def advance(self, state: State, surface: Fields, window: Window) -> tuple[State, Fields]:
        """Integrate over one coupling period.

        Args:
            state: The state at `window.start`. A restored state may have been saved on the same day and hour
                of another year.
            surface: `LOWER_BOUNDARY_FIELDS`, each of shape (lat, lon).
            window: The coupling period.

        Returns:
            The next state, and the fields in `description.provides` and `description.extra`, each of shape
            (lat, lon). State variables are valid at `window.end`; fluxes are means over `window`.
        """

    def save(self, state: State, directory: Path, /) -> None:
        """Write all state needed for a bit-identical restart, including random state, to the existing `directory`."""

    def restore(self, directory: Path, /) -> State:
        """Read the state that `save` wrote to `directory`."""
