"""The run directory: reading its settings, and its restarts, branches, logs and status."""
