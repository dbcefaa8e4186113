"""Run directories, NEMO output, CF files and xarray objects, as lazy variables with CMIP's names and units.

    for source in open_sources([Path("demo"), Path("era5_tas.nc")]):
        for member in source.members:
            tas = member["tas"].array()

`tas` is a lazy DataArray over (time, y, x), with the coordinates `lon`, `lat`, `area` and `days`.
"""

from coupler.plugins.sources.catalog import Input, Member, Source, open_sources, with_distinct_names
from coupler.plugins.sources.grid import HorizontalGrid
from coupler.plugins.sources.variable import OpenFiles, Variable
from seamline.io.variables import QUANTITIES

__all__ = [
    "QUANTITIES",
    "HorizontalGrid",
    "Input",
    "Member",
    "OpenFiles",
    "Source",
    "Variable",
    "open_sources",
    "with_distinct_names",
]
