"""Load and step an atmosphere as the worker does."""

from datetime import timedelta
from pathlib import Path

import numpy as np

from atmos_adapter.registry import load_atmosphere
from seamline.fields import ATMOSPHERE_FIELDS
from seamline.time import Window, parse_date

STEP = timedelta(hours=6)


def make_period(start="2001-01-01", days=1, calendar="proleptic_gregorian"):
    date = parse_date(start, calendar)
    return Window(date, date + timedelta(days=days))


def load(section, period):
    keys = {key: value for key, value in section.items() if key != "model"}
    return load_atmosphere(section["model"], keys, period, Path("run.yaml"))


def build_uniform_surface(atmosphere, temperature=280.0, ice=0.25, coupled=1.0):
    values = {
        "surface_temperature": temperature,
        "sea_temperature": 280.0,
        "ice_fraction": ice,
        "coupled": coupled,
    }
    return {name: np.full(atmosphere.description.grid.shape, value) for name, value in values.items()}


def run(atmosphere, period, surface=None, member=0, state=None):
    """Return the final state and each window's fields. `surface` is constant, or a function of the window's start."""
    surface = surface or build_uniform_surface(atmosphere)
    state = state or atmosphere.start(period.start, member)
    outputs = []
    for window in period.split(atmosphere.description.step):
        state, fields = atmosphere.advance(
            state, surface(window.start) if callable(surface) else surface, window
        )
        outputs.append(fields)
    return state, outputs


def assert_valid(outputs):
    for fields in outputs:
        for name, values in fields.items():
            low, high = ATMOSPHERE_FIELDS[name].valid
            assert low <= values.min() and values.max() <= high, (name, values.min(), values.max())
