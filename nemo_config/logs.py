"""Parse the logs of NEMO, XIOS and OASIS. Exit codes are unreliable: an OASIS abort can exit with 0."""

import re
from itertools import islice
from pathlib import Path

_NEMO_ERROR = "E R R O R"
_NEMO_MESSAGE_END = re.compile(r"E R R O R|AAAAAAAA|~~~|===> output of|^\s*\w+ : initiali[sz]ation")
# XIOS's ERROR macro: since 2018, and before. The message ends at a blank line.
_XIOS_ERROR = re.compile(r'^(?:In file ".*?line \d+ -> |> Error )\s*((?:.+\n?){1,6})', re.MULTILINE)
_OASIS_ERROR = re.compile(r"\b(error|abort(ing)?)\b", re.IGNORECASE)
# Configuration errors. OASIS's MPI and file errors can instead result from another component's crash.
_OASIS_SETUP_ERROR = re.compile(
    r"oasis_(namcouple|coupler_setup|init_comp|def_var|def_partition|advance_run)\w*\W+error", re.IGNORECASE
)
_MAX_MESSAGE_LINES = 6


def find_fatal_error(directory: Path) -> str | None:
    """Return the first error in `directory` that a retry would reproduce. Later errors are its consequences."""
    for path in sorted(directory.glob("ocean.output*")):
        if message := _find_nemo_error(path):
            return f"NEMO reports in {path}: {message}"
    for path in sorted(directory.glob("xios_*.err")):
        if found := _XIOS_ERROR.search(path.read_text(errors="replace")):
            return f"XIOS reports in {path}: {' '.join(found[1].split())}"
    return find_oasis_error(directory, _OASIS_SETUP_ERROR)


def find_oasis_error(directory: Path, pattern: re.Pattern[str] = _OASIS_ERROR) -> str | None:
    """Return the errors in the first OASIS log that has a line matching `pattern`."""
    for path in sorted([*directory.glob("nout.*"), *directory.glob("debug.*")]):
        with path.open(errors="replace") as log:
            errors = [" ".join(line.split()) for line in log if _OASIS_ERROR.search(line)]
        if any(map(pattern.search, errors)):
            return f"OASIS reports in {path}: {'; '.join(errors[:_MAX_MESSAGE_LINES])}"
    return None


def _find_nemo_error(path: Path) -> str | None:
    with path.open(errors="replace") as log:
        if not any(_NEMO_ERROR in line for line in log):
            return None
        message = []
        for line in islice(log, 40):
            if _NEMO_MESSAGE_END.search(line):
                break
            if line.strip(" =\r\n") not in ("", "STOP"):
                message.append(" ".join(line.split()))
    return "; ".join(message[:_MAX_MESSAGE_LINES]) or "an error without a message"


def read_last_step(directory: Path) -> int | None:
    """Return the step number in `time.step`, or None before NEMO has written one."""
    try:
        tokens = (directory / "time.step").read_text(errors="replace").split()
    except FileNotFoundError:
        return None
    return int(tokens[0]) if tokens and tokens[0].isdecimal() else None


def has_terminated_cleanly(directory: Path) -> bool:
    """Return whether both NEMO and the router completed oasis_terminate."""
    logs = [path.read_text(errors="replace") for path in directory.glob("debug.root.*")]
    return len(logs) >= 2 and all("SUCCESSFUL RUN" in log for log in logs)
