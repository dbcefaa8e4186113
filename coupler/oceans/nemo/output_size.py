"""Estimate the size of NEMO's restarts, and of its output through XIOS or the built-in writer."""

from coupler.oceans.nemo.configuration import Configuration
from nemo_config import domain, namelist_overrides
from seamline.time import Window

_BYTES_PER_VALUE = 4  # float32, land included
_COMPRESSED_FRACTION = 0.35  # of that size, with ln_nc4zip: half of the cells are land, and constant
_ICEBERG_CLASS_COUNT = 10
_DEFAULT_LEVEL_COUNT = 75
_COORDINATE_PLANE_COUNT = 8  # nav_lon and nav_lat in each of grid_T, grid_U, grid_V and grid_W


def _get_level_count(nemo: Configuration) -> int:
    return domain.read_level_count(nemo.namelists) or _DEFAULT_LEVEL_COUNT


def estimate_restart_bytes(nemo: Configuration) -> int:
    """Return the size of the initial restart files, or a lower bound for a cold start."""
    if nemo.namelists["namrun.ln_rstart"]:
        return sum(path.stat().st_size for path in nemo.find_restart_files(None).values())
    categories, *layers = (
        nemo.namelists.get(f"{nemo.version.ice_group}.{key}", 1) for key in ("jpl", "nlay_i", "nlay_s")
    )
    ice_planes = 6 * categories * (sum(layers) + 4)  # advection stores five moments of each variable
    return int(8 * nemo.grid.wet.size * (9 * _get_level_count(nemo) + ice_planes))


def estimate_output_bytes(nemo: Configuration, period: Window) -> int:
    """Estimate the size of NEMO's output for the leg `period`."""
    cell_count, level_count = nemo.grid.wet.size, _get_level_count(nemo)
    if nemo.xios_ranks:
        return nemo.iodef.estimate_output_bytes(period, nemo.step, cell_count, level_count)
    if not (record_count := _count_records(nemo, period)):
        return 0
    plane_count = record_count * _count_planes(nemo, level_count) + _COORDINATE_PLANE_COUNT
    fraction = _COMPRESSED_FRACTION if nemo.namelists.get("namnc4.ln_nc4zip") else 1
    return round(fraction * _BYTES_PER_VALUE * cell_count * plane_count)


def _count_records(nemo: Configuration, period: Window) -> int:
    """Count the built-in writer's time means, with `nn_write` as the leg's namelist sets it."""
    steps = range(1, max(period.length // nemo.step, 1) + 1)
    namelists = nemo.namelists.apply_overrides(
        namelist_overrides.build_time_overrides(nemo.namelists, period.start, steps)
    )
    steps_per_record: int = namelists["namrun.nn_write"]
    return len(steps) // steps_per_record if steps_per_record > 0 else 0


def _count_planes(nemo: Configuration, level_count: int) -> int:
    """Count the horizontal planes in one record, by the `histdef` calls in NEMO 5.0's diawri.F90.

    SI3 has no built-in writer: without XIOS, the only ice output is the concentration in grid_T.
    """
    get_value = nemo.coupled.get
    has_linear_free_surface = get_value("namdom.ln_linssh")
    volume_count = 7  # T, S, u, v, w, vertical diffusivity and viscosity
    volume_count += 0 if has_linear_free_surface else 3  # thickness, depth and deformation of the levels
    volume_count += bool(get_value("namzdf.ln_zdfddm"))
    surface_count = 13 + bool(get_value("namsbc.ln_rnf")) + 3 * bool(get_value("namsbc.ln_ssr"))
    surface_count += 2 if has_linear_free_surface else 0
    if get_value("namberg.ln_icebergs"):
        surface_count += 3 + _ICEBERG_CLASS_COUNT
        surface_count += 9 + _ICEBERG_CLASS_COUNT if get_value("namberg.ln_bergdia") else 0
    return volume_count * level_count + surface_count
