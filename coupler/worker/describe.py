"""Load a run's atmosphere for `seamline check`, in the worker's Python environment.

    python -P -m coupler.worker.describe RUN_DIRECTORY DESCRIPTION_PATH [OVERRIDE ...]

On success it writes DESCRIPTION_PATH. On an expected error it writes `failure.json` in the same directory.
"""

import gc
import sys
from pathlib import Path


def main(run_directory: str, description_path: str, *overrides: str) -> int:
    """Return the exit code."""
    gc.set_threshold(100_000)  # before the imports, as in `coupler.cli.main`
    from coupler.rundir.directory import RunDirectory
    from coupler.transport.launch import ProcessStatusDirectory
    from coupler.worker.serve import describe
    from seamline.errors import SeamlineError
    from seamline.storage import diagnose_full_storage

    try:
        with diagnose_full_storage(None):
            describe(RunDirectory(Path(run_directory)), overrides, Path(description_path))
    except SeamlineError as error:
        ProcessStatusDirectory(Path(description_path).parent).record_failure(error)
        return error.exit_code
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
