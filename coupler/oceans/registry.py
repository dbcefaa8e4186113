"""Construct the ocean plugin that the `ocean` section names."""

from coupler.config.ocean_settings import OceanSettings, load_driver_class
from coupler.oceans.interface import OceanDriver, OceanExchange
from coupler.rundir.legs import Leg
from seamline.fields import Array


def open_ocean(settings: OceanSettings) -> OceanDriver:
    return load_driver_class(settings.model)(settings)


def open_exchange(settings: OceanSettings, leg: Leg, wet: Array) -> OceanExchange:
    return open_ocean(settings).open_exchange(leg, wet)
