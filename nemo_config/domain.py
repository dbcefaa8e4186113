"""Locate the file that holds a configuration's grid and land-sea mask."""

from pathlib import Path

from nemo_config.namelists import Namelists
from seamline.errors import SetupError
from seamline.io.files import open_netcdf

_MESH_MASK_FIX = (
    "Run NEMO once with ln_meshmask (3.6: nn_msh = 1), join the parts with rebuild_nemo, "
    "and set ocean.grid to that mesh_mask.nc."
)


def find_domain_file(namelists: Namelists) -> Path | None:
    """Return the file that `cn_domcfg` names, or None if NEMO reads no domain file."""
    if not namelists.get("namcfg.ln_read_cfg"):
        return None
    path = namelists.directory / f"{namelists['namcfg.cn_domcfg'].strip().removesuffix('.nc')}.nc"
    if not path.is_file():
        raise SetupError(f"NEMO's domain file {path} is missing.", "Add it, or correct cn_domcfg in &namcfg.")
    return path


def find_grid_file(namelists: Namelists, configured_path: Path | None) -> Path:
    """Return `configured_path` (`ocean.grid`), or by default a file that holds the mask that NEMO runs with."""
    directory, domain = namelists.directory, find_domain_file(namelists)
    is_mask_modified = domain is not None and _are_closed_seas_filled(namelists, domain)
    if domain and not is_mask_modified:
        return configured_path or domain
    default_paths = [directory / name for name in ("mesh_mask.nc", "grids.nc")]
    path = configured_path or next((path for path in default_paths if path.is_file()), None)
    if is_mask_modified and (not path or (domain and path.resolve() == domain.resolve())):
        raise SetupError(f"The namelists fill closed seas that are wet in {domain}.", _MESH_MASK_FIX)
    if not path:
        raise SetupError(
            f"No file in ocean.folder={directory} holds NEMO's grid and land-sea mask.", _MESH_MASK_FIX
        )
    return path


def _are_closed_seas_filled(namelists: Namelists, domain: Path) -> bool:
    if "namclo.ln_maskcs" in namelists:
        masks = namelists["namclo.ln_maskcs"] or namelists.get("namclo.ln_mask_csundef")
        return bool(namelists.get("namdom.ln_closea") and masks)
    # In 4.0 the switch is inverted: ln_closea = .true. keeps the closed seas.
    return namelists.get("namcfg.ln_closea") is False and "closea_mask" in _read_variable_shapes(domain)


def _read_variable_shapes(path: Path) -> dict[str, tuple[int, ...]]:
    with open_netcdf(path, "domain") as file:
        return {name: variable.shape for name, variable in file.variables.items()}


def read_global_shape(namelists: Namelists) -> tuple[int, ...] | None:
    """Return NEMO's global (y, x) shape, or None if neither the namelists nor the domain file give it."""
    if "namcfg.jpiglo" in namelists:
        return namelists["namcfg.jpjglo"], namelists["namcfg.jpiglo"]
    domain = find_domain_file(namelists)
    return _read_variable_shapes(domain).get("glamt", ())[-2:] or None if domain else None


def read_level_count(namelists: Namelists) -> int | None:
    """Return the number of vertical levels, or None if the inputs do not give it."""
    domain = find_domain_file(namelists)
    column = _read_variable_shapes(domain).get("e3t_1d") if domain else None
    return column[-1] if column else namelists.get("namcfg.jpkdta")
