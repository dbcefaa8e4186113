"""A slot's reuse of its router, with a stub that speaks the same protocol."""

import sys
from contextlib import closing

from coupler.oceans.interface import Command
from coupler.supervisor.processes import ProcessTag
from coupler.supervisor.slots import Slot

STUB = """
import os
leaked = []
while line := os.read(0, 64):
    leaked.append(b"x" * int(line) * 1_000_000)
    os.write(0, b".")
"""


def test_a_router_is_reused_until_its_memory_grows(tmp_path):
    command, processes = Command([sys.executable, "-S", "-c", STUB]), []
    with closing(Slot(0)) as slot:
        for megabytes in (0, 0, 100, 0):
            processes.append(slot.start_leg(command, megabytes, tmp_path, ProcessTag(str(tmp_path))))
            assert processes[-1].wait(60) == 0
            slot.end_leg(processes[-1])
    assert [process is processes[0] for process in processes] == [True, True, True, False]
