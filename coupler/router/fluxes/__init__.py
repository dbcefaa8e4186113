"""Surface fluxes for the ocean, computed on the ocean grid."""

from coupler.router.fluxes.budget_terms import BUDGET_TERM_DESCRIPTIONS
from coupler.router.fluxes.calculator import FluxCalculator

__all__ = ["BUDGET_TERM_DESCRIPTIONS", "FluxCalculator"]
