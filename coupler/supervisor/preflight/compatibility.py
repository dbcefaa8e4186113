"""Checking that the settings, the ocean, the atmosphere and the disk space are compatible."""

from datetime import timedelta

import numpy as np

from coupler.config.flux_options import resolve_flux_options
from coupler.config.settings import RunSettings
from coupler.oceans.interface import OceanDriver
from coupler.oceans.runoff_source import is_runoff_routed
from coupler.rundir.directory import RunDirectory
from coupler.rundir.initial_states import prepare_initial_state
from coupler.supervisor.preflight.disk import check_disk_space, estimate_disk_usage
from coupler.supervisor.resume_points import find_resume_points, list_remaining_legs
from coupler.transforms.preflight import check_transforms
from seamline.description import Description
from seamline.error_collector import ErrorCollector
from seamline.errors import SetupError
from seamline.storage import CorruptFileError
from seamline.time import Window

_MIN_INLAND_LAND_FRACTION = 0.9
# ORCA1 and ORCA2 have under 1 % below ERA5's land, and over 20 % if its mask is flipped or rotated by 180°.
_MAX_OCEAN_FRACTION_UNDER_LAND = 0.15


def validate_components(
    run_directory: RunDirectory, settings: RunSettings, ocean: OceanDriver, description: Description
) -> timedelta:
    """Return the interval between exchanges, or raise one `SetupError` that lists all problems."""
    errors = ErrorCollector()
    collect_component_errors(run_directory, settings, ocean, description, errors)
    errors.raise_if_any()
    return settings.get_exchange_step(description.step)


def collect_component_errors(
    run_directory: RunDirectory,
    settings: RunSettings,
    ocean: OceanDriver,
    description: Description | None,
    errors: ErrorCollector,
) -> list[str]:
    """Check the remaining legs of all members. `description` is None if the atmosphere could not be loaded.

    Returns:
        The plan's lines about the perturbations.
    """
    points = find_resume_points(run_directory, settings)
    legs = [leg for member_legs in list_remaining_legs(points, settings).values() for leg in member_legs]
    legs.sort(key=lambda leg: (leg.start, leg.end))
    with errors.collect_errors():
        ocean.check(legs, settings.get_exchange_step(description.step) if description else None)
    for point in {(point.date, point.ocean_restart_path): point for point in points}.values():
        with errors.collect_errors():
            if not point.restart_path:
                prepare_initial_state(settings, point.date)
            try:
                ocean.check_restart(point.date, point.ocean_restart_path)
            except CorruptFileError:
                # `verify_initial_state` reports a damaged restart of `from_run`, and fails only its forecasts.
                if point.restart_path or not (settings.hindcast and settings.hindcast.from_run):
                    raise
    if not description:
        return []
    _check_time_settings(settings, description, legs, errors)
    with errors.collect_errors():
        resolve_flux_options(settings.fluxes, description)
    with errors.collect_errors():
        is_runoff_routed(ocean, description)
    with errors.collect_errors():
        _check_land_masks(ocean, description)
    with errors.collect_errors():
        check_disk_space(run_directory, estimate_disk_usage(run_directory, settings, ocean, description))
    with errors.collect_errors():
        return check_transforms(settings, ocean.grid, description, run_directory.run_yaml)
    return []


def _check_time_settings(
    settings: RunSettings, description: Description, legs: list[Window], errors: ErrorCollector
) -> None:
    step = description.step
    if step % settings.get_exchange_step(step):
        errors.add(
            f"coupling.exchange_every = {settings.coupling.exchange_every} does not divide "
            f"the atmosphere's time step of {step}.",
            "Set it to a divisor of that time step.",
        )
    if leg := next((leg for leg in legs if leg.length % step), None):
        errors.add(
            f"The leg from {leg.start} to {leg.end} is not a multiple of the atmosphere's time step of {step}.",
            f"Change length = {settings.length} or leg_length = {settings.leg_length}.",
        )
    if description.calendar != settings.calendar:
        errors.add(
            f"{description.name} uses the {description.calendar} calendar, but calendar = {settings.calendar}.",
            f"Set calendar to {description.calendar}.",
        )


def compute_ocean_fraction_under_land(ocean: OceanDriver, description: Description) -> float:
    """Compute the fraction of the ocean's area that lies in land cells of the atmosphere grid."""
    atmosphere_grid, ocean_grid = description.grid, ocean.grid
    lon_bounds, wet = atmosphere_grid.lon_bounds, ocean_grid.wet
    columns = np.digitize((ocean_grid.lon[wet] - lon_bounds[0]) % 360 + lon_bounds[0], lon_bounds[1:-1])
    rows = np.digitize(ocean_grid.lat[wet], atmosphere_grid.lat_bounds[1:-1])
    is_inland = atmosphere_grid.land_fraction[rows, columns] > _MIN_INLAND_LAND_FRACTION
    return float(np.average(is_inland, weights=ocean_grid.area[wet]))


def _check_land_masks(ocean: OceanDriver, description: Description) -> None:
    if (fraction := compute_ocean_fraction_under_land(ocean, description)) > _MAX_OCEAN_FRACTION_UNDER_LAND:
        raise SetupError(
            f"{fraction:.0%} of the ocean lies where {description.name} has land.",
            "Check that its land fraction is 0 over ocean and 1 over land, in the order of its latitudes "
            "and longitudes, and that the ocean grid is the intended one.",
        )
