"""Collect independent `SetupError`s, so that one check reports all of them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from seamline.errors import SetupError

MAX_LISTED_ERRORS = 30


class MultipleSetupError(SetupError):
    """Lists the messages of several errors."""

    def __init__(self, errors: Sequence[SetupError]) -> None:
        lines = [f"  {number}. {error}" for number, error in enumerate(errors[:MAX_LISTED_ERRORS], 1)]
        if omitted := errors[MAX_LISTED_ERRORS:]:
            lines.append(f"  And {len(omitted):,} more.")
        evidence = [line for error in errors for line in error.evidence]
        super().__init__("\n".join([f"The set-up has {len(errors)} problems:", *lines]), evidence=evidence)
        self.errors = errors


class ErrorCollector:
    """Collects `SetupError`s, each message once."""

    def __init__(self) -> None:
        self._errors: dict[str, SetupError] = {}

    def add(self, cause: str, cure: str) -> None:
        self._record(SetupError(cause, cure))

    @contextmanager
    def collect_errors(self) -> Iterator[None]:
        """Record a `SetupError` that ends the block, and continue after it."""
        try:
            yield
        except SetupError as error:
            self._record(error)

    def _record(self, error: SetupError) -> None:
        for item in error.errors if isinstance(error, MultipleSetupError) else [error]:
            self._errors.setdefault(str(item), item)

    def raise_if_any(self) -> None:
        errors = list(self._errors.values())
        if errors:
            raise MultipleSetupError(errors) if len(errors) > 1 else errors[0]
