"""NEMO's configuration, from the `ocean` section and the files in `ocean.folder`.

Each property is read on first use, so that an error in one does not mask errors in the others.
"""

import sys
from datetime import timedelta
from functools import cached_property
from pathlib import Path

from coupler.oceans.nemo.settings import NemoSettings
from nemo_config import domain, input_files, namelist_overrides, restarts
from nemo_config.executable import Executable
from nemo_config.fields import VERSIONS, Version
from nemo_config.input_catalog import InputCatalog
from nemo_config.namelists import NamelistOverride, Namelists
from nemo_config.output_paths import build_output_overrides
from nemo_config.user_overrides import build_user_overrides
from nemo_config.xios import Iodef
from seamline.errors import SetupError
from seamline.grid import CurvilinearGrid


class Configuration:
    def __init__(self, settings: NemoSettings) -> None:
        self.settings = settings
        self.executable = Executable(settings.executable_path)
        self.python = settings.python or Path(sys.executable)
        self.xios_server = settings.xios_server or settings.folder / "xios_server.exe"

    @cached_property
    def user_namelists(self) -> Namelists:
        """The namelists in `ocean.folder`, without overrides."""
        if not self.settings.folder.is_dir():
            raise SetupError(
                f"ocean.folder={self.settings.folder} is not a directory.",
                "Set it to the directory that holds NEMO's namelists.",
            )
        return Namelists(self.settings.folder)

    @cached_property
    def user_overrides(self) -> list[NamelistOverride]:
        """The overrides of `ocean.namelist`."""
        coupling_keys = namelist_overrides.get_coupling_keys(self.version)
        return build_user_overrides(self.user_namelists, self.settings.namelist, coupling_keys)

    @cached_property
    def namelists(self) -> Namelists:
        """The user's namelists with `ocean.namelist` applied."""
        return self.user_namelists.apply_overrides(self.user_overrides)

    @cached_property
    def version(self) -> Version:
        if self.settings.version:
            return VERSIONS[self.settings.version].rename_fields(self.settings.rename)
        for version in VERSIONS.values():
            if self.user_namelists.is_in_reference(version.identifying_key):
                return version.rename_fields(self.settings.rename)
        raise SetupError(
            f"{self.settings.folder / 'namelist_ref'} is not that of NEMO {', '.join(VERSIONS)}: it has no time step.",
            "Copy it from the sources of your executable.",
        )

    @cached_property
    def step(self) -> timedelta:
        return timedelta(seconds=self.namelists.get_positive_integer(self.version.time_step_key))

    @cached_property
    def steps_per_ice_step(self) -> int:
        return self.namelists.get_positive_integer("namsbc.nn_fsbc")

    @property
    def ice_step(self) -> timedelta:
        return self.step * self.steps_per_ice_step

    @property
    def experiment(self) -> str:
        return Path(str(self.namelists["namrun.cn_exp"]).strip()).name

    @property
    def sublimates(self) -> bool:
        """False for 3.6 before spring 2016, which applies sublimation to the water of every cell, not to ice."""
        return "ice.namicerun.rn_amax" not in self.namelists

    @cached_property
    def restart_kinds(self) -> list[restarts.RestartKind]:
        return restarts.list_restart_kinds(self.namelists, self.version)

    def find_restart_files(self, previous: Path | None) -> dict[str, Path]:
        """Return the restart files by name in a leg: from the directory `previous`, or else from the namelists."""
        if previous:
            return restarts.find_saved_restarts(previous / "ocean", self.restart_kinds, self.settings.ranks)
        return restarts.find_initial_restarts(self.namelists, self.restart_kinds, self.settings.ranks)

    @cached_property
    def grid_file(self) -> Path:
        return domain.find_grid_file(self.namelists, self.settings.grid)

    @cached_property
    def grid(self) -> CurvilinearGrid:
        from nemo_config import read_grid  # It imports xarray.

        return read_grid(self.grid_file)

    @cached_property
    def has_runoff_climatology(self) -> bool:
        """Whether NEMO reads runoff. A namelist that enables it counts even if the file is missing."""
        if self.settings.rivers in ("none", "routed"):
            return False
        namelists = self.namelists
        is_enabled = namelists["namsbc.ln_rnf"] and not input_files.is_runoff_coupled(namelists)
        return bool(is_enabled or self.runoff.find_files())

    @property
    def receives_runoff(self) -> bool:
        """Independent of the atmosphere, so that the configuration can be recorded before that is loaded."""
        return self.settings.rivers in ("auto", "routed") and not self.has_runoff_climatology

    @property
    def freshwater_budget(self) -> int:
        value = self.settings.freshwater_budget
        return int(not self.receives_runoff) if value is None else value

    @cached_property
    def coupled_version(self) -> Version:
        """`version`, with all the fields that this run exchanges."""
        return self.version.with_runoff(self.receives_runoff)

    @property
    def runoff(self) -> input_files.InputFileSeries:
        return input_files.read_entry(self.namelists, input_files.RUNOFF)[0]

    @cached_property
    def _coupling_overrides(self) -> list[NamelistOverride]:
        return [
            *namelist_overrides.build_coupling_overrides(self.namelists, self.coupled_version),
            *namelist_overrides.build_correction_overrides(self.freshwater_budget, self.settings.restoring),
            *namelist_overrides.build_runoff_overrides(
                self.namelists, self.receives_runoff, self.has_runoff_climatology
            ),
        ]

    @cached_property
    def coupled(self) -> Namelists:
        """The namelists with the coupling overrides applied."""
        return self.namelists.apply_overrides(self._coupling_overrides)

    @cached_property
    def inputs(self) -> InputCatalog:
        return InputCatalog(self.coupled, self.executable)

    @cached_property
    def run_overrides(self) -> list[NamelistOverride]:
        """The overrides that apply to every leg."""
        return [
            *self.user_overrides,
            *self._coupling_overrides,
            *self.inputs.build_path_overrides(),
            *build_output_overrides(self.coupled),
        ]

    @cached_property
    def xios_ranks(self) -> int:
        return self.settings.xios_ranks or int(self.executable.has_xios)

    @cached_property
    def iodef(self) -> Iodef:
        return Iodef(self.settings.folder, include_user_files=self.settings.xios_files == "all")
