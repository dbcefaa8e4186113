"""Opening input files, with errors that name a file that is missing, truncated, corrupt or too large."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import Any

import netCDF4

from seamline.errors import SetupError
from seamline.io.classic_format import compute_required_size

MAX_CELL_COUNT = 50_000_000  # per horizontal field; eORCA12 has 16 million
_OTHER_FORMATS = {
    b"PK\x03\x04": ("a zip archive", "Unzip it. The CDS returns one when a request mixes step types."),
    b"\x1f\x8b": ("a gzip file", "Decompress it with gunzip."),
    b"GRIB": ("a GRIB file", "Convert it, as with `cfgrib to_netcdf`."),
}


def require_file(path: Path, role: str) -> None:
    """Raise SetupError if `path` is missing, unreadable or a Git LFS pointer."""
    try:
        with path.open("rb") as file:
            head = file.read(64)
    except OSError as error:
        raise SetupError(f"Cannot open the {role} {path}: {error.strerror}.", "Correct the path.") from None
    if head.startswith(b"version https://git-lfs"):
        raise SetupError(
            f"The {role} {path} is a Git LFS pointer, not the data.",
            "Run `git lfs pull` in its directory, or download the file itself.",
        )


@contextmanager
def translate_netcdf_errors(
    path: object, role: str = "file", *extra_types: type[Exception]
) -> Iterator[None]:
    """Convert errors of the netCDF library, which do not name the file, and `extra_types` to SetupError."""
    error_types: tuple[type[Exception], ...] = (OSError, RuntimeError, *extra_types)
    try:
        yield
    except error_types as error:
        cause = getattr(error, "strerror", None) or error
        file_format = "zarr" if is_zarr_store(Path(str(path))) else "netCDF"
        raise SetupError(
            f"Cannot read the {role} {path} as {file_format}: {cause}.",
            "Check that it is the right file, and complete.",
        ) from None


def open_netcdf(path: Path, role: str = "file") -> Any:
    """Return a `netCDF4.Dataset`, or raise SetupError with the cause. `role` names the file in the message."""
    require_file(path, role)
    try:
        with translate_netcdf_errors(path, role):
            file = netCDF4.Dataset(path)
    except SetupError:
        with path.open("rb") as stream:
            head = stream.read(4)
        for signature, (description, advice) in _OTHER_FORMATS.items():
            if head.startswith(signature):
                raise SetupError(f"The {role} {path} is {description}, not netCDF.", advice) from None
        raise
    if file.data_model.startswith("NETCDF3"):
        size, required_size = path.stat().st_size, compute_required_size(path, file)
        if size < required_size:
            file.close()
            raise SetupError(
                f"The {role} {path} is truncated: it has {size:,} of {required_size:,} bytes.",
                "Copy or download it again.",
            )
    return file


def is_zarr_store(path: Path) -> bool:
    return any((path / name).exists() for name in ("zarr.json", ".zgroup"))


def is_dataset_directory(path: Path) -> bool:
    """Return whether `path` is a directory of datasets, as opposed to a file or a zarr store."""
    return path.is_dir() and not is_zarr_store(path)


def list_datasets(
    directory: Path, suffixes: tuple[str, ...] = (".nc", ".nc4", ".cdf", ".zarr")
) -> list[Path]:
    return sorted(path for path in directory.glob("[!.]*") if path.suffix.lower() in suffixes)


def check_grid_size(file: Any, path: object) -> None:
    for name, variable in file.variables.items():
        if variable.ndim > 1 and prod(shape := variable.shape[-2:]) > MAX_CELL_COUNT:
            raise SetupError(
                f"'{name}' in {path} has {shape[1]} x {shape[0]} cells, and the limit is {MAX_CELL_COUNT:,}.",
                "Regrid it to a coarser grid.",
            )
