"""The base class of the router's own flux transforms: runoff and the conservation correction."""

from collections.abc import Mapping

from coupler.transforms import Exchange
from seamline.fields import Fields


class BuiltinTransform:
    """Applied after the flux calculation and before the user's perturbations.

    It reports its own budget terms, which avoids a copy of the fluxes. The budget integrates the sent fluxes
    independently, so an incorrect term appears in `heat_unexplained` or `water_unexplained`.
    """

    budget_terms: Mapping[str, str] = {}
    """The long name of each term, `heat_<name>` or `water_<name>`, that is part of the sent flux."""

    budget_diagnostics: Mapping[str, str] = {}
    """The same for variables of the budget file that are not part of that sum.

    A name contains the word `heat` or `water`, which gives its units, but does not start with it.
    """

    output_attributes: Mapping[str, dict[str, str]] = {}
    """The `units` and `long_name` of each variable that `get_output` returns."""

    def apply(self, exchange: Exchange) -> dict[str, float]:
        """Modify the arrays of `exchange.fluxes` in place, or add entries to it.

        Returns:
            All of `budget_terms` and `budget_diagnostics`, as ocean integrals in W and kg s-1.
        """
        raise NotImplementedError

    def get_output(self) -> Fields:
        """Return the current exchange's variables for the ocean output files, shape (wet_cell_count,)."""
        return {}

    def close(self) -> None:
        """Write the restart state, at the end of a leg."""
