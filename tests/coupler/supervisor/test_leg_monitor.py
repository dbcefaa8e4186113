"""The timeouts of a leg, on a simulated clock."""

from types import SimpleNamespace

import pytest

from coupler.config.settings import HealthSettings
from coupler.supervisor.leg_monitor import LegMonitor
from coupler.transport import heartbeat
from coupler.transport.launch import ProcessStatusDirectory
from seamline.errors import BlowUpError, RunError


@pytest.fixture
def measure_time_to_error(tmp_path, monkeypatch):
    """Poll a stub ocean that never exits once per simulated second, until the monitor raises."""
    clock = [0]
    monkeypatch.setattr(heartbeat, "time", SimpleNamespace(monotonic=lambda: clock[0]))

    def measure_seconds(expected_error, get_step, logged_error):
        ocean = SimpleNamespace(
            read_progress=lambda leg: get_step(clock[0]), find_fatal_error=lambda leg: logged_error
        )
        process, leg = SimpleNamespace(wait=lambda timeout: None), SimpleNamespace(work=tmp_path)
        monitor = LegMonitor(leg, ocean, process, ProcessStatusDirectory(tmp_path), HealthSettings())
        with pytest.raises(expected_error):
            while not monitor.poll_completion() and clock[0] < 20_000:
                clock[0] += 1
        return clock[0]

    return measure_seconds


def test_an_ocean_that_logs_an_error_and_hangs_fails_within_seconds(measure_time_to_error):
    assert measure_time_to_error(BlowUpError, lambda now: None, "NEMO reports an error") < 30


def test_the_timeout_counts_from_the_last_ocean_step(measure_time_to_error):
    assert measure_time_to_error(RunError, lambda now: min(now, 9000) // 1000, None) == 9000 + 3600 + 1
