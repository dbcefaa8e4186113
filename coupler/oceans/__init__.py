"""The ocean plugin interface and the built-in oceans. See docs/writing-an-ocean.md."""

from coupler.config.ocean_settings import OceanSettings
from coupler.oceans.interface import Command, OceanDriver, OceanExchange
from coupler.rundir.legs import Leg

__all__ = ["Command", "Leg", "OceanDriver", "OceanExchange", "OceanSettings"]
