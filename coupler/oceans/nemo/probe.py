"""Print the MPI libraries that `pyoasis` loads, without initializing MPI. Runs in the router's interpreter."""

import json
import os
import sys
from pathlib import Path

import psutil

from coupler.oceans.nemo.oasis_component import import_pyoasis
from seamline.errors import SetupError


def is_mpi(library: Path) -> bool:
    return library.name.startswith("libmpi")


if __name__ == "__main__":
    os.environ["MPI4PY_RC_INITIALIZE"] = "false"
    try:
        import_pyoasis()
    except SetupError as error:
        print(json.dumps({"cause": error.cause, "cure": error.cure}))
        sys.exit()
    loaded = [Path(region.path) for region in psutil.Process().memory_maps()]
    print(json.dumps({"mpi": [str(path.resolve()) for path in loaded if is_mpi(path)]}))
