"""Generate `coupler/oceans/climatology.nc` with a q-flux of zero. Run `fit_q_flux.py` afterwards.

    python deploy/slab_ocean/make_climatology.py ETOPO60 SPEEDY_FORCING

ETOPO60 is `etopo60.cdf` of Debian's `ferret-datasets`, and SPEEDY_FORCING is `data/bc/t30/clim/forcing.nc` of
jcm 3.0.0.
"""

import sys
from pathlib import Path

import numpy as np
import xarray as xr
from scipy import ndimage

from coupler.oceans.climatology import PATH
from coupler.oceans.sea_ice import FREEZING_TEMPERATURE

MIN_BASIN_CELL_COUNT = 6
FULL_COVER_THICKNESS = {"north": 2.2, "south": 1.0}  # m


def build_wet_mask(etopo: Path) -> xr.DataArray:
    """Mark the 2-degree cells that lie mostly below sea level, except for small isolated basins."""
    relief = xr.open_dataset(etopo).ROSE.rename(ETOPO60X="lon", ETOPO60Y="lat").drop_attrs()
    relief = relief.assign_coords(lon=relief.lon % 360).sortby("lon")
    wet = (relief < 0).coarsen(lon=2, lat=2).mean() > 0.5
    labels, _ = ndimage.label(np.tile(wet, 2))  # tiled, so that the periodic boundary splits no basin
    large = np.bincount(labels.ravel())[labels] >= MIN_BASIN_CELL_COUNT
    return wet & np.logical_or(*np.split(large, 2, axis=1))


def read_surface_climatology(forcing: Path, wet: xr.DataArray) -> xr.Dataset:
    source = (
        xr.open_dataset(forcing, decode_times=False)[["sst", "icec"]].reset_coords(drop=True).drop_attrs()
    )
    source = xr.concat([source, source.isel(lon=[0]).assign_coords(lon=[360.0])], "lon")
    source["sst"] = source.sst.clip(FREEZING_TEMPERATURE)  # under ice the file holds the ice's temperature
    lat = wet.lat.clip(source.lat.min().item(), source.lat.max().item())
    source = (
        source.interp(lon=wet.lon, lat=lat).assign_coords(lat=wet.lat).drop_vars("time").rename(time="month")
    )
    cover = source.icec.where(source.icec > 0.05, 0).clip(max=0.98)
    thickness = xr.where(wet.lat > 0, FULL_COVER_THICKNESS["north"], FULL_COVER_THICKNESS["south"])
    fields = {
        "sea_temperature": (
            FREEZING_TEMPERATURE + (source.sst - FREEZING_TEMPERATURE) * (1 - cover) ** 2
        ).assign_attrs(units="K"),
        "ice_fraction": cover.assign_attrs(units="1"),
        "ice_volume": (cover * thickness * (0.2 + 0.8 * cover.mean("month"))).assign_attrs(units="m"),
        "heat_transport": xr.zeros_like(cover).assign_attrs(units="W m-2"),
    }
    return xr.Dataset(fields).where(wet, 0).transpose("month", "lat", "lon").assign(wet=wet.astype("i1"))


def write_climatology(dataset: xr.Dataset, path: Path) -> None:
    dataset.attrs = {
        "title": "Land-sea mask, monthly initial states and q-flux of Seamline's slab ocean",
        "source": "Coastlines: NOAA's ETOPO60, public domain. Temperature and ice cover: the climatology of "
        "speedy.f90 (non-commercial use), through jcm (Apache-2.0). Ice volume is assumed. "
        "The q-flux is fitted.",
    }
    digits = {"sea_temperature": 2, "ice_fraction": 3, "ice_volume": 3, "heat_transport": 1}
    encoding = {
        name: {"dtype": "f4", "zlib": True, "least_significant_digit": count, "_FillValue": None}
        for name, count in digits.items()
    }
    dataset.to_netcdf(path, encoding=encoding)


if __name__ == "__main__":
    etopo_path, forcing_path = map(Path, sys.argv[1:])
    write_climatology(read_surface_climatology(forcing_path, build_wet_mask(etopo_path)), PATH)
