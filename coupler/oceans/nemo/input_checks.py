"""Preflight checks of NEMO's namelists, input files and restarts against each other and the run."""

from datetime import date, timedelta
from pathlib import Path

from coupler.oceans.nemo.configuration import Configuration
from nemo_config import domain, restarts
from nemo_config.input_files import REFERENCE_SALINITY, InputFileSeries, Usage, require_files
from nemo_config.xios import IODEF
from seamline.error_collector import ErrorCollector
from seamline.errors import SetupError
from seamline.time import Date, Window

# OASIS counts 32-bit seconds from the leg's start, and NEMO from the 1 January before it.
MAX_LEG_LENGTH = timedelta(seconds=2**31 - 1) - timedelta(days=366)
_MAX_SEASON_OFFSET_DAYS = 15


def check_inputs(
    nemo: Configuration, legs: list[Window], exchange_step: timedelta | None, errors: ErrorCollector
) -> None:
    for check in (_check_ice_model, _check_grid_size, _check_runoff, _check_ranks, _check_water_budget):
        with errors.collect_errors():
            check(nemo)
    with errors.collect_errors():
        if exchange_step and exchange_step % nemo.ice_step:
            errors.add(
                f"NEMO's ice step of {nemo.ice_step.total_seconds():g} s does not divide the "
                f"coupling period of {exchange_step.total_seconds():g} s.",
                f"Change the time step or nn_fsbc in {nemo.settings.folder / 'namelist_cfg'}.",
            )
    for check_leg in (_check_length, _check_hour):
        with errors.collect_errors():
            for leg in legs:
                check_leg(nemo, leg)
    with errors.collect_errors():
        inputs = nemo.inputs.get_series(Usage.EVERY_LEG, Usage.DIAGNOSTIC)
        inputs = [
            series for series in inputs if series.key != "namcfg.cn_domcfg"
        ]  # _check_grid_size reports it
        if nemo.xios_ranks and nemo.version.name != "3.6" and nemo.iodef.is_field_written("sshthster"):
            inputs.append(InputFileSeries(nemo.settings.folder, REFERENCE_SALINITY, IODEF))
        require_files(inputs, Window(legs[0].start, legs[-1].end))


def _check_ice_model(nemo: Configuration) -> None:
    namelists, version = nemo.namelists, nemo.version
    if version.name == "3.6":  # a CPP key selects the ice model
        if f"{version.ice_group}.jpl" not in namelists:
            raise SetupError(
                f"The ice namelists in {namelists.directory} are not LIM3's.",
                "Build NEMO with key_lim3, and copy namelist_ice_lim3_ref as namelist_ice_ref.",
            )
    elif namelists["namsbc.nn_ice"] != 2:
        raise SetupError(
            f"The namelists in {namelists.directory} set nn_ice to {namelists['namsbc.nn_ice']}, "
            "and coupling needs NEMO's sea-ice model.",
            "Build NEMO with it, and set nn_ice = 2 in &namsbc.",
        )
    nemo.namelists.select_effective(nemo.run_overrides)  # raises for a key that this version should have


def _format_shape(shape: tuple[int, ...]) -> str:
    return f"{shape[1]} x {shape[0]}"


def _check_grid_size(nemo: Configuration) -> None:
    shape, expected = nemo.grid.wet.shape, domain.read_global_shape(nemo.namelists)
    if expected and expected != shape:
        raise SetupError(
            f"The grid in {nemo.grid_file} has {_format_shape(shape)} cells, and NEMO's has {_format_shape(expected)}.",
            "Set ocean.grid to the mesh_mask.nc of this configuration.",
        )


def _check_runoff(nemo: Configuration) -> None:
    if nemo.settings.rivers != "climatology" or nemo.has_runoff_climatology or not nemo.grid.is_global:
        return
    raise SetupError(
        "This global ocean would have no rivers: ocean.rivers=climatology, "
        f"and {nemo.runoff.directory / nemo.runoff.stem}.nc is missing.",
        "Name a runoff climatology in sn_rnf of &namsbc_rnf, or set ocean.rivers to routed or none.",
    )


