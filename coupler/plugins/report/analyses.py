"""The report's reductions, applied to a DataArray with `time`, `lon` and `lat`: in memory, lazy or chunked by dask.

Cells are weighted by the coordinate `area`, or on a regular grid by the cosine of latitude. A `member` dimension is
kept in the result. A record that is missing everywhere, such as one that a member has not reached, is skipped in maps.
"""

import math
from collections.abc import Iterable, Iterator
from itertools import chain, compress
from typing import Any

import numpy as np
import xarray as xr

from coupler.plugins.maps import choose_view
from coupler.plugins.report.errors import InsufficientDataError
from coupler.plugins.report.interior import DEPTH_BANDS, LatitudeBins
from coupler.plugins.report.reductions import AreaIntegral, Drift, Mean, Regression, mask_ice_extent
from coupler.plugins.report.series import RecordTimes, anomalies, map_over_members
from seamline.fields import Array
from seamline.regions import REGIONS, Box

_VALUES_PER_READ, _VALUES_PER_BATCH = 2**24, 2**16
_SAMPLE_STRIDE = 997
_AREA_REQUIREMENT = "the cell areas in m2, as a coordinate `area`"


@map_over_members
def area_mean(field: xr.DataArray, region: Box = REGIONS["global"]) -> xr.DataArray:
    """Return the series of means over the cells of `region` that are not missing."""
    field, integral = _crop(field, region)
    return _make_series(field, [np.divide(*integral.integrate(maps)) for maps in _iter_batches(field)])


def nino34(sst: xr.DataArray) -> xr.DataArray:
    """Return the monthly SST anomaly over 5°S-5°N, 170°W-120°W, in K."""
    if not REGIONS["nino34"].is_covered_by(choose_view(sst["lon"].to_numpy(), sst["lat"].to_numpy())):
        raise InsufficientDataError("a grid that covers 5°S-5°N, 170°W-120°W")
    return anomalies(area_mean(sst, REGIONS["nino34"])).assign_attrs(units="K")


@map_over_members
def ice_extent(cover: xr.DataArray, region: Box = REGIONS["global"]) -> xr.DataArray:
    """Return the series of the area in m2 where the sea ice concentration `cover` (%) exceeds 15 %."""
    if "area" not in cover.coords:
        raise InsufficientDataError(_AREA_REQUIREMENT)
    cover, integral = _crop(cover, region)
    extents = [integral.integrate(mask_ice_extent(maps))[0] for maps in _iter_batches(cover)]
    return _make_series(cover, extents).assign_attrs(units="m2")


@map_over_members
def time_mean(field: xr.DataArray) -> xr.DataArray:
    """Return the map of means, weighted by the length of each record."""
    mean = Mean()
    for values, days in _skip_empty(zip(_iter_records(field), RecordTimes(field).days, strict=True)):
        mean.add(values, days)
    if not mean.weight:
        raise InsufficientDataError("values that are not missing")
    return _make_map(field, mean.compute()).assign_attrs(field.attrs)


@map_over_members
def drift(field: xr.DataArray) -> xr.DataArray:
    """Return the map of the change per year, by least squares on the means of complete calendar years."""
    times, reduction = RecordTimes(field), Drift()
    for record in _skip_empty(
        zip(_iter_records(field), times.days, times.year, times.days_in_year, strict=True)
    ):
        reduction.add(*record)
    return _make_map(field, reduction.compute())


@map_over_members
def regression(field: xr.DataArray, cause: xr.DataArray) -> xr.DataArray:
    """Return the map of slopes of the monthly anomalies of `field` on those of `cause`, an index or a field."""
    field, cause = xr.align(field, cause, copy=False)
    times, reduction = RecordTimes(field), Regression()
    predictors = cause.to_numpy() if cause.ndim == 1 else _iter_records(cause)
    records = zip(_iter_records(field), predictors, times.month, strict=True)
    for values, predictor, month in _skip_empty(compress(records, times.complete_months)):
        reduction.add(predictor, values, month)
    return _make_map(field, reduction.compute())


