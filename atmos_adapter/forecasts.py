"""The optional methods of an adapter that forecasts use, and the perturbation that separates their members."""

from typing import Any

import numpy as np

from atmos_adapter.dates import replace_year
from atmos_adapter.interface import Atmosphere
from seamline.errors import SetupError
from seamline.fields import Fields
from seamline.time import Date

SURFACE_NOISE = 0.01  # K


def set_forecast_start(atmosphere: Atmosphere[Any], start: Date | None) -> None:
    """Until the next call, `atmosphere` uses no observation later than `start`. None removes the limit."""
    if hasattr(atmosphere, "set_forecast_start"):
        atmosphere.set_forecast_start(start)


def require_forecast(atmosphere: Atmosphere[Any], start: Date, cold_member_count: int) -> None:
    """Raise `SetupError` if a forecast from `start` needs a later observation, or an input that is missing.

    The members below `cold_member_count` begin with `atmosphere.start`.
    """
    set_forecast_start(atmosphere, start)
    if hasattr(atmosphere, "require_forecast"):
        atmosphere.require_forecast(start, cold_member_count)


def require_earlier_state(stored_time: Date, start: Date) -> None:
    """Refuse an initial state that is re-dated to the `start` of a forecast from a later time."""
    if replace_year(stored_time, stored_time.year, start.calendar) > start:
        raise SetupError(
            f"atmosphere.initial_time={stored_time} is later than the forecast's start, {start}.",
            "Provide an initial state for each start, or choose an earlier one.",
        )


def perturb_restored_state[State](
    atmosphere: Atmosphere[State], state: State, surface: Fields, seed: int
) -> tuple[State, Fields]:
    """Return the arguments of a member's first step: new random numbers, and noise on the surface temperature."""
    if hasattr(atmosphere, "reseed"):
        state = atmosphere.reseed(state, seed)
    noise = np.random.default_rng(seed).normal(0, SURFACE_NOISE, atmosphere.description.grid.shape)
    names = ("surface_temperature", "sea_temperature")
    return state, surface | {name: surface[name] + noise.astype(np.float32) for name in names}
