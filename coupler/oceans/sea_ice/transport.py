"""Transport of sea ice by diffusion of its volume, in flux form."""

import numpy as np

from coupler.oceans.sea_ice.thermodynamics import MAX_ICE_FRACTION, SeaIce
from fluxes.jit import compile_kernel
from seamline.fields import Array
from seamline.grid import CurvilinearGrid, to_unit_vectors

DIFFUSIVITY = 5e4  # m2 s-1, in compact ice

_EDGE_ICE_FRACTION = 0.15  # the diffusivity falls linearly to zero at this concentration
# Limits the area that one face exchanges in a step, relative to its smaller cell. With four faces a cell keeps
# at least half of its ice, so the explicit step is positive and free of oscillation at any cell size.
_MAX_EXCHANGED_FRACTION = 1 / 8


class IceTransport:
    """Moves ice from each cell to those of its four neighbours that have less volume per area.

    Ice that moves keeps its thickness, and ridges where the concentration would exceed its maximum. The total volume
    is conserved to rounding error, and with it mass and energy. No ice crosses a coast, a pole or a north fold.
    """

    def __init__(self, grid: CurvilinearGrid, diffusivity: float = DIFFUSIVITY) -> None:
        if not 0 <= diffusivity < np.inf:
            raise ValueError(f"diffusivity={diffusivity} must be a finite, non-negative number of m2 s-1.")
        self._area = grid.area[grid.wet].astype(float)
        self._cell_pairs, aspect_ratios = _find_faces(grid)
        self._conductance = diffusivity * aspect_ratios  # m2 s-1
        self._max_exchanged_area = _MAX_EXCHANGED_FRACTION * self._area[self._cell_pairs].min(axis=1)

    def step(self, ice: SeaIce, seconds: float) -> None:
        """Advance `ice` by `seconds` in place. Call it after `SeaIce.step`, whose fluxes refer to the old cover."""
        faces = self._cell_pairs, self._conductance, self._max_exchanged_area
        _diffuse_ice(ice.ice_fraction, ice.ice_volume, self._area, *faces, seconds)


def _find_faces(grid: CurvilinearGrid) -> tuple[Array, Array]:
    """Find the faces between wet cells that are adjacent in `grid`, periodic boundaries included.

    Returns:
        The wet-cell indices on both sides, shape (face_count, 2), and each face's length divided by the distance
        between the two cell centres.
    """
    indices = np.cumsum(grid.wet).reshape(grid.wet.shape) - 1
    centres, corners = to_unit_vectors(grid.lon, grid.lat), to_unit_vectors(grid.corner_lon, grid.corner_lat)
    cell_pairs, aspect_ratios = [], []
    for axis in (0, 1):
        is_wet_pair = grid.wet & np.roll(grid.wet, -1, axis)
        own, adjacent = corners[is_wet_pair], np.roll(corners, -1, axis)[is_wet_pair]
        distance = np.linalg.norm(centres - np.roll(centres, -1, axis), axis=-1)[is_wet_pair]
        # A face joins the corners that both cells have. Opposite sides of a closed boundary have none in common.
        separation = np.linalg.norm(own[:, :, None] - adjacent[:, None], axis=-1).min(axis=2)
        sides = np.linalg.norm(own - np.roll(own, -1, axis=1), axis=-1)
        is_shared = separation < 1e-3 * sides.max(axis=1, keepdims=True)
        length = (sides * (is_shared & np.roll(is_shared, -1, axis=1))).max(axis=1)
        is_face = (length > 0) & (distance > 0)
        cell_pairs.append(np.stack([indices, np.roll(indices, -1, axis)], axis=-1)[is_wet_pair][is_face])
        aspect_ratios.append(length[is_face] / distance[is_face])
    return np.concatenate(cell_pairs), np.concatenate(aspect_ratios)


@compile_kernel
def _diffuse_ice(
    ice_fraction: Array,
    ice_volume: Array,
    area: Array,
    cell_pairs: Array,
    conductance: Array,
    max_exchanged_area: Array,
    seconds: float,
) -> None:
    old_fraction, old_volume = ice_fraction.copy(), ice_volume.copy()
    for face in range(len(cell_pairs)):
        source, target = cell_pairs[face, 0], cell_pairs[face, 1]
        if old_volume[source] < old_volume[target]:
            source, target = target, source
        difference = old_volume[source] - old_volume[target]
        if difference > 0 and old_fraction[source] > _EDGE_ICE_FRACTION:
            mobility = (old_fraction[source] - _EDGE_ICE_FRACTION) / (1 - _EDGE_ICE_FRACTION)
            moved_volume = difference * min(mobility * conductance[face] * seconds, max_exchanged_area[face])
            moved_area = moved_volume * old_fraction[source] / old_volume[source]
            ice_volume[source] -= moved_volume / area[source]
            ice_volume[target] += moved_volume / area[target]
            ice_fraction[source] -= moved_area / area[source]
            ice_fraction[target] += moved_area / area[target]
    for i in range(len(ice_fraction)):
        ice_fraction[i] = min(ice_fraction[i], MAX_ICE_FRACTION)
