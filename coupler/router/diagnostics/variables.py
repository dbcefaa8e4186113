"""The output variables, under CMIP's names, units and signs where CMIP has them."""

from dataclasses import dataclass, replace

from fluxes.constants import ZERO_CELSIUS
from seamline.description import Description
from seamline.fields import (
    ATMOSPHERE_FIELDS,
    ATMOSPHERE_STATE_FIELDS,
    DIAGNOSTIC_FLUX_FIELDS,
    OCEAN_FLUX_FIELDS,
    OCEAN_SURFACE_FIELDS,
    Array,
    Fields,
)

_FIELDS = ATMOSPHERE_FIELDS | OCEAN_SURFACE_FIELDS | OCEAN_FLUX_FIELDS | DIAGNOSTIC_FLUX_FIELDS
_CELL_METHODS = {
    "cell": "area: time: mean",
    "sea": "area: mean where sea time: mean",
    "water": "area: mean where ice_free_sea time: mean",
    "ice": "area: mean where sea_ice time: mean",
}


@dataclass(frozen=True)
class Variable:
    """An output variable: a linear combination of fields, with the coefficients `terms`, plus `offset`."""

    name: str
    terms: dict[str, float]
    standard_name: str = ""
    long_name: str = ""  # by default, the first field's meaning
    units: str = ""  # by default, the first field's
    offset: float = 0.0
    height_coordinate: str = ""  # a key of `get_height_coordinates`
    per_area_of: str = "cell"  # used if the first field is not in `seamline.fields`

    @property
    def is_ice_weighted(self) -> bool:
        """Whether the time mean is weighted by ice fraction: true for the ice state, false for fluxes."""
        return all(
            name in OCEAN_SURFACE_FIELDS and OCEAN_SURFACE_FIELDS[name].per_area_of == "ice"
            for name in self.terms
        )

    def compute_values(self, means: Fields) -> Array:
        return sum(factor * means[name] for name, factor in self.terms.items()) + self.offset  # type: ignore[return-value]

    def get_attributes(self) -> dict[str, str]:
        field = _FIELDS.get(next(iter(self.terms)))
        if field is None:  # defined by the atmosphere or by a transform
            return {
                "long_name": self.long_name,
                "units": self.units,
                "cell_methods": _CELL_METHODS[self.per_area_of],
            }
        attributes = {
            "standard_name": self.standard_name,
            "long_name": self.long_name or field.meaning,
            "units": self.units or field.units,
            "cell_methods": "area: time: mean where sea_ice"
            if self.is_ice_weighted
            else _CELL_METHODS[field.per_area_of],
            "coordinates": self.height_coordinate,
        }
        if field.name in ATMOSPHERE_STATE_FIELDS:
            attributes["comment"] = "sampled at the end of each window"
        elif field.name in OCEAN_SURFACE_FIELDS:
            attributes["comment"] = "sampled at each exchange, the start of its interval"
        elif field.positive in ("down", "up"):
            is_negated = self.terms[field.name] < 0
            attributes["positive"] = "up" if (field.positive == "up") != is_negated else "down"
        return {key: value for key, value in attributes.items() if value}


def _define_variable(name: str, field: str, standard_name: str = "", long_name: str = "") -> Variable:
    return Variable(name, {field: 1}, standard_name, long_name)


ATMOSPHERE = (
    _define_variable("tas", "air_temperature", "air_temperature"),
    _define_variable("huss", "specific_humidity", "specific_humidity"),
    _define_variable("uas", "eastward_wind", "eastward_wind", "eastward near-surface wind"),
    _define_variable("vas", "northward_wind", "northward_wind", "northward near-surface wind"),
    _define_variable("ps", "pressure", "surface_air_pressure"),
    _define_variable("pr", "precipitation", "precipitation_flux"),
    _define_variable("prsn", "snowfall", "snowfall_flux"),
    _define_variable("rsds", "shortwave_down", "surface_downwelling_shortwave_flux_in_air"),
    _define_variable("rlds", "longwave_down", "surface_downwelling_longwave_flux_in_air"),
    Variable(
        "rsus",
        {"shortwave_net": -1, "shortwave_down": 1},
        "surface_upwelling_shortwave_flux_in_air",
        "upward shortwave radiation",
    ),
    Variable(
        "rlus",
        {"longwave_net": -1, "longwave_down": 1},
        "surface_upwelling_longwave_flux_in_air",
        "upward longwave radiation",
    ),
    Variable("hfss", {"sensible_heat": -1}, "surface_upward_sensible_heat_flux"),
    Variable("hfls", {"latent_heat": -1}, "surface_upward_latent_heat_flux"),
    _define_variable(
        "tauu", "eastward_stress", "surface_downward_eastward_stress", "eastward stress on the surface"
    ),
    _define_variable(
        "tauv", "northward_stress", "surface_downward_northward_stress", "northward stress on the surface"
    ),
)
"""On the atmosphere grid. A variable is written if the atmosphere provides its fields."""

