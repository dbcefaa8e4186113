"""Sparse matrix-vector products that remap several fields in one pass over the weights.

`start`, `source` and `weight` are the indptr, indices and data of a CSR matrix. The summation order is fixed,
so results are bitwise reproducible. There are no bounds checks: the caller validates the shapes.
"""

from fluxes.jit import compile_kernel
from seamline.fields import Array

FIELD_BATCH_SIZE = 4


@compile_kernel
def remap_scalars(start: Array, source: Array, weight: Array, fields: tuple[Array, ...], out: Array) -> None:
    """Remap four fields into the four rows of `out`."""
    a, b, c, d = fields
    zero = out.dtype.type(0)
    for row in range(len(start) - 1):
        sum_a = sum_b = sum_c = sum_d = zero
        for k in range(start[row], start[row + 1]):
            cell, link_weight = source[k], weight[k]
            sum_a += link_weight * a[cell]
            sum_b += link_weight * b[cell]
            sum_c += link_weight * c[cell]
            sum_d += link_weight * d[cell]
        out[0, row], out[1, row], out[2, row], out[3, row] = sum_a, sum_b, sum_c, sum_d


@compile_kernel
def remap_vector(start: Array, source: Array, weight: Array, east: Array, north: Array, out: Array) -> None:
    """Remap a vector field into the two rows of `out`. The phase of each complex weight rotates it."""
    zero = out.dtype.type(0)
    for row in range(len(start) - 1):
        sum_east = sum_north = zero
        for k in range(start[row], start[row + 1]):
            cell, link_weight = source[k], weight[k]
            sum_east += link_weight.real * east[cell] - link_weight.imag * north[cell]
            sum_north += link_weight.imag * east[cell] + link_weight.real * north[cell]
        out[0, row], out[1, row] = sum_east, sum_north


@compile_kernel
def remap_surface(
    start: Array, source: Array, weight: Array, target: Array, fields: tuple[Array, ...], out: Array
) -> None:
    """Average surface temperature, sea temperature and ice fraction into `out[:, target]`."""
    sea_temperature, ice_temperature, ice_fraction = fields
    zero, one = out.dtype.type(0), out.dtype.type(1)
    min_water_fraction = out.dtype.type(1e-6)  # gives the area-mean SST under full ice cover
    for row in range(len(target)):
        surface = sea = water = ice = zero
        for k in range(start[row], start[row + 1]):
            cell, link_weight = source[k], weight[k]
            ice_weight = link_weight * ice_fraction[cell]
            water_weight = link_weight - ice_weight
            surface += ice_weight * ice_temperature[cell] + water_weight * sea_temperature[cell]
            ice += ice_weight
            water_weight += min_water_fraction * link_weight
            sea += water_weight * sea_temperature[cell]
            water += water_weight
        target_cell = target[row]
        out[0, target_cell], out[1, target_cell], out[2, target_cell] = (
            surface,
            sea / water,
            one if ice > one else ice,
        )


@compile_kernel
def copy_cells(source: Array, target: Array, out: Array) -> None:
    """`out[:, target] = out[:, source]`, several times faster than NumPy."""
    for field in out:
        for k in range(len(target)):
            field[target[k]] = field[source[k]]
