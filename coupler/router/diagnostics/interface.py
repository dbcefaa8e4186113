"""The protocol of diagnostics, which read the exchanged fields and never modify them."""

from typing import Protocol

from coupler.transforms import Exchange


class Diagnostic(Protocol):
    def record_exchange(self, exchange: Exchange) -> None: ...

    def close(self) -> None:
        """Flush the output and write the restart state, at the end of a leg."""
