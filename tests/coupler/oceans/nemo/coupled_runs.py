"""`seamline run` with a NEMO ocean, through the CLI."""

from tests.helpers.cli import make_run, run_cli

START = "2001-03-21"


def run_with(directory, ocean, expect=0, **keys):
    """Run with output at every window, and return stdout and stderr."""
    make_run(directory, start=START, ocean=ocean, output={"frequencies": ["window"]}, **keys)
    return run_cli("run", directory, expect=expect, timeout=3600)


def read_last_restarts(directory):
    return max(directory.glob("restart/*/*/ocean"))
