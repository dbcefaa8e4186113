"""A fitted statistical emulator as a baseline, started from the reference's years before each start."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from coupler.plugins.emulators.emulator import Emulator, InitialState
from coupler.plugins.emulators.ensembles import build_noise, simulate_ensemble
from coupler.plugins.emulators.reading import read_annual_dataset
from coupler.plugins.maps import find_nearest_cells, sample_cells
from coupler.plugins.sources import HorizontalGrid, Input
from coupler.plugins.verification.hindcasts import Ensemble
from coupler.plugins.verification.skill import Predictor
from seamline.errors import SetupError
from seamline.fields import Array
from seamline.io.units import find_conversion
from seamline.time import Window, format_date


def build_emulator_predictor(
    emulator: Emulator, reference: Sequence[Input], grid: HorizontalGrid, units: str
) -> Predictor:
    """Return a predictor on `grid` in `units`, with as many members as each forecast."""
    dataset = read_annual_dataset(reference, emulator.variable).select_cells(emulator.cells)
    dataset = replace(dataset, values=emulator.scaler.standardize(dataset))
    cells = find_nearest_cells(emulator.cells.grid_lon, emulator.cells.grid_lat, grid.lon, grid.lat).ravel()
    noise, offset = build_noise(emulator, None), find_conversion("K", units).offset

    def predict(ensemble: Ensemble, period: Window) -> Array | None:
        if period.start.dayofyr != 1:
            raise SetupError(
                f"The emulator forecasts calendar years, and a lead starts on {format_date(period.start)}.",
                "Omit --emulator, or pass monthly forecasts.",
            )
        last_year = ensemble.origin.year - 1
        for rows in dataset.segments:
            if dataset.years[rows.start] <= last_year <= dataset.years[rows.stop - 1]:
                stop = rows.start + last_year - int(dataset.years[rows.start]) + 1
                state = InitialState.from_dataset(dataset.select_segments([slice(rows.start, stop)]))
                year_count, member_count = period.start.year - last_year, len(ensemble.members)
                fields = simulate_ensemble(emulator, state, noise, year_count, member_count, seed=last_year)
                return np.array([sample_cells(field, cells) for field in fields[:, -1]]) + offset
        return None

    return predict
