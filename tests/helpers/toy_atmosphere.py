"""A quick stochastic atmosphere with memory, into which tests can inject faults."""

import json
import os
import time
from dataclasses import dataclass, replace
from datetime import timedelta

import numpy as np

from seamline.description import Description
from seamline.errors import SetupError
from seamline.grid import LatLonGrid
from seamline.settings import RunPath, Section
from seamline.time import format_date


@dataclass(frozen=True)
class State:
    member: int
    air_temperature: np.ndarray | None
    random: dict


def rain_at(date):
    """Precipitation that tells which window it belongs to."""
    return 1e-6 * (date.day + date.hour / 24)


class Toy:
    class Settings(Section):
        step_hours: int = 6
        seconds_per_step: float = 0
        own_fluxes: bool = True
        refuse: bool = False
        bad_value: tuple[str, str, str] | None = None  # window, field, value
        bad_member: int = 0
        crash_at: str | None = None
        hang_at: str | None = None
        call_log: RunPath | None = None  # gets a line per step, with the surface that it saw

    def __init__(self, settings, period):
        if settings.refuse:
            raise SetupError("The toy's forcing ends too soon.", "Add more.")
        self.settings = settings
        lon, lat = np.arange(7.5, 360, 15), np.arange(-82.5, 90, 15)
        self.lat = np.radians(lat)[:, None] + 0 * lon
        land = np.zeros(self.lat.shape)
        land[0], land[7:9, 3:7] = 1, 0.9
        provides = tuple(self._compute_fields(np.full(land.shape, 280.0), 280.0, 0.0, period.start))
        step = timedelta(hours=settings.step_hours)
        self.description = Description(
            "toy", LatLonGrid(lon, lat, land), step, period.start.calendar, provides
        )

    def start(self, date, member):
        return State(member, None, np.random.default_rng(member).bit_generator.state)

    def advance(self, state, surface, window):
        settings, now = self.settings, format_date(window.start)
        time.sleep(3600 if settings.hang_at == now else settings.seconds_per_step)
        if settings.crash_at == now:
            raise ZeroDivisionError("planted")
        if settings.call_log:
            seen = {"window": now, "pid": os.getpid(), "sea": float(surface["sea_temperature"][6, 14])}
            with settings.call_log.open("a") as file:
                file.write(json.dumps(seen) + "\n")
        random = np.random.default_rng()
        random.bit_generator.state = state.random
        skin = surface["surface_temperature"].astype(float)
        before = skin if state.air_temperature is None else state.air_temperature
        climate = 255 + 45 * np.cos(self.lat) ** 1.5
        temperature = 0.5 * before + 0.4 * skin + 0.1 * climate + random.normal(0, 0.3, skin.shape)
        air = self._compute_fields(temperature, skin, random.normal(0, 2, skin.shape), window.start)
        if settings.bad_value and (settings.bad_value[0], settings.bad_member) == (now, state.member):
            air[settings.bad_value[1]][6, 14] = float(settings.bad_value[2])
        return replace(state, air_temperature=temperature, random=random.bit_generator.state), air

    def _compute_fields(self, temperature, skin, gust, date):
        ones, sun = np.ones(self.lat.shape), 260 * np.cos(self.lat)
        air = {
            "eastward_wind": -6 * np.cos(4 * self.lat) + gust,
            "northward_wind": ones * gust,
            "air_temperature": temperature,
            "specific_humidity": 3e-3 * np.exp(0.06 * (temperature - 273)),
            "pressure": 101325 * ones,
            "shortwave_down": sun,
            "longwave_down": 0.82 * 5.67e-8 * temperature**4,
            "precipitation": rain_at(date) * ones,
        }
        fluxes = {
            "shortwave_net": 0.9 * sun,
            "longwave_net": air["longwave_down"] - 5.67e-8 * skin**4,
            "sensible_heat": 10 * (temperature - skin),
            "latent_heat": -130 * np.cos(self.lat) ** 2,
        }
        return air | fluxes if self.settings.own_fluxes else air

    def save(self, state, directory):
        np.save(directory / "air.npy", state.air_temperature)
        (directory / "state.json").write_text(json.dumps({"member": state.member, "random": state.random}))

    def restore(self, directory):
        return State(
            air_temperature=np.load(directory / "air.npy"),
            **json.loads((directory / "state.json").read_text()),
        )
