"""The states from which the forecasts of a hindcast set start: restarts of another run, or ocean files."""

import glob
from pathlib import Path

from coupler.config.hindcast_settings import HindcastSettings
from coupler.config.settings import RunSettings
from coupler.rundir.directory import RunDirectory
from coupler.rundir.restarts import Restarts
from seamline.errors import SetupError
from seamline.time import Date, format_date


def prepare_initial_state(settings: RunSettings, start: Date) -> None:
    """Make `MemberSpec.initial_ocean` of `start` available, or raise `SetupError`. No checksum is verified."""
    if restarts := _get_source_restarts(settings):
        _check_source_restart(settings, restarts, start)
    elif settings.hindcast and (directory := settings.hindcast.get_initial_directory(start)):
        _update_links(directory / "ocean", _find_ocean_files(settings.hindcast, start))


def verify_initial_state(settings: RunSettings, start: Date) -> None:
    """Raise `SetupError` if the restart of `hindcast.from_run` at `start` does not match its manifest."""
    if (restarts := _get_source_restarts(settings)) and restarts.read_manifest(start):
        try:
            restarts.verify(start, None)
        except SetupError as error:
            raise SetupError(f"hindcast.from_run: {error.cause}", "Restore it from a backup.") from None


def describe_hindcast_set(settings: RunSettings, remaining_count: int) -> list[str]:
    """Return the lines of the plan that `check` prints."""
    hindcast, starts = settings.hindcast, settings.starts
    assert hindcast
    source = hindcast.from_run or hindcast.ocean_restarts
    ocean = hindcast.resolve_path(source) if source else "its own initial state"
    atmosphere = (
        "the same restarts, perturbed" if hindcast.restores_atmosphere else "its own initial conditions"
    )
    return [
        f"Starts: {len(starts):,}, from {format_date(starts[0])} to {format_date(starts[-1])}.",
        f"Forecasts: {settings.members} of {settings.length} for each start; {remaining_count:,} remain, "
        f"and {settings.parallel_count} run at once.",
        f"The ocean starts from {ocean}, and the atmosphere from {atmosphere}.",
    ]


def _get_source_restarts(settings: RunSettings) -> Restarts | None:
    if not (hindcast := settings.hindcast) or not hindcast.from_run:
        return None
    source = RunDirectory(hindcast.resolve_path(hindcast.from_run))
    return Restarts(source, hindcast.from_member, settings.calendar)


def _check_source_restart(settings: RunSettings, restarts: Restarts, start: Date) -> None:
    assert settings.hindcast
    if not (recorded := restarts.read_manifest(start).get("science")):
        if not (dates := restarts.list_dates()):
            raise SetupError(
                f"hindcast.from_run: {restarts.directory} holds no restart.",
                "Run that run first, or correct from_run and from_member.",
            )
        raise SetupError(
            f"hindcast.from_run: {restarts.directory} has no readable restart of {format_date(start)}.",
            f"It has {len(dates)}, from {format_date(dates[0])} to {format_date(dates[-1])}. Choose "
            "hindcast.starts among them; that run's leg_length sets their interval.",
        )
    expected = {"calendar": settings.calendar, "ocean.model": settings.ocean.model}
    if settings.hindcast.restores_atmosphere:
        expected["atmosphere.model"] = settings.atmosphere.model
    for key, value in expected.items():
        if recorded.get(key) != value:
            alternative = ", or hindcast.atmosphere to initial_condition" if key == "atmosphere.model" else ""
            raise SetupError(
                f"hindcast.from_run: {restarts.directory} has restarts of {key}={recorded.get(key)!r}, "
                f"but the set has {key}={value!r}.",
                f"Set {key} to that run's value{alternative}.",
            )


def _find_ocean_files(hindcast: HindcastSettings, start: Date) -> dict[str, Path]:
    """Return the files of `hindcast.ocean_restarts` at `start`, by their names in the ocean's restart."""
    pattern = hindcast.format_ocean_pattern(start)
    prefix, suffix = pattern.name.split("*")
    extension = Path(f"name{suffix}").suffix
    files = {
        path.name.removeprefix(prefix).removesuffix(suffix) + extension: path
        for path in pattern.parent.glob(f"{glob.escape(prefix)}*{glob.escape(suffix)}")
        if path.is_file()
    }
    if not files:
        raise SetupError(
            f"hindcast.ocean_restarts: no file matches {pattern}, for the start {format_date(start)}.",
            "Add the files, or correct the pattern or hindcast.starts.",
        )
    return files


def _update_links(directory: Path, targets: dict[str, Path]) -> None:
    """Make `directory` hold a link to each of `targets`. Correct links stay, since a run may be reading them."""
    directory.mkdir(parents=True, exist_ok=True)
    for link in directory.iterdir():
        if not link.is_symlink() or link.readlink() != targets.get(link.name):
            link.unlink()
    for name, target in targets.items():
        if not (directory / name).is_symlink():
            (directory / name).symlink_to(target)