@map_over_members
def interior(temperature: xr.DataArray) -> xr.Dataset:
    """Return zonal means, means by depth band and, given a coordinate `area` in m2, heat content.

    Args:
        temperature: In degC, with a dimension `depth` and a coordinate `thickness` in m.
    """
    _, lat, area = np.broadcast_arrays(*_get_grid(temperature))
    bins, thickness = LatitudeBins(lat, area), temperature["thickness"].to_numpy()
    records = [bins.integrate(values, thickness) for values in _iter_records(temperature)]
    bands = [[r.average_between(*band, thickness) for band in DEPTH_BANDS.values()] for r in records]
    variables = {
        "zonal_mean": (("time", "depth", "lat"), [r.zonal_mean for r in records], {"units": "degC"}),
        "band_mean": (("time", "band"), bands, {"units": "degC"}),
        "heat_content": ("time", [r.heat_content for r in records], {"units": "J"}),
    }
    if "area" not in temperature.coords:
        del variables["heat_content"]
    axes = {"depth": temperature["depth"].variable, "lat": bins.lat, "band": list(DEPTH_BANDS)}
    return xr.Dataset(variables, {**temperature["time"].coords, **axes})


def _get_horizontal_dimensions(field: xr.DataArray) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(str, (*field["lat"].dims, *field["lon"].dims))))


def _get_grid(field: xr.DataArray) -> list[Array]:
    """Return longitude, latitude and area, in shapes that broadcast to (y, x)."""
    lon, lat = field["lon"].variable, field["lat"].variable
    if "area" not in field.coords and lat.ndim > 1:
        raise InsufficientDataError(_AREA_REQUIREMENT)
    area = field["area"].variable if "area" in field.coords else np.cos(np.radians(lat.astype(float)))
    return [part.set_dims(_get_horizontal_dimensions(field)).to_numpy() for part in (lon, lat, area)]  # type: ignore[union-attr]


def _crop(field: xr.DataArray, region: Box) -> tuple[xr.DataArray, AreaIntegral]:
    lon, lat, area = _get_grid(field)
    weights = area * region.contains(lon, lat)
    if not weights.any():
        raise InsufficientDataError(f"cells within region={region}")
    window = tuple(
        slice(used[0], used[-1] + 1) for used in map(np.flatnonzero, (weights.any(1), weights.any(0)))
    )
    cropped = field.isel(dict(zip(_get_horizontal_dimensions(field), window, strict=True)))
    return cropped, AreaIntegral(weights[window])


def _iter_batches(field: xr.DataArray) -> Iterator[Array]:
    """Read large blocks of records, and yield them in batches that fit the CPU cache."""
    ordered = field.variable.transpose("time", ..., *_get_horizontal_dimensions(field))
    record_size = max(math.prod(ordered.shape[1:]), 1)
    block, batch = (max(size // record_size, 1) for size in (_VALUES_PER_READ, _VALUES_PER_BATCH))
    block = max(ordered.chunks[0]) if ordered.chunks else block
    for start in range(0, len(ordered), block):
        values = ordered[start : start + block].to_numpy()
        yield from np.split(values, range(batch, len(values), batch))


def _iter_records(field: xr.DataArray) -> Iterator[Array]:
    return chain.from_iterable(_iter_batches(field))


def _skip_empty(records: Iterable[tuple[Any, ...]]) -> Iterator[tuple[Any, ...]]:
    """Skip the tuples whose first item, a map, is missing everywhere. A sample of cells rules that out cheaply."""
    return (r for r in records if not (np.isnan(r[0].flat[::_SAMPLE_STRIDE]).all() and np.isnan(r[0]).all()))


def _make_series(field: xr.DataArray, batches: list[Array]) -> xr.DataArray:
    return xr.DataArray(np.concatenate(batches), field["time"].coords, "time", field.name, field.attrs)


def _make_map(field: xr.DataArray, values: Array) -> xr.DataArray:
    dimensions = field.variable.transpose("time", ..., *_get_horizontal_dimensions(field)).dims[1:]
    coordinates = {name: axis.variable for name, axis in field.coords.items() if "time" not in axis.dims}
    return xr.DataArray(values, coordinates, dimensions, field.name)
