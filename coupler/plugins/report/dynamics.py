"""The report's ocean dynamics for one member of `open_sources`, by month or by longer record, over `time`.

Each function reads only the variables that it requires, and holds its result in memory.
"""

from typing import Literal

import numpy as np
import xarray as xr

from coupler.plugins.report.derived import DerivedFields, get_attributes
from coupler.plugins.report.errors import InsufficientDataError
from coupler.plugins.report.ocean.fields import DIAGNOSTICS
from coupler.plugins.report.ocean.stratification import THERMOCLINE_TEMPERATURE, find_isotherm_depth
from coupler.plugins.report.resample import MonthlyResampler, make_series
from coupler.plugins.sources import Member
from seamline.errors import SetupError

type Basin = Literal["global", "atlantic"]


def compute_overturning(member: Member, basin: Basin = "global") -> xr.DataArray:
    """Return the meridional overturning streamfunction in Sv, over (time, depth, lat)."""
    return _compute_field(member, _get_prefix(basin) + "overturning")


def compute_amoc(member: Member) -> xr.DataArray:
    """Return the maximum over depth of the Atlantic overturning at 26.5°N, in Sv."""
    return _compute_field(member, "amoc")


def compute_heat_transport(member: Member, basin: Basin = "global") -> xr.DataArray:
    """Return the northward heat transport in PW, over (time, lat)."""
    return _compute_field(member, _get_prefix(basin) + "heat_transport")


def compute_barotropic_streamfunction(member: Member) -> xr.DataArray:
    """Return the streamfunction of the depth-integrated flow in Sv, over (time, y, x)."""
    return _compute_field(member, "barotropic_streamfunction")


def compute_drake_passage_transport(member: Member) -> xr.DataArray:
    """Return the eastward transport between Antarctica and South America, in Sv."""
    return _compute_field(member, "drake_passage")


def compute_mixed_layer_depth(member: Member) -> xr.DataArray:
    """Return the model's mixed-layer depth, or else one from `thetao` and `so`, in m over (time, y, x)."""
    return _compute_field(member, "mlotst")


def compute_equatorial_section(member: Member) -> xr.DataArray:
    """Return the Pacific's temperature over 2°S-2°N in degC, over (time, depth, lon)."""
    return _compute_field(member, "equatorial_temperature")


def compute_isotherm_depth(
    section: xr.DataArray, temperature: float = THERMOCLINE_TEMPERATURE
) -> xr.DataArray:
    """Return the depth in m at which `section`, in degC over `depth`, first falls to `temperature`, or NaN."""
    section = section.transpose("depth", ...)
    depth = find_isotherm_depth(section.to_numpy(), section["depth"].to_numpy(), temperature)
    result = section.isel(depth=0, drop=True).copy(data=depth)
    result.attrs = {"long_name": f"Depth of the {temperature:g} °C isotherm", "units": "m"}
    return result


def _get_prefix(basin: str) -> str:
    if basin not in ("global", "atlantic"):
        raise SetupError(f"Unknown basin={basin!r}.", "Use 'global' or 'atlantic'.")
    return "atlantic_" if basin == "atlantic" else ""


def _compute_field(member: Member, name: str) -> xr.DataArray:
    derived = DerivedFields(member)
    if name not in derived.templates:
        raise InsufficientDataError(DIAGNOSTICS[name].requirement)
    derived.select_dynamical_field(name)
    resampler = MonthlyResampler(derived)
    years = range(resampler.periods[0].year, resampler.periods[-1].year + 1)
    records = {period: fields[name] for period, fields in resampler.read(years) if name in fields}
    times = make_series(dict.fromkeys(records, 0.0), resampler.coverage[name], name, {}).coords
    dimensions, coordinates = derived.get_coordinates(name)
    values = np.stack([records[period] for period in sorted(records)])
    return xr.DataArray(values, {**times, **coordinates}, ("time", *dimensions), name, get_attributes(name))
