"""A user's Veros set-up: a global ocean of 20-degree cells with one continent, which leaves a southern channel."""

import numpy as np
from veros import VerosSetup, veros_routine


class CoarseSetup(VerosSetup):
    @veros_routine
    def set_parameter(self, state):
        state.settings.update(nx=18, ny=8, nz=4, x_origin=20, y_origin=-60, dt_tracer=86400, dt_mom=1800)
        state.settings.update(coord_degree=True, enable_cyclic_x=True, enable_conserve_energy=False)
        state.settings.update(K_iso_0=1000, K_gm_0=1000, iso_slopec=1e-3, kappaH_0=1e-4, kappaM_0=1e-3)

    @veros_routine
    def set_grid(self, state):
        variables = state.variables
        variables.dxt, variables.dyt = np.full(22, 20.0), np.full(12, 20.0)
        variables.dzt = np.array([1000.0, 700, 230, 40])

    @veros_routine
    def set_coriolis(self, state):
        coriolis = 2 * state.settings.omega * np.sin(np.radians(np.asarray(state.variables.yt)))
        state.variables.coriolis_t = np.broadcast_to(coriolis, (22, 12))

    @veros_routine
    def set_topography(self, state):
        bottom_level = np.ones((22, 12), int)
        bottom_level[5:7, 4:] = 0
        bottom_level[12:14, 5:8] = 2
        state.variables.kbot = bottom_level

    @veros_routine
    def set_initial_conditions(self, state):
        variables = state.variables
        wet = np.asarray(variables.maskT)[..., None] * np.ones(3)
        profile = np.exp(np.asarray(variables.zt) / 800)[:, None]
        tropics = np.maximum(np.cos(np.radians(1.3 * np.asarray(variables.yt))), 0)[:, None, None]
        variables.temp, variables.salt = wet * (-1.7 + 28 * tropics * profile), wet * (35 - profile)

    @veros_routine
    def set_forcing(self, state):
        state.variables.forc_temp_surface = np.full((22, 12), 1e-3)  # the coupler must replace it

    @veros_routine
    def set_diagnostics(self, state):
        state.diagnostics["snapshot"].output_frequency = 86400.0  # the coupler must disable it

    @veros_routine
    def after_timestep(self, state):
        pass
