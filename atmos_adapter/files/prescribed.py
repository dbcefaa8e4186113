"""Atmosphere fields that are read from files or held constant."""

from collections.abc import Sequence
from datetime import timedelta

import numpy as np

import fluxes
from atmos_adapter.files.catalog import FileCatalog
from atmos_adapter.files.fields import DEW_POINT, FIELD_QUANTITIES, split_sign
from atmos_adapter.files.series import FieldSeries
from atmos_adapter.files.settings import PrescribedForcingConfig
from atmos_adapter.plausible import clip_small_negatives
from seamline.errors import SetupError
from seamline.fields import REQUIRED_AIR, Fields
from seamline.grid import LatLonGrid
from seamline.io.variables import QUANTITIES
from seamline.time import Window

_HUMIDITY = "specific_humidity"


class PrescribedFields:
    """The required fields that are not in `native_fields`, and the optional ones that `settings` request."""

    def __init__(
        self,
        catalog: FileCatalog,
        settings: PrescribedForcingConfig,
        grid: LatLonGrid,
        period: Window,
        step: timedelta,
        native_fields: Sequence[str] = (),
    ) -> None:
        requested = [*settings.also, *settings.constant]
        if duplicates := [name for name in requested if name in native_fields]:
            raise SetupError(
                f"The atmosphere has its own {', '.join(duplicates)}.",
                "Remove them from fill_in.also and fill_in.constant.",
            )
        self.names = [
            name for name in dict.fromkeys([*REQUIRED_AIR, *requested]) if name not in native_fields
        ]
        self._constants = {name: np.full(grid.shape, value) for name, value in settings.constant.items()}
        sources = {name: catalog.find_variables(name) for name in self.names if name not in self._constants}
        # A humidity with only a standard name may be at any level, whereas d2m is at 2 m.
        if _HUMIDITY in sources and not any(source.is_named for source in sources[_HUMIDITY]):
            dew_point = catalog.find_variables(DEW_POINT)
            if dew_point and (dew_point[0].is_named or not sources[_HUMIDITY]):
                del sources[_HUMIDITY]
                sources[DEW_POINT] = dew_point
        if missing := [name for name, variables in sources.items() if not variables]:
            examples = ", ".join(f"{name} (such as {_get_era5_name(name)})" for name in missing)
            conflicts = "".join(
                f" {catalog.conflicts[name]}" for name in missing if name in catalog.conflicts
            )
            raise SetupError(
                f"The {len(catalog.paths)} files in paths hold no {examples}.{conflicts}",
                "Add files, give the variable's name in names, or give a value in constant.",
            )
        self._series = {
            name: FieldSeries(name, variables, catalog, settings, grid, period)
            for name, variables in sources.items()
        }
        self._dated_names = [] if settings.repeat else list(self._series)
        self.notes = list(dict.fromkeys(note for series in self._series.values() for note in series.notes))
        for start in (
            period.start,
            max(period.end - step, period.start),
        ):  # the others are validated as they are read
            for series in self._series.values():
                series.read_window(Window(start, start + step))

    def require_forecast(self) -> None:
        """Refuse fields that are read at each window's date, since a forecast cannot know them."""
        if self._dated_names:
            raise SetupError(
                f"The atmosphere reads {', '.join(self._dated_names)} from files at each date, "
                "so the forecasts of a hindcast set would see later observations.",
                "Use a climatology with repeat: year, or an atmosphere that predicts them.",
            )

    def add_fields(self, native: Fields, window: Window) -> Fields:
        """Return the atmosphere's `native` fields together with the prescribed ones for `window`."""
        fields = self._constants | {name: series.read_window(window) for name, series in self._series.items()}
        if DEW_POINT in fields:
            fields[_HUMIDITY] = fluxes.saturation_humidity(
                temperature=fields.pop(DEW_POINT), pressure=(native | fields)["pressure"]
            )
        return native | {
            name: values.astype(np.float32) for name, values in clip_small_negatives(fields).items()
        }


def _get_era5_name(field: str) -> str:
    quantity = QUANTITIES[split_sign(FIELD_QUANTITIES[field].split()[0])[0]]
    return split_sign(quantity.era5_names.split()[0])[0]
