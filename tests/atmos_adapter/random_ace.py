"""A small network with random weights, and input files, all named and laid out as ACE2-ERA5's are."""

import json
import re
from datetime import timedelta
from pathlib import Path

import cftime
import dacite
import numpy as np
import torch
import xarray as xr
from fme.ace.stepper import StepperConfig
from fme.core.coordinates import HybridSigmaPressureCoordinate, LatLonCoordinates
from fme.core.dataset_info import DatasetInfo

from seamline.time import parse_date
from tests.atmos_adapter.reanalysis import build_land_fraction

STEP = timedelta(hours=6)
ACE2_SIZE = (384, 8)  # channels and layers
# Name: (mean, standard deviation). The network's outputs stay well within one standard deviation of the mean.
FORCING = {
    "land_fraction": (0.33, 0.45),
    "ocean_fraction": (0.57, 0.47),
    "sea_ice_fraction": (0.1, 0.28),
    "HGTsfc": (380.0, 850.0),
    "global_mean_co2": (3.5e-4, 3e-5),
    "DSWRFtoa": (300.0, 370.0),
}
PROGNOSTIC = {
    "PRESsfc": (1e5, 1000.0),
    "surface_temperature": (280.0, 15.0),
    "TMP2m": (280.0, 5.0),
    "Q2m": (5e-3, 1e-3),
    "UGRD10m": (4.0, 3.0),
    "VGRD10m": (-1.0, 3.0),
    **{f"air_temperature_{k}": (210.0 + 10 * k, 5.0) for k in range(8)},
    **{f"specific_total_water_{k}": (2e-6 * 3**k, 2e-8 * 3**k) for k in range(8)},
    **{f"eastward_wind_{k}": (16.0 - 2 * k, 5.0) for k in range(8)},
    **{f"northward_wind_{k}": (0.0, 5.0) for k in range(8)},
}
DIAGNOSTIC = {
    "LHTFLsfc": (80.0, 20.0),
    "SHTFLsfc": (15.0, 10.0),
    "DSWRFsfc": (170.0, 30.0),
    "USWRFsfc": (20.0, 5.0),
    "DLWRFsfc": (320.0, 20.0),
    "ULWRFsfc": (375.0, 20.0),
    "USWRFtoa": (100.0, 20.0),
    "ULWRFtoa": (240.0, 20.0),
    "PRATEsfc": (3e-5, 1e-5),
    "tendency_of_total_water_path_due_to_advection": (0.0, 1e-5),
    "TMP850": (275.0, 5.0),
    "h500": (5500.0, 100.0),
}
CORRECTOR = {
    "conserve_dry_air": True,
    "moisture_budget_correction": "advection_and_precipitation",
    "force_positive_names": ["Q2m", "PRATEsfc", "DSWRFsfc", "USWRFsfc"],
}


def write_random_ace(
    directory,
    shape=(180, 360),
    legacy=True,
    start="2001-01-01",
    days=2,
    land_fraction=None,
    calendar="proleptic_gregorian",
    stochastic=False,
    size=(8, 1),
    statistics=None,
    stepper_config=None,
    renamed=None,
    unit_gain=False,
    **step_config,
):
    """Write a checkpoint, an initial condition and yearly forcing, and return the `atmosphere` section.

    `start` is text in `calendar`, or a date. `statistics` replaces the (mean, std) of outputs by name, or adds
    outputs. `renamed` gives variables other names, and further keywords replace keys of fme's step configuration.
    `unit_gain` scales the weights so that every layer shapes the output, as in a trained network. The output
    is then too extreme to couple.
    """
    directory = Path(directory)
    (directory / "forcing_data").mkdir(parents=True, exist_ok=True)
    start = parse_date(start, calendar) if isinstance(start, str) else start
    lat = np.degrees(np.arcsin(np.polynomial.legendre.leggauss(shape[0])[0]))
    lon = (np.arange(shape[1]) + 0.5) * 360 / shape[1]
    land = np.float32(
        build_land_fraction(lat, lon) if land_fraction is None else np.broadcast_to(land_fraction, shape)
    )
    section = {
        "model": "ace",
        "checkpoint": str(directory / "ckpt.tar"),
        "initial_condition": str(directory / "ic.nc"),
        "forcing": str(directory / "forcing_data"),
    }

    renamed = renamed or {}
    step = json.dumps(_build_step_config(stochastic, size, statistics or {}) | step_config)
    step = json.loads(re.sub(r'"(\w+)"', lambda match: f'"{renamed.get(match[1], match[1])}"', step))
    torch.save(
        {"stepper": _build_stepper_state(step, stepper_config or {}, lat, lon, legacy, unit_gain)},
        section["checkpoint"],
    )

    dates = [start + i * STEP for i in range(round(4 * days) + 1)]
    for year in sorted({date.year for date in dates}):
        in_year = [date for date in dates if date.year == year]
        write_fields(
            directory / "forcing_data" / f"forcing_{year}.nc",
            _build_forcing(in_year, lat, land),
            in_year,
            lat,
            lon,
            renamed,
        )

    starts, rng = [start - 4 * STEP, start, start + 4 * STEP], np.random.default_rng(0)
    state = {name: rng.normal(mean, std / 10, (3, *shape)) for name, (mean, std) in PROGNOSTIC.items()}
    state["surface_temperature"] = _build_forcing(starts, lat, land)["surface_temperature"]
    write_fields(section["initial_condition"], state, starts, lat, lon, renamed)
    return section


