"""The schema of `run.yaml`."""
