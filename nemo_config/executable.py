"""Inspect the build options of an executable without running it."""

import mmap
import re
import shutil
import subprocess
from pathlib import Path


class Executable:
    """The checks search for string constants, which survive stripping and do not depend on the compiler."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @property
    def is_compiled(self) -> bool:
        """False for a wrapper script, which cannot be inspected."""
        try:
            with self.path.open("rb") as file:
                return file.read(4) == b"\x7fELF"
        except OSError:
            return False

    def contains_string(self, *strings: str) -> bool:
        """Return whether the binary contains any of `strings`."""
        if not self.is_compiled:
            return False
        with self.path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return any(content.find(text.encode()) >= 0 for text in strings)

    @property
    def has_oasis(self) -> bool:
        """Searches for a string in OASIS, or for its shared library. NEMO itself contains `namcouple`."""
        return self.contains_string("$NFIELDS", "libpsmile")

    @property
    def has_xios(self) -> bool:
        return self.contains_string("iodef.xml", "libxios", "for_xios_mpi_id")

    @property
    def has_sea_ice(self) -> bool:
        return self.contains_string("namelist_ice_ref")

    @property
    def has_tracers(self) -> bool:
        return self.contains_string("namelist_top_ref")

    @property
    def has_agrif(self) -> bool:
        return self.contains_string("AGRIF_FixedGrids")

    def has_call(self, caller: str, callee: str) -> bool:
        """Return whether the Fortran procedure `caller` calls `callee`.

        A static library defines `callee` whether or not it is called, so `caller` is disassembled.
        The result is False for a stripped executable, or without binutils.
        """
        symbols = re.findall(rf"^\w+ [Tt] (\S*{caller}\S*)$", self._run_tool("nm"), re.MULTILINE)
        return any(callee in self._run_tool("objdump", f"--disassemble={symbol}") for symbol in symbols)

    def _run_tool(self, *command: str) -> str:
        if not self.is_compiled or not shutil.which(command[0]):
            return ""
        return subprocess.run(
            [*command, self.path], capture_output=True, errors="replace", check=False
        ).stdout

    def find_libraries(self) -> dict[str, Path | None]:
        """Return the path of each required shared library in this environment, or None if it is not found."""
        listing = self._run_tool("ldd")
        found = re.findall(r"^\s*(\S+) => (?:not found|(/.*) \(0x)", listing, re.MULTILINE)
        return {name: Path(path).resolve() if path else None for name, path in found}
