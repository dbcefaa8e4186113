"""The built-in Veros set-up: 90 x 40 x 15 cells of 4 degrees, from 78 S to 82 N.

The time steps, viscosity and levels are those of Veros's own `global_4deg`, which cannot be imported without a
download. `deploy/veros/make_initial_state.py` generates the data file.
"""

from pathlib import Path

import netCDF4
import numpy as np
from veros import VerosSetup, VerosState, veros_routine

from seamline.fields import Array

_DATA_PATH = Path(__file__).with_suffix(".nc")
_SPACING = 4.0  # degrees


def _read_variable(name: str) -> Array:
    """Return a variable of the data file in Veros's axis order (x, y, z), with 0 on land."""
    with netCDF4.Dataset(_DATA_PATH) as file:
        return np.ma.filled(file[name][:], 0).T


def _pad_halo(values: Array) -> Array:
    return np.pad(values, [(2, 2), (2, 2)] + [(0, 0)] * (values.ndim - 2))


class Global4Degree(VerosSetup):
    @veros_routine
    def set_parameter(self, state: VerosState) -> None:
        nx, ny, nz = _read_variable("thetao").shape
        state.settings.update(
            identifier="global_4deg",
            nx=nx,
            ny=ny,
            nz=nz,
            # The origin is the north-east corner of the first cell.
            x_origin=_read_variable("lon")[0] + _SPACING / 2,
            y_origin=_read_variable("lat")[0] + _SPACING / 2,
            coord_degree=True,
            enable_cyclic_x=True,
            dt_tracer=86400.0,
            dt_mom=1800.0,
            eq_of_state_type=5,  # TEOS-10
            enable_conserve_energy=False,
            enable_superbee_advection=True,  # centred differences undershoot to -7 degC in the overflows
            # Laplacian viscosity that resolves the Munk layer.
            enable_hor_friction=True,
            A_h=2e-11 * (_SPACING * state.settings.degtom) ** 3,
            enable_hor_friction_cos_scaling=True,
            hor_friction_cosPower=1,
            # Redi and Gent-McWilliams mixing with constant coefficients.
            enable_neutral_diffusion=True,
            enable_skew_diffusion=True,
            K_iso_0=1000.0,
            K_gm_0=1000.0,
            K_iso_steep=1000.0,
            iso_slopec=1e-3,
            iso_dslope=4e-3,
            # Vertical mixing by turbulent kinetic energy, above the profile of Bryan and Lewis (1979).
            enable_implicit_vert_friction=True,
            enable_tke=True,
            alpha_tke=30.0,
            mxl_min=1e-8,
            tke_mxl_choice=2,
            kappaM_min=2e-4,
            kappaH_min=2e-5,
            enable_kappaH_profile=True,
        )

    @veros_routine
    def set_grid(self, state: VerosState) -> None:
        variables = state.variables
        variables.dxt = np.full(variables.dxt.shape, _SPACING)
        variables.dyt = np.full(variables.dyt.shape, _SPACING)
        variables.dzt = _read_variable("thickness")[::-1]

    @veros_routine
    def set_coriolis(self, state: VerosState) -> None:
        variables = state.variables
        coriolis = 2 * state.settings.omega * np.sin(np.radians(np.asarray(variables.yt)))
        variables.coriolis_t = np.broadcast_to(coriolis, variables.coriolis_t.shape)

    @veros_routine
    def set_topography(self, state: VerosState) -> None:
        level_count = _pad_halo(_read_variable("level_count"))
        state.variables.kbot = np.where(level_count > 0, state.settings.nz + 1 - level_count, 0)

    @veros_routine
    def set_initial_conditions(self, state: VerosState) -> None:
        for veros_name, name in (("temp", "thetao"), ("salt", "so")):
            values = _pad_halo(_read_variable(name))[:, :, ::-1, None]
            setattr(state.variables, veros_name, np.repeat(values, 3, axis=-1))

    @veros_routine
    def set_forcing(self, state: VerosState) -> None:
        """The coupler provides all forcing."""

    @veros_routine
    def set_diagnostics(self, state: VerosState) -> None:
        """The coupler writes the output."""

    @veros_routine
    def after_timestep(self, state: VerosState) -> None:
        """Veros requires this method."""
