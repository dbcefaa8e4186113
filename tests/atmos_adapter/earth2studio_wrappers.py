"""earth2studio's FCN3 and CAMulator wrappers on a 10-degree grid, around analytic stubs of their networks."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import torch
import xarray as xr
from earth2studio.models.px import FCN3, camulator
from earth2studio.utils import coord_array

from tests.atmos_adapter.earth2studio_models import STATE
from tests.atmos_adapter.reanalysis import LAT, LON, build_land_fraction, compute_shortwave

STEP_SECONDS = 21600
COS_LAT = np.cos(np.radians(LAT))[:, None].clip(0) + 0 * LON


def build_signature(variables):
    coords = {"lead_time": np.zeros(1, "m8[h]"), "variable": np.array(variables), "lat": LAT, "lon": LON}
    return coord_array(("batch", "time", *coords), coords, dynamic=("batch", "time"))


class RedNoiseCore(torch.nn.Module):
    """Has makani's interface for a noise state that persists between steps. It warms t2m by that noise."""

    def __init__(self):
        super().__init__()
        self.model = SimpleNamespace(preprocessor=self)

    def set_rng(self, reset, seed):
        self.generator = torch.Generator().manual_seed(seed)

    def update_internal_state(self, replace_state):
        innovation = 0.1 * torch.randn(len(LAT), len(LON), generator=self.generator)
        self.noise = innovation if replace_state else 0.9 * self.noise + innovation

    def get_internal_state(self, tensor):
        return self.noise

    def set_internal_state(self, noise):
        self.noise = noise

    def forward(self, x, times, normalized_data, replace_state):
        self.update_internal_state(replace_state)
        output = x.clone()
        output[:, STATE.index("t2m")] += self.noise
        output[:, STATE.index("v10m")] = times[0].year / 1000
        return output


class SmallFcn3(FCN3):
    def __init__(self):
        FCN3.__init__.__wrapped__(self, RedNoiseCore(), STATE)  # the stub core needs no makani
        self.set_rng(0)

    def input_coords(self):
        return build_signature(self.variables)


class BulkCore(torch.nn.Module):
    """Works as CAMulator's network does: rows from south to north, J m-2 per step, and stress on the air."""

    def forward(self, x):
        state, (_, _, insolation, sst, ice_fraction, _) = x[0, :130, 0], x[0, 130:, 0]
        self.sst, self.ice_fraction = sst.flip(0).numpy(), ice_fraction.flip(0).numpy()
        output = dict(zip(camulator.PROGNOSTIC_VARIABLES, state, strict=True))
        output["t2m"] = 0.5 * (output["t2m"] + sst - 1)
        speed, ones = 0.8 * torch.hypot(output["u31k"], output["v31k"]), torch.ones_like(sst)
        heat_fluxes = {
            "msdwswrf": insolation,
            "msuwswrf": 0.1 * insolation,
            "msdwlwrf": 340 * ones,
            "msuwlwrf": 390 + 5 * (sst - 288),
            "msshf": -(20 + 1 * (sst - 288)),
            "mslhf": -(80 + 3 * (sst - 288)),
        }
        output |= {name: STEP_SECONDS * flux for name, flux in heat_fluxes.items()}
        output |= {
            "ws10m": speed,
            "iews": -1.2e-3 * speed * output["u31k"],
            "inss": -1.2e-3 * speed * output["v31k"],
            "tp06": 7e-4 * ones,
            "e06": output["mslhf"] / 2.5e9,
            "mtuwlwrf": 200 * ones,
        }
        return torch.stack([output.get(name, 0 * ones) for name in camulator.OUTPUT_VARIABLES])[None, :, None]


class SmallCamulator(camulator.CAMulator):
    """With identity normalisation, and the real mass, water and energy fixers."""

    def __init__(self):
        shape, tracer_count = COS_LAT.shape, len(camulator._TRACERS)
        super().__init__(
            BulkCore(),
            center=torch.zeros(147, *shape),
            scale=torch.ones(147, *shape),
            forcing_center=torch.zeros(4),
            forcing_scale=torch.ones(4),
            tracer_center=torch.zeros(tracer_count),
            tracer_scale=torch.ones(tracer_count),
            statics=torch.zeros(2, *shape),
            hyai=torch.zeros(33),
            hybi=torch.linspace(0, 1, 33),
            area=torch.tensor(COS_LAT + 1e-3),
            phis=torch.zeros(shape),
            forcing_data_source=CamulatorData(),
            wind_filter=False,
        )

    def input_coords(self):
        return build_signature(camulator.PROGNOSTIC_VARIABLES)


def make_camulator():
    return SmallCamulator()


def make_fcn3():
    return SmallFcn3()


class CamulatorData:
    """An initial state, a land mask and the forcing, at any time."""

    sst_offset = 0

    def __call__(self, time, variable):
        temperature = 258 + 41 * COS_LAT
        hours = pd.date_range(time[0], periods=7, freq="1h")[1:]
        fields = {
            "u": 6 * np.cos(4 * np.radians(LAT))[:, None] + 0 * LON,
            "v": 3,
            "t": temperature - 1,
            "qtot": 3e-3 * np.exp(0.06 * (temperature - 273)),
            "sp": 1e5,
            "t2m": temperature,
            "lsm": build_land_fraction(LAT, LON),
            "mtdwswrf": compute_shortwave(hours).mean(axis=0),
            "sst": 283 + self.sst_offset,
            "sic": 0,
            "global_mean_co2": 400,
        }
        values = [fields.get(name, fields.get(name.rstrip("k0123456789"))) + 0 * COS_LAT for name in variable]
        coords = {"time": time, "variable": variable, "lat": LAT, "lon": LON}
        return xr.DataArray(np.stack(values)[None], coords, tuple(coords))


class WarmingForcing(CamulatorData):
    """The SST rises by 1 K every 6 hours of the day."""

    def __call__(self, time, variable):
        self.sst_offset = pd.Timestamp(time[0]).hour / 6
        return super().__call__(time, variable)


class CelsiusForcing(CamulatorData):
    sst_offset = -273.15
