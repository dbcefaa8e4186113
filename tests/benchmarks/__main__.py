"""`make bench`: the coupler's speed against its targets. It needs two idle cores, and `../shared`."""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.benchmarks import bench_fluxes, demo, ensemble, interfaces, router

REAL_NEMO = "tests/coupler/oceans/nemo/test_real_nemo.py"


def measure_nemo_wait_fraction():
    if not os.environ.get("SEAMLINE_NEMO"):
        return "not run: set SEAMLINE_NEMO"
    with TemporaryDirectory() as directory:
        test = [sys.executable, "-m", "pytest", REAL_NEMO, "-k", "sixty", "--basetemp", directory]
        subprocess.run(test, env=os.environ | {"SEAMLINE_NEMO_DAYS": "5"}, check=True, capture_output=True)
        status = json.loads(next(Path(directory).glob("*/run/state/status.json")).read_text())
    return f"{status['members'][0]['ocean_waiting_share']:.2%}"


def generate_rows():
    for row in bench_fluxes.rows():
        has_target = (row.points, row.precision) == (bench_fluxes.ORCA1_POINTS, "float32")
        peers = {"AirSeaFluxCode": (row.airseafluxcode, "500x"), "pycoare": (row.pycoare, "40x")}
        for name, (seconds, target) in peers.items():
            label = f"`open_water` against {name}, {row.points:,} points, {row.precision}"
            times = f"{row.open_water * 1e3:.3g} ms against {seconds * 1e3:,.1f} ms"
            yield (
                label,
                f"{seconds / row.open_water:,.0f}x",
                f"at least {target}" if has_target else "",
                times,
            )
    router_seconds, peer = router.measure()
    times = f"{router_seconds * 1e3:.1f} ms against {peer * 1e3:,.0f} ms"
    yield "the router's window against AirSeaFluxCode", f"{peer / router_seconds:.0f}x", "at least 75x", times
    yield "real NEMO waits for the router", measure_nemo_wait_fraction(), "at most 1 %", ""
    coupled_seconds, atmosphere_seconds = demo.measure()
    times = f"{coupled_seconds:.1f} s against {atmosphere_seconds:.1f} s"
    yield (
        "the demo against its atmosphere alone",
        f"{coupled_seconds / atmosphere_seconds:.2f}x",
        "at most 1.5x",
        times,
    )
    yield "the longest wait of 16 oceans on one worker", f"{max(ensemble.measure()):.2%}", "at most 1 %", ""


if __name__ == "__main__":
    print("| What | Measured | Target | Times |\n|---|---|---|---|")
    for cells in generate_rows():
        print("|", " | ".join(cells), "|", flush=True)
    print()
    interfaces.print_table()
