"""The two files that OASIS reads: the namcouple and the coupling restart."""

from pathlib import Path

import netCDF4

from nemo_config.fields import NemoField
from seamline.fields import Fields

NEMO, ROUTER, XIOS = "oceanx", "router", "xios.x"  # component names: at most 6 characters in old versions
RESTART_FILE = "oasis.nc"  # at most 8 characters
UNNAMED_XIOS_CLIENT = "not used"  # what NEMO passed to xios_initialize under OASIS until July 2024


def format_namcouple(
    fields: list[NemoField], shape: tuple[int, int], run_seconds: int, period: int, lag: int, *, xios: bool
) -> str:
    """Format a namcouple without remapping, in the syntax that every OASIS3-MCT version accepts.

    Args:
        fields: The coupling fields.
        shape: The (y, x) shape of NEMO's grid.
        run_seconds: The length of the leg.
        period: The coupling period in seconds.
        lag: NEMO's time step in seconds, because it timestamps a sent field with the start of its step.
        xios: Whether XIOS is a third component.
    """
    programs = f"3 {NEMO} {ROUTER} {XIOS}" if xios else f"2 {NEMO} {ROUTER}"
    header = {"NFIELDS": len(fields), "NBMODEL": programs, "RUNTIME": run_seconds, "NLOGPRT": 0}
    lines = [f" ${keyword}\n {value}\n $END" for keyword, value in header.items()]
    lines.append(" $STRINGS")
    ny, nx = shape
    for field in fields:
        source, target = (field.name, field.router_name)[:: 1 if field.is_sent_by_nemo else -1]
        lines += [
            f"{source} {target} 1 {period} 1 {RESTART_FILE} EXPORTED",
            f"{nx} {ny} {nx} {ny} torc torc LAG=+{lag if field.is_sent_by_nemo else 0}",
            "P 0 P 0",
            "LOCTRANS",  # old versions require a transformation in every entry
            "INSTANT",
        ]
    return "\n".join([*lines, " $END", ""])


def write_restart(path: Path, surface: Fields) -> None:
    """Write the (y, x) fields, by OASIS name, that OASIS delivers at a leg's first exchange."""
    temporary_path = path.with_suffix(".part")
    with netCDF4.Dataset(temporary_path, "w", format="NETCDF3_64BIT_OFFSET") as file:
        for dimension, size in zip(("y", "x"), next(iter(surface.values())).shape, strict=True):
            file.createDimension(dimension, size)
        for name, values in surface.items():
            file.createVariable(name, "f8", ("y", "x"))[:] = values
    temporary_path.replace(path)
