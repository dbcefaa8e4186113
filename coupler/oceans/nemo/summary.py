"""The description of NEMO's configuration in the plan that `check` prints."""

from pathlib import Path

from coupler.oceans.nemo.configuration import Configuration

_ICE_SHEET_SWITCHES = ("namberg.ln_icebergs", "namisf.ln_isf", "namsbc.ln_isf", "namsbc.nn_isf")


def describe_configuration(nemo: Configuration, previous: Path | None) -> list[str]:
    settings, value = nemo.settings, nemo.namelists.get
    files = list(nemo.find_restart_files(previous).values())
    ny, nx = nemo.grid.wet.shape
    lines = [
        f"Grid: {nx} x {ny} cells, {nemo.grid.wet.sum():,} of them wet, from {nemo.grid_file}.",
        f"Time step: {nemo.step.total_seconds():g} s; for the ice, {nemo.ice_step.total_seconds():g} s.",
        f"Ranks: {settings.ranks} for NEMO, 1 for the router, {nemo.xios_ranks} for XIOS.",
        f"Initial state: {files[0] if files else 'cold start'}.",
    ]
    if nemo.has_runoff_climatology:
        lines.append(f"Runoff: {nemo.runoff.directory / nemo.runoff.stem}.")
    if nemo.receives_runoff and any(map(value, _ICE_SHEET_SWITCHES)):
        lines.append(
            "NEMO's icebergs or ice shelves add water besides the routed calving, so the sea level will rise."
        )
    if value("namtra_dmp.ln_tradmp"):
        lines.append(
            "ln_tradmp damps temperature and salinity. Seamline's budget does not include that heat."
        )
    if not nemo.sublimates:
        lines.append(
            "This early 3.6 loses the snow that falls on open water, and its ice does not sublimate. "
            "Revision 7963 has neither fault."
        )
    if nemo.version.name == "4.0" and value("ice.namthd.ln_leadhfx"):
        lines.append(
            "With ln_leadhfx, NEMO 4.0.4 loses part of the shortwave flux in leads: see docs/nemo.md."
        )
    return lines
