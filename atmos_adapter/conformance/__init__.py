"""The conformance suite, run by `seamline adapters test` or, through `assert_conforms`, by an adapter's tests."""

from atmos_adapter.conformance.suite import Report, assert_conforms, check_conformance

__all__ = ["Report", "assert_conforms", "check_conformance"]
