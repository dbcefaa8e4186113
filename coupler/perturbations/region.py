"""The weight of each ocean cell in a region."""

import numpy as np
from scipy.spatial import KDTree

from coupler.perturbations.files import build_catalog
from coupler.perturbations.regrid import Regridder
from coupler.perturbations.settings import RegionSettings
from seamline.errors import SetupError
from seamline.fields import Array
from seamline.grid import CurvilinearGrid, to_unit_vectors
from seamline.io.reader import InputFile
from seamline.regions import REGIONS, Box


def compute_region_weights(region: RegionSettings, grid: CurvilinearGrid) -> Array:
    """Return weights from 0 to 1, of shape (wet_cell_count,). A box and a mask intersect."""
    if region.name:
        box = REGIONS[region.name]
    else:
        (west, east), (south, north) = region.lon or (0, 360), sorted(region.lat or (-90, 90))
        box = Box(west, east if west <= east else west + (east - west) % 360, south, north)
    lon, lat = grid.lon[grid.wet], grid.lat[grid.wet]
    weights = box.compute_weights(lon, lat, region.ramp)
    if region.file:
        weights *= _extend_with_ramp(_read_mask(region, grid), to_unit_vectors(lon, lat), region.ramp)
    return weights


def _read_mask(region: RegionSettings, grid: CurvilinearGrid) -> Array:
    assert region.file
    catalog = build_catalog([region.file], region.variable, list)
    variable = catalog.records[0][0]
    if len(catalog.records) > 1:
        raise SetupError(f"The mask {variable} has {len(catalog.records)} records.", "Give a single map.")
    with InputFile(region.file, "mask") as file:
        mask = file.read_record(variable, 0, dtype=np.float64)
    mask = np.isin(mask, region.values) if region.values else np.where(np.isnan(mask), 0, mask)
    if mask.min() < 0 or mask.max() > 1:
        raise SetupError(
            f"The mask {variable} ranges from {mask.min():g} to {mask.max():g}, expected weights from 0 to 1.",
            "If it holds basin codes, select them with values.",
        )
    regridder = Regridder(
        catalog.lon, catalog.lat, np.ones(mask.shape, bool), grid, np.arange(grid.wet.sum())
    )
    # Rounding removes the tiny weights that arise where the two grids agree only to float32.
    return np.where(regridder.is_filled, 0, regridder.regrid(mask.astype(float))).round(4)


def _extend_with_ramp(weights: Array, centres: Array, ramp: float) -> Array:
    if not ramp or not (is_inside := weights >= 0.5).any():
        return weights
    chords, nearest = KDTree(centres[is_inside]).query(centres)
    degrees = np.degrees(2 * np.arcsin(np.minimum(chords / 2, 1)))
    return np.asarray(np.maximum(weights, weights[is_inside][nearest] * (1 - degrees / ramp)))
