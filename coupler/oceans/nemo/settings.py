"""The `ocean` section of `run.yaml` for NEMO."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, StringConstraints

from coupler.config.ocean_settings import OceanSettings, PluginName
from seamline.settings import CommandLine, RunPath

_DEFAULT_EXECUTABLE_NAMES = ("nemo", "nemo.exe", "opa")
_OasisName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z]\w{0,31}$")]
_ParseInteger = BeforeValidator(
    lambda value: int(value) if isinstance(value, str) and value.isdecimal() else value
)


def _normalize_version(value: Any) -> Any:
    """Reduce a version to its release line: 4 and 4.0.4 both become 4.0."""
    match = re.fullmatch(r"v?(\d)(?:\.(\d)(?:\.\d+)?)?", str(value).lower())
    return f"{match[1]}.{match[2] or 0}" if match else value


def _normalize_names(mapping: Any) -> Any:
    """Put the names at every level in lower case, as Fortran ignores case. A null removes an override."""
    if not isinstance(mapping, dict):
        return {} if mapping is None else mapping
    normalized: dict[str, Any] = {}
    for key, value in mapping.items():
        name = str(key).lower().replace(" ", "").removeprefix("&")
        if name in normalized:
            raise ValueError(f"'{name}' is given twice")
        if value is not None:
            normalized[name] = _normalize_names(value)
    return normalized


class NemoSettings(OceanSettings):
    """A NEMO executable built for OASIS, and its configuration."""

    launch_only_keys = frozenset({"launcher", "python", "ranks", "xios_server", "xios_ranks", "xios_files"})
    configuration_keys = frozenset({"folder", "version", "executable", "grid", "rename", "namelist"})

    model: PluginName = "nemo"
    folder: RunPath
    """The directory with the namelists and input files. It is never written to."""
    version: Annotated[Literal["3.6", "4.0", "4.2", "5.0"] | None, BeforeValidator(_normalize_version)] = None
    """NEMO's version. By default it is detected from `namelist_ref`."""
    executable: RunPath | None = None
    """NEMO, built with key_oasis3. By default `nemo`, `nemo.exe` or `opa` in `folder`."""
    ranks: Annotated[int, _ParseInteger] = Field(default=1, ge=1, le=100_000, strict=True)
    """NEMO's MPI ranks. The router takes one more."""
    launcher: CommandLine = Field(default=["mpirun"])
    """The MPI launcher with its options. `srun` gets a multi-program file, and any other
    `-n RANKS NEMO : -n 1 PYTHON ...`."""
    python: RunPath | None = None
    """An interpreter that can import Seamline and `pyoasis`. By default the one that runs Seamline."""
    grid: RunPath | None = None
    """A domain_cfg or mesh_mask file. By default the one that `cn_domcfg` names, or else `mesh_mask.nc` or
    OASIS's `grids.nc` in `folder`."""
    freshwater_budget: Annotated[Literal[0, 1, 2] | None, _ParseInteger] = None
    """NEMO's `nn_fwb`: 1 conserves the mass of ocean and ice at every step, 2 annually, and 0 not at all.
    By default 0 with routed runoff, and otherwise 1."""
    rivers: Literal["auto", "routed", "climatology", "none"] = "auto"  # type: ignore[assignment]
    """Runoff. `climatology` is the file that `sn_rnf` names, and `routed` drains the atmosphere's land. `auto` is
    the first if there is such a file, and else the second. A global ocean with neither needs `none`."""
    restoring: bool = False
    """Apply the surface restoring of `namsbc_ssr`, for a nudged spin-up."""
    namelist: Annotated[dict[str, dict[str, Any]], BeforeValidator(_normalize_names)] = Field(default={})
    """Overrides of the ocean or ice namelists for this run, by group and name: `{namlbc: {rn_shlat: 0}}`."""
    rename: dict[_OasisName, _OasisName] = Field(default={})
    """For a patched NEMO: maps the standard name of an OASIS field to the name in your NEMO."""
    xios_ranks: Annotated[int, Field(ge=1, le=10_000, strict=True), _ParseInteger] | None = None
    """XIOS servers. By default one if NEMO is linked to XIOS. Set it if the executable is a script."""
    xios_server: RunPath | None = None
    """XIOS's server, built for OASIS. By default `xios_server.exe` in `folder`."""
    xios_files: Literal["all", "report"] = "all"
    """`all` writes the files of your `iodef.xml` and one for `seamline report`; `report` only that one."""

    def describe_freshwater_correction(self) -> str:
        from coupler.oceans.nemo.configuration import Configuration

        value = Configuration(self).freshwater_budget
        return f"ocean.freshwater_budget={value} (nn_fwb)" if value else ""

    @property
    def executable_path(self) -> Path:
        candidates = [self.folder / name for name in _DEFAULT_EXECUTABLE_NAMES]
        return self.executable or next((path for path in candidates if path.is_file()), candidates[0])
