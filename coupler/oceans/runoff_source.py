"""Resolves `ocean.rivers` for a pair of ocean and atmosphere."""

from coupler.oceans.interface import OceanDriver
from seamline.description import Description
from seamline.errors import SetupError


def is_runoff_routed(ocean: OceanDriver, atmosphere: Description) -> bool:
    """Return whether the router sends runoff, or raise `SetupError` if it must and cannot."""
    rivers = ocean.settings.rivers
    if rivers not in ("auto", "routed") or (rivers == "auto" and ocean.has_runoff_climatology):
        return False
    if "latent_heat" in atmosphere.provides:
        return True
    cause = f"{atmosphere.name} provides no latent_heat, which gives the evaporation over land."
    if rivers == "routed":
        raise SetupError(f"ocean.rivers=routed, but {cause}", "Provide that field, or change ocean.rivers.")
    if ocean.requires_runoff:
        raise SetupError(
            f"This global ocean would have no rivers: it has no runoff climatology, and {cause}",
            "Provide either of them, or set ocean.rivers to none.",
        )
    return False


def describe_runoff_source(ocean: OceanDriver, atmosphere: Description) -> str:
    """Return a sentence for the plan that `seamline check` prints."""
    if not is_runoff_routed(ocean, atmosphere):
        return "From the ocean's climatology." if ocean.has_runoff_climatology else "NONE."
    extent = (
        "all drainage basins"
        if ocean.grid.is_global
        else "the drainage basins that reach this regional ocean"
    )
    return f"Routed: precipitation minus evaporation over {extent}, with calving from ice sheets."