def _build_step_config(stochastic, size, statistics):
    statistics = FORCING | PROGNOSTIC | DIAGNOSTIC | statistics
    size = dict(zip(("embed_dim", "num_layers"), size, strict=True))
    return {
        "builder": {"type": "NoiseConditionedSFNO", "config": size | {"noise_embed_dim": 4}}
        if stochastic
        else {"type": "SphericalFourierNeuralOperatorNet", "config": size | {"operator_type": "dhconv"}},
        "in_names": [*FORCING, *PROGNOSTIC],
        "out_names": [name for name in statistics if name not in FORCING],
        "next_step_forcing_names": ["DSWRFtoa"],
        "normalization": {
            "network": {
                "means": {name: mean for name, (mean, _) in statistics.items()},
                "stds": {name: std for name, (_, std) in statistics.items()},
            }
        },
        "ocean": {"surface_temperature_name": "surface_temperature", "ocean_fraction_name": "ocean_fraction"},
        "corrector": CORRECTOR,
    }


def _build_stepper_state(step, stepper_config, lat, lon, legacy, unit_gain):
    levels = HybridSigmaPressureCoordinate(ak=torch.zeros(9), bk=torch.linspace(0, 1, 9))
    axes = LatLonCoordinates(lat=torch.tensor(lat).float(), lon=torch.tensor(lon).float())
    config = dacite.from_dict(
        StepperConfig, {"step": {"type": "single_module", "config": step}} | stepper_config
    )
    stepper = config.get_stepper(
        DatasetInfo(horizontal_coordinates=axes, vertical_coordinate=levels, timestep=STEP)
    )
    generator = torch.Generator().manual_seed(0)
    std = 0.08 * (8 / step["builder"]["config"].get("embed_dim", 8)) ** 0.5
    for weights in stepper.modules.parameters():  # all of them: default weights ignore the noise input
        weights.data.copy_(std * torch.randn(weights.shape, generator=generator))
    if unit_gain:
        for name, weights in stepper.modules.named_parameters():
            scale_to_unit_gain(name, weights.data.div_(std))
    state = stepper.get_state()
    if not legacy:
        return state
    normalizer = step["normalization"]["network"]
    return {
        "config": step | {"normalization": normalizer},
        "module": state["step"]["module"],
        "normalizer": normalizer,
        "img_shape": (len(lat), len(lon)),
        "area": axes.area_weights.cpu(),
        "sigma_coordinates": {"ak": levels.ak, "bk": levels.bk},
    }


def scale_to_unit_gain(name, weights):
    """Scale standard normal `weights` in place."""
    if not name.endswith("weight"):
        weights.mul_(0.2)
    elif weights.ndim == 1:  # a norm's scale
        weights.mul_(0.2).add_(1)
    else:
        weights.div_(weights.shape[1] ** 0.5)


def _build_forcing(dates, lat, land):
    """Every time-dependent variable differs between consecutive times, so that an off-by-one time index is detected."""
    days = cftime.date2num(dates, "hours since 2001-01-01")[:, None, None] / 24
    row, column = np.radians(lat)[:, None], np.linspace(0, 2 * np.pi, land.shape[1], endpoint=False)
    wave = np.sin(column + days)
    concentration = np.float32(np.clip((np.abs(lat)[:, None] - 60 + 4 * wave) / 15, 0, 0.97))
    ice = concentration * (1 - land)
    return {
        "land_fraction": land,
        "HGTsfc": 1000 * land,
        "sea_ice_fraction": ice,
        "ocean_fraction": 1 - land - ice,
        "surface_temperature": 272 + 28 * np.cos(row) ** 2 - 20 * concentration + 0.5 * wave,
        "DSWRFtoa": 1200 * np.cos(row) * np.cos(column + 2 * np.pi * days).clip(0),
        "global_mean_co2": 3.7e-4 + 1e-5 * np.sin(days.ravel()),
    }


def write_fields(path, fields, dates, lat, lon, renamed):
    dims = {1: ("time",), 2: ("latitude", "longitude"), 3: ("time", "latitude", "longitude")}
    time = {"units": "hours since 1940-01-01 12:00:00", "calendar": dates[0].calendar}
    xr.Dataset(
        {renamed.get(name, name): (dims[values.ndim], np.float32(values)) for name, values in fields.items()},
        {"time": ("time", cftime.date2num(dates, **time), time), "latitude": lat, "longitude": lon},
    ).to_netcdf(path)
