"""The fraction of the ice zone on which the coastal rule acts. It grows with the ocean's cell size."""

from seamline.fields import Array
from seamline.grid import CurvilinearGrid


def compute_coastal_coverage(
    grid: CurvilinearGrid, ice_fraction: Array, ice_limit: float
) -> dict[str, float]:
    """Compute the fraction of the time-mean ice area whose heat flux the coastal rule zeroes.

    Args:
        grid: The ocean grid.
        ice_fraction: Sea ice concentration in [0, 1], shape (time_count, wet_cell_count).
        ice_limit: The value of `fluxes.coastal_ice_limit`.

    Returns:
        A fraction for each of `northern` and `southern` whose hemisphere has ice.
    """
    from fluxes.rules import compute_coastal_heat_factor  # It imports numba, which is slow.

    area, is_north = grid.area[grid.wet].astype(float), grid.lat[grid.wet] >= 0
    coastal = grid.coastal[grid.wet].astype(float)
    ice_area = area * ice_fraction.sum(axis=0)
    masked_area = area * sum(
        row * (1 - compute_coastal_heat_factor(row, coastal, ice_limit)) for row in ice_fraction
    )
    return {
        name: float(masked_area[mask].sum() / ice_area[mask].sum())
        for name, mask in (("northern", is_north), ("southern", ~is_north))
        if ice_area[mask].any()
    }


def describe_coastal_rule(grid: CurvilinearGrid, ice_limit: float, ice_thickness: float) -> list[str]:
    """Return the lines of the plan that `check` prints, for `fluxes.coastal_ice_limit` and `_thickness`."""
    if ice_limit >= 1:
        return ["It is off: fluxes.coastal_ice_limit is 1."]
    if ice_thickness > 0:
        return [
            f"It masks cooling in coastal cells with over {ice_thickness:g} m of ice, and lets them melt."
        ]
    from coupler.oceans.climatology import read_ice_climatology  # it imports netCDF4

    coverage = compute_coastal_coverage(grid, read_ice_climatology(grid), ice_limit)
    if not coverage:
        return ["This ocean has no sea ice in today's climate, so the rule is not expected to act."]
    fractions = " and ".join(f"{100 * fraction:.0f} % of the {name}" for name, fraction in coverage.items())
    return [
        f"It zeroes the heat flux over {fractions} ice area, for today's annual cycle of ice on this grid.",
        f"fluxes.coastal_ice_limit is {ice_limit:g}; 1 turns the rule off.",
    ]
