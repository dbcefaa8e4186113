"""The `ocean` section of `run.yaml` for Veros."""

from typing import Literal

from coupler.config.ocean_settings import OceanSettings, PluginName
from seamline.settings import RunPath


class VerosSettings(OceanSettings):
    """Veros, a full-depth dynamical ocean, under the slab ocean's sea ice."""

    configuration_keys = frozenset({"setup"})

    model: PluginName = "veros"
    setup: RunPath | None = None
    """A Python file that defines one `VerosSetup` subclass. The default is the global 4-degree set-up."""
    parameters: dict[str, bool | int | float] = {}  # noqa: RUF012
    """Veros settings that override those of the set-up, such as `K_gm_0: 800`."""
    backend: Literal["jax", "numpy"] = "jax"
    """`jax` compiles the time step and runs it concurrently with the coupling. `numpy` starts sooner and is slower."""