def _check_ranks(nemo: Configuration) -> None:
    value, ranks = nemo.namelists.get, nemo.settings.ranks
    max_ranks = max(value("nammpp.jpni", 0), 0) * max(value("nammpp.jpnj", 0), 0)
    fixed_ranks = value("nammpp.jpnij", 0) if max_ranks else 0
    if 0 < fixed_ranks != ranks or 0 < max_ranks < ranks:
        raise SetupError(
            f"&nammpp in {nemo.settings.folder} is for {fixed_ranks or f'at most {max_ranks}'} ranks, "
            f"but ocean.ranks={ranks}.",
            "Change ocean.ranks, or set jpni and jpnj to 0 for NEMO to choose.",
        )


def _check_water_budget(nemo: Configuration) -> None:
    if nemo.settings.freshwater_budget == 2 and nemo.version.name in ("3.6", "4.0"):
        raise SetupError(
            f"ocean.freshwater_budget=2 cannot be restarted: NEMO {nemo.version.name} does not store the annual "
            "budget in its restart files.",
            "Set ocean.freshwater_budget to 0 or 1.",
        )


def _check_length(nemo: Configuration, leg: Window) -> None:
    if leg.length > MAX_LEG_LENGTH:
        raise SetupError(
            f"A leg of {leg.length.days} days overflows the 32-bit clocks of OASIS and NEMO.",
            "Set leg_length to 67 years or less.",
        )


def _check_hour(nemo: Configuration, leg: Window) -> None:
    since_midnight = timedelta(hours=leg.start.hour, minutes=leg.start.minute, seconds=leg.start.second)
    if since_midnight and "namrun.nn_time0" not in nemo.namelists:
        raise SetupError(
            f"A leg starts at {leg.start}, and this NEMO can start only at midnight.",
            "Start the run at midnight, and set leg_length to an integer number of days.",
        )
    if leg.start.second or since_midnight % nemo.step or timedelta(days=1) % nemo.step:
        raise SetupError(
            f"From {leg.start}, NEMO's steps of {nemo.step.total_seconds():g} s are not aligned with "
            "midnight or with a full minute, so its calendar would drift.",
            "Change the run's start, leg_length or NEMO's time step.",
        )


def check_restarts(nemo: Configuration, start: Date, previous: Path | None) -> None:
    """Check the initial state of a leg at `start`: the restart directory `previous`, or NEMO's initial files."""
    errors = ErrorCollector()
    if not previous:
        with errors.collect_errors():
            require_files(nemo.inputs.get_series(Usage.COLD_START), Window(start, start))
    for name, path in nemo.find_restart_files(previous).items():
        if name.removesuffix(".nc").removesuffix("_0000") not in ("restart", "restart_ice"):
            continue
        with errors.collect_errors():
            header = restarts.read_header(path)
            if header.day and not previous:
                with errors.collect_errors():
                    _check_season(nemo, path, header.day, start)
            if header.shape and header.shape != nemo.grid.wet.shape:
                errors.add(
                    f"The restart {path} has {_format_shape(header.shape)} cells, "
                    f"and the grid in {nemo.grid_file} has {_format_shape(nemo.grid.wet.shape)}.",
                    "Use a restart of this configuration. From 4.2 on, NEMO's files have no halos.",
                )
    errors.raise_if_any()


def _check_season(nemo: Configuration, path: Path, day: int, start: Date) -> None:
    """Compare the day of the year only, because a spin-up numbers its years independently."""
    start_date = start.year * 10000 + start.month * 100 + start.day
    is_intentional = (
        nemo.namelists["namrun.nn_date0"] == start_date and nemo.namelists["namrun.nn_rstctl"] != 2
    )
    restart_date = date(2001, day // 100 % 100, 1) + timedelta(days=day % 100 - 1)
    offset_days = (restart_date.timetuple().tm_yday - start.dayofyr) % 365
    if _MAX_SEASON_OFFSET_DAYS < offset_days < 365 - _MAX_SEASON_OFFSET_DAYS and not is_intentional:
        raise SetupError(
            f"The restart {path} is dated {restart_date.day} {restart_date:%B}, but the run starts on {start}.",
            f"Set start to that day of any year. To keep both, set nn_date0 = {start_date} "
            "and nn_rstctl = 0 in &namrun.",
        )
