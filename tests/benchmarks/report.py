"""Time and memory of `seamline report`, and its analyses beside plain xarray's.

python -m tests.benchmarks.report SCRATCH [analyses] [surface] [interior] [long]

SCRATCH needs 8 GB. Fields are noisy and deflated, so that they are as slow to decompress as a run's output.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import netCDF4
import numpy as np
import psutil
import xarray as xr

from coupler.plugins.report import analyses
from tests.coupler.plugins.synthetic_data import make_synthetic_dataset

LEVEL_COUNT = 75


def make_one_degree_dataset(years):
    return make_synthetic_dataset(years, step=1).thin(lat=2)


def write_years(data, directory, years, stem="year"):
    """Write copies of one year, with shifted dates and a random SST offset."""
    first, rng = directory / f"{stem}_000.nc", np.random.default_rng(0)
    deflated = {
        name: {"zlib": True, "complevel": 1, "chunksizes": (*[1] * (field.ndim - 2), 180, 360)}
        for name, field in data.data_vars.items()
        if "lat" in field.dims
    }
    data.to_netcdf(first, encoding=deflated)
    for year in range(1, years):
        with netCDF4.Dataset(shutil.copy(first, directory / f"{stem}_{year:03d}.nc"), "a") as file:
            for name in ("time", "time_bnds"):
                file[name][:] += 365 * year
            if "tos" in file.variables:
                file["tos"][:] += rng.standard_normal()


def write_interior(data, directory, years):
    """Write annual means of temperature and salinity."""
    rng, depth = np.random.default_rng(0), np.geomspace(0.5, 5900, LEVEL_COUNT)
    noise = rng.random((1, LEVEL_COUNT, 180, 360), np.float32) + 0 * data.tos[0].to_numpy()
    annual = (
        data[["time_bnds", "lat", "lon"]].isel(time=[6]).assign_coords(depth=("depth", depth, {"units": "m"}))
    )
    annual["time_bnds"] = ("time", "bnds"), data.time_bnds.to_numpy()[[0, -1], [0, 1]][None]
    for name, mean, units in (("thetao", 4, "degC"), ("so", 35, "1e-3")):
        annual[name] = ("time", "depth", "lat", "lon"), mean + noise, {"units": units}
    write_years(annual, directory, years, "interior")


def measure(label, directory):
    """Print wall time, CPU time and the peak total PSS of all processes."""
    start, peak, before = time.perf_counter(), 0, sum(psutil.Process().cpu_times()[2:4])
    command = [sys.executable, "-m", "coupler", "report", directory, "-o", directory / "report"]
    process = psutil.Popen(command, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        try:
            peak = max(peak, sum(p.memory_full_info().pss for p in (process, *process.children(True))))
        except psutil.Error:
            continue
        time.sleep(0.2)
    assert process.returncode == 0
    cpu = sum(psutil.Process().cpu_times()[2:4]) - before
    print(
        f"{label}: {time.perf_counter() - start:.1f} s, {cpu:.1f} s of CPU, {peak / 1e9:.2f} GB", flush=True
    )


def benchmark_analyses():
    year, rng = make_one_degree_dataset(1), np.random.default_rng(0)
    times = xr.date_range("1951-01-01", periods=840, freq="MS")
    offsets = rng.standard_normal((840, 1, 1), np.float32)
    sst, flux = (
        xr.DataArray(
            np.tile(year[name], (70, 1, 1)) + offsets, {"time": times, "lat": year.lat, "lon": year.lon}
        )
        for name in ("tos", "hflso")
    )
    weights, days, index = np.cos(np.radians(sst.lat)), sst.time.dt.days_in_month, analyses.nino34(sst)

    def compute_anomalies(field):
        return field.groupby("time.month") - field.groupby("time.month").mean()

    def regress(field, cause):
        x = compute_anomalies(cause)
        return (compute_anomalies(field) * x).mean("time") / (x * x).mean("time")

    def fit_drift():
        annual = (sst * days).groupby("time.year").sum(skipna=False) / days.groupby("time.year").sum()
        return annual.polyfit("year", 1).polyfit_coefficients[0]

    box = {"lat": slice(-5, 5), "lon": slice(190, 240)}
    pairs = {
        "global mean": (lambda: analyses.area_mean(sst), lambda: sst.weighted(weights).mean(("lat", "lon"))),
        "time mean": (lambda: analyses.time_mean(sst), lambda: sst.weighted(days).mean("time")),
        "drift map": (lambda: analyses.drift(sst), fit_drift),
        "Niño 3.4": (
            lambda: analyses.nino34(sst),
            lambda: compute_anomalies(
                sst.sel(box).weighted(weights.sel(lat=box["lat"])).mean(("lat", "lon"))
            ),
        ),
        "regression on an index": (lambda: analyses.regression(flux, index), lambda: regress(flux, index)),
        "regression cell by cell": (lambda: analyses.regression(flux, sst), lambda: regress(flux, sst)),
    }
    for name, functions in pairs.items():
        best, results = [np.inf, np.inf], [None, None]
        for side in (0, 1) * 3:
            start = time.process_time()
            results[side] = functions[side]()
            best[side] = min(best[side], time.process_time() - start)
        np.testing.assert_allclose(*results, atol=1e-3)
        print(f"{name}: {best[0]:.3f} s, xarray {best[1]:.3f} s, {best[1] / best[0]:.1f} times", flush=True)


def main(scratch, *parts):
    parts = parts or ("analyses", "surface", "interior", "long")
    if "analyses" in parts:
        benchmark_analyses()
    surface = make_one_degree_dataset(1).drop_dims("depth")
    if {"surface", "interior"} & {*parts}:
        with tempfile.TemporaryDirectory(dir=scratch) as directory:
            write_years(surface, Path(directory), 70)
            if "surface" in parts:
                measure(f"70 years of {len(surface) - 1} variables", Path(directory))
            if "interior" in parts:
                write_interior(surface, Path(directory), 70)
                measure(f"The same, with an annual ocean of {LEVEL_COUNT} levels", Path(directory))
    for years in (70, 700) if "long" in parts else ():
        with tempfile.TemporaryDirectory(dir=scratch) as directory:
            write_years(surface[["tos", "uas", "pr", "time_bnds"]], Path(directory), years)
            measure(f"{years} years of 3 variables", Path(directory))


if __name__ == "__main__":
    main(*sys.argv[1:])
