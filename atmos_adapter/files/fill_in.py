"""An atmosphere whose missing fields are read from files."""

from dataclasses import replace
from typing import Any

from atmos_adapter.files.catalog import FileCatalog
from atmos_adapter.files.prescribed import PrescribedFields
from atmos_adapter.files.settings import PrescribedForcingConfig
from atmos_adapter.forecasts import require_forecast
from atmos_adapter.interface import Atmosphere
from seamline.errors import SetupError
from seamline.fields import Fields
from seamline.time import Date, Window


class AtmosphereWithPrescribedFields:
    def __init__(
        self, atmosphere: Atmosphere[Any], settings: PrescribedForcingConfig, period: Window
    ) -> None:
        self._atmosphere, native = atmosphere, atmosphere.description
        catalog = FileCatalog(settings.paths, settings.names)
        self._prescribed = PrescribedFields(
            catalog, settings, native.grid, period, native.step, native.provides
        )
        if not (added := self._prescribed.names):
            raise SetupError(f"{native.name} provides every required field.", "Remove atmosphere.fill_in.")
        self.description = replace(
            native,
            provides=(*native.provides, *added),
            prescribed=[*native.prescribed, *added],
            provenance=native.provenance | {"filled_in": ", ".join([*added, *map(str, settings.paths)])},
            notes=[
                *native.notes,
                *self._prescribed.notes,
                f"These fields are prescribed, and so give no feedback: {', '.join(added)}.",
            ],
        )

    def require_forecast(self, start: Date, cold_member_count: int) -> None:
        self._prescribed.require_forecast()
        require_forecast(self._atmosphere, start, cold_member_count)

    def advance(self, state: Any, surface: Fields, window: Window) -> tuple[Any, Fields]:
        state, fields = self._atmosphere.advance(state, surface, window)
        return state, self._prescribed.add_fields(fields, window)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._atmosphere, name)
