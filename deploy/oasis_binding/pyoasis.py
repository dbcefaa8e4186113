"""The part of pyOASIS's interface that Seamline uses, for OASIS3-MCT before version 5.

It works only in the interpreter that the Makefile beside it builds.
"""

import ctypes
import enum
import sys
import traceback
from typing import Any

import numpy as np
from mpi4py import MPI

_calls = ctypes.CDLL(None)
if not hasattr(_calls, "binding_init_comp"):
    raise ImportError("this pyoasis works only in the interpreter `python` that was built beside it")


class OasisException(Exception):
    """OASIS returned an error code."""


class PyOasisException(Exception):
    """An argument is invalid for OASIS."""


class OasisParameters(enum.Enum):
    """Field directions, and the return codes of put and get."""

    OK = 0
    RECVD = 3
    SENT = 4
    LOCTRANS = 5
    TOREST = 6
    OUTPUT = 7
    SENTOUT = 8
    TORESTOUT = 9
    FROMREST = 10
    INPUT = 11
    RECVOUT = 12
    FROMRESTOUT = 13
    WAITGROUP = 14
    OUT = OASIS_OUT = 20
    IN = OASIS_IN = 21


OASIS = OasisParameters


def _call(name: str, *arguments: Any) -> int:
    code = getattr(_calls, f"binding_{name}")(*arguments)
    if code < 0:
        raise OasisException(f"Error in {name} ({code})")
    return code


class Component:
    """This process as an OASIS component. The destructor calls oasis_terminate."""

    _initialised = False

    def __init__(self, name: str) -> None:
        handle = ctypes.c_int()
        _call("init_comp", name.encode(), len(name.encode()), ctypes.byref(handle))
        self._initialised = True
        self.name = name
        self.localcomm = MPI.Comm.f2py(handle.value)

    def enddef(self) -> None:
        _call("enddef")

    def __del__(self) -> None:
        if self._initialised:
            _call("terminate")


class SerialPartition:
    """A global grid of `size` points on one rank."""

    def __init__(self, size: int) -> None:
        self._id = ctypes.c_int()
        self.local_size = size
        _call("def_serial_partition", size, ctypes.byref(self._id))


class Var:
    """A field that is sent or received."""

    def __init__(self, name: str, partition: SerialPartition, inout: OASIS) -> None:
        self.name = name
        self._id = ctypes.c_int()
        self._size = partition.local_size
        text = name.encode()
        _call("def_var", text, len(text), partition._id, inout.value, self._size, ctypes.byref(self._id))

    @property
    def is_active(self) -> bool:
        """Whether the namcouple holds this field."""
        return self._id.value != -1

    def put(self, time: int, field: np.ndarray) -> OASIS:
        return self._exchange("put", time, field)

    def get(self, time: int, field: np.ndarray) -> OASIS:
        return self._exchange("get", time, field)

    def _exchange(self, call: str, time: int, field: np.ndarray) -> OASIS:
        if not isinstance(time, int) or not 0 <= time < 2**31:
            raise PyOasisException(f"{self.name}: the time must be an int that fits 32 bits, not {time!r}")
        if field.dtype != np.float64 or field.size != self._size or not field.flags.forc:
            raise PyOasisException(f"{self.name}: the field must be {self._size} contiguous float64 values")
        return OASIS(_call(call, self._id, time, self._size, ctypes.c_void_p(field.ctypes.data)))


def _abort_job(*exception: Any) -> None:
    """Call MPI_Abort, because the other ranks would block if this process only exited."""
    traceback.print_exception(*exception)
    sys.stderr.flush()
    MPI.COMM_WORLD.Abort(1)


sys.excepthook = _abort_job
