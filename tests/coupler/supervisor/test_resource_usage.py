"""Throughput, cost and the slowdown ratio, on a simulated clock."""

import pytest

from coupler.supervisor import resource_usage


def test_figures_at_ten_sypd_and_a_threefold_slowdown(monkeypatch):
    clock, usage, simulated_seconds = [1.0], resource_usage.ResourceUsage({}), 0
    monkeypatch.setattr(resource_usage.time, "monotonic", lambda: clock[0])
    usage.record_progress(33, 0.5, 0, {})
    for minute in range(80):
        clock[0] += 60
        simulated_seconds += 60 * 3652.5 / (1 if minute < 60 else 3)
        usage.record_progress(33, 0.5, simulated_seconds, {"wall": 100, "ocean_waiting": 2})
        if minute == 59:
            figures = usage.compute_figures(remaining_simulated_seconds=5 * 365.25 * 86400)
            assert figures["simulated_years_per_day"] == pytest.approx(10)
            assert figures["seconds_left"] == pytest.approx(43200)
            assert figures["core_hours_per_simulated_year"] == pytest.approx(33 * 2.4)
            assert figures["gpu_hours_per_simulated_year"] == pytest.approx(1.2)
            assert (figures["ocean_waiting_share"], usage.compute_slowdown()) == (0.02, pytest.approx(1))
    assert usage.compute_slowdown() == pytest.approx(3)
