"""Heat and mass content of NEMO's restarts, and the fluxes that NEMO adds itself. Constants are NEMO's."""

import re

import numpy as np
import xarray as xr

SEA_DENSITY, SEA_CAPACITY = 1026.0, 3991.86795711963
ICE_CAPACITY, FUSION = 2096.7, 333360.1
DENSITIES = {"v_i": 917.0, "v_s": 330.0, "v_ip": 1000.0, "v_il": 1000.0}  # ice, snow, ponds and their lids


def _open(path):
    return xr.open_dataset(path, decode_times=False).squeeze()


def select_category_planes(ice, pattern):
    """Stack the variables that match `pattern`. LIM3 has a variable per ice category, and SI3 an axis."""
    names = [name for name in ice if re.fullmatch(rf"({pattern})(_htc\d)?", name)]
    return np.reshape([ice[name].values for name in names], (-1, *ice.u_ice.shape))


def compute_content(restarts, mesh_mask):
    """Return maps of heat content in J m-2 and of mass in kg m-2."""
    with (
        _open(restarts / "restart.nc") as sea,
        _open(restarts / "restart_ice.nc") as ice,
        _open(mesh_mask) as mesh,
    ):
        reference_thickness = mesh.e3t_0.values * mesh.tmask.values
        thickness = reference_thickness * (
            1 + sea.sshn.values / np.maximum(reference_thickness.sum(axis=0), 1)
        )
        heat = SEA_DENSITY * SEA_CAPACITY * (sea.tn.values * thickness).sum(axis=0)
        heat -= select_category_planes(ice, r"e_[is]_l\d+|tempt_[is]l\d").sum(
            axis=0
        )  # the enthalpy of melting
        mass = SEA_DENSITY * sea.sshn.values + sum(
            rho * select_category_planes(ice, name).sum(axis=0) for name, rho in DENSITIES.items()
        )
    return heat, mass


def compute_freshwater_heat_flux(windows, runoff):
    """Return the heat flux in W m-2 of snow, evaporation, rain, runoff and calving, as in sbccpl.F90 and sbcrnf.F90."""
    ice, sea = windows.siconc / 100, windows.tos
    top = (windows.sitemptop - 273.15).where(ice > 1e-10, sea)
    return (
        windows.prsno * (ICE_CAPACITY * top - FUSION)
        - SEA_CAPACITY * sea * (windows.evs - ice * windows.sbl)
        + SEA_CAPACITY * windows.prra * ((1 - ice) * sea + ice * top)
        + SEA_CAPACITY * sea.clip(min=0) * runoff
        - FUSION * windows.get("ficeberg", 0)
    )
