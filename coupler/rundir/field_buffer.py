"""A ring buffer of recent exchanges, in memory-mapped files that survive an MPI abort of the router."""

import os
from pathlib import Path

import numpy as np

from seamline.fields import (
    ATMOSPHERE_FIELDS,
    DIAGNOSTIC_FLUX_FIELDS,
    OCEAN_FLUX_FIELDS,
    OCEAN_SURFACE_FIELDS,
    RUNOFF_FIELDS,
    Array,
    Fields,
)
from seamline.time import Date, format_date, parse_date

_SLOT_COUNT = 3


class FieldRingBuffer:
    """Holds the latest fields from the source `name`. `lon` and `lat` broadcast to the shape of a field."""

    def __init__(self, directory: Path, name: str, lon: Array, lat: Array) -> None:
        directory.mkdir(exist_ok=True)
        self._path, self._count = directory / f"{name}.ring.npy", 0
        self._ring: Array | None = None
        np.save(directory / f"{name}.coordinates.npy", np.broadcast_arrays(lon, lat))

    def record(self, fields: Fields, time: Date) -> None:
        if self._ring is None:
            self._ring = self._create_mapping(fields)
        ring, slot = self._ring, self._count % _SLOT_COUNT
        ring["time"][slot] = ""  # marks the slot as incomplete
        for name, values in fields.items():
            ring[name][slot] = values
        ring["time"][slot] = format_date(time)
        self._count += 1

    def _create_mapping(self, fields: Fields) -> Array:
        record = [("time", "S64"), *((name, "f4", values.shape) for name, values in fields.items())]
        ring = np.lib.format.open_memmap(self._path, "w+", np.dtype(record), (_SLOT_COUNT,))
        # Allocate the blocks, so that a full disk raises OSError here and not SIGBUS on a later write.
        with self._path.open("r+b") as file:
            file.seek(ring.offset)
            file.write(bytes(os.fstat(file.fileno()).st_size - ring.offset))
        return np.asarray(ring)


def save_as_netcdf(directory: Path, output_directory: Path, calendar: str) -> list[Path]:
    """Write one netCDF file for each ring buffer in `directory`, and return their paths."""
    import xarray as xr

    table, paths = (
        ATMOSPHERE_FIELDS | OCEAN_SURFACE_FIELDS | OCEAN_FLUX_FIELDS | DIAGNOSTIC_FLUX_FIELDS | RUNOFF_FIELDS,
        [],
    )
    for path in sorted(directory.glob("*.ring.npy")):
        source, ring = path.name.partition(".")[0], np.load(path)
        ring = ring[ring["time"] != b""]
        lon, lat = np.load(directory / f"{source}.coordinates.npy")
        dimensions = ("y", "x") if lon.ndim == 2 else ("cell",)
        dataset = xr.Dataset(
            {
                name: (
                    ("time", *dimensions),
                    ring[name],
                    {"units": table[name].units} if name in table else {},
                )
                for name in ring.dtype.names[1:]
            },
            {
                "time": [parse_date(text.decode(), calendar) for text in ring["time"]],
                "lon": (dimensions, lon, {"units": "degrees_east"}),
                "lat": (dimensions, lat, {"units": "degrees_north"}),
            },
        )
        output_directory.mkdir(parents=True, exist_ok=True)
        paths.append(output_directory / f"{source}.nc")
        dataset.sortby("time").to_netcdf(paths[-1])
    return paths
