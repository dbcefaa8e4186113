"""The Python API. An input is an xarray object, a run directory, a CF file, or a list of these."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import numpy as np
import xarray as xr

from coupler.plugins.emulators.duplicates import drop_duplicate_years, require_disjoint
from coupler.plugins.emulators.emulator import Emulator, Fitter, InitialState, regrid_nearest
from coupler.plugins.emulators.ensembles import build_noise, simulate_ensemble
from coupler.plugins.emulators.experiment import Experiment, split_train_test
from coupler.plugins.emulators.models import get_model
from coupler.plugins.emulators.reading import Inputs, list_inputs, read_annual_dataset, read_each_source
from coupler.plugins.emulators.store import load, save
from seamline.errors import SetupError
from seamline.io import time_axis

__all__ = ["experiment", "fit", "forecast", "load", "save", "score"]

DEFAULT_MODELS = ("persistence", "lim", "rc", "rcn", "ae", "aercn", "blend")
FORECAST_FORMAT_ATTRIBUTE = "seamline_forecast_format"
_STANDARD_NAMES = {"tas": "air_temperature", "tos": "sea_surface_temperature", "ts": "surface_temperature"}


def fit(
    train: Inputs,
    model: str = "blend",
    *,
    detrend: int = 0,
    latent: int | None = None,
    variable: str | None = None,
    pretrain: Inputs = (),
    seed: int = 0,
) -> Emulator:
    """Fit one model to all years of `train`.

    Args:
        train: Annual or finer means. Members may be separate inputs. Duplicate years are excluded.
        model: A key of `models.MODELS`.
        detrend: Degree of the polynomial in the year to remove from each cell; 0 removes the mean.
        latent: Number of latent variables. Defaults to 16, or fewer for a short record.
        variable: "tas", "tos" or "ts". Defaults to the first that is present.
        pretrain: Output of other climate models, for the `*_mme` models.
        seed: Seeds the reservoir and network weights.
    """
    get_model(model, bool(list_inputs(pretrain)))
    dataset = drop_duplicate_years(read_annual_dataset(train, variable))
    pretraining_datasets = read_each_source(pretrain, dataset.variable)
    fitter = Fitter.from_dataset(dataset, detrend, latent, seed, pretraining_datasets, overwrite=True)
    return fitter.fit(model)


def forecast(
    emulator: Emulator,
    years: int = 10,
    members: int = 100,
    *,
    start: Inputs | None = None,
    noise: str | None = None,
    seed: int = 0,
) -> xr.Dataset:
    """Forecast an ensemble of annual means in K, with dimensions (member, time) and those of the grid.

    Args:
        emulator: From `fit` or `load`.
        years: Number of years to forecast.
        members: Ensemble size.
        start: The forecast begins after the last year of this input. Defaults to the training data.
        noise: A key of `ensembles.NOISES`. Defaults to `emulator.default_noise`.
        seed: Seeds the noise.
    """
    cells, name, initial_state = emulator.cells, emulator.variable, emulator.initial_state
    if start is not None:
        dataset = read_annual_dataset(start, name).select_cells(cells)
        if not len(dataset.years):
            raise SetupError(
                f"{dataset.name} has no complete year.", "Pass at least one complete year as start."
            )
        initial_state = InitialState.from_dataset(
            replace(dataset, values=emulator.scaler.standardize(dataset))
        )
    values = simulate_ensemble(emulator, initial_state, build_noise(emulator, noise), years, members, seed)

    seconds = time_axis.get_month_starts(
        12 * (initial_state.year + 1 + np.arange(years + 1)), emulator.calendar
    )
    bounds = (np.column_stack([seconds[:-1], seconds[1:]]) - seconds[0]) / time_axis.DAY
    time_attributes = {
        "units": f"days since {initial_state.year + 1:04d}-01-01",
        "calendar": emulator.calendar,
    }
    lon, lat = cells.grid_lon, cells.grid_lat
    is_regular = (lon == lon[0]).all() and (lat == lat[:, :1]).all()
    horizontal_dims = ("lat", "lon") if is_regular else ("y", "x")
    attributes = {"standard_name": _STANDARD_NAMES[name], "units": "K", "cell_methods": "time: mean"}
    output = xr.Dataset(
        {
            name: (("member", "time", *horizontal_dims), values, attributes),
            "time_bnds": (("time", "bnds"), bounds),
        },
        {
            "member": ("member", np.arange(members, dtype=np.int32), {"standard_name": "realization"}),
            "time": (
                "time",
                bounds.mean(axis=1),
                {"standard_name": "time", "bounds": "time_bnds", **time_attributes},
            ),
            "lat": (
                *(("lat", lat[:, 0]) if is_regular else (horizontal_dims, lat)),
                _build_axis_attributes("latitude", "north"),
            ),
            "lon": (
                *(("lon", lon[0]) if is_regular else (horizontal_dims, lon)),
                _build_axis_attributes("longitude", "east"),
            ),
        },
        {
            "Conventions": "CF-1.8",
            "source": f"Seamline {version('seamline')}, emulator {emulator.model}",
            "comment": f"Noise: {noise or emulator.default_noise}. Seed: {seed}.",
            FORECAST_FORMAT_ATTRIBUTE: "1",
        },
    )
    for axis in ("time", "time_bnds", *(horizontal_dims if is_regular else ())):
        output[axis].encoding["_FillValue"] = None  # CF forbids missing values in coordinate variables
    return xr.decode_cf(output, decode_times=xr.coders.CFDatetimeCoder(use_cftime=True))


def experiment(
    train: Inputs,
    test: Inputs | None = None,
    *,
    detrend: int = 0,
    latent: int | None = None,
    variable: str | None = None,
    pretrain: Inputs = (),
    seed: int = 0,
) -> Experiment:
    """Prepare training and test data for scores and analyses.

    Without `test`, the last fifth of `train` is held out. The other arguments are those of `fit`.
    """
    dataset = drop_duplicate_years(read_annual_dataset(train, variable))
    pretraining_datasets = read_each_source(pretrain, dataset.variable)
    if test is None:
        dataset, test_dataset = split_train_test(dataset, latent)
    else:
        test_dataset = read_annual_dataset(test, dataset.variable).select_cells(dataset.cells)
        require_disjoint(dataset, test_dataset)
        test_dataset = drop_duplicate_years(test_dataset)
    for pretraining_dataset in pretraining_datasets:
        require_disjoint(regrid_nearest(pretraining_dataset, dataset.cells), test_dataset)
    fitter = Fitter.from_dataset(dataset, detrend, latent, seed, pretraining_datasets, overwrite=True)
    return Experiment(fitter, test_dataset)


def score(
    train: Inputs,
    test: Inputs | None = None,
    models: Sequence[str] = DEFAULT_MODELS,
    *,
    noise: str | None = None,
    **options: Any,
) -> xr.Dataset:
    """Return the one-year skill of each model, lowest RMSE first. `options` are passed to `experiment`."""
    return experiment(train, test, **options).scores(models, noise)


def _build_axis_attributes(name: str, direction: str) -> dict[str, str]:
    return {"standard_name": name, "units": f"degrees_{direction}"}
