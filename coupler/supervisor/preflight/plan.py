"""The plan that `seamline check` prints for a valid configuration."""

from coupler.config.flux_options import (
    describe_conservation,
    describe_flux_sources,
    find_conservation_obstacles,
    resolve_flux_options,
)
from coupler.config.settings import RunSettings
from coupler.oceans.interface import OceanDriver
from coupler.oceans.runoff_source import describe_runoff_source
from coupler.rundir.directory import RunDirectory
from coupler.rundir.initial_states import describe_hindcast_set
from coupler.supervisor.preflight.coastal_coverage import describe_coastal_rule
from coupler.supervisor.preflight.disk import estimate_disk_usage, format_bytes
from coupler.supervisor.resume_points import find_resume_points, list_remaining_legs
from seamline.description import Description
from seamline.time import Duration, format_date


def describe_plan(
    run_directory: RunDirectory,
    settings: RunSettings,
    ocean: OceanDriver,
    description: Description,
    perturbation_lines: list[str],
) -> list[str]:
    """Return the lines of the plan: headings, each followed by indented lines."""
    points = find_resume_points(run_directory, settings)
    legs_by_period = list_remaining_legs(points, settings)
    usage = estimate_disk_usage(run_directory, settings, ocean, description)
    row_count, column_count = description.grid.shape
    atmosphere_step, exchange_step = (
        Duration(seconds=round(step.total_seconds()))
        for step in (description.step, settings.get_exchange_step(description.step))
    )
    sources = describe_flux_sources(
        resolve_flux_options(settings.fluxes, description), settings.fluxes.scheme
    )
    start, end = format_date(points[0].date), format_date(max(period.end for period in legs_by_period))
    sections = {
        f"Atmosphere: {description.name}": [
            f"Its grid has {column_count} x {row_count} cells, and its time step is {atmosphere_step}.",
            *description.notes,
        ],
        **ocean.describe_plan(points[0].ocean_restart_path),
        f"Fluxes, exchanged every {exchange_step}": [f"{flux}: {source}" for flux, source in sources.items()],
        "Coastal rule": describe_coastal_rule(
            ocean.grid, settings.fluxes.coastal_ice_limit, settings.fluxes.coastal_ice_thickness
        ),
        "Runoff": [describe_runoff_source(ocean, description)],
        "Conservation": describe_conservation(
            find_conservation_obstacles(settings.fluxes, description, ocean.grid.is_global)
        ),
        **({"Perturbations": perturbation_lines} if perturbation_lines else {}),
        **({"Hindcast set": describe_hindcast_set(settings, len(points))} if settings.hindcast else {}),
        "Run": [
            f"From {start} to {end}, in the {settings.calendar} calendar.",
            f"Legs: {max(map(len, legs_by_period.values()))}, of up to {settings.leg_length}.",
            f"Members: {len(settings.list_members())}. Cores for each: {ocean.cores}.",
            f"Output: about {format_bytes(usage.output)}.",
            *(
                [f"{ocean.name} writes {format_bytes(usage.native_output)} of that."]
                if usage.native_output
                else []
            ),
            *([f"Restarts: at least {format_bytes(usage.restarts)}."] if usage.restarts else []),
        ],
    }
    return [line for title, lines in sections.items() for line in (title, *(f"  {line}" for line in lines))]
