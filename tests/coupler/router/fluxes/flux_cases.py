"""Random but plausible inputs for `FluxCalculator` on a row of ocean cells."""

from dataclasses import dataclass, replace
from datetime import timedelta

import numpy as np

from coupler.config.flux_settings import FluxSettings
from coupler.router.fluxes import FluxCalculator
from seamline.description import Description
from seamline.fields import ATMOSPHERE_FIELDS, ATMOSPHERE_STATE_FIELDS, REQUIRED_AIR
from seamline.grid import CurvilinearGrid, LatLonGrid
from seamline.time import Window, parse_date
from tests.fluxes.samples import compute_humidity

ACE2_FIELDS = (*REQUIRED_AIR, "shortwave_net", "longwave_net", "sensible_heat", "latent_heat")
ALL_FIELDS = tuple(ATMOSPHERE_FIELDS)
STEP = timedelta(hours=6)


def make_window(date, calendar="noleap"):
    start = parse_date(date, calendar)
    return Window(start, start + STEP)


@dataclass(frozen=True)
class FluxCase:
    grid: CurvilinearGrid
    start_state: dict
    atmosphere: dict
    surface: dict
    boundary_ice: np.ndarray
    window: Window

    @property
    def area(self):
        return self.grid.area[self.grid.wet]

    def replace_fields(self, **values):
        """Return a copy with `values`. For the atmospheric state, a pair gives the window's start and end."""
        start_state, atmosphere, surface = dict(self.start_state), dict(self.atmosphere), dict(self.surface)
        boundary_ice = values.pop("boundary_ice", self.boundary_ice)

        def fill_field(value):
            return np.full(self.area.shape, value, np.float32)

        for name, value in values.items():
            start, end = value if isinstance(value, tuple) else (value, value)
            (atmosphere if name in ATMOSPHERE_FIELDS else surface)[name] = fill_field(end)
            if name in ATMOSPHERE_STATE_FIELDS:
                start_state[name] = fill_field(start)
        return replace(
            self,
            start_state=start_state,
            atmosphere=atmosphere,
            surface=surface,
            boundary_ice=fill_field(boundary_ice),
        )

    def build_calculator(self, provides=ACE2_FIELDS, **settings):
        """Return a `FluxCalculator` on which `begin_window` has been called."""
        atmosphere = LatLonGrid(np.zeros(1), np.zeros(1), np.zeros((1, 1)))
        description = Description("the test atmosphere", atmosphere, STEP, "noleap", provides)
        calculator = FluxCalculator(FluxSettings(**settings), self.grid, description)
        fields = {name: self.atmosphere[name] for name in provides} | {"ice_fraction": self.boundary_ice}
        calculator.begin_window(self.window, self.start_state, fields)
        return calculator

    def compute_fluxes(self, provides=ACE2_FIELDS, **settings):
        return self.build_calculator(provides, **settings).compute_fluxes(self.window, self.surface)


def make_flux_case(size=1001, seed=0, coastal_fraction=0.2):
    """A third of the cells are free of ice, and a third are covered."""
    random = np.random.default_rng(seed)

    def draw_uniform(low, high):
        return random.uniform(low, high, size).astype(np.float32)

    def append_land_cell(values):
        return np.append(values, values[0])[None]

    wet = append_land_cell(np.ones(size, bool))
    wet[0, -1] = False
    lon, lat = (
        append_land_cell(draw_uniform(-180, 180)).astype(float),
        append_land_cell(draw_uniform(-80, 90)).astype(float),
    )
    corners = np.zeros((*wet.shape, 4))
    area = append_land_cell(random.uniform(1e9, 1e10, size))
    grid = CurvilinearGrid(
        lon, lat, corners, corners, area, wet, wet & append_land_cell(draw_uniform(0, 1) < coastal_fraction)
    )

    ice = draw_uniform(-1, 2).clip(0, 1)
    surface_state = np.where(ice > 0, np.float32(271.4), draw_uniform(272, 303))

    def draw_state():
        temperature, pressure = surface_state + draw_uniform(-12, 3), draw_uniform(97e3, 103e3)
        return {
            "eastward_wind": draw_uniform(-15, 15),
            "northward_wind": draw_uniform(-10, 10),
            "air_temperature": temperature,
            "specific_humidity": compute_humidity(temperature - draw_uniform(0, 8), pressure),
            "pressure": pressure,
        }

    shortwave, precipitation = draw_uniform(-300, 900).clip(min=0), draw_uniform(0, 2e-4)
    atmosphere = draw_state() | {
        "shortwave_down": shortwave,
        "longwave_down": draw_uniform(180, 420),
        "precipitation": precipitation,
        "shortwave_net": shortwave * draw_uniform(0.2, 0.95),
        "longwave_net": draw_uniform(-100, 0),
        "sensible_heat": draw_uniform(-80, 20),
        "latent_heat": draw_uniform(-250, 10),
        "eastward_stress": draw_uniform(-0.3, 0.3),
        "northward_stress": draw_uniform(-0.2, 0.2),
        "snowfall": precipitation * draw_uniform(0, 1),
    }
    surface = {
        "sea_temperature": surface_state,
        "ice_fraction": ice,
        "ice_temperature": draw_uniform(245, 273),
        "ice_albedo": draw_uniform(0.5, 0.85),
        "ice_thickness": draw_uniform(0.1, 6),
        "snow_thickness": draw_uniform(0, 0.3),
        "eastward_current": draw_uniform(-1, 1),
        "northward_current": draw_uniform(-1, 1),
        "eastward_ice_velocity": draw_uniform(-0.3, 0.3),
        "northward_ice_velocity": draw_uniform(-0.3, 0.3),
    }
    boundary_ice = (ice * draw_uniform(0.7, 1.3)).clip(0, 1)
    return FluxCase(grid, draw_state(), atmosphere, surface, boundary_ice, make_window("2001-06-21 06:00"))
