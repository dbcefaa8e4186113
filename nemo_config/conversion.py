"""Convert between NEMO's OASIS fields and Seamline's, on wet cells. Non-finite values are preserved."""

import numpy as np

from fluxes.jit import compile_kernel
from nemo_config.fields import Version
from seamline.fields import RUNOFF_FIELDS, Array, Fields

MIN_ICE_FRACTION = 0.01  # below this, the ice temperature is clamped
ICE_FREE_FRACTION = 1e-4
MIN_TRACE_ICE_TEMPERATURE = np.float32(200)  # K
ICE_MELTING_TEMPERATURE = np.float32(273.15)  # K
NEW_ICE_ALBEDO = np.float32(0.3)  # approximately SI3's value for newly formed ice of 10 cm


def convert_surface_from_nemo(received: Fields, version: Version) -> Fields:
    """Return `OCEAN_SURFACE_FIELDS`. `received` holds float32 arrays by OASIS name, and is modified in place."""
    surface = {field.field: received[field.name] for field in version.surface}
    ice = surface["ice_fraction"]
    for field in version.surface:
        if field.weight:
            _remove_weight(surface[field.field], ice if field.weight == "ice" else 1 - ice)
    _fill_ice_free_cells(ice, surface["sea_temperature"], surface["ice_temperature"], surface["ice_albedo"])
    return surface


@compile_kernel
def _remove_weight(values: Array, fraction: Array) -> None:
    for i in range(len(values)):
        values[i] /= fraction[i] if fraction[i] > 0 else np.float32(1)


@compile_kernel
def _fill_ice_free_cells(ice: Array, sea: Array, temperature: Array, albedo: Array) -> None:
    for i in range(len(ice)):
        # Ice that forms before the next exchange receives the fluxes computed now, so use new-ice properties.
        absent, top, new = (
            ice[i] == 0,
            temperature[i],
            ICE_MELTING_TEMPERATURE if sea[i] > ICE_MELTING_TEMPERATURE else sea[i],
        )
        albedo[i] = NEW_ICE_ALBEDO if absent & (abs(albedo[i]) < np.inf) else albedo[i]
        top = new if absent & (abs(top) < np.inf) else top
        # Trace ice can be unphysically cold. Clamping keeps it in range, with a strong restoring flux.
        temperature[i] = (
            MIN_TRACE_ICE_TEMPERATURE
            if (ice[i] < MIN_ICE_FRACTION) & (top > 0) & (top < MIN_TRACE_ICE_TEMPERATURE)
            else top
        )


def convert_fluxes_to_nemo(
    fluxes: Fields, surface: Fields, version: Version, ice_steps: int, sublimates: bool = True
) -> Fields:
    """Return the fields to send, by OASIS name.

    Args:
        fluxes: `OCEAN_FLUX_FIELDS`, and `RUNOFF_FIELDS` if the atmosphere has any to route.
        surface: The surface state for which `fluxes` were computed.
        version: Selects the field table.
        ice_steps: The number of ice time steps per coupling period.
        sublimates: If False, send zero sublimation, so that all evaporation is taken from the water.
    """
    # Each ice step restarts from the received flux and updates the surface temperature. Scaling the
    # derivative by `ice_steps` makes the updates sum to one implicit step instead of overshooting.
    fluxes = fluxes | {"nonsolar_ice_slope": ice_steps * fluxes["nonsolar_ice_slope"]}
    if not sublimates:
        fluxes["sublimation"] = 0 * fluxes["sublimation"]
    if version.receives_runoff and "runoff" not in fluxes:  # a regional ocean, and no evaporation over land
        fluxes |= dict.fromkeys(RUNOFF_FIELDS, np.zeros_like(fluxes["rain"]))
    sent = {}
    for field in version.fluxes:
        sent[field.name] = fluxes[field.field]
        if field.mixed_with:
            ice = surface["ice_fraction"].astype(np.float64)
            sent[field.name] = (1 - ice) * fluxes[field.field] + ice * fluxes[field.mixed_with]
    return sent


def mask_initial_ice_fluxes(fluxes: Fields, surface: Fields) -> Fields:
    """Zero the non-solar ice flux and its derivative in ice-free cells, for a run's first exchange.

    SI3's cold start leaves the surface temperature of ice-free cells at 0 K for one step. NEMO would linearize the
    flux about that value, and ice advected into such a cell would drop to 173 K. For a zero derivative, NEMO uses
    its default.
    """
    present = surface["ice_fraction"] > ICE_FREE_FRACTION
    return fluxes | {name: fluxes[name] * present for name in ("nonsolar_ice", "nonsolar_ice_slope")}
