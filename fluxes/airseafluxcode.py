"""Calls the AirSeaFluxCode package in SI units, without its logging and warnings."""

import importlib
import threading
import warnings
from unittest import mock

import numpy as np

from fluxes.ecmwf import Inputs, Solution

_SKIN_METHODS = ("ecmwf", "Beljaars", "C30", "C35")  # the others are calibrated to the bulk SST
_MIN_AIR_TEMPERATURE = (
    200.0  # K. With any colder point, AirSeaFluxCode interprets the whole array as Celsius.
)
_TOLERANCES = ["all", 0.01, 0.01, 1e-5, 1e-3, 0.1, 0.1]  # as in the ACE2-NEMO coupler
_CALL_LOCK = threading.Lock()


def overwrite_where_solved(
    inputs: Inputs, wind_height: float, air_height: float, with_skin: bool, out: Solution, method: str
) -> int:
    """Overwrite the kernel's solution in `out` where `method` converges. Return the unsolved count."""
    present = np.isfinite(out.stress)
    # At zero wind speed, AirSeaFluxCode returns its first guess as if it had converged.
    indices = np.flatnonzero(
        present & (inputs.wind_speed > 0) & (inputs.air_temperature >= _MIN_AIR_TEMPERATURE)
    )
    if indices.size == 0:
        return int(present.sum())
    solution = _solve(
        Inputs(*(array[indices].astype(float) for array in inputs)),
        wind_height,
        air_height,
        with_skin,
        method,
    )
    solved = np.isfinite(solution).all(axis=0)
    for target, values in zip(out, solution, strict=True):
        target[indices[solved]] = values[solved]
    return int(present.sum() - solved.sum())


def _solve(inputs: Inputs, wind_height: float, air_height: float, with_skin: bool, method: str) -> Solution:
    package = importlib.import_module("AirSeaFluxCode.AirSeaFluxCode")
    skin = int(with_skin and method in _SKIN_METHODS)
    # Unpatched, it opens a log file in the working directory and reconfigures the root logger.
    with (
        _CALL_LOCK,
        mock.patch.object(package, "logging"),
        mock.patch("AirSeaFluxCode.util_subs.utils.inspect"),  # skips slow stack inspection
        warnings.catch_warnings(action="ignore"),
        np.errstate(all="ignore"),
    ):
        table = package.AirSeaFluxCode(
            inputs.wind_speed,
            inputs.air_temperature,
            inputs.sea_temperature,
            SST_fl="skin" if method in _SKIN_METHODS and not skin else "bulk",
            meth=method,
            lat=inputs.latitude,
            hum=["q", inputs.specific_humidity * 1000],
            P=inputs.pressure / 100,
            Rs=np.maximum(inputs.shortwave_down, 0),
            Rl=inputs.longwave_down,
            hin=[wind_height, air_height],
            cskin=skin,
            wl=skin,
            L="tsrv",
            maxiter=50,
            tol=_TOLERANCES,
            out_var=["tau", "sensible", "latent", "dter", "dtwl"],
        )
    stress, sensible, latent, cool_skin, warm_layer = table.drop(columns="flag").to_numpy().T
    return Solution(stress, sensible, latent, inputs.sea_temperature + cool_skin + warm_layer)
