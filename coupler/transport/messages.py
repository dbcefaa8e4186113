"""The typed values that the supervisor, the routers and the workers exchange."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Self

from seamline.errors import SeamlineError
from seamline.fields import Fields


def serialize_error(error: SeamlineError) -> dict[str, Any]:
    """Return `error` as JSON values, with the names of its class and base classes."""
    class_names = [_get_qualified_name(base) for base in type(error).__mro__]
    return {"classes": class_names, "cause": error.cause, "cure": error.cure, "evidence": error.evidence}


def deserialize_error(record: dict[str, Any]) -> SeamlineError:
    """Rebuild an error from the result of `serialize_error`.

    Nothing is imported. If this process has not loaded the class, or the class has a constructor of its
    own, the error gets the nearest base class that can be constructed.
    """
    classes = {
        _get_qualified_name(error_class): error_class
        for error_class in _iter_subclasses(SeamlineError)
        if error_class.__init__ is SeamlineError.__init__
    }
    error_class = next(classes[name] for name in record["classes"] if name in classes)
    return error_class(record["cause"], record["cure"], record["evidence"])


def _get_qualified_name(error_class: type) -> str:
    return f"{error_class.__module__}.{error_class.__qualname__}"


def _iter_subclasses(base: type[SeamlineError]) -> Iterator[type[SeamlineError]]:
    yield base
    for subclass in base.__subclasses__():
        yield from _iter_subclasses(subclass)


@dataclass(frozen=True)
class Message:
    """Fields on the atmosphere grid for one window of one member."""

    attempt: int  # incremented for each leg attempt of the member within a launch
    member: int
    window: str  # the window's start, from `format_date`
    fields: Fields

    @property
    def file_name(self) -> str:
        return f"{self.member}.{self.attempt}.{self.window}.safetensors"

    def to_header(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "fields"}

    @classmethod
    def from_header(cls, fields: Fields, header: dict[str, Any]) -> Self:
        return cls(fields=fields, **header)


@dataclass(frozen=True)
class StepRequest(Message):
    """Asks a worker to step one window, with `fields` as the lower boundary.

    Directories are relative to the run directory, which the GPU node may mount at another path.
    """

    cold_start: bool = False  # initialise the state before the step
    seed: int = 0  # `MemberSpec.seed`, for a cold start
    restore_directory: str | None = None  # read the state from here before the step
    save_directory: str | None = None  # write the state here after the step
    perturbation_seed: int | None = None  # perturb the restored state
    forecast_start: str | None = None  # use no later observation; from `format_date`


@dataclass(frozen=True)
class StepReply(Message):
    """The atmosphere's output for a window or, with empty `fields`, the error that prevented the step."""

    error: SeamlineError | None = None

    def to_header(self) -> dict[str, Any]:
        return super().to_header() | {"error": self.error and serialize_error(self.error)}

    @classmethod
    def from_header(cls, fields: Fields, header: dict[str, Any]) -> Self:
        error = header["error"] and deserialize_error(header["error"])
        return super().from_header(fields, header | {"error": error})


@dataclass(frozen=True)
class RouterProgress:
    """The content of a router's heartbeat. The defaults describe a router that is still starting."""

    date: str | None = None  # the end of the last exchange interval, from `format_date`
    waiting_for: str | None = None  # "atmosphere" or "ocean" while blocked
    seconds: dict[str, float] = field(default_factory=dict)  # `WaitTimer.seconds` of this leg


@dataclass(frozen=True)
class LegSummary:
    """Diagnostics since the start of the run. `vars(summary)` is the `summary` of a restart manifest."""

    budget: dict[str, float] = field(default_factory=dict)  # time mean of each budget term
    alarms: list[dict[str, str]] = field(default_factory=list)  # each has `name`, `date` and `message`
    climate: dict[str, float | None] = field(default_factory=dict)  # global means at the last exchange
    climate_history: list[dict[str, Any]] = field(default_factory=list)  # daily or monthly, oldest first
