"""Estimating the disk usage of the rest of a run. The estimates err low, since they can refuse a run."""

import shutil
from bisect import bisect_right
from dataclasses import dataclass
from datetime import timedelta
from functools import cache

from coupler.config.settings import RunSettings
from coupler.oceans.interface import OceanDriver
from coupler.rundir.directory import RunDirectory
from coupler.supervisor.resume_points import find_resume_points, list_remaining_legs
from seamline.description import Description
from seamline.errors import SetupError
from seamline.fields import DIAGNOSTIC_FLUX_FIELDS, OCEAN_FLUX_FIELDS, OCEAN_SURFACE_FIELDS

_BYTES_PER_VALUE = 2.2  # compressed float32; the sea ice fields are mostly zero


@dataclass(frozen=True)
class DiskUsage:
    """Bytes, summed over all members."""

    output: float
    native_output: float  # the part of `output` that the ocean model writes itself
    restarts: float


def estimate_disk_usage(
    run_directory: RunDirectory, settings: RunSettings, ocean: OceanDriver, description: Description
) -> DiskUsage:
    value_count = ocean.grid.wet.sum() * len(
        OCEAN_SURFACE_FIELDS | OCEAN_FLUX_FIELDS | DIAGNOSTIC_FLUX_FIELDS
    )
    value_count += description.grid.land_fraction.size * (len(description.provides) + len(description.extra))
    intervals = {"monthly": timedelta(days=30.44), "daily": timedelta(days=1), "window": description.step}
    points = find_resume_points(run_directory, settings)
    legs_by_period = list_remaining_legs(points, settings)
    samples = {leg.length: leg for legs in legs_by_period.values() for leg in legs}
    native_sizes = {length: ocean.estimate_output_bytes(leg) for length, leg in samples.items()}
    native_rates = {
        period: sum(native_sizes[leg.length] for leg in legs) / (legs[-1].end - legs[0].start).total_seconds()
        for period, legs in legs_by_period.items()
    }
    estimate_restart_bytes = cache(ocean.estimate_restart_bytes)
    output = native_output = restarts = 0.0
    for point in points:
        period, restart_path = point.spec.period, point.restart_path
        legs, remaining = legs_by_period[period], period.end - point.date
        record_count = sum(max(remaining / intervals[name], 1) for name in set(settings.output.frequencies))
        output += _BYTES_PER_VALUE * value_count * record_count
        native_output += native_rates[period] * remaining.total_seconds()
        restart_count = len(legs) - bisect_right(legs, point.date, key=lambda leg: leg.end)
        if max_count := settings.output.keep_restarts:  # pruning frees the space of the existing restarts
            existing_count = len(list(restart_path.parent.glob("[0-9]*"))) if restart_path else 0
            restart_count = min(restart_count, max(max_count - existing_count, 0) + 1)
        restart_bytes = sum(path.stat().st_size for path in restart_path.rglob("*")) if restart_path else 0
        restarts += restart_count * (restart_bytes or estimate_restart_bytes())
    return DiskUsage(output + native_output, native_output, restarts)


def format_bytes(size: float) -> str:
    scale, unit = (1e12, "TB") if size >= 1e12 else (1e9, "GB") if size >= 1e9 else (1e6, "MB")
    return f"{size / scale:,.1f} {unit}"


def check_disk_space(run_directory: RunDirectory, usage: DiskUsage) -> None:
    """Raise `SetupError` if `usage` does not fit. `output/` and `restart/` may link to other file systems."""
    required_bytes: dict[int, float] = {}
    for directory, size in (
        (run_directory.get_output_directory(0).parent, usage.output),
        (run_directory.get_restart_directory(0).parent, usage.restarts),
    ):
        path = directory if directory.exists() else run_directory.root
        device, free_bytes = path.stat().st_dev, shutil.disk_usage(path).free
        required_bytes[device] = required_bytes.get(device, 0) + size
        if required_bytes[device] > free_bytes:
            cure = "Free disk space, set output.keep_restarts, increase leg_length, or reduce output.frequencies."
            if usage.native_output:
                cure += (
                    f" The ocean model writes {format_bytes(usage.native_output)} of the output: "
                    "reduce it in the model's own configuration."
                )
            raise SetupError(
                f"The run will write {format_bytes(usage.output)} of output and {format_bytes(usage.restarts)} "
                f"of restarts, and {path} has {format_bytes(free_bytes)} free.",
                cure,
            )
