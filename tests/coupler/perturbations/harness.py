"""Perturbations on the slab ocean's grid, applied in process through the router's chain."""

from datetime import timedelta
from types import SimpleNamespace

import numpy as np
import xarray as xr

from coupler.config.perturbation_settings import PerturbationSettings
from coupler.config.settings import RunSettings
from coupler.oceans.climatology import Climatology
from coupler.oceans.slab.driver import SlabDriver
from coupler.router.transforms import TransformChain
from coupler.transforms import Exchange, TransformContext
from coupler.transforms.plugin import build_transform
from coupler.transforms.preflight import check_transforms
from seamline.description import Description
from seamline.fields import DIAGNOSTIC_FLUX_FIELDS, OCEAN_FLUX_FIELDS, OCEAN_SURFACE_FIELDS, REQUIRED_AIR
from seamline.grid import LatLonGrid
from seamline.settings import validate_config
from seamline.time import Window, parse_date

GRID = Climatology.read().grid
LON, LAT, AREA = (values[GRID.wet] for values in (GRID.lon, GRID.lat, GRID.area))
STEP = timedelta(hours=6)
DESCRIPTION = Description(
    "stub", LatLonGrid(np.zeros(1), np.zeros(1), np.zeros((1, 1))), STEP, "noleap", REQUIRED_AIR
)
NORTH_ATLANTIC = {"lat": [50, 70], "lon": [-70, 0]}
IN_NORTH_ATLANTIC = (LAT >= 50) & (LAT <= 70) & ((LON + 70) % 360 <= 70)
HOSING = {"action": "add", "field": "freshwater", "region": NORTH_ATLANTIC, "total": "0.3 Sv"}


class BlockingSlab(SlabDriver):
    """The slab, coupled in the order of an ocean that runs in its own process, as NEMO does."""

    def open_exchange(self, leg, wet):
        exchange = super().open_exchange(leg, wet)
        exchange.steps_in_send = False
        return exchange


def make_window(date="2001-01-01", calendar="noleap", step=STEP):
    start = parse_date(date, calendar)
    return Window(start, start + step)


def make_fields(seed=0):
    """Return a random surface and random fluxes, with ice poleward of 55 degrees."""
    random = np.random.default_rng(seed)

    def draw(low, high):
        return random.uniform(low, high, len(AREA)).astype(np.float32)

    surface = {name: draw(*field.valid) for name, field in OCEAN_SURFACE_FIELDS.items()}
    surface |= {"sea_temperature": draw(272, 303), "ice_fraction": draw(0, 1) * (abs(LAT) > 55)}
    table = OCEAN_FLUX_FIELDS | DIAGNOSTIC_FLUX_FIELDS
    fluxes = {name: draw(*np.multiply(field.valid, 0.02)) for name, field in table.items()}
    fluxes["snow"][::2] = fluxes["nonsolar_ice"][::2] = -0.0
    return surface, fluxes


def build_chain(directory, calendar="noleap", grid=GRID, previous=None, is_first_leg=True, **sections):
    context = TransformContext(
        grid, DESCRIPTION, make_window(calendar=calendar), STEP, is_first_leg=is_first_leg
    )
    transforms = [
        build_transform(name, PerturbationSettings(**keys), context, directory / "run.yaml")
        for name, keys in sections.items()
    ]
    return TransformChain(transforms, grid, SimpleNamespace(previous=previous, staging=directory))


def apply_chain(chain, window, surface=None, fluxes=None):
    """Return the transformed exchange, the surface for the atmosphere, and the output fields."""
    surface, fluxes = make_fields() if surface is None else (surface, fluxes)
    boundary = chain.apply_to_surface(surface, window)
    copies = {name: values.copy() for name, values in fluxes.items()}
    exchange = chain.apply_to_fluxes(Exchange(window, window, {}, surface, copies, {}))
    return SimpleNamespace(
        fluxes=exchange.fluxes, terms=exchange.budget_terms, boundary=boundary, output=chain.get_output()
    )


def apply_perturbation(directory, section, date="2001-01-01", calendar="noleap"):
    return apply_chain(build_chain(directory, calendar, p=section), make_window(date, calendar))


def run_check(directory, section, grid=GRID, **keys):
    values = {
        "start": "2001-01-01",
        "length": "1 year",
        "atmosphere": {"model": "stub"},
        "ocean": {"model": "mixed_layer"},
    }
    run_yaml = directory / "run.yaml"
    settings = validate_config(RunSettings, values | keys | {"perturbations": {"p": section}}, run_yaml)
    return "\n".join(check_transforms(settings, grid, DESCRIPTION, run_yaml))


def make_dataset(compute, name, units, month_count=0, step=5.0, calendar="standard", start="2001-01-01"):
    """Sample `compute(lon, lat, month_index)` on a global grid, for each month or without time."""
    lat = xr.DataArray(np.arange(-90 + step / 2, 90, step), dims="lat")
    lon = xr.DataArray(np.arange(step / 2, 360, step), dims="lon")
    month = xr.DataArray(np.arange(max(month_count, 1)), dims="time")
    values = (0.0 * month * lat * lon + compute(lon, lat, month)).assign_attrs(units=units)
    times = xr.date_range(start, periods=len(month), freq="MS", calendar=calendar, use_cftime=True)
    dataset = xr.Dataset({name: values}, {"lat": lat, "lon": lon, "time": times})
    return dataset if month_count else dataset.isel(time=0, drop=True)
