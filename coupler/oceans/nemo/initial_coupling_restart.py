"""Obtain NEMO's initial surface state. Run as a program, this is the OASIS client for a one-step NEMO run.

NEMO receives fluxes before it sends anything, so OASIS reads the first surface state from a restart file. No input
file holds that state: NEMO derives its initial ice from the namelist, and its restarts contain no albedo.
"""

import sys
from pathlib import Path

import numpy as np

from coupler.oceans.nemo.exchange_config import ExchangeConfig
from coupler.oceans.nemo.oasis_component import OasisComponent
from nemo_config.oasis import write_restart
from seamline.errors import SetupError

DIRECTORY_NAME = "first_surface"  # inside the leg's work directory
STEP_SECONDS = 10
_STIFF_SLOPE = -1e6  # W m-2 K-1: keeps the ice surface temperature constant


def write_initial_oasis_restart(target: Path) -> None:
    """Send zero fluxes, and write the received surface state to the OASIS restart file `target`."""
    config = ExchangeConfig.read(Path.cwd())
    version = config.nemo_version
    component = OasisComponent(version, config.shape)
    for field in version.fluxes:
        value = _STIFF_SLOPE if field.field == "nonsolar_ice_slope" else 0.0
        component.put(field.name, 0, np.full(config.shape, value))
    write_restart(target, {field.name: component.get(field.name, 0).copy() for field in version.surface})
    component.close()


if __name__ == "__main__":
    try:
        write_initial_oasis_restart(Path(sys.argv[1]))
    except SetupError as error:  # raised before MPI starts, so the launcher terminates NEMO
        sys.exit(str(error))
