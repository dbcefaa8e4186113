"""The base class of transforms, and the values that they receive."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, ClassVar

from seamline.description import Description
from seamline.fields import Fields
from seamline.grid import CurvilinearGrid
from seamline.settings import Section
from seamline.time import Window


@dataclass(frozen=True)
class Exchange:
    """The fields of one exchange with the ocean. The arrays may be overwritten by the next exchange."""

    window: Window
    interval: Window  # the part of the window during which the fluxes apply
    atmosphere_fields: Fields  # the atmosphere's output for the window, shape (lat, lon)
    surface: Fields  # OCEAN_SURFACE_FIELDS at `interval.start`, shape (wet_cell_count,)
    fluxes: Fields  # OCEAN_FLUX_FIELDS and DIAGNOSTIC_FLUX_FIELDS, same shape
    budget_terms: dict[str, float]  # ocean integrals in W and kg s-1, positive into the ocean
    fallback_count: int = 0  # cells where AirSeaFluxCode gave no solution and the kernel's was used

    @property
    def ends_window(self) -> bool:
        return self.interval.end == self.window.end


@dataclass(frozen=True)
class TransformContext:
    """What a transform knows about the run."""

    ocean_grid: CurvilinearGrid  # a field on it is `values[ocean_grid.wet]`
    atmosphere: Description
    period: Window  # the member's whole run
    exchange_step: timedelta
    member: int = 0
    is_first_leg: bool = True  # if so, a state that `set_state` receives is that of a branch's parent
    freshwater_correction: str = ""  # the setting with which the ocean removes any net fresh water, if any
    cache: dict[Any, Any] = field(default_factory=dict)  # shared by the members of one preflight check


class Transform:
    """Changes the fluxes sent to the ocean, the surface sent to the atmosphere, or both.

    A new instance is built for each leg. Fields are float32 arrays of shape (wet_cell_count,), with the units
    and signs of `seamline.fields`. The two `transform_` methods may modify their first argument in place, or
    return the fields that they replace.
    """

    Settings: ClassVar[type[Section]] = Section
    """The keys of the transform's section in `run.yaml`, other than `action`."""

    output_fields: Mapping[str, Mapping[str, str]] = {}
    """The `units` and `long_name` of each field that `get_output` returns."""

    def __init__(self, settings: Any, context: TransformContext) -> None:
        self.settings, self.context = settings, context

    def check_setup(self) -> Sequence[str]:
        """Raise `SetupError` if the run cannot succeed. Return lines for `seamline check` to print."""
        return ()

    def transform_fluxes(self, fluxes: Fields, exchange: Exchange) -> Fields | None:
        """Change `OCEAN_FLUX_FIELDS` for `exchange.interval`. The arrays of `exchange` are read-only."""
        return None

    def transform_surface(self, surface: Fields, window: Window) -> Fields | None:
        """Change a copy of `OCEAN_SURFACE_FIELDS`, before it is remapped for the atmosphere's step `window`."""
        return None

    def get_output(self) -> Fields:
        """Return the `output_fields` of the current exchange, to be averaged into the ocean output files."""
        return {}

    def get_state(self) -> Fields:
        """Return the numeric arrays that the next leg needs."""
        return {}

    def set_state(self, state: Fields) -> None:
        """Restore the result of `get_state`. Not called in the transform's first leg."""
