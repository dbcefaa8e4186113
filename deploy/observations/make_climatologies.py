"""Generate `coupler/plugins/report/observations/climatologies.nc`, in a few seconds.

    python deploy/observations/make_climatologies.py FERRET ERSST GPCP SEA_ICE

FERRET is the directory `usr/share/ferret-vis/data` of Debian's `ferret-datasets` 7.6.0. The others are these files
on GitHub:

    ERSST    pydata/xarray-data a35297e9, ersstv5.nc
    GPCP     NCAR/geocat-datafiles ad7bedcc, netcdf_files/V22_GPCP.1979-2010.nc
    SEA_ICE  oloapinivad/ECmean4 e1b1ecfd,
             ecmean/climatology/EC26-CMIP/r360x180/climate_average_siconc_ESA-CCI-L4_r360x180_1985-2014.nc

Each field is a group of the result, in the report's units and signs, on a regular grid. NOTICE beside it has the terms.
"""

import sys
from pathlib import Path

import numpy as np
import xarray as xr

from coupler.plugins.report.observations.climatology import PATH

COADS = "COADS (Woodruff et al. 1987)"
HEAT_BUDGET = "Esbensen and Kushnir (1981)"
LEVITUS = "Levitus (1982)"
MIN_ICE_LATITUDE = 50
# The variable in each of Ferret's files, its sign, its units and the precision that is kept.
COADS_FIELDS = {
    "tas": ("AIRT", 1, "degC", 0.05),
    "uas": ("UWND", 1, "m s-1", 0.1),
    "vas": ("VWND", 1, "m s-1", 0.1),
}
HEAT_BUDGET_FIELDS = {
    "rsntds": ("FSR", 1, "W m-2", 0.5),
    "rlntds": ("FUL", -1, "W m-2", 0.5),
    "hflso": ("FLH", -1, "W m-2", 0.5),
    "hfsso": ("FSH", -1, "W m-2", 0.5),
    "hfds": ("FDH", 1, "W m-2", 0.5),
}


def read_ferret_variable(path: Path, name: str, first_dimension: str) -> xr.DataArray:
    field = xr.open_dataset(path, decode_times=False)[name]
    field = field.rename(dict(zip(field.dims, (first_dimension, "lat", "lon"), strict=True)))
    field = field.assign_coords(lon=field.lon % 360)
    return field.assign_coords(month=np.arange(1, 13)) if first_dimension == "month" else field


def compute_monthly_means(field: xr.DataArray, first_year: int, last_year: int) -> xr.DataArray:
    return field.sel(time=slice(str(first_year), str(last_year))).groupby("time.month").mean()


def pack(field: xr.DataArray, units: str, precision: float, source: str) -> xr.Dataset:
    field = field.sortby([axis for axis in ("lat", "lon") if axis in field.dims]).drop_attrs().drop_encoding()
    field.encoding = {
        "dtype": "i2",
        "scale_factor": precision,
        "_FillValue": -32768,
        "zlib": True,
        "complevel": 9,
    }
    return field.assign_attrs(units=units, source=source).to_dataset(name="mean")


def main(ferret: str, ersst: str, gpcp: str, sea_ice: str) -> None:
    sst = compute_monthly_means(xr.open_dataset(ersst).sst, 1991, 2020)
    precipitation = compute_monthly_means(xr.open_dataset(gpcp, drop_variables="julday").PREC, 1981, 2010)
    cover = 100 * xr.open_dataset(sea_ice).siconc.squeeze(drop=True)
    levitus = Path(ferret, "levitus_climatology.cdf")
    salinity = read_ferret_variable(levitus, "SALT", "depth").isel(depth=0, drop=True)
    temperature = read_ferret_variable(levitus, "TEMP", "depth").sortby("lon")
    section = temperature.sel(depth=slice(400), lat=slice(-2, 2), lon=slice(130, 280)).mean("lat")
    groups = {
        "tos": pack(sst, "degC", 0.02, "ERSSTv5, 1991-2020 (Huang et al. 2017)"),
        "sos": pack(salinity, "1e-3", 0.01, LEVITUS),
        "siconc": pack(
            cover.where(abs(cover.lat) > MIN_ICE_LATITUDE),
            "%",
            0.5,
            "ESA SST CCI L4, 1985-2014, poleward of 50°",
        ),
        "pr": pack(precipitation, "mm day-1", 0.05, "GPCP 2.2, 1981-2010 (Huffman et al. 2009)"),
        "equatorial_temperature": pack(section, "degC", 0.01, LEVITUS),
    }
    for file_name, fields, source in (
        ("coads_climatology.cdf", COADS_FIELDS, f"{COADS}, at sea"),
        ("esku_heat_budget.cdf", HEAT_BUDGET_FIELDS, HEAT_BUDGET),
    ):
        for name, (variable, sign, units, precision) in fields.items():
            field = sign * read_ferret_variable(Path(ferret, file_name), variable, "month")
            groups[name] = pack(field, units, precision, source)
    xr.DataTree.from_dict(groups).to_netcdf(PATH)


if __name__ == "__main__":
    main(*sys.argv[1:])
