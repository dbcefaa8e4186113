"""ACE's variable names and sign conventions. ACE2-ERA5's names are the standard for the whole family."""

LAND = "land_fraction"
OCEAN = "ocean_fraction"  # open water; all three fractions are relative to the whole cell
ICE = "sea_ice_fraction"
SURFACE_TEMPERATURE = "surface_temperature"
SURFACE_INPUTS = (LAND, OCEAN, ICE, SURFACE_TEMPERATURE)
CO2 = "global_mean_co2"
WATER_PATH = "total_water_path"  # not an output: fme integrates it from the levels
TOP_LEVEL_WATER = ("specific_total_water_0", "STW_0")
AIR_TEMPERATURE_PREFIXES = ("air_temperature_", "T_")  # followed by the level index

FIELD_TERMS: dict[str, dict[str, int]] = {
    "eastward_wind": {"UGRD10m": +1},
    "northward_wind": {"VGRD10m": +1},
    "air_temperature": {"TMP2m": +1},
    "specific_humidity": {"Q2m": +1},
    "pressure": {"PRESsfc": +1},
    "shortwave_down": {"DSWRFsfc": +1},
    "longwave_down": {"DLWRFsfc": +1},
    "precipitation": {"PRATEsfc": +1},
    "shortwave_net": {"DSWRFsfc": +1, "USWRFsfc": -1},
    "longwave_net": {"DLWRFsfc": +1, "ULWRFsfc": -1},
    "sensible_heat": {"SHTFLsfc": -1},
    "latent_heat": {"LHTFLsfc": -1},
    "eastward_stress": {
        "eastward_surface_stress": +1
    },  # its sign varies by data set, and is inferred from the wind
    "northward_stress": {"northward_surface_stress": +1},
    "snowfall": {"total_frozen_precipitation_rate": +1},
}
"""Each field of `ATMOSPHERE_FIELDS` as a signed sum of outputs. ACE's units are SI already."""

ALIASES: dict[str, tuple[str, ...]] = {
    LAND: ("LANDFRAC",),
    OCEAN: ("OCNFRAC",),
    ICE: ("ICEFRAC",),
    SURFACE_TEMPERATURE: ("TS",),
    CO2: ("carbon_dioxide",),
    "UGRD10m": ("Uat10m",),
    "VGRD10m": ("Vat10m",),
    "TMP2m": ("Tat2m",),
    "Q2m": ("Qat2m",),
    "PRESsfc": ("PS",),
    "DSWRFsfc": ("FSDS",),
    "DLWRFsfc": ("FLDS",),
    "PRATEsfc": ("surface_precipitation_rate",),
    "USWRFsfc": ("FSUS", "surface_upward_shortwave_flux"),
    "ULWRFsfc": ("FLUS", "surface_upward_longwave_flux"),
    "SHTFLsfc": ("SHFLX",),
    "LHTFLsfc": ("LHFLX",),
    "eastward_surface_stress": ("eastward_surface_wind_stress", "TAUX"),
    "northward_surface_stress": ("northward_surface_wind_stress", "TAUY"),
    "total_frozen_precipitation_rate": ("frozen_precipitation_rate",),
}
"""The names of these variables in checkpoints trained on CM4 and E3SM."""
