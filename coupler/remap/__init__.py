"""Remapping between an atmosphere's latitude-longitude grid and an ocean's wet cells."""

from coupler.remap.remapper import Remapper

__all__ = ["Remapper"]
