"""The size that a classic netCDF file must have. The library does not check it, and reads zeros past the end.

The header layout is that of Unidata's "File Format Specifications" (CDF-1, CDF-2 and CDF-5).
"""

import os
from math import prod
from pathlib import Path
from typing import Any

_TYPE_SIZES = {1: 1, 2: 1, 3: 2, 4: 4, 5: 4, 6: 8, 7: 1, 8: 2, 9: 4, 10: 8, 11: 8}  # by nc_type


def compute_required_size(path: Path, file: Any) -> int:
    """Return the offset in bytes of the end of the last value. `file` is `path`, open as a `netCDF4.Dataset`."""
    record_dimensions = {name: len(d) for name, d in file.dimensions.items() if d.isunlimited()}
    record_count = max(record_dimensions.values(), default=0)
    end, record_variables = 0, []
    for variable, offset in zip(file.variables.values(), _read_data_offsets(path), strict=True):
        if record_dimensions.keys() & variable.dimensions:
            record_variables.append((offset, prod(variable.shape[1:]) * variable.dtype.itemsize))
        else:
            end = max(end, offset + prod(variable.shape) * variable.dtype.itemsize)
    if record_variables and record_count:
        sizes = [size for _, size in record_variables]
        stride = sum(map(_pad_size, sizes)) if len(sizes) > 1 else sizes[0]
        end = max(end, *(offset + (record_count - 1) * stride + size for offset, size in record_variables))
    return end


def _pad_size(size: int) -> int:
    return size + -size % 4


def _read_data_offsets(path: Path) -> list[int]:
    with path.open("rb") as stream:
        version = stream.read(4)[3]
        count_size, offset_size = 8 if version == 5 else 4, 4 if version == 1 else 8

        def read_integer(size: int = count_size) -> int:
            return int.from_bytes(stream.read(size))

        def skip_array(item_size: int = 1) -> None:
            stream.seek(_pad_size(read_integer() * item_size), os.SEEK_CUR)

        def read_list_length() -> int:
            read_integer(4)  # the tag
            return read_integer()

        def skip_attributes() -> None:
            for _ in range(read_list_length()):
                skip_array()  # the name
                skip_array(_TYPE_SIZES.get(read_integer(4), 1))

        read_integer()  # the record count
        for _ in range(read_list_length()):
            skip_array()  # the dimension's name
            read_integer()
        skip_attributes()
        offsets = []
        for _ in range(read_list_length()):
            skip_array()  # the variable's name
            skip_array(count_size)  # its dimensions
            skip_attributes()
            read_integer(4 + count_size)  # its type and size
            offsets.append(read_integer(offset_size))
        return offsets
