"""The tables of exchanged fields. Range checks, output attributes and the reference derive from them.

All units are SI, and heat fluxes are positive downward. Units and signs change only in adapters, in the NEMO field
table and, for the two CMIP variables that are not SI, in output files.
"""

from dataclasses import dataclass
from typing import Any, Literal

from numpy.typing import NDArray

type Array = NDArray[Any]
type Fields = dict[str, Array]
"""Arrays by field name: (lat, lon) on the atmosphere's grid, and 1-D over the wet cells on the ocean's."""


@dataclass(frozen=True)
class Field:
    """One exchanged quantity. A value outside `valid` stops the run, if it can reach the other model."""

    name: str
    units: str
    positive: Literal["down", "up", "east", "north"] | None
    per_area_of: Literal["cell", "sea", "water", "ice"]  # sea = water + ice; cell = sea + land
    valid: tuple[float, float]
    meaning: str


type FieldTable = dict[str, Field]


def _index_by_name(*fields: Field) -> FieldTable:
    return {field.name: field for field in fields}


_HEAT, _WATER, _STRESS, _SPEED = "W m-2", "kg m-2 s-1", "N m-2", "m s-1"

ATMOSPHERE_STATE_FIELDS = _index_by_name(
    Field("eastward_wind", _SPEED, "east", "cell", (-100, 100), "near-surface wind"),
    Field("northward_wind", _SPEED, "north", "cell", (-100, 100), "near-surface wind"),
    Field("air_temperature", "K", None, "cell", (170, 345), "near-surface air temperature"),
    Field("specific_humidity", "kg kg-1", None, "cell", (0, 0.06), "near-surface specific humidity"),
    Field("pressure", "Pa", None, "cell", (40e3, 115e3), "surface pressure"),
)
"""Instantaneous values at the end of a window. Every atmosphere provides them."""

ATMOSPHERE_FLUX_FIELDS = _index_by_name(
    Field("shortwave_down", _HEAT, "down", "cell", (0, 1500), "surface downwelling shortwave"),
    Field("longwave_down", _HEAT, "down", "cell", (0, 750), "surface downwelling longwave"),
    Field("precipitation", _WATER, "down", "cell", (0, 0.05), "total precipitation"),
    Field("shortwave_net", _HEAT, "down", "cell", (0, 1500), "surface net shortwave"),
    Field("longwave_net", _HEAT, "down", "cell", (-600, 400), "surface net longwave"),
    Field("sensible_heat", _HEAT, "down", "cell", (-2500, 1500), "sensible heat flux"),
    Field("latent_heat", _HEAT, "down", "cell", (-3500, 1000), "latent heat flux"),
    Field("eastward_stress", _STRESS, "east", "cell", (-50, 50), "stress on the surface"),
    Field("northward_stress", _STRESS, "north", "cell", (-50, 50), "stress on the surface"),
    Field("snowfall", _WATER, "down", "cell", (0, 0.05), "solid precipitation"),
)
"""Means over a window. The coupler derives those that an atmosphere lacks, except `REQUIRED_AIR`."""

ATMOSPHERE_FIELDS = ATMOSPHERE_STATE_FIELDS | ATMOSPHERE_FLUX_FIELDS
REQUIRED_AIR = (*ATMOSPHERE_STATE_FIELDS, "shortwave_down", "longwave_down", "precipitation")

OCEAN_SURFACE_FIELDS = _index_by_name(
    Field("sea_temperature", "K", None, "water", (268, 318), "sea surface temperature"),
    Field("ice_fraction", "1", None, "sea", (0, 1), "sea ice concentration"),
    Field("ice_temperature", "K", None, "ice", (180, 274), "ice surface temperature"),
    Field("ice_albedo", "1", None, "ice", (0, 1), "ice albedo"),
    Field("ice_thickness", "m", None, "ice", (0, 100), "ice thickness"),
    Field("snow_thickness", "m", None, "ice", (0, 50), "snow depth on ice"),
    Field("eastward_current", _SPEED, "east", "water", (-10, 10), "surface current"),
    Field("northward_current", _SPEED, "north", "water", (-10, 10), "surface current"),
    Field("eastward_ice_velocity", _SPEED, "east", "ice", (-10, 10), "ice drift"),
    Field("northward_ice_velocity", _SPEED, "north", "ice", (-10, 10), "ice drift"),
)
"""The ocean state at an exchange. In ice-free cells the ice fields hold valid values with zero weight."""

