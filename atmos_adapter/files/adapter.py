"""An atmosphere that is read entirely from files."""

from pathlib import Path

from atmos_adapter.files.catalog import FileCatalog
from atmos_adapter.files.fields import LAND_FRACTION
from atmos_adapter.files.prescribed import PrescribedFields
from atmos_adapter.files.settings import FilesSettings
from seamline.description import Description
from seamline.errors import SetupError
from seamline.fields import Fields
from seamline.grid import LatLonGrid
from seamline.time import Date, Window, normalize_calendar


class Files:
    """Stateless: the fields of a window depend only on its dates."""

    Settings = FilesSettings

    def __init__(self, settings: FilesSettings, period: Window) -> None:
        catalog = FileCatalog(settings.paths, settings.names)
        if not (masks := catalog.find_variables(LAND_FRACTION)):
            raise SetupError(
                f"The {len(catalog.paths)} files in atmosphere.paths hold no land-sea mask.",
                "Add one (lsm in ERA5, sftlf in CMIP), so that land values do not force the ocean.",
            )
        lon, lat = catalog.get_axes((catalog.find_variables("air_temperature") or masks)[0].variable)
        land = catalog.read_record(masks[0], 0, lon, lat)
        if masks[0].conversion.scale < 1 and 0 < land.max() < 0.0101:
            raise SetupError(
                f"With units='{masks[0].variable.units}', {masks[0].variable} reaches only {100 * land.max():.3g} %.",
                "Set units='1' if it is a fraction.",
            )
        grid = LatLonGrid(lon, lat, land.clip(0, 1))
        self._prescribed = PrescribedFields(catalog, settings, grid, period, settings.step)
        self.description = Description(
            name=f"prescribed air ({catalog.paths[0].name}{', ...' if len(catalog.paths) > 1 else ''})",
            grid=grid,
            step=settings.step,
            calendar=normalize_calendar(period.start.calendar),
            provides=tuple(self._prescribed.names),
            wind_height=settings.wind_height,
            air_height=settings.air_height,
            provenance={"files": ", ".join(map(str, settings.paths)), "device": "cpu"},
            notes=[
                "Coupling is one-way: all the air is prescribed, gives no feedback, and serves every member.",
                *self._prescribed.notes,
            ],
            prescribed=self._prescribed.names,
        )

    def require_forecast(self, start: Date, cold_member_count: int) -> None:
        self._prescribed.require_forecast()

    def start(self, date: Date, member: int) -> None:
        return None

    def advance(self, state: None, surface: Fields, window: Window) -> tuple[None, Fields]:
        return None, self._prescribed.add_fields({}, window)

    def save(self, state: None, directory: Path) -> None:
        return None

    def restore(self, directory: Path) -> None:
        return None
