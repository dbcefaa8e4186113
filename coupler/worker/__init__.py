"""The worker process, which loads the atmosphere and steps it for its members."""
