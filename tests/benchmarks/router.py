"""The router's time per window at the paper's resolution, compared with one call of AirSeaFluxCode.

The real loop runs on ORCA1 with ERA5 fields, through the real file queues and NEMO's conversions.
OASIS calls are stubbed. The worker's replies are written between the timed calls.
"""

import statistics
import time
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import numpy as np
import xarray as xr

from coupler.config.settings import RunSettings
from coupler.oceans.nemo import exchange
from coupler.oceans.nemo.exchange_config import ExchangeConfig
from coupler.router.driver import LegDriver
from coupler.rundir.directory import RunDirectory
from coupler.rundir.legs import Leg
from coupler.transport.launch import Launch
from coupler.transport.messages import StepReply
from nemo_config import read_grid
from seamline.description import Description
from seamline.grid import LatLonGrid
from seamline.time import format_date
from tests.benchmarks.bench_fluxes import ORCA1_POINTS, airseafluxcode_time
from tests.fluxes.samples import ERA5, compute_humidity, load_era5_inputs
from tests.shared_data import get_shared_file

STEP = timedelta(hours=6)


def load_era5_fields():
    """A grid and four windows of the fields that ACE2 provides. ERA5's file has no turbulent heat or rain."""
    era5 = xr.load_dataset(get_shared_file(ERA5))
    lat, lon = (era5[name].values for name in era5.t2m.dims[1:])
    wind = np.hypot(era5.u10, era5.v10)
    fields = {
        "eastward_wind": era5.u10,
        "northward_wind": era5.v10,
        "air_temperature": era5.t2m,
        "specific_humidity": compute_humidity(era5.d2m, era5.sp),
        "pressure": era5.sp,
        "shortwave_down": era5.ssrd.clip(min=0) / 3600,
        "longwave_down": era5.strd / 3600,
        "precipitation": 5e-6 * wind,
        "shortwave_net": era5.ssr.clip(min=0) / 3600,
        "longwave_net": era5.str / 3600,
        "sensible_heat": 1.5 * wind * (era5.t2m - era5.skt),
        "latent_heat": -12 * wind,
    }
    windows = [{name: field.values[i].astype(np.float32) for name, field in fields.items()} for i in range(4)]
    return LatLonGrid(lon, lat, era5.lsm.values[0].clip(0, 1)), windows


class OasisStub:
    """Answers each get with EC-Earth's annual mean."""

    def __init__(self, *_):
        sst = xr.load_dataset(get_shared_file("grids/orca1/ecearth4_oce_T_1990.nc")).tos.fillna(0).values[0]
        ice = xr.load_dataset(get_shared_file("grids/orca1/ecearth4_ice_1990.nc")).siconc.fillna(0).values[0]
        self.default_field = np.full(sst.shape, 0.1)
        self.fields = {
            "O_SSTSST": sst + 273.15,
            "OIceFrc": ice,
            "O_TepIce": 273 - 20 * ice,
            "O_AlbIce": 0.7 * ice,
        }
        self.fields = {name: values.astype(float) for name, values in self.fields.items()}

    def get(self, name, seconds):
        return self.fields.get(name, self.default_field)

    def put(self, name, seconds, values):
        pass


def build_driver(directory, atmosphere, provides):
    section = {"start": "2019-07-01", "length": "30 days", "atmosphere": {"model": "none"}}
    settings = RunSettings(**section, ocean={"model": "nemo", "folder": directory, "rivers": "routed"})
    grid, launch = (
        read_grid(get_shared_file("grids/orca1/ecearth3_grid.nc")),
        Launch(RunDirectory(directory), "bench"),
    )
    launch.create()
    launch.get_reply_queue(0).directory.mkdir(parents=True)
    launch.publish_description(Description("ERA5", atmosphere, STEP, settings.calendar, provides))
    launch.publish_ocean("ORCA1", grid)
    leg = Leg(settings.list_members()[0], settings.period, STEP, launch.root / "leg", None)
    leg.output.mkdir(parents=True)
    ExchangeConfig(version="5.0", shape=grid.wet.shape, ice_steps=4, receives_runoff=True).write(leg.work)
    with mock.patch.object(exchange, "OasisComponent", OasisStub):
        return launch, LegDriver(
            launch, settings, leg, 0, lambda wet: exchange.NemoExchange(settings.ocean, leg, wet)
        )


def measure_window_times():
    atmosphere, fields = load_era5_fields()
    with TemporaryDirectory() as directory:
        launch, driver = build_driver(Path(directory), atmosphere, tuple(fields[0]))
        times = []
        for index, window in enumerate(driver.windows):
            launch.get_reply_queue(0).send(StepReply(0, 0, format_date(window.start), fields[index % 4]))
            start_time = time.perf_counter()
            driver.loop.run_coupling_step(window)
            times.append(time.perf_counter() - start_time)
            launch.get_request_queue().receive_all()
    return times[4:]


def measure():
    """Seconds: the router's median window, and AirSeaFluxCode's best call."""
    return statistics.median(measure_window_times()), airseafluxcode_time(load_era5_inputs(ORCA1_POINTS))


if __name__ == "__main__":
    router, reference = measure()
    print(f"router {router * 1e3:.2f} ms, AirSeaFluxCode {reference * 1e3:.0f} ms: {reference / router:.0f}x")
