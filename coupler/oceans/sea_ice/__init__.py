"""Sea ice for an ocean plugin that has none of its own. See docs/writing-an-ocean.md.

Importing this package imports numba, so import it in the exchange and not in the driver.
"""

from coupler.oceans.sea_ice.thermodynamics import (
    FREEZING_TEMPERATURE,
    ICE_DENSITY,
    VOLUMETRIC_LATENT_HEAT,
    SeaIce,
    WaterForcing,
)
from coupler.oceans.sea_ice.transport import IceTransport

__all__ = [
    "FREEZING_TEMPERATURE",
    "ICE_DENSITY",
    "VOLUMETRIC_LATENT_HEAT",
    "IceTransport",
    "SeaIce",
    "WaterForcing",
]
