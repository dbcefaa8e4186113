"""One leg of NEMO: prepare its work directory, build its command, and collect its restarts and output."""

import shlex
import shutil
from pathlib import Path

from coupler.oceans import Command, Leg
from coupler.oceans.nemo import initial_coupling_restart
from coupler.oceans.nemo.configuration import Configuration
from coupler.oceans.nemo.exchange_config import EXCHANGE_CONFIG_FILE, ExchangeConfig
from coupler.oceans.nemo.launching import Program, build_mpi_command
from coupler.oceans.nemo.xios_setup import write_iodef
from nemo_config import face_geometry, logs, namelist_overrides, oasis, restarts, xios
from nemo_config.input_catalog import find_written_files
from nemo_config.namelists import NamelistOverride
from nemo_config.xios_bands import join_bands
from seamline.errors import RunError
from seamline.time import format_date

_OUTPUT_TEXT_FILES = ("ocean.output", "run.stat", "solver.stat", "namelist_cfg", "namelist_ice_cfg")
_EXCLUDED_OUTPUT_PREFIXES = ("layout", "timing")


class NemoLeg:
    """A leg that has no OASIS restart file is preceded by a one-step initialization run, which writes it."""

    def __init__(self, configuration: Configuration, leg: Leg) -> None:
        self._nemo, self._leg = configuration, leg
        self._initialization_directory = leg.work / initial_coupling_restart.DIRECTORY_NAME

    def _find_coupling_restart(self) -> Path | None:
        """Return None on a cold start, and for NEMO restarts that were not written by a coupled run."""
        path = self._leg.previous and self._leg.previous / "ocean" / oasis.RESTART_FILE
        return path if path and path.exists() else None

    def _compute_steps(self) -> range:
        """Continue the step numbers of the previous restart, rounded up to the start of an ice step."""
        nemo, leg, last_step = self._nemo, self._leg, 0
        if leg.previous:
            last_step = (
                restarts.read_header(next(iter(nemo.find_restart_files(leg.previous).values()))).step or 0
            )
        first_step = last_step + -last_step % nemo.steps_per_ice_step + 1
        return range(first_step, first_step + leg.period.length // nemo.step)

    def prepare(self) -> None:
        nemo, leg = self._nemo, self._leg
        overrides = [
            *nemo.run_overrides,
            *namelist_overrides.build_time_overrides(nemo.namelists, leg.period.start, self._compute_steps()),
            *namelist_overrides.build_restart_overrides(
                nemo.namelists, nemo.restart_kinds, continued=leg.previous is not None
            ),
        ]
        if coupling_restart := self._find_coupling_restart():
            # Copy it, because OASIS overwrites the file at the end of the leg.
            shutil.copyfile(coupling_restart, leg.work / oasis.RESTART_FILE)
        else:
            one_step = namelist_overrides.build_initialization_overrides(
                nemo.version, initial_coupling_restart.STEP_SECONDS, self._compute_steps()[0]
            )
            self._prepare_directory([*overrides, *one_step], is_initialization=True)
        self._prepare_directory(overrides, is_initialization=False)

    def _prepare_directory(self, overrides: list[NamelistOverride], is_initialization: bool) -> None:
        nemo, leg = self._nemo, self._leg
        shape, restart_paths = nemo.grid.wet.shape, nemo.find_restart_files(leg.previous)
        if is_initialization:
            directory, seconds = (
                self._initialization_directory,
                [initial_coupling_restart.STEP_SECONDS] * 2 + [0],
            )
        else:
            durations = (leg.period.length, leg.exchange_step, nemo.step)
            directory, seconds = leg.work, [round(duration.total_seconds()) for duration in durations]
        directory.mkdir(exist_ok=True)
        nemo.user_namelists.write(directory, overrides)
        namcouple = oasis.format_namcouple(
            nemo.coupled_version.fields, shape, *seconds, xios=nemo.xios_ranks > 0
        )
        (directory / "namcouple").write_text(namcouple)
        if nemo.xios_ranks:
            write_iodef(nemo, directory, None if is_initialization else leg.period)
        ExchangeConfig(
            version=nemo.version.name,
            shape=shape,
            ice_steps=1 if is_initialization else leg.exchange_step // nemo.ice_step,
            renamed=nemo.settings.rename,
            sublimates=nemo.sublimates,
            receives_runoff=nemo.receives_runoff,
        ).write(directory)
        for name, path in restart_paths.items():
            (directory / name).symlink_to(path.absolute())
        nemo.inputs.stage(
            directory,
            leg.period,
            cold_start=leg.previous is None,
            reserved_names={
                oasis.RESTART_FILE,
                EXCHANGE_CONFIG_FILE,
                face_geometry.FILE_NAME,
                *xios.REPORT_FILES,
            },
            iodef=nemo.iodef if nemo.xios_ranks else None,
        )

    def build_command(self, router: list[str]) -> Command:
        leg_command = self._build_job_command(router, self._leg.work)
        if self._find_coupling_restart():
            return Command(leg_command)
        # One shell command, so that the supervisor monitors and terminates both runs as one process.
        client = ["-P", "-m", initial_coupling_restart.__name__, f"../{oasis.RESTART_FILE}"]
        initialization_command = self._build_job_command(client, self._initialization_directory)
        script = (
            f"(cd {self._initialization_directory.name} && exec {shlex.join(initialization_command)}) "
            f"&& test -f {oasis.RESTART_FILE} && exec {shlex.join(leg_command)}"
        )
        return Command(["sh", "-c", script])

    def _build_job_command(self, python_arguments: list[str], directory: Path) -> list[str]:
        nemo = self._nemo
        programs = [
            Program("nemo", nemo.settings.ranks, [str(nemo.executable.path)]),
            Program("router", 1, [str(nemo.python), *python_arguments]),
            Program("xios", nemo.xios_ranks, [str(nemo.xios_server)]),
        ]
        return build_mpi_command(
            nemo.settings.launcher, [program for program in programs if program.ranks], directory
        )

    def read_progress(self) -> int | None:
        return logs.read_last_step(self._leg.work)

    def find_fatal_error(self) -> str | None:
        return logs.find_fatal_error(self._initialization_directory) or logs.find_fatal_error(self._leg.work)

    def collect(self) -> None:
        nemo, leg = self._nemo, self._leg
        if error := self.find_fatal_error() or logs.find_oasis_error(leg.work):
            raise RunError(error)
        last_step, reached_step = self._compute_steps()[-1], self.read_progress()
        if reached_step != last_step or not logs.has_terminated_cleanly(leg.work):
            raise RunError(
                f"NEMO did not end cleanly. It reached step {reached_step or 'none'}, and the leg ends at {last_step}.",
                f"See ocean.output and debug.* in {leg.work}.",
            )
        self._collect_restarts(f"{nemo.experiment}_{last_step:08d}_")
        for name in xios.REPORT_FILES:
            join_bands(leg.work / name)
        if not nemo.xios_ranks and any(leg.work.glob("*_grid_[UV]*.nc")):
            face_geometry.write_face_geometry(nemo.grid_file, leg.work)
        is_single_rank = nemo.settings.ranks == 1 and not nemo.xios_ranks
        for path in find_written_files(leg.work):
            if not path.name.startswith(_EXCLUDED_OUTPUT_PREFIXES) and (
                path.suffix == ".nc" or path.name in _OUTPUT_TEXT_FILES
            ):
                # NEMO's file names have no hour, and some have no date. 3.6 adds a rank suffix even for one rank.
                name = path.name.replace("_0000.nc", ".nc") if is_single_rank else path.name
                path.rename(leg.output / f"nemo_{format_date(leg.period.start)}_{name}")

    def _collect_restarts(self, prefix: str) -> None:
        work_directory, rank_count = self._leg.work, self._nemo.settings.ranks
        restart_directory = self._leg.staging / "ocean"
        restart_directory.mkdir(exist_ok=True)
        for kind in self._nemo.restart_kinds:
            paths = restarts.find_files_by_suffix(work_directory / (prefix + kind.name))
            if ".nc" not in paths and len(paths) != rank_count:
                raise RunError(
                    f"NEMO left {len(paths)} files {prefix}{kind.name}*.nc for {rank_count} ranks.",
                    f"See {work_directory / 'ocean.output'}.",
                )
            for suffix, path in paths.items():
                path.rename(restart_directory / (kind.name + suffix))
        names = sorted(path.name for path in find_written_files(work_directory))
        if unexpected := [name for name in names if name.startswith(prefix)]:
            raise RunError(
                f"NEMO also wrote the restart {unexpected[0]}, which the next leg would not read.",
                "Disable that component: Seamline restarts only the ocean, sea ice and icebergs.",
            )
        (work_directory / oasis.RESTART_FILE).rename(restart_directory / oasis.RESTART_FILE)
