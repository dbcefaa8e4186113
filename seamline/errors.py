"""Expected failures. The CLI prints their message only, and a traceback for any other exception."""

from collections.abc import Sequence


class SeamlineError(Exception):
    """A failure with a known cause.

    Args:
        cause: What went wrong, with the parameter and its value.
        cure: The action that resolves it.
        evidence: Log lines to print below the message.
    """

    exit_code = 1
    retryable = False

    def __init__(self, cause: str, cure: str = "", evidence: Sequence[str] = ()) -> None:
        super().__init__(cause, cure)
        self.cause = cause
        self.cure = cure
        self.evidence = list(evidence)

    def __str__(self) -> str:
        return f"{self.cause} {self.cure}".strip()


class SetupError(SeamlineError):
    """Invalid input, detected before the run advances."""

    exit_code = 2


class RunError(SeamlineError):
    """A failure after the run has started. A retry may succeed."""

    retryable = True


class BlowUpError(RunError):
    """A model became numerically unstable. Runs are deterministic, so the leg is not retried."""

    retryable = False