_HEIGHT_COORDINATES = {"tas": "air_height", "huss": "air_height", "uas": "wind_height", "vas": "wind_height"}


def get_height_coordinates(description: Description) -> dict[str, float]:
    """Return the scalar coordinates of the atmosphere's files, in m above the surface."""
    return {"air_height": description.air_height, "wind_height": description.wind_height}


def build_atmosphere_variables(description: Description) -> tuple[Variable, ...]:
    """Return the variables of `ATMOSPHERE` that `description` provides, with their height coordinates."""
    return tuple(
        replace(variable, height_coordinate=_HEIGHT_COORDINATES.get(variable.name, ""))
        for variable in ATMOSPHERE
        if variable.terms.keys() <= set(description.provides)
    )


OCEAN = (
    Variable("tos", {"sea_temperature": 1}, "sea_surface_temperature", units="degC", offset=-ZERO_CELSIUS),
    Variable("siconc", {"ice_fraction": 100}, "sea_ice_area_fraction", units="%"),
    _define_variable("sitemptop", "ice_temperature", "sea_ice_surface_temperature"),
    _define_variable("sialb", "ice_albedo", "sea_ice_albedo"),
    _define_variable("sithick", "ice_thickness", "sea_ice_thickness"),
    _define_variable("sisnthick", "snow_thickness", "surface_snow_thickness"),
    _define_variable(
        "uos", "eastward_current", "surface_eastward_sea_water_velocity", "eastward surface current"
    ),
    _define_variable(
        "vos", "northward_current", "surface_northward_sea_water_velocity", "northward surface current"
    ),
    _define_variable("siue", "eastward_ice_velocity", "eastward_sea_ice_velocity", "eastward ice drift"),
    _define_variable("sivn", "northward_ice_velocity", "northward_sea_ice_velocity", "northward ice drift"),
    _define_variable("hfds", "net_heat"),
    _define_variable(
        "rsntds", "net_shortwave", "surface_net_downward_shortwave_flux", "net shortwave into ice and water"
    ),
    _define_variable(
        "rlntds", "net_longwave", "surface_net_downward_longwave_flux", "net longwave into ice and water"
    ),
    _define_variable(
        "hfsso", "net_sensible", "surface_downward_sensible_heat_flux", "sensible heat into ice and water"
    ),
    _define_variable(
        "hflso", "net_latent", "surface_downward_latent_heat_flux", "latent heat into ice and water"
    ),
    _define_variable("siflsenstop", "sensible_ice", "surface_downward_sensible_heat_flux"),
    _define_variable("prra", "rain", "rainfall_flux"),
    _define_variable("prsno", "snow", "snowfall_flux"),
    _define_variable("evs", "evaporation", "water_evapotranspiration_flux"),
    Variable("wfo", {"rain": 1, "snow": 1, "evaporation": -1}, long_name="precipitation minus evaporation"),
    _define_variable(
        "tauuo", "eastward_stress_water", "surface_downward_eastward_stress", "eastward stress on water"
    ),
    _define_variable(
        "tauvo", "northward_stress_water", "surface_downward_northward_stress", "northward stress on water"
    ),
    _define_variable(
        "tauui", "eastward_stress_ice", "surface_downward_eastward_stress", "eastward stress on ice"
    ),
    _define_variable(
        "tauvi", "northward_stress_ice", "surface_downward_northward_stress", "northward stress on ice"
    ),
    _define_variable("taum", "stress_modulus_water", "magnitude_of_surface_downward_stress"),
    _define_variable("qsr_oce", "solar_water"),
    _define_variable("qns_oce", "nonsolar_water", long_name="non-solar heat into open water"),
    _define_variable("qsr_ice", "solar_ice"),
    _define_variable("qns_ice", "nonsolar_ice", long_name="non-solar heat into ice"),
    _define_variable(
        "dqns_ice", "nonsolar_ice_slope", long_name="derivative of qns_ice with respect to ice temperature"
    ),
    _define_variable(
        "sbl",
        "sublimation",
        "tendency_of_atmosphere_mass_content_of_water_vapor_due_to_sublimation_of_surface_snow_and_ice",
    ),
)
"""On the ocean's grid: the surface as received, and the fluxes as sent."""
