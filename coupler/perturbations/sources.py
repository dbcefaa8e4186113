"""Opening the file or run that a perturbation names, as one `Forcing` for each component."""

from collections.abc import Iterable
from functools import partial

from coupler.perturbations.amounts import AmountSpec
from coupler.perturbations.files import build_catalog, is_run_directory, list_source_files
from coupler.perturbations.forcing import AnomalySeries, Climatology, Constant, Forcing, Series
from coupler.perturbations.records import Records, select_variables
from coupler.perturbations.settings import SourceSettings
from seamline.errors import SetupError
from seamline.fields import Array
from seamline.grid import CurvilinearGrid
from seamline.io.reader import InputFile
from seamline.io.variables import QUANTITIES


def open_source(
    source: SourceSettings,
    spec: AmountSpec,
    grid: CurvilinearGrid,
    cells: Array,
    climatology: bool | None,
    anomaly_spec: AmountSpec | None = None,
) -> list[Forcing]:
    """Open `source` on the wet cells with the indices `cells`.

    Args:
        spec: What the source holds.
        climatology: Whether to use its monthly climatology. With None, the file decides.
        anomaly_spec: If given, the result is an anomaly. A series holds `spec`, and its climatology is
            subtracted. A single map or a climatology is the anomaly itself, and holds `anomaly_spec`.
    """
    assert source.file
    if not source.file.exists():
        content = " and ".join(
            QUANTITIES[name].long_name.lower() if name else "factors" for name in spec.quantities
        )
        raise SetupError(
            f"{source.file} does not exist.",
            f"Supply a finished run there, or a CF netCDF file of {content} in {spec.example_units}.",
        )
    if source.variable and len(source.variable) != len(spec.quantities):
        raise SetupError(
            f"variable={source.variable} has {len(source.variable)} names, expected {len(spec.quantities)}.",
            "Give stress as [eastward, northward], and any other field as one name.",
        )
    if climatology is None and source.years and not anomaly_spec:
        climatology = True
    paths = list_source_files(source.file, source.member, prefers_finest=not climatology)
    forcings: list[Forcing] = []
    for component, name in enumerate(source.variable or [None] * len(spec.quantities)):
        catalog = build_catalog(paths, name, partial(select_variables, spec=spec, component=component))
        is_static = len(catalog.records) == 1 and not is_run_directory(source.file)
        is_series = not (is_static or climatology or catalog.is_climatology)
        records = Records(catalog, spec if is_series else anomaly_spec or spec, component, grid, cells)
        forcing: Forcing
        if is_static:
            forcing = Constant(next(records.iter_values([0])), f"{records.variable}, constant in time")
        elif not is_series:
            forcing = Climatology(records, None if catalog.is_climatology else source.years)
        elif anomaly_spec:
            forcing = AnomalySeries(records, source.years)
        elif source.years:
            raise SetupError("years has no effect with climatology: false.", "Remove one of the two.")
        else:
            forcing = Series(records)
        if records.filled_count:
            forcing.description += (
                f" ({records.filled_count} cells without a value take their nearest neighbour's)"
            )
        forcings.append(forcing)
    return forcings


def find_restoring_flux(source: SourceSettings) -> str | None:
    """Return the output variable of a run's `restore` perturbation, if `source` selects one."""
    assert source.file
    if not is_run_directory(source.file):
        return None
    if source.variable:
        return next(iter(_select_restoring_fluxes(source.variable)), None)
    paths = list_source_files(source.file, source.member, prefers_finest=False)[:1]
    with InputFile(paths[0]) as file, file.lock:
        names = _select_restoring_fluxes(file.handle.variables)
    if len(names) != 1:
        raise SetupError(
            f"The run {source.file} has {len(names)} restoring fluxes{': ' if names else ''}{', '.join(names)}.",
            "For flux adjustment, name a run with one perturbation whose action is restore. Otherwise set variable.",
        )
    return names[0]


def _select_restoring_fluxes(names: Iterable[str]) -> list[str]:
    return [name for name in names if name.startswith("transform_") and name.endswith("_restoring")]
