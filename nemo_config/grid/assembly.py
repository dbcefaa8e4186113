"""Building a validated `CurvilinearGrid` from the arrays in a file."""

from pathlib import Path

import numpy as np

from nemo_config.grid.corners import compute_corners_from_f_points, compute_signed_area, estimate_corners
from nemo_config.grid.formats import GRID_FILE_ADVICE, StoredGrid, read_stored_grid
from nemo_config.grid.topology import OUTSIDE, Topology, find_topology
from seamline.errors import SetupError
from seamline.fields import Array
from seamline.grid import CurvilinearGrid, dilate_mask, to_lon_lat, to_unit_vectors


def read_grid(path: Path | str) -> CurvilinearGrid:
    """Read a domain_cfg, a mesh_mask, a CF file such as NEMO's output, or OASIS's grids.nc.

    Arrays keep the file's (y, x) shape. On land, coordinates that the file blanks are NaN and areas 0.
    """
    path = Path(path)
    stored = read_stored_grid(path)
    _validate_shapes(stored, path)
    lon, lat = stored.centres
    # XIOS writes -1 where NEMO eliminated a land-only subdomain, and rebuild_nemo writes 0.
    blank = ~stored.sea & (lon == lat) & np.isin(lat, (0, -1))
    centres = _to_valid_unit_vectors(lon, lat, blank)
    blank = np.isnan(centres[..., 0])

    topology = find_topology(centres)
    wet = _compute_wet_mask(stored, topology)
    land = ~wet.ravel()[topology.original] & (topology.original != OUTSIDE)

    corners = _compute_corners(stored, centres, topology)
    enclosed = compute_signed_area(corners)
    corners[enclosed < 0] = corners[enclosed < 0, ::-1]
    corner_lon, corner_lat = to_lon_lat(corners)
    area = abs(enclosed) if stored.area is None else stored.area
    grid = CurvilinearGrid(
        lon=np.where(blank, np.nan, lon),
        lat=np.where(blank, np.nan, lat),
        corner_lon=corner_lon,
        corner_lat=corner_lat,
        area=np.where(~blank & (area > 0), area, 0),
        wet=wet,
        coastal=wet & dilate_mask(land),
    )
    _validate_cells(grid, abs(enclosed), path)
    return grid


def _to_valid_unit_vectors(lon: Array, lat: Array, blank: Array) -> Array:
    is_valid = ~blank & (abs(lat) < 90.001) & (abs(lon) <= 720)
    return to_unit_vectors(np.where(is_valid, lon, np.nan), np.where(is_valid, lat, np.nan))


def _compute_wet_mask(stored: StoredGrid, topology: Topology) -> Array:
    """Return the mask of the sea cells that NEMO computes, without duplicates."""
    original = topology.original[1:-1, 1:-1]
    wet = np.zeros(original.shape, bool)
    wet.flat[original[stored.sea]] = True
    if not stored.is_mask_in_halo:
        wet &= stored.sea
    if stored.cyclic is not None:  # NEMO masks a closed boundary regardless of domain_cfg (domzgr.F90)
        in_y, in_x = stored.cyclic
        wet[0] &= in_y
        wet[-1] &= in_y or topology.folded
        wet[:, [0, -1]] &= in_x or topology.cyclic
    return wet


def _compute_corners(stored: StoredGrid, centres: Array, topology: Topology) -> Array:
    blank = np.isnan(centres[..., 0])
    if stored.corners is not None:
        return _to_valid_unit_vectors(*stored.corners, blank[..., None])
    if stored.north_east_corners is not None:
        return compute_corners_from_f_points(
            _to_valid_unit_vectors(*stored.north_east_corners, blank), topology
        )
    return estimate_corners(centres, topology)


def _validate_shapes(stored: StoredGrid, path: Path) -> None:
    shape = stored.sea.shape
    if len(shape) != 2 or min(shape) < 3:
        raise SetupError(
            f"The grid in {path} has the shape {shape}; it needs at least 3 x 3 cells.", GRID_FILE_ADVICE
        )
    arrays = [*stored.centres, *(stored.north_east_corners or ()), stored.area]
    if any(array is not None and array.shape != shape for array in arrays):
        raise SetupError(
            f"The coordinates or areas of {path} do not have its mask's shape {shape}.", GRID_FILE_ADVICE
        )
    if any(corners.shape != (*shape, 4) for corners in stored.corners or ()):
        raise SetupError(f"The cells in {path} do not have four corners each.", GRID_FILE_ADVICE)


def _validate_cells(grid: CurvilinearGrid, enclosed: Array, path: Path) -> None:
    if not grid.wet.any():
        raise SetupError(f"The land mask in {path} leaves no sea.", GRID_FILE_ADVICE)
    positions = np.where(grid.wet, np.round(grid.lon % 360, 6) + 1j * np.round(grid.lat, 6), np.nan)
    is_duplicate = np.ones(grid.wet.shape, bool)
    is_duplicate.flat[np.flatnonzero(grid.wet)[np.unique(positions[grid.wet], return_index=True)[1]]] = False
    for is_invalid, fault in (
        (np.isnan(grid.lat), "no valid longitude and latitude"),
        (is_duplicate, "the centre of another, outside NEMO's halos and north fold"),
        (~(enclosed > 0), "no valid corners"),
        # The margin is wide because NEMO narrows straits by their widths alone.
        (
            ~((grid.area > enclosed / 100) & (grid.area < enclosed * 100)),
            "an area that is inconsistent with its corners",
        ),
    ):
        if len(cells := np.argwhere(is_invalid & grid.wet)):
            j, i = cells[0] + 1
            raise SetupError(
                f"In {path}, the sea cell at i = {i}, j = {j} has {fault} ({len(cells)} such cells).",
                GRID_FILE_ADVICE,
            )
