"""The process that launches, monitors and commits the legs of a run."""
