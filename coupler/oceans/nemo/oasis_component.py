"""The router as an OASIS component, which exchanges global (y, x) fields by NEMO's OASIS names."""

from typing import Any

import numpy as np

from nemo_config.fields import Version
from nemo_config.oasis import ROUTER
from seamline.errors import RunError, SetupError
from seamline.fields import Array

_RECEIVED, _SENT = (3, 10, 12, 13), (4, 8)  # OASIS's return codes

# pyOASIS terminates the coupling in the component's destructor, which blocks until NEMO does too. This
# module-level reference keeps an exception from triggering that, so the job can still be aborted.
_component: list[Any] = []


def import_pyoasis() -> Any:
    fix = (
        "Install mpi4py, and source python/init.sh of your OASIS: it puts pyOASIS on PYTHONPATH and "
        "liboasis.cbind.so on LD_LIBRARY_PATH. For OASIS before 5, build deploy/oasis_binding and set "
        "ocean.python to its interpreter."
    )
    try:
        import pyoasis
    except (ImportError, OSError) as error:
        raise SetupError(f"The router cannot import pyoasis: {error}.", fix) from None
    if not hasattr(pyoasis, "Component"):
        raise SetupError(f"{pyoasis.__file__} is not OASIS's pyoasis; the one on PyPI is unrelated.", fix)
    return pyoasis


class OasisComponent:
    """Construction and `close` are collective with NEMO. OASIS reads its files from the working directory."""

    def __init__(self, version: Version, shape: tuple[int, int]) -> None:
        pyoasis = import_pyoasis()
        _component.append(pyoasis.Component(ROUTER))
        partition = pyoasis.SerialPartition(shape[0] * shape[1])
        self._incoming = np.zeros(shape)
        codes = pyoasis.OasisParameters
        self._variables = {
            field.name: pyoasis.Var(
                field.router_name, partition, codes.OASIS_IN if field.is_sent_by_nemo else codes.OASIS_OUT
            )
            for field in version.fields
        }
        _component[0].enddef()

    def get(self, name: str, seconds: int) -> Array:
        """Receive a field at `seconds` after the leg's start. The array is valid until the next call."""
        _check_return_code(
            self._variables[name].get(seconds, self._incoming.reshape(-1)), _RECEIVED, name, seconds
        )
        return self._incoming

    def put(self, name: str, seconds: int, values: Array) -> None:
        flat = np.ascontiguousarray(values, np.float64).ravel()  # pyOASIS ignores strides
        _check_return_code(self._variables[name].put(seconds, flat), _SENT, name, seconds)

    def close(self) -> None:
        _component.clear()


def _check_return_code(code: Any, expected: tuple[int, ...], name: str, seconds: int) -> None:
    if code.value not in expected:
        raise RunError(
            f"OASIS did not exchange {name} at {seconds} s into the leg (code {code.value}).",
            "See the namcouple and the debug.* files in the leg's work directory.",
        )
