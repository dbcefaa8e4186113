"""Readers for each format of grid file. They return the arrays as stored."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xarray as xr

from seamline.errors import SetupError
from seamline.fields import Array
from seamline.io.datasets import find_coordinate, open_dataset
from seamline.io.files import translate_netcdf_errors
from seamline.io.units import find_conversion

GRID_FILE_ADVICE = (
    "Give the configuration's domain_cfg.nc or mesh_mask.nc, or a CF file with corners and a land mask."
)


@dataclass(frozen=True)
class StoredGrid:
    """Arrays over (y, x), including duplicates and blanked cells. Pairs are (lon, lat)."""

    centres: tuple[Array, Array]
    sea: Array
    area: Array | None = None
    corners: tuple[Array, Array] | None = None  # (y, x, 4)
    north_east_corners: tuple[Array, Array] | None = None  # NEMO's F points
    is_mask_in_halo: bool = False  # `sea` holds each cell once, but possibly at its duplicate in the halo
    cyclic: tuple[bool, bool] | None = None  # in (y, x), if NEMO closes the non-cyclic boundaries


def read_stored_grid(path: Path) -> StoredGrid:
    with open_dataset(path, "ocean grid") as file, translate_netcdf_errors(path, "ocean grid"):
        _require_global_domain(file, path)
        if any(str(name).endswith(".lon") for name in file.variables):
            return _read_oasis_grid(file, path)
        if {"glamt", "e1t"} & set(file.variables):
            return _read_nemo_grid(file, path)
        return _read_cf_grid(file, path)


def _require_global_domain(file: xr.Dataset, path: Path) -> None:
    global_size, local_size = (
        file.attrs.get("DOMAIN_size_global", ()),
        file.attrs.get("DOMAIN_size_local", ()),
    )
    if file.attrs.get("DOMAIN_number_total", 1) > 1 and not np.array_equal(global_size, local_size):
        raise SetupError(
            f"{path} holds only one MPI rank's subdomain.", "Join the subdomains with rebuild_nemo."
        )


def _require_variables(
    file: xr.Dataset, path: Path, names: list[str], advice: str = GRID_FILE_ADVICE
) -> None:
    if missing := [name for name in names if name not in file.variables]:
        raise SetupError(f"{path} lacks {', '.join(missing)}.", advice)


def _read_first_map(variable: xr.DataArray) -> Array:
    """Read only the first time and the top level."""
    return variable[(0,) * (variable.ndim - 2)].to_numpy().astype(np.float64)


def _read_nemo_grid(file: xr.Dataset, path: Path) -> StoredGrid:
    """Read a domain_cfg or mesh_mask. A cell under an ice shelf has a dry top level, and counts as land."""
    mask = next((name for name in ("tmask", "top_level") if name in file), "a land mask (top_level or tmask)")
    _require_variables(file, path, ["glamt", "gphit", "glamf", "gphif", "e1t", "e2t", mask])
    jperio = file["jperio"].to_numpy().item() if "jperio" in file else 0
    cyclic = (
        file.attrs.get("Jperio") == 1 or jperio in (2, 7),
        file.attrs.get("Iperio") == 1 or jperio in (1, 4, 6, 7),
    )
    return StoredGrid(
        centres=(_read_first_map(file["glamt"]), _read_first_map(file["gphit"])),
        sea=_read_first_map(file[mask]) == 1,
        area=_read_first_map(file["e1t"]) * _read_first_map(file["e2t"]),
        north_east_corners=(_read_first_map(file["glamf"]), _read_first_map(file["gphif"])),
        cyclic=cyclic if mask == "top_level" else None,
    )


def _read_oasis_grid(file: xr.Dataset, path: Path) -> StoredGrid:
    name = _find_oasis_ocean_grid(file, path)
    _require_variables(file, path, [f"{name}.{part}" for part in ("lat", "clo", "cla")])
    companion_arrays = {}
    for part, other in (("msk", path.with_name("masks.nc")), ("srf", path.with_name("areas.nc"))):
        advice = "Keep OASIS's grids.nc, masks.nc and areas.nc of one run together."
        with open_dataset(other, "OASIS file") as dataset, translate_netcdf_errors(other):
            _require_variables(dataset, other, [f"{name}.{part}"], advice)
            companion_arrays[part] = _read_first_map(dataset[f"{name}.{part}"])
    lon, lat = (np.moveaxis(file[f"{name}.{part}"].to_numpy(), 0, -1) for part in ("clo", "cla"))
    return StoredGrid(
        centres=(_read_first_map(file[f"{name}.lon"]), _read_first_map(file[f"{name}.lat"])),
        sea=companion_arrays["msk"] == 0,
        area=companion_arrays["srf"],
        corners=(lon, lat),
        is_mask_in_halo=True,
    )


def _find_oasis_ocean_grid(file: xr.Dataset, path: Path) -> str:
    """Return the name of the only curvilinear grid that is not the U, V or F grid of another."""
    grids = [str(name).removesuffix(".lat") for name in file.variables if str(name).endswith(".lat")]
    latitudes = {name: _read_first_map(file[f"{name}.lat"]) for name in grids}
    curvilinear = [
        name for name, lat in latitudes.items() if len(lat) > 1 and np.ptp(lat, axis=1).max() > 1e-3
    ]
    staggered = {
        name[:k] + point + name[k + 1 :]
        for name in curvilinear
        for k in range(len(name))
        if name[k] == "t"
        for point in "uvf"
    }
    oceans = [name for name in curvilinear if name not in staggered]
    if len(oceans) != 1:
        raise SetupError(f"{path} has no unique NEMO T grid among {', '.join(grids)}.", GRID_FILE_ADVICE)
    return oceans[0]


def _read_cf_grid(file: xr.Dataset, path: Path) -> StoredGrid:
    if re.search(r"\b(ocean [UV] grid|depth[uv])\b", f"{file.attrs.get('description')} {list(file.dims)}"):
        raise SetupError(f"{path} lacks T points: it is on NEMO's U or V grid.", GRID_FILE_ADVICE)
    try:
        lon, lat = _find_centres(file)
    except SetupError:
        raise SetupError(f"{path} lacks a longitude and latitude.", GRID_FILE_ADVICE) from None
    if lon.ndim != 2 or lon.dims != lat.dims:
        raise SetupError(f"{path} lacks a two-dimensional longitude and latitude.", GRID_FILE_ADVICE)
    bounds = [file[name] for axis in (lon, lat) if (name := axis.attrs.get("bounds")) in file.variables]
    corners = [bound.transpose(*lon.dims, ...).to_numpy() for bound in bounds]
    geometry = [variable.name for variable in (lon, lat, *bounds)]
    fields = [field for field in _list_fields_on_grid(lon, file) if field.name not in geometry]
    return StoredGrid(
        centres=(_read_first_map(lon), _read_first_map(lat)),
        sea=_read_cf_sea_mask(fields, path),
        area=_read_cf_area(fields, path),
        corners=(corners[0], corners[1]) if len(corners) == 2 else None,
    )


def _find_centres(file: xr.Dataset) -> tuple[xr.DataArray, xr.DataArray]:
    """XIOS may write several T grids to a file, each with its suffix. Select the one with the most fields."""
    grids = [file[name] for name in file.variables if str(name).startswith("nav_lon_grid_T")]
    if not grids:
        return find_coordinate(file, "longitude"), find_coordinate(file, "latitude")
    lon = max(grids, key=lambda lon: len(_list_fields_on_grid(lon, file)))
    return lon, file[str(lon.name).replace("lon", "lat")]


def _list_fields_on_grid(lon: xr.DataArray, file: xr.Dataset) -> list[xr.DataArray]:
    on_grid = [field for field in file.data_vars.values() if set(lon.dims) <= set(field.dims) and field.size]
    return [field.transpose(..., *lon.dims) for field in on_grid]


def _find_field(fields: list[xr.DataArray], *names: str) -> xr.DataArray | None:
    return next(
        (field for field in fields if {field.name, field.attrs.get("standard_name")} & {*names}), None
    )


def _read_cf_sea_mask(fields: list[xr.DataArray], path: Path) -> Array:
    mask = _find_field(fields, "sea_area_fraction", "sea_binary_mask", "sftof", "tmask")
    if mask is not None:
        return _read_first_map(mask) > 0
    # Some fields are missing at sea too, as ice thickness is in open water. Land is where all are.
    present = [known for field in fields if not (known := np.isfinite(_read_first_map(field))).all()]
    if not present:
        raise SetupError(
            f"{path} lacks a land mask: it has no sftof, and no field is missing on land.", GRID_FILE_ADVICE
        )
    return np.any(present, axis=0)


def _read_cf_area(fields: list[xr.DataArray], path: Path) -> Array | None:
    area = _find_field(fields, "cell_area", "areacello", "area")
    if area is None:
        return None
    try:
        return _read_first_map(area) * find_conversion(str(area.attrs.get("units", "")), "m2").scale
    except ValueError as error:
        raise SetupError(
            f"Cannot use '{area.name}' in {path}: {error}.", "Convert it, and set units='m2'."
        ) from None
