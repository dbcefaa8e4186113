"""A small climate with known trends, period and feedbacks, as a CF dataset."""

import numpy as np
import xarray as xr

WARMING = 0.02  # K per year, of SST outside the tropics
RISE = 0.003  # m per year
DEEP_COOLING = -0.004  # K per year, below 500 m
FRESHENING = -0.001  # per year
PERIOD = 4.0  # years
AMPLITUDE = 1.2  # K
BJERKNES = 0.9  # m s-1 K-1
SHORTWAVE = -7.0  # W m-2 K-1
LATENT, SENSIBLE = -11.0, -2.0  # W m-2 K-1
RAIN = 1.5  # mm day-1 K-1
PRESSURE = -0.8  # hPa K-1
ICE_TRANSFER = 12.0  # W m-2 K-1
FLOORS = np.array([0.0, 50, 100, 500, 1000, 3000])
UNITS = {
    "tos": "degC",
    "tas": "K",
    "sitemptop": "K",
    "pr": "kg m-2 s-1",
    "wfo": "kg m-2 s-1",
    "prw": "kg m-2",
    "ps": "Pa",
    "uas": "m s-1",
    "vas": "m s-1",
    "zos": "m",
    "sithick": "m",
    "siconc": "%",
    "sos": "1e-3",
    "so": "1e-3",
    "thetao": "degC",
    "tauuo": "N m-2",
    "tauvo": "N m-2",
}


def make_synthetic_dataset(years=24, step=10, seed=0, calendar="noleap", start=1951):
    edges = xr.date_range(
        f"{start:04d}-01-01", periods=12 * years + 1, freq="MS", calendar=calendar, use_cftime=True
    )
    edges = edges.to_numpy()
    time_coordinate = {"time": edges[:-1] + (edges[1:] - edges[:-1]) / 2}
    year = xr.DataArray((np.arange(12 * years) + 0.5) / 12, time_coordinate)
    lat, lon = np.arange(-90 + step / 4, 90, step / 2), np.arange(step / 2, 360, step)
    lat, lon = xr.DataArray(lat, {"lat": lat}), xr.DataArray(lon, {"lon": lon})
    random = np.random.default_rng(seed)
    sea = ~(((lon > 10) & (lon < 50) & (abs(lat) < 60)) | (lat < -80))

    def draw_noise(size):
        values = random.standard_normal((year.size, lat.size, lon.size), np.float32)
        return size * xr.DataArray(values, dims=("time", "lat", "lon"))

    season = np.cos(2 * np.pi * (year - 0.2)) * np.sin(np.radians(lat))
    index = AMPLITUDE * np.sin(2 * np.pi * year / PERIOD) + 0.3 * random.standard_normal(year.size)
    east = (abs(lat) < 10) & (lon > 180) & (lon < 280)
    anomaly = index * east + WARMING * year * (abs(lat) > 20) + draw_noise(0.1)
    sst = 28 * np.cos(np.radians(lat)) ** 2 - 3 * season + anomaly
    cover = (6 * (abs(lat) - 65) + 50 * season + draw_noise(3)).clip(0, 100).where(abs(lat) > 55, 0)
    air, contrast = sst + 272, draw_noise(2) - 1
    depth = xr.DataArray(
        (FLOORS[1:] + FLOORS[:-1]) / 2, dims="depth", attrs={"units": "m", "bounds": "depth_bnds"}
    )
    over_sea = {
        "tos": sst,
        "zos": 0.5 * np.cos(np.radians(2 * lat)) + RISE * year + draw_noise(0.01),
        "sos": 35 + FRESHENING * year + draw_noise(0.01),
        "siconc": cover,
        "sithick": (2 + 0 * cover).where(cover > 0),
        "sitemptop": (air - contrast).where(cover > 0),
        "siflsenstop": ICE_TRANSFER * contrast,
        "hflso": -100 - 30 * season + LATENT * anomaly + draw_noise(1),
        "hfsso": -15 - 5 * season + SENSIBLE * anomaly + draw_noise(1),
        "rlntds": -50 + 0.1 * year + draw_noise(1),
        "rsntds": 210 * np.cos(np.radians(lat)) + draw_noise(1),
        "hfds": -80 * season + draw_noise(20),
        "wfo": 2e-5 * np.cos(np.radians(6 * lat)) + draw_noise(1e-6),
        "tauuo": -0.1 * np.cos(np.radians(4 * lat)) + 0.02 * season + draw_noise(0.01),
        "tauvo": draw_noise(0.01),
        "thetao": 20 * np.exp(-depth / 700) + DEEP_COOLING * year * (depth > 500) + 0 * sst,
        "so": 35 + FRESHENING * year + 0 * depth + 0 * sst,
    }
    fields = {name: values.where(sea) for name, values in over_sea.items()} | {
        "tas": air,
        "pr": (8 + RAIN * index * east + draw_noise(0.1)) / 86400,
        "prw": 25 + 0 * season + draw_noise(1),
        "ps": 1e5 + 100 * PRESSURE * index * east + draw_noise(10),
        "uas": -6 * np.cos(np.radians(4 * lat)) + BJERKNES * index * (abs(lat) < 10) + draw_noise(0.1),
        "vas": -2 * np.sin(np.radians(6 * lat)) + 0 * season + draw_noise(0.1),
        "rsds": 230 + SHORTWAVE * anomaly + draw_noise(1),
    }
    data = xr.Dataset(
        {
            name: values.transpose("time", ..., "lat", "lon")
            .astype("f4")
            .assign_attrs(units=UNITS.get(name, "W m-2"))
            for name, values in fields.items()
        },
        {"depth": depth},
    )
    data["time_bnds"] = ("time", "bnds"), np.stack([edges[:-1], edges[1:]], axis=1)
    data["depth_bnds"] = ("depth", "bnds"), np.stack([FLOORS[:-1], FLOORS[1:]], axis=1)
    data.time.attrs["bounds"] = "time_bnds"
    data.time.encoding = {"units": f"days since {start:04d}-01-01", "dtype": "f8"}
    return data


def save_dataset(data, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    data.to_netcdf(path)
    return path