LOWER_BOUNDARY_FIELDS = _index_by_name(
    Field("surface_temperature", "K", None, "sea", (180, 318), "mean temperature of ice and water"),
    OCEAN_SURFACE_FIELDS["sea_temperature"],
    OCEAN_SURFACE_FIELDS["ice_fraction"],
    Field("coupled", "1", None, "cell", (0, 1), "1 where the ocean model gives the surface, else 0"),
)
"""The atmosphere's lower boundary condition, valid in every cell. Where `coupled` is 0 (land, lakes
outside the ocean model, beyond a regional ocean) it holds the nearest ocean cell's values; an atmosphere
with its own surface data uses those instead."""

OCEAN_FLUX_FIELDS = _index_by_name(
    Field("eastward_stress_water", _STRESS, "east", "water", (-50, 50), "stress on open water"),
    Field("northward_stress_water", _STRESS, "north", "water", (-50, 50), "stress on open water"),
    Field("stress_modulus_water", _STRESS, None, "water", (0, 50), "mean stress magnitude on open water"),
    Field("eastward_stress_ice", _STRESS, "east", "ice", (-50, 50), "stress on ice"),
    Field("northward_stress_ice", _STRESS, "north", "ice", (-50, 50), "stress on ice"),
    Field("solar_water", _HEAT, "down", "water", (0, 3000), "net shortwave into open water"),
    Field("nonsolar_water", _HEAT, "down", "water", (-6000, 3000), "longwave, sensible and latent heat"),
    Field("solar_ice", _HEAT, "down", "ice", (0, 3000), "net shortwave into ice"),
    Field("nonsolar_ice", _HEAT, "down", "ice", (-6000, 6000), "longwave, sensible and latent heat"),
    Field("nonsolar_ice_slope", "W m-2 K-1", "down", "ice", (-500, 0), "d(nonsolar_ice)/d(ice_temperature)"),
    Field("rain", _WATER, "down", "sea", (0, 0.05), "liquid precipitation"),
    Field("snow", _WATER, "down", "sea", (0, 0.05), "frozen precipitation"),
    Field("evaporation", _WATER, "up", "sea", (-1e-3, 3e-3), "evaporation, sublimation included"),
    Field("sublimation", _WATER, "up", "ice", (-1e-3, 3e-3), "sublimation"),
)
"""The fluxes sent to the ocean. Each applies from its exchange until the next."""

RUNOFF_FIELDS = _index_by_name(
    Field("runoff", _WATER, "down", "sea", (0, 1), "liquid runoff from land"),
    Field("calving", _WATER, "down", "sea", (0, 0.01), "frozen runoff from ice sheets"),
)
"""Sent with `OCEAN_FLUX_FIELDS` only if runoff is routed. The ocean supplies the heat that melts `calving`, as it
does for `snow`: no heat flux includes it."""

DIAGNOSTIC_FLUX_FIELDS = _index_by_name(
    Field("net_heat", _HEAT, "down", "sea", (-6000, 6000), "net surface heat flux"),
    Field("net_shortwave", _HEAT, "down", "sea", (0, 3000), "net shortwave"),
    Field("net_longwave", _HEAT, "down", "sea", (-6000, 6000), "net longwave"),
    Field("net_sensible", _HEAT, "down", "sea", (-6000, 6000), "sensible heat flux"),
    Field("net_latent", _HEAT, "down", "sea", (-6000, 6000), "latent heat flux"),
    Field("sensible_ice", _HEAT, "down", "ice", (-6000, 6000), "sensible heat over ice"),
)
"""The components of the heat flux sent to the ocean, for output only."""
