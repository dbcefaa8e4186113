"""The names of the bulk schemes for open water."""

from typing import Literal

Scheme = Literal["kernel", "ecmwf", "Beljaars", "C30", "C35", "NCAR", "UA", "S80", "S88", "LP82", "YT96"]
"""`kernel` is this library's fast ECMWF scheme. The others are AirSeaFluxCode's methods, run through it."""
