"""earth2studio's own model classes, and a data source for them, as a user's module would offer them."""

from collections import OrderedDict

import numpy as np
import xarray as xr
from earth2studio.models.px import DataReplay, Persistence

from tests.atmos_adapter.reanalysis import LAT, LON, make_era5_dataset

GRID = OrderedDict(lat=LAT[:-1], lon=LON)  # without the South Pole, as FourCastNet's
STATE = ["u10m", "v10m", "t2m", "d2m", "sp"]


class SyntheticEra5:
    def __init__(self):
        data = make_era5_dataset("2000-12-31", 73).rename(
            valid_time="time", latitude="lat", longitude="lon", u10="u10m", v10="v10m"
        )
        six_hours = (
            data[["ssrd", "strd", "tp"]].rolling(time=6).sum().rename(ssrd="ssrd06", strd="strd06", tp="tp06")
        )
        self.data = (
            data.merge(six_hours, compat="equals")
            .assign(sst=data.t2m.where(data.lsm < 0.5))
            .drop_vars("number")
        )

    def __call__(self, time, variable):
        return self.data[list(variable)].sel(time=time).to_dataarray().transpose("time", ...)


class StochasticRelaxation(Persistence):
    """Has two input times and noise. Its air temperature relaxes toward the SST."""

    stochastic = True

    def set_rng(self, seed, reset=True):
        self.rng = np.random.default_rng(seed)

    def initialize(self, x):
        output, air_temperature = self._forward(x), x.values[:, :, 2].mean(axis=1, keepdims=True)
        difference = np.nan_to_num(output.values[:, :, 5] - air_temperature)
        output.values[:, :, 2] = (
            air_temperature + 0.3 * difference + self.rng.normal(0, 0.1, air_temperature.shape)
        )
        return output, x.isel(lead_time=[-1])

    def step(self, y, state):
        return self.initialize(xr.concat([state, y], "lead_time"))


class RetainedSst(Persistence):
    """Takes `sst` as an input but does not predict it. Its air temperature equals the SST."""

    def output_coords(self, input_coords):
        return super().output_coords(input_coords).isel(variable=slice(-1))

    def initialize(self, x):
        return self.step(x.isel(variable=slice(-1)), {"sst": x.isel(variable=[-1])})

    def step(self, y, state):
        output = y.assign_coords(lead_time=y.lead_time + self._dt).copy(deep=True)
        output.values[:, :, 2] = np.nan_to_num(state["sst"].values[:, :, 0], nan=280)
        return output, state


class UnstorableState(Persistence):
    def initialize(self, x):
        return self._forward(x), {"noise": np.random.default_rng()}


class InterruptedDownload:
    @classmethod
    def load_default_package(cls):
        return None

    @classmethod
    def load_model(cls, package):
        raise EOFError("peer closed connection")


def make_replay():
    return DataReplay(SyntheticEra5(), [*STATE, "ssrd06", "strd06", "tp06"], GRID | {"lat": LAT})


def make_persistence():
    return Persistence(STATE, GRID, dt=np.timedelta64(3, "h"))


def make_stochastic():
    return StochasticRelaxation([*STATE, "sst"], GRID, history=2)


def make_regional():
    return Persistence(STATE, OrderedDict(y=LAT, x=LON))


def make_retained_sst():
    return RetainedSst([*STATE, "sst"], GRID)


def make_unstorable_state():
    return UnstorableState(STATE, GRID)
