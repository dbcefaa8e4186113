"""Execute a run as a chain of Slurm or PBS jobs."""
