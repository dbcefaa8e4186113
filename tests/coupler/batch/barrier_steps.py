"""Replaces the supervisor in a job: launches three members whose ranks exit only once all have started."""

import subprocess
import sys
from pathlib import Path

from coupler.oceans.nemo.launching import Program, build_mpi_command

MEMBER_COUNT = 3
RANK_SCRIPT = f"""
touch started
for attempt in $(seq 150); do
    [ $(ls ../member-*/started | wc -l) = {MEMBER_COUNT} ] && exit
    sleep 0.1
done
exit 1
"""

if __name__ == "__main__":
    programs = [Program(name, 1, ["sh", "-c", RANK_SCRIPT]) for name in ("nemo", "router")]
    steps = []
    for index in range(MEMBER_COUNT):
        (directory := Path(f"member-{index}")).mkdir()
        steps.append(subprocess.Popen(build_mpi_command(sys.argv[1:], programs, directory), cwd=directory))
    print("exit codes:", [step.wait() for step in steps])
