"""Readers of a run's output, found through entry points."""
