"""The `ocean` section of `run.yaml` for the slab ocean."""

from coupler.config.ocean_settings import OceanSettings, PluginName


class SlabSettings(OceanSettings):
    """The slab ocean: a mixed layer with thermodynamic sea ice."""

    model: PluginName = "mixed_layer"
    heat_transport: bool = True
    """Add the monthly q-flux, which represents ocean heat transport. It was fitted with the demo atmosphere."""
    ice_transport: bool = True
    """Move sea ice by conservative diffusion. If false, ice thicker than 4 m is melted instead, which adds heat."""
