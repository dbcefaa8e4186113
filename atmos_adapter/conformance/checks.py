"""The conformance checks. Each returns a summary of its result, or raises `ConformanceError`."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from atmos_adapter.conformance.idealized_run import ConformanceError, IdealizedRun, select_cells
from atmos_adapter.plausible import MIN_STRESS_WIND_COSINE, check_global_mean, compute_cosine, sun_during
from seamline.errors import BlowUpError
from seamline.fields import ATMOSPHERE_FIELDS, Array, Fields
from seamline.regions import Box
from seamline.validation import RangeValidator

_LAND_REGIONS = {
    "the Sahara": Box(5, 25, 18, 28),
    "Siberia": Box(80, 120, 52, 65),
    "Australia": Box(125, 142, -28, -22),
    "Brazil": Box(295, 312, -15, -3),
    "Antarctica": Box(30, 120, -88, -80),
}
_OCEAN_REGIONS = {
    "the North Pacific": Box(170, 220, 15, 40),
    "the South Atlantic": Box(335, 355, -40, -10),
    "the Indian Ocean": Box(65, 100, -35, -10),
    "the Southern Ocean": Box(0, 120, -60, -50),
}
_PLATEAUS = {"Tibet": Box(84, 94, 31, 35), "East Antarctica": Box(50, 110, -84, -76)}
_WARM_PATCH = Box(180, 220, 15, 35)  # off the equator, to detect a reversed latitude axis
_MAX_PLATEAU_PRESSURE = 80e3  # Pa
_MAX_NOON_ERROR = 20.0  # degrees of longitude; half a 6-hour step is 45


def check_ranges(run: IdealizedRun) -> str:
    grid, provides = run.grid, run.description.provides
    masks = dict.fromkeys(ATMOSPHERE_FIELDS, grid.land_fraction < 1)
    validator = RangeValidator("The atmosphere", ATMOSPHERE_FIELDS, grid.lon, grid.lat[:, None], masks)
    try:
        for fields, window in zip(run.control, run.windows, strict=True):
            validator.check({name: fields[name] for name in provides}, window.end)
    except BlowUpError as error:
        raise ConformanceError(error.cause.rstrip(".")) from None
    means = {name: np.mean([fields[name] for fields in run.control], axis=0) for name in provides}
    is_dry = not means["precipitation"].any() and "precipitation" in run.description.prescribed
    if is_dry:
        del means["precipitation"]
    errors = [check_global_mean(name, values, grid) for name, values in means.items()]
    fields = run.control[-1]
    speed = run.average(np.hypot(fields["eastward_wind"], fields["northward_wind"]), run.is_ocean)
    if not 1 < speed < 15:
        errors.append(f"the mean wind speed over the ocean is {speed:.3g} m s-1, outside 1 to 15")
    if any(errors):
        raise ConformanceError("; ".join(filter(None, errors)))
    return f"{len(provides)} fields on {grid.shape[0]} x {grid.shape[1]} cells" + (
        ", with zero precipitation" if is_dry else ""
    )


def check_heat_flux_signs(run: IdealizedRun) -> str:
    """Require turbulent heat loss from an ocean that is warmed by 3 K, and so is warmer than the air."""
    names = [name for name in ("sensible_heat", "latent_heat") if name in run.description.provides]
    if not names:
        return "not provided: the coupler computes them"
    sst_anomaly = 0.0 if set(names) <= set(run.description.prescribed) else 3.0
    fields, is_ice_free = run.run_branch(1, sst_anomaly)[0], run.is_ocean & (abs(run.grid.lat[:, None]) < 50)
    means = {name: run.average(fields[name], is_ice_free) for name in names}
    summary = ", ".join(f"{name} {mean:.0f} W m-2" for name, mean in means.items())
    if max(means.values()) >= 0:
        raise ConformanceError(
            f"a warm ocean does not lose heat ({summary}). Heat fluxes are positive downward"
        )
    return f"a warm ocean loses heat: {summary}"


def check_stress(run: IdealizedRun) -> str:
    fields = run.control[-1]
    directions = [direction for direction in ("eastward", "northward") if f"{direction}_stress" in fields]
    if not directions:
        return "not provided: the coupler computes it"
    for direction in directions:
        cosine = compute_cosine(fields[f"{direction}_stress"], fields[f"{direction}_wind"], run.grid)
        if cosine < MIN_STRESS_WIND_COSINE:
            raise ConformanceError(
                f"{direction}_stress is not aligned with {direction}_wind: their cosine similarity is "
                f"{cosine:.2f}, below {MIN_STRESS_WIND_COSINE}"
            )
    stress, speed = (
        np.hypot.reduce([fields[f"{d}_{name}"] for d in directions]) for name in ("stress", "wind")
    )
    drag = run.average(stress, run.is_ocean) / run.average(1.2 * speed**2, run.is_ocean)
    if not 4e-4 < drag < 1e-2:
        raise ConformanceError(
            f"the implied drag coefficient is {drag:.2g}, outside 0.0004 to 0.01. Stress is in N m-2"
        )
    return f"aligned with the wind, with a drag coefficient of {drag:.2g}"


def check_solar_phase(run: IdealizedRun) -> str:
    """Compare the season and the longitude of noon in `shortwave_down` with the solar geometry."""
    grid, noon_errors = run.grid, []
    is_tropical, phasors = abs(grid.lat) < 35, np.exp(1j * np.radians(grid.lon))
    for fields, window in zip(run.control, run.windows, strict=True):
        actual, expected = fields["shortwave_down"], sun_during(window, grid)
        if not np.isfinite(actual).all():
            raise ConformanceError(f"shortwave_down is not finite on {window.start}")
        if _compute_hemispheric_contrast(actual, run) * _compute_hemispheric_contrast(expected, run) < -0.1:
            raise ConformanceError(f"shortwave_down has summer in the wrong hemisphere on {window.start}")
        # The phase of zonal wavenumber 1 is the longitude of noon.
        harmonics = [
            (flux[is_tropical] * phasors).sum() / max(flux[is_tropical].sum(), 1e-9)
            for flux in (actual, expected)
        ]
        if min(map(abs, harmonics)) > 0.2:
            noon_errors.append(float(np.angle(harmonics[0] / harmonics[1], deg=True)))
    if not noon_errors:
        return "no diurnal cycle at this time step"
    if abs(error := max(noon_errors, key=abs)) > _MAX_NOON_ERROR:
        raise ConformanceError(
            f"noon is {abs(error):.0f} degrees {'east' if error > 0 else 'west'} of the subsolar longitude. "
            "shortwave_down is the mean over the window, and times are UTC"
        )
    return f"noon is within {abs(error):.0f} degrees of the subsolar longitude"


def check_land_mask(run: IdealizedRun) -> str:
    land_fraction, pressure = np.asarray(run.grid.land_fraction), run.control[-1]["pressure"]
    low, high = land_fraction.min(), land_fraction.max()
    if land_fraction.shape != run.grid.shape or not (low >= 0 and high <= 1):
        raise ConformanceError(
            f"land_fraction has shape {land_fraction.shape} and range {low:g} to {high:g}, "
            f"expected (lat, lon) = {run.grid.shape} and 0 to 1"
        )
    if not land_fraction.any():
        return "land_fraction is 0, so every cell counts as ocean"
    errors = [
        f"{name} is ocean" for name, box in _LAND_REGIONS.items() if run.average(land_fraction, box) < 0.5
    ]
    errors += [
        f"{name} is land" for name, box in _OCEAN_REGIONS.items() if run.average(land_fraction, box) > 0.5
    ]
    if (
        pressure.min() < _MAX_PLATEAU_PRESSURE
    ):  # Orography shows whether the fields are oriented like the mask.
        errors += [
            f"the pressure over {name} exceeds {_MAX_PLATEAU_PRESSURE:g} Pa"
            for name, box in _PLATEAUS.items()
            if run.average(pressure, box) > _MAX_PLATEAU_PRESSURE
        ]
    if errors:
        raise ConformanceError(f"{', '.join(errors)}. Check the latitude order and the longitude origin")
    return "continents and oceans are at their coordinates"


def check_restart(run: IdealizedRun) -> str:
    for actual, expected in zip(run.run_branch(2), run.control[1:], strict=False):
        if changed := _list_differing_fields(actual, expected):
            raise ConformanceError(f"after save and restore, {changed[0]} differs from the continuous run's")
    return "bit for bit"


def check_members(run: IdealizedRun) -> str:
    window = run.windows[0]
    first, second = (run.atmosphere.start(window.start, member) for member in range(2))
    second_fields, first_fields = run.step(second, window)[1], run.step(first, window)[1]
    if changed := _list_differing_fields(first_fields, run.control[0]):
        raise ConformanceError(f"{changed[0]} of member 0 changes when member 1 also runs")
    are_identical = not _list_differing_fields(first_fields, second_fields)
    if are_identical and not _is_one_way(run):
        raise ConformanceError("members 0 and 1 are identical, so an ensemble would have no spread")
    return "independent" + (", and identical" if are_identical else "")


def check_feedback(run: IdealizedRun) -> str:
    if _is_one_way(run):
        return "none, as declared: coupling is one-way"
    patch = _WARM_PATCH
    perturbed, control = run.run_branch(1, 2.0 * select_cells(patch, run.grid))[0], run.control[1]
    if not (changed := _list_differing_fields(perturbed, control)):
        raise ConformanceError(
            "an SST anomaly does not change the same step's fields. Is it applied a step late?"
        )
    if "air_temperature" not in changed:
        return f"an SST anomaly changes {changed[0]}"
    response = perturbed["air_temperature"] - control["air_temperature"]
    mirrored = replace(patch, south=-patch.north, north=-patch.south)
    shifted = replace(patch, west=patch.west - 180, east=patch.east - 180)
    local_response = run.average(response, patch)
    if local_response <= max(abs(run.average(response, box)) for box in (mirrored, shifted)):
        raise ConformanceError(
            "an SST anomaly does not raise air_temperature above it. The surface is (lat, lon), like the grid"
        )
    return f"an SST anomaly of 2 K raises air_temperature by {local_response:.2g} K in one step"


def _is_one_way(run: IdealizedRun) -> bool:
    return set(run.description.provides) <= set(run.description.prescribed)


def _compute_hemispheric_contrast(flux: Array, run: IdealizedRun) -> float:
    """Return (north - south) / (north + south) of the mean `flux` between 45 and 75 degrees."""
    north, south = run.average(flux, Box(south=45, north=75)), run.average(flux, Box(south=-75, north=-45))
    return (north - south) / max(north + south, 1e-9)


def _list_differing_fields(actual: Fields, expected: Fields) -> list[str]:
    return [name for name in actual if not np.array_equal(actual[name], expected[name], equal_nan=True)]


CHECKS: dict[str, Callable[[IdealizedRun], str]] = {
    "land": check_land_mask,
    "ranges and units": check_ranges,
    "sun": check_solar_phase,
    "heat flux signs": check_heat_flux_signs,
    "stress": check_stress,
    "feedback": check_feedback,
    "restart": check_restart,
    "members": check_members,
}
