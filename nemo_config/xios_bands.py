"""Join a file that XIOS wrote in bands of rows, one per server, as it does without parallel netCDF."""

import re
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import netCDF4

from seamline.errors import RunError
from seamline.storage import write_atomically

_BAND_ATTRIBUTE = re.compile(r"DOMAIN_.*|[ij]begin|n[ij]")
_ROW_DIMENSION = re.compile(r"y(_.*)?")


def join_bands(path: Path) -> None:
    """Replace the files `<stem>_<server>.nc`, if there are any, by the single file `path`."""
    pattern = re.compile(re.escape(path.stem) + r"_\d+\.nc")
    band_paths = [band for band in path.parent.iterdir() if pattern.fullmatch(band.name)]
    if not band_paths:
        return
    with ExitStack() as stack:
        bands = [stack.enter_context(netCDF4.Dataset(band)) for band in band_paths]
        rows = [slice(band.DOMAIN_position_first[1] - 1, band.DOMAIN_position_last[1]) for band in bands]
        column_count, row_count = bands[0].DOMAIN_size_global
        covered_rows = sorted(row for span in rows for row in range(span.start, span.stop))
        if covered_rows != list(range(row_count)) or bands[0].DOMAIN_size_local[0] != column_count:
            raise RunError(
                f"The {len(bands)} files {path.stem}_*.nc in {path.parent} do not cover the grid's "
                f"{row_count} rows.",
                "See xios_server_*.err there.",
            )
        temporary_path = stack.enter_context(write_atomically(path))
        joined = stack.enter_context(netCDF4.Dataset(temporary_path, "w"))
        _copy_header(bands[0], joined, row_count)
        for band, span in zip(bands, rows, strict=True):
            _copy_rows(band, joined, span)
    for band_path in band_paths:
        band_path.unlink()


def _copy_header(band: Any, joined: Any, row_count: int) -> None:
    joined.setncatts({key: value for key, value in vars(band).items() if not _BAND_ATTRIBUTE.fullmatch(key)})
    for name, dimension in band.dimensions.items():
        size = row_count if _ROW_DIMENSION.fullmatch(name) else dimension.size
        joined.createDimension(name, None if dimension.isunlimited() else size)
    for name, variable in band.variables.items():
        attributes = dict(vars(variable))
        fill_value = attributes.pop("_FillValue", None)
        joined.createVariable(name, variable.dtype, variable.dimensions, fill_value=fill_value)
        joined[name].setncatts(attributes)


def _copy_rows(band: Any, joined: Any, rows: slice) -> None:
    """Copy one time record at a time, to bound the memory."""
    for file in (band, joined):
        file.set_auto_maskandscale(False)
    for name, variable in band.variables.items():
        index = [rows if _ROW_DIMENSION.fullmatch(key) else slice(None) for key in variable.dimensions]
        if index and band.dimensions[variable.dimensions[0]].isunlimited():
            for record in range(len(variable)):
                joined[name][record, *index[1:]] = variable[record]
        else:
            joined[name][tuple(index) or ...] = variable[...]
