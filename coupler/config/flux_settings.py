"""The `fluxes` section of `run.yaml`."""

from typing import Any, Literal, get_args

from pydantic import Field, field_validator

from fluxes.constants import COASTAL_ICE_LIMIT, SNOW_TEMPERATURE
from fluxes.schemes import Scheme
from seamline.settings import Section

Source = Literal["auto", "atmosphere", "bulk"]
"""`auto` takes each flux from the atmosphere if it provides it, and otherwise from bulk formulae."""

Group = Literal[
    "stress_water", "stress_ice", "heat_water", "heat_ice", "evaporation", "sublimation", "precipitation"
]


class WaterSources(Section):
    """The source of the fluxes over open water: auto, atmosphere or bulk."""

    stress: Source = "auto"
    """Wind stress."""
    turbulent_heat: Source = "auto"
    """Sensible and latent heat. Evaporation follows the latent heat."""
    radiation: Source = "auto"
    """Net shortwave and longwave radiation."""


class IceSources(Section):
    """The source of the fluxes over ice: auto, atmosphere or bulk."""

    stress: Source = "bulk"
    """Wind stress."""
    turbulent_heat: Source = "bulk"
    """Sensible and latent heat. Sublimation follows the latent heat."""
    radiation: Source = "bulk"
    """Net shortwave and longwave radiation."""


class FluxSettings(Section):
    """The source of each surface flux."""

    scheme: Scheme = "kernel"
    """Bulk formulae over open water: the fast ECMWF kernel, or a method of AirSeaFluxCode."""
    skin: bool = True
    """Whether those formulae include the cool-skin and warm-layer corrections."""
    water: WaterSources = WaterSources()
    """Sources over open water."""
    ice: IceSources = IceSources()
    """Sources over ice."""
    leads: Literal["bulk", "atmosphere"] = "bulk"
    """Fluxes in leads are blended toward `bulk` formulae, or are the `atmosphere`'s cell means as in the paper."""
    relative_wind: bool = True
    """Whether bulk formulae use the wind relative to the surface current and the ice velocity."""
    snow: Literal["auto", "atmosphere", "rule"] = "auto"
    """The `atmosphere`'s snowfall, or the snow `rule`. `auto` uses the former if it is provided."""
    snow_temperature: float = Field(SNOW_TEMPERATURE, ge=200, le=320)
    """The snow rule: precipitation is snow at or below this air temperature, in K."""
    coastal_ice_limit: float = Field(COASTAL_ICE_LIMIT, ge=0, le=1)
    """The coastal rule acts only on coastal cells with a larger ice fraction. 1 turns the rule off."""
    coastal_ice_thickness: float = Field(2.5, ge=0, le=100)
    """Ice volume per area, in m, from which the coastal rule masks cooling. 0 masks all heat, as in the paper."""
    conserve: bool = True
    """Whether the heat and water of the coupler's own adjustments are returned over ice-free water."""
    switched_off: tuple[Group, ...] = ()
    """Groups of fluxes that are sent as zero."""

    @field_validator("scheme", mode="before")
    @classmethod
    def _normalize_case(cls, name: Any) -> Any:
        return {scheme.lower(): scheme for scheme in get_args(Scheme)}.get(str(name).lower(), name)

    @field_validator("switched_off", mode="before")
    @classmethod
    def _wrap_single_group(cls, groups: Any) -> Any:
        return (groups,) if isinstance(groups, str) else groups
