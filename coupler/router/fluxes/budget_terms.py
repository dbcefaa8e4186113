"""The budget terms that the flux kernel computes on the ocean grid."""

from typing import NamedTuple

from fluxes.simd import Real

BUDGET_TERM_DESCRIPTIONS = {
    "heat_offered": "the atmosphere's net heat flux, with bulk values for missing components",
    "heat_sunlight_timing": "shortwave redistributed between the exchanges of a window; its window mean is zero",
    "heat_ice": "bulk fluxes minus the atmosphere's fluxes, over ice",
    "heat_leads": "blending toward bulk fluxes in leads",
    "heat_bulk_water": "bulk fluxes minus the atmosphere's fluxes, over open water",
    "heat_switched_off": "removed by fluxes.switched_off",
    "heat_coastal": "removed by the coastal rule",
    "water_offered": "the atmosphere's precipitation minus evaporation, with a latent heat of 2.5e6 J/kg",
    "water_ice": "bulk latent heat flux minus the atmosphere's, over ice",
    "water_leads": "blending toward the bulk latent heat flux in leads",
    "water_bulk_water": "bulk latent heat flux minus the atmosphere's, over open water",
    "water_latent_heat": "the latent heats of vaporisation and sublimation in place of 2.5e6 J/kg",
    "water_switched_off": "removed by fluxes.switched_off",
}
"""Positive into the ocean. The heat terms and the water terms each sum to the computed flux."""


class BudgetTerms(NamedTuple):
    """The terms in one cell, per unit ocean area: heat in W m-2 and water in kg m-2 s-1."""

    heat_offered: Real
    heat_sunlight_timing: Real
    heat_ice: Real
    heat_leads: Real
    heat_bulk_water: Real
    heat_switched_off: Real
    heat_coastal: Real
    water_offered: Real
    water_ice: Real
    water_leads: Real
    water_bulk_water: Real
    water_latent_heat: Real
    water_switched_off: Real
