"""Applies the remapping weights between the atmosphere and ocean grids."""

from pathlib import Path

import numpy as np

from coupler.remap import kernels
from coupler.remap.store import get_weights_path, load_or_build_weights
from seamline.fields import ATMOSPHERE_FIELDS, ATMOSPHERE_FLUX_FIELDS, ATMOSPHERE_STATE_FIELDS, Array, Fields
from seamline.grid import CurvilinearGrid, LatLonGrid

_METHOD = dict.fromkeys(ATMOSPHERE_STATE_FIELDS, "bilinear") | dict.fromkeys(
    [*ATMOSPHERE_FLUX_FIELDS, "ice_fraction"], "conservative"
)
_VECTORS = {
    name: name.replace("eastward", "northward")
    for name in ATMOSPHERE_FIELDS
    if ATMOSPHERE_FIELDS[name].positive == "east"
}


class Remapper:
    """Remaps in the precision of its input, float32 or float64, and returns new arrays.

    Both areas have shape (lat, lon), are in m2, and sum to the ocean's total area.
    """

    sea_area: Array  # ocean area under each atmosphere cell
    source_area: Array  # ocean area that receives each atmosphere cell's fluxes; 0 if it is mostly land

    def __init__(self, weights: Fields) -> None:
        self._weights = weights
        self._links_by_dtype: dict[tuple[str, np.dtype], tuple[Array, Array, Array]] = {}
        self._wet_cell_count = len(weights["conservative.start"]) - 1
        self.sea_area = weights["sea_area"]
        self.source_area = weights["source_area"]

    @classmethod
    def cached(cls, ocean: CurvilinearGrid, atmosphere: LatLonGrid, cache_directory: Path) -> Remapper:
        """Load the weights for these grids from `cache_directory`, or build and save them there."""

        def build() -> Fields:
            from coupler.remap.weights import build_weights  # loading needs neither shapely nor scipy

            return build_weights(ocean, atmosphere)

        return cls(load_or_build_weights(get_weights_path(ocean, atmosphere, cache_directory), build))

    def to_ocean(self, atmosphere_fields: Fields) -> Fields:
        """Remap any of `ATMOSPHERE_FIELDS` and `ice_fraction` from (lat, lon) to the wet cells.

        Both components of a vector must be present.
        """
        dtype, flat = _flatten_fields(atmosphere_fields, self.sea_area.shape)
        remapped: Fields = {}
        for east, north in _VECTORS.items():
            if east in flat or north in flat:
                out = np.empty((2, self._wet_cell_count), dtype)
                links = self._get_links(_METHOD[east], np.result_type(dtype, np.complex64))
                kernels.remap_vector(*links, flat.pop(east), flat.pop(north), out)
                remapped[east], remapped[north] = out
        for method in ("bilinear", "conservative"):
            names = [name for name in flat if _METHOD[name] == method]
            for first in range(0, len(names), kernels.FIELD_BATCH_SIZE):
                batch = names[first : first + kernels.FIELD_BATCH_SIZE]
                # Pad a partial batch by repeating its fields, so that only one signature is compiled.
                fields = tuple(flat[batch[k % len(batch)]] for k in range(kernels.FIELD_BATCH_SIZE))
                out = np.empty((len(fields), self._wet_cell_count), dtype)
                kernels.remap_scalars(*self._get_links(method, dtype), fields, out)
                remapped.update(zip(batch, out, strict=False))
        if "ice_fraction" in remapped:  # rounded weights may sum to a little over 1
            np.minimum(remapped["ice_fraction"], 1, out=remapped["ice_fraction"])
        return {name: remapped[name] for name in atmosphere_fields}

    def get_source_masks(self) -> Fields:
        """For each field of `ATMOSPHERE_FIELDS`, a (lat, lon) mask of the cells that `to_ocean` reads."""
        masks = {method: np.zeros(self.sea_area.shape, bool) for method in set(_METHOD.values())}
        for method, mask in masks.items():
            mask.flat[self._weights[f"{method}.source"]] = True
        return {name: masks[_METHOD[name]] for name in ATMOSPHERE_FIELDS}

    def to_atmosphere(self, surface: Fields) -> Fields:
        """Compute `LOWER_BOUNDARY_FIELDS` on (lat, lon) from the ocean state on the wet cells.

        `sea_temperature` is weighted by open-water area.
        """
        needed = {name: surface[name] for name in ("sea_temperature", "ice_temperature", "ice_fraction")}
        dtype, flat = _flatten_fields(needed, (self._wet_cell_count,))
        weights = self._weights
        out = np.empty((3, self.sea_area.size), dtype)
        kernels.remap_surface(
            *self._get_links("surface", dtype), weights["covered"], tuple(flat.values()), out
        )
        kernels.copy_cells(weights["nearest_covered"], weights["uncovered"], out)
        surface_temperature, sea_temperature, ice_fraction = out.reshape(3, *self.sea_area.shape)
        return {
            "surface_temperature": surface_temperature,
            "sea_temperature": sea_temperature,
            "ice_fraction": ice_fraction,
            "coupled": weights["coupled"].astype(dtype),
        }

    def _get_links(self, method: str, dtype: np.dtype) -> tuple[Array, Array, Array]:
        """Return the CSR arrays of `method` in `dtype`. Complex weights include the vector rotation."""
        if (method, dtype) not in self._links_by_dtype:
            start, source, weight = (
                self._weights[f"{method}.{key}"] for key in ("start", "source", "weight")
            )
            if dtype.kind == "c":
                weight = weight * np.exp(1j * self._weights[f"{method}.turn"])
            self._links_by_dtype[method, dtype] = start, source, weight.astype(dtype, copy=False)
        return self._links_by_dtype[method, dtype]


def _flatten_fields(fields: Fields, shape: tuple[int, ...]) -> tuple[np.dtype, Fields]:
    """Convert `fields` to read-only 1-D arrays of one dtype, since numba compiles per type signature."""
    dtype = np.result_type(np.float32, *fields.values())
    flat = {}
    for name, values in fields.items():
        if values.shape != shape:
            raise ValueError(f"{name} has the shape {values.shape}, not {shape}")
        flat[name] = np.ascontiguousarray(values, dtype).reshape(-1)
        flat[name].flags.writeable = False
    return dtype, flat
