"""Signals to random processes at random times do not change the result. SEAMLINE_BLOWS sets their number."""

import os
import random
import signal
import time
from collections import Counter
from contextlib import suppress

import psutil

from seamline.time import parse_date
from tests.helpers.cli import (
    assert_same_results,
    find_run_processes,
    make_run,
    run_cli,
    start_cli,
    wait_until,
)

FAULT_COUNT = int(os.environ.get("SEAMLINE_BLOWS", 6))
SETTINGS = {
    "start": "2001-01-30",
    "atmosphere": {"own_fluxes": False},  # with this and no q-flux, the toy is stable for years
    "ocean": {"model": "mixed_layer", "heat_transport": False},
    "output": {"frequencies": ["monthly", "daily"]},
}


def test_random_kills_and_suspensions_do_not_change_the_result(tmp_path, request):
    rng, injected_faults = random.Random(5), Counter()
    health = {"heartbeat_deadline": "3 s", "startup_deadline": "15 s", "retries": 1}
    run_path = make_run(
        tmp_path / "faulty", length="10 years", leg_length="30 hours", health=health, **SETTINGS
    )
    start_time = time.monotonic()
    run_cli("run", run_path, "--set", "length=6 hours")
    launch_time = time.monotonic() - start_time  # so that faults occur in every phase, on a slow machine too

    run = start_cli("run", run_path)
    request.addfinalizer(lambda: run.terminate())
    while injected_faults.total() < FAULT_COUNT:
        time.sleep(rng.uniform(0, 1.5 * launch_time))
        role, signal_number = (
            rng.choice(["supervisor", "worker", "router"]),
            rng.choice([signal.SIGKILL, signal.SIGSTOP]),
        )
        with suppress(psutil.NoSuchProcess, IndexError):
            target_process = (
                psutil.Process(run.pid) if role == "supervisor" else find_run_processes(run_path, role)[0]
            )
            if target_process.status() != psutil.STATUS_ZOMBIE:
                target_process.send_signal(signal_number)
                injected_faults[role, signal_number.name] += 1
                if role != "supervisor":
                    wait_until(
                        lambda target_process=target_process: (
                            target_process not in find_run_processes(run_path)
                        ),
                        60,
                    )
                elif signal_number == signal.SIGSTOP:
                    wait_until(lambda: not find_run_processes(run_path), 60)
                    target_process.send_signal(rng.choice([signal.SIGKILL, signal.SIGCONT]))
                time.sleep(0.1)
        if run.poll() is not None:
            output = run.communicate()[0]
            assert run.returncode != 2, output
            assert "Traceback" not in output, output
            assert not list(run_path.glob("log/blow-up-*")), output
            run = start_cli("run", run_path)
    run.terminate()
    run.communicate()

    last_restart_date = parse_date(max(path.name for path in run_path.glob("restart/m00/2*")), "standard")
    length = f"{(last_restart_date - parse_date(SETTINGS['start'], 'standard')).days + 3} days"
    print(dict(injected_faults), length)
    run_cli("run", run_path, "--set", f"length={length}", "--set", "health.heartbeat_deadline=60 s")
    run_cli("run", make_run(tmp_path / "reference", length=length, leg_length="10 years", **SETTINGS))
    assert_same_results(run_path, tmp_path / "reference")
    assert not find_run_processes(run_path)
