"""Which quantities of `seamline.io.variables` supply each atmosphere field."""

DEW_POINT, LAND_FRACTION = "dew_point", "land_fraction"

# In order of preference. A leading minus marks a quantity that is positive upward.
FIELD_QUANTITIES = {
    "eastward_wind": "uas",
    "northward_wind": "vas",
    "air_temperature": "tas",
    "specific_humidity": "huss",
    DEW_POINT: "tdps",
    "pressure": "ps psl",
    "shortwave_down": "rsds",
    "longwave_down": "rlds",
    "precipitation": "pr",
    "shortwave_net": "rss rsntds",
    "longwave_net": "rls rlntds",
    "sensible_heat": "-hfss",
    "latent_heat": "-hfls",
    "eastward_stress": "tauu",
    "northward_stress": "tauv",
    "snowfall": "prsn",
    LAND_FRACTION: "sftlf",
}


def split_sign(name: str) -> tuple[str, int]:
    """Split "-hfss" into ("hfss", -1)."""
    return name.removeprefix("-"), -1 if name.startswith("-") else 1
